// Saving the picture. The user's code can forge the SVG, and an SVG file can run scripts when it is opened.
// So the file is a copy that has only shapes and text.

const SVG = "http://www.w3.org/2000/svg";
const ELEMENTS = new Set("svg g path polygon polyline line rect circle ellipse text tspan title".split(" "));
const ATTRIBUTES = new Set(
  `id class viewBox width height transform x y dx dy x1 y1 x2 y2 cx cy r rx ry d points opacity fill fill-opacity
  stroke stroke-width stroke-opacity stroke-dasharray stroke-linecap stroke-linejoin font-family font-size font-style
  font-weight text-anchor text-decoration baseline-shift xml:space`.split(/\s+/),
);
// A colour can be `url(...)`, also in the spelling of CSS escapes.
const MAY_BE_AN_ADDRESS = /url|\\/i;

/**
 * @param {string} svg
 * @returns {boolean} false if the text is no SVG
 */
export function downloadPicture(svg) {
  const parsed = new DOMParser().parseFromString(svg, "image/svg+xml");
  const root = parsed.documentElement;
  if (root.localName !== "svg" || !isAllowed(root) || parsed.querySelector("parsererror")) return false;

  const link = document.createElement("a");
  link.download = "minigrad.svg";
  link.href = "data:image/svg+xml," + encodeURIComponent(new XMLSerializer().serializeToString(safeCopy(root)));
  link.click();
  return true;
}

/** @param {Element} original */
function isAllowed(original) {
  return original.namespaceURI === SVG && ELEMENTS.has(original.localName);
}

/** @param {Element} original */
function safeCopy(original) {
  const copy = document.createElementNS(SVG, original.localName);
  for (const { namespaceURI, name, value } of original.attributes) {
    if (ATTRIBUTES.has(name) && !MAY_BE_AN_ADDRESS.test(value)) copy.setAttributeNS(namespaceURI, name, value);
  }
  for (const child of original.childNodes) {
    if (child instanceof Text) copy.append(child.data);
    if (child instanceof Element && isAllowed(child)) copy.append(safeCopy(child));
  }
  return copy;
}
