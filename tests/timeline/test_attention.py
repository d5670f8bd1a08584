"""Attention is found by what it computes, however it is spelled."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.timeline.attention import attentions
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline

STEPS = 4

# Each score takes the memory, of shape (time, batch, 5), and a query. It gives (time, batch).


def dot(memory, query, layers):
    return (memory * query).sum(-1)


def batched_product(memory, query, layers):
    return mg.bmm(memory.transpose(0, 1), query.unsqueeze(2)).squeeze(2).T / 5**0.5


def additive(memory, query, layers):
    return layers["v"]((layers["keys"](memory) + layers["query"](query)).tanh())[..., 0]


def concatenated(memory, query, layers):
    return layers["both"](mg.cat([query.expand_as(memory), memory], -1))[..., 0]


def score_by_score(memory, query, layers):
    return mg.stack([(key * query).sum(-1) for key in memory])


def by_location(memory, query, layers):
    return layers["query"](query)[:, :STEPS].T


# Each of these takes the scores and the memory. It gives the weights and the context.


def multiplied(scores, memory):
    weights = scores.softmax(0)
    return weights, (weights[..., None] * memory).sum(0)


def by_bmm(scores, memory):
    weights = F.softmax(scores.T, dim=1)
    return weights, weights.unsqueeze(1).bmm(memory.transpose(0, 1)).squeeze(1)


def by_einsum(scores, memory):
    weights = scores.softmax(0)
    return weights, mg.einsum("tb,tbh->bh", weights, memory)


def softmax_by_hand(scores, memory):
    weights = scores.exp() / scores.exp().sum(0)
    return weights, (memory * weights[..., None]).sum(0)


def masked_and_dropped(scores, memory):
    weights = scores.masked_fill(mg.arange(STEPS)[:, None] >= mg.tensor([4, 2]), -1e9).softmax(0)
    return weights, (F.dropout(weights, 0.1)[..., None] * memory).sum(0)


def term_by_term(scores, memory):
    weights = scores.softmax(0)
    return weights, sum(weights[t, :, None] * memory[t] for t in range(STEPS))


SPELLINGS = [
    (score, multiplied) for score in (dot, batched_product, additive, concatenated, score_by_score, by_location)
]
SPELLINGS += [(dot, weigh) for weigh in (by_bmm, by_einsum, softmax_by_hand, masked_and_dropped, term_by_term)]


def make_layers():
    return {"keys": nn.Linear(5, 5), "query": nn.Linear(5, 5), "v": nn.Linear(5, 1), "both": nn.Linear(10, 1)}


def encoded():
    return nn.GRU(3, 5)(mg.randn(STEPS, 2, 3))[0]


def found_in(root):
    """For each attention: its columns, its weights and its result."""
    columns = Columns(Flow(Timeline(root)))
    values = columns.flow.timeline.values
    found = sorted(attentions(columns), key=lambda pair: pair[0].serial)
    return [(columns.spanned(nodes[-1]), values[weights], values[nodes[-1]]) for weights, nodes in found]


def assert_same_elements(array, tensor):
    np.testing.assert_allclose(np.sort(array, None), np.sort(tensor.detach().numpy(), None), atol=1e-6)


@pytest.mark.parametrize(("score", "weigh"), SPELLINGS)
def test_a_decoder_as_long_as_its_encoder_attends_in_every_step_from_a_constant_start(score, weigh):
    memory, layers, cell = encoded(), make_layers(), nn.GRUCell(5, 5)
    s, used = mg.zeros(2, 5), []
    for _ in range(STEPS):
        weights, context = weigh(score(memory, s, layers), memory)
        s = cell(context, s)
        used.append((weights, context))
    found = found_in(s.sum())
    assert [columns for columns, _, _ in found] == [(4,), (5,), (6,), (7,)]
    for (_, weights, context), expected in zip(found, used, strict=True):
        assert_same_elements(weights, expected[0])
        assert_same_elements(context, expected[1])


@pytest.mark.parametrize(("score", "weigh"), SPELLINGS)
def test_attention_that_pools_a_sequence_is_in_no_column(score, weigh):
    memory = encoded()
    weights, context = weigh(score(memory, memory[-1], make_layers()), memory)
    ((columns, found_weights, found_context),) = found_in(nn.Linear(5, 1)(context).sum())
    assert columns == (None,)
    assert_same_elements(found_weights, weights)
    assert_same_elements(found_context, context)


def test_attention_for_all_of_a_decoders_steps_at_once_is_in_each_of_its_columns():
    memory, h = nn.GRU(3, 5, batch_first=True)(mg.randn(2, STEPS, 3))
    queries, _ = nn.GRU(3, 5, batch_first=True)(mg.randn(2, 3, 3), h)
    context = (queries @ memory.transpose(1, 2)).softmax(-1) @ memory
    assert [columns for columns, _, _ in found_in(context.square().sum())] == [(4, 5, 6)]


def test_a_softmax_over_the_features_is_no_attention():
    memory = encoded()
    assert found_in((memory.softmax(-1) * memory).sum(0).square().sum()) == []
