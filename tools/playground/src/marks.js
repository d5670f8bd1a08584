// What the editor shows on top of the code: lit expressions, and remarks below their lines.

import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, WidgetType } from "@codemirror/view";
import { element } from "./dom.js";

/** @typedef {import("@codemirror/state").Text} Text */
/** @typedef {import("@codemirror/view").DecorationSet} DecorationSet */
/** @typedef {{kind: "error" | "finding", line: number, text: string}} Remark */

/** A set of decorations that moves with the text, until `replace` brings another. */
export function layer() {
  /** @type {import("@codemirror/state").StateEffectType<DecorationSet>} */
  const replace = StateEffect.define();
  const field = StateField.define({
    create: () => Decoration.none,
    update(decorations, { effects, changes }) {
      return effects.find((effect) => effect.is(replace))?.value ?? decorations.map(changes);
    },
    provide: (self) => EditorView.decorations.from(self),
  });
  return { field, replace };
}

/**
 * @param {Text} doc
 * @param {number[][]} spans each is [line, column, endLine, endColumn]
 */
export function litSpans(doc, spans) {
  const ranges = [];
  for (const [line, column, endLine, endColumn] of spans) {
    if (!hasLine(doc, line) || !hasLine(doc, endLine)) continue;
    const from = position(doc, line, column);
    const to = position(doc, endLine, endColumn);
    if (from < to) ranges.push(Decoration.mark({ class: "lit-code" }).range(from, to));
  }
  return Decoration.set(ranges, true);
}

/**
 * @param {Text} doc
 * @param {Remark[]} remarks
 */
export function remarksAtLines(doc, remarks) {
  const ranges = [];
  for (const remark of remarks) {
    if (!hasLine(doc, remark.line)) continue;
    const { from, to } = doc.line(remark.line);
    ranges.push(Decoration.line({ class: `${remark.kind}-line` }).range(from));
    ranges.push(Decoration.widget({ widget: new RemarkWidget(remark), block: true, side: 1 }).range(to));
  }
  return Decoration.set(ranges, true);
}

/**
 * @param {Text} doc
 * @param {number} line
 */
export function hasLine(doc, line) {
  return Number.isInteger(line) && line >= 1 && line <= doc.lines;
}

/**
 * @param {Text} doc
 * @param {number} line
 * @param {number} column
 */
function position(doc, line, column) {
  const { from, length } = doc.line(line);
  return from + Math.min(Math.max(Math.trunc(column), 0), length);
}

class RemarkWidget extends WidgetType {
  /** @param {Remark} remark */
  constructor(remark) {
    super();
    this.remark = remark;
  }

  toDOM() {
    return element("div", `remark ${this.remark.kind}`, this.remark.text);
  }
}
