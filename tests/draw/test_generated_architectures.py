"""`draw` on architectures that nobody wrote with it in mind."""

import itertools

import pytest

import minigrad as mg
from tests.draw.architecture_programs import architecture, truth_of_architecture
from tests.draw.comparing import judged
from tests.unroll.truth import seeds

# What the picture may call each tensor: the variables that held it.
NAMES = {"h": {"h", "outputs"}, "c": {"c"}, "x": {"x", "xs", "values"}, "term": set(), "other": set(), "helpers": set()}


def judge(seed):
    """Every third picture shows only the steps that `draw` chooses."""
    truth = truth_of_architecture(seed)
    options = {}
    if seed % 3:
        columns = sorted({fact.column for fact in truth.of_kind("state")})
        options = {"steps": slice(None), "labels": [f"word {column}" for column in columns]}
    return judged(architecture(seed), truth, NAMES, detail="cell", **options)


def test_no_picture_of_a_generated_architecture_is_false_and_few_fall_back():
    fallbacks = {}
    for seed in seeds(60):
        faults, fallbacks[seed] = judge(seed)
        assert not faults, f"seed {seed}"
    fallen = {seed: why for seed, why in fallbacks.items() if why}
    assert len(fallen) <= 0.03 * len(fallbacks), fallen


@pytest.mark.filterwarnings("error", r"ignore:.*mg\.step")
@pytest.mark.parametrize("seed", seeds(12))
def test_a_generated_architecture_is_drawn_whole_with_no_boxes_on_each_other(seed):
    root = architecture(seed)
    for detail, steps in [("cell", None), ("cell", [-1]), ("gate", None), ("op", [0])]:
        layout = mg.draw(root, detail=detail, steps=steps)._picture.layout
        for a, b in itertools.combinations(layout.outermost.boxes, 2):
            apart = a.at - b.at
            assert abs(apart.real) > (a.width + b.width) / 2 - 1 or abs(apart.imag) > (a.height + b.height) / 2 - 1
