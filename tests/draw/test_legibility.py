"""No wire crosses a text, no text lies on another, and what we choose to show fits a slide."""

import itertools
import json

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw.paint.scale import Scale
from minigrad.draw.render import run_graphviz
from tests.draw.architecture_programs import architecture
from tests.draw.reading import marks, texts, with_role
from tests.draw.test_geometry import on_curve
from tests.draw.test_slides import type_on_a_slide


def points_on_wires(drawing):
    graph = json.loads(run_graphviz(drawing.source, "nop2", "json0"))
    curves = [[complex(*map(float, p.split(","))) for p in e["pos"].split() if p[0] != "e"] for e in graph["edges"]]
    return np.array([point for curve in curves for point in on_curve(curve)])


def collisions(drawing):
    """From Graphviz's output. A line of type is 4 points taller than its ink, and ✂ lies on its wire."""
    points = points_on_wires(drawing)
    placed = [mark for mark in marks(drawing).values() if mark.lines and mark.lines != ["✂"]]
    inked = [mark._replace(height=mark.height - 4) if mark.role == "text" else mark for mark in placed]
    found = [(a.lines, b.lines) for a, b in itertools.combinations(inked, 2) if a.overlaps(b)]
    for mark in inked:
        is_within = (abs(points.real - mark.x) < mark.width / 2) & (abs(points.imag - mark.y) < mark.height / 2)
        if mark.role == "text" and is_within.any():
            found.append((mark.lines, "a wire"))
    return found


def stack(layers):
    lstm = nn.LSTM(4, 8, layers, bidirectional=True, dropout=0.5)
    return nn.Linear(16, 2)(lstm(nn.Embedding(9, 4)(mg.randint(9, (12, 3))))[0]).square().mean()


@pytest.mark.filterwarnings(r"ignore:.*mg\.step")
@pytest.mark.parametrize("seed", range(30))
def test_nothing_crosses_a_text_of_a_generated_architecture(seed):
    assert collisions(mg.draw(architecture(seed), detail="gate" if seed % 3 == 0 else None)) == []


def edge_numbers(drawing):
    return {name: mark for name, mark in marks(drawing).items() if name.endswith("text")}


def test_every_state_arrow_of_a_plain_stack_has_its_number_if_asked():
    assert len(edge_numbers(mg.draw(nn.GRU(3, 4, 2)(mg.randn(4, 1, 3))[0].sum(), grads=True))) == 2 * 4


@pytest.mark.parametrize(("layer", "layers", "count"), [(nn.GRU, 1, 4), (nn.GRU, 2, 0), (nn.LSTM, 1, 0)])
def test_by_default_only_one_row_with_one_state_has_numbers_on_its_edges(layer, layers, count):
    assert len(edge_numbers(mg.draw(layer(3, 4, layers)(mg.randn(4, 1, 3))[0].sum()))) == count


def test_an_open_lstm_keeps_the_numbers_on_its_edges():
    assert edge_numbers(mg.draw(nn.LSTM(3, 4)(mg.randn(2, 1, 3))[0].sum(), detail="gate"))


@pytest.mark.parametrize(("layer", "expected"), [(nn.GRU, [""]), (nn.LSTM, ["c", "c", "c", "c", "h"])])
def test_an_edge_does_not_repeat_the_number_in_the_box_that_it_reaches(layer, expected):
    """With the loss at the end, all of h's gradient comes from the next step. c also gets some through its own h."""
    drawing = mg.draw(layer(3, 4)(mg.randn(4, 1, 3))[0][-1].sum(), grads=True)
    names = [mark.lines[0].rpartition(" ")[0] for mark in edge_numbers(drawing).values()]
    assert sorted(names) == expected  # one h is left, on the edge to h₀, whose box has no number


def crowded_numbers(drawing, margin=2.5):
    """The numbers on edges whose ink is within the margin of a box, a wire or another text."""
    placed = [mark for mark in marks(drawing).values() if mark.lines]
    inked = [mark._replace(height=mark.height - 4) if mark.role == "text" else mark for mark in placed]
    points = points_on_wires(drawing)
    crowded = []
    for mark in edge_numbers(drawing).values():
        across = mark.width / 2 + margin
        up = (mark.height - 4) / 2 + margin
        near = [x for x in inked if abs(x.x - mark.x) < across + x.width / 2 and abs(x.y - mark.y) < up + x.height / 2]
        is_near_wire = (abs(points.real - mark.x) < across) & (abs(points.imag - mark.y) < up)
        if len(near) > 1 or is_near_wire.any():  # it is near itself
            crowded.append(mark.lines)
    return crowded


@pytest.mark.parametrize("detail", ["cell", "gate"])
@pytest.mark.parametrize(("layer", "layers", "steps"), [(nn.LSTM, 1, 40), (nn.LSTM, 2, 10), (nn.GRU, 3, 5)])
def test_numbers_on_edges_keep_clear_of_boxes_wires_and_each_other(layer, layers, steps, detail):
    loss = layer(3, 4, layers)(mg.randn(steps, 2, 3))[0].square().mean() / 1e4
    drawing = mg.draw(loss, detail=detail, grads=True)
    assert edge_numbers(drawing)
    assert crowded_numbers(drawing) == []
    assert crowded_numbers(drawing, margin=15)


def test_the_strip_of_a_shorter_row_does_not_lie_on_another():
    ahead, back, x = nn.GRU(3, 4), nn.GRUCell(3, 4), mg.randn(5, 1, 3)
    drawing = mg.draw(ahead(x)[0][-1].sum() + back(x[-1], mg.randn(1, 4)).sum())
    assert texts(drawing).count("each step's share of") == 2
    assert collisions(drawing) == []


def test_a_tall_stack_is_trimmed_to_fit_a_slide():
    drawing = mg.draw(stack(2))
    assert type_on_a_slide(drawing) >= 10
    assert collisions(drawing) == []


def test_what_was_asked_for_is_never_trimmed():
    shown = texts(mg.draw(stack(3), weights="weight_hh_l2", shapes=True, grads=True))
    assert {"each step's share of", "(3, 8)"} <= set(shown)
    assert any(line.startswith("∇c") for line in shown)


@pytest.mark.parametrize(("layer", "gates"), [(nn.RNN, 3 * 1), (nn.GRU, 2 * 3), (nn.LSTM, 2 * 4)])
def test_three_steps_open_as_many_cells_as_fit(layer, gates):
    drawing = mg.draw(layer(3, 4)(mg.randn(3, 1, 3))[0].sum())
    assert len(with_role(drawing, "gate")) == gates
    assert type_on_a_slide(drawing) >= 10


def test_an_outlier_does_not_stretch_the_colour_scale_but_a_vanishing_gradient_does():
    assert Scale([1e-13, *np.logspace(-3, -1, 9)]).fraction(1e-2) == pytest.approx(0.5)
    assert Scale(np.logspace(-13, -1, 13)).fraction(1e-7) == pytest.approx(0.5)


@pytest.mark.filterwarnings("error")
def test_attention_over_the_first_axis_keeps_its_time_steps():
    encoder, decoder, score = nn.GRU(4, 8, bidirectional=True), nn.GRU(16, 8), nn.Linear(24, 1)
    memory, h = encoder(mg.randn(9, 3, 4))
    h = h[:1]
    for _ in range(7):
        weights = score(mg.cat([h.repeat(9, 1, 1), memory], 2)).tanh().softmax(0)
        _, h = decoder(mg.bmm(weights.permute(1, 2, 0), memory.permute(1, 0, 2)).permute(1, 0, 2), h)
    assert {"t = 9", "t = 7"} <= set(texts(mg.draw(h.sum())))
