import linecache

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


def weights(count, *shape):
    return [(mg.randn(*shape) / 2).requires_grad_() for _ in range(count)]


def assert_series(u, name, tensors):
    np.testing.assert_allclose(u.values(name), [tensor.detach().numpy() for tensor in tensors], rtol=1e-5, atol=1e-6)


def test_a_hand_written_lstm_answers_to_its_authors_names_and_to_its_roles():
    (W_f, W_i, W_o, W_c), H, C, seen = weights(4, 7, 4), mg.zeros(1, 4), mg.zeros(1, 4), []
    for x in mg.randn(3, 1, 3):
        both = mg.cat([x, H], 1)
        forget, write = mg.sigmoid(both @ W_f), mg.sigmoid(both @ W_i)
        C = forget * C + write * (o := mg.tanh(both @ W_c))
        H = mg.sigmoid(both @ W_o) * mg.tanh(C)
        seen.append((forget, forget, C, C, H, o, both))
    H.sum().backward()
    u = mg.unroll(H.sum())
    for name, tensors in zip(["forget", "f", "C", "c", "H", "o", "both"], zip(*seen, strict=True), strict=True):
        assert_series(u, name, tensors)
    assert {"forget", "write", "C", "H"} <= set(u.names) and "both" not in u.names
    assert u.values("state0").shape == (3, 1, 4)
    np.testing.assert_allclose(u.contributions("W_f").sum(0), W_f.grad.numpy(), atol=1e-6)
    assert W_f.name is None and H.name is None


def test_a_helpers_parameters_and_locals_name_nothing_that_they_do_not_tell_apart():
    def squash(W, v):
        out = mg.tanh(W @ v)
        return out

    (A, B), memory, states = weights(2, 3, 3), mg.ones(3), []
    for x in mg.randn(3, 3):
        memory = squash(A, memory) + squash(B, x)
        states.append(memory)
    u = mg.unroll(memory.sum())
    assert_series(u, "memory", states)
    assert_series(u, "h", states)
    assert not {"v", "out"} & set(u.names)
    with pytest.raises(LookupError, match="There are: A, B"):
        u.contributions("W")
    for name, weight in {"A": A, "B": B, "W (1)": A, "W (2)": B}.items():
        np.testing.assert_array_equal(u.contributions(name), u.contributions(weight))


def test_a_local_layer_names_its_row_and_weights_and_the_defaults_still_work():
    encoder, decoder = nn.GRU(3, 4), nn.GRU(3, 4)
    memory, state = encoder(mg.randn(9, 1, 3))
    output, _ = decoder(mg.randn(2, 1, 3), state)
    u = mg.unroll(output.sum())
    for name, tensors in {"encoder.h": memory, "gru.h": memory, "decoder.h": output, "gru_2.h": output}.items():
        assert_series(u, name, tensors)
    assert len(u.contributions("encoder.weight_hh_l0")) == 9


@pytest.mark.parametrize("how", ["scan", "step"])
def test_declared_steps_keep_their_names(how):
    (U,), xs, gates = weights(1, 3, 3), mg.randn(20, 1, 3), []

    def advance(memory, x):
        keep = mg.sigmoid(memory @ U.T + x)
        return keep * memory, keep

    state = mg.ones(1, 3)
    if how == "scan":
        state, gates = mg.scan(advance, state, xs)[:2]
    else:
        for t in range(20):
            with mg.step(t):
                state, gate = advance(state, xs[t])
            gates.append(gate)
    u = mg.unroll(state.sum())
    assert_series(u, "keep", gates)
    assert ("memory" if how == "scan" else "state") in u.names
    np.testing.assert_allclose(u.values("memory")[-1], state.tolist(), atol=1e-6)
    assert u.contributions("U").shape == (20, 3, 3)


@pytest.mark.parametrize(("shown", "names"), [("s", ["s"]), ("q", ["h"]), (None, ["h"])])
def test_a_notebook_cell_gives_names_unless_its_source_is_changed_or_gone(monkeypatch, shown, names):
    cell, variables = "for _ in range(3):\n    s = (w * s).tanh()\n", {"w": weights(1, 2)[0], "s": mg.ones(2)}
    if shown:
        monkeypatch.setitem(linecache.cache, "<cell>", (0, None, [cell.replace("s", shown)], "<cell>"))
    exec(compile(cell, "<cell>", "exec"), variables)
    assert mg.unroll(variables["s"].sum()).names == names


def test_a_row_never_takes_the_default_name_of_another():
    first, gru = nn.GRU(3, 3), nn.GRU(3, 3)
    below = first(mg.randn(2, 1, 3))[0]
    above = gru(below)[0]
    u = mg.unroll(above.sum())
    assert [name for name in u.names if name.endswith(".h")] == ["first.h", "gru_2.h"]
    assert_series(u, "gru.h", below)
    assert_series(u, "gru_2.h", above)


def test_a_plain_loop_is_not_named_after_a_layer_that_it_calls():
    linear, h, seen = nn.Linear(3, 3), mg.randn(1, 3), []
    for x in mg.randn(4, 1, 3):
        h = mg.tanh(linear(h) + x)
        seen.append(h)
    u = mg.unroll(h.sum())
    assert repr(u).startswith("loop: 4 steps")
    assert_series(u, "loop.h", seen)
    assert_series(u, "linear.h", seen)


def test_the_authors_variable_wins_over_a_default_name():
    (U, W, V), y, hs, ys = weights(3, 4, 4), mg.zeros(4), [], []
    for x in mg.randn(3, 4):
        h = mg.tanh(x @ U + y @ W)
        y = mg.sigmoid(h @ V)
        hs.append(h)
        ys.append(y)
    u = mg.unroll(y.sum())
    assert_series(u, "h", hs)
    assert_series(u, "y", ys)


def test_the_authors_variable_wins_over_a_cells_state_which_keeps_its_full_name():
    cell, memory, state, loss, contexts, cells = nn.LSTMCell(4, 4), mg.randn(2, 5, 4), None, 0, [], []
    for x in mg.randn(3, 2, 4):
        state = cell(x, state)
        a = mg.bmm(memory, state[0].unsqueeze(2)).softmax(1).transpose(1, 2)
        c = mg.bmm(a, memory).squeeze(1)
        loss = loss + c.square().sum()
        contexts.append(c)
        cells.append(state[1])
    u = mg.unroll(loss)
    assert_series(u, "c", contexts)
    assert_series(u, "cell.c", cells)


@pytest.mark.parametrize("dropout_comes", ["last", "first"])
def test_a_variable_that_is_assigned_twice_means_its_last_value_in_the_step(dropout_comes):
    cell, h, c, seen = nn.LSTMCell(3, 4), mg.randn(2, 4), mg.zeros(2, 4), []
    for x in mg.randn(4, 2, 3):
        if dropout_comes == "first":
            h = nn.functional.dropout(h)
        h, c = cell(x, (h, c))
        if dropout_comes == "last":
            h = nn.functional.dropout(h)
        seen.append(h)
    assert_series(mg.unroll(h.sum()), "h", seen)


@pytest.mark.filterwarnings("error")
def test_a_name_that_the_author_gave_or_a_view_of_the_state_does_not_warn():
    (W,), h, inner = weights(1, 4, 4), mg.zeros(4), []
    for x in mg.randn(3, 4):
        inner.append(mg.tanh(x + h @ W).named("h"))
        h = inner[-1] * 2
    assert np.allclose(mg.unroll(h.sum()).values("h"), mg.stack(inner).tolist())

    gru, h, total = nn.GRU(4, 4), None, 0
    for x in mg.randn(3, 1, 1, 4):
        _, h = gru(x, h)
        total = total + (h[-1] @ W).sum()
    assert np.allclose(mg.unroll(total).values("h")[-1], h[0].tolist(), atol=1e-6)


def test_the_name_before_a_functions_dot_is_not_its_operand():
    def run(lib):
        memory = mg.zeros(3)
        for x in mg.randn(3, 3):
            total = x + memory @ W
            memory = lib.sigmoid(total) * lib.tanh(total)
        return memory

    (W,) = weights(1, 3, 3)
    u = mg.unroll(run(mg).sum())
    assert u.values("total").shape == (3, 3)
    for name in ("lib", "mg"):
        with pytest.raises(LookupError):
            u.values(name)
