// Moving through the two passes. A moment is one op in one pass.

const moments = [...data.forward, ...data.backward.map(({ node }) => node)]; // the node of each
const backwardStart = data.forward.length;
const lastMoment = moments.length - 1;

const visited = data.backward.filter((entry) => !entry.isUnreached); // the ops of the backward pass

const momentOf = (node, isBackward) => moments.indexOf(node, isBackward ? backwardStart : 0);
const faultMoment = data.fault ? momentOf(data.fault.node, data.fault.isBackward) : -1;
const stepAt = (at) => data.steps[data.nodes[moments[at]]?.step];

// An op on a whole sequence is in no step. If the first NaN appears there, the page shows the step that has it.
const stepShownAt = (at) => stepAt(at) ?? (at === faultMoment ? faultStep : undefined);

// The page opens at the first op of a step, after those that only join the weights.
const firstInStep = moments.findIndex((_, at) => stepAt(at));
const opening = Math.max(firstInStep, 0);

// Moving by time stops at the last op of each step, and of each pass.
function findStops() {
  const lastOfStep = new Map();
  moments.forEach((node, at) => {
    const pass = at < backwardStart ? "forward" : "backward";
    if (stepAt(at)) lastOfStep.set(`${pass} ${data.nodes[node].step}`, at);
  });
  return [...lastOfStep.values(), backwardStart - 1, lastMoment].sort((a, b) => a - b);
}

const stops = findStops();
let now = 0;
let timer = null; // while the page plays
let picked = null; // the id of the box that the reader clicked
let nearStep; // the step of the current op, or of the last one that had a step

const movesByTime = () => byId("stride").value === "time";
const lastStepBefore = (at) => stepAt(moments.findLastIndex((_, other) => other < at && stepAt(other))) ?? data.steps[0];
const stopBefore = (at) => stops.findLast((stop) => stop < at);
const stopAfter = (at) => stops.find((stop) => stop > at);

function show(at) {
  now = clamp(at, 0, lastMoment);
  const node = moments[now];
  const isBackward = now >= backwardStart;
  const isFinished = isBackward && now === lastMoment; // then every gradient has arrived, down to node 0
  moment = { lit: litParts(), isBackward, node: isFinished ? 0 : node };
  nearStep = stepShownAt(now) ?? lastStepBefore(now);

  const pass = isBackward ? "backward" : "forward";
  byId("status").textContent = statusText(isBackward);
  byId("pass").value = pass;
  document.body.className = pass;
  showCurrentOp(node, isBackward);
  showRunningCode(moments.slice(firstLitMoment(), now + 1));
  showWeights();
  if (nearStep) markStep(nearStep);
  followCurrentOp();
  saveAddress(pass, node);
}

const partsAt = (at) => (at === faultMoment ? faultyParts() : view.lit[moments[at]]);
const followCurrentOp = () => follow(new Set(partsAt(now)));

// The current op is lit or, when moving by time, all the ops since the last stop.
const firstLitMoment = () => (movesByTime() && now !== faultMoment ? (stopBefore(now) ?? -1) + 1 : now);

function litParts() {
  const parts = new Set();
  for (let at = firstLitMoment(); at <= now; at++) partsAt(at).forEach((part) => parts.add(part));
  return parts;
}

function statusText(isBackward) {
  const step = stepShownAt(now);
  const entry = data.backward[now - backwardStart];
  const row = step && data.rows.length > 1 ? data.rows[step.row].title : "";
  const time = step ? `t = ${step.t}` : "";
  const progress = isBackward
    ? say("← Backward: op {number} of {count}", { number: visited.indexOf(entry) + 1, count: visited.length })
    : say("→ Forward: op {number} of {count}", { number: now + 1, count: data.forward.length });
  let parts = [progress, row, time];
  if (entry?.isUnreached) parts = [say("← Backward: no gradient reaches {time}", { time }), row];
  return [...parts, step?.label].filter(Boolean).join(" · ");
}

function showCurrentOp(node, isBackward) {
  const panel = byId("current");
  const content = isBackward ? backwardView(data.backward[now - backwardStart]) : forwardView(data.nodes[node]);
  panel.replaceChildren(content);
  if (now === faultMoment) panel.prepend(element("p", "alarm", say("⚠ The first NaN or inf appears here.")));
  panel.scrollTop = 0;
}

function showWeights() {
  const reached = moment.isBackward ? moment.node : Infinity;
  data.weights.forEach((weight, i) => {
    const section = byId("sums").children[i];
    section.replaceChildren(...weightView(weight, reached, section.open));
  });
}

function saveAddress(pass, node) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  const address = new URLSearchParams({ pass, op: node, detail: byId("detail").value });
  history.replaceState(null, "", `#${address}`);
}

// The next moment (direction 1) or the previous one (−1).
function neighbour(direction, withShift = false) {
  if (!withShift && !movesByTime()) return now + direction;
  if (direction > 0) return stopAfter(now) ?? lastMoment;
  return stopBefore(now) ?? 0;
}

function goTo(at) {
  pause();
  show(at);
}

// Go to the op that makes the step's state. If that gets no gradient, go to the step's first op that does.
function goToStep(step, isBackward = now >= backwardStart) {
  pick(null);
  const at = momentOf(step.state, isBackward);
  goTo(at >= 0 ? at : moments.findIndex((_, other) => other >= backwardStart && stepAt(other) === step));
}

function goToTyped() {
  const row = Number(byId("row").value);
  const t = Number(byId("step").value);
  const steps = data.steps.filter((step) => step.row === row);
  goToStep(smallestBy(steps, (step) => Math.abs(step.t - t)));
}

function goToPass(pass) {
  pick(null);
  goTo(pass === "backward" ? backwardStart : opening);
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = say("Play");
}

function playOrPause() {
  if (timer) return pause();
  if (now === lastMoment) show(opening);
  byId("play").textContent = say("Pause");
  timer = setInterval(advance, 800);
}

function advance() {
  if (now === lastMoment) pause();
  else show(neighbour(1));
}

function pick(id) {
  picked = id;
  const nodes = partOf(id)?.shows ?? [];
  byId("picked").hidden = !id;
  byId("described").replaceChildren(...nodes.map(pickedView));
  byId("lower").scrollTop = 0;
  shadeAll();
}

function setDetail(detail, at = now) {
  byId("detail").value = detail;
  showView(detail);
  pick(null);
  show(at);
}
