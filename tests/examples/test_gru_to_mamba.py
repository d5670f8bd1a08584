"""Tutorial 15: its recipes, what it says of them, and its exercises."""

from types import SimpleNamespace

import pytest
from pytest import approx

import minigrad as mg
from tests.examples.cells import code_in


def test_the_recipes_pass_their_checks_and_only_attention_is_blind_to_order(notebook):
    no_experiments = ("for task in TASKS for name in LAYERS]", "for task in [] for name in LAYERS]")
    lesson = SimpleNamespace(**notebook(15, edit=no_experiments, until="run"))
    assert [(gap < 1e-12, agree) for gap, agree in lesson.checks.values()] == [(True, True)] * 3

    def error(task, name, updates):
        lesson.args.updates = updates
        return lesson.run(task, name, lesson.args.seed)[-1]

    # When a curve drops depends on the seed. A run stops as soon as it has, so a large budget costs little.
    assert max(error("adding", name, 1000) for name in lesson.LAYERS) < 0.05
    assert error("order", "state space", 2000) < 0.05
    assert error("order", "linear attention", 150) > 0.12

    xs = mg.randn(6, 2, 3)
    for name, recipe in lesson.LAYERS.items():
        layer = recipe(3)
        last, after_shuffle = (layer(x)[-1].flatten().tolist() for x in (xs, xs[[4, 2, 0, 3, 1, 5]]))
        assert (last == approx(after_shuffle, abs=1e-5)) == (name == "linear attention")


def test_only_the_written_out_sum_catches_a_wrong_formula(notebook):
    _, wrong, right, *_ = code_in(15, 1)
    gap, agree = notebook(15, edit=(right, wrong), until="LinearAttention")["checks"]["minimal GRU"]
    assert agree and gap > 0.1


def test_only_gradcheck_catches_a_cut(notebook, capsys):
    *_, wrong, right = code_in(15, 1)
    with pytest.raises(RuntimeError, match="wrong gradient"):
        notebook(15, "--updates", "1", edit=(right, wrong))
    assert float(capsys.readouterr().out.split()[-1]) < 1e-12
