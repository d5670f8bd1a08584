// The code editor.

import { defaultKeymap, history, historyKeymap, indentWithTab, isolateHistory } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { bracketMatching, HighlightStyle, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { Compartment, EditorState, Transaction } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { hasLine, layer, litSpans, remarksAtLines } from "./marks.js";
import { say } from "./words.js";

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--keyword)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--accent)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.comment, color: "var(--quiet)" },
]);

const LEAVE_RUN_KEY = { key: "Mod-Enter", run: () => true }; // it runs the code, and must not also insert a line
const UNTIL_NEXT_KEY_MS = 1e9; // CodeMirror ends a timed mode at the next key

const lit = layer();
const remarks = layer();
const label = new Compartment();

/**
 * @typedef {object} Listeners
 * @property {() => void} onEdit
 * @property {(place: {line: number, column: number} | null) => void} onPoint the pointer or the cursor has moved
 */

export class Editor {
  /**
   * @param {HTMLElement} parent
   * @param {Listeners} listeners
   */
  constructor(parent, listeners) {
    this.listeners = listeners;
    this.view = new EditorView({ parent });
    parent.addEventListener("mousemove", (event) => this.#point(this.view.posAtCoords(event)));
    parent.addEventListener("mouseleave", () => this.#point(null));
    parent.addEventListener("focusout", () => this.#point(null));
    // Tab indents only after a click or a key in the editor. So a user who only passes through changes nothing.
    parent.addEventListener("focusin", () => this.view.setTabFocusMode(UNTIL_NEXT_KEY_MS));
    parent.addEventListener("click", () => this.view.setTabFocusMode(false));
  }

  get code() {
    return this.view.state.doc.toString();
  }

  /**
   * Starts a new undo history too: undo must not bring back the program that was open before.
   * @param {string} code
   */
  open(code) {
    const extensions = [
      python(),
      indentUnit.of("    "),
      indentOnInput(),
      bracketMatching(),
      syntaxHighlighting(COLOURS),
      highlightSpecialChars(),
      lineNumbers(),
      history(),
      keymap.of([LEAVE_RUN_KEY, indentWithTab, ...defaultKeymap, ...historyKeymap]),
      EditorView.lineWrapping,
      EditorView.updateListener.of((update) => this.#onUpdate(update)),
      label.of(labelInLanguage()),
      lit.field,
      remarks.field,
    ];
    this.view.setState(EditorState.create({ doc: code, extensions }));
    this.view.scrollDOM.scrollTop = 0;
  }

  translate() {
    this.view.dispatch({ effects: label.reconfigure(labelInLanguage()) });
  }

  /** @param {number[][]} spans */
  light(spans) {
    const decorations = litSpans(this.view.state.doc, spans);
    this.view.dispatch({ effects: lit.replace.of(decorations) });
    if (decorations.size > 0) this.#reveal(decorations.iter().from);
  }

  /** @param {import("./marks.js").Remark[]} list */
  remark(list) {
    this.view.dispatch({ effects: remarks.replace.of(remarksAtLines(this.view.state.doc, list)) });
  }

  /** @param {number} line */
  goTo(line) {
    const { doc } = this.view.state;
    if (!hasLine(doc, line)) return;
    const anchor = doc.line(line).to;
    this.view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    this.view.focus();
  }

  /**
   * A slider's change. All changes of one drag carry the time of its start, so they are one step of undo.
   * @param {{from: number, to: number, insert: string}} changes
   * @param {{time: number, isFirst: boolean}} drag
   */
  slide(changes, { time, isFirst }) {
    const annotations = [Transaction.time.of(time), ...(isFirst ? [isolateHistory.of("before")] : [])];
    this.view.dispatch({ changes, annotations, userEvent: "input.type.slider", filter: false });
  }

  /** @param {import("@codemirror/view").ViewUpdate} update */
  #onUpdate({ docChanged, selectionSet, state }) {
    if (docChanged) this.listeners.onEdit();
    else if (selectionSet) this.#point(state.selection.main.head);
  }

  /** @param {number | null} position */
  #point(position) {
    if (position === null) return this.listeners.onPoint(null);
    const line = this.view.state.doc.lineAt(position);
    this.listeners.onPoint({ line: line.number, column: position - line.from });
  }

  /**
   * Scrolls the editor alone. On a phone, scrolling the page would move the picture from under the finger.
   * @param {number} position
   */
  #reveal(position) {
    const { top, bottom } = this.view.lineBlockAt(position);
    const scroller = this.view.scrollDOM;
    const isVisible = top >= scroller.scrollTop && bottom <= scroller.scrollTop + scroller.clientHeight;
    if (!isVisible) scroller.scrollTop = top - scroller.clientHeight / 2;
  }
}

function labelInLanguage() {
  return EditorView.contentAttributes.of({ "aria-label": say("code"), "aria-describedby": "keys" });
}
