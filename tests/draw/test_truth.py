"""No label or arrow says what did not happen, in the spellings that courses use."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.draw.reading import diagram, number_in, texts, with_role
from tests.draw.test_page import data_of, norm_of

pytestmark = pytest.mark.filterwarnings("error")  # a picture that falls back to a plainer one warns


def captions(root):
    return [box.caption for box in diagram(root).boxes if box.role in ("layer", "loss")]


def test_what_a_mask_fills_in_is_no_input():
    (memory, h), cell = nn.GRU(3, 4)(mg.randn(4, 3)), nn.GRUCell(4, 4)
    h = h[0]
    for _ in range(3):
        scores = memory @ h
        scores[mg.arange(4) > 2] = -1e6
        h = cell(scores.softmax(0) @ memory, h)
    boxes = diagram(h.sum(), steps=slice(None)).boxes
    assert [box.column for box in boxes if box.role == "input"] == [0, 1, 2, 3]


def test_a_masked_loss_is_not_called_a_prediction():
    output, mask = nn.RNN(3, 4)(mg.randn(4, 3))[0], mg.tensor([1.0, 1.0, 1.0, 0.0])
    loss = (F.cross_entropy(output, mg.arange(4), reduction="none") * mask).sum() / mask.sum()
    assert set(captions(loss)) == {"cross-entropy", "× mask", "sum / 3"}


def test_the_two_sides_of_an_error_are_called_y():
    output = nn.Linear(4, 2)(nn.RNN(3, 4)(mg.randn(4, 3))[0])
    assert "(ŷ − y)²" in captions(((output - mg.randn(4, 2)) ** 2).sum())


def test_a_head_on_the_cells_own_concat_reads_the_previous_state():
    step, head, h, loss = nn.Linear(7, 4), nn.Linear(7, 2), mg.zeros(1, 4), 0
    for x in mg.randn(4, 1, 3):
        both = mg.cat([x, h], 1)
        h = step(both).tanh()
        loss = loss + head(both).sum()
    wires = [w for w in diagram(loss + h.sum()).wires if w.target.caption.startswith("head") and w.target.column == 2]
    sent = {(wire.source.role, wire.source.column): wire.gradient for wire in wires}
    grad = head.weight.detach().numpy().sum(0)
    assert sent["cell", 1] == pytest.approx(np.linalg.norm(grad[3:]), rel=1e-4)
    assert set(sent) == {("input", 2), ("cell", 1)}


def test_a_learned_initial_state_is_not_a_shared_weight():
    mix, start = nn.Linear(7, 4), nn.Parameter(mg.zeros(1, 4)).named("start")
    h = start.expand(2, -1)
    for x in mg.randn(4, 2, 3):
        h = mix(mg.cat([x, h], 1)).tanh()
    written = " ".join(texts(mg.draw(h.sum())))
    assert "mix.weight" in written
    assert "start" not in written


class Half(nn.Module):
    def __init__(self, inputs=3):
        super().__init__()
        self.gru = nn.GRU(inputs, 4)

    def forward(self, x, h=None):
        return self.gru(x, h)


def test_no_two_rows_have_one_title():
    translated = Half()(mg.randn(3, 3), Half()(mg.randn(3, 3))[1])[0]
    assert {"encoder GRU", "decoder GRU"} <= set(texts(mg.draw(translated.sum())))
    stacked = Half(4)(Half()(mg.randn(3, 3))[0])[0]
    assert {"GRU (1)", "GRU (2)"} <= set(texts(mg.draw(stacked.sum())))


def test_scores_from_a_loop_come_by_the_one_wire():
    (memory, h), cell, loss = nn.RNN(3, 4)(mg.randn(4, 3)), nn.RNNCell(3, 4), 0
    h = h[0]
    for x in mg.randn(3, 3):
        h = cell(x, h)
        scores = mg.stack([mg.dot(h, memory[s]) for s in range(4)])
        loss = loss + (scores.softmax(0) @ memory).square().sum()
    wires = diagram(loss, steps=slice(None)).wires
    assert [wire.source.column for wire in wires if wire.target.attention and wire.target.column == 5] == [5, None]


@pytest.mark.parametrize("by_matmul", [True, False])
def test_pooling_by_a_softmax_over_the_steps_is_attention(by_matmul):
    states = nn.GRU(3, 5, batch_first=True)(4 * mg.randn(2, 4, 3))[0]
    weights = nn.Linear(5, 1)(states).softmax(1)
    pooled = states.transpose(1, 2) @ weights if by_matmul else (weights * states).sum(1)
    [box] = [box for box in diagram(pooled.square().sum()).boxes if box.attention]
    shown = [float(word) for word in box.lines[-1].text.split()]
    np.testing.assert_allclose(shown, weights[0, :, 0].tolist(), atol=0.0051)


def test_a_buffers_spare_slots_are_neither_an_input_nor_steps():
    encoder, decoder, where = nn.GRUCell(3, 4), nn.GRUCell(4, 4), nn.Linear(4, 10)
    h, memory = mg.zeros(4), mg.zeros(10, 4)
    for t, x in enumerate(mg.randn(4, 3)):
        memory[t] = h = encoder(x, h)
    for _ in range(3):
        h = decoder(where(h).softmax(0) @ memory, h)
    boxes = diagram(h.sum(), steps=slice(None)).boxes
    assert [box.column for box in boxes if box.role == "input"] == [0, 1, 2, 3]
    assert [len(box.lines[-1].text.split()) for box in boxes if box.attention] == [4, 4, 4]


def test_a_total_that_starts_from_a_weight_is_in_no_step():
    scores, moves, total = nn.RNN(3, 4)(mg.randn(4, 3))[0], nn.Parameter(mg.randn(4)), mg.zeros(1)
    for t, score in enumerate(scores):
        total = total + moves[t] + score[t]
    assert not with_role(mg.draw(total), "layer")


def test_a_leaky_state_that_starts_at_zero_adds_no_input():
    u, w, h = nn.Linear(3, 4), nn.Linear(4, 4), mg.zeros(1, 4)
    for x in mg.randn(4, 1, 3):
        h = 0.9 * h + 0.1 * mg.tanh(u(x) + w(h))
    assert [box.column for box in diagram(h.sum()).boxes if box.role == "input"] == [0, 1, 2, 3]


def test_a_mask_written_through_a_view_is_no_input():
    (memory, h), cell = nn.GRU(3, 4, batch_first=True)(mg.randn(2, 4, 3)), nn.GRU(4, 4, batch_first=True)
    for _ in range(3):
        scores = (h.transpose(0, 1) @ memory.mT).reshape(-1, 4)
        scores[mg.arange(4) >= mg.tensor([[3], [2]])] = -1e6
        h = cell(scores.reshape(2, 1, 4).softmax(-1) @ memory, h)[1]
    boxes = diagram(h.sum(), steps=slice(None)).boxes
    assert [box.column for box in boxes if box.role == "input"] == [0, 1, 2, 3]


def test_every_encoder_step_reaches_attention_that_reads_the_output_as_it_is():
    memory, h = nn.GRU(3, 2, bidirectional=True)(mg.randn(4, 1, 3))[0], mg.zeros(1, 4)
    cell, score = nn.GRUCell(4, 4), nn.Linear(8, 1)
    for _ in range(3):
        weights = score(mg.cat([h.repeat(4, 1, 1), memory], 2)).softmax(0)
        h = cell((weights * memory).sum(0), h)
    wires = diagram(h.sum(), steps=slice(None)).wires
    assert sorted(wire.source.column for wire in wires if wire.target.is_sequence) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_total_that_is_subtracted_from_is_in_no_step():
    cell, h, loss = nn.RNNCell(3, 4), mg.zeros(4), 0
    for x in mg.randn(3, 3):
        h = cell(x, h)
        loss = loss - h.log_softmax(0)[0]
    layers = [box for box in diagram(loss, steps=slice(None)).boxes if box.role == "layer"]
    assert [box.column for box in layers] == [0, 1, 2]
    assert len({box.caption for box in layers}) == 1


def test_a_query_that_no_state_depends_on_is_drawn_at_each_step():
    x = mg.randn(3, 1, 3)
    queries, values = nn.Linear(3, 4)(x).exp(), nn.Linear(3, 4)(x)
    _, ys = mg.scan(lambda s, qv: (s + qv[1], qv[0] * (s + qv[1])), mg.zeros(1, 4), (queries, values))
    assert mg.draw(ys.sum(), detail="gate").source.count(">exp<") == 3


@pytest.mark.parametrize("reads_c", [False, True])
def test_the_gradient_of_c_in_a_ragged_batch_includes_the_path_through_h(reads_c):
    lstm, cell, x = nn.LSTM(3, 4), nn.LSTMCell(3, 4), mg.randn(4, 2, 3)
    cell.load_state_dict({name.removesuffix("_l0"): weight for name, weight in lstm.state_dict().items()})
    states = [None]
    for row in x[:, 0]:
        states.append(cell(row, states[-1]))
        states[-1][1].retain_grad()
    by_hand = sum(h.sum() for h, _ in states[1:]) + reads_c * states[-1][1].sum()
    by_hand.backward()
    wanted = [c.grad.norm().item() for _, c in states[1:]]

    output, (_, c_n) = lstm(x, lengths=[4, 2])
    loss = output[:, 0].sum() + c_n[:, 0].sum() if reads_c else output[:, 0].sum()
    drawing = mg.draw(loss)
    shown = [number_in(line) for cell in with_role(drawing, "cell") for line in cell.lines if line.startswith("∇c")]
    assert shown == pytest.approx(wanted, rel=6e-3)
    page = data_of(drawing)
    clicked = [shows for *_, shows in page["views"]["cell"]["parts"].values() if shows]
    on_page = {(node := page["nodes"][str(i)])["name"]: node["grad"] for numbers in clicked for i in numbers}
    assert [norm_of(page, on_page[f"c{t}"]) for t in "₁₂₃₄"] == pytest.approx(wanted, rel=1e-4)
    verdict = "\nThe gradient from step"
    assert str(mg.unroll(loss)).split(verdict)[1] == str(mg.unroll(by_hand)).split(verdict)[1]


@pytest.mark.parametrize("spread", [lambda start: start.expand(5, -1), lambda start: start.repeat(5, 1)])
@pytest.mark.parametrize("is_layer", [False, True])
def test_a_learned_initial_state_has_the_gradient_of_the_whole_batch(spread, is_layer):
    rnn, cell, xs = nn.RNN(3, 4), nn.RNNCell(3, 4), mg.randn(4, 5, 3)
    h = first = spread(nn.Parameter(mg.randn(1, 4)))
    first.retain_grad()
    for x in xs:
        h = cell(x, h)
    loss = (rnn(xs, first[None])[1] if is_layer else h).sum()
    loss.backward()
    (wire,) = [wire for wire in diagram(loss).wires if wire.source.role == "state"]
    assert wire.gradient == pytest.approx(first.grad.norm().item(), rel=1e-4)


def test_an_input_that_every_step_reads_has_its_variables_name():
    mix, category, h = nn.Linear(9, 4), mg.ones(1, 2), mg.zeros(1, 4)
    for letter in mg.randn(4, 1, 3):
        h = mix(mg.cat([category, letter, h], 1)).tanh()
    inputs = [mark.lines for mark in with_role(mg.draw(h.sum()), "input")]
    assert sorted(inputs) == [["category"], ["letter₁"], ["letter₂"], ["letter₃"], ["letter₄"]]


def test_a_query_and_its_sequence_reach_attention_by_two_arrowheads():
    (memory, h), decoder = nn.GRU(3, 4, 2)(mg.randn(3, 1, 3)), nn.GRU(4, 4, 2)
    for _ in range(3):
        _, h = decoder(((memory @ h[-1].T).softmax(0) * memory).sum(0, keepdim=True), h)
    arrows = [arrow for arrow in mg.draw(h.sum())._picture.layout.arrows if arrow.target.attention]
    assert len({arrow.curve[-1] for arrow in arrows}) == len(arrows) == 6


def test_each_carried_tensor_is_a_state_by_its_own_name():
    w, v, h = mg.randn(4, 4, requires_grad=True), mg.zeros(4), mg.zeros(4)
    for x in mg.randn(4, 4):
        v = 0.8 * v + 0.2 * (x + h @ w)
        h = mg.tanh(v)
    assert [cell.lines[0] for cell in with_role(mg.draw(h.sum()), "cell")] == [f"v{t}, h{t}" for t in "₁₂₃₄"]


def test_a_loss_that_reads_the_initial_state_has_a_wire_from_it():
    w, v, h = (mg.tensor(start, requires_grad=True) for start in (0.5, 1.5, 1.0))
    loss = 0
    for x in [-1.0, 0.5, 1.0, 0.2]:
        loss = loss + (v * h - x) ** 2
        h = mg.tanh(w * h + x)
    (wire,) = [wire for wire in diagram(loss).wires if wire.source.lines[0].text == "h₀" and not wire.state]
    assert wire.gradient == pytest.approx(2 * (1.5 + 1) * 1.5)


def test_two_steps_states_do_not_share_a_name_in_a_formula():
    w, h, loss = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0), 0
    for x in [1.0, 2.0, -1.0]:
        before, h = h, mg.tanh(w * h + x)
        loss = loss + (h - before) ** 2
    assert "−, ( )²" in captions(loss)
    assert "(h − h)²" not in captions(loss)


def test_a_mask_of_floats_is_no_input():
    w, h = mg.randn(4, 4, requires_grad=True), mg.zeros(2, 4)
    for x, runs in zip(mg.randn(3, 2, 4), mg.tensor([[1.0, 1], [1, 0], [1, 0]])[..., None], strict=True):
        h = runs * mg.tanh(x + h @ w) + (1 - runs) * h
    assert [mark.lines for mark in with_role(mg.draw(h.sum()), "input")] == [["x₁"], ["x₂"], ["x₃"]]
