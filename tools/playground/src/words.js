// All words of the interface, in English and Korean. `{}` stands for a value.

import * as storage from "./storage.js";

const WORDS = {
  playground: ["playground", "플레이그라운드"],
  otherLanguage: ["한국어", "English"],
  programs: ["Example or your code", "예제 또는 내 코드"],
  examples: ["Examples", "예제"],
  drafts: ["Your code, saved in this browser", "내 코드 (이 브라우저에 저장됨)"],
  draft: ["Your code", "내 코드"],
  fromLink: ["Code from a link", "링크로 받은 코드"],
  delete: ["Delete", "삭제"],
  confirmDelete: ["Delete this code from this browser?", "이 코드를 브라우저에서 삭제할까요?"],
  copy: ["Copy link", "링크 복사"],
  download: ["Download picture", "그림 내려받기"],
  close: ["Close", "닫기"],
  run: ["Run", "실행"],
  runThis: ["Run this code", "이 코드 실행"],
  stop: ["Stop", "중지"],
  hideCode: ["Hide code", "코드 숨기기"],
  showCode: ["Show code", "코드 보이기"],
  licences: ["Licences", "라이선스"],
  code: ["Python code", "Python 코드"],
  keys: [
    "# 0..2 after a number makes a slider. Esc, then Tab, leaves the editor.",
    "숫자 뒤에 # 0..2를 쓰면 슬라이더가 생깁니다. 편집기 나가기: Esc 다음 Tab",
  ],
  sliders: ["Sliders", "슬라이더"],

  results: ["Results", "결과"],
  picture: ["Picture", "그림"],
  page: ["Step through", "따라가기"],
  table: ["Table", "표"],
  maths: ["Maths", "수식"],
  findings: ["Findings", "진단"],
  output: ["Output", "출력"],
  weight: ["Derive the gradient of", "기울기를 유도할 가중치"],
  line: ["Line {}", "{}번 줄"],
  goToLine: ["Go to line", "줄로 이동"],
  fix: ["Fix: ", "해결: "],
  older: ["Older result, from the last run without an error", "이전 결과 (오류 없이 끝난 마지막 실행)"],
  noFindings: ["The checks found no mistake.", "검사에서 실수를 찾지 못했습니다."],
  noOutput: ["The code printed nothing. Use print() to see a value here.", "출력이 없습니다. print()로 출력한 값이 여기에 나옵니다."],
  noPicture: ["There is no picture to download.", "내려받을 그림이 없습니다."],
  notRun: ["This appears when the code has run without an error.", "코드가 오류 없이 실행되면 여기에 나옵니다."],

  loading: ["Loading Python…", "Python을 불러오는 중…"],
  running: ["Running…", "실행 중…"],
  slow: ["Still running. If this is an endless loop, press Stop.", "아직 실행 중입니다. 무한 루프라면 중지를 누르세요."],
  ready: ["Ready. The code runs in your browser.", "준비되었습니다. 코드는 브라우저 안에서 실행됩니다."],
  waiting: ["Press Run to run the code.", "실행을 누르면 코드가 실행됩니다."],
  copied: ["The link is copied.", "링크를 복사했습니다."],

  link: [
    "This code came from a link, and has not run. Read it, then run it.",
    "링크로 받은 코드이며 아직 실행하지 않았습니다. 읽어 본 뒤 실행하세요.",
  ],
  unfinished: [
    "Your code is back. Its last run did not finish, so it has not run again. Edit it, or run it.",
    "코드를 복원했습니다. 지난 실행이 끝나지 않아 다시 실행하지 않았습니다. 코드를 고치거나 실행하세요.",
  ],
  stopped: ["Stopped. Edit the code, or run it again.", "중지했습니다. 코드를 고치거나 다시 실행하세요."],
  timeout: [
    "The code took too long, and was stopped. Look for an endless loop, or use fewer steps.",
    "시간이 너무 오래 걸려 중지했습니다. 무한 루프가 있는지 확인하거나 시점 수를 줄이세요.",
  ],
  memory: [
    "The code ran out of memory. Use smaller tensors or fewer steps.",
    "메모리가 부족합니다. 텐서의 크기나 시점 수를 줄이세요.",
  ],
  crash: [
    "Python crashed. Your code is still here. Look for a very deep recursion or a very large tensor, then run it again.",
    "Python이 비정상 종료되었습니다. 코드는 그대로 있습니다. 너무 깊은 재귀나 너무 큰 텐서가 있는지 확인하고 다시 실행하세요.",
  ],
  load: [
    "Python could not be loaded. Check your connection and run the code again, or try a newer browser.",
    "Python을 불러오지 못했습니다. 연결을 확인하고 다시 실행하거나 최신 브라우저를 사용하세요.",
  ],

  siteMissing: [
    "The examples could not be loaded. Check your connection, and reload the page.",
    "예제를 불러오지 못했습니다. 연결을 확인하고 페이지를 새로 고치세요.",
  ],
  linkDamaged: [
    "This link is damaged: perhaps its end was cut off. Ask for the whole link. The first example is shown instead.",
    "링크가 손상되었습니다. 끝이 잘렸을 수 있으니 전체 링크를 다시 받으세요. 대신 첫 예제를 보여 줍니다.",
  ],
  linkTooLong: [
    "This link holds more than 100 kB of code, which is the limit. The first example is shown instead.",
    "링크에 담긴 코드가 한도인 100 kB를 넘습니다. 대신 첫 예제를 보여 줍니다.",
  ],
  linkUnknown: [
    "This link names an example that this site does not have. The first example is shown instead.",
    "링크가 가리키는 예제가 이 사이트에 없습니다. 대신 첫 예제를 보여 줍니다.",
  ],
  tooLongToShare: [
    "A link holds at most 100 kB of code. Shorten the code, or send it as a file.",
    "링크에는 코드를 100 kB까지만 담을 수 있습니다. 코드를 줄이거나 파일로 보내세요.",
  ],
  notCopied: [
    "The browser did not allow copying. Copy the link from the address bar.",
    "브라우저가 복사를 허용하지 않았습니다. 주소창에서 링크를 복사하세요.",
  ],
  notSaved: [
    "This browser's storage is blocked or full. To keep your code, copy the link before you close this tab.",
    "브라우저 저장소가 차단되었거나 가득 찼습니다. 코드를 보관하려면 탭을 닫기 전에 링크를 복사하세요.",
  ],
};

/** @typedef {keyof typeof WORDS} Word */

/** @type {"en" | "ko"} */
export let language = preferredLanguage();

function preferredLanguage() {
  const wishes = [storage.read("language") ?? "", ...navigator.languages];
  return wishes.find((wish) => /^(en|ko)\b/.test(wish))?.startsWith("ko") ? "ko" : "en";
}

export function switchLanguage() {
  language = language === "en" ? "ko" : "en";
  storage.write("language", language);
}

/**
 * @param {Word} word
 * @param {number} [value]
 */
export function say(word, value) {
  const [english, korean] = WORDS[word];
  return (language === "ko" ? korean : english).replace("{}", String(value));
}

/** Fills the elements that name a word in `data-word` or `data-label`. */
export function translatePage() {
  document.documentElement.lang = language;
  document.title = `minigrad ${say("playground")}`;
  for (const element of document.querySelectorAll("[data-word]")) {
    element.textContent = say(/** @type {Word} */ (element.getAttribute("data-word")));
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.setAttribute("aria-label", say(/** @type {Word} */ (element.getAttribute("data-label"))));
  }
  document.getElementById("language")?.setAttribute("lang", language === "en" ? "ko" : "en");
}
