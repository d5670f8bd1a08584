const MEGABYTE = 2 ** 20;

/** Browsers tell little about memory, so any device with a touch screen as its main pointer counts as small. */
const isSmallDevice = matchMedia("(pointer: coarse)").matches;

/** What a program may use, and when its Python is replaced. */
export const LIMITS = {
  /** A run or a view fails after this time. */
  seconds: 120,
  /** A run that has lasted this long gives way to a newer one. */
  patienceSeconds: 1.5,
  /** Python has this long to start, after the download. */
  startSeconds: 90,
  /** The size to which Python's memory may grow. */
  memoryBytes: (isSmallDevice ? 512 : 1024) * MEGABYTE,
  /** WebAssembly never gives memory back, so a Python that grew past this size is replaced. */
  keptBytes: 256 * MEGABYTE,
  /** The length of one answer, as JSON. */
  answerLength: 16 * MEGABYTE,
  /** Whether a second Python always waits. If not, it starts only when it is needed. */
  keepsSpare: !isSmallDevice,
};

/** @typedef {typeof LIMITS} Limits */
