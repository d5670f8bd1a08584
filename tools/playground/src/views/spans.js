// Places in the code. A span is [line, column, end line, end column]. Columns count UTF-16 units, as the editor does.

/** @typedef {number[]} Span */

/**
 * @param {unknown} value
 * @returns {value is Span}
 */
export function isSpan(value) {
  return Array.isArray(value) && value.length === 4 && value.every(Number.isSafeInteger);
}

/**
 * Orders spans as they stand in the code. An outer one comes before those in it.
 * @param {Span} a
 * @param {Span} b
 */
export function compare(a, b) {
  return a[0] - b[0] || a[1] - b[1] || b[2] - a[2] || b[3] - a[3];
}

/**
 * The innermost span at this place or, if there is none, all that start in its line.
 * @param {Span[]} spans
 * @param {number} line
 * @param {number} column
 */
export function spansAt(spans, line, column) {
  const around = spans.filter((span) => {
    const hasStarted = (line - span[0] || column - span[1]) >= 0;
    const hasEnded = (line - span[2] || column - span[3]) >= 0;
    return hasStarted && !hasEnded;
  });
  return around.length > 0 ? around.sort(compare).slice(-1) : spans.filter((span) => span[0] === line);
}
