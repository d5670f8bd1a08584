"""`compare`, against backward passes written by hand in NumPy, with slips planted in them."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

T, H = 5, 4
rng = np.random.default_rng(0)
U, W = rng.normal(size=(H, 3)), 0.5 * rng.normal(size=(H, H))
XS, YS = rng.normal(size=(T, 3, 1)), rng.normal(size=(T, H, 1))


def by_hand(slip=None):
    """With column vectors: ∂L/∂h by step, W's shares, and its gradient."""
    hs = {-1: np.full((H, 1), 0.5)}
    for t in range(T):
        hs[t] = np.tanh(U @ XS[t] + W @ hs[t - 1])
    dhs, shares, dW, dh_next = {}, [None] * T, np.zeros((H, H)), 0
    for t in reversed(range(T)):
        own = 0 if slip == "dh =" and t < T - 1 else hs[t] - YS[t]
        dhs[t] = own + (0 if slip == "no next" else dh_next)
        dz = dhs[t] * (1 - {"tanh": hs[t], "no tanh": 0}.get(slip, hs[t] ** 2))
        shares[t] = dz @ hs[t - 1].T
        dW = shares[t] if slip == "dW =" else dW + shares[t]
        dh_next = (W if slip == "W" else W.T) @ dz
    return dhs, shares, dW


def with_a_loop(dtype):
    w, u = (mg.tensor(x, dtype=dtype, requires_grad=True) for x in (W, U))
    h, loss = mg.full((H, 1), 0.5, dtype=dtype), 0
    for x, y in zip(mg.tensor(XS, dtype=dtype), mg.tensor(YS, dtype=dtype), strict=True):
        h = mg.tanh(u @ x + w @ h)
        loss = loss + 0.5 * ((h - y) ** 2).sum()
    return mg.unroll(loss), w


def with_a_layer(dtype):
    rnn = nn.RNN(3, H, bias=False).to(dtype)
    rnn.load_state_dict({"weight_ih_l0": mg.tensor(U), "weight_hh_l0": mg.tensor(W)})
    hs, _ = rnn(mg.tensor(XS.mT, dtype=dtype), mg.full((1, 1, H), 0.5, dtype=dtype))
    return mg.unroll(0.5 * ((hs - mg.tensor(YS.mT, dtype=dtype)) ** 2).sum()), "weight_hh_l0"


@pytest.fixture(params=[(build, dtype) for build in (with_a_loop, with_a_layer) for dtype in (mg.float32, mg.float64)])
def truth(request):
    return request.param[0](request.param[1])


def slips_in(result):
    assert not result
    return str(result).partition("This slip gives your numbers: ")[2]


def test_right_gradients_agree_in_any_layout(truth):
    (u, w), (dhs, shares, dW) = truth, by_hand()
    listed = [dhs[t] for t in range(T)]
    for yours in (dhs, dhs | {-1: W}, listed, np.squeeze(listed), np.array(listed).mT, mg.tensor(np.array(listed))):
        assert u.compare("h", yours)
    assert str(u.compare("h", listed)) == "∂L/∂h agrees at all 5 steps."
    assert u.compare(w, dW) and u.compare(w, shares) and u.compare(w, dW.tolist())


@pytest.mark.parametrize(
    ("slip", "words"),
    [("no next", "nothing is taken"), ("W", "a transposed matrix"), ("dh =", "= for +="), ("no tanh", "tanh's")],
)
def test_a_slip_in_the_walk_is_named_in_every_result(truth, slip, words):
    (u, w), (dhs, shares, dW) = truth, by_hand(slip)
    for result in (u.compare("h", dhs), u.compare(w, shares), u.compare(w, dW)):
        assert slips_in(result).startswith(words)
        assert "So does" not in str(result)
    assert "first wrong at step 4" in str(u.compare("h", dhs))
    assert f"first wrong at step {5 if slip == 'no tanh' else 4}" in str(u.compare(w, shares))


def test_both_numbers_show(truth):
    right, _, _ = by_hand()
    wrong = {t: dh.copy() for t, dh in right.items()}
    wrong[1][2], wrong[0][0] = 7, 9
    text = str(truth[0].compare("h", wrong))
    assert "step 2" in text
    assert "yours is 7," in text
    assert float(text.split("the true one ")[1].split(".\n")[0]) == pytest.approx(right[1][2, 0], rel=1e-4)


def test_slips_in_the_result_are_named(truth):
    (u, w), (dhs, shares, dW) = truth, by_hand()
    dh = np.array([dhs[t] for t in range(T)])
    assert slips_in(u.compare(w, by_hand("dW =")[2])) == "= for +=: it is only step 1's share."
    assert slips_in(u.compare(w, dW.T)) == slips_in(u.compare(w, np.array(shares).mT)) == "the matrix is transposed."
    assert str(u.compare("h", dh.round(2))).endswith("pass digits=2.")
    assert "all zeros" in str(u.compare(w, 0 * dW))
    assert slips_in(u.compare("h", -dh)) == "the sign is wrong."
    assert "0.2 times" in slips_in(u.compare(w, dW / T))
    assert "1.7 times" in slips_in(u.compare("h", 1.7 * dh))
    assert slips_in(u.compare("h", dh[::-1])) == "the steps are in reverse order."
    assert slips_in(u.compare("h", [*dh[1:], 0 * dh[0]])).endswith("the next step's.")
    assert slips_in(u.compare(w, [0 * dW, *shares[:-1]])).endswith("the previous step's.")


def test_no_slip_is_named_that_does_not_fit(truth):
    (u, w), (dhs, shares, dW) = truth, by_hand("tanh")
    nearly = by_hand("no next")[0]
    nearly[0] = nearly[0] * 1.01
    wrong = [("h", dhs), (w, shares), (w, dW), ("h", nearly), ("h", np.zeros((T, H))), (w, np.full((H, H), np.nan))]
    noise = [(w, np.random.default_rng(seed).normal(size=(H, H))) for seed in range(5)]
    assert [slips_in(u.compare(*pair)) for pair in wrong + noise] == [""] * 11


def test_one_wrong_number_is_not_called_a_factor_unless_that_is_whole():
    w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0)
    for _ in range(3):
        h = w * h
    u = mg.unroll(h)
    assert u.compare(w, 0.75)
    assert slips_in(u.compare(w, 0.81)) == ""
    assert "2 times" in slips_in(u.compare(w, 1.5))


def test_a_slip_shows_where_the_gradient_has_all_but_vanished():
    w, h = mg.tensor(0.1, dtype=mg.float64, requires_grad=True), mg.tensor(1.0, dtype=mg.float64)
    for _ in range(10):
        h = w * h
    right = 0.1 ** np.arange(9, -1, -1)
    assert mg.unroll(h).compare("h", right)
    assert "step 1," in str(mg.unroll(h).compare("h", [0, *right[1:]]))


def test_an_lstm_that_forgets_dc_next_is_told_so():
    lstm = nn.LSTM(3, H).double()
    u = mg.unroll(lstm(mg.tensor(XS.mT))[0].sum())
    f, i, g, o, c = (u.values(name)[:, 0] for name in "figoc")
    dh_next, dcs = 0, {}
    for t in reversed(range(T)):
        dh = 1 + dh_next
        dcs[t] = dc = dh * o[t] * (1 - np.tanh(c[t]) ** 2)
        by_gate = [dc * g[t] * i[t] * (1 - i[t]), dc * c[t - 1] * f[t] * (1 - f[t]), dc * i[t] * (1 - g[t] ** 2)]
        dz = np.concatenate([*by_gate, dh * np.tanh(c[t]) * o[t] * (1 - o[t])])
        dh_next = dz @ lstm.weight_hh_l0.detach().numpy()
    assert slips_in(u.compare("c", dcs)) == "nothing is taken from the next step: add what it sends back to ∂L/∂c."


def test_backward_order_of_a_reverse_row_starts_at_step_1():
    u = mg.unroll(nn.RNN(3, H, bidirectional=True)(mg.randn(T, 1, 3))[0].sum())
    assert "step 1," in str(u.compare("l0_reverse.h", np.zeros((T, H))))
    assert "step 1," in str(u.compare("weight_ih_l0_reverse", np.zeros((T, H, 3))))


def test_a_batch_may_stand_in_columns_but_a_weight_may_not():
    rnn = nn.RNN(3, H)
    loss = rnn(mg.randn(T, 2, 3))[0].sum()
    u = mg.unroll(loss)
    loss.backward()
    assert u.compare("h", u.grads("h").mT)
    square = mg.unroll(rnn(mg.randn(T, H, 3))[0].square().sum())
    assert square.compare("h", iter(square.grads("h").mT))
    result = u.compare(rnn.weight_ih_l0, rnn.weight_ih_l0.grad.T)
    assert not result
    assert all(part in str(result) for part in ("(3, 4)", "(4, 3)", "transposed"))
    assert "transposed" not in str(u.compare(rnn.weight_ih_l0, np.ones((3, 4))))


def test_bad_input_is_refused_with_its_cause(truth):
    u, w = truth
    with pytest.raises(ValueError, match=r"\(6, 4\).*\(5, (4, 1|1, 4)\)"):
        u.compare("h", np.zeros((6, 4)))
    with pytest.raises(ValueError, match=r"\(3,\).*\(4, 4\).*\(5, 4, 4\)"):
        u.compare(w, np.zeros(3))
    with pytest.raises(ValueError, match="differ in shape"):
        u.compare("h", [np.zeros(4), np.zeros(3)])
    with pytest.raises(TypeError, match="takes numbers"):
        u.compare("h", [None] * T)
    with pytest.raises(LookupError, match="The names are"):
        u.compare("q", [])
