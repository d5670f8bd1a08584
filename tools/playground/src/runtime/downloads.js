import { RunnerError } from "./errors.js";

const NAMES = [
  "frame.js",
  "worker.js",
  "pyodide.mjs",
  "pyodide.asm.mjs",
  "pyodide.asm.wasm",
  "python_stdlib.zip",
  "packages.zip",
];

/** @typedef {Record<string, Blob>} Files */

/** The files of the runtime. The sandbox has no network, so the page downloads them, once for all sandboxes. */
export class Downloads {
  /** @type {Map<string, Blob>} */
  #complete = new Map();

  /** @param {URL} folder */
  constructor(folder) {
    this.folder = folder;
  }

  /**
   * Downloads the files that are still missing.
   * @param {AbortSignal} signal
   * @returns {Promise<Files>}
   */
  async files(signal) {
    const missing = NAMES.filter((name) => !this.#complete.has(name));
    await Promise.all(missing.map((name) => this.#download(name, signal)));
    return Object.fromEntries(this.#complete);
  }

  /** For files that did not start: a proxy may have answered with a page of its own. */
  forget() {
    this.#complete.clear();
  }

  /**
   * @param {string} name
   * @param {AbortSignal} signal
   */
  async #download(name, signal) {
    try {
      // "no-cache" asks the host whether a cached file is current, so files of two builds are never mixed.
      const response = await fetch(new URL(name, this.folder), { signal, cache: "no-cache" });
      if (!response.ok) throw new Error(`HTTP status ${response.status}`);
      this.#complete.set(name, await response.blob());
    } catch (error) {
      throw new RunnerError("load", `${name} could not be downloaded: ${error}`);
    }
  }
}
