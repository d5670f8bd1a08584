"""Each step number, share and weight in a picture is that of the right step."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.draw.reading import number_in

pytestmark = pytest.mark.filterwarnings("error")


def diagram_of(root, **options):
    return mg.draw(root, detail="cell", **options)._picture.layout.diagram


def cells_of(diagram):
    return sorted((box for box in diagram.boxes if box.role == "cell"), key=lambda box: box.column)


def test_the_encoder_is_the_row_that_comes_first():
    _, h = nn.GRU(3, 4)(mg.randn(2, 3))
    diagram = diagram_of(nn.GRU(3, 4)(mg.randn(2, 3), h)[0].sum())
    titles = [diagram.row_labels[cell.series][0].text for cell in cells_of(diagram)]
    assert titles == ["encoder GRU"] * 2 + ["decoder GRU"] * 2


def test_the_chunks_of_one_sequence_are_numbered_on():
    rnn, xs = nn.RNN(3, 4), mg.randn(5, 3)
    _, h = rnn(xs[:2])
    cells = cells_of(diagram_of(rnn(xs[2:], h)[0].sum(), steps=slice(None)))
    assert [(cell.column, cell.lines[0].text) for cell in cells] == list(enumerate(["h₁", "h₂", "h₃", "h₄", "h₅"]))


def test_folded_steps_keep_the_wires_between_their_boxes():
    output, _ = nn.RNN(3, 4, 2)(mg.randn(6, 3))
    wires = diagram_of(output.sum(), steps=[0, -1]).wires
    inside = [wire for wire in wires if wire.source.role == wire.target.role == "fold"]
    assert sorted(bool(wire.source.step) for wire in inside if wire.target.step) == [False, True]


def test_a_decoders_strip_stands_under_the_decoder_and_adds_up_to_the_gradient():
    encoder, decoder = nn.RNN(3, 4), nn.RNN(3, 4)
    loss = decoder(mg.randn(3, 3), encoder(mg.randn(2, 3))[1])[0].square().sum()
    strips = diagram_of(loss, weights=[decoder.weight_hh_l0]).strips
    loss.backward()
    assert [sorted(strip.shares) for strip in strips] == [[2, 3, 4]]
    assert number_in(strips[0].total) == pytest.approx(decoder.weight_hh_l0.grad.norm().item(), rel=6e-3)


def test_a_strips_total_keeps_the_signs_of_its_shares():
    w, h = mg.tensor(2.0, requires_grad=True), mg.tensor(1.0)
    for x in mg.tensor([-5.0, 1.0, 3.0]):
        h = w * h + x  # the states are −3, −5 and −7
    [strip] = diagram_of(h, weights=[w]).strips
    assert strip.shares == {0: 4 * 1, 1: 2 * -3, 2: 1 * -5}
    assert strip.total == "sum −7"


def test_attention_names_the_two_steps_that_the_first_sequence_weighs_most():
    states, _ = nn.GRU(3, 4)(mg.randn(7, 2, 3))
    bonus = mg.zeros(7, 2, 1)
    bonus[4, 0], bonus[1, 0], bonus[6, 1] = 9, 8, 9
    weights = (0.01 * nn.Linear(4, 1)(states) + bonus).softmax(0)
    [box] = [box for box in diagram_of((weights * states).sum(0).square().sum()).boxes if box.attention]
    shown = [line.text.split(" on ") for line in box.lines[-2:]]
    assert [step for _, step in shown] == ["t = 5", "t = 2"]
    np.testing.assert_allclose([float(weight) for weight, _ in shown], weights[[4, 1], 0, 0].tolist(), atol=0.0051)


def test_padding_starts_after_the_last_step_with_a_target():
    scores = nn.Linear(4, 5)(nn.RNN(3, 4)(mg.randn(6, 3))[0])
    loss = F.cross_entropy(scores, mg.tensor([1, 0, 2, 3, 0, 0]), ignore_index=0)
    headings = diagram_of(loss, steps=slice(None)).headings
    assert [span.start for span, lines in headings.items() if lines[-1].text == "padding"] == [4, 5]


def test_a_weight_with_no_name_does_not_take_another_weights_name():
    W, V = mg.randn(2, 3, 3).unbind(0)
    W, V, h = W.requires_grad_(), V.requires_grad_(), mg.ones(3)
    for t, x in enumerate(mg.randn(4, 3)):
        h = mg.tanh(x + h @ (W if t % 2 else V))
    [strip] = diagram_of(h.sum(), weights=[V]).strips
    assert strip.name in ("V", "weight")
