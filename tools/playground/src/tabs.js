// A row of tabs, with the keys of the ARIA pattern: left, right, Home and End.

import { byId } from "./dom.js";

export class Tabs {
  /**
   * @param {HTMLElement} list
   * @param {() => void} onChange
   */
  constructor(list, onChange) {
    this.tabs = [...list.querySelectorAll("button")];
    this.onChange = onChange;
    /** The id of the open panel. */
    this.current = "";
    this.#mark(this.tabs[0]);
    for (const [index, tab] of this.tabs.entries()) {
      tab.addEventListener("click", () => this.#open(tab));
      tab.addEventListener("keydown", (event) => this.#onKey(event, index));
    }
  }

  /**
   * @param {KeyboardEvent} event
   * @param {number} index
   */
  #onKey(event, index) {
    const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#open(this.tabs[(target + this.tabs.length) % this.tabs.length]);
  }

  /** @param {HTMLElement} tab */
  #open(tab) {
    this.#mark(tab);
    tab.focus();
    this.onChange();
  }

  /** @param {HTMLElement} chosen */
  #mark(chosen) {
    for (const tab of this.tabs) {
      const panel = byId(tab.getAttribute("aria-controls") ?? "");
      const isChosen = tab === chosen;
      tab.setAttribute("aria-selected", String(isChosen));
      tab.tabIndex = isChosen ? 0 : -1;
      panel.hidden = !isChosen;
      if (isChosen) this.current = panel.id;
    }
  }
}
