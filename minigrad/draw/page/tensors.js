// Reads a tensor that tensors.py packed: its norm, minimum and maximum as float64, and then its first rows and columns.

const SUMMARY_BYTES = 3 * 8;

// Six digits. As in the rest of the data, NaN and the infinities are text.
function rounded(number) {
  return Number.isFinite(number) ? Number(number.toPrecision(6)) : String(number).replace("Infinity", "inf");
}

// `null` is a tensor that does not exist, and `undefined` one that the options hide.
function tensorAt(number) {
  if (number === null || number === undefined) return number;
  const [shape, height, width, encoded, firstFault] = data.tensors[number];
  const buffer = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0)).buffer;
  const [norm, min, max] = Array.from(new Float64Array(buffer, 0, 3), rounded);
  const Floats = buffer.byteLength - SUMMARY_BYTES === 4 * height * width ? Float32Array : Float64Array;
  const cells = Array.from(new Floats(buffer, SUMMARY_BYTES), rounded);
  const rows = Array.from({ length: height }, (_, i) => cells.slice(i * width, (i + 1) * width));
  return { shape, norm, min, max, rows, firstFault };
}
