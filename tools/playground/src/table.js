// minigrad prints its tables for a terminal. Here they become real tables, with sentences that fit the screen.

import { element } from "./dom.js";

const COLUMN_GAP = / {2,}/;

/** @param {string} text */
export function tabulate(text) {
  const sheet = document.createDocumentFragment();
  /** @type {HTMLElement | null} the table or the paragraph that the next line may continue */
  let block = null;
  for (const line of text.split("\n")) {
    if (line === "") {
      block = null;
    } else if (!COLUMN_GAP.test(line)) {
      if (block instanceof HTMLParagraphElement) block.append(" ", line);
      else block = sheet.appendChild(element("p", "", line));
    } else if (block instanceof HTMLTableElement) {
      block.append(row("td", line));
    } else {
      block = element("table", "", row("th", line));
      sheet.append(element("div", "wide", block));
    }
  }
  return sheet;
}

/**
 * @param {"th" | "td"} tag
 * @param {string} line
 */
function row(tag, line) {
  const cells = line.trim().split(COLUMN_GAP);
  return element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
}
