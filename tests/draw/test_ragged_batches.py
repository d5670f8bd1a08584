"""A step that only some sequences of the batch reach says so."""

import minigrad as mg
from minigrad import nn


def test_a_heading_counts_the_sequences_that_still_run():
    packed = nn.utils.rnn.pack_padded_sequence(mg.randn(4, 3, 2), [4, 3, 2])
    source = mg.draw(nn.GRU(2, 3)(packed)[1].sum()).source
    assert [source.count(f"{count} of 3 sequences") for count in (1, 2, 3)] == [1, 1, 0]
