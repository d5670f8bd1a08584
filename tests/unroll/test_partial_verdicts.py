"""A gradient that neither vanishes nor explodes, and still misses most steps."""

import minigrad as mg
from minigrad import nn


def test_a_state_that_is_detached_at_each_step_is_not_healthy():
    cell, h, loss = nn.GRUCell(3, 4), mg.zeros(2, 4), 0
    for x in mg.randn(5, 2, 3):
        h = cell(x, h.detach())
        loss = loss + h.sum()
    u = mg.unroll(loss)
    assert (u.verdict, u.reach) == ("partial", 1)


def test_steps_that_lose_a_max_are_said_to_get_no_gradient_and_not_to_be_unused():
    w, h, states = mg.tensor([0.9], requires_grad=True), mg.ones(1), []
    for _ in range(6):
        h = w * h
        states.append(h)
    text = " ".join(str(mg.unroll(mg.stack(states).amax(0).sum())).split())
    assert "No gradient gets to the 5 that ran after step 1" in text
