"""A compiled scan differs from the loop only in speed."""

import gc
import itertools
import random
import threading
import weakref

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.engine.support import threads
from minigrad.scan.compiler import plan, toolchain


def by_hand(step, state, xs):
    ys = []
    for x in xs:
        state, y = step(state, x)
        ys.append(y)
    return state, mg.stack(ys)


class Doubled(mg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad


def hooked(x):
    x.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
    return x


def in_place(x):
    x[0] = 1.0
    return x


def counting():
    calls = [0]

    def change(x):
        calls[0] += 1
        return x / calls[0]

    return change


def ticking():
    clock = itertools.count(1)
    return lambda x: x / next(clock)


def through_an_attribute():
    class Schedule:
        rate = 1.0

    def change(x):
        Schedule.rate *= 0.9
        return x * Schedule.rate

    return change


def through_an_array(size=5000):
    rates = np.ones(size)

    def change(x):
        rates[0] *= 0.9
        return x * float(rates[0])

    return change


def through_a_list(size=5000):
    rates = [1.0] * size

    def change(x):
        rates[-1] *= 0.9
        return x * rates[-1]

    return change


AWKWARD_STEPS = {
    "branch": lambda: lambda x: x if x.sum() > 0 else -2 * x,
    "item": lambda: lambda x: x * x[0].item(),
    "float": lambda: lambda x: x * float(x[0]),
    "tolist": lambda: lambda x: x * max(x.tolist()),
    "data": lambda: lambda x: x * x.data,
    "detach": lambda: lambda x: x * x.detach(),
    "numpy": lambda: lambda x: x * np.sin(x.detach().numpy()),
    "tensor": lambda: lambda x: x * mg.tensor(x),
    "mask": lambda: lambda x: x + x[x > 0].sum(),
    "topk": lambda: lambda x: x + x.topk(2)[0].sum(),
    "max": lambda: lambda x: x * x.max(0)[0],
    "one_hot": lambda: lambda x: x * F.one_hot(x.argmax(), 3),
    "dropout": lambda: lambda x: F.dropout(x, 0.5),
    "randn": lambda: lambda x: x + mg.randn_like(x),
    "multinomial": lambda: lambda x: x * mg.multinomial(x.softmax(0), 1),
    "random": lambda: lambda x: x * random.random(),
    "np.random": lambda: lambda x: x * np.random.rand(),
    "generator": lambda: lambda x, rng=np.random.default_rng(0): x * rng.random(),  # noqa: B008
    "no_grad": lambda: lambda x: x * mg.no_grad()(mg.sin)(x),
    "function": lambda: Doubled.apply,
    "hook": lambda: hooked,
    "in place": lambda: in_place,
    "inner scan": lambda: lambda x: mg.scan(lambda s, v: (s * v, s), x[0], x)[1],
    "counter": counting,
    "iterator": ticking,
    "attribute": through_an_attribute,
    "array": through_an_array,
    "huge array": lambda: through_an_array(10**6),
    "list": through_a_list,
    "huge list": lambda: through_a_list(10**5),
}


@pytest.mark.parametrize("name", AWKWARD_STEPS)
def test_step_that_may_defeat_tracing_gives_what_the_loop_gives(name, backend):
    w, xs, results = mg.randn(3, 3, requires_grad=True), mg.randn(9, 3), []
    for scan in (by_hand, mg.scan):
        mg.manual_seed(1), random.seed(1), np.random.seed(1)
        change = AWKWARD_STEPS[name]()
        with mg.scan_backend(backend):
            _, ys = scan(lambda h, x, change=change: (mg.tanh(change(w @ h + x)), h), mg.ones(3), xs)
        results.append([ys.detach().numpy(), mg.autograd.grad(ys.sum(), w)[0].numpy()])
    for ours, right in zip(*results, strict=True):
        np.testing.assert_allclose(ours, right, atol=1e-4)


def test_plan_follows_parameters_numbers_attributes_and_mode(backend):
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.dropout, self.leak, self.squash = nn.Linear(3, 3), nn.Dropout(0.5), 0.5, mg.tanh

        def forward(self, x, h):
            return self.leak * h + self.squash(self.dropout(self.linear(h)) + x) * gain

    cell, gain, xs = Cell().eval(), 1.0, mg.randn(9, 2, 3)
    step, seen = (lambda h, x: (cell(x, h), h)), set()
    changes = [
        lambda: None,
        lambda: cell.linear.weight.data.mul_(2),
        lambda: setattr(cell, "leak", 0.25),
        lambda: setattr(cell, "squash", mg.sigmoid),
        lambda: setattr(cell, "linear", nn.Linear(3, 3)),
        lambda: None,
        cell.train,
    ]
    for number, change in enumerate(changes):
        change()
        gain = 2.0 if number >= 5 else gain
        mg.manual_seed(2)
        with mg.scan_backend(backend):
            ours = mg.scan(step, mg.ones(2, 3), xs)[0]
        assert mg.last_scan().backend == backend
        mg.manual_seed(2)
        assert mg.allclose(ours, by_hand(step, mg.ones(2, 3), xs)[0], atol=1e-5)
        seen.add(ours.sum().item())
    assert len(seen) == len(changes)


@pytest.mark.parametrize(
    ("layer", "setting", "value"), [(nn.GRU, "reset_after", False), (nn.RNN, "nonlinearity", "relu")]
)
def test_built_in_layer_follows_a_changed_setting(layer, setting, value, backend):
    layer, x = layer(3, 4), mg.randn(9, 2, 3)
    with mg.scan_backend(backend):
        before = layer(x)[0]
        setattr(layer, setting, value)
        after = layer(x)[0]
    with mg.scan_backend("loop"):
        assert mg.allclose(after, layer(x)[0], atol=1e-5)
    assert not mg.allclose(after, before, atol=1e-3)


@pytest.mark.parametrize("make", [lambda: nn.LSTM(3, 4, bidirectional=True), lambda: nn.Recurrent(nn.GRUCell, 3, 4)])
def test_pictures_hooks_and_second_derivatives_are_as_with_the_loop(make, backend):
    layer, x, seen = make().double(), mg.randn(5, 2, 3, dtype=mg.float64, requires_grad=True), {}
    for name in ("loop", backend):
        hooked = []
        with mg.scan_backend(name):
            output = layer(x, lengths=[5, 3])[0]
        output.register_hook(hooked.append)
        loss = output.square().sum()
        (grad,) = mg.autograd.grad(loss, x, create_graph=True)
        numbers = [hooked[0], *mg.autograd.grad(grad.square().sum(), list(layer.parameters()))]
        seen[name] = mg.draw(loss, detail="op").source, str(mg.unroll(loss)), numbers
    assert seen[backend][:2] == seen["loop"][:2]
    assert all(map(mg.allclose, seen[backend][2], seen["loop"][2]))


def test_nan_and_inf_propagate_and_anomaly_detection_names_the_step(backend):
    lstm, x = nn.LSTM(3, 4), mg.randn(9, 2, 3)
    x[4, 0, 0], x[2, 1, 0] = mg.nan, mg.inf
    with mg.scan_backend(backend):
        output = lstm(x)[0]
        output.sum().backward()
        with mg.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"log made inf at step 3"):
            mg.scan(lambda h, x: (h + x.log(), None), mg.tensor(0.0, requires_grad=True), 2 - mg.arange(9.0))
    assert output.isnan().any(-1).T.tolist() == [[False] * 4 + [True] * 5, [False] * 9]
    assert lstm.weight_hh_l0.grad.isnan().all()


def test_live_graphs_and_threads_share_no_buffer(backend):
    lstm, inputs, found = nn.LSTM(3, 32), mg.randn(4, 40, 8, 3), {}

    def loss_of(i):
        with mg.scan_backend(backend):
            return lstm(inputs[i])[0].square().sum()

    def gradient(loss):
        return mg.autograd.grad(loss, lstm.weight_hh_l0)[0].tolist()

    one_at_a_time = [gradient(loss_of(i)) for i in range(4)]
    assert list(map(gradient, [loss_of(i) for i in range(4)])) == one_at_a_time
    work = lambda i: found.update({i: [gradient(loss_of(i)) for _ in range(10)]})  # noqa: E731
    started = [threading.Thread(target=work, args=[i]) for i in range(4)]
    [thread.start() for thread in started], [thread.join() for thread in started]
    assert found == {i: [right] * 10 for i, right in enumerate(one_at_a_time)}


def test_bits_do_not_depend_on_the_threads(needs_compiler, monkeypatch):
    lstm, x, results = nn.LSTM(9, 40), mg.randn(16, 22, 9), []
    monkeypatch.setattr(toolchain, "_WORK_FOR_A_THREAD", 1)
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        monkeypatch.setattr(plan, "_plans", {})
        results.append([grad.tolist() for grad in mg.autograd.grad(lstm(x)[0].sum(), list(lstm.parameters()))])
    assert results[0] == results[1]


def test_graph_is_freed_without_the_cycle_collector(backend):
    w = mg.randn(3, requires_grad=True)
    gc.disable()
    try:
        with mg.scan_backend(backend):
            for scan in (lambda x: nn.GRU(3, 3)(x)[0], lambda x: mg.scan(lambda h, x: (h * w + x, h), x[0], x)[1]):
                x = mg.randn(9, 3)
                output, kept = scan(x), weakref.ref(x._array)
                del x, output
                assert kept() is None
    finally:
        gc.enable()


def test_back_end_depends_on_the_length_alone(needs_compiler):
    gru, chosen = nn.GRU(3, 4), []
    for steps in (40, 5, 15, 6, 16, 5):
        gru(mg.randn(steps, 2, 3))
        chosen.append(mg.last_scan().backend)
    assert chosen == ["c", "loop", "numpy", "numpy", "c", "loop"]


def test_new_lengths_batches_and_numbers_do_not_recompile(needs_compiler):
    lstm, w = nn.LSTM(3, 5), mg.randn(3, requires_grad=True)

    def run(steps, batch):
        lstm(mg.randn(steps, batch, 3))[0].sum().backward()
        mg.scan(lambda h, x: (h * w / steps + x, h), mg.zeros(batch, 3), mg.randn(steps, batch, 3))[1].sum().backward()

    run(20, 1), run(20, 2), run(20, 8)
    compiled = toolchain._compiled.cache_info().misses
    for size in range(3, 20):
        run(16 + size, size)
    assert toolchain._compiled.cache_info().misses == compiled


def test_environment_variable_forces_a_back_end(monkeypatch):
    rnn, x = nn.RNN(3, 4), mg.randn(20, 3)
    monkeypatch.setenv("MINIGRAD_SCAN", "Loop")
    rnn(x)
    assert (mg.last_scan().backend, mg.last_scan().source) == ("loop", "")
    with mg.scan_backend("numpy"):
        rnn(x)
    assert "def forward(" in mg.last_scan().source
    monkeypatch.setenv("MINIGRAD_SCAN", "fast")
    with pytest.raises(ValueError, match="MINIGRAD_SCAN must be one of auto, loop, numpy, c"):
        rnn(x)


def test_no_text_of_the_users_gets_into_the_source(backend):
    w = mg.randn(3, requires_grad=True).named("secret")

    def secret(h, x):
        return (h * w + 0.123456 * x).named("secret */"), h

    with mg.scan_backend(backend):
        mg.scan(secret, mg.zeros(3), mg.randn(9, 3))[1].sum().backward()
    assert "def backward(" in mg.last_scan().source
    assert "secret" not in mg.last_scan().source


def test_hundred_thousand_steps(backend):
    w = mg.tensor([1.0], dtype=mg.float64, requires_grad=True)
    with mg.scan_backend(backend):
        mg.scan(lambda h, x: (w * h + x, None), w * 0, mg.ones(100_000, 1, dtype=mg.float64))[0].backward()
    assert w.grad.item() == sum(range(100_000))
