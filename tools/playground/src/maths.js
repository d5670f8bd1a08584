// The equations and the derivation, set by KaTeX. The user's code can forge the LaTeX.

import katex from "katex";
import { element } from "./dom.js";

/** @typedef {{kind: string, text: string, parts?: {kind: string, text: string}[]}} Block */

// KaTeX works in the page, where Stop cannot reach it. Past these limits, LaTeX is shown as text.
const MOST_CHARACTERS = 150_000;
const MOST_IN_A_FORMULA = 20_000;
const DEFINES_A_MACRO = /\\([gex]?def|(future)?let|(new|renew|provide)command)(?![a-zA-Z])/;

/** @param {Block[]} blocks */
export function typeset(blocks) {
  let characters = 0;

  /**
   * @param {string} latex
   * @param {boolean} displayMode
   */
  function formula(latex, displayMode) {
    characters += latex.length;
    const isTooLong = characters > MOST_CHARACTERS || latex.length > MOST_IN_A_FORMULA;
    const source = element("code", "latex", latex);
    if (isTooLong || DEFINES_A_MACRO.test(latex)) return source;
    try {
      const made = element(displayMode ? "div" : "span", displayMode ? "wide" : "");
      katex.render(latex, made, { displayMode, fleqn: true, trust: false, strict: "ignore", maxSize: 20, maxExpand: 5000 });
      return made;
    } catch {
      return source;
    }
  }

  const sheet = document.createDocumentFragment();
  for (const { kind, text, parts } of blocks) {
    if (kind === "math") {
      sheet.append(formula(text, true));
      continue;
    }
    const paragraph = element(kind === "heading" ? "h2" : "p", "");
    for (const part of parts ?? [{ kind: "text", text }]) {
      paragraph.append(part.kind === "math" ? formula(part.text, false) : part.text);
    }
    sheet.append(paragraph);
  }
  return sheet;
}
