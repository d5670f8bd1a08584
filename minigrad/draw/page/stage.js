// The picture. Only the marks near the camera are in the document, so a long sequence is as quick as a short one.

const stage = byId("stage");
const WIDEST = 6000; // points in view at once
const SHAPES = "svg, g, path, polygon, ellipse, rect, text, tspan";
const isEmbedded = window !== parent;
const camera = { x: 0, y: 0, scale: 1, isChosen: false }; // the page chooses the zoom until the reader does

const faultStep = data.steps[data.fault?.step]; // that of the first NaN or inf

let view; // the picture at the current detail
let marks; // its SVG groups: nodes, edges and clusters
let svg;
let pictureSize;
let moment; // { lit, node, isBackward }, which the player sets

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const smallestBy = (items, key) => items.toSorted((a, b) => key(a) - key(b))[0];
const isBox = (id) => id.startsWith("n");

// The box or the wire with this id, in the current view.
function partOf(id) {
  if (!view.parts[id]) return undefined;
  const [first, last, column, shows] = view.parts[id];
  return { first, last, column, shows };
}

// In the playground, the data comes from code that may be a stranger's. So links and all else but shapes are dropped.
function shapesFrom(markup) {
  const inert = document.createElement("template");
  inert.innerHTML = `<svg>${markup}</svg>`;
  for (const other of inert.content.querySelectorAll(`:not(${SHAPES})`)) other.remove();
  return inert.content.firstChild.firstChild;
}

function showView(detail) {
  view = data.views[detail];
  marks = view.marks.map((mark) => {
    const [id, offset, number, ...blanks] = mark.split("\t");
    const [classes, stencil, left, right] = view.stencils[number];
    const x = Number(offset) - view.left;
    return { id, classes, stencil, blanks, x, left: x + left, right: x + right, element: null };
  });
  svg = shapesFrom(view.frame);
  stage.replaceChildren(svg);
  pictureSize = { width: svg.viewBox.baseVal.width, height: svg.viewBox.baseVal.height };
}

const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

// Fill in the blanks of a mark's stencil. They may hold the user's text.
function createMark({ id, classes, stencil, blanks, x }) {
  const body = String.raw({ raw: stencil.split("{}") }, ...blanks.map(escaped));
  const control = partOf(id)?.shows ? 'role="button" tabindex="0"' : "";
  const group = shapesFrom(`<g id="${id}" class="${classes}" transform="translate(${x})" ${control}>${body}</g>`);
  for (const text of group.querySelectorAll("text")) {
    text.classList.toggle("gradient", text.textContent.startsWith("∇"));
  }
  return group;
}

function redraw() {
  const reach = stage.clientWidth / camera.scale / 2 + 150;
  let above = null; // the marks come topmost first
  for (const mark of marks) {
    const isNear = mark.right > camera.x - reach && mark.left < camera.x + reach;
    if (isNear) {
      mark.element ??= svg.firstElementChild.insertBefore(createMark(mark), above);
      above = mark.element;
      shade(mark);
    } else if (mark.element) {
      mark.element.remove();
      mark.element = null;
    }
  }
}

// Set the classes that say how far the two passes have come at this mark.
function shade({ id, element: { classList } }) {
  const partId = id.match(/^g?([ne]\d+)/)?.[1]; // "ge7head" belongs to the gradient along the wire e7
  const part = partOf(partId);
  if (!part) return;
  const isGradient = id !== partId;
  const isLit = moment.lit.has(id);
  const isComputed = moment.isBackward || part.first <= moment.node;
  const hasGradient = moment.isBackward && part.last >= moment.node;
  classList.toggle("lit", isLit && !isGradient);
  classList.toggle("later", !isComputed && !isLit);
  classList.toggle(isGradient ? "unsent" : "no-grad", !hasGradient);
  classList.toggle("fault", showsFault(id));
  classList.toggle("picked", id === picked);
  classList.toggle("pointed", pointed.boxes.includes(id));
}

function shadeAll() {
  for (const mark of marks) {
    if (mark.element) shade(mark);
  }
}

// Whether this is the box of the first NaN or inf. One in a gradient is not shown during the forward pass.
function showsFault(id) {
  if (!data.fault || !isBox(id)) return false;
  if (data.fault.isBackward && !moment.isBackward) return false;
  return faultyParts().includes(id);
}

// An op on a whole sequence has parts in every step. These are the ones in the step of the first NaN or inf.
function faultyParts() {
  const parts = view.lit[data.fault.node] ?? [];
  const inStep = parts.filter((id) => faultStep && partOf(id).column === faultStep.column);
  const isInOneStep = data.nodes[data.fault.node].step !== null;
  return isInOneStep || !inStep.some(isBox) ? parts : inStep;
}

function fittingScale() {
  return Math.min(stage.clientWidth / pictureSize.width, stage.clientHeight / pictureSize.height, 2.2);
}

function aim(x, y, scale) {
  const leastScale = Math.max(Math.min(fittingScale(), 1) / 2, stage.clientWidth / WIDEST);
  camera.x = x;
  camera.y = y;
  camera.scale = clamp(scale, leastScale, 8);
  const width = stage.clientWidth / camera.scale;
  const height = stage.clientHeight / camera.scale;
  svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  redraw();
}

function offsetFromCentre(x, y) {
  const frame = stage.getBoundingClientRect();
  return [x - frame.x - frame.width / 2, y - frame.y - frame.height / 2];
}

// The point at [dx, dy] pixels from the centre stays where it is.
function zoom(factor, [dx, dy] = [0, 0]) {
  const { x, y, scale } = camera;
  camera.isChosen = true;
  aim(x, y, scale * factor);
  const shift = 1 / scale - 1 / camera.scale;
  aim(x + dx * shift, y + dy * shift, camera.scale);
}

// Bring the nearest of these boxes into view, and leave no blank space where the picture could be.
function follow(ids) {
  if (!stage.clientWidth) return; // a notebook gives its frame a size later
  const readable = parseFloat(getComputedStyle(document.body).fontSize) / 15; // the smallest type is 12 points
  const scale = camera.isChosen ? camera.scale : Math.max(fittingScale(), readable);

  // First go near enough that the box is in the document, and can be measured.
  const distance = (mark) => Math.abs(mark.left - camera.x);
  const boxes = marks.filter((mark) => isBox(mark.id) && ids.has(mark.id));
  const nearest = smallestBy(boxes, distance);
  const isOutOfView = nearest && distance(nearest) > stage.clientWidth / scale / 2;
  aim(isOutOfView ? nearest.left : camera.x, camera.y, scale);

  const box = (nearest?.element ?? stage).getBoundingClientRect();
  const [dx, dy] = offsetFromCentre(box.x + box.width / 2, box.y + box.height / 2);
  const x = followAlong(camera.x, dx, box.width, stage.clientWidth, pictureSize.width);
  const y = followAlong(camera.y, dy, box.height, stage.clientHeight, pictureSize.height);
  aim(x, y, camera.scale);
}

// The camera's next position on one axis. The box's offset and size, and the stage's size, are in pixels.
function followAlong(position, offset, boxSize, stageSize, pictureLength) {
  const isNearEdge = Math.abs(offset) + boxSize / 2 > 0.42 * stageSize;
  const wanted = isNearEdge ? position + offset / camera.scale : position;
  const halfView = Math.min(stageSize / camera.scale, pictureLength) / 2;
  return clamp(wanted, halfView, pictureLength - halfView);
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
  if (other) {
    const factor = distance(event, other) / distance(before, other);
    zoom(factor, offsetFromCentre(other.clientX, other.clientY));
  } else {
    const dx = (event.clientX - before.clientX) / camera.scale;
    const dy = (event.clientY - before.clientY) / camera.scale;
    aim(camera.x - dx, camera.y - dy, camera.scale);
  }
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => pointers.delete(event.pointerId));
}
stage.style.touchAction = isEmbedded ? "pan-y" : "none";

function onWheel(event) {
  if (isEmbedded && !event.ctrlKey) return; // the wheel scrolls the notebook
  event.preventDefault();
  const isInPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
  const factor = Math.exp(-event.deltaY * (isInPixels ? 0.002 : 0.05));
  zoom(factor, offsetFromCentre(event.clientX, event.clientY));
}
stage.addEventListener("wheel", onWheel, { passive: false });
