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
  const { isBusy, activity, failure } = session;
  const error = errorOf(session);
  const errorText = error && (error.line ? `${say("line", error.line)}: ${error.text}` : error.text);

  // Errors come and go with the typing. They stand in the status, where they do not move the picture.
  const needsClick = hold !== null || failure !== null;
  const outcome = needsClick ? say("waiting") : (errorText ?? say("ready"));
  setText("status", isBusy ? say(activity) : outcome);
  byId("status").className = isBusy ? "busy" : error && !needsClick ? "error" : "";
  byId("go-to-line").hidden = !error?.line;
  byId("stop").ariaDisabled = String(!isBusy); // `disabled` would drop the keyboard's focus

  byId("notice").hidden = !needsClick;
  byId("notice").classList.toggle("error", failure !== null && failure.reason !== "stopped");
  setText("notice-text", hold ? say(hold) : failure ? (errorText ?? "") : "");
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
 * The error, or else the findings, to show at their lines. Findings wait for their tab, so a student can search first.
 * @param {Session} session
 * @param {string} tab
 * @returns {import("./marks.js").Remark[]}
 */
export function remarksOf(session, tab) {
  const error = errorOf(session);
  if (error) return error.line ? [{ kind: "error", line: error.line, text: error.text }] : [];
  if (tab !== "findings") return [];
  /** @type {import("./panels.js").Finding[]} */
  const findings = session.views.get("findings")?.findings ?? [];
  return findings.map(({ line, measured }) => ({ kind: "finding", line: line ?? 0, text: shortened(measured) }));
}

/** @param {string} text */
function shortened(text) {
  return text.length > MOST_CHARACTERS ? text.slice(0, MOST_CHARACTERS) + "…" : text;
}
