// The timeline: a tick for each step, with the gradient there on a log scale. It shows one row of the network.

const LEAST_LABEL_WIDTH = 32; // pixels between two numbered ticks

// One step for each column. Where the row has none, as a decoder has none under its encoder, another row's is used.
function stepsAlong(row) {
  const byColumn = new Map();
  for (const step of data.steps) {
    if (step.row === row || !byColumn.has(step.column)) byColumn.set(step.column, step);
  }
  return [...byColumn.values()].sort((a, b) => a.column - b.column);
}

function signsOf(step) {
  const signs = [];
  if (step.isCut) signs.push({ symbol: "✂", meaning: say("cut by detach()") });
  if (step.isEnd) signs.push({ symbol: "◆", meaning: say("the gradient's reach ends: under 1% is left") });
  if (step.column === faultStep?.column) signs.push({ symbol: "⚠", meaning: say("the first NaN or inf") });
  return signs;
}

// The powers of ten at the two ends of the axis, or null if there is no gradient to show.
function logScaleOf(steps) {
  const sizes = steps.flatMap((step) => [step.size, step.followed]);
  const logs = sizes.map((size) => Math.log10(size)).filter(Number.isFinite);
  if (logs.length === 0) return null;
  const high = Math.ceil(Math.max(...logs));
  const low = Math.min(Math.floor(Math.min(...logs)), high - 1);
  return { low, high };
}

function barPercent(size, scale) {
  if (typeof size === "string") return 100; // NaN or inf
  if (size === 0 || !scale) return 0;
  return 4 + (96 * (Math.log10(size) - scale.low)) / (scale.high - scale.low);
}

function barView(className, size, scale) {
  const bar = element("span", className);
  bar.classList.toggle("alarm", typeof size === "string");
  bar.style.height = `${barPercent(size, scale)}%`;
  return bar;
}

function tickTitle(step) {
  const parts = [`t = ${step.t}`];
  if (step.label) parts.push(step.label);
  if (data.backward.length) parts.push(say("gradient {size}", { size: formatNumber(step.size, 3) }));
  for (const sign of signsOf(step)) parts.push(sign.meaning);
  return parts.join(" · ");
}

// Only every `stride`th tick shows its number.
function tickView(step, scale, stride) {
  const symbols = signsOf(step).map((sign) => sign.symbol);
  const whole = barView("whole", step.size, scale);
  const followed = barView("followed", step.followed, scale);
  const bars = element("span", "bars", whole, followed, element("b", "", ...symbols));
  const isNumbered = step.t % stride === 0 || (step.t === 1 && stride !== 2);
  const number = element("span", "t", isNumbered && String(step.t));

  const tick = element("span", "tick", bars, number, element("span", "label", step.label));
  tick.title = tickTitle(step);
  tick.dataset.column = step.column;
  tick.onclick = () => goToStep(step);
  return tick;
}

function keyText(steps, hasBars) {
  const parts = new Set();
  if (hasBars) parts.add(say("Bars: the gradient at the state, on a log scale; dark, from the last step alone"));
  for (const sign of steps.flatMap(signsOf)) parts.add(`${sign.symbol} ${sign.meaning}`);
  return [...parts].join(" · ");
}

function drawTimeline(row) {
  const ticks = byId("ticks");
  const steps = stepsAlong(row);
  const scale = logScaleOf(steps);
  const tickWidth = ticks.clientWidth / steps.length;
  const stride = [1, 2, 5, 10, 20, 50, 100].find((n) => n * tickWidth > LEAST_LABEL_WIDTH) ?? 500;
  ticks.replaceChildren(...steps.map((step) => tickView(step, scale, stride)));
  ticks.dataset.row = row;

  const powers = scale ? [scale.high, scale.low] : [];
  byId("axis").replaceChildren(...powers.map((power) => element("span", "", formatNumber(10 ** power, 1))));
  byId("verdict").textContent = data.rows[row].verdict?.sentence ?? "";
  byId("key").textContent = keyText(steps, scale !== null);
  byId("row").value = row;
}

function markStep(step, { isResized } = {}) {
  const ticks = byId("ticks");
  if (isResized || ticks.dataset.row !== String(step.row)) drawTimeline(step.row);
  ticks.querySelector(".now")?.classList.remove("now");
  const tick = ticks.querySelector(`[data-column="${step.column}"]`);
  tick.classList.add("now");
  ticks.scrollLeft = tick.offsetLeft - ticks.clientWidth / 2; // scrollIntoView would scroll a notebook too
  byId("step").value = step.t;
}
