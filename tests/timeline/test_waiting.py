"""A gradient is not followed through the steps that a state skips, or waits through as padding."""

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline
from minigrad.unroll.verdict import judge

LENGTHS = mg.tensor([4, 3, 2])


def read_at_each_end():
    """The reverse row is read where each sequence's first step has just run."""
    outputs, _ = nn.GRU(2, 3, bidirectional=True)(mg.randn(4, 3, 2), lengths=LENGTHS)
    return Timeline(outputs[LENGTHS - 1, mg.arange(3)].square().sum())


def gradients_between_steps(timeline):
    flow = Flow(timeline)
    steps = timeline.rows[1].steps
    found = []
    for step, following in zip(steps[1:], steps, strict=False):
        links = [link for link in flow.uses[step.states["h"]] if timeline.place.get(link.user) is following]
        found.append(flow.gradient(links, {}) or 0)
    return found


def test_a_reverse_row_read_at_its_start_is_partly_used_and_does_not_vanish():
    timeline = read_at_each_end()
    verdict = judge(timeline, timeline.rows[1])
    assert (verdict.word, verdict.reach) == ("partial", 1)
    assert "h_n" in verdict.sentence
    assert "detach" not in verdict.sentence


def test_no_gradient_is_shown_through_padding():
    assert gradients_between_steps(read_at_each_end()) == [0, 0, 0]


def test_a_short_sequence_shows_the_gradients_that_it_has_alone():
    gru, x = nn.GRU(2, 3, bidirectional=True), mg.randn(5, 1, 2)
    padded = gradients_between_steps(Timeline(gru(x, lengths=[3])[1].sum()))
    alone = gradients_between_steps(Timeline(gru(x[:3])[1].sum()))
    assert min(alone) > 0
    assert padded == pytest.approx([*alone, 0, 0], rel=1e-5)


def test_a_dilated_loop_skips_steps_and_is_not_cut_off():
    w, hs = mg.tensor(0.25, requires_grad=True), [mg.zeros(()), mg.zeros(())]
    for x in mg.randn(6):
        hs.append(w * hs[-2] + x)
    timeline = Timeline(sum(hs[2:]))
    sentence = judge(timeline, timeline.rows[0]).sentence
    assert sentence.endswith("by about 0.5, so at step 2 it has 0.0625 times its size.")
