// Runs in the sandboxed frame around the step-through page, and passes messages between that page and the site.
// A frame's own policy cannot keep it from navigating, but its parent's can. That is why there are two frames.

/** @type {HTMLIFrameElement | null} */
let page = null;
let latest = "";
let isOpening = true; // until the page has named the code of its first op

/** @param {string} text */
function escaped(text) {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/**
 * @param {string} data gzipped JSON, in Base64
 * @returns {Promise<Map<string, unknown>>} the page's words in the reader's language, by their English
 */
async function wordsIn(data) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Map(Object.entries((await new Response(json).json()).words));
}

/**
 * All markup is our own. What Python gave goes in only as Base64 and as escaped words.
 * @param {string} answer such as "en:H4sIA…"
 */
async function pageHtml(answer) {
  const data = answer.slice("en:".length);
  const words = await wordsIn(data);
  /** @type {Record<string, string>} */
  const parts = { language: answer.startsWith("ko") ? "ko" : "en", title: "minigrad", still: "", data: escaped(data) };
  const [markup, script] = PAGE_TEMPLATE.split(/(?=<script type="module">)/);
  const filled = markup.replace(/\{\{(\w+)\}\}|\[\[(.+?)\]\]/g, (_, part, english) =>
    part ? parts[part] : escaped(String(words.get(english) ?? english)),
  );
  return filled + script;
}

/**
 * Each page gets a new frame: a change of `srcdoc` would add to the browser's history.
 * @param {string} answer
 * @param {string} label
 */
async function show(answer, label) {
  latest = answer;
  const html = await pageHtml(answer).catch(() => null);
  if (answer !== latest) return;
  page?.remove();
  parent.postMessage({ spans: [], isDamaged: html === null }, "*");
  if (html === null) return;
  page = document.createElement("iframe");
  page.sandbox.add("allow-scripts");
  page.title = label;
  page.srcdoc = html;
  isOpening = true;
  document.body.append(page);
}

/** @param {MessageEvent} event */
function onMessage({ source, data }) {
  if (source === page?.contentWindow) {
    parent.postMessage({ spans: data?.spans, isOpening }, "*");
    isOpening = false;
  } else if (source === parent) {
    if ("answer" in data) show(data.answer, data.label);
    else page?.contentWindow?.postMessage(data, "*");
  }
}

const isSandboxed = origin === "null";
if (isSandboxed) addEventListener("message", onMessage);

export {};
