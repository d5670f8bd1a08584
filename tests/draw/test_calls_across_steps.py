"""A call that combines each step with others is one box. Its inner rounds are no part of a step."""

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from tests.draw.reading import boxes, diagram

pytestmark = pytest.mark.filterwarnings("error")  # a picture that falls back to a plainer one warns


def gru_outputs():
    outputs, _ = nn.GRU(4, 5)(mg.randn(6, 3, 4))
    return outputs


def captions_and_columns(loss):
    picture = diagram(loss, steps=slice(None), detail="cell")
    return [(box.caption, box.column) for box in boxes(picture, "layer")]


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp"])
def test_a_running_total_over_time_is_one_box(name):
    found = captions_and_columns(getattr(gru_outputs(), name)(0).sum())
    assert found == [(name, None)]


def test_a_running_total_within_a_step_has_a_box_in_each_step():
    found = captions_and_columns(gru_outputs().cumsum(2).sum())
    assert found == [("cumsum", t) for t in range(6)]


def test_ctc_has_no_box_in_a_step():
    targets = mg.tensor([[1, 2], [3, 3], [4, 1]])
    found = captions_and_columns(F.ctc_loss(gru_outputs().log_softmax(2), targets, [6, 6, 5], [2, 2, 1]))
    assert found == [("log softmax", t) for t in range(6)]
