"""The table fits 100 columns, and accounts for every weight."""

import re

import pytest

import minigrad as mg
from minigrad import nn


def table_with(names):
    weights = [mg.randn(3, 3, requires_grad=True).named(name) for name in names]
    h = mg.ones(3)
    for _ in range(4):
        h = mg.tanh(sum(h @ weight for weight in weights))
    return repr(mg.unroll(h.sum()))


@pytest.mark.parametrize("stem", ["W", "forget_gate.weight", "long" * 40, "망각게이트" * 12], ids=len)
@pytest.mark.parametrize("count", [1, 4, 11])
def test_every_line_fits_whatever_the_names(stem, count):
    table = table_with([f"{stem}{index}" for index in range(count)])
    for line in table.splitlines():
        korean_letters = re.findall("[가-힣]", line)  # each is two columns wide
        assert len(line) + len(korean_letters) <= 100
    assert table.count("share of") == min(count, 8)


def test_an_lstm_by_hand_shows_all_four_weights():
    W_f, W_i, W_g, W_o = (mg.randn(7, 4, requires_grad=True) for _ in range(4))
    h, c = mg.zeros(4), mg.zeros(4)
    for x in mg.randn(2, 3):
        hx = mg.cat([h, x])
        c = mg.sigmoid(hx @ W_f) * c + mg.sigmoid(hx @ W_i) * mg.tanh(hx @ W_g)
        h = mg.sigmoid(hx @ W_o) * mg.tanh(c)
    table = repr(mg.unroll(h.sum()))
    assert sorted(re.findall(r"share of (\w+)", table)) == ["W_f", "W_g", "W_i", "W_o"]


def test_weights_without_a_column_are_named():
    names = [f"W{index}" for index in range(11)]
    assert sorted(re.findall(r"W\d+", table_with(names))) == sorted(names)
    output, _ = nn.RNN(3, 4)(mg.randn(5, 3))
    assert re.search(r"No column for: \S*bias_.h_l0, \S*bias_.h_l0\.", repr(mg.unroll(output.sum())))
