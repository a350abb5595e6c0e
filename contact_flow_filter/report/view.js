"use strict";
// The 3D view. It is plain WebGL so that the links are posed on the graphics card: Plotly's 3D scene takes over a
// second to start, and rebuilds the whole mesh for each pose.
function armView(canvas, arm) {
  const gl = canvas.getContext("webgl2", { preserveDrawingBuffer: true });
  if (!gl) {
    canvas.replaceWith("The 3D view needs WebGL 2. Turn it on in the browser's settings.");
    return { show() {}, face() {}, reset() {} };
  }
  const program = gl.createProgram();
  for (const [kind, source] of [
    [gl.VERTEX_SHADER, `in vec4 vertex; uniform mat4 poses[${arm.placements.length + 1 + arm.knuckles.length}], camera; uniform vec2 lens;
      out vec3 seen;
      void main() {
        seen = (camera * poses[int(vertex.w)] * vec4(vertex.xyz, 1)).xyz;
        gl_Position = vec4(seen.xy * lens, -seen.z - 0.1, -seen.z);
      }`],
    [gl.FRAGMENT_SHADER, `precision highp float; in vec3 seen; uniform vec4 colour; out vec4 pixel;
      void main() {
        float light = dot(normalize(cross(dFdx(seen), dFdy(seen))), vec3(0.3, 0.5, 0.81));
        pixel = vec4(mix(vec3(1), colour.rgb * (0.6 + 0.42 * abs(light)), colour.a), 1);
      }`],
  ]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, `#version 300 es\n${source}`);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  const [poses, cameraMatrix, lens, paint] = ["poses", "camera", "lens", "colour"].map((name) => gl.getUniformLocation(program, name));

  // Vertices are x, y, z and a body. Returns what draws them, given each body's pose.
  function mesh(vertices, triangles) {
    const buffers = gl.createVertexArray();
    gl.bindVertexArray(buffers);
    for (const [kind, data] of [[gl.ARRAY_BUFFER, new Float32Array(vertices)], [gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(triangles)]]) {
      gl.bindBuffer(kind, gl.createBuffer());
      gl.bufferData(kind, data, gl.STATIC_DRAW);
    }
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, 4, gl.FLOAT, false, 0, 0);
    return (matrices, colour, strength = 1) => {
      gl.bindVertexArray(buffers);
      gl.uniformMatrix4fv(poses, false, matrices.flatMap((matrix) => [...matrix.toFloat32Array()]));
      gl.uniform4f(paint, ...[1, 3, 5].map((i) => parseInt(colour.slice(i, i + 2), 16) / 255), strength);
      gl.drawElements(gl.TRIANGLES, triangles.length, gl.UNSIGNED_INT, 0);
    };
  }

  // A solid about the z axis, from pairs of a height and a radius.
  function revolved(profile, sides) {
    const angles = Array.from({ length: sides }, (_, side) => (2 * Math.PI * side) / sides);
    const vertices = profile.flatMap(([z, r]) => angles.map((a) => [r * Math.cos(a), r * Math.sin(a), z, 0]));
    return mesh(vertices.flat(), vertices.slice(sides).flatMap((_, here) => {
      const next = here - (here % sides) + ((here + 1) % sides);
      return [here, next, next + sides, here, next + sides, here + sides];
    }));
  }

  const degrees = 180 / Math.PI;
  const at = (point) => new DOMMatrix().translate(...point);
  const along = (point, [x, y, z]) => at(point).rotate(0, Math.atan2(Math.hypot(x, y), z) * degrees, Math.atan2(y, x) * degrees);

  function bodyPoses({ joints, mount, fingers }) {
    const found = [new DOMMatrix(mount)];
    arm.twists.forEach((twist, j) => {
      const [slide, axis, travel] = [twist.slice(0, 3), twist.slice(3), joints?.[j] ?? 0];
      const placed = found[j].multiply(new DOMMatrix(arm.placements[j])).translate(...slide.map((x) => x * travel));
      found.push(placed.rotateAxisAngle(...axis, Math.hypot(...axis) * travel * degrees));
    });
    if (found.length <= arm.placements.length) found.push(found.at(-1)); // beyond a wrist sensor
    return [...found, ...arm.knuckles.map((body, k) => found[body].multiply(new DOMMatrix(fingers?.[k])))];
  }

  const shell = mesh(arm.vertices, arm.triangles);
  const rings = [0.25, 0.5].map((r) => revolved([[0, r - 0.002], [0, r + 0.002]], 64));
  const head = revolved([[-0.05, 0], [-0.05, 0.017], [0, 0]], 20);
  const shaft = revolved([[-1, 0], [-1, 0.006], [-0.15, 0.006]], 20);
  const dot = revolved([[-0.006, 0], [-0.003, 0.005], [0.003, 0.005], [0.006, 0]], 8);
  let [scene, waiting] = [null, false];

  // Round the moment's axis, the way that it turns. A greater moment goes further round.
  function drawMoment(position, moment, colour, strength) {
    const size = Math.hypot(...moment);
    const onCircle = (angle) => along(position, moment).rotate(0, 0, angle).translate(0.09, 0, 0).rotate(-90, 0, 0);
    let angle = 0;
    for (; angle < (315 * size) / (size + 0.7); angle += 10) shaft([onCircle(angle).scale(1, 1, 0.022)], colour, strength);
    head([onCircle(angle - 10).translate(0, 0, 0.045)], colour, strength);
  }

  function drawContacts(strength) {
    for (const { position, force, moment, dots, colour } of scene.contacts) {
      if (moment) drawMoment(position, moment, colour, strength);
      head([along(position, force)], colour, strength);
      shaft([along(position, force).scale(1, 1, 0.04 + 0.04 * Math.sqrt(Math.hypot(...force)))], colour, strength);
      for (let i = 0; i < dots.length; i += 3) dot([at(position.map((x, k) => x + dots[i + k] / 1000))], colour, strength);
    }
  }

  function draw() {
    waiting = false;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix4fv(cameraMatrix, false, camera.matrix().toFloat32Array());
    gl.uniform2fv(lens, camera.lens());
    gl.enable(gl.DEPTH_TEST);
    const bodies = bodyPoses(scene);
    shell(bodies, scene.fault ? "#e8b4b4" : "#e4e8ed");
    for (const ring of rings) ring([bodies[0].multiply(new DOMMatrix(arm.base))], "#dddddd");
    // First pale and through the arm, then in full where nothing is in front.
    gl.disable(gl.DEPTH_TEST);
    drawContacts(0.55);
    gl.enable(gl.DEPTH_TEST);
    drawContacts(1);
  }

  function redraw() {
    if (scene && !waiting) requestAnimationFrame(draw);
    waiting = Boolean(scene);
  }
  const camera = armCamera(canvas, arm.centre, arm.radius, redraw);
  new ResizeObserver(redraw).observe(canvas);
  return {
    face: camera.face,
    reset: camera.reset,
    show(next) {
      scene = next;
      redraw();
    },
  };
}
