"""`mg.record()` records every op, and changes nothing else."""

import contextlib
import threading

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import history

MODES = pytest.mark.parametrize("mode", [contextlib.nullcontext, mg.no_grad])


def count(op, tensor):
    """How many ops of this name led to the tensor."""
    return sum(node.op is not None and node.op.name == op for node in history([tensor._current_node()]))


def by_hand(xs):
    W = mg.full((3, 3), 0.1)
    h = mg.zeros(2, 3)
    for x in xs:
        h = mg.tanh(h @ W + x)
    return h


def in_place(xs):
    W = mg.full((3, 3), 0.1)
    h = mg.zeros(2, 3)
    outputs = mg.zeros(len(xs), 2, 3)
    for t, x in enumerate(xs):
        h = h @ W
        h += x
        h[:, :2] *= 2
        h = mg.tanh(h)
        outputs[t] = h
    return outputs


def by_layer(xs):
    return nn.RNN(3, 3).requires_grad_(False)(xs)[0]


def by_cell(xs):
    cell = nn.RNNCell(3, 3).requires_grad_(False)
    h = None
    for x in xs:
        h = cell(x, h)
    return h


def by_layer_stepwise(xs):
    layer = nn.RNN(3, 3).requires_grad_(False)
    h = None
    for x in xs:
        _, h = layer(x[None], h)
    return h


def by_scan(xs):
    W = mg.full((3, 3), 0.1)
    return mg.scan(lambda h, x: (mg.tanh(h @ W + x), None), mg.zeros(2, 3), xs)[0]


@MODES
@pytest.mark.parametrize("program", [by_hand, in_place, by_layer, by_cell, by_layer_stepwise, by_scan])
def test_a_pass_without_gradients_keeps_every_step_and_its_values(program, mode):
    xs = mg.randn(8, 2, 3)
    with mode():
        mg.manual_seed(0)
        plain = program(xs)
        mg.manual_seed(0)
        with mg.record():
            recorded = program(xs)
    assert count("tanh", recorded) == 8
    assert not recorded.requires_grad
    np.testing.assert_allclose(recorded.numpy(), plain.numpy(), atol=1e-6)


@MODES
@pytest.mark.parametrize("program", [by_hand, by_layer, by_cell, by_layer_stepwise, by_scan])
def test_a_recorded_pass_is_unrolled(program, mode):
    xs = mg.randn(4, 2, 3)
    with mode(), mg.record():
        result = program(xs)
    unrolled = mg.unroll(result)
    assert len(unrolled.values(unrolled.names[0])) == 4


def test_a_cell_that_ran_before_the_block_is_recorded_in_it_and_not_after_it():
    cell = nn.RNNCell(3, 3)
    x = mg.randn(2, 3)
    with mg.no_grad():
        for _ in range(10):
            cell(x)
        with mg.record():
            inside = cell(x)
        after = cell(x)
    assert count("tanh", inside) == 1
    assert count("tanh", after) == 0


def test_training_gives_the_same_weights():
    def train():
        mg.manual_seed(0)
        model = nn.GRU(3, 4)
        optimizer = mg.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(3):
            xs = mg.randn(4, 2, 3)
            with mg.no_grad():
                target = model(xs)[0] + 1
            optimizer.zero_grad()
            (model(xs)[0] - target).square().mean().backward()
            optimizer.step()
            with mg.no_grad():
                model.weight_hh_l0[0] *= 0.5
                model.weight_ih_l0 -= 0.1 * model.weight_ih_l0.grad
        assert all(weight.is_leaf and weight.requires_grad for weight in model.parameters())
        return [weight.tolist() for weight in model.parameters()]

    assert mg.record()(train)() == train()


def test_a_write_may_still_name_one_element_twice():
    with mg.record():
        x = mg.ones(3) * 2
        x[[0, 0]] = 5.0
    assert x.tolist() == [5, 2, 2]


def test_it_holds_only_in_its_own_thread():
    results = []
    with mg.record():
        thread = threading.Thread(target=lambda: results.append(mg.ones(1).tanh()))
        thread.start()
        thread.join()
    assert count("tanh", results[0]) == 0


def test_anomalies_are_still_detected():
    with mg.autograd.detect_anomaly(), mg.record(), pytest.raises(RuntimeError, match="log made NaN"):
        (-mg.ones(1)).log()


def test_the_error_for_a_tensor_with_no_history_names_it():
    with pytest.raises(ValueError, match=r"with mg\.record\(\)"):
        mg.unroll(by_hand(mg.ones(2, 2, 3)))
