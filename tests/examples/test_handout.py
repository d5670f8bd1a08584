"""The handout has the course's numbers, the key has the answers, the exercise sheet has none, and all three compile."""

import math
import re
import shutil

import pytest

from examples import handout
from tests import processes

SHEETS = ("handout", "exercises", "key")


@pytest.fixture(scope="module", params=["en", "ko"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets") / request.param
    handout.main(["--language", request.param, "--out", str(folder)])
    return folder


def numbers_in(text):
    return set(re.findall(r"\d+\.\d+", text))


def body_of(folder, sheet):
    return (folder / f"{sheet}.tex").read_text("utf-8").partition(r"\begin{document}")[2]


def answers():
    """Of the exercises, without their signs."""
    w_xh, w_hh, h_0, xs = handout.EXERCISE_RNN.values()
    hs = [h_0]
    for x in xs:
        hs.append(math.tanh(w_xh * x + w_hh * hs[-1]))
    found, dh, total = hs[1:], hs[-1] - 1, 0
    for t in range(len(xs), 0, -1):
        found.append(dh)
        total += dh * (1 - hs[t] ** 2) * hs[t - 1]
        dh *= (1 - hs[t] ** 2) * w_hh

    ws, us, h_0, c_0, xs = handout.EXERCISE_LSTM.values()
    a_f, a_i, a_g, a_o = (w * xs[0] + u * h_0 for w, u in zip(ws, us, strict=True))
    f, i, o = (1 / (1 + math.exp(-a)) for a in (a_f, a_i, a_o))
    c = f * c_0 + i * math.tanh(a_g)
    return {f"{abs(number):.3f}" for number in (*found, total, f, i, o, c, o * math.tanh(c))}


def test_the_handout_has_the_numbers_of_the_course(folder):
    rnn = {"0.462", "0.354", "0.654", "0.111", "0.158", "0.346", "0.700", "0.457", "0.320", "0.064", "0.070", "0.134"}
    assert rnn | {"0.881", "0.731", "0.760", "0.468"} <= numbers_in(body_of(folder, "handout"))


def test_only_the_key_has_the_answers(folder):
    assert answers() <= numbers_in(body_of(folder, "key"))
    assert not answers() & numbers_in(body_of(folder, "exercises"))


def test_a_korean_sheet_has_no_english_sentence(folder):
    for sheet in SHEETS:
        has_english = re.search(r"\b(the|of|step)\b", body_of(folder, sheet), re.I) is not None
        assert has_english == (folder.name == "en")


def test_the_sheets_compile_and_the_exercises_show_only_given_numbers(folder):
    program = "xelatex" if folder.name == "ko" else "pdflatex"
    if not (shutil.which(program) and shutil.which("pdftotext")):
        pytest.skip(f"needs {program} and pdftotext")

    def run(*command):
        result = processes.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
        assert result.returncode == 0, result.stdout[-2000:]
        return result.stdout

    for sheet in SHEETS:
        run(program, "-interaction=nonstopmode", "-halt-on-error", f"{sheet}.tex")
        assert not re.findall("Overfull|Missing character", (folder / f"{sheet}.log").read_text("utf-8", "replace"))
    given = numbers_in(f"{handout.EXERCISE_RNN} {handout.EXERCISE_LSTM}")
    assert numbers_in(run("pdftotext", "exercises.pdf", "-")) <= given  # this includes the pictures' text
    assert numbers_in(run("pdftotext", "key-rnn.pdf", "-")) & answers()
