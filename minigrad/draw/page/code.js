// The author's code, linked to the picture both ways. A page has it only with source=True.
// In the playground, the page has no text of the code. It tells the site what to light in the editor.

const expressions = data.code?.expressions ?? [];
const codePane = byId("code");
const pieces = []; // of the shown lines. Each has its element, and the numbers of the expressions that it is in.

let running = []; // the numbers of the current op's expressions
let pointed = { boxes: [], expressions: [] };

const expressionsOf = (box) => view.expressions?.[box] ?? [];
const isBefore = (line, column, otherLine, otherColumn) => (line - otherLine || column - otherColumn) < 0;

function contains([line, column, endLine, endColumn], atLine, atColumn) {
  return !isBefore(atLine, atColumn, line, column) && isBefore(atLine, atColumn, endLine, endColumn);
}

// The numbers of the expressions that have a box at this detail, as they stand in the code. Outer ones come first.
function expressionsInView() {
  const numbers = [...new Set(Object.values(view.expressions).flat())];
  return numbers.sort((first, second) => {
    const [a, b] = [expressions[first], expressions[second]];
    return a.file - b.file || a.span[0] - b.span[0] || a.span[1] - b.span[1] || b.span[2] - a.span[2] || b.span[3] - a.span[3];
  });
}

// The innermost expression at this place or, if there is none, all that start in its line.
function expressionsAt(file, line, column) {
  const inFile = expressionsInView().filter((number) => expressions[number].file === file);
  const around = inFile.filter((number) => contains(expressions[number].span, line, column));
  return around.length ? around.slice(-1) : inFile.filter((number) => expressions[number].span[0] === line);
}

function pointAtBox(box) {
  const numbers = expressionsOf(box);
  point({ boxes: numbers.length ? [box] : [], expressions: numbers });
  reveal(".pointed");
}

function boxesMadeBy(numbers) {
  return Object.keys(view.expressions).filter((box) => expressionsOf(box).some((number) => numbers.includes(number)));
}

const pointAtExpressions = (numbers) => point({ boxes: boxesMadeBy(numbers), expressions: numbers });

function point(target) {
  pointed = target;
  shadeAll();
  lightCode();
}

const pointAtNothing = () => pointAtBox(null);

// The player calls this at each move, with the nodes of the ops that it passed.
function showRunningCode(nodes) {
  if (!data.code) return;
  running = [...new Set(nodes.flatMap((node) => data.code.ofOps[node]))];
  pointed = { boxes: [], expressions: [] };
  lightCode();
  reveal(".running");
}

function lightCode() {
  for (const { element: piece, within } of pieces) {
    piece.classList.toggle("running", within.some((number) => running.includes(number)));
    piece.classList.toggle("pointed", within.some((number) => pointed.expressions.includes(number)));
  }
  if (data.code.files) return;
  const numbers = pointed.expressions.length ? pointed.expressions : running;
  parent.postMessage({ spans: numbers.map((number) => expressions[number].span) }, "*");
}

// Scroll to the first such piece, unless one is in view. scrollIntoView would scroll a notebook too.
function reveal(selector) {
  const tops = [...codePane.querySelectorAll(selector)].map((piece) => piece.offsetTop);
  const isInView = (top) => top >= codePane.scrollTop && top + 20 <= codePane.scrollTop + codePane.clientHeight;
  if (tops.length && !tops.some(isInView)) codePane.scrollTop = tops[0] - codePane.clientHeight / 3;
}

// The line is cut wherever an expression starts or ends.
function lineView(file, line, text) {
  const inFile = [...expressions.keys()].filter((number) => expressions[number].file === file);
  const cuts = new Set([0, text.length - text.trimStart().length, text.length]);
  for (const number of inFile) {
    const [firstLine, column, endLine, endColumn] = expressions[number].span;
    if (firstLine === line) cuts.add(column);
    if (endLine === line) cuts.add(endColumn);
  }
  const columns = [...cuts].sort((a, b) => a - b);
  const code = element("code", "");
  code.style.setProperty("--indent", `${text.length - text.trimStart().length + 2}ch`); // of a line that wraps
  columns.slice(0, -1).forEach((column, i) => {
    const piece = element("span", "", text.slice(column, columns[i + 1]));
    piece.onpointerenter = () => pointAtExpressions(expressionsAt(file, line, column));
    piece.onclick = () => follow(new Set(pointed.boxes));
    pieces.push({ element: piece, within: inFile.filter((number) => contains(expressions[number].span, line, column)) });
    code.append(piece);
  });
  return element("div", "line", element("span", "line-number", String(line)), code);
}

function fileView({ name, lines }, file) {
  const section = element("section", "", element("h3", "note", name || say("Notebook cell")));
  lines.forEach(([line, text], i) => {
    const row = lineView(file, line, text);
    row.classList.toggle("after-gap", i > 0 && lines[i - 1][0] < line - 1);
    section.append(row);
  });
  return section;
}

// ↓ and ↑ go through the expressions.
function onCodeKey(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const numbers = expressionsInView();
  if (!direction || numbers.length === 0) return;
  event.preventDefault();
  const at = numbers.indexOf(pointed.expressions[0]);
  pointAtExpressions([numbers.at(at < 0 ? Math.min(direction, 0) : (at + direction) % numbers.length)]);
  follow(new Set(pointed.boxes));
  reveal(".pointed");
}

// The playground says where its user points: [line, column], or null. An answer would scroll the editor under them.
function onEditorMessage({ source, data: { place } }) {
  if (source !== parent) return;
  pointed = { boxes: place ? boxesMadeBy(expressionsAt(0, ...place)) : [], expressions: [] };
  shadeAll();
}

function linkCode() {
  const boxOf = (event) => event.target.closest("[role=button]")?.id;
  const onLeave = (event) => event.pointerType === "touch" || pointAtNothing(); // a tap's light stays
  stage.addEventListener("pointerover", (event) => pointAtBox(boxOf(event)));
  stage.addEventListener("focusin", (event) => pointAtBox(boxOf(event)));
  stage.addEventListener("focusout", pointAtNothing);
  stage.addEventListener("pointerleave", onLeave);
  if (!data.code.files) return addEventListener("message", onEditorMessage);

  codePane.append(...data.code.notes.map((text) => element("p", "unreadable", text)), ...data.code.files.map(fileView));
  codePane.hidden = false;
  codePane.addEventListener("pointerleave", onLeave);
  codePane.addEventListener("blur", pointAtNothing);
  codePane.addEventListener("keydown", onCodeKey);
}
