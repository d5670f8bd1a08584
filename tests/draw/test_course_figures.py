"""The figures of a first course on RNNs, from the plainest code for each."""

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.draw.reading import boxes, diagram, labels, texts, weight

pytestmark = pytest.mark.filterwarnings("error")  # a picture that falls back to a plainer one warns


def test_many_to_one_has_nothing_above_the_steps_before_the_last():
    output, _ = nn.GRU(2, 3, batch_first=True)(mg.randn(2, 5, 2))
    picture = diagram(nn.Linear(3, 2)(output[:, -1]).square().sum())
    assert {box.column for box in boxes(picture, "layer", "output")} == {4}


def greedy_decoder(choose):
    bridge, embedding, cell, head = nn.Linear(3, 5), nn.Embedding(7, 2), nn.RNNCell(2, 5), nn.Linear(5, 7)
    topic = mg.randn(1, 3)
    h = bridge(topic)
    token = mg.tensor([0])
    loss = 0
    for target in mg.tensor([[2], [6], [1]]):
        h = cell(embedding(token), h)
        logits = head(h)
        loss = loss + F.cross_entropy(logits, target)
        token = choose(logits)
    return loss


@pytest.mark.parametrize(
    "choose",
    [
        lambda logits: logits.argmax(-1),
        lambda logits: logits.topk(1)[1][0].detach(),
        lambda logits: mg.multinomial(logits.softmax(-1), 1)[0],
    ],
)
def test_one_to_many_has_a_dashed_arrow_from_each_output_to_the_next_input(choose):
    picture = diagram(greedy_decoder(choose))
    feedback = [wire for wire in picture.wires if wire.is_feedback]
    assert [(wire.source.column, wire.target.column) for wire in feedback] == [(0, 1), (1, 2)]
    assert {(wire.source.caption, wire.target.role, wire.gradient) for wire in feedback} == {("head", "input", None)}
    assert sorted(labels(picture, "input")) == ["token₁", "token₂", "token₃", "topic"]


def test_teacher_forcing_has_no_dashed_arrow():
    picture = diagram(greedy_decoder(lambda logits: mg.tensor([3])), detail="cell")
    assert not any(wire.is_feedback for wire in picture.wires)


def test_python_numbers_are_inputs_with_their_values():
    u, w, h = mg.tensor(0.3, requires_grad=True), mg.tensor(0.9, requires_grad=True), mg.tensor(0.0)
    for x in [2, 0, -1, 2]:
        h = mg.tanh(w * h + u * x)
    shown = [[line.text for line in box.lines] for box in boxes(diagram(h), "input")]
    assert shown == [["x₁", "2"], ["x₂", "0"], ["x₃", "−1"], ["x₄", "2"]]


def test_one_lstm_step_is_the_textbooks_cell():
    forget, admit, emit, propose = weight(5, 3), weight(5, 3), weight(5, 3), weight(5, 3)
    x, h, c = mg.randn(2), mg.randn(3), mg.randn(3)
    both = mg.cat([h, x])
    c = (both @ forget).sigmoid() * c + (both @ admit).sigmoid() * (both @ propose).tanh()
    h = (both @ emit).sigmoid() * c.tanh()
    picture = diagram(h.sum())
    [cell] = boxes(picture, "cell")
    assert {box.series for box in cell.inside.boxes if box.role == "gate"} == set("figo")
    assert sorted(labels(picture, "state")) == ["c₀", "c₁", "h₀", "h₁"]
    assert labels(picture, "input") == ["x₁"]


def test_a_layer_on_a_flipped_input_runs_leftwards_over_the_same_inputs():
    x = mg.randn(4, 2, 3)
    rightwards, _ = nn.RNN(3, 2)(x)
    leftwards, _ = nn.RNN(3, 2)(x.flip(0))
    picture = diagram((rightwards * leftwards.flip(0)).sum())
    assert labels(picture, "input") == ["x₁", "x₂", "x₃", "x₄"]
    reverse = [wire for wire in picture.wires if wire.state and wire.target.role == "reverse"]
    assert {(wire.source.column, wire.target.column) for wire in reverse} == {(None, 3), (3, 2), (2, 1), (1, 0)}
    assert sorted(labels(picture, "state")) == ["h₀", "h₅"]


def tagger():
    output, _ = nn.GRU(3, 4)(mg.randn(3, 3))
    return F.cross_entropy(nn.Linear(4, 5)(output), mg.tensor([1, 0, 2]))


def test_outputs_stand_in_the_boxes_of_the_predictions():
    picture = diagram(tagger(), outputs=["PER", "O", "LOC"])
    tagged = [(box.column, box.lines[0].text) for box in picture.boxes if box.caption == "linear"]
    assert tagged == [(0, "PER"), (1, "O"), (2, "LOC")]


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
def test_a_step_with_no_layer_above_its_cell_gets_a_box_for_its_output(detail):
    _, h = nn.RNN(3, 4)(mg.randn(3, 3))
    drawing = mg.draw(h.sum(), outputs=["<b>", None, "yes"], detail=detail)
    assert [box.column for box in boxes(drawing._picture.layout.diagram, "output")] == [0, 2]
    assert {"<b>", "yes"} <= set(texts(drawing))
    assert drawing.page().html


def test_outputs_may_be_those_of_the_decoder_alone():
    _, h = nn.GRU(3, 4)(mg.randn(3, 3))
    output, _ = nn.GRU(3, 4)(mg.randn(2, 3), h)
    picture = diagram(nn.Linear(4, 2)(output).square().sum(), outputs=["oui", "non"])
    assert {box.word: box.column for box in picture.boxes if box.word} == {"oui": 3, "non": 4}


def test_the_wrong_number_of_outputs_is_refused():
    with pytest.raises(ValueError, match="2 outputs for 3 steps"):
        mg.draw(tagger(), outputs=["a", "b"])


def test_a_frozen_model_is_drawn_from_inside_record():
    frozen = nn.RNN(3, 4).requires_grad_(False)
    with mg.record():
        output, _ = frozen(mg.randn(4, 1, 3))
    picture = diagram(output)
    assert labels(picture, "cell") == ["h₁", "h₂", "h₃", "h₄"]
    assert labels(picture, "input") == ["x₁", "x₂", "x₃", "x₄"]
