"use strict";
{
  const byId = (id) => document.getElementById(id);
  const run = JSON.parse(byId("run").textContent);
  const { scenes } = run;
  const slider = byId("slider");
  const view = armView(byId("arm"), run.arm);
  const spells = [...run.spells.map(([from, to, message]) => [from, to, run.messages[message]]), ...run.causes];
  let moveCursor = () => {};

  const nearest = (among, time) =>
    among.reduce((best, scene) => (Math.abs(scene.time - time) < Math.abs(best.time - time) ? scene : best), among[0]);

  // Only some moments are kept, so the one shown carries its own time. It never hides a contact or a blind spell.
  function sceneAt(time) {
    const spell = spells.find(([from, to]) => from <= time && (time < to || (time === to && to >= run.end - 1e-6)));
    if (spell || !scenes.length) {
      const known = scenes.findLast((scene) => scene.time <= time) ?? scenes[0];
      return { ...known, time, contacts: [], fault: (spell ?? run.causes[0])[2] };
    }
    const ids = run.touches.filter(({ start, end }) => start <= time && time <= end).map(({ id }) => id);
    const showing = scenes.filter(({ contacts }) => contacts.some(({ id }) => ids.includes(id)));
    return nearest(showing.length ? showing : scenes, time);
  }

  function line(text, color) {
    const made = document.createElement("span");
    made.textContent = text;
    made.style.color = color;
    return made;
  }

  function describe({ fault, contacts }) {
    if (fault) return [line(`Blind: ${fault}`, "#c02626")];
    if (!contacts.length) return ["Nothing touches the arm."];
    return contacts.map(({ id, link, force, moment, probability, colour }) => {
      const grasp = moment ? `grasp of ${Math.hypot(...moment).toFixed(1)} N·m and ` : "";
      return line(`#${id} ${link}, ${grasp}${Math.hypot(...force).toFixed(1)} N, ${Math.round(100 * probability)}% within 2 cm`, colour);
    });
  }

  let [time, shownTime, playing] = [run.start, run.start, null];
  // With an id, the view turns towards that contact.
  function seek(to, id) {
    time = slider.value = Math.min(Math.max(to, run.start), run.end);
    const found = sceneAt(time);
    const contacts = found.contacts.map((contact) => ({ ...contact, colour: run.colours[contact.id % run.colours.length] }));
    const scene = { ...found, contacts };
    shownTime = document.body.dataset.shown = scene.time;
    slider.ariaValueText = byId("clock").textContent = `${scene.time.toFixed(2)} s`;
    byId("now").replaceChildren(...describe(scene));
    moveCursor(scene.time);
    view.show(scene);
    const faced = contacts.find((contact) => contact.id === id);
    if (faced) view.face(faced);
  }

  function play(on) {
    cancelAnimationFrame(playing);
    playing = null;
    byId("play").textContent = on ? "Pause" : "Play";
    byId("now").ariaLive = on ? "off" : "polite";
    if (!on) return;
    if (time >= run.end) seek(run.start);
    let before = performance.now();
    playing = requestAnimationFrame(function step() {
      const now = performance.now();
      seek(time + (now - before) / 1000);
      before = now;
      if (time >= run.end) play(false);
      else playing = requestAnimationFrame(step);
    });
  }

  function choose(to, id) {
    play(false);
    seek(to, id);
  }

  // The slider's arrow keys go from one kept moment or blind spell to the next.
  const stops = [...scenes.map((scene) => scene.time), ...run.spells.map(([from]) => from)].sort((a, b) => a - b);
  slider.onkeydown = (event) => {
    const way = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
    if (!way) return;
    event.preventDefault();
    seek(way > 0 ? (stops.find((stop) => stop > Math.max(time, shownTime)) ?? run.end)
      : (stops.findLast((stop) => stop < Math.min(time, shownTime)) ?? run.start));
  };

  // A table is one stop for the Tab key; the arrow keys move within it.
  for (const body of document.querySelectorAll("tbody")) {
    body.querySelectorAll("button").forEach((button, index) => (button.tabIndex = index ? -1 : 0));
    body.onclick = ({ target }) => {
      const row = target.closest("tr");
      document.querySelector("tr[aria-current]")?.removeAttribute("aria-current");
      row.ariaCurrent = "true";
      choose(Number(row.dataset.time), Number(row.dataset.id));
      byId("viewer").scrollIntoView({ block: "nearest" });
    };
    body.onkeydown = (event) => {
      const row = event.target.closest("tr");
      const next = {
        ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Home: body.firstElementChild, End: body.lastElementChild,
      }[event.key]?.querySelector("button");
      if (!next) return;
      event.preventDefault();
      body.querySelector("[tabindex='0']").tabIndex = -1;
      next.tabIndex = 0;
      next.focus();
    };
  }

  Object.assign(slider, { min: run.start, max: run.end, oninput: () => seek(slider.valueAsNumber) });
  byId("play").onclick = () => play(playing === null);
  byId("reset").onclick = view.reset;
  seek(run.opening.time, run.opening.id);
  // The arm and the tables do not wait for Plotly, which takes most of the time to open.
  addEventListener("DOMContentLoaded", async () => {
    moveCursor = await timePlots(byId("plots"), byId("cursor"), run, choose);
    moveCursor(shownTime);
    document.body.dataset.ready = "";
  });
}
