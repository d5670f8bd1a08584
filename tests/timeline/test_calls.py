"""Which ops belong to one call, and what the call is called."""

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.timeline.calls import author_calls, library_calls
from minigrad.timeline.model import Timeline


def names(calls):
    return [call.name for call in dict.fromkeys(calls.values())]


def states():
    return nn.GRU(3, 4)(mg.randn(5, 2, 3))[0]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (nn.LayerNorm(4), "layer norm"),
        (lambda x: F.layer_norm(x, (4,)), "layer norm"),
        (lambda x: x.softmax(0), "softmax"),
        (lambda x: mg.softmax(x, 0), "softmax"),
        (lambda x: nn.MSELoss()(x, mg.zeros(4)), "squared error"),
    ],
)
def test_each_library_call_in_a_loop_is_its_own_and_has_its_usual_name(function, name):
    x = mg.randn(4, requires_grad=True)
    assert names(library_calls(Timeline([function(x) for _ in range(3)]))) == [name] * 3


def test_modules_in_a_step_are_called_by_their_variables():
    encode = nn.Sequential(nn.Linear(7, 8), nn.ReLU(), nn.Linear(8, 2))
    cell = nn.GRUCell(2, 4)

    def penalty(z):
        return z.square().sum()

    h, losses = mg.zeros(2, 4), []
    for x in mg.randn(3, 2, 3):
        z = encode(mg.cat([x, h], 1))
        h = cell(z, h)
        losses.append(penalty(h))
    assert names(author_calls(Timeline(sum(losses)))) == ["encode", "penalty"] * 3


def test_a_model_that_holds_a_row_is_opened_and_its_head_is_not():
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

        def forward(self, x):
            for layer in self.layers:
                x = layer(x).relu()
            return x

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = Head()
            self.last = nn.Linear(4, 1)

        def forward(self):
            return self.last(self.head(states()))

    assert names(author_calls(Timeline(Model()().sum()))) == ["head", "last"]


def test_a_helper_that_loops_over_the_steps_is_opened():
    def error(y):
        return (y - 1).square().sum()

    def total_error(ys):
        return sum(error(y) for y in ys)

    assert names(author_calls(Timeline(total_error(states())))) == ["error"] * 5
