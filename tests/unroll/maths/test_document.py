"""Maths as text, LaTeX and Markdown."""

import io
import re
import shutil

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.unroll.maths.document import Document, Heading, Line, Sentence
from minigrad.unroll.maths.notation import Number, Product, Sum, Symbol
from tests import processes
from tests.unroll.maths.evaluating import evaluate, lines_of

HOSTILE = ["}\\input{x}%$_#<b>", "a^b~`*|\"'&[x](y)\n\\end{document}", "_", "x′"]
needs_latex = pytest.mark.skipif(
    not all(map(shutil.which, ["pdflatex", "xelatex", "pdftotext"])), reason="needs LaTeX and pdftotext"
)


def named(name):
    w, h = mg.tensor(0.5, requires_grad=True).named(name + "w"), mg.tensor(1.0)
    for _ in range(3):
        h = mg.tanh(w * h).named(name)
    return mg.unroll(h)


def compiled(document, program, folder):
    """The text of the pages. No line may leave its page, and no character may be missing."""
    document.save(folder / "maths.tex")
    command = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "maths.tex"]
    result = processes.run(command, cwd=folder, capture_output=True)
    log = (folder / "maths.log").read_text(errors="replace")
    assert result.returncode == 0, log
    assert "Overfull \\hbox" not in log
    assert "Missing character" not in log
    return processes.output(["pdftotext", "maths.pdf", "-"], cwd=folder, encoding="utf-8").replace(" ", "")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.5"),
        (0.69990, "0.700"),
        (-0.0639, "−0.064"),
        (0.0625, "0.063"),
        (100.0, "100"),
        (9.537e-7, "9.54×10⁻⁷"),
        (9.9999e-7, "1.00×10⁻⁶"),
        (123456789.0, "1.23×10⁸"),
        (-0.0, "0"),
    ],
)
def test_numbers_are_rounded_as_on_paper(value, text):
    assert Number(value).text == text


def test_a_broken_line_keeps_its_value():
    terms = tuple(Product((Number(k), Sum((Number(-0.5), Number(k))))) for k in range(30))
    document = Document([Line((Symbol("s"), Sum(terms)))])
    assert max(map(len, str(document).splitlines())) <= 100
    assert evaluate(lines_of(document)[0][1]) == sum(k * (k - 0.5) for k in range(30))


def test_the_latex_says_what_the_text_says():
    document = mg.unroll(nn.LSTM(1, 1)(mg.randn(3, 1))[0]).equations(1, digits=4)
    rows = document.latex.split("With the numbers:")[1].split("align*}")[1].removesuffix("\\end{")
    for latex, text in [(r"\\operatorname\{(\w+)\}", r"\1"), (r"\\sigma ", "σ"), (r"\\cdot", "·"), ("-", "−")]:
        rows = re.sub(latex, text, rows)
    rows = re.sub(r"\\\\\n&(\\qquad \{\})?|&|\\,", " ", rows)
    for row, sides in zip(rows.split("\\\\"), lines_of(document)[6:], strict=True):
        assert [evaluate(side) for side in row.split("=")[1:]] == [evaluate(side) for side in sides[1:]]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp949"])
def test_any_console_can_print_it(encoding, monkeypatch):
    document = mg.unroll(nn.GRU(2, 2)(mg.randn(3, 2))[0]).equations()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    text = str(document).encode(encoding).decode(encoding)
    assert "h_{t-1}" in text
    assert "\\" not in text


@pytest.mark.parametrize("name", HOSTILE)
def test_names_make_no_tag_link_or_formula_in_markdown(name, tmp_path):
    document = Document(
        [Sentence("{name} and {symbol}", {"name": name, "symbol": Symbol(name)}), *named(name).equations().blocks]
    )
    document.save(tmp_path / "maths.md")
    markdown = (tmp_path / "maths.md").read_text("utf-8")
    assert markdown == document._repr_markdown_()
    assert not re.search(r"<b|(?<!\\)\]\(|(?<!\\)\\input", markdown)
    assert len(re.findall(r"(?<!\\)\$", markdown)) == 6


def test_only_tex_and_md_are_saved(tmp_path):
    with pytest.raises(ValueError, match=r"\.tex or \.md"):
        named("h").equations().save(tmp_path / "maths.pdf")


@needs_latex
def test_pdflatex_compiles_long_lines_and_hostile_names(tmp_path):
    mg.manual_seed(0)
    blocks = []
    for layer in (nn.LSTM(2, 2, 2, bidirectional=True), nn.GRU(4, 4), nn.LSTM(3, 1)):
        u = mg.unroll(layer(mg.randn(3, 2, layer.input_size))[0])
        blocks += u.equations().blocks + u.equations(1).blocks + u.equations(1, digits=6).blocks
    for name in HOSTILE:
        blocks += [Heading("{name}", {"name": name}), *named(name).equations(1).blocks]
    assert compiled(Document(blocks), "pdflatex", tmp_path).count("input{x}%$") >= 3


@needs_latex
def test_xelatex_compiles_korean(tmp_path):
    assert "상태" in compiled(named("é상태").equations(1, language="ko"), "xelatex", tmp_path)
