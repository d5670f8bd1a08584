// Fits an image to the element that scrolls it, until the reader zooms: by button, key, Ctrl+wheel or pinch.

const LARGEST_FIT = 1.6;
const LARGEST = 4;
export const ZOOM_STEP = 1.4;

export class Zoom {
  #scroller;
  #image;
  /** @type {number | null} the scale that the reader chose */
  #chosen = null;
  #fingerDistance = 0;

  /**
   * @param {HTMLElement} scroller
   * @param {HTMLImageElement} image
   */
  constructor(scroller, image) {
    this.#scroller = scroller;
    this.#image = image;
    image.addEventListener("load", () => this.#resize());
    new ResizeObserver(() => this.#resize()).observe(scroller, { box: "border-box" });
    scroller.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    scroller.addEventListener("touchstart", (event) => this.#onTouch(event), { passive: true });
    scroller.addEventListener("touchmove", (event) => this.#onTouch(event), { passive: true });
  }

  fit() {
    this.#chosen = null;
    this.#resize();
  }

  /**
   * @param {number} factor
   * @param {{clientX: number, clientY: number}} [anchor] the point that stays where it is; by default the centre
   */
  by(factor, anchor) {
    const frame = this.#scroller.getBoundingClientRect();
    const x = anchor?.clientX ?? frame.x + frame.width / 2;
    const y = anchor?.clientY ?? frame.y + frame.height / 2;
    const before = this.#image.getBoundingClientRect();
    const scale = Math.min(this.#scale() * factor, LARGEST);
    this.#chosen = scale > this.#fittingScale() * 1.001 ? scale : null;
    this.#resize();
    const after = this.#image.getBoundingClientRect();
    const growth = after.width / before.width;
    this.#scroller.scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
  }

  #fittingScale() {
    const { offsetWidth, offsetHeight } = this.#scroller;
    const { naturalWidth, naturalHeight } = this.#image;
    return Math.min((offsetWidth - 2) / naturalWidth, (offsetHeight - 2) / naturalHeight, LARGEST_FIT);
  }

  #scale() {
    return this.#chosen ?? this.#fittingScale();
  }

  #resize() {
    this.#image.style.width = `${this.#image.naturalWidth * this.#scale()}px`;
    this.#image.style.height = `${this.#image.naturalHeight * this.#scale()}px`;
  }

  /** @param {WheelEvent} event a pinch on a touchpad also comes as Ctrl+wheel */
  #onWheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.by(ZOOM_STEP ** Math.max(-1, Math.min(-event.deltaY / 50, 1)), event);
  }

  /** @param {TouchEvent} event */
  #onTouch({ type, touches }) {
    if (touches.length !== 2) return;
    const [a, b] = touches;
    const distance = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    if (type === "touchmove" && this.#fingerDistance > 0) this.by(distance / this.#fingerDistance, middle);
    this.#fingerDistance = distance;
  }
}
