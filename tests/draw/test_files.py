import errno
import os
import subprocess
import sys
from pathlib import Path

import graphviz
import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw import picture
from minigrad.draw.options import Options
from minigrad.draw.pipeline import picture_of
from minigrad.timeline.model import Timeline
from tests.draw.reading import texts
from tools import gallery

AWKWARD = ["기울기", "<eos>", "a:b", "dir\\", "a|{b", "\\N", "a\\nb", "<bos> <eos>", "a&lt;b", '"q"', "]>", "<B>x</B>"]


@pytest.fixture
def loss():
    return nn.LSTM(3, 4)(mg.randn(4, 1, 3))[0].sum()


@pytest.mark.parametrize("path", ["", None], ids=["bundled", "system"])
def test_names_labels_and_title_appear_as_typed(path, monkeypatch):
    if path is not None:
        monkeypatch.setenv("PATH", path)
    total = sum(mg.tensor(1.0, requires_grad=True, name=name) for name in AWKWARD)
    assert set(AWKWARD) <= set(texts(mg.draw(total, detail="op")))
    output, _ = nn.RNN(1, 2)(mg.randn(len(AWKWARD), 1))
    shown = texts(mg.draw(output.sum(), labels=AWKWARD, steps=slice(None), title="<title> & \\G"))
    assert {*AWKWARD, "<title> & \\G"} <= set(shown)


def test_invisible_labels_are_spelled_out():
    assert {"\\n", "\\x00"} <= set(texts(mg.draw(nn.RNN(1, 2)(mg.randn(3, 1))[0].sum(), labels=["\n", "\0", ""])))


@pytest.mark.parametrize("path", ["", None], ids=["bundled", "system"])
@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph"), ("가.html", b"<!doctype")],
)
def test_each_suffix_gives_its_format(name, start, path, loss, tmp_path, monkeypatch):
    if path is not None:
        monkeypatch.setenv("PATH", path)
    assert mg.draw(loss).save(str(tmp_path / name)) == tmp_path / name
    assert (tmp_path / name).read_bytes().startswith(start)


def test_restyled_graph_is_what_gets_saved(loss, tmp_path):
    drawing = mg.draw(loss)
    assert isinstance(drawing.graph, graphviz.Digraph)
    drawing.graph.graph_attr["bgcolor"] = "#123456"
    assert "#123456" in drawing.save(tmp_path / "a.svg").read_text("utf-8")


def test_without_any_graphviz_the_error_says_what_to_install_and_dot_still_saves(loss, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libX11.so.6: cannot open shared object file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    drawing = mg.draw(loss, detail="op")
    with pytest.raises(RuntimeError, match=r"libX11.*apt install graphviz"):
        drawing.save(tmp_path / "a.svg")
    assert not (tmp_path / "a.svg").exists()
    assert "concat" in drawing.save(tmp_path / "a.dot").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda loss: mg.draw(loss).save("a.jpg"), ValueError, r"must end in one of \.svg"),
        (lambda loss: mg.draw(loss).save("no/such/a.svg"), FileNotFoundError, "there is no folder"),
        (lambda loss: mg.draw(loss.detach()), ValueError, "no history"),
        (lambda _: mg.draw([]), ValueError, "nothing to draw"),
        (lambda loss: mg.draw(loss.item()), TypeError, "float"),
        (lambda loss: mg.draw(loss, detail="ops"), ValueError, '"cell", "gate" or "op"'),
        (lambda loss: mg.draw(loss, steps=3), TypeError, r"range\(3\)"),
        (lambda loss: mg.draw(loss, steps=[4]), ValueError, "from 0 to 3"),
        (lambda loss: mg.draw(loss, steps=[]), ValueError, "none of the 4 steps"),
        (lambda loss: mg.draw(loss, labels=["a"]), ValueError, "1 labels for 4 steps"),
        (lambda loss: mg.draw(loss * mg.ones(2), grads=True), ValueError, r"\.sum\(\)"),
        (lambda _: mg.draw(mg.ones(1, requires_grad=True) * 2, steps=[0]), ValueError, "no time steps"),
    ],
)
def test_bad_request_names_its_cause(call, error, message, loss):
    with pytest.raises(error, match=message):
        call(loss)


def test_too_many_nodes_are_refused_and_the_default_folds_them():
    loss = nn.LSTM(1, 2)(mg.randn(700, 1))[0].sum()
    with pytest.raises(ValueError, match=r"10,000 nodes.*detail=.*steps="):
        mg.draw(loss, detail="op", steps=slice(None))
    assert "t = 700" in texts(mg.draw(loss, detail="op"))


def test_deep_graph_without_time_needs_no_recursion():
    x = mg.tensor(0.5, requires_grad=True)
    for _ in range(sys.getrecursionlimit() + 100):
        x = x.sin()
    picture = picture_of(Timeline(x, "draw").of_rows([]), Options(detail="op"))
    assert picture.graph.source.count(">sin<") == sys.getrecursionlimit() + 100


def test_gallery_page_is_up_to_date():
    docs = Path(__file__).parents[2] / "docs"
    assert (docs / "gallery.md").read_text("utf-8") == gallery.page()
    assert all((docs / "pictures" / f"{name}.svg").exists() for name in gallery.ENTRIES)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for dot is a shell script")
@pytest.mark.parametrize("script", ["#!/bin/sh\necho broken >&2; exit 1", "#!/bin/sh\n", "#!/no/such/shell\n"])
def test_dot_that_fails_gives_way_to_the_bundled_graphviz(script, loss, tmp_path, monkeypatch):
    (tmp_path / "dot").write_text(script, "utf-8")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "t = 4" in mg.draw(loss).save(tmp_path / "a.svg").read_text("utf-8")


def test_svg_with_windows_line_ends_loses_its_tooltips_too(loss, monkeypatch):
    drawing, run = mg.draw(loss), picture.run_graphviz
    clean = drawing._repr_mimebundle_()[0]["image/svg+xml"]
    monkeypatch.setattr(picture, "run_graphviz", lambda *arguments: run(*arguments).replace(b"\n", b"\r\n"))
    assert drawing._repr_mimebundle_()[0]["image/svg+xml"] == clean
    assert "<title>" not in clean


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
def test_without_processes_dot_saves_and_the_rest_say_why_not(detail, loss, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOTSUP, "emscripten does not support processes.")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    drawing = mg.draw(loss, detail=detail)
    assert "t = 4" in drawing.save(tmp_path / "a.dot").read_text("utf-8")
    for name in ("a.svg", "a.html"):
        with pytest.raises(RuntimeError, match=r"does not support processes.*\.dot"):
            drawing.save(tmp_path / name)


def test_picture_is_the_same_with_32_bit_default_integers(loss, monkeypatch):
    expected, arange = mg.draw(loss).source, np.arange
    monkeypatch.setattr(np, "arange", lambda *bounds, dtype=np.int32: arange(*bounds, dtype=dtype))
    assert mg.draw(loss).source == expected
