// The browser's storage. What it refuses, because it is blocked or full, stays in memory until the tab closes.

const PREFIX = "minigrad-playground:";

/** @type {Map<string, string>} */
const refused = new Map();

/** @param {string} key */
export function read(key) {
  try {
    return refused.get(key) ?? localStorage.getItem(PREFIX + key);
  } catch {
    return null;
  }
}

/**
 * @param {string} key
 * @param {string} value
 * @returns {boolean} whether the browser has stored it
 */
export function write(key, value) {
  try {
    localStorage.setItem(PREFIX + key, value);
    refused.delete(key);
    return true;
  } catch {
    refused.set(key, value);
    return false;
  }
}

/** @param {string} key */
export function remove(key) {
  refused.delete(key);
  if (storedKeys().includes(key)) localStorage.removeItem(PREFIX + key);
}

export function keys() {
  return [...new Set([...storedKeys(), ...refused.keys()])];
}

function storedKeys() {
  try {
    const ours = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return ours.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}
