// Runs in the sandboxed frame. It starts the worker, and stands between it and the page:
// of all that the worker sends, only one answer to each request gets through.

/** @typedef {{files: Record<string, Blob>, limits: import("./limits.js").Limits}} Setup */

// A module worker in a sandboxed frame starts only from a data: URL. This one imports the real worker.
const LOADER = `onmessage = async ({ data, ports }) => {
  try {
    const script = new Blob([data.files["worker.js"]], { type: "text/javascript" });
    const worker = await import(URL.createObjectURL(script));
    await worker.start(data, ports[0]);
  } catch (error) {
    ports[0].postMessage({ failure: "load", message: String(error) });
  }
};`;

/**
 * @param {Setup} setup
 * @param {MessagePort} page
 */
export function start(setup, page) {
  const worker = new Worker(`data:text/javascript,${encodeURIComponent(LOADER)}`, { type: "module" });
  const { port1: python, port2: workersEnd } = new MessageChannel();
  let isAnswerDue = true; // the first answer says that Python has started

  /**
   * @param {import("./errors.js").Reason} failure
   * @param {string} message
   */
  function fail(failure, message) {
    worker.terminate();
    python.close();
    page.postMessage({ failure, message: message.slice(0, 1000) });
    page.close();
  }

  /** @param {MessageEvent} event */
  function passAnswer({ data }) {
    if (!isAnswerDue) return fail("crash", "Python answered without a request.");
    const answer = data?.answer;
    if (typeof answer !== "string") return fail(data?.failure === "load" ? "load" : "crash", String(data?.message));
    if (answer.length > setup.limits.answerLength) return fail("memory", "The result is too large to show.");
    isAnswerDue = false;
    page.postMessage({ answer, isBloated: data.isBloated === true });
  }

  /** @param {MessageEvent} event */
  function passRequest({ data }) {
    if (data === "ping") return page.postMessage("pong");
    isAnswerDue = true;
    python.postMessage(data);
  }

  python.onmessage = passAnswer;
  page.onmessage = passRequest;
  // Answers have their own port, so a message on the worker's global one comes from the user's program.
  worker.onmessage = () => fail("crash", "The program sent a message of its own.");
  worker.onerror = (event) => fail("crash", String(event.message));
  worker.postMessage(setup, [workersEnd]);
}
