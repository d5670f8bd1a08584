"""Cells are known by their data flow."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.cells import recognise
from minigrad.timeline.model import Timeline
from tests.cell_spellings import gru, lstm


def cells_of(loss):
    timeline = Timeline(loss)
    return timeline, [recognise(timeline, step) for row in timeline.rows for step in row.steps]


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
