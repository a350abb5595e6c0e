"use strict";
// Forces, blindness and residuals over time. Each contact and each blind spell has a mark, however short it is.
async function timePlots(holder, cursor, run, seek) {
  const margin = { l: 55, r: 10, t: 50, b: 40 };
  const red = "#c02626";
  const line = (name, columns, yaxis, color, more = {}) =>
    ({ name, ...columns, yaxis, mode: "lines", line: { color, width: 1.5 }, showlegend: false, hoverinfo: "x+y", ...more });

  // One trace for each colour, since thousands would be slow; a null parts one contact's line from the next.
  const forces = run.colours.map((tint) => line("force", { x: [], y: [] }, "y", tint));
  for (const [id, { x, y }] of Object.entries(run.forces)) {
    const trace = forces[id % forces.length];
    trace.x.push(...x, null);
    trace.y.push(...y, null);
  }
  const marks = {
    name: "contacts", mode: "markers", showlegend: false, cliponaxis: false,
    x: run.touches.map((touch) => touch.time), y: run.touches.map((touch) => touch.force),
    customdata: run.touches.map((touch) => touch.id), hovertemplate: "#%{customdata}: %{y:.1f} N<extra></extra>",
    marker: { size: 6, color: run.touches.map((touch) => run.colours[touch.id % run.colours.length]) },
  };
  // A spell's outline keeps its width in pixels at any zoom.
  const { base_force, torque, unlisted_force, unlisted_blindness: { x: times, y: blind } } = run.curves;
  const spells = [...run.spells, ...times.flatMap((time, i) => (blind[i] ? [[time, blind[i + 1] ? times[i + 1] : time]] : []))];
  const boxes = { x: spells.flatMap(([from, to]) => [from, from, to, to, from, null]), y: spells.flatMap(() => [0, 1, 1, 0, 0, null]) };
  const traces = [
    line("unlisted contacts", unlisted_force, "y", "#999", { showlegend: true }), ...forces, marks,
    line("blind", boxes, "y2", red, { fill: "toself", fillcolor: "#e8a0a0", hoveron: "points", hoverinfo: "x+name" }),
    line("base force [N]", base_force, "y3", "#555", { showlegend: true }),
    line("joint torques [N·m]", torque, "y3", "#56b4e9", { showlegend: true }),
  ].filter((trace) => trace.y.some((value) => value !== null));
  // An axis with no trace would not be drawn.
  traces.push(...["y", "y2", "y3"].map((yaxis) => line("", { x: [], y: [] }, yaxis, red)));

  const axis = (text, domain, more) => ({ title: { text }, domain, rangemode: "nonnegative", fixedrange: true, ...more });
  const spare = (run.end - run.start) / 200;
  const limits = [run.start - spare, run.end + spare];
  await Plotly.newPlot(holder, traces, {
    margin, showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" }, hovermode: "closest",
    xaxis: { title: { text: "Time [s]" }, anchor: "y3", range: [...limits], minallowed: limits[0], maxallowed: limits[1], zeroline: false },
    yaxis: axis("Force [N]", [0.48, 1], { rangemode: "tozero" }),
    yaxis2: axis("", [0.35, 0.42], { range: [0, 1], tickvals: [0.5], ticktext: ["Blind "], showgrid: false }),
    yaxis3: axis("External", [0, 0.29], { rangemode: "tozero" }),
  }, {
    displaylogo: false, responsive: true, showSendToCloud: false, plotlyServerURL: "",
    modeBarButtonsToRemove: ["select2d", "lasso2d"],
  });

  // The cursor lies over the plots, since moving a shape within them would draw them again.
  let shown = run.start;
  function moveCursor(time) {
    const [from, to] = holder.layout.xaxis.range;
    const share = ((shown = time) - from) / (to - from);
    cursor.style.left = `calc(${margin.l}px + ${share} * (100% - ${margin.l + margin.r}px))`;
    cursor.hidden = share < 0 || share > 1;
  }
  holder.on("plotly_click", ({ points: [point] }) => seek(point.x, point.customdata));
  holder.on("plotly_relayout", () => moveCursor(shown));
  return moveCursor;
}
