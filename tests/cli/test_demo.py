import html
import math
import random
import re
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from minigrad import optim
from minigrad.cli import demo
from minigrad.cli.arguments import main
from tests import processes

WORDS = ["기울기는", "시간을", "거슬러", "흐른다", "gradients", "flow", "<back>"]
TEXT = "\n".join(" ".join(random.Random(line).choices(WORDS, k=6)) for line in range(100))


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *arguments):
        path = tmp_path / "글 1.txt"
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["demo", str(path), "--out", str(tmp_path / "out"), *arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def no_picture(monkeypatch):
    """For tests of the text and the training. The picture and the page take most of a short run."""
    monkeypatch.setattr(demo, "_draw", lambda *arguments: None)


@pytest.fixture
def texts_read(monkeypatch):
    """The text of each run, which then ends before the slow training. All that follows depends on the text alone."""
    texts = []

    def keep_and_stop(text):
        texts.append(text)
        raise demo.DemoError("enough")

    monkeypatch.setattr(demo, "_encoded", keep_and_stop)
    return texts


@pytest.mark.parametrize("cell", ["rnn", "lstm", "GRU"])
def test_demo_checks_trains_samples_and_draws(cell, run, tmp_path):
    status, out, _ = run(TEXT, "--cell", cell, "--updates", "60")
    ours, bigram = map(float, re.search(r"perplexity: \w+ ([\d.]+), bigram ([\d.]+)", out).groups())
    assert status == 0
    assert "agrees with finite differences" in out
    assert ours < bigram
    assert "시간을" in out
    assert "t = 5" in (tmp_path / "out" / f"{cell.lower()}.svg").read_text("utf-8")
    assert (tmp_path / "out" / f"{cell.lower()}.html").exists()


def test_with_no_file_it_runs_on_pythons_help_and_needs_no_dot(tmp_path):
    command = [sys.executable, "-m", "minigrad", "demo", "--updates", "2"]
    environment = {"PATH": "", "PYTHONIOENCODING": "ascii", "PYTHONPATH": str(Path(__file__).parents[2])}
    result = processes.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
    picture = (tmp_path / "out" / "lstm.svg").read_text("utf-8")
    assert ">cross-entropy<" in html.unescape(picture)  # and not the name of whatever called the demo


def test_text_saved_on_windows_or_macos_gives_the_same(run, texts_read):
    run(TEXT)
    run("\ufeff" + TEXT.replace("\n", "\r\n"))
    run(unicodedata.normalize("NFD", TEXT))
    assert texts_read == [TEXT] * 3


@pytest.mark.parametrize("encoding", ["cp949", "utf-16"])
def test_a_named_encoding_gives_the_same(encoding, run, texts_read):
    run(TEXT.encode(encoding), "--encoding", encoding)
    assert texts_read == [TEXT]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("korean-ish", "not a known encoding"), ("hex", "not a known encoding"), ("utf-16", "not UTF-16.*--encoding")],
)
def test_a_wrong_encoding_gets_one_line(encoding, message, run):
    status, out, error = run(TEXT, "--encoding", encoding)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert re.search(message, error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read .*No such file"),
        (" \n", "is empty"),
        ("hello", "too short: it has 5 characters"),
        (TEXT.encode("cp949"), "not UTF-8.*--encoding"),
        (TEXT.encode("utf-16"), "not UTF-8.*--encoding"),
    ],
    ids=["missing", "empty", "short", "cp949", "utf-16"],
)
def test_bad_file_gets_one_line(content, message, run):
    status, out, error = run(content)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert re.search(message, error)


def test_too_large_a_file_and_a_bad_folder_get_one_line(run, tmp_path, monkeypatch):
    (tmp_path / "out").write_text("in the way")
    assert "cannot make the folder" in run(TEXT)[2]
    monkeypatch.setattr(demo, "MOST_BYTES", 2000)
    assert "larger than" in run(TEXT)[2]


def test_ctrl_c_still_gives_the_sample_and_the_picture(run, tmp_path, monkeypatch):
    calls = iter(range(3))

    def step(optimizer):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(optim.Adam, "step", step)
    status, out, _ = run(TEXT)
    assert status == 0
    assert "stopped after 3 updates" in out
    assert "Sample:" in out
    assert (tmp_path / "out" / "lstm.svg").exists()


def test_noise_is_not_learnt_by_heart(run, no_picture):
    out = run("".join(random.Random(0).choices("abcd", k=1000)), "--cell", "rnn")[1]
    assert "after which it got no better" in out


def test_bigram_is_right_for_texts_whose_answer_is_known():
    cycle, noise = np.arange(9000) % 3, np.random.default_rng(0).integers(5, size=90_000)
    assert demo._bigram_loss(cycle, cycle[:99], 3) == pytest.approx(0, abs=1e-3)
    assert demo._bigram_loss(noise[9000:], noise[:9000], 5) == pytest.approx(math.log(5), abs=2e-3)


def test_rare_characters_share_one_number():
    characters, data = demo._encoded("aa" + "".join(map(chr, range(0xAC00, 0xAC00 + 2000))))
    assert (len(characters), characters[0], data.max(), data[-1]) == (1000, "a", 999, 999)
