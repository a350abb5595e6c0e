"use strict";
{
  const byId = (id) => document.getElementById(id);
  const run = JSON.parse(byId("run").textContent);
  const { scenes, shell, events } = run;
  const colour = (id) => run.colours[id % run.colours.length];
  const size = (vector) => Math.hypot(...vector);
  const xyz = (points) => ({ x: points.map((p) => p[0]), y: points.map((p) => p[1]), z: points.map((p) => p[2]) });
  const config = { displaylogo: false, responsive: true };
  const slider = byId("slider");

  function element(tag, text, style = {}) {
    const made = document.createElement(tag);
    made.textContent = text;
    Object.assign(made.style, style);
    return made;
  }

  function placedShell(scene) {
    return shell.vertices.map(([x, y, z], index) => {
      const m = scene.poses[shell.bodies[index]];
      return [0, 4, 8].map((row) => m[row] * x + m[row + 1] * y + m[row + 2] * z + m[row + 3]);
    });
  }

  function contactTraces(contact) {
    const tint = colour(contact.id);
    const direction = contact.force.map((value) => value / size(contact.force));
    const length = 0.04 * Math.sqrt(size(contact.force)) + 0.04;
    const behind = (distance) => contact.position.map((value, i) => value - distance * direction[i]);
    const particles = contact.particles.map((p) => p.map((mm, i) => contact.position[i] + mm / 1000));
    const [u, v, w] = direction.map((value) => [value]);
    return [
      { type: "scatter3d", mode: "markers", ...xyz(particles), marker: { size: 3, color: tint } },
      { type: "scatter3d", mode: "lines", ...xyz([behind(length), behind(0.03)]), line: { width: 9, color: tint } },
      { type: "cone", ...xyz([contact.position]), u, v, w, anchor: "tip", sizemode: "absolute", sizeref: 0.08,
        colorscale: [[0, tint], [1, tint]], showscale: false },
    ].map((trace) => ({ ...trace, hoverinfo: "skip" }));
  }

  // One cube holds the arm through the whole run, so that the view does not jump.
  const ranges = (() => {
    const origins = xyz(scenes.flatMap((scene) => scene.poses.map((m) => [m[3], m[7], m[11]])));
    const spans = Object.values(origins).map((all) => [Math.min, Math.max].map((f) => all.reduce((a, b) => f(a, b))));
    const half = Math.max(...spans.map(([low, high]) => high - low)) / 2 + 0.2;
    return spans.map(([low, high]) => [(low + high) / 2 - half, (low + high) / 2 + half]);
  })();

  function drawArm(scene) {
    const [i, j, k] = shell.triangles;
    const arm = { type: "mesh3d", ...xyz(placedShell(scene)), i, j, k, hoverinfo: "skip",
      color: scene.fault ? "#e8b4b4" : "#d9dde2", lighting: { ambient: 0.7, diffuse: 0.45, specular: 0.15 },
      lightposition: { x: -1e4, y: 1e4, z: 1e5 } };
    const [xaxis, yaxis, zaxis] = ranges.map((range) => ({ range, showspikes: false, color: "#888", nticks: 5 }));
    const camera = { eye: { x: 0.7, y: -0.7, z: 0.2 }, center: { x: 0, y: 0, z: 0 } };
    return Plotly.react("arm", [arm, ...scene.contacts.flatMap(contactTraces)], {
      margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false, uirevision: "camera",
      scene: { xaxis, yaxis, zaxis, camera, aspectmode: "cube" },
    }, config);
  }

  function drawPlots() {
    const x = scenes.map((scene) => scene.time);
    const line = (name, y, yaxis, color, more = {}) =>
      ({ name, x, y, yaxis, mode: "lines", line: { color, width: 1.5 }, showlegend: false, ...more });
    const forceIn = (scene, tint) => {
      const contact = scene.contacts.find((found) => colour(found.id) === tint);
      return contact ? size(contact.force) : null;
    };
    const traces = [
      ...run.colours.map((tint) => line("force", scenes.map((scene) => forceIn(scene, tint)), "y", tint)),
      line("contacts", scenes.map((scene) => (scene.fault ? null : scene.contacts.length)), "y2", "#333"),
      line("blind", scenes.map((scene) => (scene.fault ? 3 : 0)), "y2", "transparent",
        { fill: "tozeroy", fillcolor: "#c0262644", showlegend: true, hoverinfo: "skip" }),
      line("base force [N]", scenes.map((scene) => scene.residual?.[0]), "y3", "#555", { showlegend: true }),
      line("joint torques [N·m]", scenes.map((scene) => scene.residual?.[1]), "y3", "#56b4e9", { showlegend: true }),
    ];
    const axis = (text, domain, more) => ({ title: { text }, domain, rangemode: "tozero", fixedrange: true, ...more });
    return Plotly.newPlot("plots", traces, {
      margin: { l: 50, r: 10, t: 10, b: 40 }, legend: { orientation: "h", y: 1.07 }, hovermode: "x",
      xaxis: { title: { text: "Time [s]" }, anchor: "y3" },
      yaxis: axis("Force [N]", [0.58, 1]), yaxis2: axis("Count", [0.36, 0.53], { dtick: 1 }),
      yaxis3: axis("Residual", [0, 0.31]),
    }, config);
  }

  function describe(scene) {
    if (scene.fault) return [element("span", `Blind: ${scene.fault}`, { color: "#c02626" })];
    if (!scene.contacts.length) return ["Nothing touches the arm."];
    return scene.contacts.map((c) => element("span", `#${c.id} ${c.link}, ${size(c.force).toFixed(1)} N`, { color: colour(c.id) }));
  }

  let waiting = false;
  function show(index) {
    slider.value = index;
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(async () => {
      const scene = scenes[slider.value];
      waiting = false;
      byId("clock").textContent = `${scene.time.toFixed(2)} s`;
      byId("now").replaceChildren(...describe(scene));
      const cursor = { type: "line", x0: scene.time, x1: scene.time, yref: "paper", y0: 0, y1: 1, line: { width: 1 } };
      await Promise.all([drawArm(scene), Plotly.relayout("plots", { shapes: [cursor] })]);
      document.body.dataset.shown = scene.time;
    });
  }

  const indexAt = (time) => Math.max(0, scenes.findLastIndex((scene) => scene.time <= time));

  let player = null;
  function togglePlay() {
    byId("play").textContent = player ? "Play" : "Pause";
    if (player) return (player = clearInterval(player));
    const from = slider.value === slider.max ? 0 : scenes[slider.value].time;
    const started = performance.now();
    player = setInterval(() => {
      show(indexAt(from + (performance.now() - started) / 1000));
      if (slider.value === slider.max) togglePlay();
    }, 40);
  }

  function listEvents() {
    for (const event of events) {
      const row = byId("events").insertRow();
      const cells = [event.link, event.start.toFixed(3), (event.end - event.start).toFixed(3), size(event.force).toFixed(1),
        event.position.map((value) => value.toFixed(3)).join(", "), `${Math.round(100 * event.probability)}%`];
      row.append(element("td", `● ${event.id}`, { color: colour(event.id) }), ...cells.map((text) => element("td", text)));
      row.onclick = () => {
        show(indexAt((event.start + event.end) / 2));
        scrollTo({ top: 0, behavior: "smooth" });
      };
    }
  }

  document.title = byId("title").textContent = run.title;
  byId("summary").textContent = run.summary;
  slider.max = scenes.length - 1;
  slider.oninput = () => show(slider.value);
  byId("play").onclick = togglePlay;
  listEvents();
  drawPlots().then((plots) => {
    plots.on("plotly_click", (click) => show(indexAt(click.points[0].x)));
    const busy = (scene) => scene.contacts.reduce((total, contact) => total + size(contact.force), 0);
    show(scenes.reduce((best, scene, index) => (busy(scene) > busy(scenes[best]) ? index : best), 0));
  });
}
