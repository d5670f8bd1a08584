"""`mg.unroll(loss, language="ko")`: the same numbers, with no English but the user's names."""

import re

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.unroll.table import width_of


def chain(factor, steps=4, cut=None, hook=None):
    w, h = mg.tensor(factor, requires_grad=True, name="w"), mg.tensor(1.0)
    for t in range(steps):
        h = w * (h.detach() if t == cut else h)
        if hook:
            h.register_hook(hook)
    h.backward()
    return h


def layer(steps, pick, **options):
    net = nn.GRU(2, 3, **options)
    return pick(net(mg.randn(steps, 1, 2))[0])


def one_sequence_at_a_time():
    net = nn.RNN(2, 3)
    return sum(net(x)[0].sum() for x in mg.randn(4, 3, 2))


PROGRAMS = {
    "healthy": lambda: chain(0.9),
    "vanishing": lambda: chain(0.1),
    "nothing left": lambda: chain(0.0),
    "not finite": lambda: chain(float("inf")),
    "long": lambda: chain(0.9, steps=50),
    "cut": lambda: chain(0.9, cut=1),
    "hooks": lambda: chain(2.0, hook=lambda grad: grad / 2),
    "one step": lambda: layer(1, mg.sum),
    "untrained": lambda: layer(8, mg.sum),
    "reverse": lambda: layer(6, lambda output: output[-1].sum(), bidirectional=True),
    "no loss": lambda: layer(3, lambda output: output),
    "samples": one_sequence_at_a_time,
    "no steps": lambda: mg.randn(3, requires_grad=True).sum(),
}
NAMES_AND_CODE = (
    r"`.*?`|\w*\.?\w+\(\w*\)|\b(net|gru|rnn)[\w.]*|\.grad|\.names|requires_grad=True|unroll|GRU|inf|NaN|nan"
)


@pytest.mark.parametrize("name", PROGRAMS)
def test_korean_table_has_the_same_numbers_and_no_english(name):
    loss = PROGRAMS[name]()
    english, korean = str(mg.unroll(loss)), str(mg.unroll(loss, language="ko"))
    assert re.search("[가-힣]", korean)
    assert re.findall(r"[A-Za-z]{2,}", re.sub(NAMES_AND_CODE, "", korean, flags=re.ASCII | re.DOTALL)) == []
    assert sorted(re.findall(r"\d\.\d+", korean)) == sorted(re.findall(r"\d\.\d+", english))
    assert max(map(width_of, korean.splitlines())) <= 100


def test_columns_line_up_although_korean_is_twice_as_wide():
    lines = str(mg.unroll(chain(0.5, steps=2), language="ko")).splitlines()
    assert lines[1:3] == ["시점     h  ∂L/∂h  w의 기여분", "   1   0.5    0.5         0.5"]


def test_names_and_the_verdicts_word_stay():
    step, loop = mg.tensor(0.1, requires_grad=True, name="step"), mg.tensor(1.0)
    for _ in range(4):
        loop = step * loop
    u = mg.unroll(loop, language="ko")
    assert str(u).splitlines()[1].split() == ["시점", "loop", "∂L/∂loop", "step의", "기여분"]
    assert (u.names, u.verdict) == (["loop"], "vanishing")


@pytest.mark.parametrize(("cell", "units"), [(nn.RNN, 2), (nn.GRU, 9), (nn.LSTM, 1), (nn.LSTM, 9)])
def test_korean_maths_has_no_english_words(cell, units):
    net = cell(2, units, num_layers=2)
    u = mg.unroll(net(mg.randn(8, 2, 2), lengths=[7, 8])[0].square().sum(), language="ko")
    for document in (u.equations(), u.equations(1), u.derivation(net.weight_hh_l0)):
        assert re.search("[가-힣]", str(document))
        assert re.findall(r"\b(?:the|of|and|is|for|step|with)\b", str(document), re.IGNORECASE) == []
