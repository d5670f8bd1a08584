// The program in the editor. The first edit of a preset or a link makes a new draft, so no draft replaces another.

import * as storage from "./storage.js";

/** @typedef {{id: string, title: {en: string, ko: string}, look: {en: string, ko: string}, code: string}} Preset */

/**
 * Why a program waits for a click: it came from a link, or its last run did not come to an end.
 * @typedef {"link" | "unfinished" | null} Hold
 */

/**
 * @typedef {object} Program
 * @property {string} code
 * @property {string | null} preset the preset that it began as
 * @property {string | null} draft its key in the storage, once the user has edited it
 * @property {Hold} hold
 * @property {number} edited the time of the last edit
 */

const DRAFT = "draft:";

/**
 * @param {Preset} preset
 * @returns {Program}
 */
export function fromPreset(preset) {
  return { code: preset.code, preset: preset.id, draft: null, hold: null, edited: 0 };
}

/**
 * @param {string} code
 * @returns {Program}
 */
export function fromLink(code) {
  return { code, preset: null, draft: null, hold: "link", edited: 0 };
}

/**
 * @param {string} key
 * @returns {Program | null} null if the draft is gone or damaged
 */
export function fromDraft(key) {
  try {
    const stored = JSON.parse(storage.read(key) ?? "null");
    const isWhole = typeof stored?.code === "string" && Number.isFinite(stored.edited);
    return isWhole ? { ...stored, draft: key } : null;
  } catch {
    return null;
  }
}

/** All drafts, the newest first. */
export function drafts() {
  const keys = storage.keys().filter((key) => key.startsWith(DRAFT));
  return keys.flatMap((key) => fromDraft(key) ?? []).sort((a, b) => b.edited - a.edited);
}

/**
 * Whether another tab has changed or deleted the program's draft.
 * @param {Program} program
 */
export function isOverwritten(program) {
  return program.draft !== null && fromDraft(program.draft)?.code !== program.code;
}

/**
 * Stores `code` as the program's text.
 * @param {Program} program
 * @param {string} code
 * @returns {boolean} whether the browser has stored it
 */
export function saveEdit(program, code) {
  if (program.draft === null || isOverwritten(program)) {
    program.draft = DRAFT + crypto.getRandomValues(new Uint32Array(2)).join("-");
  }
  program.code = code;
  program.edited = Date.now();
  return storage.write(program.draft, JSON.stringify(program));
}

/**
 * @param {Program} program
 * @param {Hold} hold
 */
export function setHold(program, hold) {
  program.hold = hold;
  if (program.draft !== null && !isOverwritten(program)) storage.write(program.draft, JSON.stringify(program));
}

/**
 * The preset that the program began as, while at least half of its lines remain.
 * @param {Program} program
 * @param {Preset[]} presets
 */
export function presetOf(program, presets) {
  const preset = presets.find(({ id }) => id === program.preset);
  const original = preset?.code.split("\n").filter(Boolean) ?? [];
  const lines = new Set(program.code.split("\n"));
  const remaining = original.filter((line) => lines.has(line));
  return 2 * remaining.length >= original.length ? preset : undefined;
}
