"""`unroll` and `draw` change nothing, and keep nothing."""

import gc
import random

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import Node
from tests.draw.graphs import GRAPHS

LOOKS = {
    "table": lambda loss: repr(mg.unroll(loss)),
    "picture": lambda loss: mg.draw(loss).source,
    "page": lambda loss: mg.draw(loss).page(),
}


def nodes_in_cycles_after(look):
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        look()
        gc.collect()
        return sum(isinstance(item, Node) for item in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


def test_the_count_of_nodes_in_cycles_sees_a_cycle():
    def leak():
        cycle = [mg.ones(1, requires_grad=True) * 2]
        cycle.append(cycle)

    assert nodes_in_cycles_after(leak) == 2


def test_tables_and_pictures_are_freed_without_the_collector():
    def look():
        for root in roots:
            repr(mg.unroll(root))
            mg.draw(root)

    roots = [graph() for graph in GRAPHS.values()]
    assert nodes_in_cycles_after(look) == 0


@pytest.mark.parametrize("steps", [3, 20])
def test_pages_frames_and_numbers_are_freed_without_the_collector(steps):
    def look():
        u = mg.unroll(loss)
        u.paths(lstm.weight_hh_l0)
        u.compare("h", np.ones((steps, 1, 4)))
        assert u.verdict
        drawing = mg.draw(loss, steps=range(3))
        drawing.page()
        drawing.frames()

    lstm = nn.LSTM(3, 4)
    loss = lstm(mg.randn(steps, 1, 3))[0].sum()
    assert nodes_in_cycles_after(look) == 0


class Recompute(mg.autograd.Function):
    """Gradient checkpointing, as it is usually written."""

    @staticmethod
    def forward(ctx, layer, h):
        ctx.layer = layer
        ctx.save_for_backward(h)
        return layer(h).tanh()

    @staticmethod
    def backward(ctx, grad):
        h = ctx.saved_tensors[0].detach().requires_grad_()
        with mg.enable_grad():
            ctx.layer(h).tanh().backward(grad)
        return None, h.grad


class Meddle(mg.autograd.Function):
    @staticmethod
    def forward(ctx, meddle, h):
        ctx.meddle = meddle
        return h * 2

    @staticmethod
    def backward(ctx, grad):
        ctx.meddle()
        return None, grad * 2


def loss_through(function, argument):
    h = mg.ones(3, requires_grad=True)
    for _ in range(3):
        h = function.apply(argument, h)
    return h.sum()


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("has_grads", [False, True])
def test_a_function_that_runs_its_own_backward_pass_changes_no_grad(look, has_grads):
    layer = nn.Linear(3, 3)
    loss = loss_through(Recompute, layer)
    if has_grads:
        loss.backward()
    held = layer.weight.grad
    before = held.tolist() if has_grads else None
    LOOKS[look](loss)
    assert layer.weight.grad is held
    assert (held.tolist() if has_grads else None) == before


def test_a_function_that_runs_its_own_backward_pass_shows_the_real_gradients():
    w, h, states = nn.Parameter(mg.randn(3)), mg.ones(3), []
    layer = nn.Linear(3, 3)
    for _ in range(3):
        h = Recompute.apply(layer, w * h)
        h.retain_grad()
        states.append(h)
    h.sum().backward()
    np.testing.assert_allclose(mg.unroll(h.sum()).grads("h"), [h.grad.tolist() for h in states], rtol=1e-5)


@pytest.mark.parametrize("look", LOOKS)
def test_a_function_that_edits_grads_and_draws_at_random_leaves_no_trace(look):
    def meddle():
        edited.grad.add_(1)
        cleared.grad = None
        mg.rand(2), mg.rand(2, generator=own), np.random.rand(), random.random()
        mg.manual_seed(5)

    def next_numbers():
        return mg.rand(1).item(), mg.rand(1, generator=own).item(), np.random.rand(), random.random()

    def seed():
        mg.manual_seed(1), own.manual_seed(2), np.random.seed(3), random.seed(4)

    own, edited, cleared = mg.Generator(), mg.ones(1, requires_grad=True), mg.ones(1, requires_grad=True)
    (3 * edited + 4 * cleared).backward()
    loss = loss_through(Meddle, meddle)
    seed()
    expected = next_numbers()
    seed()
    LOOKS[look](loss)
    assert next_numbers() == expected
    assert (edited.grad.item(), cleared.grad.item()) == (3, 4)
