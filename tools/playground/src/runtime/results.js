// The user's program can forge whatever comes out of the worker. So the page gets a copy that has only the known
// fields, each of the right type and of a bounded size. Its strings are still the user's: show them as text or images.

import { RunnerError } from "./errors.js";

/**
 * @template T
 * @typedef {(value: unknown) => T} Reader returns a checked copy of the value, or throws
 */

/**
 * @typedef {[number, number, number, number]} Span line, column, last line, end column
 * @typedef {ReturnType<typeof box>} Box
 * @typedef {ReturnType<typeof readResult>} Result
 */

function malformed() {
  return new RunnerError("crash", "Python's answer is malformed.");
}

/** @param {number} size @param {number} limit */
function checkSize(size, limit) {
  if (size > limit) throw new RunnerError("memory", "The result is too large to show.");
}

/** @param {number} maxLength @returns {Reader<string>} */
function textUpTo(maxLength) {
  return (value) => {
    if (typeof value !== "string") throw malformed();
    checkSize(value.length, maxLength);
    return value;
  };
}

/** @type {Reader<number>} */
function number(value) {
  if (typeof value !== "number" || !Number.isFinite(value)) throw malformed();
  return value;
}

/** @type {Reader<number>} */
function position(value) {
  if (!Number.isSafeInteger(value) || number(value) < 0) throw malformed();
  return number(value);
}

/**
 * @template {string} T
 * @param {T[]} choices
 * @returns {Reader<T>}
 */
function oneOf(...choices) {
  return (value) => {
    const choice = choices.find((candidate) => candidate === value);
    if (choice === undefined) throw malformed();
    return choice;
  };
}

/**
 * @template T
 * @param {Reader<T>} read
 * @returns {Reader<T | null>}
 */
function optional(read) {
  return (value) => (value === null || value === undefined ? null : read(value));
}

/**
 * @template T
 * @param {Reader<T>} read
 * @returns {Reader<T[]>}
 */
function listOf(read) {
  return (value) => {
    if (!Array.isArray(value)) throw malformed();
    checkSize(value.length, 10_000);
    return value.map(read);
  };
}

/**
 * @template {Record<string, Reader<unknown>>} Fields
 * @param {Fields} fields
 * @returns {Reader<{[Name in keyof Fields]: ReturnType<Fields[Name]>}>}
 */
function record(fields) {
  return (/** @type {any} */ value) => {
    if (typeof value !== "object" || value === null) throw malformed();
    const entries = Object.entries(fields).map(([name, read]) => [name, read(value[name])]);
    return Object.fromEntries(entries);
  };
}

/** @type {Reader<Span>} */
function span(value) {
  const numbers = listOf(position)(value);
  if (numbers.length !== 4) throw malformed();
  return /** @type {Span} */ (numbers);
}

const text = textUpTo(1_000_000);
const markup = textUpTo(Infinity); // the frame bounds the length of the whole answer
const line = optional(position);
const box = record({ x: number, y: number, width: number, height: number, label: text, spans: listOf(span) });
const finding = record({ kind: text, line, measured: text, why: text, fix: text });
const part = record({ kind: oneOf("text", "math"), text });
const block = record({ kind: oneOf("heading", "text", "math"), text, parts: optional(listOf(part)) });

export const readResult = record({
  svg: optional(markup),
  boxes: listOf(box),
  output: text,
  note: text,
  error: optional(record({ line, message: text, traceback: text })),
});

/** @type {Record<string, Reader<object>>} */
const VIEWS = {
  page: record({ html: markup }),
  table: record({ text }),
  findings: record({ findings: listOf(finding), text }),
  maths: record({ blocks: listOf(block), weights: listOf(text), weight: optional(text) }),
};

/**
 * @param {string} name such as "table", or "maths:w_hh"
 * @param {any} value
 */
export function readView(name, value) {
  if (value?.error) return { error: text(value.error) };
  return VIEWS[name.split(":")[0]](value);
}

/**
 * @param {string} json
 * @returns {{value: unknown, spoiled: boolean}}
 */
export function readAnswer(json) {
  try {
    const { value, spoiled } = JSON.parse(json);
    return { value, spoiled: spoiled !== false };
  } catch {
    throw malformed();
  }
}
