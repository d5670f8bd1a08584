"""Layers, rows and states are called as their author calls them."""

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.calls import author_calls
from minigrad.timeline.model import Timeline


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4)

    def forward(self, x):
        return self.gru(x)[0].sum()


def row_names(loss):
    return [row.name for row in Timeline(loss).rows]


def test_a_layer_has_its_authors_name_only_if_that_says_more_than_its_kind():
    to_mean, fc_pi, fc1, linear_2, w = (nn.Linear(4, 4) for _ in range(5))
    squash = nn.Tanh()
    h = nn.GRU(3, 4)(mg.randn(5, 2, 3))[0]
    loss = squash(to_mean(h) + fc_pi(h) + fc1(h) + linear_2(h) + w(h)).sum()
    assert {call.name for call in author_calls(Timeline(loss)).values()} == {"to_mean", "fc_pi"}


def test_layers_of_one_name_are_told_apart_by_their_models():
    actor, critic, x = Agent(), Agent(), mg.randn(5, 2, 3)
    loss = actor(x) + critic(x)
    assert row_names(loss) == ["actor.gru", "critic.gru"]


def test_a_layer_that_runs_twice_has_a_second_pass_which_answers_to_its_number_too():
    agent, x = Agent(), mg.randn(5, 2, 3)
    first = agent(x)
    loss = first + agent(2 * x)
    assert row_names(loss) == ["gru", "gru pass 2"]
    u = mg.unroll(loss)
    assert (u.values("gru_2.h") == u.values("gru pass 2.h")).all()


def test_a_sequence_that_each_step_rearranges_keeps_its_name():
    cell, score, series, h = nn.RNNCell(2, 3), nn.Linear(7, 1), mg.randn(2, 4, 2), mg.zeros(2, 3)
    for t in range(4):
        weights = score(mg.cat((h[:, None].repeat(1, 2, 1), series.permute(0, 2, 1)), 2)).squeeze(2)
        h = cell(weights * series[:, t], h)
    timeline = Timeline(h.sum())
    wholes = [node for node in timeline.nodes if node.op is None and node.shape == (2, 2, 4)]
    assert {timeline.names.label(node) for node in wholes} == {"series"}


def test_a_lone_step_names_its_state_as_the_longer_row_of_its_cell_does():
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(4, 4)

        def forward(self, x, states):
            (hx,) = states
            hy = (x + self.mix(hx)).tanh()
            return (hy,)

    cell, xs = Cell(), mg.randn(5, 2, 4)
    forwards, backwards = [[(mg.zeros(2, 4),)] for _ in range(2)]
    for t in range(5):
        forwards.append(cell(xs[t], forwards[-1]))
        backwards.append(cell(xs[4 - t], backwards[-1]))
    rows = Timeline((forwards[-1][0] + backwards[1][0]).sum()).rows
    assert [list(row.steps[0].states) for row in rows] == [["hx"], ["hx"]]


@pytest.mark.parametrize("h_is_taken", [False, True])
def test_the_states_of_listed_cells_are_called_neither_by_a_number_nor_by_a_helpers_parameter(h_is_taken):
    def total(v):
        return v.sum()

    cells, states, loss = nn.ModuleList([nn.GRUCell(3, 3), nn.GRUCell(3, 3)]), [None, None], 0
    for below in mg.randn(3, 2, 3):
        for i in range(2):
            states[i] = cells[i](below, states[i])
            below = states[i]
            if h_is_taken:
                h = below.relu()
                below = h
        loss = loss + total(below if h_is_taken else states[1])
    timeline = Timeline(loss)
    assert {timeline.names.label(state) for state in timeline.states} == {"h"}
