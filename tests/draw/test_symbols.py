"""Names are set as symbols, and the user's own words stay as typed."""

import re

import pytest

import minigrad as mg
from minigrad.draw.options import Options
from minigrad.draw.pipeline import picture_of
from minigrad.draw.symbols import runs_of, symbols_in
from minigrad.timeline.model import Timeline
from tests.draw.graphs import course_rnn
from tests.draw.reading import texts


def typeset(*lines):
    symbols = symbols_in(lines)
    return ["".join(f"_{{{text}}}" if is_low else text for text, is_low in runs_of(line, symbols)) for line in lines]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("W_xh·x + b_h", "W_{xh}·x + b_{h}"),
        ("phi₁", "φ₁"),
        ("W_1", "W₁"),
        ("z_a′₁₂", "z′_{a,12}"),
        ("h_prevₜ₋₁", "h_{prev,t−1}"),
        ("h_1₂", "h_{1,2}"),
        ("y_true²", "y_{true}²"),
        ("cell.W_x", "cell.W_{x}"),
        ("x1₂, forget_gate, weight_hh_l0, alphabet", "x1₂, forget_gate, weight_hh_l0, alphabet"),
    ],
)
def test_a_name_as_a_symbol(typed, shown):
    assert typeset(typed) == [shown]


@pytest.mark.parametrize("lines", [["b_1", "b₁"], ["phi₁", "φ"], ["sigma", "σ"], ["W_t", "Wₜ"]])
def test_names_that_would_look_alike_stay_as_typed(lines):
    assert typeset(*lines) == lines


def test_the_weights_have_subscripts_in_the_picture_and_keep_their_names_in_lookups():
    drawing = mg.draw(course_rnn(), weights="w_hh")
    assert {"w_{xh}, w_{hh} shared", "∂L/∂w_{hh}"} <= set(texts(drawing))
    assert "baseline-shift" not in drawing._picture.svg()


def test_the_pages_views_have_the_subscripts_too():
    view = picture_of(Timeline(course_rnn(), "draw"), Options(is_page=True)).graph
    (mark,) = (mark for mark in view["marks"] if mark.endswith("\tw\txh\t, w\thh\t shared"))
    _, _, stencil, *blanks = mark.split("\t")
    assert re.search(r'>w<tspan dy="[\d.]+" [^>]*>xh</tspan>', view["stencils"][int(stencil)].svg.format(*blanks))


def test_labels_outputs_and_the_title_stay_as_typed():
    W_hh = mg.tensor(0.5, requires_grad=True)
    phi = mg.tensor(0.0)
    for x_t in mg.tensor([1.0, 2.0]):
        phi = mg.tanh(W_hh * phi + x_t)
    shown = texts(mg.draw(phi, labels=["phi", "W_hh"], outputs=["phi", "W_hh"], title="phi"))
    assert (shown.count("phi"), shown.count("W_hh")) == (3, 2)
    assert {"φ₀", "φ₁", "x₂", "W_{hh} shared"} <= set(shown)
    assert "φₜ₋₁" in texts(mg.draw(phi, rolled=True))
