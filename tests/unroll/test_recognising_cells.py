"""Cells are known by their data flow."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.cells import lone_cell, recognised
from minigrad.timeline.model import Timeline
from tests.cell_spellings import gru, lstm


def cells_of(loss):
    timeline = Timeline(loss)
    return timeline, [timeline.cells.get(step) for row in timeline.rows for step in row.steps]


@pytest.mark.parametrize(("program", "kind"), [(lstm, "LSTM"), (gru, "GRU")])
def test_every_spelling_has_the_gates_that_its_author_computed(program, kind):
    for seed in range(60):
        loss, seen = program(seed, marked=True)
        timeline, cells = cells_of(loss)
        assert [cell and cell.kind for cell in cells] == [kind] * 3, seed
        for cell, expected in zip(cells, seen, strict=True):
            assert cell.parts.keys() == expected.keys(), seed
            for part, node in cell.parts.items():
                np.testing.assert_array_equal(timeline.values[node], expected[part].detach().numpy())


@pytest.mark.parametrize("flaw", ["coupled", "norm", "activation", "bare", "peephole"])
def test_a_near_miss_is_no_textbook_cell(flaw):
    for seed in range(10):
        for program in [lstm] if flaw == "peephole" else [lstm, gru]:
            assert not any(cells_of(program(seed, flaw=flaw, marked=True)[0])[1]), seed


@pytest.mark.parametrize("lengths", [None, [3, 2]])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_built_in_layers_are_recognised(kind, lengths):
    layer = getattr(nn, kind)(3, 4, num_layers=2, bidirectional=True)
    _, cells = cells_of(layer(mg.randn(3, 2, 3), lengths=lengths)[0].sum())
    assert [cell and cell.kind for cell in cells] == [kind] * 12


def test_a_last_step_whose_output_is_unused_has_no_output_gate():
    _, cells = cells_of(nn.LSTM(3, 4)(mg.randn(3, 2, 3))[1][1].sum())
    assert [set(cell.parts) for cell in cells] == [set("figoch"), set("figoch"), set("figc")]


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("width", [3, 4])
def test_one_lstm_step_alone_is_a_row(width, requires_grad):
    x, h_prev, c_prev = (mg.randn(size, requires_grad=requires_grad) for size in (width, 4, 4))
    W_f, W_i, W_o, W_g = (mg.randn(4, width + 4, requires_grad=True) for _ in range(4))
    b = mg.randn(4, requires_grad=True)
    z = mg.cat([x, h_prev])
    c = mg.sigmoid(W_f @ z + b) * c_prev + mg.sigmoid(W_i @ z) * mg.tanh(W_g @ z)
    h = mg.sigmoid(W_o @ z) * mg.tanh(c)
    timeline = Timeline(h.sum())
    row = lone_cell(timeline)
    (step,) = row.steps
    found = [timeline.values[nodes[name]].tolist() for nodes in (step.incoming, step.states) for name in "hc"]
    assert found == [h_prev.tolist(), c_prev.tolist(), h.tolist(), c.tolist()]
    assert recognised(timeline, [row])[step].kind == "LSTM"


@pytest.mark.parametrize("is_gru", [True, False])
def test_one_gru_step_alone_is_a_row_and_a_highway_layer_is_not(is_gru):
    x, s = mg.randn(4), mg.randn(4)
    W_z, W_r, W_g = (mg.randn(4, 8, requires_grad=True) for _ in range(3))
    z = mg.sigmoid(W_z @ mg.cat([x, s]))
    r = mg.sigmoid(W_r @ mg.cat([x, s])) if is_gru else 1
    new = z * s + (1 - z) * mg.tanh(W_g @ mg.cat([x, r * s]))
    timeline = Timeline(new.sum())
    row = lone_cell(timeline)
    assert (row is not None) == is_gru
    if row:
        assert timeline.values[row.steps[0].incoming["h"]].tolist() == s.tolist()
