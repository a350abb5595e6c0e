"use strict";
// The 3D view. It is plain WebGL so that the links are posed on the graphics card: Plotly's 3D scene takes over a
// second to start, and rebuilds the whole mesh for each pose.
function armView(canvas, shell, centre, radius) {
  const gl = canvas.getContext("webgl2", { preserveDrawingBuffer: true });
  if (!gl) {
    canvas.replaceWith("The 3D view needs WebGL 2. Turn it on in the browser's settings.");
    return () => {};
  }
  const bodies = shell.bodies.reduce((a, b) => Math.max(a, b)) + 1;
  const program = gl.createProgram();
  for (const [kind, source] of [
    [gl.VERTEX_SHADER, `in vec4 vertex; uniform mat3x4 poses[${bodies}]; uniform mat4 camera; uniform vec2 lens;
      out vec3 seen;
      void main() {
        seen = (camera * vec4(vec4(vertex.xyz, 1) * poses[int(vertex.w)], 1)).xyz;
        gl_Position = vec4(seen.xy * lens, -seen.z - 0.1, -seen.z);
      }`],
    [gl.FRAGMENT_SHADER, `precision highp float; in vec3 seen; uniform vec3 colour; out vec4 pixel;
      void main() {
        float light = dot(normalize(cross(dFdx(seen), dFdy(seen))), vec3(0.3, 0.5, 0.81));
        pixel = vec4(colour * (0.6 + 0.42 * abs(light)), 1);
      }`],
  ]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, `#version 300 es\n${source}`);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.enable(gl.DEPTH_TEST);
  const uniform = (name) => gl.getUniformLocation(program, name);

  // Vertices are x, y, z and a body. Returns what draws them, given each body's pose as three rows of four.
  function mesh(vertices, triangles) {
    const buffers = gl.createVertexArray();
    gl.bindVertexArray(buffers);
    for (const [kind, data] of [
      [gl.ARRAY_BUFFER, new Float32Array(vertices.flat())],
      [gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(triangles.flat())],
    ]) {
      gl.bindBuffer(kind, gl.createBuffer());
      gl.bufferData(kind, data, gl.STATIC_DRAW);
    }
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, 4, gl.FLOAT, false, 0, 0);
    return (poses, colour) => {
      gl.bindVertexArray(buffers);
      gl.uniformMatrix3x4fv(uniform("poses"), false, poses.flat().slice(0, 12 * bodies));
      gl.uniform3fv(uniform("colour"), [1, 3, 5].map((i) => parseInt(colour.slice(i, i + 2), 16) / 255));
      gl.drawElements(gl.TRIANGLES, 3 * triangles.length, gl.UNSIGNED_INT, 0);
    };
  }

  // A solid about the z axis, from pairs of a height and a radius.
  function revolved(profile, sides) {
    const angles = Array.from({ length: sides }, (_, side) => (2 * Math.PI * side) / sides);
    const vertices = profile.flatMap(([z, r]) => angles.map((a) => [r * Math.cos(a), r * Math.sin(a), z, 0]));
    return mesh(vertices, vertices.slice(sides).flatMap((_, here) => {
      const next = here - (here % sides) + ((here + 1) % sides);
      return [[here, next, next + sides], [here, next + sides, here + sides]];
    }));
  }

  // The pose at `origin` whose z axis lies along `axis`, stretched to `length`.
  function along(origin, axis = [0, 0, 1], length = 1) {
    const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));
    const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];
    const z = unit(axis);
    const x = unit(cross(z, Math.abs(z[0]) < 0.7 ? [1, 0, 0] : [0, 1, 0]));
    return cross(z, x).map((y, i) => [x[i], y, length * z[i], origin[i]]);
  }

  const arm = mesh(shell.vertices.map((vertex, i) => [...vertex, shell.bodies[i]]), shell.triangles);
  const rings = [0.25, 0.5].map((r) => revolved([[0, r - 0.002], [0, r + 0.002]], 64));
  const head = revolved([[-0.05, 0], [-0.05, 0.017], [0, 0]], 20);
  const shaft = revolved([[-1, 0], [-1, 0.006], [-0.15, 0.006]], 20);
  const dot = revolved([[-0.006, 0], [-0.003, 0.005], [0.003, 0.005], [0.006, 0]], 8);
  let [scene, yaw, pitch, distance] = [null, -45, 15, 2.3 * radius];

  function draw() {
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    const camera = new DOMMatrix().translate(0, 0, -distance).rotate(pitch - 90, 0, 0).rotate(0, 0, yaw);
    gl.uniformMatrix4fv(uniform("camera"), false, camera.translate(...centre.map((x) => -x)).toFloat32Array());
    gl.uniform2f(uniform("lens"), (2.6 * canvas.height) / canvas.width, 2.6);
    arm(scene.poses, scene.fault ? "#e8b4b4" : "#e4e8ed");
    for (const ring of rings) ring(along([0, 0, 0]), "#dddddd");
    for (const { position, force, particles, colour } of scene.contacts) {
      head(along(position, force), colour);
      shaft(along(position, force, 0.04 + 0.04 * Math.sqrt(Math.hypot(...force))), colour);
      for (const offset of particles) dot(along(position.map((x, i) => x + offset[i] / 1000)), colour);
    }
  }

  canvas.onpointermove = (event) => {
    if (!event.buttons || !scene) return;
    yaw += event.movementX / 2;
    pitch = Math.min(Math.max(pitch + event.movementY / 2, -90), 90);
    draw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    distance *= Math.exp(event.deltaY / 1000);
    draw();
  };
  addEventListener("resize", draw);
  return (next) => {
    scene = next;
    draw();
  };
}
