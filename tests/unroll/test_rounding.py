"""`compare(digits=)`, against simulated work on paper: plain Python that rounds each number that it writes down."""

import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

COURSE = (0.5, 0.8, [1.0, 0.5, 0.0], [1.0, 1.0, 1.0])
ORDERS = ["op by op", "line by line", "Jacobians", "double sum"]


def rnn_on_paper(problem, digits, order="op by op", slip=None):
    """∂L/∂h by step and the shares of w_hh, for L = Σ ½(h − y)²."""
    w_xh, w_hh, xs, ys = problem

    def r(number):
        return round(number, digits)

    inner = float if order == "line by line" else r
    hs = [0.0]
    for x in xs:
        hs.append(r(math.tanh(inner(inner(w_xh * x) + inner(w_hh * hs[-1])))))
    own = [r(h - y) for h, y in zip(hs[1:], ys, strict=True)]
    slopes = [1 if slip == "no tanh" else inner(1 - h * h) for h in hs[1:]]
    steps = range(len(xs))
    dhs, shares = [0.0 for _ in steps], [0.0 for _ in steps]
    if order == "double sum":
        for t in steps:
            product = 1.0
            for k in range(t, -1, -1):
                dhs[k] += r(own[t] * product)
                shares[k] += r(own[t] * r(product * r(slopes[k] * hs[k])))
                product = r(product * r(slopes[k] * w_hh))
        return dhs, shares
    sent = 0.0
    for t in reversed(steps):
        dhs[t] = dh = r((0 if slip == "dh =" and t < steps[-1] else own[t]) + (0 if slip == "no next" else sent))
        if order == "Jacobians":
            sent, shares[t] = r(dh * r(slopes[t] * w_hh)), r(dh * r(slopes[t] * hs[t]))
        else:
            dz = inner(dh * slopes[t])
            sent, shares[t] = inner(dz * w_hh), r(dz * hs[t])
    return dhs, shares


def rnn_unrolled(problem):
    w_xh, w_hh = (mg.tensor(w, requires_grad=True) for w in problem[:2])
    h, loss = mg.tensor(0.0), 0
    for x, y in zip(mg.tensor(problem[2]), mg.tensor(problem[3]), strict=True):
        h = mg.tanh(w_xh * x + w_hh * h)
        loss = loss + 0.5 * (h - y) ** 2
    return mg.unroll(loss), w_hh


def random_problem(seed):
    random = np.random.default_rng(seed)
    steps, largest_target = random.integers(2, 6), random.choice([1, 1, 20])
    weights = random.uniform(-1.5, 1.5, 2).round(1).tolist()
    xs, ys = random.uniform(-2, 2, steps), largest_target * random.uniform(-1, 1, steps)
    return *weights, xs.round(1).tolist(), ys.round(1).tolist()


def lstm_on_paper(lstm, xs, digits, every_product, forgets_dc=False):
    """∂L/∂c by step and the gradient of weight_ih, for L = Σ h. The weights are rounded too."""

    def r(array):
        return np.round(array, digits)

    inner = r if every_product else np.asarray
    U, W = (r(weight.detach().numpy()) for weight in lstm.parameters())
    h = c = np.zeros(lstm.hidden_size)
    written = []
    for x in xs:
        a_i, a_f, a_g, a_o = np.split(r(inner(U * x).sum(1) + inner(W * h).sum(1)), 4)
        i, f, o = (r(1 / (1 + np.exp(-a))) for a in (a_i, a_f, a_o))
        g, old_c = r(np.tanh(a_g)), c
        c = r(inner(f * c) + inner(i * g))
        squashed = inner(np.tanh(c))
        h = r(o * squashed)
        written.append((x, i, f, g, o, old_c, squashed))
    dcs, dU, dh_next, dc_next = [], 0, 0, 0
    for x, i, f, g, o, old_c, squashed in reversed(written):
        dh = 1 + dh_next
        dc = r(dh * inner(o * inner(1 - squashed**2)) + dc_next)
        by_gate = [(dc * g, i * (1 - i)), (dc * old_c, f * (1 - f)), (dc * i, 1 - g**2), (dh * squashed, o * (1 - o))]
        dz = np.concatenate([r(inner(grad) * inner(slope)) for grad, slope in by_gate])
        dU = dU + r(np.outer(dz, x))
        dh_next, dc_next = r(inner(W.T * dz).sum(1)), 0 if forgets_dc else r(dc * f)
        dcs.insert(0, dc)
    return dcs, dU


def lstm_problem(seed):
    mg.manual_seed(seed)
    lstm, xs = nn.LSTM(2, 1 + seed % 3, bias=False).double(), mg.randn(3, 2).double().numpy().round(1)
    return mg.unroll(lstm(mg.tensor(xs))[0].sum()), lstm, xs


def test_the_fading_input_of_the_course():
    w_hh, h = mg.tensor(0.8, requires_grad=True), mg.tensor(0.0)
    for x in mg.tensor([1.0, 0.5, 0.0]):
        h = mg.tanh(0.5 * x + w_hh * h)
    u, on_paper = mg.unroll(0.5 * (h - 1) ** 2), [-0.217, -0.389, -0.586]
    assert u.compare("h", on_paper, digits=3)
    assert not u.compare("h", on_paper, digits=4)
    assert not u.compare("h", [-0.217, -0.392, -0.586], digits=3)
    strict = u.compare("h", on_paper)
    assert not strict
    assert str(strict).endswith("pass digits=3.")
    assert "digits" not in str(u.compare("h", [-0.217, -0.398, -0.586]))
    assert str(u.compare("h", [-0.375, -0.469, -0.586])).endswith("tanh's derivative is left out.")


@pytest.mark.parametrize("seed", range(12))
def test_an_rnn_on_paper_agrees_in_any_order(seed):
    problem, digits = random_problem(seed), 2 + seed % 3
    u, w_hh = rnn_unrolled(problem)
    for order in ORDERS:
        dhs, shares = rnn_on_paper(problem, digits, order)
        for target, yours in (("h", dhs), (w_hh, shares), (w_hh, sum(shares))):
            assert u.compare(target, yours, digits=digits), order


@pytest.mark.parametrize("digits", [2, 3, 4])
def test_an_lstm_on_paper_agrees_and_its_slip_is_named(digits):
    u, lstm, xs = lstm_problem(digits)
    for every_product in (True, False):
        dcs, dU = lstm_on_paper(lstm, xs, digits, every_product)
        assert u.compare("c", dcs, digits=digits)
        assert u.compare(lstm.weight_ih_l0, dU, digits=digits)
    result = u.compare("c", lstm_on_paper(lstm, xs, digits, True, forgets_dc=True)[0], digits=digits)
    assert not result
    assert "add what it sends back to ∂L/∂c" in str(result)


@pytest.mark.parametrize("digits", [2, 3, 4])
def test_slips_on_paper_are_rejected_and_named(digits):
    u, w_hh = rnn_unrolled(COURSE)
    dhs, shares = map(np.array, rnn_on_paper(COURSE, digits))
    cases = [("h", -dhs, "the sign"), ("h", 2 * dhs, "2 times"), ("h", dhs[::-1], "reverse order")]
    cases.append((w_hh, shares[-1], "only step 3's share"))
    for slip, words in (("no next", "nothing is taken"), ("dh =", "= for +="), ("no tanh", "tanh's")):
        slipped_dhs, slipped_shares = rnn_on_paper(COURSE, digits, slip=slip)
        cases += [("h", slipped_dhs, words), (w_hh, slipped_shares, words)]
    for target, yours, words in cases:
        result = u.compare(target, yours, digits=digits)
        assert not result
        assert words in str(result)
        assert target is w_hh or "So does" not in str(result)  # two shares are equal, so one of them is half the sum


@pytest.mark.parametrize("digits", [2, 3, 4])
def test_an_error_of_five_units_is_not_rounding(digits):
    u, _ = rnn_unrolled(COURSE)
    for t in range(3):
        dhs, _ = rnn_on_paper(COURSE, 12)
        dhs[t] += 5 * 10**-digits
        text = str(u.compare("h", dhs, digits=digits))
        assert f"wrong at step {t + 1}" in text
        assert "No usual slip" in text


def test_the_tolerance_grows_with_an_exploding_gradient():
    w, h = mg.tensor(1.7, requires_grad=True), mg.tensor(1.0)
    on_paper = [1.0]
    for _ in range(12):
        h = w * h
        on_paper.insert(0, round(1.7 * on_paper[0], 2))
    assert abs(on_paper[1] - 1.7**11) > 0.2
    assert mg.unroll(h).compare("h", on_paper[1:], digits=2)
    assert not mg.unroll(h).compare("h", [*on_paper[1:-1], 1.02], digits=2)


def test_digits_works_through_padding_dropout_and_a_function_of_ones_own():
    class Cube(mg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * grad * ctx.saved_tensors[0] ** 2

    mg.manual_seed(0)
    gru, embed = nn.GRU(2, 3), nn.Embedding(4, 2)
    words = mg.tensor([[0, 1], [2, 3], [1, 0]])
    output, _ = gru(nn.functional.dropout(embed(words), 0.2), lengths=[3, 2])
    u = mg.unroll(nn.functional.cross_entropy(Cube.apply(output).flatten(0, 1), words.flatten() % 3))
    for target, right in (("h", u.grads("h")), (gru.weight_hh_l0, u.contributions(gru.weight_hh_l0))):
        assert u.compare(target, right.round(4), digits=4)
        assert not u.compare(target, right + 0.002, digits=4)


@pytest.mark.parametrize("digits", [-1, 3.0, "3", True, 400])
def test_digits_must_be_a_count_of_decimals(digits):
    with pytest.raises(ValueError, match="number of decimal places"):
        rnn_unrolled(COURSE)[0].compare("h", [0, 0, 0], digits=digits)
