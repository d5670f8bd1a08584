"""The numbers of the course on recurrent networks. Those that need `unroll` are in tests/unroll."""

import math

import pytest
from pytest import approx

import minigrad as mg
from minigrad import nn


def scalar_rnn(w_xh=0.5, w_hh=0.8):
    rnn = nn.RNN(1, 1, bias=False).double()
    rnn.weight_ih_l0.data.fill_(w_xh)
    rnn.weight_hh_l0.data.fill_(w_hh)
    return rnn


def states(rnn, xs):
    return rnn(mg.tensor(xs, mg.float64)[:, None])[0][:, 0]


def test_concat_form_equals_two_matrix_form_and_passes_gradient_to_both_parts():
    x, h = mg.tensor([1.0], requires_grad=True), mg.tensor([0.4], requires_grad=True)
    y = mg.tanh(mg.tensor([0.5, 0.8]) @ mg.concat([x, h]))
    y.backward()
    assert y.item() == approx(0.67507, abs=1e-5)
    assert y.item() == approx(mg.tanh(0.5 * x + 0.8 * h).item())
    assert (x.grad.item(), h.grad.item()) == approx((0.5 * (1 - 0.67507**2), 0.8 * (1 - 0.67507**2)), abs=1e-5)


def test_memory():
    assert states(scalar_rnn(), [1, 0, 1]).tolist() == approx([0.462117, 0.353724, 0.654413], abs=1e-6)


def test_no_memory_when_the_state_is_reset():
    assert [states(scalar_rnn(), [x]).item() for x in (1, 0, 1)] == approx([0.462117, 0, 0.462117], abs=1e-6)


def test_fading_input():
    assert states(scalar_rnn(), [1, 0.5, 0]).tolist() == approx([0.46212, 0.55091, 0.41425], abs=1e-5)


def lstm_step(i, f, g, o):
    cell = nn.LSTMCell(1, 1)
    for parameter in cell.parameters():
        nn.init.zeros_(parameter)
    cell.bias_ih.data.copy_(mg.tensor([i, f, g, o]))
    c = mg.tensor([0.6], requires_grad=True)
    return c, *cell(mg.zeros(1), (mg.zeros(1), c))


def test_one_lstm_step():
    old_c, h, c = lstm_step(i=0, f=2, g=0.5, o=1)
    assert (c.item(), h.item()) == approx((0.759537, 0.468465), abs=1e-6)
    assert mg.autograd.grad(c, old_c)[0].item() == approx(0.88080, abs=1e-5)  # along the cell path: f
    gates = [*mg.sigmoid(mg.tensor([2, 0, 1])).tolist(), mg.tanh(mg.tensor(0.5)).item()]
    assert gates == approx([0.88080, 0.5, 0.73106, 0.46212], abs=1e-5)


def test_lstm_keeps_its_cell():
    old_c, _, c = lstm_step(i=-1000, f=1000, g=0.5, o=1)
    assert c.item() == old_c.item()
    assert mg.autograd.grad(c, old_c)[0].item() == 1


def test_the_two_grus_are_different_functions():
    after, before = nn.GRUCell(3, 4), nn.GRUCell(3, 4, reset_after=False)
    before.load_state_dict(after.state_dict())
    x, h = mg.randn(3), mg.randn(4)
    (w_r, w_z, w_g), (u_r, u_z, u_g) = before.weight_ih.chunk(3), before.weight_hh.chunk(3)
    b_r, b_z, b_g = (before.bias_ih + before.bias_hh).chunk(3)
    r, z = mg.sigmoid(w_r @ x + u_r @ h + b_r), mg.sigmoid(w_z @ x + u_z @ h + b_z)
    assert mg.allclose(before(x, h), z * h + (1 - z) * mg.tanh(w_g @ x + u_g @ (r * h) + b_g), atol=1e-6)
    assert (before(x, h) - after(x, h)).abs().max() > 0.01


def test_parameter_counts():
    def count(module, skip=None):
        return sum(p.numel() for name, p in module.named_parameters() if name != skip)

    assert count(nn.RNNCell(3, 4), skip="bias_hh") + count(nn.Linear(4, 5)) == 57
    assert count(nn.LSTMCell(3, 4), skip="bias_hh") == 128
    assert count(nn.LSTM(3, 4)) == 144


def test_shapes():
    output, h_n = nn.RNN(3, 5, num_layers=2, batch_first=True)(mg.randn(2, 4, 3))
    assert (output.shape, h_n.shape) == ((2, 4, 5), (2, 2, 5))
    assert mg.allclose(output[:, -1, :], h_n[-1])
    output, h_n = nn.RNN(10, 20, batch_first=True)(mg.randn(32, 15, 10))
    assert (output.shape, h_n.shape) == ((32, 15, 20), (1, 32, 20))


@pytest.mark.parametrize(
    ("first", "loss", "of_states", "shares_hh", "of_w_hh", "shares_xh"),
    [
        (
            2,
            0.059715,
            [-0.110633, -0.158070, -0.345587],
            [0, -0.063907, -0.069891],
            -0.133798,
            [-0.087007, 0, -0.197587],
        ),
        (
            0,
            0.413211,
            [-1.100847, -0.804346, -0.345587],
            [0, -0.325194, -0.069891],
            -0.395086,
            [-0.865759, 0, -0.197587],
        ),
    ],
)
def test_backward_tables(first, loss, of_states, shares_hh, of_w_hh, shares_xh):
    w_xh, w_hh = (mg.full((3,), w, dtype=mg.float64, requires_grad=True) for w in (0.5, 0.8))  # a copy for each step
    hs = [mg.tensor(0.0)]
    for t, x in enumerate((1, 0, 1)):
        hs.append(mg.tanh(w_xh[t] * x + w_hh[t] * hs[-1]))
        hs[-1].retain_grad()
    jacobians = [mg.autograd.grad(hs[t], hs[k], retain_graph=True)[0].item() for t, k in [(2, 1), (3, 2), (3, 1)]]
    assert jacobians == approx([0.699904, 0.457395, 0.320132], abs=1e-6)
    total = sum((h - 1) ** 2 / 2 for h in hs[1 + first :])
    total.backward()
    assert total.item() == approx(loss, abs=1e-6)
    assert [h.grad.item() for h in hs[1:]] == approx(of_states, abs=1e-6)
    assert w_hh.grad.tolist() == approx(shares_hh, abs=1e-6)
    assert w_xh.grad.tolist() == approx(shares_xh, abs=1e-6)

    rnn = scalar_rnn()
    ((states(rnn, [1, 0, 1])[first:] - 1) ** 2 / 2).sum().backward()
    assert rnn.weight_hh_l0.grad.item() == approx(of_w_hh, abs=1e-6)


@pytest.mark.parametrize(
    ("w", "steps", "scale"), [(0.5, 10, 0.000977), (0.5, 20, 9.537e-7), (1.1, 20, 6.727), (1.5, 20, 3325.26)]
)
def test_linear_recurrence_scales_the_gradient_by_a_power(w, steps, scale):
    start = mg.tensor(1.0, requires_grad=True)
    mg.scan(lambda h, x: (w * h + x, None), start, mg.zeros(steps))[0].backward()
    assert start.grad.item() == approx(scale, rel=1e-3)


@pytest.mark.parametrize(("function", "steepest"), [(mg.sigmoid, 0.25), (mg.tanh, 1)])
def test_steepest_slopes(function, steepest):
    x = mg.linspace(-5, 5, 101, requires_grad=True)
    assert mg.autograd.grad(function(x).sum(), x)[0].max().item() == steepest


def test_sigmoid_keeps_small_values():
    assert mg.sigmoid(mg.tensor(-20.0)).item() == approx(1 / (1 + math.exp(20)), rel=1e-6)
