// The picture: which parts are lit, and panning and zooming by its viewBox.

const stage = byId("stage");
const READABLE = 1.1; // pixels to a point
let view, svg, whole, camera;

function showView(detail, onPick) {
  view = data.views[detail];
  stage.innerHTML = view.svg;
  svg = stage.firstElementChild;
  const { width, height } = svg.viewBox.baseVal;
  whole = { width, height };
  for (const [id, box] of Object.entries(view.boxes)) {
    const shape = byId(id);
    shape.setAttribute("role", "button");
    shape.setAttribute("tabindex", "0");
    shape.addEventListener("click", () => dragged < 5 && onPick(shape, box.shows));
    shape.addEventListener("keydown", (event) => event.key === "Enter" && onPick(shape, box.shows));
    shape.addEventListener("focus", () => shape.matches(":focus-visible") && follow(shape));
  }
  fit();
  if (camera.scale < 0.6 * READABLE) aim(stage.clientWidth / 2 / READABLE, camera.y, Math.min(READABLE, stage.clientHeight / height));
}

// `hasRun` and `hasSent` say of an op whether its forward and its backward are done.
function light(current, hasRun, hasSent, isFinished) {
  const lit = new Set([...current].flatMap((node) => view.lit[node]));
  stage.classList.toggle("finished", isFinished);
  for (const [id, { ops }] of Object.entries(view.boxes)) {
    const classes = byId(id).classList;
    classes.toggle("lit", lit.has(id));
    classes.toggle("later", !lit.has(id) && !ops.some(hasRun));
    classes.toggle("no-grad", !isFinished && !ops.some(hasSent));
  }
  for (const [id, users] of Object.entries(view.wires)) {
    byId(id).classList.toggle("lit", users.some((user) => current.has(user)));
    byId(id).classList.toggle("later", !users.some(hasRun));
    for (const part of ["", "head", "text"]) byId(`g${id}${part}`)?.classList.toggle("unsent", !isFinished && !users.some(hasSent));
  }
  if (lit.size) follow(byId([...lit][0]));
}

function aim(x, y, scale) {
  const fitted = Math.min(stage.clientWidth / whole.width, stage.clientHeight / whole.height);
  camera = { x, y, scale: Math.min(Math.max(scale, Math.min(fitted, 1) / 2), 8) || 1 };
  const [width, height] = [stage.clientWidth / camera.scale, stage.clientHeight / camera.scale];
  svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
}

function fit() {
  aim(whole.width / 2, whole.height / 2, Math.min(stage.clientWidth / whole.width, stage.clientHeight / whole.height, 2.2));
}

function offsetFromCentre(x, y) {
  const frame = stage.getBoundingClientRect();
  return [x - frame.x - frame.width / 2, y - frame.y - frame.height / 2];
}

function zoom(factor, [dx, dy] = [0, 0]) {
  const before = camera;
  aim(before.x, before.y, before.scale * factor);
  const shift = 1 / before.scale - 1 / camera.scale;
  aim(before.x + dx * shift, before.y + dy * shift, camera.scale);
}

function follow(shape) {
  const { x, y, width, height } = shape.getBoundingClientRect();
  const [dx, dy] = offsetFromCentre(x + width / 2, y + height / 2);
  const shift = (offset, size, room) => (Math.abs(offset) + size / 2 > room / 2 ? offset / camera.scale : 0);
  aim(camera.x + shift(dx, width, stage.clientWidth), camera.y + shift(dy, height, stage.clientHeight), camera.scale);
}

// One pointer drags, and two pinch.
const pointers = new Map();
let dragged = 0;
stage.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  dragged = 0;
});
addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  dragged += distance(event, before);
  if (other) zoom(distance(event, other) / distance(before, other), offsetFromCentre(other.clientX, other.clientY));
  else aim(camera.x - (event.clientX - before.clientX) / camera.scale, camera.y - (event.clientY - before.clientY) / camera.scale, camera.scale);
});
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), offsetFromCentre(event.clientX, event.clientY));
}, { passive: false });
addEventListener("resize", fit);
