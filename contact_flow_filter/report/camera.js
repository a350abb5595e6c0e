"use strict";
// Where the arm is seen from, steered by mouse, fingers or keys. Angles are in degrees.
function armCamera(canvas, centre, radius, changed) {
  const LENS = 2.6;
  const home = () => ({ yaw: -45, pitch: 15, zoom: 1, x: 0, y: 0 });
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  let view = home();

  function set(next) {
    const { yaw, pitch, zoom, x, y } = { ...view, ...next };
    view = { yaw, pitch: clamp(pitch, -90, 90), zoom: clamp(zoom, 0.5, 12), x: clamp(x, -radius, radius), y: clamp(y, -radius, radius) };
    changed();
  }
  const side = () => Math.min(canvas.clientWidth, canvas.clientHeight);
  const turn = (right, down) => set({ yaw: view.yaw + right / 2, pitch: view.pitch + down / 2 });
  const zoom = (factor) => set({ zoom: view.zoom * factor });
  function pan(right, down) {
    const metres = (2 * radius) / view.zoom / side();
    set({ x: view.x + right * metres, y: view.y - down * metres });
  }

  const pointers = new Map();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const [from, to] = [pointers.get(event.pointerId), [event.clientX, event.clientY]];
    if (!from) return;
    pointers.set(event.pointerId, to);
    const [right, down] = [to[0] - from[0], to[1] - from[1]];
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (!other) return (event.shiftKey || event.buttons > 1 ? pan : turn)(right, down);
    const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
    zoom(apart(to) / apart(from));
    pan(right / 2, down / 2);
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / (event.deltaMode ? 30 : 1000)));
  };
  canvas.onkeydown = (event) => {
    const arrow = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow) (event.shiftKey ? pan : turn)(...arrow);
    else if (factor) zoom(factor);
    else if (event.key === "0" || event.key === "Home") set(home());
    else return;
    event.preventDefault();
  };

  const turning = ({ yaw, pitch }) => new DOMMatrix().rotate(pitch - 90, 0, 0).rotate(0, 0, yaw);
  return {
    reset: () => set(home()),
    // From a little to the side of the normal: whichever side shows more of the arrow's length.
    face({ normal: [x, y, z], force }) {
      const degrees = 180 / Math.PI;
      const pitch = clamp(Math.asin(clamp(z, -1, 1)) * degrees, -20, 50);
      const sides = [-35, 35].map((aside) => ({ ...home(), pitch, yaw: aside - 90 - Math.atan2(y, x) * degrees }));
      const headOn = (from) => Math.abs(turning(from).transformPoint(new DOMPoint(...force, 0)).z);
      set(headOn(sides[0]) < headOn(sides[1]) ? sides[0] : sides[1]);
    },
    // Zooming narrows the lens, so the camera never enters the arm.
    lens: () => [canvas.clientWidth, canvas.clientHeight].map((length) => (LENS * view.zoom * side()) / length),
    matrix: () => new DOMMatrix().translate(view.x, view.y, -LENS * radius).multiply(turning(view)).translate(...centre.map((x) => -x)),
  };
}
