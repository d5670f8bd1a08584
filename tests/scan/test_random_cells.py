"""Each back end against the plain loop, which finite differences and PyTorch check elsewhere."""

import functools
import math
import random
import tracemalloc

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.scan.compiler import plan, system, toolchain

UNARY = [
    mg.tanh, mg.sigmoid, mg.relu, mg.sin, mg.abs, mg.neg, F.softplus, F.leaky_relu, lambda a: 1 - a, lambda a: a**2,
    lambda a: a.clamp(-0.3, 0.4), lambda a: (-a * a).exp(), lambda a: (1 + a * a).log(), lambda a: (1 + a * a).sqrt(),
    lambda a: a - a.mean(-1, keepdim=True), lambda a: a / (1 + a.abs().sum(-1, keepdim=True)),
]  # fmt: skip
BINARY = [mg.add, mg.sub, mg.mul, mg.maximum, lambda a, b: a / (2 + b.cos()), lambda a, b: mg.where(a > 0.1, a, b)]
BEYOND_C = [lambda a: a.softmax(-1), lambda a: a.flip(-1), lambda a: a - a.mean(0), lambda a: a * a.amax(0, True)]


def random_cell(rng, inputs, width, dtype, unary):
    """A step made of random ops, and its parameters."""
    parameters = []

    def parameter(*shape):
        parameters.append((mg.randn(*shape, dtype=dtype) / shape[0] ** 0.5).requires_grad_())
        return parameters[-1]

    def line():
        """From (x, the values so far) to more values."""
        a, b, kind = rng.randrange(99), rng.randrange(99), rng.randrange(7)
        at = lambda values, i: values[i % len(values)]  # noqa: E731
        if kind == 0:
            w, bias = parameter(inputs + width, 3 * width), parameter(3 * width)
            return lambda x, v: (mg.cat([x, at(v, a)], -1) @ w + bias).chunk(3, -1)
        if kind == 1:
            w = parameter(width, 2 * width)
            return lambda x, v: [F.linear(mg.cat([at(v, a), at(v, b)], -1), w)]
        if kind == 2:
            scale, number = parameter(width), parameter(1).squeeze()
            return lambda x, v: [scale * at(v, a) + number]
        if kind == 3:
            return lambda x, v: [mg.cat([at(v, a)[:, 1:], x[:, :1]], -1)]
        function = rng.choice(unary if kind == 4 else BINARY)
        return lambda x, v: [function(at(v, a)) if kind == 4 else function(at(v, a), at(v, b))]

    w_x, lines, picks = parameter(inputs, width), [line() for _ in range(rng.randint(3, 9))], rng.sample(range(1, 5), 3)

    def step(state, x):
        values = [*state, x @ w_x]
        for more in lines:
            values += more(x, values)
        new = tuple(mg.tanh(values[-i] + values[2]) for i in picks[:2])
        return new, (new[0], values[-picks[2]])

    return step, parameters


def results(backend, run, leaves, weights):
    with mg.scan_backend(backend):
        outputs = run()
    loss = sum((output * weight).sum() for output, weight in zip(outputs, weights, strict=True) if weight is not None)
    return [*outputs, *(mg.autograd.grad(loss, leaves, allow_unused=True) if loss.requires_grad else ())]


def assert_agrees(backend, run, leaves, used=None):
    with mg.scan_backend("loop"):
        weights = [mg.randn_like(output) if used is None or i in used else None for i, output in enumerate(run())]
    expected = results("loop", run, leaves, weights)
    for ours, right in zip(results(backend, run, leaves, weights), expected, strict=True):
        assert (ours is None) == (right is None)
        if right is not None:
            assert ours.requires_grad == right.requires_grad
            ours, right = ours.detach().numpy(), right.detach().numpy()
            tolerance = (1e-4 if right.dtype == mg.float32 else 1e-11) * abs(right[np.isfinite(right)]).max(initial=1)
            np.testing.assert_allclose(ours, right, 0, tolerance, strict=True)


def check_random_cell(seed, backend, unary):
    rng = random.Random(seed)
    mg.manual_seed(seed)
    dtype, reverse = (mg.float32, mg.float64)[seed % 2], rng.random() < 0.3
    steps, batch, inputs, width = (rng.choice(n) for n in ([1, 2, 5, 8], [1, 3, 8, 15], [1, 4, 9], [2, 7, 33, 67]))
    step, parameters = random_cell(rng, inputs, width, dtype, unary)
    xs = mg.randn(steps, batch, inputs, dtype=dtype, requires_grad=rng.random() < 0.7)
    first = tuple(mg.randn(batch, width, dtype=dtype, requires_grad=rng.random() < 0.7) for _ in range(2))

    def run():
        state, ys = mg.scan(step, first, xs, reverse=reverse)
        return [*state, *ys]

    leaves = [x for x in (xs, *first, *parameters) if x.requires_grad and x.is_leaf]
    assert_agrees(backend, run, leaves, used=[rng.randrange(3), *rng.sample(range(4), rng.randint(0, 4))])


@pytest.mark.parametrize("seed", range(30))
def test_random_cell_agrees_with_the_loop(seed, backend):
    check_random_cell(seed, backend, UNARY)
    assert mg.last_scan().backend == backend, mg.last_scan().reason


SINGULAR = [mg.sqrt, mg.log, lambda a: 1 / a, lambda a: a.abs() ** 0.5, mg.relu, mg.tanh, lambda a: a * 0, mg.sign]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("seed", "backend"), [(seed, "c" if seed < 12 else "numpy") for seed in range(300)])
def test_random_cell_with_unused_outputs_nan_inf_and_zeros_agrees(seed, backend):
    """The parts of the state feed each other at random, so that a gradient reaches some only at some steps."""
    rng = random.Random(seed)
    mg.manual_seed(seed)
    steps, reverse = rng.choice([1, 2, 3, 6]), rng.random() < 0.3
    first, weights = ([(mg.rand(2, 3).double() + 0.5).requires_grad_(rng.random() < 0.8) for _ in "abc"] for _ in "hw")
    xs = mg.rand(steps, 2, 3).double() + 0.5
    xs[rng.choice([0, -1]), 0, 0] = rng.choice([0, 0, 0, 1, mg.inf, mg.nan])
    xs.requires_grad_()
    lines = [(rng.choice(SINGULAR), rng.sample(range(7), rng.randint(1, 3))) for _ in range(4)]

    def step(state, x):
        values = [*state, x, *weights]
        *state, y = (function(math.prod(values[i] for i in picks)) for function, picks in lines)
        return tuple(state), y

    def run():
        state, ys = mg.scan(step, tuple(first), xs, reverse=reverse)
        assert mg.last_scan().backend != "loop" or mg.last_scan().reason == "it was asked for"
        return [*state, ys]

    leaves = [x for x in (xs, *first, *weights) if x.requires_grad]
    assert_agrees(backend, run, leaves, used=rng.sample(range(4), rng.randint(1, 2)))


HANDOVERS = {
    "swapped": lambda a, b, x, w: (b, a),
    "delayed": lambda a, b, x, w: (mg.tanh(b * w + x), a),
    "input and weight": lambda a, b, x, w: (x, w),
    "one value twice": lambda a, b, x, w: (mg.tanh(a * b + x * w),) * 2,
}


@pytest.mark.parametrize("name", HANDOVERS)
def test_state_that_is_only_handed_on_agrees_after_odd_and_even_lengths(name, backend):
    a, b, w, xs = (mg.randn(*shape, 2, 3, requires_grad=True) for shape in [(), (), (), (5,)])

    def run(steps):
        state, ys = mg.scan(lambda s, x: (HANDOVERS[name](*s, x, w), s[0] * x + s[1]), (a, b), xs[:steps])
        return [*state, ys]

    for steps in (4, 5):
        assert_agrees(backend, lambda steps=steps: run(steps), [a, b, w, xs])
        assert mg.last_scan().backend == backend, mg.last_scan().reason


def test_unused_last_state_is_not_differentiated(backend):
    w, xs = mg.tensor(2.0, requires_grad=True), mg.tensor([1.0] * 19 + [0])
    with mg.scan_backend(backend):
        mg.scan(lambda h, x: ((h * w * x).sqrt(), h), mg.ones(1), xs)[1].sum().backward()
    powers = [1 - 2.0**-t for t in range(20)]  # h at step t is w to this power
    assert w.grad.item() == pytest.approx(sum(p * 2 ** (p - 1) for p in powers))
    assert (mg.last_scan().backend, mg.last_scan().reason) == ("loop", "the backward pass met NaN or inf")


def test_report_tells_of_a_backward_pass_that_did_not_compile(needs_compiler, monkeypatch):
    monkeypatch.setattr(plan, "_plans", {})
    output = nn.RNN(2, 3)(mg.randn(20, 2))[0]
    assert mg.last_scan().backend == "c"

    def fail(*arguments):
        raise toolchain.CompilerError("the disk is full")

    monkeypatch.setattr(toolchain, "load_loop", fail)
    output.sum().backward()
    assert mg.last_scan().backend == "numpy"
    assert mg.last_scan().reason == "the backward pass is not C: the disk is full"


@pytest.mark.parametrize("seed", range(30, 50))
def test_random_cell_with_ops_that_c_lacks_still_agrees(seed, backend):
    check_random_cell(seed, backend, BEYOND_C)
    assert mg.last_scan().backend != "loop"


@pytest.mark.parametrize("tuning", [[], ["-mavx2", "-mfma"]], ids=["128 bits", "256 bits"])
@pytest.mark.parametrize("rivals_blas", [False, True])
def test_c_agrees_on_narrower_processors(tuning, rivals_blas, needs_compiler, monkeypatch):
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    available = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    if tuning and available.isdisjoint({"AVX2", "X86_V3"}):
        pytest.skip("this processor has no AVX2")
    monkeypatch.setattr(system, "_TUNING", {"x86_64": tuning})
    monkeypatch.setattr(toolchain, "_compiled", functools.cache(toolchain._compiled.__wrapped__))
    monkeypatch.setattr(toolchain, "rivals_blas", lambda: rivals_blas)
    monkeypatch.setattr(plan, "_plans", {})
    lstm, x = nn.LSTM(5, 37), mg.randn(13, 17, 5, requires_grad=True)
    assert_agrees("c", lambda: [lstm(x)[0]], [x, *lstm.parameters()])
    assert mg.last_scan().backend == "c"


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(5, 19, num_layers=2, bidirectional=True, proj_size=6, dropout=0.3),
        lambda: nn.LSTM(5, 270, bias=False, dtype=mg.float64),
        lambda: nn.GRU(5, 35, bidirectional=True),
        lambda: nn.GRU(5, 7, reset_after=False, dtype=mg.float64),
        lambda: nn.RNN(5, 9, nonlinearity="relu"),
        lambda: nn.RNN(5, 9, nonlinearity=F.leaky_relu),
        lambda: nn.Recurrent(nn.LSTMCell, 5, 11, bidirectional=True),
    ],
)
@pytest.mark.parametrize("lengths", [None, [12, 0, 3, 12, 7, 1, 9, 2, 11]])
def test_layers_agree_with_the_loop(make, lengths, backend):
    layer = make()
    x = mg.randn(12, 9, 5, dtype=next(layer.parameters()).dtype, requires_grad=True)

    def run():
        mg.manual_seed(1)
        output, state = layer(x, lengths=lengths)
        return [output, *(state if isinstance(state, tuple) else [state])]

    assert_agrees(backend, run, [x, *layer.parameters()])
    assert mg.last_scan().backend == backend
    with mg.no_grad(), mg.scan_backend(backend):
        unrecorded = run()[0]
    assert mg.allclose(unrecorded, run()[0], atol=1e-5)


def test_tied_weights_get_the_sum(backend):
    rnn, x = nn.RNN(4, 4), mg.randn(7, 2, 4)
    assert_agrees(backend, lambda: [rnn(x)[0]], list(rnn.parameters()))
    rnn.weight_hh_l0 = rnn.weight_ih_l0
    assert_agrees(backend, lambda: [rnn(x)[0]], list(rnn.parameters()))


@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 4)])
def test_states_of_any_rank_and_embeddings_in_the_step(shape, backend):
    table, w = mg.randn(6, *shape, requires_grad=True), mg.randn(shape, requires_grad=True)
    tokens = mg.randint(6, (9,))
    assert_agrees(backend, lambda: mg.scan(lambda h, i: (mg.tanh(w * h + table[i]), h), w * 2, tokens), [table, w])


# Each gives a new matrix state and a y, from the state m (batch, 3, 4), u (batch, 3), v (batch, 4) and w (3, 4).
MATRIX_STEPS = {
    "outer product": lambda m, u, v, w: (m + u[:, :, None] * v[:, None], (m * v[:, None]).sum(2)),
    "row first": lambda m, u, v, w: (m + v.unsqueeze(1) * u.unsqueeze(2), (u.unsqueeze(2) * m).sum(1)),
    "decay": lambda m, u, v, w: ((u[..., None] * w).sigmoid() * m, (m * w).sum(-1)),
    "three factors": lambda m, u, v, w: (m + u[..., None] * v[:, None] * u.cos()[..., None], (m * w).sum(1)),
    "over the batch": lambda m, u, v, w: (m * (m * u[..., None]).sum(0).tanh(), (m * v[:, None]).sum(0)),
    "bmm": lambda m, u, v, w: (m + mg.bmm(u[..., None], v[:, None]), mg.bmm(u[:, None], m)[:, 0]),
    "einsum": lambda m, u, v, w: (m.tanh() + mg.einsum("bi,ij->bij", u, w), mg.einsum("bij,bi->bj", m, u)),
    "delta rule": lambda m, u, v, w: (m + (u[..., None] - m @ v[..., None]).tanh() @ v[:, None], m.mT),
    "expanded": lambda m, u, v, w: (u[..., None].expand(m.shape) * v[:, None] + m, u[:, :1].expand(u.shape) * u[0]),
    "heads": lambda m, u, v, w: (m * w.tanh(), (mg.stack([m, -m], 1) * mg.stack([v, v * v], 1)[:, :, None]).sum(3)),
    "same shape": lambda m, u, v, w: (m / (1 + (m * m).sum(2, keepdim=True)), (m * u[..., None]).sum((1, 2))),
    "mask": lambda m, u, v, w: (m * (u > 0)[..., None] * (u < 1)[..., None] + w, (m * (v > 0)[:, None]).sum(2)),
}


@pytest.mark.parametrize("batch", [1, 2, 700], ids=["one row", "small", "large"])
@pytest.mark.parametrize("name", MATRIX_STEPS)
def test_matrix_state_agrees_with_the_loop(name, batch):
    shapes = [(batch, 3, 4), (5, batch, 3), (5, batch, 4), (3, 4)]
    m, u, v, w = leaves = [mg.randn(shape, dtype=mg.float64, requires_grad=True) for shape in shapes]
    for reverse in (False, True):
        run = functools.partial(mg.scan, lambda m, x: MATRIX_STEPS[name](m, *x, w), m, (u, v), reverse=reverse)
        assert_agrees("numpy", run, leaves)
        assert mg.last_scan().backend == "numpy", mg.last_scan().reason


def test_state_space_keeps_only_its_states_and_decays():
    steps, state = 40, mg.zeros(8, 32, 64)
    rates, u, v = (mg.rand(shape, requires_grad=True) for shape in [(32, 64), (steps, 8, 32, 1), (steps, 8, 1, 64)])

    def step(h, x):
        h = (-x[0] * rates).exp() * h + x[0] * x[1] * x[0].sin()
        return h, (h * x[1]).sum(2)

    with mg.scan_backend("numpy"):
        mg.scan(step, state, (u, v))[1].sum().backward()  # writes the code
        tracemalloc.start()
        mg.scan(step, state, (u, v))[1].sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * steps * state.numpy().nbytes  # those two stacks, and less than one more for all the rest


def test_softplus_outside_the_loop_is_accurate_over_its_whole_range():
    x = mg.tensor([*np.linspace(-30, 30, 601), 1e-8, -1e-30, 80, -80, 1e3, -1e3, mg.inf, -mg.inf, mg.nan]).float()
    with mg.scan_backend("numpy"), np.errstate(all="ignore"):
        _, y = mg.scan(lambda h, x: (h, F.softplus(x)), mg.zeros(1), x)
        right = np.logaddexp(x.numpy().astype(np.longdouble), 0)
    np.testing.assert_allclose(y.numpy(), right.astype(np.float32), rtol=4 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("dtype", [mg.float32, mg.float64])
def test_functions_in_c_are_accurate_over_their_whole_range(dtype, needs_compiler):
    x = mg.tensor([*np.linspace(-30, 30, 601), 1e-8, -1e-30, 80, -80, 1e3, -1e3, mg.inf, -mg.inf, mg.nan], dtype=dtype)
    with mg.scan_backend("c"):
        step = lambda h, x: (h, (mg.tanh(x + h), mg.sigmoid(x + h), mg.exp(x + h), F.softplus(x + h)))  # noqa: E731
        _, ys = mg.scan(step, mg.zeros_like(x), x[None])
    assert "tanh_of(" in mg.last_scan().source
    exact = x.numpy().astype(np.longdouble)
    with np.errstate(all="ignore"):
        for y, right in zip(
            ys, [np.tanh(exact), 1 / (1 + np.exp(-exact)), np.exp(exact), np.logaddexp(exact, 0)], strict=True
        ):
            np.testing.assert_allclose(y[0].numpy(), right.astype(dtype), rtol=4 * np.finfo(dtype).eps)
