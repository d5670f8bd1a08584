"""A Korean picture translates minigrad's words, and never the author's names."""

import minigrad as mg
from minigrad import nn


def test_a_variable_that_is_called_like_one_of_our_words_stays_as_typed():
    mean = mg.randn(1, 4)
    outputs, _ = nn.RNN(3, 4)(mg.randn(3, 1, 3))
    h = outputs[-1]
    source = mg.draw(((h - mean) ** 2).sum(), language="ko").source
    assert "− mean)" in source
    assert "공유" in source
