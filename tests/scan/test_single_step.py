"""One call of a built-in cell or layer is one node, and nobody can tell."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import history

MODULES = {
    "RNNCell": lambda L: L.nn.RNNCell(3, 4, nonlinearity="relu"),
    "LSTMCell": lambda L: L.nn.LSTMCell(3, 4),
    "GRUCell": lambda L: L.nn.GRUCell(3, 4, bias=False),
    "LSTM": lambda L: L.nn.LSTM(3, 5, 2, proj_size=4),
    "GRU": lambda L: L.nn.GRU(3, 4, 2),
    "two-way RNN": lambda L: L.nn.RNN(3, 2, bidirectional=True),
}
XS = np.random.default_rng(0).normal(size=(10, 2, 3))  # the first five calls run as plain ops
WIDE = np.random.default_rng(0).normal(size=(4, 300, 3)) / 4  # with this batch, every call runs as C


@pytest.fixture
def inputs(backend):
    return WIDE if backend == "c" else XS


def stepped(module, xs, watch=lambda state: None):
    state, loss = None, 0
    for x in xs:
        if hasattr(module, "num_layers"):
            h, state = module(x[None], state)
        else:
            state = module(x, state)
            h = state[0] if isinstance(state, tuple) else state
        watch(state)
        loss = loss + (h * h).sum()
    return loss


def pair(name):
    torch = pytest.importorskip("torch")
    ours, theirs = MODULES[name](mg).double(), MODULES[name](torch).double()
    theirs.load_state_dict({key: torch.tensor(value.numpy()) for key, value in ours.state_dict().items()})
    return [(mg, ours), (torch, theirs)]


def assert_same(results):
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-9, atol=1e-12)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", MODULES)
def test_gradients_of_two_updates_and_of_gradients_are_pytorchs(name, inputs):
    results = []
    for L, module in pair(name):
        xs, optimizer, found = (
            L.tensor(inputs, requires_grad=True),
            L.optim.SGD(module.parameters(), 0.2 / len(inputs[0])),
            [],
        )
        for _ in range(2):
            optimizer.zero_grad()
            stepped(module, xs).backward()
            found += [weight.grad.clone() for weight in (xs, *module.parameters())]
            optimizer.step()
        (grad,) = L.autograd.grad(stepped(module, xs), xs, create_graph=True)
        with L.no_grad():
            found.append(stepped(module, xs))
        results.append([*found, *L.autograd.grad((grad * grad).sum(), list(module.parameters()))])
    assert_same(results)


def test_a_hook_on_c_sees_and_changes_what_h_sends_it(inputs):
    results = []
    for L, cell in pair("LSTMCell"):
        seen = []
        xs = L.tensor(inputs)
        stepped(cell, xs, lambda state: state[1].register_hook(lambda g: seen.append(g) or 2 * g)).backward()  # noqa: B023
        results.append([*seen, cell.weight_hh.grad])
    assert_same(results)


@pytest.mark.parametrize("name", MODULES)
def test_there_are_fewer_nodes_and_the_same_picture_table_and_bits(name):
    module, seen = MODULES[name](mg), {}
    for backend in ("loop", "auto"):
        with mg.scan_backend(backend):
            loss = stepped(copy.deepcopy(module), mg.tensor(XS).float())
        pictures = [mg.draw(loss, detail=detail, steps=slice(None)).source for detail in ("cell", "gate", "op")]
        seen[backend] = len(history([loss._current_node()])), loss.item(), str(mg.unroll(loss)), *pictures
    assert seen["auto"][0] < seen["loop"][0]
    assert seen["auto"][1:] == seen["loop"][1:]


@pytest.mark.parametrize("name", MODULES)
def test_steps_in_c_give_the_same_picture_and_table(name, needs_compiler):
    module, seen = MODULES[name](mg).double(), {}
    for backend in ("loop", "auto"):
        with mg.scan_backend(backend):
            loss = stepped(copy.deepcopy(module), mg.tensor(WIDE))
        pictures = [mg.draw(loss, detail=detail, steps=slice(None)).source for detail in ("cell", "gate", "op")]
        seen[backend] = len(history([loss._current_node()])), str(mg.unroll(loss)), *pictures
    assert seen["auto"][0] < seen["loop"][0]
    assert seen["auto"][1:] == seen["loop"][1:]


@pytest.mark.parametrize("name", MODULES)
def test_earlier_calls_change_no_bit(name, inputs):
    module, xs = MODULES[name](mg), mg.tensor(inputs).float().requires_grad_()
    with mg.no_grad():
        losses = [stepped(module, xs).item() for _ in range(3)]
    grads = [mg.autograd.grad(stepped(module, xs), xs)[0].tolist() for _ in range(3)]
    assert losses == losses[:1] * 3
    assert grads[1] == grads[2] == grads[0]


def test_the_batch_the_weights_and_what_is_trained_may_change_between_calls():
    cell = nn.GRUCell(3, 4)
    plain = copy.deepcopy(cell)
    for batch, is_frozen in [(2, False), (3, False), (3, True), (2, False)]:
        results = []
        for module, backend in [(cell, "auto"), (plain, "loop")]:
            module.weight_hh.data.mul_(0.9)
            module.weight_ih.requires_grad_(not is_frozen)
            module.zero_grad()
            with mg.scan_backend(backend):
                stepped(module, mg.ones(8, batch, 3)).backward()
            results.append([weight.grad.numpy() for weight in module.parameters() if weight.requires_grad])
        for ours, right in zip(*results, strict=True):
            np.testing.assert_allclose(ours, right, rtol=1e-4, atol=1e-6)


def test_a_layer_that_has_stepped_can_be_pickled_and_copied():
    layer, xs = nn.LSTM(3, 4), mg.tensor(XS).float()
    right = stepped(layer, xs).item()
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), copy.copy(layer)):
        assert stepped(twin, xs).item() == right


@pytest.mark.parametrize("name", MODULES)
def test_old_weights_are_freed_without_the_cycle_collector(name):
    module, xs = MODULES[name](mg), mg.tensor(XS).float()
    optimizer, old = mg.optim.SGD(module.parameters(), 0.1), []
    gc.disable()
    try:
        for _ in range(5):
            old.append(weakref.ref(next(module.parameters())._freeze()))
            stepped(module, xs).backward()
            optimizer.step()
        assert [array() is None for array in old[1:4]] == [True] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("name", MODULES)
def test_an_empty_batch_gives_empty_states(name):
    assert stepped(MODULES[name](mg), mg.zeros(10, 0, 3)).item() == 0
