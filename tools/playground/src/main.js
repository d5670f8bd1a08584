// The playground: opens a program, runs it as it changes, and connects the buttons.

import { addressOf, LinkError, programAtAddress } from "./address.js";
import { showChoices } from "./chooser.js";
import { byId, setText } from "./dom.js";
import { downloadPicture } from "./download.js";
import { Editor } from "./editor.js";
import { errorOf, remarksOf, showMessage, showStatus } from "./notices.js";
import { Panels } from "./panels.js";
import { fromDraft, fromPreset, isOverwritten, saveEdit, setHold } from "./programs.js";
import { Session } from "./session.js";
import { Sliders } from "./sliders.js";
import * as storage from "./storage.js";
import { language, say, switchLanguage, translatePage } from "./words.js";

/** @typedef {import("./programs.js").Program} Program */

const TYPING_PAUSE_MS = 300;
const COPIED_MS = 4000;

translatePage();
/** @type {[import("./programs.js").Preset[], Record<string, import("./runtime/results.js").Result>]} */
const [presets, firstResults] = await Promise.all([fetchJson("presets.json"), fetchJson("first.json")]);

let program = fromPreset(presets[0]);
/** @type {import("./programs.js").Hold} why the program waits for a click now */
let hold = null;
/** Not 0 while the user types. Half-typed code has errors, which are marked only after a pause. */
let typingTimer = 0;
let addressTimer = 0;
let shownRemarks = "";
let hasWarnedOfStorage = false;

const session = new Session({ onChange: update, onFinish });
const editor = new Editor(byId("editor"), { onEdit, onPoint: (place) => panels.light(place) });
const sliders = new Sliders(byId("sliders"), editor);
const panels = new Panels(session, editor, { goToLine, onChoice: update });

/** @param {string} file */
async function fetchJson(file) {
  try {
    return await (await fetch(file)).json();
  } catch (error) {
    showMessage("siteMissing");
    throw error;
  }
}

// Opening and running

/** @param {Program} next */
function open(next) {
  clearTimeout(addressTimer);
  if (program.preset === null) session.runner.reset(); // code from a link must not change what the next computes
  if (next.hold && session.isBusy) session.stop();

  program = next;
  hold = next.hold;
  const { code } = program;
  const isFirstPreset = code === presets[0].code && hold === null;
  session.forget(isFirstPreset ? { code, language, result: firstResults[language] } : null);
  panels.clear();
  editor.open(code);
  shownRemarks = "";
  sliders.update();
  showChoices(program, presets);
  runUnlessHeld();
  update();
}

function runUnlessHeld() {
  if (hold === null) session.run({ code: program.code, language });
}

/** The only way in which code from a link starts to run. */
function runOnRequest() {
  hold = null;
  setHold(program, "unfinished");
  runUnlessHeld();
}

function stop() {
  if (session.isBusy) session.stop();
}

function onEdit() {
  if (hold === "unfinished") hold = null;
  program.hold = hold ?? "unfinished"; // until this code has run to its end, a reload does not run it
  save();
  sliders.update();
  panels.light(null);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(onPause, TYPING_PAUSE_MS);
  runUnlessHeld();
}

function onPause() {
  typingTimer = 0;
  update();
}

/** @param {import("./session.js").Run} run */
function onFinish(run) {
  if (run.code === program.code) setHold(program, null);
  shownRemarks = "";
}

function update() {
  showStatus(session, hold);
  panels.update();
  // Line numbers hold only for the code that ran. The editor moves the remarks that it has with the text.
  const remarks = remarksOf(session, panels.tabs.current);
  const fitTheCode = typingTimer === 0 && (session.failure !== null || session.latest?.code === program.code);
  if ((fitTheCode || remarks.length === 0) && JSON.stringify(remarks) !== shownRemarks) {
    shownRemarks = JSON.stringify(remarks);
    editor.remark(remarks);
  }
}

// Keeping and sharing

function save() {
  const draftBefore = program.draft;
  const isStored = saveEdit(program, editor.code);
  if (!isStored && !hasWarnedOfStorage) showMessage("notSaved");
  hasWarnedOfStorage = !isStored;
  if (program.draft !== draftBefore) {
    history.replaceState({ draft: program.draft }, "");
    showChoices(program, presets);
  }
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, TYPING_PAUSE_MS);
}

/** Code that is too long for a link leaves the address without code, and not with older code. */
async function writeAddress() {
  const [written, code] = [program, program.code];
  const address = await addressOf(program).catch(() => location.pathname);
  if (program !== written || program.code !== code) return;
  history.replaceState({ draft: program.draft }, "", address);
  if (document.activeElement !== byId("programs")) showChoices(program, presets);
}

async function openAddress() {
  clearTimeout(addressTimer);
  const address = location.href;
  const found = await programAtAddress(presets).catch((/** @type {LinkError} */ error) => error);
  if (location.href !== address) return;
  const isBroken = found instanceof LinkError;
  showMessage(isBroken ? found.word : null);
  open(isBroken ? fromPreset(presets[0]) : found);
  if (program.draft !== null) writeAddress();
}

/** @param {string} choice the id of a preset, or the key of a draft */
function openChoice(choice) {
  const preset = presets.find(({ id }) => id === choice);
  const chosen = preset ? fromPreset(preset) : fromDraft(choice);
  if (!chosen) return showChoices(program, presets);
  history.pushState({ draft: chosen.draft }, "");
  showMessage(null);
  open(chosen);
  writeAddress();
}

function deleteDraft() {
  const { draft, preset } = program;
  if (draft === null || !confirm(say("confirmDelete"))) return;
  storage.remove(draft);
  openChoice(presets.find(({ id }) => id === preset)?.id ?? presets[0].id);
  byId("programs").focus();
}

/** If another tab writes over this tab's draft, this tab's code becomes a draft of its own. */
function onOtherTab() {
  if (isOverwritten(program)) save();
  showChoices(program, presets);
}

async function copyLink() {
  try {
    const address = await addressOf(program);
    await writeAddress();
    await navigator.clipboard.writeText(address);
    setText("copied", say("copied"));
    setTimeout(() => setText("copied", ""), COPIED_MS);
  } catch (error) {
    showMessage(error instanceof LinkError ? error.word : "notCopied");
  }
}

function download() {
  const svg = session.good?.result.svg;
  if (!svg || !downloadPicture(svg)) showMessage("noPicture");
}

// The rest of the interface

/** @param {boolean} isHidden */
function hideCode(isHidden) {
  byId("code").hidden = isHidden;
  setText("hide-code", say(isHidden ? "showCode" : "hideCode"));
}

/** @param {number} line */
function goToLine(line) {
  hideCode(false);
  editor.goTo(line);
}

function translate() {
  translatePage();
  editor.translate();
  panels.translate();
  hideCode(Boolean(byId("code").hidden));
}

function changeLanguage() {
  switchLanguage();
  translate();
  sliders.update();
  showChoices(program, presets);
  showMessage();
  if (session.failure === null) runUnlessHeld(); // the picture has words too
  update();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runOnRequest();
}

const CLICKS = {
  run: runOnRequest,
  stop,
  copy: copyLink,
  download,
  delete: deleteDraft,
  language: changeLanguage,
  dismiss: () => showMessage(null),
  "hide-code": () => hideCode(!byId("code").hidden),
  "go-to-line": () => goToLine(errorOf(session)?.line ?? 1),
  "notice-run": () => {
    runOnRequest();
    byId("stop").focus({ preventScroll: true }); // this button disappears
  },
};
for (const [id, action] of Object.entries(CLICKS)) byId(id).addEventListener("click", action);
const chooser = /** @type {HTMLSelectElement} */ (byId("programs"));
chooser.addEventListener("change", () => openChoice(chooser.value));
addEventListener("keydown", onKey);
addEventListener("popstate", openAddress); // also when only the part after # changes
addEventListener("storage", onOtherTab);

translate();
await openAddress();
