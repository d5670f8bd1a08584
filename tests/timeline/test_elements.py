"""Ops that only move elements are seen through: each element is found in its source, at little cost in memory."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine import ops
from minigrad.timeline.elements import ALL
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline
from minigrad.timeline.stretches import Stretches, are_distinct

MOVES = [
    lambda x: x[1],
    lambda x: x[:, 1],
    lambda x: x[..., 1],
    lambda x: x[..., 1:3],
    lambda x: x[..., 1, :],
    lambda x: x[None],
    lambda x: x[..., None],
    lambda x: x[[1, 0, 1]],
    lambda x: x[..., [1, 0]],
    lambda x: x.flip(0),
    lambda x: x.flip(-1),
    lambda x: x.transpose(0, 1),
    lambda x: x.transpose(0, -1),
    lambda x: x.flatten(0, 1),
    lambda x: x.flatten(-2),
    lambda x: x.expand(2, *x.shape),
    lambda x: mg.cat([x, x[:1]]),
    lambda x: mg.stack([x, x.flip(0)], 1),
    lambda x: mg.stack([x, x], -1),
]


@pytest.mark.parametrize("seed", range(60))
def test_every_moved_element_is_found_in_its_source(seed):
    generator = np.random.default_rng(seed)
    sources = mg.tensor(generator.permutation(162).reshape(2, 3, 3, 3, 3) * 1.0, requires_grad=True)
    moved = mg.stack([sources[0] + 0, sources[1] + 0], int(generator.integers(5)))
    for index in generator.integers(len(MOVES), size=3):
        if min(moved.shape) > 1:
            moved = MOVES[index](moved)
    weights = mg.tensor(generator.normal(size=moved.shape))
    timeline = Timeline((moved * weights).sum())
    flow = Flow(timeline)
    (product,) = [node for node in timeline.ops if node.op is ops.multiply]

    found = np.full(moved.numel(), np.nan)
    links = [link for link in flow.links[product] if link.operand == 0]
    for link in links:
        found[link.slots] = timeline.values[link.source].reshape(-1)[link.positions]
    expected = moved.detach().numpy().reshape(-1)
    np.testing.assert_array_equal(found, expected)

    # Each value occurs once in the sources, so the gradients of equal values add up.
    by_element = np.bincount(expected.astype(int), weights.numpy().reshape(-1))
    assert flow.gradient(links, {}) == pytest.approx(np.linalg.norm(by_element))


def test_rows_that_move_whole_are_noted_once_each():
    x = mg.randn(4, 1, 1000, requires_grad=True)
    scores = mg.cat([x * 2, x * 3], 1).flatten(0, 1)
    timeline = Timeline(scores.tanh().sum())
    (tanh,) = [node for node in timeline.ops if node.op is ops.tanh]
    first, second = Flow(timeline).links[tanh]
    assert first.positions is ALL
    assert first.slots.starts.tolist() == [0, 2000, 4000, 6000]
    assert second.slots.starts.tolist() == [1000, 3000, 5000, 7000]


def test_stretches_act_as_the_array_of_their_positions():
    generator = np.random.default_rng(0)
    for _ in range(200):
        length, other_length = generator.integers(1, 4, 2).tolist()
        whole = Stretches(generator.integers(0, 20, 4), length)
        chosen = Stretches(generator.integers(0, len(whole) - other_length + 1, 2), other_length)
        positions = [start + i for start in whole.starts for i in range(length)]
        places = [start + i for start in chosen.starts for i in range(other_length)]
        assert np.asarray(whole[chosen]).tolist() == [positions[place] for place in places]
        assert chosen.of(np.arange(30)).tolist() == places
        assert are_distinct([whole, chosen]) == (len({*positions, *places}) == len(positions + places))
