// Numbers, names and formulas as text.

function formatNumber(number, digits = 6) {
  if (typeof number === "string") return number.replace("-", "−"); // NaN or an infinity
  const rounded = Number(number.toPrecision(digits));
  const size = Math.abs(rounded);
  const needsExponent = size !== 0 && (size < 1e-3 || size >= 1e6);
  const text = needsExponent ? rounded.toExponential() : String(rounded);
  return text.replaceAll("-", "−");
}

// An op's input is [parameter, value]. The value is a node's number, or the text of anything else, such as an axis.
const isNode = ([, value]) => typeof value !== "string";
const nodeOf = ([, value]) => data.nodes[value];

const UNNAMED_INPUTS = {
  a: say("left"),
  b: say("right"),
  x: say("arg"),
  condition: say("condition"),
  positions: say("positions"),
  part: say("part"),
};
const LONGEST_EXPRESSION = 24;
const MOST_LISTED = 4; // inputs in a heading

const resultName = (node) => node.name || say("out");

// Add brackets, unless the text is one name, one call or one index.
function bracketed(text) {
  const isOneTerm = /^[^ −]*(\([^()]*\)|\[[^[\]]*\])?$/.test(text);
  return isOneTerm ? text : `(${text})`;
}

// An input with no name is called by its expression if that is short, and otherwise by its place in the op.
function inputName(input, user, depth = 2) {
  const [parameter, value] = input;
  if (!isNode(input)) return value;
  const node = nodeOf(input);
  if (node.name) return nameWithRow(node, user);
  return shortExpression(node, depth) || placeName(parameter);
}

function placeName(parameter) {
  const [, number] = parameter.split(" "); // "part 2" is one of any number of inputs
  return number ? say("part {number}", { number }) : (UNNAMED_INPUTS[parameter] ?? parameter);
}

const rowOf = (node) => data.steps[node.step]?.row;

// Two rows may each have an h₃. Outside its own row, such a name says which row is meant.
function nameWithRow(node, user) {
  const row = rowOf(node);
  const isForeign = row !== undefined && row !== rowOf(user);
  if (!isForeign || !namesInSeveralRows.has(node.name)) return node.name;
  return say("{name} of {row}", { name: node.name, row: data.rows[row].title });
}

function findNamesInSeveralRows() {
  const rows = new Map();
  const shared = new Set();
  for (const node of Object.values(data.nodes)) {
    if (rowOf(node) === undefined) continue;
    if (rows.has(node.name) && rows.get(node.name) !== rowOf(node)) shared.add(node.name);
    rows.set(node.name, rowOf(node));
  }
  return shared;
}

const namesInSeveralRows = findNamesInSeveralRows();

function shortExpression(node, depth) {
  if (depth === 0 || !node.formula) return "";
  const isProse = /,| in | at /.test(node.formula);
  if (isProse) return "";
  const expression = withNames(node.formula, node, depth - 1);
  const hasUnnamedInput = ["a", "b", "x"].some((letter) => expression.includes(UNNAMED_INPUTS[letter]));
  return expression.length > LONGEST_EXPRESSION || hasUnnamedInput ? "" : expression;
}

// A formula or a rule of the node's op, with names in place of its letters.
function withNames(formula, node, depth = 2) {
  const names = new Map();
  for (const input of node.inputs) names.set(input[0], inputName(input, node, depth));
  names.set("y", resultName(node));
  names.set("grad", `∂L/∂${bracketed(resultName(node))}`);

  const template = say(formula);

  function substitute(match, open, word, close) {
    if (!names.has(word) || word === "shape") return match;
    const needsNoBrackets = (open && close) || match === template;
    const name = needsNoBrackets ? names.get(word) : bracketed(names.get(word));
    return open + name + close;
  }

  return template
    .replace(/⁻?[ˣᵇʸ][⁻¹ʸ]*/g, (power) => `^(${power.normalize("NFKC")})`) // eˣ becomes e^(x)
    .replace(/(\d)y/, "$1 · y")
    .replace("gradᵀ", "(grad)ᵀ")
    .replace(/(\(?)([a-z]+)(\)?)/g, substitute)
    .replace(/\[\((.*?),?\)\]/, "[$1]") // x[(0, 1)] becomes x[0, 1]
    .replaceAll("ᵀᵀ", "");
}

// An op with no formula, or with any number of inputs, is written as a call.
function formulaOf(node) {
  const isPart = ([parameter]) => parameter.startsWith("part ");
  const isJoin = node.inputs.some(isPart);
  if (node.formula && !isJoin) return withNames(node.formula, node);
  const operands = node.inputs.filter(node.formula ? isPart : isNode);
  const names = operands.map((input) => inputName(input, node));
  const listed = names.length > MOST_LISTED ? [...names.slice(0, 2), "…", names.at(-1)] : names;
  return `${node.op}(${listed.join(", ")})`;
}
