"""Formulas on large arrays run as C, and mean what their plain form means. tests/engine/test_large.py has PyTorch's."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import ops
from minigrad.engine.support import threads
from minigrad.engine.support.formulas import formula
from minigrad.scan.compiler import formula as compiler
from minigrad.scan.compiler import plan, toolchain

LARGE = (400, 350)
OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "weight_decay": 0.1, "maximize": True},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "RMSprop": {"centered": True, "momentum": 0.5},
    "Adagrad": {},
    "Adadelta": {},
}


def normal(shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.fixture
def compiled(needs_compiler, monkeypatch):
    """The C loops that the test has loaded."""
    sources, load_loop = [], toolchain.load_loop
    monkeypatch.setattr(compiler, "_loops", {})
    monkeypatch.setattr(plan, "_plans", {})
    monkeypatch.setattr(toolchain, "load_loop", lambda *given: sources.append(given[0]) or load_loop(*given))
    return sources


def in_both(compute):
    """What it gives by default, and in its plain form."""
    with mg.scan_backend("loop"):
        plain = compute()
    return compute(), plain


def updated(name, start, grads):
    w = mg.tensor(start, requires_grad=True)
    optimizer = getattr(mg.optim, name)([w], lr=0.1, **OPTIMIZERS[name])
    for grad in grads:
        w.grad = mg.tensor(grad)
        optimizer.step()
        optimizer.param_groups[0]["lr"] /= 2
    return w.detach().numpy()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_new_rates_and_shapes_need_no_new_code(name, compiled):
    for shape in [LARGE, (150_001,), (70, 50, 41)]:
        start, *grads = normal((5, *shape)).astype("f")
        np.testing.assert_allclose(*in_both(lambda: updated(name, start, grads)), atol=2e-6)  # noqa: B023
    assert len(compiled) == 2  # the first update has no state to read


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3000, 50), (5, 30_001), (140_000, 1), (40, 50, 77)])
def test_log_softmax_keeps_nan_and_inf_where_they_are(shape, dtype, compiled):
    values, seed = (30 * normal((2, *shape))).astype(dtype)
    rows = values.reshape(-1, shape[-1])
    rows[0, 0], rows[1, -1], rows[2, 0], rows[3] = np.nan, np.inf, -np.inf, -np.inf

    def compute():
        x = mg.tensor(values, requires_grad=True)
        (y := x.log_softmax(-1)).backward(mg.tensor(seed))
        return y.detach().numpy(), x.grad.numpy()

    for ours, plain in zip(*in_both(compute), strict=True):
        assert ours.dtype == dtype
        largest = abs(plain[np.isfinite(plain)]).max()
        np.testing.assert_allclose(ours, plain, rtol=0, atol=8 * np.finfo(dtype).eps * largest)
    assert len(compiled) == 2


@pytest.mark.parametrize("arranged", [np.asfortranarray, lambda x: x[::-1], lambda x: np.broadcast_to(x[0], x.shape)])
def test_any_layout_gives_the_same_bits(arranged, compiled):
    x = arranged(normal(LARGE))
    assert np.array_equal(ops.log_softmax(x, (1,)), ops.log_softmax(x.copy(order="C"), (1,)))
    assert len(compiled) == 1


def test_a_long_sum_keeps_its_accuracy(compiled):
    """One term after another, in 16 lanes or fewer, the error is over 1e-13."""
    x = np.full((2, 1_000_000), 0.1)
    np.testing.assert_allclose(formula(lambda x: x * ops.sum_(x, (1,)))(x), 0.1 * 100_000, rtol=5e-14)
    assert len(compiled) == 1


def test_bits_do_not_depend_on_the_threads(compiled, monkeypatch):
    start, *grads = normal((3, 1001, 333)).astype("f")
    results = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        results.append((updated("Adam", start, grads).tobytes(), ops.log_softmax(start, (1,)).tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x, y: x - ops.sum_(y, (0,)), "float32"),
        (lambda x, y: x**2 + y, "float32"),
        (lambda x, y: x * np.float64(2), "float32"),
        (lambda x, y: x, "float32"),
        (lambda x, y: x * y + 1, "float16"),
        (lambda x, y: x * y + 1, "int64"),
    ],
)
def test_what_c_cannot_compute_runs_as_numpy(function, dtype, compiled):
    x, y = (9 * normal((2, *LARGE))).astype(dtype)
    np.testing.assert_array_equal(formula(function)(x, y), function(x, y), strict=True)
    assert not compiled


def test_a_large_state_that_the_user_set_may_be_a_tensor():
    w = mg.ones(LARGE, requires_grad=True)
    w.grad, optimizer = mg.ones(LARGE), mg.optim.SGD([w], lr=1, momentum=0.5)
    optimizer.state[w]["momentum_buffer"] = mg.full(LARGE, 4.0)
    optimizer.step()
    assert (w == 1 - (0.5 * 4 + 1)).all()


def test_a_missing_compiler_is_looked_for_once(compiled, monkeypatch):
    monkeypatch.setenv("CC", "there-is-no-such-compiler")
    x = np.zeros(LARGE)
    for _ in range(3):
        np.testing.assert_allclose(ops.log_softmax(x, (1,)), -np.log(LARGE[1]))
    assert len(compiled) == 1


def test_a_small_script_never_waits_for_the_compiler(compiled):
    cell, head = nn.LSTMCell(8, 32), nn.Linear(32, 100)
    weights = [*cell.parameters(), *head.parameters()]
    optimizer = mg.optim.Adam(weights)
    for _ in range(3):
        state, loss = None, 0
        for x in mg.randn(20, 8, 8):
            state = cell(x, state)
            loss = loss + nn.functional.cross_entropy(head(state[0]), mg.arange(8))
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 0.1)
        optimizer.step()
    assert not compiled
