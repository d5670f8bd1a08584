"""Generated loops beyond the usual seeds, each of a kind that is easy to draw falsely."""

import pytest

from tests.draw.test_generated_loop_pictures import judge
from tests.unroll.loop_programs import choices_of

KINDS = {
    "alternating weights and inputs are no stack of layers": 121,
    "a masked initial state is no input of a built-in cell": 536,
    "a masked initial state is no input of a concat": 385,
    "a target is no new input of a written-out step": 1013,
    "a fed-back token carries a sequence across a reset": 1167,
    "a number that a branch reads once is an input": 1009,
    "a state that is read transposed has its whole gradient": 1045,
    "an input that is transposed several times has its whole gradient": 2110,
    "a branch that skips a round keeps its initial state": 2004,
}


@pytest.mark.parametrize("seed", KINDS.values(), ids=KINDS)
def test_a_rare_loop_is_drawn_truly_with_no_fallback(seed):
    assert judge(choices_of(seed)) == ([], "")
