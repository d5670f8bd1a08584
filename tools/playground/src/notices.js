// What the site tells the user: the status, the notice above the results, remarks in the code, and messages.

import { byId, setText } from "./dom.js";
import { say } from "./words.js";

/** @typedef {import("./session.js").Session} Session */
/** @typedef {import("./words.js").Word} Word */

const MOST_CHARACTERS = 600;

/** @type {Word | null} */
let message = null;

/**
 * A problem that is not about running the code. It stays until it is closed.
 * @param {Word | null} word
 */
export function showMessage(word = message) {
  message = word;
  byId("message").hidden = word === null;
  setText("message-text", word ? say(word) : "");
}

/**
 * @param {Session} session
 * @param {"link" | "unfinished" | null} hold
 */
export function showStatus(session, hold) {
  const error = errorOf(session);
  const isIdle = hold !== null || session.failure !== null;
  const idle = isIdle ? "waiting" : error ? "hasError" : "ready";
  setText("status", say(!session.isBusy ? idle : session.isLoading ? "loading" : "running"));
  byId("status").classList.toggle("busy", session.isBusy);
  byId("stop").ariaDisabled = String(!session.isBusy); // `disabled` would drop the keyboard's focus

  const place = error?.line ? `${say("line", error.line)}: ` : "";
  byId("notice").hidden = !hold && !error;
  byId("notice").classList.toggle("error", error !== null && session.failure?.reason !== "stopped");
  setText("notice-text", hold ? say(hold) : error ? place + error.text : "");
  byId("notice-run").hidden = !isIdle;
  byId("notice-line").hidden = !error?.line;
}

/**
 * @param {Session} session
 * @returns {{line: number | null, text: string} | null}
 */
export function errorOf({ failure, latest }) {
  if (failure) return { line: failure.line ?? null, text: say(failure.reason) };
  const error = latest?.result.error;
  return error ? { line: error.line, text: shortened(error.message) } : null;
}

/**
 * The error, or else the findings, to show at their lines.
 * @param {Session} session
 * @returns {import("./marks.js").Remark[]}
 */
export function remarksOf(session) {
  const error = errorOf(session);
  if (error) return error.line ? [{ kind: "error", line: error.line, text: error.text }] : [];
  /** @type {import("./panels.js").Finding[]} */
  const findings = session.views.get("findings")?.findings ?? [];
  return findings.map(({ line, measured }) => ({ kind: "finding", line: line ?? 0, text: shortened(measured) }));
}

/** @param {string} text */
function shortened(text) {
  return text.length > MOST_CHARACTERS ? text.slice(0, MOST_CHARACTERS) + "…" : text;
}
