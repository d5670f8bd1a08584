// The moments of the two passes, and the controls that move among them.

const moments = [...data.forward, ...data.backward.map(({ node }) => node)];
const turn = data.forward.length; // the first moment of the backward pass
const ranAt = new Map(data.forward.map((node, moment) => [node, moment]));
const sentAt = new Map(data.backward.map(({ node }, moment) => [node, turn + moment]));

// The last moment of each time step. An op in no step goes with the step after it, except at the ends of a pass.
const stops = [];
for (const [from, to] of [[0, turn], [turn, moments.length]]) {
  const stepAt = (moment) => data.nodes[moments[moment]].step;
  let [step, lastInStep] = ["", -1];
  for (let moment = from; moment < to; moment++) {
    if (stepAt(moment) && stepAt(moment) !== step && moment > from) stops.push(step ? lastInStep : moment - 1);
    if (stepAt(moment)) [step, lastInStep] = [stepAt(moment), moment];
  }
  if (lastInStep >= 0 && lastInStep < to - 1) stops.push(lastInStep);
  if (to > from) stops.push(to - 1);
}

let now = 0;
let timer = null;

function show(moment) {
  now = Math.min(Math.max(moment, 0), moments.length - 1);
  const isBackward = now >= turn;
  const node = data.nodes[moments[now]];
  const [position, count] = isBackward ? [now - turn, data.backward.length] : [now, turn];
  const status = `${isBackward ? "← Backward" : "→ Forward"}: op ${position + 1} of ${count}${node.step && ` · ${node.step}`}`;
  document.body.classList.toggle("backward", isBackward);
  byId("status").textContent = status;
  byId("scrub").value = now;
  byId("scrub").setAttribute("aria-valuetext", status);
  byId("current").replaceChildren(...(isBackward ? backwardView(data.backward[position]) : forwardView(node)));
  if (isBackward) byId("weights").replaceChildren(element("h2", "", "The gradients add up"), ...data.weights.map((weight) => weightView(weight, position)));
  else if (data.backward.length) byId("weights").replaceChildren();
  else byId("weights").replaceChildren(element("p", "note", "There is no backward pass: for one, draw a loss that requires grad."));

  const since = byId("stride").value === "time" ? (stops.findLast((stop) => stop < now) ?? -1) + 1 : now;
  const hasRun = (index) => (ranAt.get(index) ?? 0) <= now;
  light(new Set(moments.slice(since, now + 1)), hasRun, (index) => sentAt.get(index) <= now, now === moments.length - 1);
}

function move(direction, byTime = byId("stride").value === "time") {
  const stop = direction > 0 ? stops.find((stop) => stop > now) : stops.findLast((stop) => stop < now);
  show(byTime ? stop ?? direction * moments.length : now + direction);
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  if (now === moments.length - 1) show(0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => {
    move(1);
    if (now === moments.length - 1) pause();
  }, 800);
}

function pick(shape, indices) {
  stage.querySelector(".picked")?.classList.remove("picked");
  byId("picked").hidden = !shape;
  if (!shape) return;
  shape.classList.add("picked");
  const close = element("button", "", "Close");
  close.onclick = () => pick(null);
  byId("picked").replaceChildren(close, ...pickedView(indices));
  byId("picked").scrollIntoView({ block: "nearest" });
}

function setDetail(detail) {
  byId("detail").value = detail;
  showView(detail, pick);
  show(now);
}

const byHand = (action) => (event) => {
  pause();
  action(event);
};
const actions = {
  first: byHand(() => show(0)),
  back: byHand((event) => move(-1, event.shiftKey || undefined)),
  next: byHand((event) => move(1, event.shiftKey || undefined)),
  last: byHand(() => show(Infinity)),
  play: playOrPause,
  "zoom-in": () => zoom(1.3),
  "zoom-out": () => zoom(1 / 1.3),
  fit,
};
const keys = {
  Home: actions.first, ArrowLeft: actions.back, ArrowRight: actions.next, End: actions.last, " ": playOrPause,
  PageUp: actions.back, PageDown: actions.next, // a presenter's clicker
  "+": actions["zoom-in"], "=": actions["zoom-in"], "-": actions["zoom-out"], 0: fit, Escape: () => pick(null),
  1: () => setDetail("cell"), 2: () => setDetail("gate"), 3: () => setDetail("op"),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("scrub").max = moments.length - 1;
byId("scrub").oninput = byHand((event) => show(Number(event.target.value)));
byId("stride").onchange = () => show(now);
byId("detail").onchange = (event) => setDetail(event.target.value);
addEventListener("keydown", (event) => {
  const belongsToControl = event.key === " " && event.target.matches("button, select");
  if (!Object.hasOwn(keys, event.key) || belongsToControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key](event);
});
setDetail(data.detail);
