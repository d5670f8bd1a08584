import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import minigrad
from tests import processes
from tools import whole_programs


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_every_contestant_runs_and_agrees():
    for peer in ("torch", "jax", "autograd"):
        pytest.importorskip(peer)
    script = Path(__file__).parents[2] / "tools" / "benchmark.py"
    names = ["NumPy", "eager", "PyTorch", "PyTorch loop", "JAX", "autograd"]  # tests/scan checks the C back end
    command = [sys.executable, script, "layers", "--sizes", "tiny", "--seconds", "0", "--only", *names]
    tables = processes.output(command, timeout=300)
    assert [tables.count(f"| {name}, ms | ") for name in names] == [3] * 6


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_a_mechanism_is_timed_and_every_switch_names_something_that_exists():
    tools = Path(__file__).parents[2] / "tools"
    options = ["--seconds", "0", "--programs", "sampling", "--only", "single steps in NumPy"]
    table = processes.output([sys.executable, tools / "benchmark.py", "mechanisms", *options])
    assert "| single steps in NumPy | sampling " in table
    code = "import mechanisms as m; print(len([m.turn_off(name) for name in m.SWITCHES]) > 0)"
    assert processes.output([sys.executable, "-c", code], cwd=tools) == "True\n"


@pytest.mark.parametrize("name", [*whole_programs.PROGRAMS, *whole_programs.RESEARCH_CELLS])
def test_every_program_gives_pytorchs_numbers(name):
    cell = partial(whole_programs.research_cell, name=name, size=(3, 7, 4, 8))
    ours, theirs = (whole_programs.PROGRAMS.get(name, cell)(L)() for L in (minigrad, pytest.importorskip("torch")))
    for mine, right in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.asarray(mine), np.asarray(right), rtol=1e-3, atol=1e-5)
