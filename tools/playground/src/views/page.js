// The step-through page, in a frame that has no origin and no network. frame.js is the other end.

import { element } from "../dom.js";
import { isSpan } from "./spans.js";
import { say } from "./words.js";

const MOST_SPANS = 1000;

export class PageView {
  #container;
  #frame = element("iframe", "page-frame");
  #damaged = element("p", "page-damaged");
  /** @type {Promise<unknown> | null} */
  #loaded = null;

  /**
   * @param {HTMLElement} container
   * @param {{onSpans: (spans: number[][]) => void}} listeners
   */
  constructor(container, { onSpans }) {
    this.#container = container;
    this.#frame.sandbox.add("allow-scripts");
    this.#frame.src = "page-frame.html";
    addEventListener("message", ({ source, data }) => {
      if (source === null || source !== this.#frame.contentWindow) return;
      this.#damaged.textContent = data.isDamaged ? say("damaged") : "";
      const isHidden = container.offsetParent === null;
      // Lighting scrolls the editor, which must not happen to someone who types.
      const wouldDisturb = data.isOpening && document.activeElement?.matches("[contenteditable]");
      if (isHidden || wouldDisturb || !Array.isArray(data.spans)) return;
      onSpans(data.spans.slice(0, MOST_SPANS).filter(isSpan));
    });
  }

  /** @param {string} answer the page's language and data, from Python */
  async show(answer) {
    this.#loaded ??= new Promise((resolve) => {
      this.#frame.addEventListener("load", resolve);
      this.#container.append(this.#damaged, this.#frame);
    });
    await this.#loaded;
    this.#send({ answer, label: this.#frame.title });
  }

  /** @param {string} label */
  setLabel(label) {
    this.#frame.title = label;
  }

  /**
   * Lights the boxes that the expression at this place made.
   * @param {number | null} line
   * @param {number} [column]
   */
  light(line, column = 0) {
    this.#send({ place: line === null ? null : [line, column] });
  }

  /** @param {object} message */
  #send(message) {
    this.#frame.contentWindow?.postMessage(message, "*");
  }
}
