"""Pictures as a lecturer uses them, read back from the SVG."""

import math
import re
import statistics
from xml.etree import ElementTree

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw import fitting
from minigrad.nn.utils.rnn import pack_padded_sequence
from tests.draw.graphs import GRAPHS
from tests.draw.reading import SVG, texts
from tools import gallery


def svg_of(drawing):
    return ElementTree.fromstring(drawing._encoded(".svg"))


def words(drawing):
    return [text.text for text in svg_of(drawing).iter(f"{SVG}text") if text.text.strip()]


def type_on_a_slide(drawing):
    svg = svg_of(drawing)
    width, height = (float(svg.get(side).removesuffix("pt")) for side in ("width", "height"))
    median = statistics.median(float(text.get("font-size")) for text in svg.iter(f"{SVG}text"))
    return median * min(960 / width, 540 / height)


def colours(drawing, pattern):
    groups = [group for group in svg_of(drawing).iter(f"{SVG}g") if re.fullmatch(pattern, group.get("id", ""))]
    return [group.find(f"{SVG}path").get("stroke") for group in groups]


@pytest.fixture
def loss():
    return nn.LSTM(3, 4)(mg.randn(4, 1, 3))[0].square().sum()


@pytest.mark.parametrize("name", gallery.ENTRIES)
def test_median_text_of_the_gallery_is_ten_points_on_a_slide(name):
    assert type_on_a_slide(gallery.drawn(name)) >= 10


@pytest.mark.parametrize("steps", [3, 10, 40])
@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_default_picture_of_a_layer_fits_a_slide(layer, steps):
    assert type_on_a_slide(mg.draw(layer(3, 4)(mg.randn(steps, 1, 3))[0].sum())) >= 10


def test_shapes_and_legend_can_be_hidden(loss):
    assert {"(1, 4)", "∇ = ∂L/∂·, or its norm (log scale):"} <= set(words(mg.draw(loss)))
    assert not [word for word in words(mg.draw(loss, shapes=False, legend=False)) if re.search(r"\(1, |log", word)]


def test_on_a_fixed_scale_a_gradient_has_one_colour_in_every_picture():
    def chain(factor, **options):
        w, h = mg.tensor(0.1, requires_grad=True), mg.tensor(1.0, requires_grad=True)
        for _ in range(4):
            h = w * h
        return set(colours(mg.draw(factor * h, weights=False, **options), r"ge\d+"))

    # The gradients are 1 … 1e-4 in one picture, and 0.01 … 1e-6 in the other.
    assert "#d62c3e" in chain(1) & chain(0.01)  # the darkest
    assert "#d62c3e" not in chain(0.01, scale=(1e-7, 1))
    assert len(chain(1, scale=(1e-7, 1)) & chain(0.01, scale=(1e-7, 1))) == len(chain(1)) - 2


@pytest.mark.parametrize("name", [name for name in gallery.ENTRIES if name != "lstm-ops"])
def test_korean_picture_has_no_english_of_ours(name, monkeypatch):
    draw = mg.draw
    monkeypatch.setattr(mg, "draw", lambda root, **options: draw(root, **options, language="ko"))
    shown = {word for text in words(gallery.drawn(name)) for word in re.findall(r"\b[a-z]{3,}\b", text)}
    code = gallery.section(name, "svg").split("```")[1]
    assert shown - {"tanh", "weight", "bias", "cells"} <= set(re.findall(r"[a-z]+", code))


def test_korean_names_the_gates_and_leaves_the_users_words():
    output, _ = nn.LSTM(3, 4)(mg.randn(2, 1, 3))
    shown = words(mg.draw(output.sum(), detail="gate", labels=["input", "mean"], title="forget", language="ko"))
    assert {"input", "mean", "forget"} <= set(shown)
    assert all(gate in " ".join(shown) for gate in ("망각", "입력", "후보", "출력"))


@pytest.mark.parametrize("detail", ["cell", "gate"])
def test_rolled_picture_has_a_loop_for_each_row_and_no_numbers(detail):
    drawing = mg.draw(nn.GRU(3, 4, bidirectional=True)(mg.randn(30, 1, 3))[0].sum(), rolled=True, detail=detail)
    shown = words(drawing)
    assert len(colours(drawing, "loop.*")) == 2
    assert {"xₜ", "hₜ₋₁", "hₜ₊₁"} <= set(shown)
    assert not [word for word in shown if re.search(r"∇|\d\.\d|t = |₀|₂|₃", word)]


@pytest.mark.parametrize("name", [name for name in GRAPHS if "perceptron" not in name])
def test_any_recurrent_graph_rolls_up_and_has_frames(name):
    root = GRAPHS[name]()
    assert "∇" not in mg.draw(root, rolled=True).source
    drawing = mg.draw(root)
    first, *_, last = drawing.frames()
    assert last.source == drawing.source
    assert first.source.count("style=invis") >= last.source.count("style=invis")


@pytest.mark.parametrize("detail", ["cell", "gate"])
def test_frames_have_one_size_and_go_forward_and_then_backward(detail, loss):
    frames = mg.draw(loss, detail=detail, steps=slice(None)).frames()
    assert len({svg_of(frame).get("viewBox") for frame in frames}) == 1
    assert [sum(word.startswith("x") for word in words(frame)) for frame in frames] == [1, 2, 3, 4, 4, 4, 4, 4]
    gradients = [len(colours(frame, r"ge\d+")) for frame in frames]
    assert gradients[:4] == [0] * 4
    assert gradients[3:] == sorted(set(gradients))


def test_frames_of_a_reverse_row_start_at_the_last_step():
    first = mg.draw(nn.RNN(3, 4, bidirectional=True)(mg.randn(4, 1, 3))[0].sum()).frames()[0]
    assert sorted(word for word in words(first) if word in ("h₁", "h₂", "h₃", "h₄")) == ["h₁", "h₄"]


def test_what_an_lstm_returns_can_be_drawn_whole():
    x = mg.randn(4, 2, 3)
    output, (h, c) = returned = nn.LSTM(3, 4)(x)
    assert mg.draw(returned).source == mg.draw([output, h, c]).source
    assert "t = 4" in words(mg.draw(nn.LSTM(3, 4)(pack_padded_sequence(x, [4, 2]))))


@pytest.mark.parametrize("error", [KeyError, ValueError])
def test_a_stage_that_fails_gives_a_plainer_picture_and_a_warning(error, loss, monkeypatch):
    def fails_on_time(diagram, options, lay_out=fitting.lay_out):
        if diagram.spans:
            raise error("a fault")
        return lay_out(diagram, options)

    monkeypatch.setattr(fitting, "lay_out", fails_on_time)
    with pytest.warns(UserWarning, match="without time steps.*a fault") as caught:
        assert "L" in " ".join(words(mg.draw(loss)))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scale": 1}, TypeError, "two numbers"),
        ({"scale": "12"}, TypeError, "two numbers"),
        ({"scale": (0, 1)}, ValueError, "0 < low < high"),
        ({"scale": (1, 0.1)}, ValueError, "0 < low < high"),
        ({"scale": (1, math.nan)}, ValueError, "0 < low < high"),
        ({"language": "fr"}, ValueError, '"en" or "ko"'),
        ({"sample": 0.5}, TypeError, "index of one sample"),
        ({"sample": 7}, ValueError, "sample"),
        ({"weights": 3}, TypeError, "tensors, their names"),
        ({"weights": ["no_such"]}, ValueError, "no_such"),
        ({"legend": "no"}, TypeError, "legend must be True or False"),
        ({"shapes": "all"}, TypeError, "shapes must be True or False"),
        ({"rolled": True, "steps": [0]}, ValueError, "leave out steps="),
    ],
)
def test_bad_option_names_its_cause(options, error, message, loss):
    with pytest.raises(error, match=message):
        mg.draw(loss, **options)


def test_frames_need_time_steps(loss):
    for drawing in (mg.draw(loss, rolled=True), mg.draw(GRAPHS["perceptron"]())):
        with pytest.raises(ValueError, match="needs a picture with time steps"):
            drawing.frames()


@pytest.mark.parametrize("count, is_whole", [(8, True), (9, False)])
def test_a_short_labelled_sentence_keeps_every_word(count, is_whole):
    labels = [f"the word at place {t}" for t in range(count)]
    shown = texts(mg.draw(nn.LSTM(3, 4)(mg.randn(count, 3))[0].sum(), labels=labels))
    assert (set(labels) <= set(shown)) == is_whole
