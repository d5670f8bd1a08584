"""What `Unrolled` promises besides its numbers: it disturbs nothing, and its refusals say what to do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import nn, optim


@pytest.fixture
def lstm():
    return nn.LSTM(3, 4)


@pytest.fixture
def loss(lstm):
    return lstm(mg.randn(5, 2, 3))[0].square().sum()


def test_it_shows_the_recorded_run_after_backward_and_an_update(lstm, loss):
    before = mg.unroll(loss).contributions(lstm.weight_hh_l0)
    assert lstm.weight_hh_l0.grad is None
    loss.backward()
    grad = lstm.weight_hh_l0.grad.numpy().copy()
    optim.SGD(lstm.parameters(), lr=1).step()
    with mg.no_grad():
        assert_array_equal(mg.unroll(loss).contributions(lstm.weight_hh_l0), before)
    assert_array_equal(lstm.weight_hh_l0.grad.numpy(), grad)
    assert_allclose(before.sum(0), grad, atol=1e-5)


def test_results_are_the_callers_to_change(loss):
    u = mg.unroll(loss)
    for result in (lambda: u.values("h"), lambda: u.grads("c"), lambda: u.outside("bias_ih_l0")):
        kept = result().copy()
        result()[...] = 7
        assert_array_equal(result(), kept)


def test_a_penalty_is_outside_the_steps(lstm, loss):
    w = lstm.weight_hh_l0
    u = mg.unroll(loss + w.square().sum())
    assert_allclose(u.outside(w), 2 * w.detach().numpy())
    assert_allclose(u.contributions(w), mg.unroll(loss).contributions(w))


def test_steps_and_norms_ask_for_less(lstm, loss):
    u, w = mg.unroll(loss), lstm.weight_hh_l0
    assert_array_equal(u.contributions(w, steps=slice(-2, None)), u.contributions(w)[-2:])
    assert_array_equal(u.paths(w, steps=[1, -1]), u.paths(w)[np.ix_([1, 4], [1, 4])])
    assert_allclose(u.contributions(w, norms=True), np.linalg.norm(u.contributions(w), axis=(1, 2)), rtol=1e-5)
    assert_allclose(u.paths(w, norms=True), np.linalg.norm(u.paths(w), axis=(2, 3)), rtol=1e-5)


def test_a_result_too_large_is_refused_with_its_size():
    rnn = nn.RNN(1, 256)
    u = mg.unroll(rnn(mg.randn(128, 1, 1))[0].sum())
    with pytest.raises(MemoryError, match=r"\(128, 128, 256, 256\).* 4\.0 GiB.*steps=.*norms="):
        u.paths(rnn.weight_hh_l0)
    assert u.paths(rnn.weight_hh_l0, steps=range(3)).shape == (3, 3, 256, 256)
    with pytest.raises(MemoryError, match=r"4\.0 GiB.*batch="):
        mg.unroll(rnn(mg.randn(2, 128, 1))[0].sum()).jacobian("h", 1, 0)


def test_one_layer_has_short_names(loss):
    assert sorted(mg.unroll(loss).names) == sorted("xhcifgo")


def test_an_ambiguous_name_lists_the_full_ones():
    u = mg.unroll(nn.GRU(3, 4, bidirectional=True)(mg.randn(5, 1, 3))[0].sum())
    with pytest.raises(LookupError, match=r"gru\.l0\.h, gru\.l0_reverse\.h"):
        u.values("h")


def test_values_need_no_loss(lstm):
    output = lstm(mg.randn(5, 2, 3))[0]
    u = mg.unroll(output)
    assert_allclose(u.values("h"), output.detach().numpy(), atol=1e-6)
    assert "unroll a loss" in str(u)
    with pytest.raises(ValueError, match=r"\(5, 2, 4\).*sum"):
        u.grads("h")


def test_a_tensor_that_the_loss_never_used_has_no_value_and_no_gradient(lstm):
    u = mg.unroll(lstm(mg.randn(5, 2, 3))[1][1].sum())  # c_n needs no last h
    assert (u.grad_norms("o") > 0).tolist() == [True] * 4 + [False]
    with pytest.raises(LookupError, match="not in the graph at step 5"):
        u.values("o")
    assert "5 steps" in str(u)


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda u: u.values("q"), LookupError, "names are: h, c"),
        (lambda u: u.grads(mg.ones(1)), TypeError, "a name"),
        (lambda u: u.contributions(mg.ones(1)), ValueError, "requires_grad"),
        (lambda u: u.contributions(mg.ones(1, requires_grad=True)), ValueError, "does not depend"),
        (lambda u: u.contributions("weight"), LookupError, "weight_hh_l0"),
        (lambda u: u.paths("bias_ih_l0", steps=3), TypeError, r"\[3\]"),
        (lambda u: u.jacobian("h", 5, 0), IndexError, "no step 5"),
        (lambda u: u.jacobian("h", 1, 0, batch=2), IndexError, "no batch row 2"),
        (lambda u: mg.unroll(mg.ones(2).sum()), ValueError, "no history"),
        (lambda u: mg.unroll([]), ValueError, "nothing to unroll"),
        (lambda u: mg.unroll(0.5), TypeError, "float"),
    ],
)
def test_bad_requests_name_their_cause(loss, ask, error, message):
    with pytest.raises(error, match=message):
        ask(mg.unroll(loss))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_short_sequence_in_the_batch_does_not_hide_a_vanishing_gradient(bidirectional):
    gru, x = nn.GRU(4, 8, bidirectional=bidirectional), mg.randn(24, 2, 4)
    ragged, alone = mg.unroll(gru(x, lengths=[24, 3])[1].sum()), mg.unroll(gru(x[:, :1])[1].sum())
    assert (ragged.verdict, alone.verdict) == ("vanishing", "vanishing")
    assert " ".join(str(ragged).split()).count("under 1% of it is left") == 1 + bidirectional


def test_a_table_with_too_many_weights_keeps_the_recurrent_one():
    before, cell, h = nn.Sequential(*[nn.Linear(4, 4) for _ in range(3)]), nn.GRUCell(4, 4), mg.zeros(4)
    for x in mg.randn(4, 4):
        h = cell(before(x + h), h)
    assert "weight_hh" in str(mg.unroll(h.sum()))


def test_a_reverse_row_is_read_down_to_a_step():
    output, _ = nn.RNN(3, 4, bidirectional=True)(mg.randn(6, 1, 3))
    assert "only down to step 6" in str(mg.unroll(output[-1].sum()))
