"""The playground's Python, run natively."""

import base64
import gzip
import json
import re
import sys
import warnings
import xml.etree.ElementTree as ElementTree

import pytest

import minigrad as mg
from minigrad.draw import render
from minigrad.engine import Node
from minigrad.timeline.given import LATEST
from minigrad.timeline.model import Timeline
from tests.playground.native import playground, run, texts, view

RNN = """\
import minigrad as mg
w_xh, w_hh = mg.tensor(0.5, requires_grad=True), mg.tensor(0.8, requires_grad=True)
h = mg.tensor(0.0)
for x in mg.tensor([1.0, 0.0, 1.0]):
    h = mg.tanh(w_xh * x + w_hh * h)
loss = 0.5 * (h - 1) ** 2
"""
RANDOM = """\
import os, random, sys, numpy as np, minigrad as mg
w = mg.randn(2, requires_grad=True)
loss = (w * random.random() * np.random.rand()).sum()
mg.nn.RNN(1, 1)(mg.zeros(8, 1, 1))
print(w, w.dtype, np.ones(1) / 3, mg.last_scan().backend, np.geterr(), sys.getrecursionlimit(), os.listdir())
"""
TRAINING = """\
import torch
rnn = torch.nn.GRU(3, 4)
optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)
for _ in range(3):
    cost = (rnn(torch.randn(4, 2, 3))[0] - 1).square().mean()
    cost.backward()
    optimizer.step()
"""


def unpacked(answer):
    """A view as text. The page's data is compressed."""
    if "html" not in answer:
        return str(answer)
    return gzip.decompress(base64.b64decode(answer["html"].partition(":")[2])).decode()


def test_the_variable_loss_is_drawn_in_the_users_names():
    result = run(RNN)
    assert (result["error"], result["note"], result["output"]) == (None, "", "")
    assert {"L = 0.05972", "∇ −0.111", "∂L/∂whh"} <= set(texts(result))
    assert any(span[0] == 5 for box in result["boxes"] for span in box["spans"])


def test_the_last_backward_outranks_the_variable_loss():
    assert "∇ 0.32" in texts(run(RNN + "loss.backward(retain_graph=True)\nh.backward()"))  # ∂h₃/∂h₁


@pytest.mark.parametrize("draw", ["mg.draw", "from minigrad import draw; draw", "import torch; torch.draw"])
def test_the_users_own_drawing_outranks_both(draw):
    result = run(RNN + f"{draw}(loss, title='Mine', scale=(1e-9, 1e-5)).save('mine.svg')\nh.backward()")
    assert {"Mine", "L = 0.05972", "1e−9"} <= set(texts(result))


def test_draw_with_no_tensor_shows_the_last_backward():
    assert {"Mine", "∇ 0.32"} <= set(texts(run(RNN + "h.backward()\nmg.draw(title='Mine')")))


@pytest.mark.parametrize("ending", ["", "loss = loss * 1e-9", "loss = loss * 1e9; mg.draw(loss, title='Mine')"])
def test_the_colour_scale_is_fixed(ending):
    assert {"1e−4", "0.01", "100"} <= set(texts(run(RNN + ending)))


def test_torch_is_minigrad_only_while_the_code_runs():
    before = sys.modules.get("torch"), sys.modules["__main__"], list(sys.meta_path), mg.draw, mg.Tensor.backward
    assert (
        run("import torch.nn as nn, minigrad; print(nn.GRU is minigrad.nn.GRU, __name__)")["output"]
        == "True __main__\n"
    )
    assert before == (sys.modules.get("torch"), sys.modules["__main__"], sys.meta_path, mg.draw, mg.Tensor.backward)


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("", "variable named loss"),
        (RNN + "loss = loss.item()", "loss is of type float"),
        (RNN + "loss = loss.detach()", "requires_grad=True"),
        ("import torch\nloss = torch.ones(1, requires_grad=True)\nfor _ in range(1001): loss = -loss", "1,001 ops"),
    ],
    ids=["no loss", "a number", "no graph", "too large"],
)
def test_with_nothing_to_draw_a_note_says_what_to_write(code, note, monkeypatch):
    monkeypatch.setattr(playground.program, "_MOST_OPS", 1000)
    result = run(code)
    assert (result["svg"], result["error"]) == (None, None)
    assert note in result["note"]
    assert re.search("[가-힣]", run(code, "ko")["note"])


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("x = 1\ny = (", 2, "SyntaxError: '(' was never closed"),
        ("if 1:\nx = 1", 2, "IndentationError"),
        ("x = 1\nreturn", 2, "'return' outside function"),
        ("x = 1\neval('1 +')", 2, "SyntaxError"),
        ("x = '\0'", None, "null bytes"),
        ("hidden = 1\nhiden", 2, "Did you mean: 'hidden'?" if sys.version_info >= (3, 12) else "NameError"),
        ("import torch\ndef f():\n    return torch.ones(2, 3) @ torch.ones(2, 3)\nf()", 3, "(2, 3)"),
        ("import sys\nsys.exit(3)", 2, "exit(3)"),
        ("\nx = input('name? ')", 2, "input() does not work"),
        ("\nimport no_such_package.part", 2, "no_such_package is not available"),
        ("\nimport torchvision", 2, "needs the real PyTorch"),
        ("import numpy\nnumpy.zeros(2**58)", 2, "MemoryError: There is not enough memory"),
        ("def f():\n    g()\ndef g(): f()\nf()", (2, 3), "RecursionError: The calls are nested too deeply"),
        ("raise KeyboardInterrupt", 1, "KeyboardInterrupt"),
        ("raise ExceptionGroup('two', [KeyError(), OSError()])", 1, "two"),
        ("raise ValueError('a' * 10**6)", 1, "aaa…"),
        ("class Odd(Exception):\n    __str__ = None\nraise Odd", 3, "Odd"),
        (RNN + "mg.draw(loss, detail='all')", 7, "detail must be"),
    ],
)
def test_an_error_has_its_line_a_message_and_only_the_users_frames(code, line, message):
    result = run(code)
    error = result["error"]
    assert result["svg"] is None
    assert error["line"] in (line if isinstance(line, tuple) else [line])
    assert message in error["message"]
    assert set(re.findall(r'File "(.*?)"', error["traceback"])) <= {"playground.py", "<string>"}
    assert len(error["traceback"]) < 5000


def test_a_missing_extra_gets_no_advice_to_run_pip(monkeypatch):
    class Absent:
        def find_spec(self, name, path, target=None):
            if name == "safetensors":
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])
    for name in ("safetensors", "safetensors.numpy"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    message = run(RNN + "mg.save({'w': w_hh}, 'w.safetensors')")["error"]["message"]
    assert re.match(r"safetensors\S* is not available in the playground", message)


def test_output_before_an_error_is_kept():
    assert run("import sys\nprint('∂ 한')\nprint('b', file=sys.stderr)\n1 / 0")["output"] == "∂ 한\nb\n"


def test_long_output_keeps_its_start_and_its_end():
    output = run("for i in range(100_000): print(f'{i:05}')")["output"]
    start, count, end = re.split(r"\n\[([\d,]+) characters are left out\]\n", output)
    assert start.startswith("00000\n") and end.endswith("99999\n")
    assert len(start) + int(count.replace(",", "")) + len(end) == 600_000
    assert len(output) <= 20_000


def test_a_warning_is_shown_once_with_its_line():
    code = RNN + "import numpy\nfor _ in range(9): numpy.mean([])"
    for _ in range(2):
        with warnings.catch_warnings(action="error"):
            result = run(code)
        assert result["svg"]
        assert result["note"].count("Warning at line 8: Mean of empty slice") == 1


@pytest.mark.parametrize(
    "leak",
    [
        "mg.set_grad_enabled(False)",
        "mg.no_grad().__enter__(); 1 / 0",
        "mg.set_default_dtype(mg.float64)",
        "mg.manual_seed(7); np.random.seed(7); random.seed(7)",
        "mg.scan_backend('loop').__enter__()",
        "os.environ['MINIGRAD_SCAN'] = 'loop'",
        "mg.autograd.set_detect_anomaly(True)",
        "mg.set_printoptions(precision=1, linewidth=9); np.set_printoptions(precision=1); np.seterr(all='raise')",
        "(w * 3).sum().backward()",
        "mg.randn = 0",
        "sys.setrecursionlimit(500); sys.stdout = None",
        "mg.save(w, 'w.pt')",
    ],
)
def test_a_run_leaves_nothing_to_the_next(leak):
    before = run(RANDOM)
    assert before["svg"]
    error = run(RANDOM + leak)["error"]
    assert error is None or "ZeroDivisionError" in error["message"]
    assert run(RANDOM) == before
    assert LATEST.loss is None


def test_the_views_share_the_runs_one_timeline(monkeypatch):
    made, make = [], Timeline.__init__
    monkeypatch.setattr(Timeline, "__init__", lambda *arguments: made.append(make(*arguments)))
    run(RNN)
    for name in ("page", "table", "maths", "findings"):
        assert "error" not in view(name)
    assert len(made) == 1


def test_the_views_outlive_a_run_that_fails():
    run(RNN)
    expected = [view(name) for name in ("page", "table", "maths")]
    run(RNN)
    run("\n\nother = (")
    assert [view(name) for name in ("page", "table", "maths")] == expected
    assert "share of w_hh" in expected[1]["text"]
    assert "[5,8,5,36]" in unpacked(expected[0])  # the span of the call of tanh


@pytest.mark.parametrize("name", ["page", "table", "maths", "findings"])
def test_a_view_is_in_the_language_that_is_asked_for(name):
    run(RNN, "en")
    hangul = [len(re.findall(r"[가-힣]|\\u[b-d]", unpacked(view(name, language)))) for language in ("en", "ko")]
    assert hangul[1] > hangul[0] + 20


def test_the_maths_has_the_equations_and_one_weights_derivation():
    run(RNN)
    for name, weight, total in (("maths", "w_hh", "-0.134"), ("maths:w_xh", "w_xh", "-0.285")):
        maths = view(name)
        assert (maths["weights"], maths["weight"]) == (["w_hh", "w_xh"], weight)
        formulas = [block["text"] for block in maths["blocks"] if block["kind"] == "math"]
        assert r"{tanh}(w_{xh}" in formulas[0]
        assert any(f"= {total}" in formula for formula in formulas)
        assert not any("$" in formula for formula in formulas)


def test_findings_in_the_updates_have_the_users_line_and_end_with_their_run():
    run(TRAINING)
    run(TRAINING + "1 / 0")
    (finding,) = view("findings")["findings"]
    assert (finding["kind"], finding["line"]) == ("stale-gradient", 6)
    run(TRAINING + "    optimizer.zero_grad()")
    assert view("findings")["findings"] == []


def test_a_view_that_cannot_be_made_says_why():
    assert run(RNN + "mg.draw(mg.stack([h, h]))")["svg"]
    assert "loss" in view("findings")["error"]
    assert view("maths")["weights"] == []
    assert "the views are" in view("plot")["error"]


@pytest.mark.parametrize("options", ["", "detail='op'", "blank='both'"])
def test_each_label_is_anchored_at_the_centre_of_its_box(options):
    svg = ElementTree.fromstring(run(RNN + f"mg.draw(loss, {options})")["svg"])
    assert "start" not in {text.get("text-anchor") for text in svg.iterfind(".//{*}text")}
    checked = 0
    for node in svg.iterfind(".//{*}g/{*}g"):
        outline = node.find("{*}path")
        for text in node.iterfind("{*}text[@text-anchor='middle']") if outline is not None else ():
            xs = [float(x) for x in re.findall(r"(-?[\d.]+),", outline.get("d"))]
            assert float(text.get("x")) == pytest.approx((min(xs) + max(xs)) / 2, abs=0.6)
            checked += 1
    assert checked >= (1 if "blank" in options else 4)


def test_the_given_graphviz_paints_the_picture(monkeypatch):
    own = render.renderer
    monkeypatch.setattr(render, "renderer", own)
    playground.start(lambda *arguments: own(*arguments).decode().replace("RNN", "Given"))
    assert "Given" in texts(run(RNN))
    assert "cannot write a .png file" in run(RNN + "mg.draw(loss).save('a.png')")["error"]["message"]
    playground.start(lambda *arguments: json.loads(""))
    assert "Graphviz could not make the SVG" in run(RNN)["error"]["message"]


def test_in_a_browser_a_deep_graph_is_freed_node_by_node(monkeypatch):
    assert not hasattr(Node, "__del__")
    depth = deepest = freed = 0

    def measured(node):
        nonlocal depth, deepest, freed
        depth, freed = depth + 1, freed + 1
        deepest = max(deepest, depth)
        playground.browser._free_without_recursion(node)
        depth -= 1

    monkeypatch.setattr(Node, "__del__", measured, raising=False)
    w = mg.tensor(1.0, requires_grad=True)
    h = kept = w * w
    for _ in range(3000):
        h = h * w
    del h
    assert freed >= 3000 and deepest == 2
    kept.backward()
    assert w.grad.item() == 2
