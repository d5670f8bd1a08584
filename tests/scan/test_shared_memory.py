"""Compiled code sees an edit that is made through NumPy, and a recorded result keeps the values that it read."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

STEPS = 20


def weighted_sum(weight, xs):
    return mg.scan(lambda total, x: (total + weight * x, None), mg.zeros(1), xs)[0]


def test_scan_sees_edits_of_its_inputs_and_weights(backend):
    inputs = np.ones((STEPS, 1), np.float32)
    xs = mg.from_numpy(inputs)
    weight = mg.ones(1, requires_grad=True)
    weight_array = weight.detach().numpy()
    with mg.scan_backend(backend):
        first = weighted_sum(weight, xs)
        inputs[:] = 2
        weight_array[:] = 3
        second = weighted_sum(weight, xs)
    assert mg.last_scan().backend == backend
    assert (first.item(), second.item()) == (STEPS, 6 * STEPS)
    assert mg.autograd.grad(first, weight)[0].item() == STEPS
    assert mg.autograd.grad(second, weight)[0].item() == 2 * STEPS


def test_edit_of_a_result_does_not_reach_the_backward_pass(backend):
    weight = mg.ones(1, requires_grad=True)
    with mg.scan_backend(backend):
        last, ys = mg.scan(lambda h, x: (h * weight, h * weight), mg.ones(1), mg.ones(STEPS))
    ys.detach().numpy()[:] = 0
    last.backward()
    assert weight.grad.item() == STEPS  # the derivative of w²⁰ at 1


def test_step_that_edits_a_shared_array_does_so_at_every_step(backend):
    count = np.zeros(1, np.float32)
    shared = mg.from_numpy(count)

    def step(h, x):
        count[0] += 1
        return h, shared * x

    with mg.scan_backend(backend):
        _, ys = mg.scan(step, mg.zeros(1), mg.ones(STEPS))
    assert ys.flatten().tolist() == list(range(1, STEPS + 1))


@pytest.mark.parametrize("steps", [1, STEPS], ids=["one step", "compiled"])
@pytest.mark.parametrize("held_from_the_start", [True, False])
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_layer_or_cell_sees_edits_of_its_weights(kind, held_from_the_start, steps):
    def output(module):
        result = module(x)
        return result[0] if isinstance(result, tuple) else result

    module = kind(3, 4)
    x = mg.randn(steps, 3)
    arrays = [weight.detach().numpy() for weight in module.parameters()] if held_from_the_start else None
    for _ in range(3):
        for _ in range(8):  # from its sixth call, a cell is one node and keeps its joined weights
            before = output(module)
        for array in arrays or [weight.detach().numpy() for weight in module.parameters()]:
            array *= 0.5
        fresh = kind(3, 4)
        fresh.load_state_dict(module.state_dict())
        with mg.scan_backend("loop"):
            right = output(fresh)
        assert mg.allclose(output(module), right, atol=1e-5)
        assert not mg.allclose(before, right, atol=1e-3)
