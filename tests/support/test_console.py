"""Printing works in any encoding."""

import contextlib
import io
import sys
from pathlib import Path

import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.support.console import use_stand_ins
from tests import processes


def printed(thing, encoding, prepare=lambda: None):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="\n", write_through=True)
    with contextlib.redirect_stdout(stream):
        prepare()
        print(thing)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(
    ("encoding", "title"), [("utf-8", "‖∂L/∂h‖"), ("cp949", "|∂L/∂h|"), ("cp1252", "|dL/dh|"), ("ascii", "|dL/dh|")]
)
def test_table_has_readable_stand_ins_and_stays_aligned(encoding, title):
    layer = nn.LSTM(3, 4)
    layer.weight_hh_l0.named("σ²")
    lines = printed(mg.unroll(layer(mg.randn(4, 1, 3))[0].sum()), encoding).splitlines()
    assert title in lines[1]
    assert len({len(line) for line in lines[1:6]}) == 1


def test_names_that_the_console_lacks_are_escaped():
    optimizer = optim.SGD([{"params": mg.ones(1, requires_grad=True), "name": "가"}])
    assert r"\uac00" in printed(optimizer, "cp1252")
    assert "가" in printed(optimizer, "cp949")


def test_a_program_may_print_anything():
    assert printed("∂hₜ/∂h₁ ≥ ½ → é 가", "ascii", use_stand_ins) == "dht/dh1 >= 1/2 -> e \\uac00\n"


def test_importing_leaves_standard_output_alone():
    code = "import sys; s = sys.stdout; was = s, s.encoding, s.errors; import minigrad.__main__; "
    code += "assert was == (sys.stdout, s.encoding, s.errors)"
    processes.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
