// The buttons, the keys and the address, and the start of the page.

const MOVING_KEYS = ["ArrowLeft", "ArrowRight", "PageUp", "PageDown"]; // these leave the step box, and move
const keyActions = { 1: () => setDetail("cell"), 2: () => setDetail("gate"), 3: () => setDetail("op") };

function control(id, keys, action) {
  byId(id).onclick = action;
  for (const key of keys) keyActions[key] = action;
}

function zoomOnOp(factor) {
  zoom(factor);
  followCurrentOp();
}

// A picture that is too wide to show whole is fitted to the height.
function zoomToFit() {
  const scale = pictureSize.width > WIDEST ? stage.clientHeight / pictureSize.height : fittingScale();
  zoomOnOp(scale / camera.scale);
}

// A presenter's clicker sends PageUp and PageDown.
control("back", ["ArrowLeft", "PageUp"], (event) => goTo(neighbour(-1, event.shiftKey)));
control("next", ["ArrowRight", "PageDown"], (event) => goTo(neighbour(1, event.shiftKey)));
control("first", ["Home"], () => goTo(opening));
control("last", ["End"], () => goTo(Infinity));
control("play", [" "], playOrPause);
control("fault", [], () => goTo(faultMoment));
control("close", ["Escape"], () => pick(null));
control("zoom-in", ["+", "="], () => zoomOnOp(1.3));
control("zoom-out", ["-"], () => zoomOnOp(1 / 1.3));
control("fit", ["0"], zoomToFit);
byId("pass").onchange = (event) => goToPass(event.target.value);
byId("row").onchange = goToTyped;
byId("step").onchange = goToTyped;
byId("stride").onchange = () => show(now);
byId("detail").onchange = (event) => setDetail(event.target.value);

stage.onclick = (event) => {
  const wasDrag = dragged >= 5;
  if (!wasDrag) pick(event.target.closest("[role=button]")?.id);
};

stage.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) follow(new Set([target.id]));
});

// A button that the mouse clicked gives up the focus, so that Space plays and does not press it again.
addEventListener("click", (event) => {
  const isByMouse = event.detail > 0;
  if (isByMouse && document.activeElement.matches("button, summary")) document.activeElement.blur();
});

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && stage.contains(event.target)) return pick(event.target.id);
  if (event.key === "Enter" && event.target.matches("input")) return event.target.blur();
  if (MOVING_KEYS.includes(event.key) && event.target.matches("input")) event.target.blur();
  const belongsToControl = document.activeElement.matches(event.key === " " ? "button, summary" : "input");
  const belongsToBrowser = event.ctrlKey || event.metaKey || event.altKey;
  if (belongsToControl || belongsToBrowser || !Object.hasOwn(keyActions, event.key)) return;
  event.preventDefault();
  keyActions[event.key](event);
});

// An address such as #pass=backward&step=3&detail=op opens the page there.
function openAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const isBackward = address.pass === "backward" && data.backward.length > 0;
  const detail = Object.hasOwn(data.views, address.detail) ? address.detail : data.detail;
  const at = momentOf(parseInt(address.op), isBackward);
  const start = isBackward ? backwardStart : opening;
  setDetail(detail, at < 0 ? start : at);
  const step = data.steps.find((step) => String(step.t) === address.step);
  if (step) goToStep(step, isBackward);
}

function fillControls() {
  data.rows.forEach(({ title, verdict }, i) => {
    const text = verdict ? `${title}: ${verdict.brief}` : title;
    byId("row").append(new Option(text, i));
  });
  for (const i of data.weights.keys()) {
    const section = element("details", "weight");
    section.open = i === 0 || data.weights.length <= 3;
    section.ontoggle = showWeights;
    byId("sums").append(section);
  }
  byId("note").textContent = data.note;
  byId("timeline").hidden = data.steps.length === 0;
  byId("row").hidden = data.rows.length < 2;
  byId("fault").hidden = !data.fault;
  byId("pass").hidden = data.backward.length === 0;
  byId("no-backward").hidden = data.backward.length > 0;
}

function onResize() {
  if (nearStep) markStep(nearStep, { isResized: true });
  followCurrentOp();
}

fillControls();
if (data.code) linkCode();
addEventListener("hashchange", openAddress);
openAddress();
new ResizeObserver(onResize).observe(document.body);
