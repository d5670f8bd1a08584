"""`unroll` and `draw` change nothing, and keep nothing."""

import gc

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import Node
from tests.draw.graphs import GRAPHS

LOOKS = {
    "table": lambda loss: repr(mg.unroll(loss)),
    "picture": lambda loss: mg.draw(loss).source,
    "page": lambda loss: mg.draw(loss).page(),
}


def nodes_in_cycles_after(look):
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        look()
        gc.collect()
        return sum(isinstance(item, Node) for item in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


def test_the_count_of_nodes_in_cycles_sees_a_cycle():
    def leak():
        cycle = [mg.ones(1, requires_grad=True) * 2]
        cycle.append(cycle)

    assert nodes_in_cycles_after(leak) == 2


def test_tables_and_pictures_are_freed_without_the_collector():
    def look():
        for root in roots:
            repr(mg.unroll(root))
            mg.draw(root)

    roots = [graph() for graph in GRAPHS.values()]
    assert nodes_in_cycles_after(look) == 0


@pytest.mark.parametrize("steps", [3, 20])
def test_pages_frames_and_numbers_are_freed_without_the_collector(steps):
    def look():
        u = mg.unroll(loss)
        u.paths(lstm.weight_hh_l0)
        u.compare("h", np.ones((steps, 1, 4)))
        assert u.verdict
        drawing = mg.draw(loss, steps=range(3))
        drawing.page()
        drawing.frames()

    lstm = nn.LSTM(3, 4)
    loss = lstm(mg.randn(steps, 1, 3))[0].sum()
    assert nodes_in_cycles_after(look) == 0
