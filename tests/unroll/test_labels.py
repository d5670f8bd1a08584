import os
import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.call_tree import CallTree
from minigrad.timeline.model import Timeline
from minigrad.timeline.source import callee
from tests import processes


def weight(*shape):
    return (mg.randn(*shape) / 2).requires_grad_()


def holding(timeline, tensor):
    """The nodes with this tensor's value."""
    wanted = tensor.detach().numpy()
    values = [(node, timeline.values[node]) for node in timeline.nodes]
    return [node for node, value in values if value.shape == wanted.shape and np.allclose(value, wanted, atol=1e-7)]


def labels(loss, *tensors):
    timeline = Timeline(loss)
    return [timeline.names.label(holding(timeline, tensor)[0]) for tensor in tensors]


def variables(loss, *tensors):
    timeline = Timeline(loss)
    return [timeline.names.variable(holding(timeline, tensor)[-1]) for tensor in tensors]


def test_a_call_is_known_by_what_it_called():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.attn = nn.Linear(2, 2)
            self.layers = nn.ModuleList([nn.Linear(2, 2)])

        def forward(self, x):
            i = 0
            return [self.attn(x), self.layers[i](x), self.layers[0](x), mg.tanh(x), nn.Linear(2, 2)(x), x + x]

    results = Model()(weight(2))
    assert [callee(result._node.call) for result in results] == ["attn", "layers", "layers", "tanh", None, None]


def test_a_returned_value_has_the_name_that_the_caller_assigns():
    U, W = weight(3, 4), weight(4, 4)

    def advance(token, old):
        new = mg.tanh(token @ U + old @ W)
        return new

    right, left, seq = mg.randn(4), mg.randn(4), mg.randn(4, 3)
    for k in range(4):
        right, left = advance(seq[k], right), advance(seq[3 - k], left)
    assert labels((right * left).sum(), right, left) == ["right", "left"]


def test_a_tuple_is_followed_through_returns_and_cells():
    cell, W = nn.LSTMCell(3, 4), weight(4, 4)

    def advance(x, state):
        a, b = cell(x, state)
        projected = a @ W
        return projected, (a, b)

    short, long, loss = mg.randn(1, 4), mg.randn(1, 4), 0
    for x in mg.randn(3, 1, 3):
        y, (short, long) = advance(x, (short, long))
        loss = loss + y.sum()
    assert labels(loss, y, short, long) == ["y", "short", "long"]
    np.testing.assert_allclose(mg.unroll(loss).values("cell.c")[-1], long.tolist(), atol=1e-6)


def test_a_variable_that_was_changed_before_the_return_names_nothing():
    W = weight(3, 3)

    def project(x):
        y = x @ W
        side = y.sum()
        y = x
        return y, side

    same, side = project(mg.randn(3))
    timeline = Timeline(side + same.sum())
    assert "same" not in [timeline.names.variable(node) for node in timeline.nodes if node.op]


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_layers_results_and_arguments_have_their_callers_names(batch_first):
    words, start = mg.randn(3, 3, 2), nn.Linear(2, 4)
    weather = mg.randn(2, 3, 2)
    first = start(weather)
    out, (last, memory) = nn.LSTM(2, 4, 2, batch_first=batch_first)(words, (first, first * 2))
    assert variables([out, last, memory], out, last, memory, weather) == ["out", "last", "memory", "weather"]
    assert labels(out.sum(), words[:, 1] if batch_first else words[1]) == ["words"]


def test_a_state_is_not_called_after_a_variable_that_passes_through_the_layers():
    cells, hs = [nn.GRUCell(3, 3), nn.GRUCell(3, 3)], [None, None]
    for x in mg.randn(3, 1, 3):
        x = cells[0](x, hs[0])
        hs[0] = x
        x = cells[1](x, hs[1])
        hs[1] = x
    assert labels(x.sum(), *hs) == ["h", "h"]


def test_a_trailing_t_is_dropped_from_labels_but_not_from_lookups():
    W, h_t = weight(3, 3), mg.randn(3)
    for x_t in mg.randn(3, 3):
        h_t = mg.tanh(x_t + h_t @ W)
    assert labels(h_t.sum(), h_t, x_t) == ["h", "x"]
    assert mg.unroll(h_t.sum()).names == ["h_t", "x_t"]


def test_two_items_of_one_sequence_have_two_labels():
    U, V, W, h, u = weight(3, 3), weight(3, 3), weight(3, 3), mg.randn(3), mg.randn(4, 3)
    for t in range(1, 4):
        h = mg.tanh(u[t - 1] @ V + u[t] @ U + h @ W)
    assert labels(h.sum(), u[3], u[0]) == ["u", "u′"]
    np.testing.assert_array_equal(mg.unroll(h.sum()).values("u"), u[1:].numpy())


def test_two_inputs_of_one_helper_have_two_labels():
    U, V, W, h = weight(3, 3), weight(3, 3), weight(3, 3), mg.randn(3)

    def project(v, matrix):
        return v @ matrix

    for sound, pair in zip(mg.randn(3, 3), mg.randn(3, 2, 3), strict=True):
        h = mg.tanh(project(sound, U) + project(pair[0], V) + project(pair[1], V) + h @ W)
    assert labels(h.sum(), sound, pair[0], pair[1]) == ["sound", "v", "v′"]


def test_unnamed_sequences_are_told_apart():
    data = mg.randn(2, 3, 1, 2)
    first, second = data[0] + 1, data[1] + 1
    loss = (nn.RNN(2, 4)(first + 0)[0] * nn.RNN(2, 4)(second + 0)[0]).sum()
    assert labels(loss, first[2], second[2]) == ["x", "x′"]


def test_ops_outside_steps_have_their_variables():
    memory, probe = nn.GRU(3, 4)(mg.randn(5, 3))[0], weight(4)
    alpha = (memory @ probe).softmax(0)
    context = alpha @ memory
    hx = mg.cat([context, probe])
    assert variables(hx.sum(), memory, probe, alpha, context, hx) == ["memory", "probe", "alpha", "context", "hx"]


def test_every_title_of_the_table_is_a_lookup_of_the_same_tensor():
    cell, W, state, loss, cells = nn.LSTMCell(3, 4), weight(4, 4), None, 0, []
    for x in mg.randn(3, 1, 3):
        state = cell(x, state)
        c = state[0] @ W
        loss = loss + c.square().sum()
        cells.append(state[1])
    u = mg.unroll(loss)
    assert "∂L/∂cell.c" in repr(u) and "∂L/∂c‖" not in repr(u)
    assert "cell.c" in u.names and "c" not in u.names
    np.testing.assert_allclose(u.values("cell.c"), mg.stack(cells).tolist(), atol=1e-6)


def test_a_timed_notebook_cell_gives_names(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "import minigrad as mg\nw, memory = mg.ones(2, requires_grad=True), mg.ones(2)",
        "%%time\nfor _ in range(3):\n    memory = (w * memory).tanh()",
        "%%time\nfor _ in range(3):\n    other = 1",
        "print(mg.unroll(memory.sum()).names)",
    ]
    code = f"import IPython\nfor cell in {cells!r}: IPython.InteractiveShell.instance().run_cell(cell, True)"
    printed = processes.output([sys.executable, "-c", code], env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    assert printed.splitlines()[-1] == "['memory']"


@pytest.mark.parametrize("spelling", ["loop", "item", "helper", "outer loop", "constant"])
def test_a_number_is_known_to_be_the_variable_of_its_own_loop(spelling):
    w, xs, rate = weight(1), [1, 1], 1

    def times(number):
        return number * w

    for k in xs:
        for t, x in enumerate(xs):
            products = {"loop": x * w, "item": xs[t] * w, "helper": times(x), "outer loop": k * w, "constant": rate * w}
    node = products[spelling]._node
    position = [item is w._node for item in node.inputs].index(False)
    assert CallTree([node]).is_loop_variable(node, position) == (spelling in ("loop", "item", "helper"))


@pytest.mark.parametrize("xs", [[1, 0, 1], [1, 1, 1]])
def test_python_numbers_are_inputs_with_their_variables_name(xs):
    w, u, h = weight(1), weight(1), mg.zeros(1)
    for pulse in xs:
        h = mg.tanh(w * pulse + u * h)
    assert mg.unroll(h.sum()).values("pulse").tolist() == xs


def test_states_that_travel_in_one_tensor_have_their_own_names():
    gates, state = nn.Linear(7, 16), mg.zeros(1, 8)
    for x in mg.randn(3, 1, 3):
        h, c = state.chunk(2, 1)
        i, f, g, o = gates(mg.cat([x, h], 1)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        state = mg.cat([h, c], 1)
    assert labels(state.sum(), h, c, f, f.sigmoid()) == ["h", "c", "f", "f′"]


def test_a_layer_on_a_flipped_input_reads_the_same_x_and_keeps_its_name():
    ahead, back, x = nn.GRU(3, 4), nn.GRU(3, 4), mg.randn(4, 1, 3)
    timeline = Timeline((ahead(x)[0] * back(x.flip(0))[0].flip(0)).sum())
    assert [timeline.names.label(node) for node in holding(timeline, x[1])] == ["x", "x"]
    assert [row.name for row in timeline.rows] == ["ahead", "back"]


def test_noise_and_the_initial_state_are_not_called_x():
    W, volt, noises = weight(3, 3), mg.ones(3), []
    for k, pulse in enumerate(mg.randn(4, 3)):
        noises.append(mg.randn(3))
        volt = mg.tanh(0.8 * volt + (volt + pulse) @ W + noises[k] * 1)
    assert labels(volt.sum(), noises[2], mg.full((3,), 0.8)) == ["noise", "volt"]


def test_one_lstm_step_calls_its_old_states_as_its_new_ones():
    x, old_h, old_c = mg.randn(3), mg.randn(4), mg.randn(4)
    f, i, o, g = (weight(4, 7) @ mg.cat([x, old_h]) for _ in range(4))
    new = f.sigmoid() * old_c + i.sigmoid() * g.tanh()
    result = o.sigmoid() * new.tanh()
    assert labels(result.sum(), old_h, old_c, result, new) == ["result", "new"] * 2
