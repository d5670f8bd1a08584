"""`%load_ext minigrad`, in an IPython shell of its own."""

import json
import os
import re
import sys

import pytest

from tests import processes

TRAIN = """
import gc, weakref
import numpy, torch

w = torch.tensor(0.5, requires_grad=True)
inputs = []

def train(steps, gradient=None):
    h = torch.tensor(1.0)
    inputs.append(weakref.ref(h._freeze()))
    for _ in range(steps):
        h = w * h
    h.backward(gradient)
    h *= 10
    return h.item()
"""
BUILD = "rnn = torch.nn.RNN(2, 3); optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)"
LOOP = """for _ in range(6):
    rnn(torch.randn(4, 2, 2))[0].square().mean().backward()
    optimizer.step()
"""
FIXED = LOOP + "    optimizer.zero_grad()\n"
CELLS = {
    "load": "%load_ext minigrad",
    "too early": "minigrad.draw()",
    "define": TRAIN,
    "table": "train(5); loss = train(3)\nprint(minigrad.unroll().grads('h').tolist())",
    "picture": "source = minigrad.draw(title='mine').source\nprint('t = 3' in source, 't = 4' in source)",
    "float": "minigrad.draw(loss)",
    "gradient": "train(3, torch.tensor(2.0))\nprint(minigrad.unroll().grads('h').tolist())",
    "reload": "%reload_ext minigrad\ntrain(2)\nprint(minigrad.unroll().grads('h').tolist())",
    "alive": "gc.collect()\nprint([array() is not None for array in inputs])",
    "time": "%%time\nh = torch.tensor(1.0)\nfor _ in range(3):\n    h = (w * h).tanh()\nh.backward()",
    "timed names": "print(minigrad.unroll())",
    "stale": f"{BUILD}\n{LOOP}",
    "still stale": LOOP,
    "fixed": FIXED,
    "broken again": LOOP,
    "second model": f"{BUILD}\n{FIXED}{BUILD}\n{LOOP}",
    "huge": "import sys; sys.stderr = sys.stdout\ntorch.nn.RNN(1, 1)(torch.ones(30_000, 1))[0].sum().backward()",
}
SHELL = """
import IPython
shell = IPython.InteractiveShell.instance()
shell.showtraceback = lambda *args, **kwargs: None
for cell in {cells!r}:
    print(shell.run_cell(cell, True).error_in_exec or "", end="<end>")
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    pytest.importorskip("IPython")
    environment = os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython")), "PYTHONUTF8": "1"}
    output = processes.output([sys.executable, "-c", SHELL.format(cells=list(CELLS.values()))], env=environment)
    return dict(zip(CELLS, map(str.strip, output.split("<end>")), strict=False))


def test_no_argument_shows_the_latest_backward_of_a_local_loss_that_changed_afterwards(printed):
    assert printed["table"] == "[0.25, 0.5, 1.0]"
    assert printed["picture"] == "True False"


def test_the_gradient_given_to_backward_counts(printed):
    assert printed["gradient"] == "[0.5, 1.0, 2.0]"


def test_the_extension_can_be_reloaded(printed):
    assert printed["reload"] == "[0.5, 1.0]"


def test_only_the_latest_graph_stays_alive(printed):
    assert printed["alive"] == "[False, False, False, True]"


def test_errors_say_what_to_do(printed):
    assert "no backward() has run" in printed["too early"]
    assert printed["float"].endswith(". minigrad.draw() with no argument shows the latest backward().")


def test_a_timed_cell_keeps_the_names_of_its_weights(printed):
    assert printed["timed names"].splitlines()[1].split() == ["step", "h", "∂L/∂h", "share", "of", "w"]


def test_each_run_of_a_cell_prints_its_findings_once(printed):
    assert re.findall(r"^In\[\d+\](.*)", printed["stale"], re.MULTILINE) == [":3: [stale-gradient]"]
    assert printed["still stale"].count("[stale-gradient]") == 1


def test_a_fixed_cell_is_quiet(printed):
    assert printed["fixed"] == ""
    assert "[stale-gradient]" in printed["broken again"]


def test_a_model_built_later_in_the_cell_is_checked(printed):
    assert ":8: [stale-gradient]" in printed["second model"]


def test_a_huge_graph_is_left_to_the_user(printed):
    assert printed["huge"].endswith("call minigrad.diagnose()")


def test_the_same_cells_work_under_minigrad_run(tmp_path):
    cells = [{"cell_type": "code", "source": CELLS[name]} for name in ("load", "define", "table")]
    notebook = tmp_path / "course.ipynb"
    notebook.write_text(json.dumps({"cells": cells}))
    output = processes.output([sys.executable, "-m", "minigrad", "run", "--out", str(tmp_path), str(notebook)])
    assert output.splitlines()[-1] == "[0.25, 0.5, 1.0]"
