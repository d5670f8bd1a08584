// Shows the session's answers in the tabs, and links them to the editor.

import { byId, element, setText } from "./dom.js";
import { typeset } from "./maths.js";
import { tabulate } from "./table.js";
import { Tabs } from "./tabs.js";
import { PageView } from "./views/page.js";
import { PictureView } from "./views/picture.js";
import { say } from "./words.js";

/** @typedef {{kind: string, line: number | null, measured: string, why: string, fix: string}} Finding */

export class Panels {
  /** @type {Map<string, unknown>} what each panel shows, so that it is filled only when that changes */
  #shown = new Map();
  /** @type {string | null} the weight that the user chose for the derivation */
  #weight = null;

  /**
   * @param {import("./session.js").Session} session
   * @param {import("./editor.js").Editor} editor
   * @param {{goToLine: (line: number) => void, onChoice: () => void}} listeners
   */
  constructor(session, editor, { goToLine, onChoice }) {
    this.session = session;
    this.editor = editor;
    this.goToLine = goToLine;
    this.onChoice = onChoice;
    /** @param {number[][]} spans */
    const onSpans = (spans) => editor.light(this.#fitsTheCode() ? spans : []);
    this.picture = new PictureView(byId("picture-view"), { onSpans });
    this.page = new PageView(byId("page-view"), { onSpans });
    this.tabs = new Tabs(byId("tabs"), () => this.#onChoice());

    this.weights = /** @type {HTMLSelectElement} */ (byId("weight"));
    this.weights.addEventListener("change", () => {
      this.#weight = this.weights.value;
      this.#onChoice();
    });
  }

  /** Nothing of one program may stand beside the code of another. */
  clear() {
    this.#shown.clear();
    this.#weight = null;
    this.session.watch(this.#viewName());
  }

  translate() {
    this.picture.setLabel(say("picture"));
    this.page.setLabel(say("page"));
    this.#shown.delete("findings");
  }

  /** @param {{line: number, column: number} | null} place */
  light(place) {
    const view = this.tabs.current === "page" ? this.page : this.picture;
    if (place && this.#fitsTheCode()) view.light(place.line, place.column);
    else view.light(null);
  }

  update() {
    const { good, latest, views, failure } = this.session;
    const findings = views.get("findings")?.findings;
    setText("count", findings ? String(findings.length) : "");
    byId("count").classList.toggle("some", findings?.length > 0);
    byId("has-output").hidden = !latest?.result.output;

    const tab = this.tabs.current;
    const placeholder = this.#fill(tab);
    setText("placeholder", placeholder);
    byId("panels").classList.toggle("empty", placeholder !== "");
    const isOlder = failure !== null || (tab !== "output" && latest !== good);
    byId("older").hidden = !isOlder || placeholder !== "";
  }

  /**
   * @param {string} tab
   * @returns {string} what to say instead, if the panel has nothing to show
   */
  #fill(tab) {
    const { good, latest, views, isBusy, activity } = this.session;
    const pending = say(isBusy ? activity : "notRun");
    if (tab === "output") {
      if (!latest) return pending;
      const { output, error } = latest.result;
      const text = [output, error?.traceback].filter(Boolean).join("\n");
      setText("output-view", text);
      return text ? "" : say("noOutput");
    }
    if (!good) return pending;
    const { svg, boxes, note } = good.result;
    if (svg === null) return note || say("notRun");
    if (tab === "picture") {
      if (this.#isNew(tab, good)) this.picture.show(svg, boxes);
      setText("note", note);
      return "";
    }

    const view = views.get(this.#viewName() ?? "");
    // The view of the run before stays while the next is made, so that the panel does not flicker.
    if (!view) return isBusy && this.#shown.has(tab) ? "" : pending;
    if (view.error !== undefined) return this.#onViewError(tab, view.error);
    if (this.#isNew(tab, view)) this.#showView(tab, view);
    return "";
  }

  /**
   * @param {string} tab
   * @param {string} error
   */
  #onViewError(tab, error) {
    this.#shown.delete(tab);
    if (tab === "maths" && this.#weight !== null) {
      this.#weight = null; // the code may no longer have that weight
      queueMicrotask(() => this.#onChoice());
    }
    return error || say("notRun");
  }

  /**
   * @param {string} tab
   * @param {any} view
   */
  #showView(tab, view) {
    if (tab === "page") this.page.show(view.html);
    if (tab === "table") byId("table-view").replaceChildren(tabulate(view.text));
    if (tab === "findings") this.#showFindings(view.findings);
    if (tab === "maths") {
      this.weights.replaceChildren(...view.weights.map((/** @type {string} */ name) => new Option(name, name)));
      this.weights.value = view.weight ?? view.weights[0];
      byId("weight-choice").hidden = view.weights.length < 2;
      byId("maths-view").replaceChildren(typeset(view.blocks));
    }
  }

  /** @param {Finding[]} findings */
  #showFindings(findings) {
    const cards = findings.map(({ kind, line, measured, why, fix }) => {
      const heading = element("h2", "", kind);
      if (line) {
        const button = element("button", "", say("line", line));
        button.addEventListener("click", () => this.goToLine(line));
        heading.append(button);
      }
      const advice = element("p", "", element("strong", "", say("fix")), fix);
      return element("article", "", heading, element("p", "", measured), element("p", "", why), advice);
    });
    byId("findings-view").replaceChildren(...(cards.length > 0 ? cards : [element("p", "", say("noFindings"))]));
  }

  /**
   * @param {string} tab
   * @param {unknown} content
   */
  #isNew(tab, content) {
    const isNew = this.#shown.get(tab) !== content;
    this.#shown.set(tab, content);
    return isNew;
  }

  #onChoice() {
    this.editor.light([]);
    this.session.watch(this.#viewName());
    this.onChoice();
  }

  #viewName() {
    const tab = this.tabs.current;
    if (tab === "picture" || tab === "output") return null;
    return tab === "maths" && this.#weight !== null ? `maths:${this.#weight}` : tab;
  }

  /** Positions in other code would light the wrong text. */
  #fitsTheCode() {
    return this.session.good?.code === this.editor.code;
  }
}
