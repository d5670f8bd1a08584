"""The backward tables of the course's scalar RNN, h = tanh(0.5·x + 0.8·h) on x = (1, 0, 1), and its long range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn


def plain_loop(w_xh, w_hh):
    h, states = mg.tensor(0.0), []
    for x in (1.0, 0.0, 1.0):
        h = mg.tanh(w_xh * x + w_hh * h)
        states.append(h)
    return states


def scanned(w_xh, w_hh):
    def step(h, x):
        h = mg.tanh(w_xh * x + w_hh * h)
        return h, h

    return mg.scan(step, mg.tensor(0.0), mg.tensor([1.0, 0.0, 1.0]))[1]


@pytest.fixture(params=["plain loop", "scan", "layer"])
def rnn(request):
    """The two weights, and the loss at each step."""
    if request.param == "layer":
        layer = nn.RNN(1, 1, bias=False)
        w_xh, w_hh = nn.init.constant_(layer.weight_ih_l0, 0.5), nn.init.constant_(layer.weight_hh_l0, 0.8)
        states = layer(mg.tensor([[1.0], [0.0], [1.0]]))[0]
    else:
        w_xh, w_hh = mg.tensor(0.5, requires_grad=True), mg.tensor(0.8, requires_grad=True)
        states = (scanned if request.param == "scan" else plain_loop)(w_xh, w_hh)
    return w_xh, w_hh, [(0.5 * (h - 1) ** 2).sum() for h in states]


def agrees(actual, expected):
    assert_allclose(actual.squeeze(), expected, atol=1e-6)


def test_many_to_one_table(rnn):
    w_xh, w_hh, losses = rnn
    u = mg.unroll(losses[-1])
    agrees(u.values("h"), [0.462117, 0.353724, 0.654413])
    agrees(u.grads("h"), [-0.110633, -0.158070, -0.345587])
    agrees(u.grad_norms("h"), [0.110633, 0.158070, 0.345587])
    agrees(u.contributions(w_hh), [0, -0.063907, -0.069891])
    agrees(u.contributions(w_xh), [-0.087007, 0, -0.197587])
    agrees(u.outside(w_hh), 0)


def test_many_to_many_table(rnn):
    w_xh, w_hh, losses = rnn
    u = mg.unroll(sum(losses))
    agrees(u.grads("h"), [-1.100847, -0.804346, -0.345587])
    agrees(u.contributions(w_hh), [0, -0.325194, -0.069891])
    agrees(u.contributions(w_xh), [-0.865759, 0, -0.197587])
    agrees(u.paths(w_hh), [[0, 0, 0], [0, -0.261287, 0], [0, -0.063907, -0.069891]])


@pytest.mark.parametrize(
    ("t", "k", "expected"),
    [(1, 0, 0.699904), (2, 1, 0.457395), (2, 0, 0.320132), (-1, 0, 0.320132), (1, 1, 1), (0, 2, 0)],
)
def test_jacobians(rnn, t, k, expected):
    agrees(mg.unroll(rnn[2][-1]).jacobian("h", t, k), expected)


def test_the_printed_table_has_the_signed_numbers(rnn):
    lines = str(mg.unroll(sum(rnn[2]))).splitlines()
    assert lines[3].split() == ["2", "0.3537", "-0.8043", "0", "-0.3252"]
    assert " ".join(lines[5:]) == (
        "The gradient from step 3 reaches 3 of 3 steps. "
        "Each step back multiplies it by about 0.566, so at step 1 it has 0.32 times its size."
    )


def linear(w, steps, every_step=False):
    w, h, loss = mg.tensor(w, requires_grad=True), mg.tensor(1.0), 0
    for _ in range(steps):
        h = w * h
        loss = loss + h
    return mg.unroll(loss if every_step else h)


@pytest.mark.parametrize(
    ("w", "hops", "factor", "verdict", "reach"),
    [
        (0.5, 10, 0.000977, "vanishing", 7),  # 0.5⁶ is above 1%, and 0.5⁷ below
        (0.5, 20, 9.537e-7, "vanishing", 7),
        (1.0, 20, 1, "healthy", 21),
        (1.1, 20, 6.727, "exploding", 21),
        (1.5, 20, 3325.26, "exploding", 21),
    ],
)
def test_a_linear_recurrence_scales_the_gradient_by_a_power(w, hops, factor, verdict, reach):
    u = linear(w, hops + 1)
    assert_allclose(u.grads("h")[0], factor, rtol=1e-3)
    assert (u.verdict, u.reach) == (verdict, reach)
    text = " ".join(str(u).split())
    assert f"reaches {reach} of {hops + 1} steps. Each step back multiplies it by about {w:g}," in text
    assert verdict not in text


def test_a_loss_at_every_step_does_not_hide_a_vanishing_gradient():
    u = linear(0.5, 30, every_step=True)
    assert u.grad_norms("h").min() >= 1
    assert (u.verdict, u.reach) == ("vanishing", 7)


def test_a_loss_at_every_step_does_not_pass_for_an_exploding_gradient():
    assert linear(1.0, 30, every_step=True).verdict == "healthy"


@pytest.mark.parametrize("w", [1e-3, 1e3])
def test_norms_hold_where_their_squares_leave_float32(w):
    assert_allclose(linear(w, 11).grad_norms("h"), w ** np.arange(10, -1, -1), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_overflow_is_called_exploding():
    u = linear(1e10, 8)
    assert u.verdict == "exploding"
    assert "inf or NaN from step 4 back" in str(u)


def test_a_long_table_is_thinned_and_keeps_both_ends():
    lines = str(linear(1.0, 500)).split("The gradient")[0].splitlines()
    assert len(lines) < 25
    assert (lines[2].split()[0], lines[-1].split()[0]) == ("1", "500")
