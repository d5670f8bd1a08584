"""A lecture's handout, exercise sheet and key, for a scalar RNN and an LSTM. No answer is typed by hand.

    python examples/handout.py [--language ko] [--out out/handout]

It writes three LaTeX files and their pictures, and prints how to compile them. For new sheets, change the numbers.
"""

import argparse
from pathlib import Path

import minigrad as mg

# The exercises have their own numbers, or the handout would be their key.
LECTURE_RNN = {"w_xh": 0.5, "w_hh": 0.8, "h_0": 0.0, "x": (1.0, 0.0, 1.0)}
EXERCISE_RNN = {"w_xh": 0.4, "w_hh": 0.9, "h_0": 0.0, "x": (1.0, 0.5, 0.0)}
LECTURE_LSTM = {"w": (2.0, 0.0, 0.5, 1.0), "u": (0.5, 0.5, 0.5, 0.5), "h_0": 0.0, "c_0": 0.6, "x": (1.0, 0.5)}
EXERCISE_LSTM = {"w": (1.5, -1.0, 1.2, 0.4), "u": (0.5, 0.5, -1.0, 1.0), "h_0": 0.2, "c_0": 0.8, "x": (1.0, 0.5)}

ENGLISH = {
    "handout": "Backpropagation through time",
    "exercises": "Exercises: backpropagation through time",
    "key": "Key: backpropagation through time",
    "name": "Name",
    "rnn": "A scalar RNN",
    "lstm": "An LSTM with one unit",
    "given": "The given numbers and the loss are:",
    "rnn task": "Fill in the boxes: first the forward pass, then the backward pass. Round to three decimals.",
    "lstm task": "Fill in the boxes of step 1. Round to three decimals.",
}
KOREAN = {
    "handout": "시간에 따른 역전파(BPTT)",
    "exercises": "연습 문제: 시간에 따른 역전파(BPTT)",
    "key": "정답: 시간에 따른 역전파(BPTT)",
    "name": "이름",
    "rnn": "스칼라 RNN",
    "lstm": "유닛이 하나인 LSTM",
    "given": "주어진 값과 손실은 다음과 같습니다.",
    "rnn task": "순전파, 역전파의 순서로 빈칸을 채우세요. 소수점 아래 셋째 자리까지 반올림하세요.",
    "lstm task": "시점 1의 빈칸을 채우세요. 소수점 아래 셋째 자리까지 반올림하세요.",
}

PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2cm]{geometry}
\usepackage{amsmath, graphicx}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5em}
\sloppy
"""
KOREAN_FONT = r"""\usepackage{fontspec}
\setmainfont{NanumGothic}  % or Malgun Gothic on Windows, and Apple SD Gothic Neo on macOS
\setmathrm{lmroman10-regular.otf}
"""


def rnn_loss(given):
    w_xh = mg.tensor(given["w_xh"], requires_grad=True)
    w_hh = mg.tensor(given["w_hh"], requires_grad=True)
    h = mg.tensor(given["h_0"])
    for x in mg.tensor(given["x"]):
        h = mg.tanh(w_xh * x + w_hh * h)
    return 0.5 * (h - 1) ** 2


def lstm_loss(given):
    w_f, w_i, w_g, w_o = (mg.tensor(value, requires_grad=True) for value in given["w"])
    u_f, u_i, u_g, u_o = (mg.tensor(value, requires_grad=True) for value in given["u"])
    h, c = mg.tensor(given["h_0"]), mg.tensor(given["c_0"])
    for x in mg.tensor(given["x"]):
        f = mg.sigmoid(w_f * x + u_f * h)
        i = mg.sigmoid(w_i * x + u_i * h)
        g = mg.tanh(w_g * x + u_g * h)
        o = mg.sigmoid(w_o * x + u_o * h)
        c = f * c + i * g
        h = o * mg.tanh(c)
    return 0.5 * (h - 1) ** 2


def statement(given):
    """The weights on one line, and the other given numbers and the loss on the next."""
    symbols = {"w_xh": "w_{xh}", "w_hh": "w_{hh}", "w": "(w_f, w_i, w_g, w_o)", "u": "(u_f, u_i, u_g, u_o)"}
    numbers = []
    for name, value in given.items():
        shown = f"({', '.join(f'{item:g}' for item in value)})" if isinstance(value, tuple) else f"{value:g}"
        numbers.append(f"{symbols.get(name, name)} = {shown}")
    loss = rf"L = \tfrac12 (h_{{{len(given['x'])}}} - 1)^2"
    weights, others = r", \quad ".join(numbers[:2]), r", \quad ".join([*numbers[2:], loss])
    return rf"\begin{{gather*}} {weights} \\ {others} \end{{gather*}}"


class Sheet:
    """One LaTeX file, and its pictures."""

    def __init__(self, name, folder, language):
        self.name, self.folder, self.language = name, folder, language
        self.words = KOREAN if language == "ko" else ENGLISH
        self.parts = [rf"{{\LARGE\bfseries {self.words[name]}\par}}"]

    def problem(self, model, loss, given):
        """Start a section with the model's equations and the given numbers."""
        unrolled = mg.unroll(loss, language=self.language)
        self.add(rf"\section{{{self.words[model]}}}", unrolled.equations().latex, self.words["given"], statement(given))
        return unrolled

    def picture(self, model, loss, height, **options):
        """`height` is the largest part of a page that it may take."""
        file = f"{self.name}-{model}.pdf"
        mg.draw(loss, language=self.language, **options).save(self.folder / file)
        size = rf"width=\linewidth, height={height}\textheight, keepaspectratio"
        self.add(rf"\begin{{center}}\includegraphics[{size}]{{{file}}}\end{{center}}")

    def add(self, *latex):
        self.parts += latex

    def save(self):
        preamble = PREAMBLE + (KOREAN_FONT if self.language == "ko" else "")
        body = "\n".join(self.parts)
        (self.folder / f"{self.name}.tex").write_text(
            f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n", "utf-8"
        )


def write_handout(sheet):
    loss = rnn_loss(LECTURE_RNN)
    rnn = sheet.problem("rnn", loss, LECTURE_RNN)
    sheet.picture("rnn", loss, 0.33, jacobians=True, weights="w_hh")
    sheet.add(rnn.derivation("w_hh").latex)

    loss = lstm_loss(LECTURE_LSTM)
    lstm = sheet.problem("lstm", loss, LECTURE_LSTM)
    sheet.add(lstm.equations(step=0).latex)
    sheet.picture("lstm", loss, 0.4, detail="gate", jacobians=True, weights=False)
    sheet.add(lstm.derivation("w_f").latex)
    sheet.save()


def write_exercises(sheet, is_key):
    """The key is the same sheet without `blank`."""
    if not is_key:
        sheet.add(rf"\bigskip {sheet.words['name']}: \rule{{6cm}}{{0.4pt}}")

    loss, blank = rnn_loss(EXERCISE_RNN), None if is_key else "both"
    rnn = sheet.problem("rnn", loss, EXERCISE_RNN)
    sheet.add(sheet.words["rnn task"])
    sheet.picture("rnn", loss, 0.33, jacobians=True, weights="w_hh", blank=blank)
    sheet.add(rnn.derivation("w_hh", blank=blank).latex)

    loss = lstm_loss(EXERCISE_LSTM)
    lstm = sheet.problem("lstm", loss, EXERCISE_LSTM)
    sheet.add(sheet.words["lstm task"])
    height, blank = (0.3, None) if is_key else (0.5, "values")  # handwriting needs room
    sheet.picture("lstm", loss, height, detail="gate", steps=[0], grads=False, blank=blank)
    if is_key:
        sheet.add(lstm.equations(step=0).latex)
    sheet.save()


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Write a lecture's handout, exercise sheet and key.")
    parser.add_argument("--language", choices=["en", "ko"], default="en", help="of the sheets (en)")
    parser.add_argument("--out", type=Path, default=Path("out", "handout"), help="folder for the files (%(default)s)")
    args = parser.parse_args(arguments)
    args.out.mkdir(parents=True, exist_ok=True)

    write_handout(Sheet("handout", args.out, args.language))
    write_exercises(Sheet("exercises", args.out, args.language), is_key=False)
    write_exercises(Sheet("key", args.out, args.language), is_key=True)
    print(f"In the folder {args.out}, run:")
    for name in ("handout", "exercises", "key"):
        print(f"  {'xelatex' if args.language == 'ko' else 'pdflatex'} {name}.tex")


if __name__ == "__main__":
    main()
