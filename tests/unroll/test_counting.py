"""Each step number and rate in a sentence of `unroll` is the one that the maths gives."""

import minigrad as mg


def halving(steps, cut_before=None):
    w, h, states = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0), []
    for t, x in enumerate(mg.arange(float(steps))):
        h = w * (h.detach() if t == cut_before else h) + x
        states.append(h)
    return mg.unroll([h, *states])


def test_the_verdicts_rate_is_the_factor_of_one_step():
    assert "by about 0.5, so at step 1 it has 0.125 times its size" in " ".join(str(halving(4)).split())


def test_the_verdict_names_the_first_step_after_a_detach():
    assert "cut off at step 3," in " ".join(str(halving(5, cut_before=2)).split())


def test_a_wrong_gradient_of_a_backward_loop_is_reported_at_its_place_in_the_sequence():
    w, h, xs = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0), mg.arange(4.0)
    for t in reversed(range(4)):
        h = w * h + xs[t]
    as_they_ran = [7, 0.25, 0.5, 1]  # the first to run reads xs[3], and its true gradient is 0.125
    assert "first wrong at step 4," in str(mg.unroll(h).compare("h", as_they_ran))
