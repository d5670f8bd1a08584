// The list of presets and drafts, and the preset's two sentences.

import { byId, element, setText } from "./dom.js";
import { drafts, presetOf } from "./programs.js";
import { language, say } from "./words.js";

/** @typedef {import("./programs.js").Preset} Preset */
/** @typedef {import("./programs.js").Program} Program */

/**
 * An option's value is the id of a preset, or the key of a draft.
 * @param {Program} program
 * @param {Preset[]} presets
 */
export function showChoices(program, presets) {
  const list = /** @type {HTMLSelectElement} */ (byId("programs"));
  const current = program.draft ?? program.preset ?? "";
  const examples = presets.map(({ id, title }, index) => new Option(`${index + 1}. ${title[language]}`, id));
  const own = drafts().map((draft) => new Option(nameOf(draft, presets), draft.draft ?? ""));

  list.replaceChildren(group(say("examples"), examples));
  if (own.length > 0) list.append(group(say("drafts"), own));
  if (current === "") list.append(new Option(say("fromLink"), ""));
  list.value = current;
  byId("delete").hidden = program.draft === null;
  setText("look", presetOf(program, presets)?.look[language] ?? "");
}

/**
 * @param {Program} draft
 * @param {Preset[]} presets
 */
function nameOf(draft, presets) {
  const time = new Date(draft.edited).toLocaleString(language, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
  const lastLine = draft.code.trim().split("\n").at(-1)?.slice(0, 30);
  return `${say("draft")}: ${presetOf(draft, presets)?.title[language] ?? lastLine} (${time})`;
}

/**
 * @param {string} label
 * @param {HTMLOptionElement[]} options
 */
function group(label, options) {
  return Object.assign(element("optgroup", "", ...options), { label });
}
