"""Which rows and steps a graph has."""

import re
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.timeline.model import Timeline


def grid(roots):
    """For each row, its first column, its length and its states."""
    return [(row.start, len(row.steps), *row.steps[-1].states) for row in Timeline(roots).rows]


def weight(*shape):
    return mg.randn(*shape, requires_grad=True)


def run_each(layers, between=lambda x: x):
    x = mg.randn(2, 3)
    for layer in layers:
        x = between(layer(x))
    return x.sum()


def linears(count=4):
    return [nn.Linear(3, 3) for _ in range(count)]


def loop_without_state():
    layer = nn.Linear(3, 3)
    return sum(layer(x).tanh().sum() for x in mg.randn(4, 3))


def bare_mlp(weights):
    x = mg.randn(2, 3)
    for w in weights:
        x = 0.5 * mg.tanh(x @ w.T)
    return x.sum()


def one_layer_in_two_places():
    layer = nn.Linear(3, 3)
    return layer(layer(mg.randn(3)).relu()).sum()


def masked_mlp():
    mask = mg.rand(3)
    return run_each(linears(), lambda x: x * mask)


TIMELESS = {
    "an expression": lambda: (weight(1) * 2 + 1).square(),
    "a Sequential": lambda: nn.Sequential(*linears(), nn.LayerNorm(3), nn.Dropout())(mg.randn(2, 3)).sum(),
    "a loop over layers": lambda: run_each(linears(), mg.relu),
    "layers with dropout": lambda: run_each(linears(), F.dropout),
    "layers that share a norm": lambda: run_each(linears(), nn.LayerNorm(3)),
    "two layers that share a norm": lambda: run_each(linears(2), nn.LayerNorm(3)),
    "layers that share a mask": masked_mlp,
    "bare layers": lambda: bare_mlp([weight(3, 3) for _ in range(4)]),
    "layers cut from one tensor": lambda: bare_mlp(weight(4, 3, 3)),
    "a loop without state": loop_without_state,
    "one layer in two places": one_layer_in_two_places,
}


@pytest.mark.parametrize("graph", TIMELESS)
def test_no_steps_are_claimed_where_there_are_none(graph):
    u = mg.unroll(TIMELESS[graph]())
    assert u.names == []
    assert "no time steps" in str(u)
    with pytest.raises(ValueError, match=r"mg\.step"):
        u.grads("h")


def test_marks_give_steps_to_a_loop_without_state():
    w, loss = mg.tensor(2.0, requires_grad=True), 0
    for t, x in enumerate([1.0, 2.0, 3.0]):
        with mg.step(t):
            loss += (w * x).named("y") ** 2
    u = mg.unroll(loss)
    assert u.values("y").tolist() == [2, 4, 6]
    assert u.contributions(w).tolist() == [4, 16, 36]
    assert "No state is carried" in str(u)


def test_marks_may_count_down():
    w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
    for t in reversed(range(3)):
        with mg.step(t):
            h = w * h + 1
    assert mg.unroll(h).values("h").tolist() == [15, 7, 3]


def test_a_sum_that_is_the_state_stays_in_its_step():
    w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
    for _ in range(3):
        h = w * h + 1
    assert mg.unroll(h).values("h").tolist() == [3, 7, 15]


@pytest.mark.parametrize("w", [0.5, mg.tensor(0.5)], ids=["number", "constant"])
def test_the_weight_need_not_be_trained(w):
    h = mg.tensor(1.0, requires_grad=True)
    for _ in range(3):
        h = w * h
    assert mg.unroll(h).grads("h").tolist() == [0.25, 0.5, 1]


@pytest.mark.parametrize("start", [None, mg.tensor(0.0)], ids=["no state", "a constant state"])
def test_a_first_round_that_records_no_product_with_the_state_is_a_step(start):
    w, h = mg.tensor(2.0, requires_grad=True), start
    for x in mg.tensor([1.0, 2.0, 3.0, 4.0]):
        h = (0 if h is None else 0.5 * h) + w * x
    u = mg.unroll(h)
    assert u.values("h").tolist() == [2, 5, 8.5, 12.25]
    assert u.contributions(w).tolist() == [1 / 8, 2 / 4, 3 / 2, 4]


def test_a_state_made_from_a_cells_result_is_told_from_that_result():
    cell, h, results = nn.RNNCell(1, 1), None, []
    for x in mg.randn(3, 1):
        results.append(cell(x, h))
        h = results[-1] + 1
    u = mg.unroll(h)
    inner = u.values("cell.h")
    assert inner.tolist() == [result.tolist() for result in results]
    assert_allclose(u.values("state0"), inner + 1)
    assert_allclose(u.values("h"), inner + 1)


class Times(mg.autograd.Function):
    @staticmethod
    def forward(ctx, w, h):
        ctx.save_for_backward(w, h)
        return w * h

    @staticmethod
    def backward(ctx, grad):
        w, h = ctx.saved_tensors
        return grad * h, grad * w


def test_a_users_function_can_hold_the_weight():
    w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
    for _ in range(3):
        h = Times.apply(w, h)
    u = mg.unroll(h)
    assert u.grads("h").tolist() == [4, 2, 1]
    assert u.contributions(w).tolist() == [4, 4, 4]


def test_a_custom_functions_result_is_named_by_the_line_that_applies_it():
    def run():
        w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
        for _ in range(3):
            h = Times.apply(w, h)
        return h

    outer = run()
    with pytest.raises(LookupError):
        mg.unroll(outer).values("outer")
    assert mg.unroll(outer).values("h").tolist() == [2, 4, 8]


def test_unnamed_states_are_numbered_in_the_order_of_their_use():
    gates, h, c, hs, cs = [weight(6, 3) for _ in range(4)], mg.zeros(1, 3), mg.zeros(1, 3), [], []
    for x in mg.randn(5, 1, 3):
        both = mg.cat([x, h], dim=1)
        i, f, g, o = [both @ gate for gate in gates]
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        hs.append(h.tolist())
        cs.append(c.tolist())
    u = mg.unroll(h.sum())
    assert u.names[:2] == ["h", "c"]
    assert (u.values("state0").tolist(), u.values("state1").tolist()) == (hs, cs)


def test_cells_in_one_loop_are_rows_above_each_other():
    cells, states = [nn.GRUCell(3, 3) for _ in range(3)], [None] * 3
    seen = []
    for x in mg.randn(5, 2, 3):
        for depth, cell in enumerate(cells):
            x = states[depth] = cell(x, states[depth])
            seen.append(x.tolist())
    assert grid(x.sum()) == [(0, 5, "h")] * 3
    u = mg.unroll(x.sum())
    for depth, name in enumerate(["grucell.h", "grucell_2.h", "grucell_3.h"]):
        assert u.values(name).tolist() == seen[depth::3]


def test_two_loops_through_one_function_stand_one_after_the_other():
    def step(x, h, w):
        return mg.tanh(mg.cat([x, h]) @ w)

    h, seen = mg.zeros(3), []
    for w, length in ((weight(6, 3), 4), (weight(6, 3), 3)):
        for x in mg.randn(length, 3):
            h = step(x, h, w)
            seen.append(h.tolist())
    assert grid(h.sum()) == [(0, 4, "h"), (4, 3, "h")]
    u = mg.unroll(h.sum())
    assert u.values("loop.h").tolist() + u.values("loop_2.h").tolist() == seen


@pytest.mark.parametrize("module", [nn.GRU, nn.GRUCell])
def test_separate_sequences_are_separate_rows(module):
    gru, loss = module(3, 2), 0
    for length in (4, 2):
        h = None
        for x in [mg.randn(length, 1, 3)] if module is nn.GRU else mg.randn(length, 1, 3):
            h = gru(x, h)
        loss = loss + h[0].sum()
    assert grid(loss) == [(0, 4, "h"), (0, 2, "h")]


def test_a_layer_applied_to_its_own_output_is_two_rows():
    gru = nn.GRU(3, 3)
    assert grid(gru(gru(mg.randn(4, 1, 3))[0])[0]) == [(0, 4, "h")] * 2


class Translator(nn.Module):
    def __init__(self):
        self.embedding, self.head = nn.Embedding(6, 3), nn.Linear(4, 6)
        self.encoder, self.decoder = nn.LSTM(3, 4, 2), nn.LSTM(3 + 4, 4, 2)

    def forward(self, source, target):
        memory, state = self.encoder(self.embedding(source))
        loss = 0
        for previous, token in pairwise(target):
            attention = (memory * state[0][-1]).sum(-1, keepdim=True).softmax(0).named("attention")
            x = mg.cat([self.embedding(previous), (attention * memory).sum(0)], dim=-1)
            output, state = self.decoder(x[None], state)
            loss += F.cross_entropy(self.head(output[0]), token)
        return loss / 3


def test_a_decoder_with_attention_follows_its_encoder():
    model = Translator()
    loss = model(mg.tensor([[0], [1], [0]]), mg.tensor([[2], [3], [4], [5]]))
    assert grid(loss) == [(0, 3, "h", "c")] * 2 + [(3, 3, "h", "c")] * 2
    u = mg.unroll(loss)
    assert {"encoder.l0.h", "encoder.l1.f", "decoder.l1.c"} < set(u.names)
    assert_allclose(u.values("attention").sum(1), np.ones((3, 1, 1)), rtol=1e-6)
    # Each step's share of the embedding lies in the row of the token that it read.
    assert u.contributions(model.embedding.weight).any(-1).nonzero()[1].tolist() == [0, 1, 0, 2, 3, 4]
    loss.backward()
    for name, parameter in model.named_parameters():
        assert len(u.contributions(name)) == (6 if "embedding" in name else 3)
        assert_allclose(u.contributions(parameter).sum(0), parameter.grad.numpy(), atol=1e-6)
        assert_allclose(u.paths(parameter).sum(0), u.contributions(parameter), atol=1e-6)


@pytest.mark.parametrize("pieces", [3, 1], ids=["three steps a call", "one step a call"])
def test_the_pieces_of_a_truncated_run_read_as_one_sequence(pieces):
    lstm, x, state, outputs = nn.LSTM(3, 2, num_layers=2), mg.randn(6, 1, 3), None, []
    for piece in x.split(pieces):
        output, state = lstm(piece, state)
        state = tuple(part.detach() for part in state)
        outputs.append(output)
    roots = [output.sum(), *outputs]
    u = mg.unroll(roots)
    assert_allclose(u.values("l1.h"), lstm(x)[0].detach().numpy(), atol=1e-6)
    assert (u.grad_norms("l0.c") > 0).tolist() == [False] * (6 - pieces) + [True] * pieces
    assert f"cut off at step {7 - pieces}" in " ".join(str(u).split())
    timeline = Timeline(roots)
    for row in timeline.rows:
        before, after = row.steps[2:4]
        assert {name: timeline.cuts[node] for name, node in after.incoming.items()} == before.states
    assert grid(roots[0]) == [(0, pieces, "h", "c")] * 2


def test_a_plain_loop_goes_on_across_a_detach_and_an_update():
    w, h, states = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0), []
    for t in range(4):
        if t == 2:
            h = h.detach()
            w.data += 1
        h = w * h
        states.append(h)
    u = mg.unroll([h, *states])
    assert u.values("h").tolist() == [2, 4, 12, 36]
    assert u.contributions(w).tolist() == [0, 0, 12, 12]


def test_a_loop_that_reads_backwards_is_a_reverse_row_whose_arrays_are_as_it_ran():
    w, h, xs = mg.tensor(2.0, requires_grad=True), mg.tensor(0.0), mg.tensor([1.0, 10, 100])
    for t in reversed(range(3)):
        h = w * h + xs[t]
    (row,) = Timeline(h).rows
    assert (row.reverse, [step.t for step in row.as_run()]) == (True, [2, 1, 0])
    assert mg.unroll(h).values("h").tolist() == [100, 210, 421]
    assert mg.unroll(h).contributions(w).tolist() == [0, 200, 210]


def test_a_weight_used_twice_in_a_round_gives_one_step():
    w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
    for _ in range(3):
        half = h + w * h
        h = h + w * half
    assert mg.unroll(h).values("h").tolist() == [7, 49, 343]


def test_an_output_layer_tied_to_the_recurrent_weight_is_in_the_steps():
    w, h, loss = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0), 0
    for _ in range(3):
        h = w * h + 1
        loss = loss + w * h
    assert mg.unroll(loss).values("h").tolist() == [3, 7, 15]
    assert mg.unroll(loss).contributions(w).tolist() == [3 + 14 * 1, 7 + 6 * 3, 15 + 2 * 7]


def test_a_first_round_with_a_branch_of_its_own_is_a_step():
    u, w, h = weight(3, 3), weight(3, 3), None
    for x in mg.randn(4, 3):
        h = mg.tanh(x @ u) if h is None else mg.tanh(x @ u + h @ w)
    assert mg.unroll(h.sum()).contributions(u).any((1, 2)).tolist() == [True] * 4


def tree():
    w, level = weight(6, 3), list(mg.randn(8, 3))
    while len(level) > 1:
        level = [mg.tanh(mg.cat(pair) @ w) for pair in zip(level[::2], level[1::2], strict=True)]
    return level[0].sum()


def pondering():
    u, w, h = weight(3, 3), weight(3, 3), mg.zeros(3)
    for x in mg.randn(3, 3):
        h = h + x @ u
        for _ in range(2):
            h = mg.tanh(h @ w)
    return h.sum()


def midpoint_rule():
    def slope(h, x):
        return mg.tanh(h @ w + x)

    w, h = weight(3, 3), mg.zeros(3)
    for x in mg.randn(4, 3):
        h = h + slope(h + slope(h, x) / 2, x)
    return h.sum()


def weight_used_before_the_loop_too():
    w, h = weight(3, 3), mg.zeros(3)
    other = (mg.randn(3) @ w).sin().sum()
    for x in mg.randn(4, 3):
        h = mg.tanh(h @ w + x)
    return h.sum() * other


def weights_that_take_turns():
    pair, h = [weight(3, 3), weight(3, 3)], mg.zeros(3)
    for t, x in enumerate(mg.randn(6, 3)):
        h = mg.tanh(h @ pair[t % 2] + x)
    return h.sum()


def round_without_the_weight():
    u, w, h = weight(3, 3), weight(3, 3), mg.zeros(3)
    for t in range(6):
        h = mg.tanh(mg.randn(3) @ u + (h if t == 3 else h @ w))
    return h.sum()


def reset_with_no_sequence_to_go_by():
    w, loss = weight(3, 3), 0
    for t in range(6):
        if t % 3 == 0:
            h = mg.ones(3)
        h = mg.tanh(h @ w)
        loss = loss + h.sum()
    return loss


def tree_by_recursion():
    def encoded(leaves):
        if len(leaves) == 1:
            return leaves[0]
        half = len(leaves) // 2
        return mg.tanh(mg.cat([encoded(leaves[:half]), encoded(leaves[half:])]) @ w)

    w = weight(6, 3)
    return encoded(list(mg.randn(8, 3))).sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("program", "rounds"),
    [
        (pondering, 3),
        (midpoint_rule, 4),
        (weight_used_before_the_loop_too, 4),
        (weights_that_take_turns, 6),
        (round_without_the_weight, 6),
        (reset_with_no_sequence_to_go_by, 6),
    ],
)
def test_a_step_is_a_round_of_the_loop_however_it_uses_its_weights(program, rounds):
    assert grid(program()) == [(0, rounds, "h")]


@pytest.mark.parametrize("program", [tree, tree_by_recursion])
def test_steps_in_doubt_get_a_warning_and_no_verdict(program):
    with pytest.warns(UserWarning, match=r"mg\.step") as caught:
        u = mg.unroll(program())
    assert caught[0].filename == __file__
    assert u.verdict == "unknown"
    assert "mg.step" in str(u)
    assert not re.search("reaches|multiplies", str(u))


def test_a_row_that_the_loss_barely_reaches_is_not_healthy():
    u = mg.unroll(nn.LSTM(3, 4, bidirectional=True)(mg.randn(3, 1, 3))[0][-1].sum())
    assert u.verdict == "partial"
    assert "reaches 1 of 3 steps" in " ".join(str(u).split())


def test_a_last_round_whose_state_is_unused_is_a_step():
    to_state, to_output, h = nn.Linear(6, 3), nn.Linear(6, 2), mg.zeros(1, 3)
    for x in mg.randn(4, 1, 3):
        both = mg.cat([x, h], 1)
        h, output = to_state(both), to_output(both)
    u = mg.unroll(output.sum())
    assert u.contributions(to_state.weight).any((1, 2)).tolist() == [True, True, True, False]
    assert u.contributions(to_output.weight).any((1, 2)).tolist() == [False, False, False, True]


def test_a_norm_before_the_product_is_in_the_step_that_reads_the_state():
    w, norm, h, states = weight(3, 3), nn.LayerNorm(3), mg.randn(3), []
    for x in mg.randn(4, 3):
        h = mg.tanh(norm(h) @ w + x)
        states.append(h.tolist())
    assert mg.unroll(h.sum()).values("h").tolist() == states


def test_a_batch_run_one_sequence_at_a_time_prints_two_tables():
    rnn = nn.RNN(3, 4)
    text = str(mg.unroll(sum(rnn(mg.randn(3, 1, 3))[1].sum() for _ in range(9))))
    assert (text.count(": 3 steps"), "7 more rows" in text) == (2, True)


def test_a_users_class_may_have_the_name_of_ours():
    class RNN(nn.Module):
        def forward(self, xs, w):
            h = mg.zeros(1, 3)
            for x in xs:
                h = mg.tanh(h @ w + x)
            return F.cross_entropy(h, mg.tensor([1]))

    loss = RNN()(mg.randn(4, 1, 3), weight(3, 3))
    assert str(mg.unroll(loss)).startswith("rnn: 4 steps")
    assert "cross-entropy" in mg.draw(loss).source


def by_where(runs, new, old):
    return mg.where(runs, new, old)


def by_products(runs, new, old):
    return runs * new + ~runs * old


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [2, 3, 5])
@pytest.mark.parametrize("is_built_in", [False, True])
@pytest.mark.parametrize("reads_c", [False, True])
@pytest.mark.parametrize("masked", [by_where, by_products])
def test_an_lstm_that_masks_its_own_states_keeps_h_and_c_apart(masked, reads_c, is_built_in, steps):
    def by_hand(x, state):
        i, f, g, o = (mg.cat([x, state[0]], 1) @ w).chunk(4, 1)
        new_c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        return o.sigmoid() * new_c.tanh(), new_c

    w, cell = weight(7, 16), nn.LSTMCell(3, 4) if is_built_in else by_hand
    h, c, hs = mg.zeros(2, 4), mg.zeros(2, 4), []
    for t, x in enumerate(mg.randn(steps, 2, 3)):
        (new_h, new_c), runs = cell(x, (h, c)), mg.tensor([[True], [t < 1]])
        h = masked(runs, new_h, h)
        c = masked(runs, new_c, c)
        h.retain_grad()
        hs.append(h)
    loss = h.sum() + c.sum() if reads_c else h.sum()
    loss.backward()
    u = mg.unroll(loss)
    (name,) = [name for name in u._timeline.rows[0].steps[-1].states if np.allclose(u.values(name)[-1], h.tolist())]
    assert_allclose(u.values(name), mg.stack(hs).tolist(), atol=1e-6)
    assert_allclose(u.grads(name), [h.grad.numpy() for h in hs], atol=1e-5)


def test_steps_may_make_their_states_in_different_orders():
    w, h, c, hs, cs = weight(3, 3), mg.zeros(3), weight(3), [], []
    for t in range(6):
        z = h @ w + c
        if t % 2:
            h = z.tanh()
            c = c * z.sigmoid()
        else:
            c = c * z.sigmoid()
            h = z.tanh()
        hs.append(h.tolist())
        cs.append(c.tolist())
    u = mg.unroll((h + c).sum())
    assert (u.values("h").tolist(), u.values("c").tolist()) == (hs, cs)
    assert [set(step.states) for step in u._timeline.rows[0].steps] == [{"h", "c"}] * 6


@pytest.mark.parametrize("built_in", [False, True])
@pytest.mark.parametrize("named_steps", [[0], [2], [3], [4], [0, 1, 2, 3, 4]])
def test_a_name_for_one_value_of_a_state_changes_no_step(named_steps, built_in):
    w, cell, h, hs = weight(3, 3), nn.GRUCell(3, 3), mg.zeros(3), []
    for t, x in enumerate(mg.randn(5, 3)):
        h = cell(x, h) if built_in else mg.tanh(h @ w + x)
        if t in named_steps:
            h.named(f"mine{t}")
        h.retain_grad()
        hs.append(h)
    loss = h.square().sum()
    loss.backward()
    u = mg.unroll(loss)
    assert grid([loss]) == [(0, 5, "h")]
    assert_allclose(u.grads("h"), [h.grad.numpy() for h in hs], atol=1e-6)
