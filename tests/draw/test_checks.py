"""Each check fails on a picture that has been made false, and a failure gives a plainer picture that says why."""

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw import fitting
from minigrad.draw.checks import FalsePicture, check
from minigrad.draw.sample import all_samples, chosen_sample
from minigrad.timeline.model import Timeline
from minigrad.timeline.names import Names
from tests.draw.reading import boxes, labels, texts


def stacked():
    output, _ = nn.RNN(2, 3, num_layers=2, bidirectional=True)(mg.randn(4, 2))
    return nn.Linear(6, 1)(output).square().sum()


def wire_into(diagram, role, column, is_state):
    wires = [wire for wire in diagram.wires if wire.target.role == role and wire.target.column == column]
    return next(wire for wire in wires if bool(wire.state) == is_state)


def repeat_an_input(diagram):
    first, second, *_ = boxes(diagram, "input")
    second.names = first.names
    second.column = None
    first.column = None


def repeat_a_state(diagram):
    wire = wire_into(diagram, "cell", 0, is_state=True)
    wire.source.names = wire.target.names


def skip_a_step(diagram):
    wire_into(diagram, "cell", 2, is_state=True).source = wire_into(diagram, "cell", 1, is_state=True).source


def lose_the_initial_state(diagram):
    diagram.wires.remove(wire_into(diagram, "reverse", 3, is_state=True))


def read_a_later_input(diagram):
    wire_into(diagram, "cell", 1, is_state=False).source = boxes(diagram, "input")[2]


def read_an_earlier_input_in_reverse(diagram):
    wire_into(diagram, "reverse", 1, is_state=False).source = boxes(diagram, "input")[0]


def lose_a_box(diagram):
    diagram.boxes = [box for box in diagram.boxes if box.role != "layer"]


def lose_a_wire(diagram):
    diagram.wires.remove(wire_into(diagram, "cell", 2, is_state=True))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (repeat_an_input, "same label"),
        (repeat_a_state, "same label"),
        (skip_a_step, "wrong steps"),
        (lose_the_initial_state, "initial state"),
        (read_a_later_input, "against time"),
        (read_an_earlier_input_in_reverse, "against time"),
        (lose_a_box, "path"),
        (lose_a_wire, "path"),
    ],
)
def test_a_spoiled_diagram_fails(spoil, reason):
    picture = mg.draw(stacked(), steps=slice(None))._picture
    diagram, columns = picture.layout.diagram, picture.analysis.columns
    sample = all_samples(columns.flow.timeline)
    assert picture.fallback == ""
    spoil(diagram)
    with pytest.raises(FalsePicture, match=reason):
        check(diagram, columns, sample)


def check_as_samples(loss):
    """As if the model had taken each row for a sample."""
    picture = mg.draw(loss, steps=slice(None))._picture
    timeline = Timeline(loss, "draw")
    for number, row in enumerate(timeline.rows):
        row.sample = number
        row.is_sample = True
    check(picture.layout.diagram, picture.analysis.columns, chosen_sample(timeline, 0))


def test_rows_that_took_turns_are_no_samples():
    first, second, a, b = nn.RNNCell(2, 3), nn.RNNCell(3, 3), None, None
    for x in mg.randn(3, 2):
        a = first(x, a)
        b = second(a, b)
    with pytest.raises(FalsePicture, match="one after another"):
        check_as_samples(b.sum())


def test_a_row_with_a_loss_of_its_own_is_no_sample():
    layer, x = nn.RNN(2, 3), mg.randn(3, 2)
    value = layer(x)[0].square().sum()
    policy = layer(x)[0].exp().sum()
    with pytest.raises(FalsePicture, match="path"):
        check_as_samples(value + policy)


def two_inputs_of_one_name():
    cell, h = nn.RNNCell(2, 3), None
    for first, second in zip(mg.randn(4, 2), mg.randn(4, 3), strict=True):
        h = cell(first.named("u"), h) + second.named("u")
    return h.sum()


def test_a_label_that_fails_is_left_out_and_the_steps_stay(monkeypatch):
    label = Names.label
    monkeypatch.setattr(Names, "label", lambda names, node: label(names, node).rstrip("′"))
    with pytest.warns(UserWarning, match="same label"):
        drawing = mg.draw(two_inputs_of_one_name())
    reason = (
        "This picture is drawn without the names of its inputs and outputs, because two tensors had the same label."
    )
    assert drawing._picture.fallback == reason
    assert reason in " ".join(texts(drawing))
    assert labels(drawing._picture.layout.diagram, "cell") == ["h₁", "h₂", "h₃", "h₄"]
    assert "u₁" not in texts(drawing)


@pytest.mark.parametrize(
    ("language", "note"),
    [
        ("en", "This picture is drawn without time steps, because an arrow ran against time."),
        ("ko", "화살표가 시간을 거슬러서 시점 구분 없이 그렸습니다."),
    ],
)
@pytest.mark.parametrize("length", [4, 200])
def test_steps_that_fail_are_left_out_and_the_picture_says_why(length, language, note, monkeypatch):
    def spoil_and_check(diagram, columns, sample):
        wire_into(diagram, "cell", 0, is_state=False).source = boxes(diagram, "input")[-1]
        check(diagram, columns, sample)

    monkeypatch.setattr(fitting, "check", spoil_and_check)
    with pytest.warns(UserWarning, match="against time"):
        drawing = mg.draw(nn.RNN(2, 3)(mg.randn(length, 2))[0].sum(), language=language)
    assert not drawing._picture.layout.diagram.spans
    assert note in texts(drawing)
