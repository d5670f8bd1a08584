"""The paths that only large arrays and long graphs take."""

import numpy as np
import pytest

import minigrad as mg

RANDOM = np.random.default_rng(0)


def in_both(program):
    for ours, theirs in zip(program(mg), program(pytest.importorskip("torch")), strict=True):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "axis"), [((31, 10_000), 1), ((10_000, 31), 0), ((7, 50, 999), 1), ((1, 300_000), 1)]
)
def test_a_large_log_softmax_is_pytorchs(shape, axis):
    values, seed = RANDOM.normal(size=(2, *shape))

    def program(L):
        x = L.tensor(values, requires_grad=True)
        (y := x.log_softmax(axis)).backward(L.tensor(seed))
        return y, x.grad

    in_both(program)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adagrad", {"initial_accumulator_value": 0.1, "lr_decay": 0.1}),
        ("Adadelta", {}),
    ],
)
def test_a_large_update_is_pytorchs(name, settings):
    start, *grads = RANDOM.normal(size=(4, 1001, 300))

    def program(L):
        w = L.tensor(start, requires_grad=True)
        optimizer = getattr(L.optim, name)([w], **settings)
        for grad in grads:
            w.grad = L.tensor(grad)
            optimizer.step()
        return w, w.grad

    in_both(program)


@pytest.mark.parametrize("is_hooked", [False, True])
def test_a_wide_linear_in_a_loop_gets_pytorchs_gradient(is_hooked):
    weight, xs = RANDOM.normal(size=(300, 200)) / 20, RANDOM.normal(size=(20, 3, 1, 200))

    def program(L):
        w, loss = L.tensor(weight, requires_grad=True), 0
        for x in L.tensor(xs):
            transposed = w.T
            if is_hooked:
                transposed.register_hook(lambda grad: 2 * grad)
            loss = loss + (x @ transposed).tanh().sum() + L.nn.functional.linear(x[:, 0], w).square().sum()
        loss.backward()
        return loss, w.grad

    in_both(program)


@pytest.mark.parametrize("size", [10, 600])
def test_an_update_replaces_the_states_arrays_and_takes_any_that_the_user_set(size):
    w = mg.ones(size, size, requires_grad=True)
    w.grad, optimizer = mg.ones(size, size), mg.optim.SGD([w], lr=1, momentum=0.5)
    optimizer.state[w]["momentum_buffer"] = None
    optimizer.step()
    first = optimizer.state[w]["momentum_buffer"]
    optimizer.step()
    assert (first == 1).all()
    assert (w == 1 - 1 - 1.5).all()
