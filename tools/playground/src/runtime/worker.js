// Runs in the worker: Python (Pyodide) and Graphviz (Viz.js). The user's program can reach all that is in here,
// so nothing in this file protects the page. The frame's policy and the page's checks do.

import { instance as loadGraphviz } from "@viz-js/viz";
import { info } from "pyodide/pyodide-lock.json";

/** @typedef {import("pyodide").PyodideAPI} Pyodide */

const BYTES_PER_PAGE = 65536;

/**
 * Starts Python, says so, and then answers each request with a string of JSON.
 * @param {import("./frame.js").Setup} setup
 * @param {MessagePort} port
 */
export async function start({ files, limits }, port) {
  const [pyodide, graphviz] = await Promise.all([loadPython(files), loadGraphviz()]);
  const memory = limitMemory(limits.memoryBytes);

  const sitePackages = pyodide.runPython("import site; site.getsitepackages()[0]");
  pyodide.unpackArchive(await files["packages.zip"].arrayBuffer(), "zip", { extractDir: sitePackages });

  /** @type {(dot: string, engine: string, format: string) => string} */
  const render = (dot, engine, format) => graphviz.renderString(dot, { engine, format });
  const server = pyodide.pyimport("playground.server").Server(render);

  port.onmessage = ({ data: request }) => {
    try {
      const answer = server.answer(request.action, request.subject, request.language);
      port.postMessage({ answer, isBloated: memory.largest > limits.keptBytes });
    } catch (error) {
      port.postMessage({ failure: "crash", message: String(error) });
    }
  };
  port.postMessage({ answer: "started" });
}

/**
 * @param {Record<string, Blob>} files
 * @returns {Promise<Pyodide>}
 */
async function loadPython(files) {
  const loader = await importScript(files["pyodide.mjs"]);
  const interpreter = await importScript(files["pyodide.asm.mjs"]);

  // Pyodide fetches its other two files. It gets the copies that the page sent.
  const browsersFetch = fetch;
  globalThis.fetch = async (url) => {
    const name = String(url).replace("runtime:/", "");
    return new Response(files[name], { headers: { "Content-Type": "application/wasm" } });
  };
  // Pyodide waits for ever if its WebAssembly is damaged, so find that out first.
  if (!WebAssembly.validate(await files["pyodide.asm.wasm"].arrayBuffer())) {
    throw new Error("This browser cannot run pyodide.asm.wasm.");
  }
  const pyodide = await loader.loadPyodide({
    indexURL: "runtime:/",
    createPyodideModule: interpreter.default,
    lockFileContents: { info, packages: {} }, // no package can be fetched
    // What `print` writes is in the result. Anything else would only fill the browser's console.
    stdout: () => {},
    stderr: () => {},
  });
  globalThis.fetch = browsersFetch;
  return pyodide;
}

/** @param {Blob} file */
function importScript(file) {
  return import(URL.createObjectURL(new Blob([file], { type: "text/javascript" })));
}

/**
 * Makes an allocation past the limit a MemoryError in Python, before the browser ends the whole tab.
 * @param {number} maxBytes
 */
function limitMemory(maxBytes) {
  const memory = { largest: 0 };
  const grow = WebAssembly.Memory.prototype.grow;
  WebAssembly.Memory.prototype.grow = function (pages) {
    const bytes = this.buffer.byteLength + pages * BYTES_PER_PAGE;
    if (bytes > maxBytes) throw new RangeError("Out of memory");
    memory.largest = Math.max(memory.largest, bytes);
    return grow.call(this, pages);
  };
  return memory;
}
