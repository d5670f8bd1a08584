"""Whole models, drawn as a textbook draws them."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.draw.graphs import GRAPHS
from tests.draw.reading import diagram, number_in, texts, with_role
from tests.draw.test_geometry import assert_tidy, shapes_in_the_way
from tests.draw.translators import TRANSLATORS


def test_a_layer_called_one_step_at_a_time_looks_like_one_call():
    gru, xs = nn.GRU(3, 4, 2), mg.randn(4, 1, 3)
    h, outputs = None, []
    for x in xs:
        output, h = gru(x[None], h)
        outputs.append(output)
    stepwise, whole = mg.draw(mg.cat(outputs).sum(), shapes=False), mg.draw(gru(xs)[0].sum(), shapes=False)
    assert sorted(texts(stepwise)) == sorted(texts(whole))
    assert with_role(stepwise, "cell") == with_role(whole, "cell")


def test_between_layers_wires_stay_in_their_step():
    wires = diagram(GRAPHS["deep_bidirectional"]()).wires
    upward = [wire for wire in wires if not wire.state and wire.target.column is not None]
    assert len(upward) == 3 * 8
    assert all(wire.source.column == wire.target.column for wire in upward)


@pytest.mark.parametrize("lengths", [(4, 3), (12, 9)])
@pytest.mark.parametrize("name", TRANSLATORS)
def test_an_encoder_and_a_decoder_are_clean_and_fit_a_slide(name, lengths):
    drawing = mg.draw(TRANSLATORS[name](*lengths))
    assert_tidy(drawing)
    assert not shapes_in_the_way(drawing._picture.layout)
    width, height = drawing._picture.inches
    assert 12 * min(960 / width, 540 / height) / 72 > 9.8  # `inches` overstates the padding


@pytest.mark.parametrize("name", [name for name in TRANSLATORS if "context" not in name and "greedy" not in name])
def test_attention_is_one_box_in_each_step_and_reads_one_sequence(name):
    boxes = diagram(TRANSLATORS[name](), steps=slice(None)).boxes
    assert [box.column for box in boxes if box.attention] == [4, 5, 6]
    assert sum(box.is_sequence for box in boxes) == 1


def test_attention_shows_the_weights_that_it_used():
    memory, h = nn.GRU(3, 4)(5 * mg.randn(4, 3))
    cell, h, used = nn.GRUCell(4, 4), h[0], []
    for _ in range(3):
        used.append((3 * memory @ h).softmax(0))
        h = cell(used[-1] @ memory, h)
    boxes = [box for box in diagram(h.sum(), steps=slice(None)).boxes if box.attention]
    shown = [[float(word) for word in box.lines[-1].text.split()] for box in boxes]
    np.testing.assert_allclose(shown, [weights.tolist() for weights in used], atol=0.0051)


def test_a_mean_over_the_steps_is_not_called_attention():
    (memory, h), cell = nn.GRU(3, 4)(mg.randn(4, 3)), nn.GRUCell(4, 4)
    h = h[0]
    for _ in range(3):
        h = cell((memory * h).mean(0), h)
    assert "attention" not in texts(mg.draw(h.sum()))


def test_an_output_that_is_fed_back_is_a_box_and_not_a_state():
    wires = diagram(GRAPHS["fed_back"]()).wires
    assert {wire.state for wire in wires} == {None, "h"}
    fed = [(w.source.column, w.target.column) for w in wires if w.source.role == "layer" and w.target.step]
    assert fed == [(0, 1), (1, 2), (2, 3)]


def test_a_loss_for_each_sample_is_one_box_for_the_whole_batch():
    output, _ = nn.RNN(3, 4, batch_first=True)(mg.randn(5, 4, 3))
    targets = mg.tensor([0, 1, 2, 3])
    loss = sum(F.cross_entropy(row, targets) for row in output)
    drawing = mg.draw(loss)
    assert [box.lines for box in with_role(drawing, "layer")] == [["cross-entropy", "5 times"]] * 4 + [
        ["mean", "5 times"]
    ]
    assert not any("samples" in text for text in texts(drawing))
    upward = sorted((w for w in diagram(loss).wires if w.source.step and not w.state), key=lambda w: w.source.column)
    expected = (output.softmax(2) - F.one_hot(targets, 4)).detach().numpy() / 4
    assert [wire.gradient for wire in upward] == pytest.approx(np.linalg.norm(expected, axis=(0, 2)), rel=1e-4)


def test_a_loss_for_each_step_is_not_taken_for_samples():
    output, _ = nn.RNN(3, 4)(mg.randn(4, 4, 3))
    loss = sum(F.cross_entropy(y, mg.zeros(4).long()) for y in output)
    assert len(with_role(mg.draw(loss), "layer")) == 4
    with pytest.raises(ValueError, match="there is no sample 1"):
        mg.draw(loss, sample=1)


def test_a_loss_added_to_zeros_gets_no_box_of_its_own():
    cell, h, loss = nn.RNNCell(3, 4), None, mg.zeros(1)
    for x in mg.randn(4, 1, 3):
        h = cell(x, h)
        loss += F.cross_entropy(h, mg.tensor([0]))
    assert [box.lines[0] for box in with_role(mg.draw(loss), "layer")] == ["cross-entropy"] * 4


def test_strips_show_the_weights_asked_for():
    rnn = nn.RNN(3, 4)
    loss = rnn(mg.randn(3, 1, 3))[0].sum()
    strips = diagram(loss, weights=[rnn.weight_ih_l0, "bias_hh_l0"]).strips
    loss.backward(retain_graph=True)
    norms = [np.linalg.norm(weight.grad.numpy()) for weight in (rnn.weight_ih_l0, rnn.bias_hh_l0)]
    assert [number_in(strip.total) for strip in strips] == pytest.approx(norms, rel=0.01)
    assert [strip.name.rpartition(".")[2] for strip in diagram(loss).strips] == ["weight_hh_l0"]
    assert diagram(loss, weights=False).strips == []
    for unknown in ("W", mg.randn(2)):
        with pytest.raises(ValueError, match=r"not a weight that the steps share.*weight_hh_l0"):
            mg.draw(loss, weights=[unknown])


@pytest.mark.parametrize("steps", [None, [2]])
def test_one_tensor_as_both_initial_states_is_drawn_as_two(steps):
    cell, h = nn.LSTMCell(3, 4), mg.zeros(1, 4)
    c = h
    for x in mg.randn(5, 1, 3):
        h, c = cell(x, (h, c))
    drawing = mg.draw(h.sum(), detail="gate", steps=steps)
    assert [mark.lines for mark in with_role(drawing, "state")] == [["h₀"], ["c₀"]]
    assert_tidy(drawing)


def test_a_single_step_shows_its_outgoing_state():
    drawing = mg.draw(GRAPHS["one_step"]())
    assert [mark.lines for mark in with_role(drawing, "state")] == [["h₀"], ["h₁"], ["c₀"], ["c₁"]]


def test_of_sequences_run_one_at_a_time_one_is_shown():
    rnn = nn.RNN(3, 4)
    loss = sum(rnn(mg.randn(2 + n, 1, 3))[1].sum() for n in range(3))
    assert [len(with_role(mg.draw(loss, sample=n, detail="cell"), "cell")) for n in range(3)] == [2, 3, 4]
    with pytest.raises(ValueError, match="from 0 to 2"):
        mg.draw(loss, sample=3)
