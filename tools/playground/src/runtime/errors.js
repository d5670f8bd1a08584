/** @typedef {"stopped" | "timeout" | "memory" | "crash" | "load"} Reason */

/** A request got no result. The message is for developers; the page words its own from `reason`. */
export class RunnerError extends Error {
  /**
   * @param {Reason} reason
   * @param {string} message
   * @param {number | null} line of the user's program, where it is known
   */
  constructor(reason, message, line = null) {
    super(message);
    this.name = "RunnerError";
    this.reason = reason;
    this.line = line;
  }
}
