// The picture. Its SVG comes from the user's Python, so it is shown as an image, which runs and loads nothing.
// Our own boxes lie over it, and link it to the code.

import { element } from "../dom.js";
import { compare, spansAt } from "./spans.js";
import { say } from "./words.js";
import { Zoom, ZOOM_STEP } from "./zoom.js";

/** @typedef {import("../runtime/results.js").Box} Box */

/** @type {Record<string, number>} */
const MOVES = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };

export class PictureView {
  #image = element("img", "");
  #overlay = element("div", "picture-boxes");
  #scroller = element("div", "picture-scroller", element("div", "picture-sheet", this.#image, this.#overlay));
  #zoom = new Zoom(this.#scroller, this.#image);
  #zoomIn = element("button", "", "+");
  #zoomOut = element("button", "", "−");
  #fit = element("button", "");
  /** @type {Map<HTMLElement, Box>} from left to right */
  #boxes = new Map();
  #onSpans;

  /**
   * @param {HTMLElement} container
   * @param {{onSpans: (spans: number[][]) => void}} listeners
   */
  constructor(container, { onSpans }) {
    this.#onSpans = onSpans;
    container.append(this.#scroller, element("div", "picture-zoom", this.#zoomIn, this.#zoomOut, this.#fit));
    container.addEventListener("keydown", (event) => this.#onKey(event));
    this.#zoomIn.addEventListener("click", () => this.#zoom.by(ZOOM_STEP));
    this.#zoomOut.addEventListener("click", () => this.#zoom.by(1 / ZOOM_STEP));
    this.#fit.addEventListener("click", () => this.#zoom.fit());

    this.#overlay.role = "toolbar";
    this.#overlay.addEventListener("pointerover", ({ target }) => this.#pointAt(target));
    this.#overlay.addEventListener("focusin", ({ target }) => this.#pointAt(target));
    this.#overlay.addEventListener("focusout", ({ target }) => {
      if (!this.#overlay.querySelector(".lit") || /** @type {Element} */ (target).matches(".lit")) this.#pointAt(null);
    });
    this.#overlay.addEventListener("pointerleave", ({ pointerType }) => {
      if (pointerType !== "touch") this.#pointAt(null); // a tap's light stays
    });
  }

  /**
   * @param {string} svg
   * @param {Box[]} boxes
   */
  show(svg, boxes) {
    // A blob: address would have the site's origin, if the image were opened in a tab of its own.
    this.#image.src = `data:image/svg+xml,${encodeURIComponent(svg.toWellFormed())}`;
    const ordered = boxes.toSorted((a, b) => a.x + a.width / 2 - (b.x + b.width / 2) || a.y - b.y);
    this.#boxes = new Map(ordered.map((box, i) => [buttonOver(box, i === 0), box]));
    this.#overlay.replaceChildren(...this.#boxes.keys());
  }

  /** @param {string} label */
  setLabel(label) {
    this.#image.alt = label;
    this.#overlay.ariaLabel = say("boxes");
    this.#zoomIn.ariaLabel = this.#zoomIn.title = say("zoomIn");
    this.#zoomOut.ariaLabel = this.#zoomOut.title = say("zoomOut");
    this.#fit.textContent = say("fit");
  }

  /**
   * Lights the boxes that the expression at this place made.
   * @param {number | null} line
   * @param {number} [column]
   */
  light(line, column = 0) {
    const all = [...this.#boxes.values()].flatMap((box) => box.spans);
    const pointed = line === null ? [] : spansAt(all, line, column);
    const isPointed = (/** @type {number[]} */ span) => pointed.some((other) => compare(span, other) === 0);
    for (const [button, box] of this.#boxes) button.classList.toggle("lit", box.spans.some(isPointed));
  }

  /** @param {EventTarget | null} target */
  #pointAt(target) {
    for (const button of this.#boxes.keys()) button.classList.toggle("lit", button === target);
    this.#onSpans(this.#boxes.get(/** @type {HTMLElement} */ (target))?.spans ?? []);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key } = event;
    const buttons = [...this.#boxes.keys()];
    const at = buttons.indexOf(/** @type {HTMLElement} */ (event.target));
    if (key === "+" || key === "=") this.#zoom.by(ZOOM_STEP);
    else if (key === "-") this.#zoom.by(1 / ZOOM_STEP);
    else if (key === "0") this.#zoom.fit();
    else if (at >= 0 && Object.hasOwn(MOVES, key)) {
      const next = buttons[Math.max(0, Math.min(at + MOVES[key], buttons.length - 1))];
      for (const button of buttons) button.tabIndex = button === next ? 0 : -1;
      next.focus();
    } else return;
    event.preventDefault();
  }
}

/**
 * @param {Box} box
 * @param {boolean} isTabStop Tab reaches one box, and the arrow keys the others
 */
function buttonOver({ x, y, width, height, label }, isTabStop) {
  const button = element("div", "picture-box");
  button.role = "button";
  button.ariaLabel = label;
  button.tabIndex = isTabStop ? 0 : -1;
  const [left, top] = [percent(x), percent(y)];
  Object.assign(button.style, { left, top, width: percent(width), height: percent(height) });
  return button;
}

/** @param {number} fraction */
function percent(fraction) {
  return `${100 * fraction}%`;
}
