// A comment such as `# 0..2` gives a slider to the last number on its line. The code is the only state.

import { ensureSyntaxTree, syntaxTree } from "@codemirror/language";
import { element } from "./dom.js";
import { say } from "./words.js";

const NUMBER = String.raw`-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?`;
const RANGE = new RegExp(String.raw`^#\s*(${NUMBER})\s*\.\.\s*(${NUMBER})(?!\w|\.\d)`, "i");
const WHOLE = /^-?\d+$/;
const ASSIGNED_NAME = /([\p{L}_][\p{L}\p{N}_.]*)\s*(?::\s*\w+\s*)?=(?!=)/gu;
const MOST_SLIDERS = 24;

/**
 * @typedef {object} Slider
 * @property {string} name
 * @property {number} from where the number starts in the code
 * @property {string} text the number
 * @property {number} low
 * @property {number} high
 * @property {number} decimals
 */

export class Sliders {
  /** @type {Slider[]} */
  #sliders = [];

  /**
   * @param {HTMLElement} parent
   * @param {import("./editor.js").Editor} editor
   */
  constructor(parent, editor) {
    this.parent = parent;
    this.editor = editor;
  }

  /** Follows the code. It keeps the elements, because one of them may be in the middle of a drag. */
  update() {
    this.#sliders = findSliders(this.editor.view.state).slice(0, MOST_SLIDERS);
    const rows = this.parent.children;
    while (rows.length > this.#sliders.length) rows[rows.length - 1].remove();
    while (rows.length < this.#sliders.length) this.parent.append(this.#newRow(rows.length));

    for (const [index, slider] of this.#sliders.entries()) {
      const [name, input, value] = rows[index].children;
      name.textContent = slider.name;
      value.textContent = slider.text;
      const step = (10 ** -slider.decimals).toFixed(slider.decimals);
      Object.assign(input, { min: slider.low, max: slider.high, step, value: Number(slider.text) });
    }
  }

  /** @param {number} index */
  #newRow(index) {
    const input = element("input", "");
    input.type = "range";
    /** @type {number | null} */
    let dragStart = null;
    input.addEventListener("pointerdown", () => (dragStart = null));
    input.addEventListener("blur", () => (dragStart = null));
    input.addEventListener("input", () => {
      const { from, text, decimals } = this.#sliders[index];
      const isFirst = dragStart === null;
      dragStart ??= Date.now();
      const insert = input.valueAsNumber.toFixed(decimals);
      this.editor.slide({ from, to: from + text.length, insert }, { time: dragStart, isFirst });
    });
    const value = element("span", "value");
    value.ariaHidden = "true"; // the input says its value itself
    return element("label", "slider", element("span", "name"), input, value);
  }
}

/**
 * Reads the syntax tree, so that a `#` or a digit in a string or in a name does not count.
 * @param {import("@codemirror/state").EditorState} state
 */
function findSliders(state) {
  /** @type {Slider[]} */
  const sliders = [];
  const tree = ensureSyntaxTree(state, state.doc.length) ?? syntaxTree(state);
  let lastNumber = { from: -1, to: -1 };
  tree.iterate({
    enter({ name, from, to, node }) {
      if (name === "Number") {
        const isNegative = node.parent?.name === "UnaryExpression" && state.sliceDoc(from - 1, from) === "-";
        lastNumber = { from: isNegative ? from - 1 : from, to };
      }
      if (name === "Comment" && lastNumber.from >= state.doc.lineAt(from).from) {
        const slider = sliderFor(state, lastNumber, state.sliceDoc(from, to));
        if (slider) sliders.push(slider);
      }
    },
  });
  return sliders;
}

/**
 * @param {import("@codemirror/state").EditorState} state
 * @param {{from: number, to: number}} number
 * @param {string} comment
 * @returns {Slider | null}
 */
function sliderFor(state, { from, to }, comment) {
  const ends = RANGE.exec(comment)?.slice(1);
  if (!ends) return null;
  const text = state.sliceDoc(from, to);
  const [low, high] = ends.map(Number);
  if (!(low < high && Number.isFinite(high - low) && Number.isFinite(Number(text)))) return null;

  // At least 100 positions. A float keeps its decimal point, or its slider would turn into one of whole numbers.
  const isWhole = [text, ...ends].every((number) => WHOLE.test(number));
  const decimals = isWhole ? 0 : Math.min(Math.max(Math.ceil(2 - Math.log10(high - low)), 1), 20);

  const line = state.doc.lineAt(from);
  const before = state.sliceDoc(Math.max(line.from, from - 200), from);
  const name = [...before.matchAll(ASSIGNED_NAME)].at(-1)?.[1] ?? say("line", line.number);
  return { name, from, text, low, high, decimals };
}
