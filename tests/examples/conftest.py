"""Two ways to run a tutorial: for its numbers, and as a learner runs a notebook."""

import re
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import minigrad as mg
from tests.examples.cells import EXAMPLES, cells_of, script_of, sources_of


@pytest.fixture
def command_line(tmp_path, monkeypatch):
    """Sets the options of the next tutorial, after --quick and a folder for its pictures."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def command_line(*arguments):
        monkeypatch.setattr(sys, "argv", ["tutorial", "--quick", "--out", str(tmp_path), *map(str, arguments)])

    yield command_line
    plt.close("all")


@pytest.fixture
def notebook(command_line, monkeypatch):
    """Runs a tutorial with one edit and saves no picture. Stops once it has the variable `until`, and returns all."""

    def notebook(number, *arguments, edit=("", ""), until=None):
        command_line(*arguments)
        cells = sources_of(script_of(number)).values()
        assert any(edit[0] in cell for cell in cells)
        names = {}
        with monkeypatch.context() as patch:
            patch.setattr("helpers.lesson.show", lambda *_: None)
            for cell in cells:
                if until not in names:
                    exec(cell.replace(*edit), names)
        return names

    return notebook


def plain(value):
    """The numbers and words in a value, in a form that can be compared."""
    if isinstance(value, str | int | float | np.number):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, mg.Tensor):
        return value.detach().numpy().tobytes(), plain(value.grad) if value.is_leaf else None
    if isinstance(value, mg.nn.Module):
        return plain(list(value.parameters()))
    if isinstance(value, np.ndarray):
        return plain(value.tolist()) if value.dtype == object else value.tobytes()
    return None


@pytest.fixture
def every_cell_twice(command_line, tmp_path, monkeypatch, capsys):
    """Runs a script as a learner runs a notebook. A cell's second run must print, draw and leave what its first did."""
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    monkeypatch.setitem(matplotlib.rcParams, "svg.hashsalt", "the same ids in every figure")

    def outcome(cell, names):
        exec(cell, names)
        timed = {"times", "ratio"}  # tutorial 5 reads the clock
        return {
            "printed": re.sub(r"[\d.]+ × its time.*", "", capsys.readouterr().out),
            "pictures": {path.name: path.read_bytes() for path in tmp_path.glob("*.svg")},
            "random state": plain(mg.get_rng_state()),
            **{name: plain(value) for name, value in names.items() if name[0] != "_" and name not in timed},
        }

    def every_cell_twice(number, *arguments):
        command_line(*arguments)
        names = {"__name__": "__main__"}
        for line, cell in cells_of(script_of(number)).items():
            first = outcome(cell, names)
            second = outcome(cell, names)
            assert [key for key in first if first[key] != second[key]] == [], f"the cell at line {line}"
        return names

    return every_cell_twice
