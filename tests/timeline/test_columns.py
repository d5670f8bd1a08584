"""The step of each element, and what is found from it: pooling, attention and padding."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.engine import ops
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline
from minigrad.timeline.padding import padding, still_running
from minigrad.timeline.pooling import poolings

STEPS = 6


def columns_of(root):
    return Columns(Flow(Timeline(root)))


def outputs(**options):
    """Of shape (time, batch, features)."""
    return nn.GRU(3, 4)(mg.randn(STEPS, 2, 3), **options)[0]


def mask_for(*lengths):
    return mg.arange(STEPS)[:, None] < mg.tensor(lengths)


def last_of(columns, op):
    return [node for node in columns.flow.nodes if node.op is op][-1]


def columns_entering(columns, nodes):
    links = [link for node in nodes for link in columns.flow.links[node] if link.source in columns.of]
    return {leaves for link in links for leaves, _, _ in columns.split(link)}


@pytest.mark.parametrize(
    "read",
    [
        lambda head, out: head(out[-1]),
        lambda head, out: head(out.transpose(0, 1)[:, -1]),
        lambda head, out: head(out)[-1],
        lambda head, out: head(out.relu()).sigmoid()[-1],
    ],
)
def test_many_to_one_has_an_output_at_the_last_step_only(read):
    columns = columns_of(read(nn.Linear(4, 1), outputs()).sum())
    after = [node for node in columns.later if node not in columns.flow.timeline.place]
    assert {column for node in after for column in columns.spanned(node)} == {STEPS - 1}
    assert columns_entering(columns, after) == {STEPS - 1}


@pytest.mark.parametrize(
    "head",
    [
        lambda out, W: out @ W,
        lambda out, W: out.reshape(-1, 4) @ W,
        lambda out, W: out.transpose(0, 1).reshape(-1, 4) @ W,
        lambda out, W: out.flip(0) @ W,
        lambda out, W: W.T @ out.permute(1, 2, 0),
    ],
)
def test_each_column_of_a_head_is_that_steps_product(head):
    out, W = outputs(), mg.randn(4, 5, requires_grad=True)
    columns = columns_of(head(out, W).square().sum())
    product = last_of(columns, ops.matmul)
    for t in range(STEPS):
        piece = columns.piece(columns.flow.timeline.values[product], product, t)
        np.testing.assert_allclose(np.sort(piece, None), np.sort((out[t] @ W).detach().numpy(), None), atol=1e-5)


@pytest.mark.parametrize("needs_grad", [False, True])
def test_a_layer_on_a_flipped_input_shares_each_steps_input_and_concat(needs_grad):
    x = mg.randn(STEPS, 1, 3, requires_grad=needs_grad)
    ahead, back = nn.GRU(3, 4)(x)[0], nn.GRU(3, 4)(x.flip(0))[0]
    columns = columns_of(mg.cat([ahead, back.flip(0)], -1).square().sum())
    flow = columns.flow
    (data,) = [node for node in columns.drawn if flow.timeline.roles.get(node) == "input"]
    for t in range(STEPS):
        np.testing.assert_array_equal(columns.piece(flow.timeline.values[data], data, t)[0], x[t].detach().numpy())
    joined = last_of(columns, ops.concat)
    wires = [(leaves, enters) for link in flow.links[joined] for leaves, enters, _ in columns.split(link)]
    assert sorted(wires) == sorted([(t, t) for t in range(STEPS)] * 2)


def test_an_input_that_changed_between_two_layers_is_two_inputs():
    x = mg.randn(STEPS, 1, 3)
    first = nn.GRU(3, 4)(x)[0]
    columns = columns_of((first + nn.GRU(3, 4)((2 * x).flip(0))[0].flip(0)).sum())
    assert sum(columns.flow.timeline.roles.get(node) == "input" for node in columns.drawn) == 2


def test_the_columns_of_a_large_head_take_no_room():
    scores = nn.Linear(4, 500)(outputs())
    columns = columns_of(F.cross_entropy(scores.view(-1, 500), mg.zeros(2 * STEPS).long()))
    assert max(np.size(found) for found in columns.of.values()) <= 2 * STEPS


MASK = mask_for(6, 3)[..., None]


@pytest.mark.parametrize(
    ("pool", "name"),
    [
        (lambda out: out.max(0)[0], "max"),
        (lambda out: mg.max(out.transpose(0, 1), dim=1).values, "max"),
        (lambda out: out.amax(0), "max"),
        (lambda out: out.relu().permute(1, 2, 0).max(2)[0], "max"),
        (lambda out: out.masked_fill(~MASK, -1e9).max(0)[0], "max"),
        (lambda out: out.min(0)[0], "min"),
        (lambda out: out.amin(0), "min"),
        (lambda out: out.sum(0), "sum"),
        (lambda out: out.mean(0), "mean"),
        (lambda out: (out * MASK).sum(0) / MASK.sum(0), "mean"),
        (lambda out: (out * MASK.float()).sum(0) / MASK.sum(0).clamp(min=1), "mean"),
        (lambda out: sum(out) / len(out), "mean"),
        (lambda out: out.sum(0) / 100, "sum"),
    ],
)
def test_a_pooling_reads_every_step(pool, name):
    columns = columns_of(nn.Linear(4, 1)(pool(outputs())).square().sum())
    ((found, nodes),) = poolings(columns)
    assert found == name
    assert {columns.spanned(node) for node in nodes} == {(None,)}
    assert columns_entering(columns, nodes) == set(range(STEPS))


@pytest.mark.parametrize(
    "loss",
    [
        lambda out: out.mean(),
        lambda out: out.max(2)[0].sum(),
        lambda out: F.mse_loss(out, mg.zeros_like(out)),
        lambda out: sum(y.sum() for y in out),
        lambda out: (out[0] + out[-1]).square().sum(),
        lambda out: (out[..., :1].softmax(0) * out).sum(0).square().sum(),
    ],
)
def test_a_loss_or_attention_is_no_pooling(loss):
    assert poolings(columns_of(loss(outputs()))) == []


def losses(out):
    return (nn.Linear(4, 1)(out)[..., 0] - mg.randn(STEPS, 2)).square()


def ignoring(out, mask):
    targets = mg.ones(STEPS, 2).long() * mask
    return F.cross_entropy(out.view(-1, 4), targets.view(-1), ignore_index=0)


def ignoring_step_by_step(out, mask):
    pairs = zip(out, mg.ones(STEPS, 2).long() * mask, strict=True)
    return sum(F.cross_entropy(y, target, ignore_index=0, reduction="sum") for y, target in pairs)


MASKED_LOSSES = [
    ignoring,
    ignoring_step_by_step,
    lambda out, mask: (losses(out) * mask).sum() / mask.sum(),
    lambda out, mask: (mask.float().view(-1) * losses(out).view(-1)).mean(),
    lambda out, mask: losses(out).masked_fill(~mask, 0).sum(),
    lambda out, mask: losses(out)[mask].mean(),
    lambda out, mask: losses(out).T.masked_select(mask.T).mean(),
    lambda out, mask: (out * mask[..., None]).sum(0).square().sum(),
]


@pytest.mark.parametrize("loss", MASKED_LOSSES)
def test_the_steps_after_the_longest_sequence_are_padding(loss):
    assert padding(columns_of(loss(outputs(), mask_for(4, 2)))) == {4, 5}


@pytest.mark.parametrize("loss", MASKED_LOSSES)
def test_masked_steps_before_a_target_are_not_padding(loss):
    assert padding(columns_of(loss(outputs(), ~mask_for(4, 2)))) == set()


def test_steps_that_another_loss_reads_are_not_padding():
    out = outputs()
    assert padding(columns_of(ignoring(out, mask_for(4, 2)) + out[4].sum())) == {5}


def test_a_layers_lengths_give_padding():
    assert padding(columns_of(outputs(lengths=[2, 3]).sum())) == {3, 4, 5}


@pytest.mark.parametrize("loss", [lambda out: out[:3].sum(), lambda out: out[:3].sum() + 1e-30 * out[3:].sum()])
def test_steps_with_no_gradient_are_not_padding_without_a_mask(loss):
    assert padding(columns_of(loss(outputs()))) == set()


@pytest.mark.parametrize("summary", [lambda out: out.square().mean(), lambda out: out.mean(0)])
def test_a_sequence_plus_a_summary_of_all_steps_stays_in_its_steps(summary):
    out = outputs()
    columns = columns_of((out + summary(out)).mean())
    added = last_of(columns, ops.add)
    assert columns.spanned(added) == tuple(range(STEPS))
    assert not any(added in nodes for _, nodes in poolings(columns))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_packed_batch_knows_how_many_sequences_run_at_each_step(bidirectional):
    packed = nn.utils.rnn.pack_padded_sequence(mg.randn(5, 3, 2), [5, 3, 2])
    _, (h, _) = nn.LSTM(2, 3, bidirectional=bidirectional)(packed)
    assert still_running(columns_of(h.sum())) == {2: (2, 3), 3: (1, 3), 4: (1, 3)}


def test_a_target_is_not_drawn_in_a_last_step_that_has_no_state():
    cell, head, h, loss = nn.GRUCell(3, 4), nn.Linear(4, 3), mg.zeros(2, 4), 0
    for x in mg.randn(4, 2, 3):
        loss = loss + ((1 - x) * head(h)).sum()
        h = cell(x, h)
    columns = columns_of(loss)
    targets = {node for node, role in columns.flow.timeline.roles.items() if role == "target"}
    assert len(targets) == 4
    assert targets.isdisjoint(columns.drawn)


def test_an_embedding_that_encoder_and_decoder_share_is_in_the_encoders_steps():
    words = nn.Embedding(9, 3)(mg.randint(9, (STEPS, 2)))
    _, h = nn.GRU(3, 4)(words)
    columns = columns_of(nn.GRU(3, 4)(words.tanh(), h)[0].sum())
    embedding = next(node for node in columns.flow.nodes if node.op is ops.take)
    assert columns.spanned(embedding) == tuple(range(STEPS))
    (link,) = [link for link in columns.flow.uses[embedding] if link.user.op is ops.tanh]
    assert [(leaves, enters) for leaves, enters, _ in columns.split(link)] == [(t, STEPS + t) for t in range(STEPS)]
