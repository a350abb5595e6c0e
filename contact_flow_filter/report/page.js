"use strict";
{
  const byId = (id) => document.getElementById(id);
  const run = JSON.parse(byId("run").textContent);
  const { scenes, shell, events } = run;
  const colour = (id) => run.colours[id % run.colours.length];
  const size = (vector) => Math.hypot(...vector);
  const config = { displaylogo: false, responsive: true, showSendToCloud: false, plotlyServerURL: "" };
  const margin = { l: 50, r: 10, t: 40, b: 40 };
  const slider = byId("slider");

  function element(tag, text, style = {}) {
    const made = document.createElement(tag);
    made.textContent = text;
    Object.assign(made.style, style);
    return made;
  }

  const drawArm = armView(byId("arm"), shell, run.centre, run.radius);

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
      margin, legend: { orientation: "h", y: 1.07 }, hovermode: "x",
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

  // The cursor lies over the plots, since moving a shape within them would draw them again.
  function moveCursor() {
    const [from, to] = byId("plots").layout.xaxis.range;
    const share = (scenes[slider.value].time - from) / (to - from);
    byId("cursor").style.left = `calc(${margin.l}px + ${share} * (100% - ${margin.l + margin.r}px))`;
    byId("cursor").hidden = share < 0 || share > 1;
  }

  let waiting = false;
  function show(index) {
    slider.value = index;
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      const scene = scenes[slider.value];
      waiting = false;
      byId("clock").textContent = `${scene.time.toFixed(2)} s`;
      byId("now").replaceChildren(...describe(scene));
      moveCursor();
      drawArm({ ...scene, contacts: scene.contacts.map((c) => ({ ...c, colour: colour(c.id) })) });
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
    plots.on("plotly_relayout", moveCursor);
    const busy = (scene) => scene.contacts.reduce((total, contact) => total + size(contact.force), 0);
    show(scenes.reduce((best, scene, index) => (busy(scene) > busy(scenes[best]) ? index : best), 0));
  });
}
