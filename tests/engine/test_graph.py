"""The traversal, and the life of a graph."""

import gc
import threading
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.engine import ops
from minigrad.engine.graph import Node, backpropagate
from minigrad.timeline.replay import Replay


def leaf(value):
    return mg.tensor(value, mg.float64, requires_grad=True)


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def live_nodes():
    return sum(type(item) is Node for item in gc.get_objects())


def test_shared_intermediate_waits_for_all_its_uses():
    x = leaf(2)
    u = 3 * x
    (u * u + u).backward()
    assert x.grad.item() == 39


def test_fifty_doublings_are_fifty_nodes():
    u = x = leaf(1)
    for _ in range(50):
        u = u + u
    u.backward()
    assert x.grad.item() == 2**50


def test_second_backward_adds_fresh_gradients_or_raises():
    x = leaf(1)
    y = (2 * x) * 3
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_graph_that_keeps_no_values_can_be_walked_twice():
    x = leaf(1)
    y = x + 1
    y.backward()
    y.backward()
    assert x.grad.item() == 2


def test_chain_too_deep_for_recursion_runs_differentiates_and_is_freed(no_collector):
    before = live_nodes()
    y = x = leaf(0)
    for _ in range(200_000):
        y = y + 1
    y.backward()
    assert (y.item(), x.grad.item()) == (200_000, 1)
    del x, y
    assert live_nodes() == before


def test_tensor_and_its_value_die_without_the_collector(no_collector):
    y = mg.tanh(leaf([1, 2]))
    y.retain_grad()
    y[0].backward(retain_graph=True)
    references = weakref.ref(y), weakref.ref(y._array)
    del y
    assert [reference() for reference in references] == [None, None]


def test_held_grad_follows_a_backward_after_one_with_create_graph():
    x = leaf(3)
    (x * x).backward(create_graph=True)
    held = x.grad
    (x * x).backward()
    assert held is x.grad
    assert held.item() == 12


def test_backward_releases_intermediate_values(no_collector):
    hidden = mg.tanh(leaf([1, 2]))
    value, loss = weakref.ref(hidden._array), (hidden * hidden).sum()
    del hidden
    assert value() is not None
    loss.backward()
    assert value() is None


@pytest.mark.parametrize("frozen", [False, True])
def test_training_loop_keeps_a_flat_number_of_nodes(no_collector, frozen):
    rnn, head = nn.LSTM(2, 3).requires_grad_(not frozen), nn.Linear(3, 1)
    optimizer = optim.Adam([*rnn.parameters(), *head.parameters()])
    state, counts, log, buffer = None, [], [], mg.zeros(0)
    for update in range(30):
        output, state = rnn(mg.randn(4, 1, 2), state)
        state = state if frozen else tuple(part.detach() for part in state)
        loss = head(output).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        log.append(loss.detach())
        buffer = mg.cat([buffer, mg.ones(1)])
        if update in (9, 29):
            counts.append(live_nodes())
    assert counts[1] <= counts[0]


def test_state_carried_without_detach_names_the_fix():
    w, h = leaf(0.5), mg.tensor(1.0)
    h = w * h
    (h * h).backward()
    w.grad = None
    with pytest.raises(RuntimeError, match=r"h\.detach\(\)"):
        ((w * h) ** 2).backward()
    assert w.grad is None
    ((w * h.detach()) ** 2).backward()
    assert w.grad.item() == 0.25


@pytest.mark.parametrize("layer", [nn.RNN, nn.LSTM, nn.GRU])
def test_layer_state_carried_without_detach_names_the_fix(layer):
    rnn = layer(2, 3)
    output, state = rnn(mg.randn(40, 1, 2))
    output.sum().backward()
    with pytest.raises(RuntimeError, match=r"h\.detach\(\)"):
        rnn(mg.randn(40, 1, 2), state)[0].sum().backward()


def test_grad_walks_only_what_leads_to_its_inputs():
    a, b = leaf(2), leaf(3)
    u = a * a
    u.backward()  # releases u's node
    assert mg.autograd.grad(u * b, b)[0].item() == 4
    assert mg.autograd.grad(u * b, u)[0].item() == 3
    assert b.grad is None


def test_grad_of_an_unused_input():
    a, b = leaf(2), leaf(3)
    with pytest.raises(RuntimeError, match="allow_unused"):
        mg.autograd.grad(a * a, b)
    assert mg.autograd.grad(a * a, [a, b], allow_unused=True)[1] is None


def test_third_derivative():
    x = leaf(0.3)
    y = mg.sin(x)
    for _ in range(3):
        (y,) = mg.autograd.grad(y, x, create_graph=True)
    assert y.item() == pytest.approx(-np.cos(0.3))


def test_backward_with_create_graph_leaves_a_differentiable_grad():
    x = leaf(2)
    (x**3).backward(create_graph=True)
    assert mg.autograd.grad(x.grad, x)[0].item() == 12


def test_hooks_see_the_whole_gradient_once_and_can_change_it():
    x, seen = leaf(2), []
    u = x * 1
    u.register_hook(lambda grad: seen.append(grad.item()))
    u.register_hook(lambda grad: grad * 10)
    u.register_hook(lambda grad: grad * 0).remove()
    x.register_hook(lambda grad: grad + 1)
    (u * u + u).backward()
    assert (seen, x.grad.item()) == ([5], 51)


def test_intermediate_grad_is_none_with_a_warning():
    u = leaf(1) * 2
    u.backward()
    with pytest.warns(UserWarning, match="retain_grad"):
        assert u.grad is None


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: leaf([1, 2]).backward(), r"\.sum\(\)"),
        (lambda: leaf([1, 2]).backward(mg.ones(1)), r"\(1,\).*\(2,\)"),
        (lambda: mg.ones(1).backward(), "does not require grad"),
        (lambda: mg.tensor([1], requires_grad=True), "only floating"),
        (lambda: leaf(1).numpy(), r"detach\(\)"),
        (lambda: mg.tensor([leaf(1), leaf(2)]), r"mg\.stack"),
        (lambda: (leaf(1) * 2).requires_grad_(False), r"detach\(\)"),
    ],
)
def test_misuse_names_the_fix(action, message):
    with pytest.raises(RuntimeError, match=message):
        action()


def test_no_grad_in_one_thread_leaves_another_alone():
    entered, done, inside = threading.Event(), threading.Event(), []

    def worker():
        with mg.no_grad():
            entered.set()
            done.wait(10)
            inside.append((leaf(1) * 2).requires_grad)

    thread = threading.Thread(target=worker)
    thread.start()
    entered.wait(10)
    outside = (leaf(1) * 2).requires_grad
    done.set()
    thread.join()
    assert (outside, inside) == (True, [False])


def test_grad_modes_nest_and_decorate():
    @mg.no_grad()
    def modes():
        yield mg.is_grad_enabled()
        with mg.enable_grad():
            inner = mg.is_grad_enabled()
        yield inner

    assert [(inside, mg.is_grad_enabled()) for inside in modes()] == [(False, True), (True, True)]
    assert mg.no_grad()(mg.is_grad_enabled)() is False


def test_decorated_generator_handles_throw_and_close_in_its_own_mode():
    seen = []

    @mg.no_grad()
    def steps():
        try:
            yield
        except ValueError:
            yield mg.is_grad_enabled()
        finally:
            seen.append(mg.is_grad_enabled())

    generator = steps()
    next(generator)
    assert generator.throw(ValueError()) is False
    generator.close()
    assert seen == [False]
    assert mg.is_grad_enabled()


def test_one_block_can_be_nested_in_itself():
    block = mg.no_grad()
    with block:
        with block:
            pass
        assert not mg.is_grad_enabled()
    assert mg.is_grad_enabled()


def test_node_prints_its_op_parents_shape_and_step():
    x = mg.ones(2, 3, requires_grad=True).named("x")
    with mg.step(2):
        h = x.tanh().named("h")
    source, node = x._current_node(), h._current_node()
    assert repr(source) == f"<Node #{source.serial} x = input, float32 (2, 3)>"
    assert repr(node) == f"<Node #{node.serial} h = tanh(#{source.serial}), float32 (2, 3) at step 3>"


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_interruption_leaves_the_engine_usable(error):
    def fail(*arguments):
        raise error

    with pytest.raises(error), mg.no_grad():
        nn.Sequential(nn.RNN(1, 1, nonlinearity=fail))(mg.ones(3, 1))
    a, b = leaf(2), leaf(3)
    u = a * a
    u.register_hook(fail)
    with pytest.raises(error):
        (u * b).backward()
    assert (a.grad, b.grad) == (None, None)
    (a * b).backward()
    assert (a.grad.item(), b.grad.item()) == (3, 2)
    with pytest.raises(RuntimeError, match=r"^add: "):  # no module or step is left in the scope
        mg.ones(2) + mg.ones(3)


def test_slices_in_a_loop_share_one_gradient_buffer(monkeypatch):
    fresh, add_part = [], ops.unindex.forward
    monkeypatch.setattr(ops.unindex, "forward", lambda *a, total: fresh.append(total is None) or add_part(*a, total))
    x = leaf(np.ones((100, 2)))
    sum(row.sum() for row in x).backward()
    assert (len(fresh), sum(fresh)) == (100, 1)


def test_replay_shows_what_was_recorded_after_backward_and_an_update():
    w, x = leaf(3), mg.tensor(2.0, mg.float64)
    u = w * x
    u.register_hook(lambda grad: grad * 100)
    loss = u * u
    loss.backward()
    w.data.fill_(0)
    x.fill_(0)
    replay = Replay([loss])
    grads = backpropagate([(replay.roots[0], np.ones(()))])
    assert replay.values[replay.roots[0]] == 36
    assert {float(node.value): float(grad) for node, grad in grads.items()} == {3: 24, 2: 36}
    assert w.grad.item() == 2400


def test_held_grad_follows_zero_grad_and_the_next_backward():
    w = leaf(3)
    (w * w).backward()
    held = w.grad
    mg.optim.SGD([w], lr=1).zero_grad(set_to_none=False)
    assert held.item() == 0
    (5 * w).backward()
    assert held.item() == 5
