"""A picture goes by what a tensor was used for. A name is only a label."""

import re

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.draw.reading import texts, with_role


def scaled_without_time(name):
    scale = nn.Parameter(mg.randn(4)).named(name)
    return (nn.Linear(3, 4)(mg.randn(2, 3)) * scale).sum()


def scaled_in_a_loop(name):
    scale, h = nn.Parameter(mg.randn(4)).named(name), mg.zeros(4)
    for x in mg.randn(3, 4):
        h = mg.tanh(scale * h + x)
    return h.sum()


def state(name):
    w, h = nn.Parameter(mg.randn(4, 4)), mg.zeros(4)
    for t, x in enumerate(mg.randn(3, 4)):
        with mg.step(t):
            h = mg.tanh(w @ h + x).named(name)
    return h.sum()


def drive_of_a_step(name):
    w, u, h = nn.Parameter(mg.randn(4, 4)), nn.Parameter(mg.randn(4, 4)), mg.zeros(4)
    for x in mg.randn(3, 4):
        h = mg.tanh(w @ h + (u @ x).named(name))
    return h.sum()


def head(name):
    return nn.Linear(4, 2)(nn.RNN(3, 4)(mg.randn(3, 1, 3))[0]).named(name).square().sum()


def choice(name):
    output, _ = nn.RNN(3, 4)(mg.randn(3, 1, 3))
    return mg.where((mg.randn(3, 1, 4) > 0).named(name), output, 0).square().sum()


def contents(program, name, detail):
    mg.manual_seed(0)
    layout = mg.draw(program(name), detail=detail)._picture.layout
    boxes = [(shape.role, [line.text for line in shape.lines]) for shape in layout.shapes]
    return str((boxes, [(arrow.source.id, arrow.target.id) for arrow in layout.arrows]))


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
@pytest.mark.parametrize(("name", "other"), [("dropout", "qqqqqqq"), ("mask", "qqqq"), ("x", "q")])
@pytest.mark.parametrize("program", [scaled_without_time, scaled_in_a_loop, state, drive_of_a_step, head, choice])
def test_a_tensor_named_like_a_role_is_drawn_as_any_other(program, name, other, detail):
    expected = contents(program, other, detail)
    if program in (state, drive_of_a_step, head) and name == "x":  # two tensors of a column never share a label
        expected = re.sub("(?<![a-z])x(?![a-z])", "x′", expected)
    assert contents(program, name, detail) == re.sub(rf"(?<![a-z]){other}(?![a-z])", name, expected)


def test_a_parameter_named_dropout_has_a_box():
    weights = with_role(mg.draw(scaled_without_time("dropout"), detail="gate"), "weight")
    assert "dropout" in [weight.lines[0] for weight in weights]


def test_real_dropout_is_one_box_and_an_unnamed_input_is_x():
    output, _ = nn.RNN(3, 4)(mg.randn(2, 1, 3))
    shown = texts(mg.draw(F.dropout(output).sum(), detail="cell"))
    assert shown.count("dropout") == 2
    assert {"x₁", "x₂"} <= set(shown)
