// Asks the runner for runs and their views, and keeps the answers. It touches no element.

import { Runner, RunnerError } from "./runtime/runner.js";

/** @typedef {{code: string, language: "en" | "ko"}} Request */
/** @typedef {Request & {result: import("./runtime/results.js").Result}} Run */

// A new run waits this long for the run and the view before it, so that the open tab follows a slider.
const PATIENCE_MS = 1000;
// The findings are needed for the count on their tab. They wait for a pause, so that they do not slow a slider.
const PAUSE_MS = 300;

export class Session {
  /** @type {Run | null} the last run that came to an end, with or without an error */
  latest = null;
  /** @type {Run | null} the last run without an error */
  good = null;
  /** @type {Map<string, any>} the views of the good run, by name */
  views = new Map();
  /** @type {RunnerError | null} why the last request did not come to an end */
  failure = null;
  /** @type {"loading" | "running" | "slow"} what a busy session waits for */
  activity = "loading";

  /** @type {Request | null} */
  #waiting = null;
  #lastJob = Promise.resolve();
  /** @type {Set<object>} the requests of this program that the runner has */
  #asked = new Set();
  /** @type {string | null} */
  #openView = null;
  #hasViews = false;
  #pause = 0;

  /** @param {{onChange: () => void, onFinish: (run: Run) => void}} listeners */
  constructor({ onChange, onFinish }) {
    this.onChange = onChange;
    this.onFinish = onFinish;
    this.runner = new Runner({
      onStatus: (status) => {
        this.activity = status === "ready" ? "running" : status;
        queueMicrotask(onChange);
      },
    });
  }

  get isBusy() {
    return this.#waiting !== null || this.#asked.size > 0;
  }

  /**
   * Forgets all requests and answers, because another program is open.
   * @param {Run | null} known a run of that program, made when the site was built
   */
  forget(known) {
    this.latest = this.good = known;
    this.views = new Map();
    this.failure = this.#waiting = null;
    this.#hasViews = false;
    this.#asked.clear();
  }

  /** @param {Request} request */
  async run(request) {
    this.#waiting = request;
    this.failure = null;
    this.onChange();
    await Promise.race([this.#lastJob, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
    if (this.#waiting === request) this.#lastJob = this.#fetchRun(request);
  }

  /** @param {string | null} name the view that the user looks at */
  watch(name) {
    this.#openView = name;
    if (!this.isBusy) this.#lastJob = this.#fetchViews();
  }

  stop() {
    this.#waiting = null;
    this.runner.stop();
    this.onChange();
  }

  /** @param {Request} request */
  async #fetchRun(request) {
    this.#waiting = null;
    const result = await this.#ask(this.runner.run(request.code, request.language));
    if (!result) return this.onChange();
    this.latest = { ...request, result };
    this.failure = null;
    if (!result.error) {
      this.good = this.latest;
      this.views = new Map();
      this.#hasViews = result.svg !== null;
    }
    this.onFinish(this.latest);
    await this.#fetchViews();
  }

  async #fetchViews() {
    clearTimeout(this.#pause);
    // The user may open another tab while a view is made.
    while (this.#asked.size === 0 && this.#openView !== null && this.#lacks(this.#openView)) {
      if (!(await this.#fetchView(this.#openView))) return this.onChange();
    }
    this.#pause = setTimeout(() => this.#fetchFindings(), PAUSE_MS);
    this.onChange();
  }

  async #fetchFindings() {
    if (this.isBusy || this.failure || !this.#lacks("findings")) return;
    if (await this.#fetchView("findings")) await this.#fetchViews();
    else this.onChange();
  }

  /** @param {string} name */
  async #fetchView(name) {
    const view = await this.#ask(this.runner.view(name, this.good?.language ?? "en"));
    if (view) this.views.set(name, view);
    return view !== null;
  }

  /** @param {string} view */
  #lacks(view) {
    return this.#hasViews && !this.views.has(view);
  }

  /**
   * @template Answer
   * @param {Promise<Answer>} request
   * @returns {Promise<Answer | null>} null if it failed, or is no longer wanted
   */
  async #ask(request) {
    this.#asked.add(request);
    this.onChange();
    try {
      const answer = await request;
      return this.#asked.has(request) ? answer : null;
    } catch (error) {
      if (!(error instanceof RunnerError)) throw error;
      if (this.#asked.has(request)) this.failure = error;
      return null;
    } finally {
      this.#asked.delete(request);
    }
  }
}
