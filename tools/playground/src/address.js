// The address holds the program: `#preset=ID`, or `#code=` and the code in gzip and base64url.
// A browser does not send the part after `#` to the server. The checksum of gzip shows a link that was cut or changed.

import { drafts, fromDraft, fromLink, fromPreset } from "./programs.js";

/** @typedef {import("./programs.js").Program} Program */

const MOST_BYTES = 100_000;

export class LinkError extends Error {
  /** @param {"linkDamaged" | "linkTooLong" | "linkUnknown" | "tooLongToShare"} word */
  constructor(word) {
    super(word);
    this.word = word;
  }
}

/**
 * The program that this entry of the browser's history stands for.
 * @param {import("./programs.js").Preset[]} presets
 * @returns {Promise<Program>}
 */
export async function programAtAddress(presets) {
  // A link cannot set history.state. So this is how the user's own code differs from the same code in a link.
  const own = history.state?.draft && fromDraft(history.state.draft);
  if (own) return own;
  if (!location.hash) return drafts()[0] ?? fromPreset(presets[0]);

  const fields = new URLSearchParams(location.hash.slice(1));
  const packed = fields.get("code");
  if (packed !== null) return fromLink(await unpack(packed));
  if (!fields.has("preset")) throw new LinkError("linkDamaged");
  const preset = presets.find(({ id }) => id === fields.get("preset"));
  if (!preset) throw new LinkError("linkUnknown");
  return fromPreset(preset);
}

/** @param {Program} program */
export async function addressOf(program) {
  const address = new URL(location.href);
  const isPreset = program.preset !== null && program.draft === null;
  address.hash = isPreset ? `preset=${program.preset}` : `code=${await pack(program.code)}`;
  return address.href;
}

/** @param {string} code */
async function pack(code) {
  const text = new Blob([code]);
  if (text.size > MOST_BYTES) throw new LinkError("tooLongToShare");
  const compressed = new Response(text.stream().pipeThrough(new CompressionStream("gzip")));
  const bytes = new Uint8Array(await compressed.arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} packed */
async function unpack(packed) {
  if (packed.length > 2 * MOST_BYTES) throw new LinkError("linkTooLong");
  try {
    const binary = atob(packed.replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    const code = await readLimited(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
    return code.replace(/\r\n?/g, "\n"); // as the editor holds it
  } catch (error) {
    throw error instanceof LinkError ? error : new LinkError("linkDamaged");
  }
}

/**
 * Stops at the limit, because a short link can unpack to a very long text.
 * @param {ReadableStream<Uint8Array>} stream
 */
async function readLimited(stream) {
  const reader = stream.getReader();
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  let size = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    size += chunk.value.length;
    if (size > MOST_BYTES) throw new LinkError("linkTooLong");
    text += decoder.decode(chunk.value, { stream: true });
  }
  return text + decoder.decode();
}
