"""A convolution or a pooling is one box. Its windows and its padding are neither steps nor inputs."""

import re

import pytest

import minigrad as mg
from minigrad import nn
from tests.draw.reading import boxes, diagram

pytestmark = pytest.mark.filterwarnings("error")  # a picture that falls back to a plainer one warns


@pytest.mark.parametrize(
    ("make", "caption", "steps"),
    [
        (lambda: nn.Conv1d(4, 4, 3), "conv1d", 4),
        (lambda: nn.Conv1d(4, 4, 3, stride=2, padding=1, groups=2), "conv1d", 3),
        (lambda: nn.Conv1d(4, 4, 3, padding="same", padding_mode="reflect"), "conv1d", 6),
        (lambda: nn.ConvTranspose1d(4, 4, 2, stride=2, padding=4), "conv transpose1d", 4),
        (lambda: nn.MaxPool1d(3, 2, 1), "max pool1d", 3),
        (lambda: nn.AvgPool1d(3, 2, 1), "avg pool1d", 3),
        (lambda: nn.AdaptiveAvgPool1d(4), "adaptive avg pool1d", 4),
    ],
)
def test_a_layer_in_front_of_an_lstm_has_one_box_in_each_step(make, caption, steps):
    layer = make()
    is_trained = "pool" in caption  # a pooling of data alone leaves no node
    x = mg.randn(2, 4, 6, requires_grad=is_trained)
    outputs, _ = nn.LSTM(4, 3)(layer(x).permute(2, 0, 1))
    picture = diagram(outputs[-1].sum(), steps=slice(None), detail="cell")
    assert [(box.caption, box.column) for box in boxes(picture, "layer")] == [(caption, t) for t in range(steps)]
    assert len(boxes(picture, "input")) == (0 if is_trained else 1)  # a trained x is a weight


def test_padded_convolutional_layers_stand_above_each_other():
    sequence = mg.randn(4, 1, 1, 3, 3)
    for _ in range(2):
        conv = nn.Conv2d(2, 1, 3, padding=1)
        h = mg.zeros(1, 1, 3, 3)
        outputs = []
        for x in sequence:
            h = conv(mg.cat([x, h], 1)).tanh()
            outputs.append(h)
        sequence = mg.stack(outputs)
    picture = diagram(h.sum(), steps=slice(None), detail="cell")
    assert sorted(box.column for box in boxes(picture, "cell")) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_subclass_that_pads_its_input_is_still_a_convolution():
    class Causal(nn.Conv1d):
        def forward(self, x):
            return super().forward(nn.functional.pad(x, (2, 0)))

    outputs, _ = nn.LSTM(4, 3)(Causal(2, 4, 3)(mg.randn(2, 2, 5)).permute(2, 0, 1))
    picture = diagram(outputs[-1].sum(), steps=slice(None), detail="cell")
    assert [box.caption for box in boxes(picture, "layer") if box.column is not None] == ["conv"] * 5
    assert len(boxes(picture, "input")) == 1


def test_a_picture_with_no_steps_has_pytorchs_shapes_and_no_padding():
    model = nn.Sequential(nn.Conv2d(1, 3, 3, padding=1, bias=False), nn.MaxPool2d(2))
    source = mg.draw(model(mg.randn(2, 1, 8, 8)).sum()).source
    assert set(re.findall(r"\(2(?:, \d+)+\)", source)) == {"(2, 1, 8, 8)", "(2, 3, 8, 8)", "(2, 3, 4, 4)"}
