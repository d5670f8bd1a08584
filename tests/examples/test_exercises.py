"""The exercises that give code or promise an outcome, done as a learner would: edit, run the cells, type the rest."""

import sys
from types import SimpleNamespace

import numpy as np
from pytest import approx

from tests.examples.cells import code_in


def test_a_second_backward_doubles_the_gradient(notebook):
    names = notebook(1)
    again, gradient = code_in(1, 1)
    exec(again, names)
    assert eval(gradient, names).item() == approx(2 * names["by_hand"])


def test_the_reverse_direction_ends_at_the_first_step(notebook):
    names = notebook(2)
    exec(max(code_in(2, 3), key=len), names)
    assert names["output"][:, 0, 5:].tolist() == names["h_n"][-1].tolist()


def test_a_larger_weight_strengthens_the_first_link_and_weakens_the_product(notebook):
    before = notebook(3, until="many_to_one")["many_to_one"]
    after = notebook(3, edit=("tensor(0.8,", "tensor(2.0,"), until="many_to_one")["many_to_one"]
    assert after.jacobian("h", 1, 0) > before.jacobian("h", 1, 0)
    assert after.jacobian("h", 2, 0) < before.jacobian("h", 2, 0)


def test_a_right_answer_from_paper_is_accepted_and_the_next_sheet_is_blank(notebook):
    names = notebook(3, edit=("[-0.375, -0.469, -0.586]", "[-0.217, -0.389, -0.586]"), until="marked")
    assert names["marked"]
    sheet, _, many_to_many = code_in(3, 1)
    assert "0.586" not in str(eval(sheet, names))
    assert "−0.395" in str(eval(many_to_many, names))


def test_a_notebook_shows_the_page_and_saves_none(notebook, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=shown.append))
    notebook(3, edit=("if IN_NOTEBOOK:", "if True:"))
    assert ["<iframe" in page._repr_html_() for page in shown] == [True]
    assert not list(tmp_path.glob("*.html"))


def test_clipping_each_element_turns_the_gradient(notebook):
    edit = ("nn.utils.clip_grad_norm_(wild.parameters(), max_norm=1.0)", *code_in(4, 3))
    assert notebook(4, edit=edit, until="cosine")["cosine"] < 0.9


def test_a_bias_opens_the_forget_gate(notebook):
    names = notebook(5)
    make, unroll, gate, norms, add_bias = code_in(5, 1)
    exec(f"{make}\n{unroll}", names)
    assert np.mean(eval(gate, names)) == approx(0.5, abs=0.15)
    assert eval(norms, names)[0] < 1e-4
    exec(f"{add_bias}\n{unroll}", names)
    assert np.mean(eval(gate, names)) > 0.9
    assert eval(norms, names)[0] > 0.01


def test_the_contest_takes_a_fifth_cell(notebook):
    edit = ('"LSTM": 0.01}', '"LSTM": 0.01, "Mine": 0.01}\nnn = type("nn", (), {**vars(nn), "Mine": nn.GRU})')
    assert ("adding", "Mine", 30) in notebook(6, "--updates", "1", edit=edit, until="errors")["errors"]


def test_the_window_can_change_between_two_trainings(notebook):
    names = notebook(7, until="held_out_loss")
    names["WINDOW"] = 4
    last_five = names["train"][-5:]
    assert names["loss_on"](names["model"], last_five, [0]).item() > 0
    assert names["held_out_loss"](names["model"]) == approx(np.log(len(names["characters"])), abs=0.3)
