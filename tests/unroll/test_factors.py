"""Each step's factor ∂hₜ/∂hₜ₋₁, against the course's numbers and the textbook's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn
from minigrad.timeline.model import Timeline
from minigrad.unroll.factors import factor, step_jacobian


def factors(loss, name="h", batch=0, row=0):
    timeline = Timeline(loss)
    return [factor(timeline, step, name, batch) for step in timeline.rows[row].steps]


def scalar_rnn(inputs, w_hh=0.8, cut=None):
    w = mg.tensor(w_hh, requires_grad=True)
    xs = mg.tensor(inputs)
    h = mg.zeros_like(xs[0])
    states = []
    for t, x in enumerate(xs):
        if t == cut:
            h = h.detach()
        h = mg.tanh(0.5 * x + w * h)
        states.append(h)
    return sum(states).sum()


def test_the_courses_factors():
    first, *others = factors(scalar_rnn([1.0, 0.0, 1.0]))
    assert first is None
    assert_allclose(others, [0.699904, 0.457395], atol=1e-6)


def test_a_scalar_factor_keeps_its_sign():
    assert_allclose(factors(scalar_rnn([1.0, 0.0, 1.0], w_hh=-0.8))[1], -0.699904, atol=1e-6)


def test_a_batch_of_scalars_gives_one_sequences_factor():
    loss = scalar_rnn([[3.0, 1.0], [2.0, 0.0], [1.0, 1.0]])
    assert_allclose(factors(loss, batch=1)[1:], [0.699904, 0.457395], atol=1e-6)
    with pytest.raises(IndexError, match="no sequence 2: the batch has 2"):
        factors(loss, batch=2)


def test_no_factor_crosses_detach():
    found = factors(scalar_rnn([1.0, 0.0, 1.0, 1.0], cut=2))
    assert [value is None for value in found] == [True, False, True, False]


@pytest.mark.parametrize("layout", ["rows", "columns", "vector"])
def test_a_vectors_factor_is_the_spectral_norm(layout):
    mg.manual_seed(0)
    W = mg.randn(3, 3, requires_grad=True)
    h = mg.randn({"rows": (3, 3), "columns": (3, 3), "vector": (3,)}[layout], requires_grad=True)
    batch = 0 if layout == "vector" else 1
    expected = []
    for _ in range(3):
        h = mg.tanh(h @ W.T if layout == "rows" else W @ h)
        values = h.detach().numpy()
        one = values if layout == "vector" else values[1] if layout == "rows" else values[:, 1]
        expected.append(np.linalg.norm(np.diag(1 - one**2) @ W.detach().numpy(), 2))
    assert_allclose(factors(h.sum(), batch=batch), expected, rtol=1e-5)


@pytest.mark.parametrize("hidden", [3, 20])
def test_an_lstms_cell_factor_is_its_forget_gate(hidden):
    mg.manual_seed(0)
    loss = nn.LSTM(2, hidden)(mg.randn(4, 2, 2))[0].sum()
    timeline = Timeline(loss)
    forget = mg.unroll(loss).values("f")
    for step in timeline.rows[0].steps[1:]:
        assert_allclose(step_jacobian(timeline, step, "c", 1), np.diag(forget[step.t, 1]), atol=1e-6)


def test_a_wide_matrix_is_not_taken_for_a_diagonal_one():
    mg.manual_seed(0)
    rnn = nn.RNN(2, 20)
    output, _ = rnn(mg.randn(3, 2, 2))
    jacobian = (1 - output[2, 1, :, None] ** 2) * rnn.weight_hh_l0
    assert_allclose(factors(output.sum(), batch=1)[2], np.linalg.norm(jacobian.detach().numpy(), 2), rtol=1e-5)


def test_a_reverse_rows_factor_leads_from_the_later_step():
    mg.manual_seed(0)
    rnn = nn.RNN(1, 1, bidirectional=True)
    output, _ = rnn(mg.randn(3, 1, 1))
    *found, last = factors(output.sum(), row=1)
    assert last is None
    expected = (1 - output[:2, 0, 1] ** 2) * rnn.weight_hh_l0_reverse[0, 0]
    assert_allclose(found, expected.detach().numpy(), rtol=1e-5)


@pytest.mark.parametrize("name", ["h", "c"])
def test_a_sequence_that_has_ended_passes_the_gradient_on_unchanged(name):
    mg.manual_seed(0)
    _, (h, _) = nn.LSTM(2, 3)(mg.randn(4, 2, 2), lengths=[4, 2])
    found = factors(h.sum(), name, batch=1)
    assert found[1] < 1
    assert_allclose(found[2:], 1)
