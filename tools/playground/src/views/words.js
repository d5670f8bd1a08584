// The words of the picture's and the page's own controls.

import { language } from "../words.js";

const WORDS = {
  zoomIn: ["Zoom in", "확대"],
  zoomOut: ["Zoom out", "축소"],
  fit: ["Fit", "맞춤"],
  boxes: ["Boxes. The arrow keys go through them, and light their code.", "상자. 화살표 키로 이동하면 해당 코드가 강조됩니다."],
  damaged: ["Python's answer is damaged. Run the code again.", "Python의 응답이 손상되었습니다. 코드를 다시 실행하세요."],
};

/** @param {keyof typeof WORDS} word */
export function say(word) {
  const [english, korean] = WORDS[word];
  return language === "ko" ? korean : english;
}
