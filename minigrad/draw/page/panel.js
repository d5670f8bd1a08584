// The side panel. Text goes in only as text nodes, so a user's names are never read as HTML.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

function spelled(number, digits = 6) {
  const text = typeof number === "string" ? number : String(Number(number.toPrecision(digits)));
  return text.replaceAll("-", "−");
}

const numberOf = (number) => element("span", "number", spelled(number));
const sizeOf = (tensor) => tensor.shape.reduce((a, b) => a * b, 1);
const shapeOf = (tensor) => `(${tensor.shape.join(", ")}${tensor.shape.length === 1 ? "," : ""})`;
const nameOf = (node) => node.name || (node.op ? `the result of ${node.symbol}` : "an input");

// Strength shows the size. The sign is written, so that it does not rest on colour.
function heatMap(tensor, peak) {
  const hasRoom = tensor.rows[0].length <= 5;
  const cellOf = (number) => {
    const sign = typeof number === "string" ? "!" : number > 0 ? "+" : number < 0 ? "−" : "0";
    const cell = element("td", "", hasRoom ? spelled(number, 3) : sign);
    const strength = Math.min(Math.abs(number) / peak, 1) || 0;
    cell.title = spelled(number);
    cell.style.background = sign === "!" ? "#d9b8ff" : `rgba(${number < 0 ? "70,140,240" : "245,130,50"},${0.08 + 0.7 * strength})`;
    return cell;
  };
  return element("table", "heat", ...tensor.rows.map((row) => element("tr", "", ...row.map(cellOf))));
}

function tensorView(label, tensor, scaledLike = tensor) {
  if (!tensor) return element("p", "note", `${label}: none`);
  if (sizeOf(tensor) === 0) return element("p", "", `${label}: empty, of shape ${shapeOf(tensor)}`);
  if (sizeOf(tensor) === 1) return element("p", "", `${label} = `, numberOf(tensor.rows[0][0]));
  const [height, width] = [tensor.rows.length, tensor.rows[0].length];
  const summary = `shape ${shapeOf(tensor)}, norm ${spelled(tensor.norm, 4)}, from ${spelled(tensor.min, 3)} to ${spelled(tensor.max, 3)}`;
  const isCut = height * width < sizeOf(tensor);
  return element(
    "div", "tensor",
    element("p", "", `${label} `, element("span", "note", summary)),
    heatMap(tensor, Math.max(Math.abs(scaledLike.min), Math.abs(scaledLike.max))),
    isCut && element("p", "note", `Summarised: the first ${height} × ${width} of ${sizeOf(tensor)} numbers.`),
  );
}

function opView(node) {
  const inputs = node.inputs.slice(0, 8).map(([parameter, input]) => {
    if (typeof input === "string") return element("p", "", `${parameter} = ${input}`);
    const { name, value } = data.nodes[input];
    return tensorView(name && name !== parameter ? `${parameter} (${name})` : parameter, value);
  });
  if (node.inputs.length > 8) inputs.push(element("p", "note", `and ${node.inputs.length - 8} more inputs`));
  return [...inputs, tensorView(node.name ? `y (${node.name})` : "y", node.value)];
}

function headingOf(node) {
  return [
    element("h2", "", node.name ? `${node.name}: ${node.op}` : node.op),
    element("p", "formula", node.formula ? `y = ${node.formula}` : "An op of your own"),
  ];
}

function forwardView(node) {
  return [...headingOf(node), ...opView(node)];
}

function chainRule(node, send) {
  const [parameter, input] = node.inputs[send.input];
  const target = data.nodes[input];
  const parts = [element("h3", "", `To ${parameter}${target.name && target.name !== parameter ? ` (${target.name})` : ""}`)];
  const isOne = send.grad && sizeOf(send.grad) === 1 && node.grad && sizeOf(node.grad) === 1;
  if (send.local && sizeOf(node.grad) > 0) {
    const isSummed = sizeOf(send.grad) !== sizeOf(node.grad);
    const [incoming, local] = [node.grad.rows[0][0], send.local.rows[0][0]];
    const term = (number, caption) => element("span", "", numberOf(number), element("small", "", caption));
    const outgoing = isSummed ? term(incoming * local, "one term") : term(send.grad.rows[0][0], "outgoing");
    if (!isOne) parts.push(element("p", "note", `For the first element${isSummed ? "; this input was broadcast, so its terms add up" : ""}:`));
    parts.push(element("p", "chain", term(incoming, "incoming"), "×", term(local, `local: ${send.rule}`), "=", outgoing));
    if (!isOne) parts.push(tensorView("local derivative", send.local));
  } else if (send.rule) {
    parts.push(element("p", "formula", `outgoing = ${send.rule}`));
  }
  if (!(isOne && send.local)) parts.push(tensorView("outgoing", send.grad));
  if (!send.needed) parts.push(element("p", "note", "No weight lies behind this input, so backward() skips it."));
  return element("div", "send", ...parts);
}

function backwardView({ node: index, sends }) {
  const node = data.nodes[index];
  return [
    ...headingOf(node),
    tensorView("incoming gradient ∂L/∂y", node.grad),
    node.uses > 1 && element("p", "note", `The sum of what its ${node.uses} uses sent back.`),
    ...sends.slice(0, 8).map((send) => chainRule(node, send)),
    sends.length > 8 && element("p", "note", `and so on, to ${sends.length - 8} more inputs`),
    element("h3", "", "From the forward pass"),
    ...opView(node),
  ].filter((part) => part);
}

// `moment` counts within the backward pass.
function weightView({ name, terms }, moment) {
  const arrived = terms.filter((term) => term.moment <= moment);
  const [last, final] = [arrived.at(-1), terms.at(-1).total];
  const isOne = sizeOf(final) === 1;
  const row = (className, label, number) => element("tr", className, element("th", "", label), element("td", "", numberOf(number)));
  const rows = arrived.slice(-4).map((term) =>
    row(term.moment === moment ? "fresh" : "", `+ from ${term.step || "outside the steps"}${isOne ? "" : ", norm"}`, term.share));
  if (arrived.length > 4) rows.unshift(element("tr", "note", element("th", "", `${arrived.length - 4} earlier terms`)));
  const label = arrived.length === terms.length ? "= its .grad" : `= so far (${arrived.length} of ${terms.length} terms)`;
  const total = !last ? 0 : isOne ? last.total.rows[0][0] : last.total.norm ?? 0;
  return element(
    "div", "weight",
    element("h3", "", `∂L/∂${name}`),
    element("table", "terms", element("tbody", "", ...rows), element("tfoot", "", row("", label + (isOne ? "" : ", norm"), total))),
    last && sizeOf(final) > 1 && tensorView("the sum", last.total, final),
  );
}

function pickedView(indices) {
  return indices.flatMap((index) => {
    const node = data.nodes[index];
    return [
      element("h2", "", nameOf(node)),
      element("p", "note", [node.step, node.value && sizeOf(node.value) === 1 && `shape ${shapeOf(node.value)}`].filter((part) => part).join(", ")),
      tensorView("value", node.value),
      tensorView("gradient", node.grad),
    ];
  });
}
