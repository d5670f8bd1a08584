// The side panel. Text goes in only as text nodes, so a user's names are never read as HTML.

// Children that are false or empty are left out.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const note = (text) => element("p", "note", text);
const inlineNote = (text) => element("span", "note", text);
const numberView = (number) => element("b", "number", formatNumber(number));
const sizeOf = (tensor) => tensor.shape.reduce((size, length) => size * length, 1);
const sizeAt = (number) => sizeOf(tensorAt(number));

// Tensors. A closed one shows its first numbers on a line, and opens to all that the page holds.

// Negative numbers are blue and positive ones orange. Larger ones are darker.
function cellView(number, tensor) {
  const className = typeof number === "string" ? "cell alarm" : "cell";
  const cell = element("span", className, formatNumber(number, 3));
  cell.title = formatNumber(number);
  const largest = Math.max(Math.abs(tensor.min), Math.abs(tensor.max));
  const strength = Math.abs(number) / largest || 0;
  const colour = number < 0 ? "70,140,240" : "245,130,50";
  cell.style.background = `rgba(${colour},${0.05 + 0.45 * strength})`;
  return cell;
}

const cellViews = (numbers, tensor) => numbers.map((number) => cellView(number, tensor));

function tensorSummary(label, tensor) {
  const shape = tensor.shape.join(", ");
  const facts = inlineNote(say("shape ({shape}), norm {norm}", { shape, norm: formatNumber(tensor.norm, 4) }));
  const firstCells = cellViews(tensor.rows.flat().slice(0, 4), tensor);
  const preview = element("span", "first", ...firstCells, sizeOf(tensor) > 4 && "…");
  const index = tensor.firstFault?.join(", ");
  const fault = index && element("span", "alarm", " ", say("⚠ at [{index}]", { index }));
  return element("summary", "", `${label} `, facts, fault, preview);
}

function tensorView(label, number, isOpen = false) {
  const tensor = tensorAt(number);
  if (tensor === undefined) return ""; // values=False, or grads=False
  if (tensor === null) return note(say("{name}: none", { name: label }));
  const size = sizeOf(tensor);
  if (size === 0) return note(say("{name}: empty", { name: label }));
  if (size === 1) return element("p", "single", `${label} = `, numberView(tensor.rows[0][0]));

  const view = element("details", "tensor", tensorSummary(label, tensor));
  view.open = isOpen;
  for (const row of tensor.rows) view.append(element("div", "row", ...cellViews(row, tensor)));
  const height = tensor.rows.length;
  const width = tensor.rows[0].length;
  if (height * width < size) {
    const facts = { height, width, count: size, least: formatNumber(tensor.min, 3), most: formatNumber(tensor.max, 3) };
    view.append(note(say("The first {height} × {width} of {count} numbers, which run from {least} to {most}.", facts)));
  }
  return view;
}

// The current op.

const headingView = (node) => element("h2", "", `${resultName(node)} = ${formulaOf(node)}`);

function valueViews(node) {
  const views = [];
  for (const input of node.inputs.filter(isNode)) views.push(tensorView(inputName(input, node), nodeOf(input).value));
  views.push(tensorView(resultName(node), node.value));
  return views;
}

const forwardView = (node) => element("div", "", headingView(node), ...valueViews(node));

const hasScalarGrad = (node) => Number.isInteger(node.grad) && sizeAt(node.grad) === 1;

// An elementwise op's rule is its local derivative, which multiplies the incoming gradient.
function ruleText(node, send, isElementwise) {
  const rule = withNames(send.rule, node);
  if (!rule) return "";
  if (!isElementwise) return `: ${rule}`;
  const times = hasScalarGrad(node) ? "×" : "⊙";
  return `: ${withNames("grad", node)} ${times} ${bracketed(rule)}`;
}

// incoming × local = sent
function scalarProductView(node, send) {
  const only = (number) => numberView(tensorAt(number).rows[0][0]);
  const factor = (number, caption) => element("span", "", only(number), element("div", "note", caption));
  const incoming = factor(node.grad, say("incoming"));
  const local = factor(send.local, say("local"));
  const sent = factor(send.grad, say("sent"));
  return element("p", "chain", incoming, "×", local, "=", sent);
}

// The chain rule for one input. `send` is the gradient that the op sends to it.
function sendView(node, send, isElementwise) {
  const input = node.inputs[send.input];
  const title = element("b", "", say("To {name}", { name: inputName(input, node) }));
  const view = element("div", "send", element("h3", "", title, ruleText(node, send, isElementwise)));

  if (send.local === undefined) view.append(tensorView(say("sent"), send.grad));
  else if (hasScalarGrad(node)) view.append(scalarProductView(node, send));
  else view.append(tensorView(`× ${say("local")}`, send.local), tensorView(`= ${say("sent")}`, send.grad));

  const wasBroadcast = isElementwise && sizeAt(send.grad) !== sizeAt(node.grad);
  if (wasBroadcast) view.append(note(say("It was broadcast, so the products are added up.")));

  const target = nodeOf(input);
  if (target.isCut) view.append(note(say("✂ Cut by detach(): the gradient goes no further.")));
  else if (!target.isNeeded) view.append(note(say("No weight lies behind it, so backward() skips it.")));
  return view;
}

// For an op with many inputs, such as a stack of all the steps: a line for each.
function sizesTable(node, sizes) {
  const largest = sizes.reduce((most, [, size]) => Math.max(most, Math.abs(size) || 0), 0);
  const body = element("tbody", "");
  for (const [position, size] of sizes) {
    const input = node.inputs[position];
    const bar = element("span", "share");
    bar.style.width = `${(100 * Math.abs(size)) / largest || 0}%`;
    const cut = isNode(input) && nodeOf(input).isCut ? " ✂" : "";
    body.append(tableRow("", say("To {name}", { name: inputName(input, node) }) + cut, bar, numberView(size)));
  }
  const areScalars = sizeAt(node.grad) === sizes.length;
  const head = tableRow("", " ", " ", areScalars ? say("sent") : say("sent (norm)"));
  return element("table", "terms sizes", element("thead", "note", head), body);
}

// The step reads this state before it masks it, so the state is two tensors here, and one in the picture.
function labelledView({ name, grad }) {
  const reason = note(
    say("As in the picture, this includes what comes back through the step's other uses of new {name}.", { name }),
  );
  return element("div", "labelled", tensorView(`∂L/∂${name}`, grad), reason);
}

function unreachedView(node) {
  const reason = note(
    say("The loss does not depend on this step, or detach() cuts every path to it. So backward() skips it."),
  );
  const heading = say("No gradient reaches {name}", { name: node.name || say("this step") });
  return element("div", "", element("h2", "", heading), reason);
}

function backwardView({ node: number, sends = [], sizes, labelled, isElementwise, isUnreached }) {
  const node = data.nodes[number];
  if (isUnreached) return unreachedView(node);
  const view = element("div", "", headingView(node), tensorView(withNames("grad", node), node.grad));
  if (node.uses > 1) view.append(note(say("The sum of what its {count} uses sent back.", { count: node.uses })));
  for (const send of sends) view.append(sendView(node, send, isElementwise));
  if (labelled) view.append(labelledView(data.nodes[labelled]));
  if (sizes) view.append(sizesTable(node, sizes));
  if (Number.isInteger(node.value)) {
    const summary = element("summary", "note", say("From the forward pass"));
    view.append(element("details", "", summary, ...valueViews(node)));
  }
  return view;
}

// A weight's gradient as a sum.

function tableRow(className, ...cells) {
  const columns = cells.filter(Boolean).map((cell) => element("td", "", cell));
  return element("tr", className, ...columns);
}

// `weight.element` is the index of the one element that the table adds up. It is empty for a scalar.
function termsTable(weight, terms, reached) {
  const index = weight.element;
  const head = tableRow("", say("from"), say("element [{index}]", { index }), say("norm of the term"));
  const body = element("tbody", "");
  for (const term of terms) {
    const share = element("span", "", "+ ", numberView(term.share));
    const norm = weight.element && inlineNote(formatNumber(term.norm, 3));
    body.append(tableRow(term.node === reached ? "fresh" : "", term.from, share, norm));
  }
  const sum = terms.at(-1)?.sum ?? 0;
  const caption = terms.length === weight.terms.length ? say("its .grad") : say("so far");
  const foot = tableRow("", caption, element("span", "", "= ", numberView(sum)));
  return element("table", "terms", weight.element && element("thead", "note", head), body, element("tfoot", "", foot));
}

// `reached` is the node at which the backward pass has arrived.
function weightView(weight, reached, isOpen) {
  const terms = weight.terms.filter((term) => term.node >= reached);
  const progress = inlineNote(say("{count} of {total} terms", { count: terms.length, total: weight.terms.length }));
  const views = [element("summary", "", `∂L/∂${weight.name} `, progress)];
  if (!isOpen) return views;
  views.push(element("div", "scroll", termsTable(weight, terms, reached)));
  const isComplete = terms.length === weight.terms.length;
  if (isComplete && weight.element) views.push(tensorView(say("the whole .grad"), weight.total));
  return views;
}

// The box that the reader clicked.

function pickedView(number) {
  const node = data.nodes[number];
  const name = node.name || (node.inputs ? formulaOf(node) : say("a constant"));
  const value = tensorView(say("value"), node.value, true);
  const grad = tensorView(`∂L/∂${bracketed(name)}`, node.grad, true);
  return element("div", "", element("h2", "", name), value, grad);
}
