"""The verdict states a measurement, says when it is usual, and never calls an idle recurrence healthy."""

import itertools
import re

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.unroll.remarks import USUAL_FACTORS

every_kind = pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])


@pytest.fixture(autouse=True)
def seeded():
    mg.manual_seed(0)


def text_of(loss):
    return " ".join(str(mg.unroll(loss)).split())


def h_of(state):
    return state[0] if isinstance(state, tuple) else state


@every_kind
def test_nine_of_ten_untrained_layers_have_a_usual_factor(kind):
    low, high = USUAL_FACTORS[kind]
    said = []
    for width, units, steps, batch, is_one_hot in itertools.product((8, 64), (16, 128), (5, 20), (1, 8), (False, True)):
        inputs = mg.eye(width)[mg.randint(0, width, (steps, batch))] if is_one_hot else mg.randn(steps, batch, width)
        output, _ = getattr(nn, kind)(width, units)(inputs)
        text = text_of(F.cross_entropy(nn.Linear(units, 10)(output[-1]), mg.randint(0, 10, (batch,))))
        said.append(f"A factor of {low} to {high} is usual for an untrained {kind}." in text)
    assert np.mean(said) >= 0.9


def test_the_reach_and_the_factor_are_those_of_backward():
    cell, h, states = nn.GRUCell(4, 16), None, []
    for x in mg.randn(20, 3, 4):
        h = cell(x, h)
        h.retain_grad()
        states.append(h)
    loss = h.square().sum()
    loss.backward()
    sizes = np.array([state.grad.norm().item() for state in reversed(states)])
    reach = int(np.argmax(sizes < 0.01 * sizes[0]))
    factor = (sizes[reach] / sizes[0]) ** (1 / reach)
    text = text_of(loss)
    assert f"reaches {reach} of 20 steps. Each step back multiplies it by about {factor:.3g}," in text
    assert f"under 1% of it is left at step {20 - reach}." in text
    assert not re.search("healthy|vanishing|exploding|partial", text)


def test_a_long_memory_is_healthy_and_not_called_usual():
    lstm = nn.LSTM(3, 8)
    lstm.bias_hh_l0.data[:8] = -5
    lstm.bias_hh_l0.data[8:16] = 5
    loss = lstm(mg.randn(30, 4, 3))[0][-1].sum()
    assert mg.unroll(loss).verdict == "healthy"
    assert "usual" not in text_of(loss)


@every_kind
@pytest.mark.parametrize(
    "outputs_of",
    [
        lambda layer, cell, xs: [h_of(cell(x)) for x in xs],
        lambda layer, cell, xs: [h_of(cell(x)) for x in xs][-1:],
        lambda layer, cell, xs: [layer(x[None])[0] for x in xs],
        lambda layer, cell, xs: [layer(xs[:1])[0]],
    ],
    ids=["new states", "new states, last output", "layer step by step", "one step"],
)
def test_single_steps_carry_nothing(kind, outputs_of):
    outputs = outputs_of(getattr(nn, kind)(3, 8), getattr(nn, f"{kind}Cell")(3, 8), mg.randn(6, 4, 3))
    loss = sum(output.square().sum() for output in outputs)
    assert mg.unroll(loss).verdict == "partial"
    assert "carries nothing from step to step" in text_of(loss)


@every_kind
@pytest.mark.parametrize("lengths", [None, [6, 1, 1, 1]])
def test_saturated_gates_are_not_healthy(kind, lengths):
    loss = getattr(nn, kind)(3, 8)(mg.randn(6, 4, 3) * 20 + 100, lengths=lengths)[0].sum()
    assert mg.unroll(loss).verdict != "healthy"
    assert "are at their ends" in text_of(loss)
    assert "usual" not in text_of(loss)


@every_kind
def test_a_zero_recurrent_weight_is_not_healthy(kind):
    layer = getattr(nn, kind)(3, 8)
    layer.weight_hh_l0.data.zero_()
    loss = layer(mg.randn(5, 4, 3))[0].sum()
    assert mg.unroll(loss).verdict != "healthy"
    assert ("None of it is left at step 4." if kind == "RNN" else "weights are all zero") in text_of(loss)


def test_a_plot_states_the_measurement():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0)
    for _ in range(10):
        h = w * h
    title = mg.unroll(h).plot("gradients").axes[0].get_title()
    pyplot.close("all")
    assert title == "Gradient through time\nloop: reaches 7 of 10 steps, ×0.5 a step"
