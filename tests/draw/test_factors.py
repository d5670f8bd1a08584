"""`jacobians=True` puts each step's factor on its state's edge."""

import itertools

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.draw.graphs import GRAPHS, course_rnn
from tests.draw.reading import diagram, marks, number_in
from tests.draw.test_legibility import architecture, collisions


def factors(root, **options):
    wires = diagram(root, jacobians=True, **options).wires
    return {wire.factor[0].text: wire.factor[1].text for wire in wires if wire.factor}


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
def test_the_courses_factors(detail):
    assert factors(course_rnn(), detail=detail) == {"∂h₂/∂h₁": "0.700", "∂h₃/∂h₂": "0.457"}


def test_the_edge_into_folded_steps_has_their_product():
    assert factors(course_rnn((1.0, 0.0, 1.0, 0.0)), steps=[0, 3])["∂h₃/∂h₁"] == "0.320"


def test_a_vector_shows_the_spectral_norm_in_the_first_sequence():
    W = mg.randn(3, 3, requires_grad=True)
    h, states = mg.zeros(2, 3), []
    for x in mg.randn(5, 2, 3):
        h = mg.tanh(h @ W + x)
        states.append(h.detach().numpy()[0])
    jacobians = [np.diag(1 - state**2) @ W.detach().numpy().T for state in states]
    shown = factors(h.sum(), steps=[0, 1, 4])
    assert number_in(shown["‖∂h₂/∂h₁‖₂"]) == pytest.approx(np.linalg.norm(jacobians[1], 2), rel=5e-3)
    assert number_in(shown["‖∂h₄/∂h₂‖₂"]) == pytest.approx(np.linalg.norm(jacobians[3] @ jacobians[2], 2), rel=5e-3)
    assert "first sequence" in mg.draw(h.sum(), jacobians=True).source


def test_a_reverse_row_reads_the_later_step():
    output, _ = nn.RNN(2, 1, bidirectional=True)(mg.randn(2, 1, 2))
    assert set(factors(output)) == {"∂h₂/∂h₁", "∂h₁/∂h₂"}


@pytest.mark.parametrize("name", ["deep_bidirectional", "ragged_classifier", "packed", "projected", "peephole"])
def test_a_factor_covers_no_box_and_no_text(name):
    placed = marks(mg.draw(GRAPHS[name](), jacobians=True, grads=True))
    labels = [mark for key, mark in placed.items() if key.endswith("factor")]
    assert labels
    for label, other in itertools.product(labels, placed.values()):
        assert label is other or not label.overlaps(other)


@pytest.mark.filterwarnings(r"ignore:.*mg\.step")
@pytest.mark.parametrize("seed", [1, 7, 9])
def test_a_factor_finds_room_where_its_edge_ends_in_a_bend(seed):
    assert collisions(mg.draw(architecture(seed), jacobians=True)) == []


def test_factors_need_single_steps():
    with pytest.raises(ValueError, match="jacobians="):
        mg.draw(course_rnn(), jacobians=True, rolled=True)
    with pytest.raises(ValueError, match="no time steps"):
        mg.draw(mg.tanh(mg.randn(1, requires_grad=True)), jacobians=True)
