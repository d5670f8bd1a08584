"""A timeline holds few values and gradients, and gives the right ones for all the rest."""

import gc

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine import ops
from minigrad.timeline.model import Timeline


def gated_loop():
    """The loss, and each step's sum under tanh, with the gradient that `backward()` gave it."""
    mg.manual_seed(0)
    w = (mg.randn(32, 32) / 6).requires_grad_()
    h = mg.zeros(32, 32)
    sums = []
    for x in mg.randn(6, 32, 32):
        total = h @ w * 0.5 + x * 2
        total = total + total
        total.retain_grad()
        sums.append(total)
        h = mg.tanh(total) * 0.9
    loss = (h * h).sum()
    loss.backward()
    return loss, sums


def under_tanh(timeline):
    return [node.inputs[0] for node in timeline.ops if node.op is ops.tanh]


def test_a_value_that_no_rule_reads_is_computed_when_it_is_asked_for():
    loss, sums = gated_loop()
    timeline = Timeline(loss)
    nodes = under_tanh(timeline)
    assert not any(node in timeline.values for node in nodes)
    for node, total in zip(nodes, sums, strict=True):
        np.testing.assert_allclose(timeline.values[node], total.detach().numpy(), rtol=1e-5, atol=1e-6)


def test_a_gradient_inside_a_step_is_the_one_that_backward_gave():
    loss, sums = gated_loop()
    timeline = Timeline(loss)
    for node, total in zip(under_tanh(timeline), sums, strict=True):
        np.testing.assert_allclose(timeline.grad(node), total.grad.numpy(), rtol=1e-4, atol=1e-6)


def test_a_long_running_total_is_computed_again_without_deep_recursion():
    x = mg.ones(32, 32, requires_grad=True)
    total = x
    for _ in range(1100):
        total = total + x
    timeline = Timeline(total)
    assert (timeline.values[timeline.roots[0]] == 1101).all()


def test_a_reshaped_value_shares_its_memory_with_its_source():
    x = mg.ones(32, 32, requires_grad=True)
    timeline = Timeline((x + 1).reshape(-1).tanh().sum())
    (flat,) = under_tanh(timeline)
    assert np.shares_memory(timeline.values[flat], timeline.values[flat.inputs[0]])


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_is_left_as_it_was_even_after_an_error(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(ValueError, match="no history"):
            Timeline(mg.ones(1))
        assert gc.isenabled() is was_enabled
    finally:
        gc.enable()
