import { Downloads } from "./downloads.js";
import { RunnerError } from "./errors.js";
import { LIMITS } from "./limits.js";
import { readResult, readView } from "./results.js";
import { Sandbox } from "./sandbox.js";

export { LIMITS, RunnerError };

/**
 * @typedef {"loading" | "ready" | "running" | "slow"} Status
 * @typedef {import("./sandbox.js").Question} Question
 * @typedef {import("./results.js").Result} Result
 * @typedef {{question: Question, resolve: (value: any) => void, reject: (error: unknown) => void}} Request
 */

/**
 * Runs users' programs, one at a time. A busy Python cannot be interrupted on a static host. So to stop a program,
 * the Runner discards its sandbox, and a spare one takes over.
 */
export class Runner {
  #onStatus;
  #limits;
  #downloads;

  /** @type {Sandbox | null} */
  #sandbox = null;
  /** @type {Sandbox | null} */
  #spare = null;

  /** At most a run and then a view. @type {Request[]} */
  #waiting = [];
  /** @type {{request: Request, isSlow: boolean} | null} */
  #active = null;
  /** The run that views are of, and the sandbox that remembers it. @type {{question: Question, sandbox: Sandbox} | null} */
  #latestGood = null;
  /** @type {Status | null} */
  #status = null;

  /**
   * Starts to load Python at once.
   * @param {{onStatus?: (status: Status) => void, limits?: Partial<import("./limits.js").Limits>}} options
   */
  constructor({ onStatus = () => {}, limits = {} } = {}) {
    this.#onStatus = onStatus;
    this.#limits = { ...LIMITS, ...limits };
    this.#downloads = new Downloads(new URL("runtime/", document.baseURI));
    this.#sandbox = this.#newSandbox();
    queueMicrotask(() => this.#advance());
  }

  /**
   * @param {string} code
   * @param {string} language
   * @returns {Promise<Result | null>} null if a newer run has replaced this one
   */
  run(code, language) {
    return this.#enqueue({ action: "run", subject: code, language });
  }

  /**
   * A view of the latest run that drew a picture.
   * @param {string} name
   * @param {string} language
   * @returns {Promise<any>} null if a newer request has replaced this one
   */
  view(name, language) {
    return this.#enqueue({ action: "view", subject: name, language });
  }

  /** Rejects all requests with the reason "stopped". */
  stop() {
    const stopped = new RunnerError("stopped", "The program was stopped.");
    for (const request of this.#waiting.splice(0)) request.reject(stopped);
    this.#sandbox?.close(stopped);
    this.#advance();
  }

  /** Makes the next run use a Python that no program has touched. */
  reset() {
    if (this.#sandbox?.isUsed) this.#sandbox.isSpoiled = true;
  }

  /** @param {Question} question */
  #enqueue(question) {
    return new Promise((resolve, reject) => {
      /** @param {Request} request */
      const isReplaced = (request) => question.action === "run" || request.question.action === "view";
      for (const request of this.#waiting.filter(isReplaced)) request.resolve(null);
      this.#waiting = this.#waiting.filter((request) => !isReplaced(request));
      this.#waiting.push({ question, resolve, reject });
      this.#advance();
    });
  }

  /** Takes the next step. Called whenever a request or a sandbox has changed. */
  #advance() {
    if (this.#active?.isSlow) this.#giveWay(this.#active.request);
    if (!this.#active) this.#serveNext();
    this.#reportStatus();
  }

  /**
   * Drops a slow request for a newer run, but only when the spare is ready: until then, it may still finish first.
   * @param {Request} slow
   */
  #giveWay(slow) {
    if (!this.#isRunNext()) return;
    this.#spare ??= this.#newSandbox();
    if (!this.#spare.isStarted) return;
    slow.resolve(null);
    this.#sandbox?.close();
  }

  #isRunNext() {
    return this.#waiting[0]?.question.action === "run";
  }

  #serveNext() {
    if (this.#isRunNext() && this.#sandbox?.isSpoiled) this.#sandbox.close();
    if (this.#spare?.failure) this.#spare = null;
    if (!this.#sandbox || this.#sandbox.failure) [this.#sandbox, this.#spare] = [this.#spare, null];
    if (this.#waiting.length === 0) return;

    this.#sandbox ??= this.#newSandbox();
    const request = this.#sandbox.isStarted ? this.#waiting.shift() : undefined;
    if (request) this.#serve(request, this.#sandbox);
  }

  /**
   * @param {Request} request
   * @param {Sandbox} sandbox
   */
  async #serve(request, sandbox) {
    const active = { request, isSlow: false };
    this.#active = active;
    const patience = setTimeout(() => {
      active.isSlow = true;
      this.#advance();
    }, this.#limits.patienceSeconds * 1000);

    const { question } = request;
    try {
      request.resolve(await (question.action === "run" ? this.#run(question, sandbox) : this.#view(question, sandbox)));
    } catch (error) {
      sandbox.close();
      request.reject(error);
    }
    clearTimeout(patience);
    this.#active = null;
    this.#advance();
    // The spare starts only now, so that it does not slow the first picture down.
    if (this.#limits.keepsSpare) this.#spare ??= this.#newSandbox();
  }

  /**
   * @param {Question} question
   * @param {Sandbox} sandbox
   */
  async #run(question, sandbox) {
    const result = readResult(await sandbox.ask(question));
    const { error } = result;
    if (error && /^\w*MemoryError\b/.test(error.message)) throw new RunnerError("memory", error.message, error.line);
    if (result.svg !== null) this.#latestGood = { question, sandbox };
    return result;
  }

  /**
   * @param {Question} question
   * @param {Sandbox} sandbox
   */
  async #view(question, sandbox) {
    if (this.#latestGood && this.#latestGood.sandbox !== sandbox) await this.#run(this.#latestGood.question, sandbox);
    return readView(question.subject, await sandbox.ask(question));
  }

  #newSandbox() {
    const sandbox = new Sandbox(this.#downloads, this.#limits);
    sandbox.settled.then(() => {
      const failedToLoad = sandbox === this.#sandbox && sandbox.failure?.reason === "load";
      if (failedToLoad) for (const request of this.#waiting.splice(0)) request.reject(sandbox.failure);
      this.#advance();
    });
    return sandbox;
  }

  #reportStatus() {
    const isLoading = this.#sandbox !== null && !this.#sandbox.isStarted;
    const isSlowRun = this.#active?.isSlow && this.#active.request.question.action === "run";
    const status = isSlowRun ? "slow" : this.#active ? "running" : isLoading ? "loading" : "ready";
    if (status === this.#status) return;
    this.#status = status;
    this.#onStatus(status);
  }
}
