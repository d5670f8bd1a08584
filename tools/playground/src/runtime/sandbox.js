import { RunnerError } from "./errors.js";
import { readAnswer } from "./results.js";

/**
 * @typedef {{action: "run" | "view", subject: string, language: string}} Question
 * @typedef {import("./errors.js").Reason} Reason
 * @typedef {"pong" | {answer: string, isBloated: boolean} | {failure: Reason, message: string}} Report from the frame
 */

/** The browser can end the frame's process without any event. This many seconds of silence show that it has. */
const SILENT_SECONDS = 10;

/** One Python, in a worker, in a frame that has no origin and no network. Once closed, it stays closed. */
export class Sandbox {
  isStarted = false;
  isUsed = false;
  /** A program has changed its libraries or filled its memory. */
  isSpoiled = false;

  #limits;
  #frame = document.createElement("iframe");
  #channel = new MessageChannel();
  #lifetime = new AbortController();
  /** @type {{resolve: (answer: string) => void, reject: (error: RunnerError) => void} | null} */
  #listener = null;
  #silentSeconds = 0;

  /**
   * @param {import("./downloads.js").Downloads} downloads
   * @param {import("./limits.js").Limits} limits
   */
  constructor(downloads, limits) {
    this.#limits = limits;
    this.#channel.port1.onmessage = ({ data }) => this.#receive(data);
    /** Resolves when Python has started or the sandbox has closed. */
    this.settled = this.#start(downloads).catch((error) => this.close(error));
  }

  /** Why it closed, if it has. @returns {RunnerError | undefined} */
  get failure() {
    return this.#lifetime.signal.reason;
  }

  /**
   * @param {Question} question
   * @returns {Promise<unknown>} what Python returned, not yet checked
   */
  async ask(question) {
    this.isUsed = true;
    this.#channel.port1.postMessage(question);
    const timeout = new RunnerError("timeout", `The program ran for more than ${this.#limits.seconds} seconds.`);
    const answer = readAnswer(await this.#nextAnswer(this.#limits.seconds, timeout));
    this.isSpoiled ||= answer.spoiled;
    return answer.value;
  }

  /**
   * Ends Python, whatever it is doing. Removing the frame ends its worker, and all that the worker started.
   * @param {RunnerError} error for the question in progress
   */
  close(error = new RunnerError("stopped", "The program was stopped.")) {
    this.#lifetime.abort(error);
    this.#channel.port1.close();
    this.#frame.remove();
    this.#listener?.reject(error);
  }

  /** @param {import("./downloads.js").Downloads} downloads */
  async #start(downloads) {
    const files = await downloads.files(this.#lifetime.signal);
    this.#lifetime.signal.throwIfAborted();

    const setup = { files, limits: this.#limits };
    const sendSetup = () => this.#frame.contentWindow?.postMessage(setup, "*", [this.#channel.port2]);
    this.#frame.addEventListener("load", sendSetup, { once: true });
    this.#frame.sandbox.add("allow-scripts");
    this.#frame.hidden = true;
    this.#frame.src = new URL("frame.html", downloads.folder).href;
    document.body.append(this.#frame);

    try {
      await this.#nextAnswer(this.#limits.startSeconds, new RunnerError("load", "Python did not start in time."));
    } catch (error) {
      if (this.failure?.reason === "load") downloads.forget();
      throw error;
    }
    this.isStarted = true;
  }

  /**
   * @param {number} seconds
   * @param {RunnerError} timeout
   * @returns {Promise<string>}
   */
  async #nextAnswer(seconds, timeout) {
    this.#lifetime.signal.throwIfAborted();
    const deadline = setTimeout(() => this.close(timeout), seconds * 1000);
    const heartbeat = setInterval(() => this.#ping(), 1000);
    try {
      return await new Promise((resolve, reject) => (this.#listener = { resolve, reject }));
    } finally {
      clearTimeout(deadline);
      clearInterval(heartbeat);
      this.#listener = null;
    }
  }

  #ping() {
    this.#silentSeconds += 1;
    if (this.#silentSeconds > SILENT_SECONDS) this.#fail("crash", "Python's frame does not answer.");
    else this.#channel.port1.postMessage("ping");
  }

  /** @param {Report} report */
  #receive(report) {
    this.#silentSeconds = 0;
    if (report === "pong") return;
    if ("failure" in report) return this.#fail(report.failure, report.message);
    this.isSpoiled ||= report.isBloated;
    this.#listener?.resolve(report.answer);
  }

  /**
   * @param {Reason} reason
   * @param {string} message
   */
  #fail(reason, message) {
    const reasonOnceStarted = reason === "load" ? "crash" : reason;
    this.close(new RunnerError(this.isStarted ? reasonOnceStarted : "load", message));
  }
}
