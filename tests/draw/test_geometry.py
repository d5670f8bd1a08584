import itertools
import shutil

import pytest

import minigrad as mg
from minigrad import nn
from tests.draw.graphs import GRAPHS
from tests.draw.reading import marks, texts, with_role
from tools import gallery


@pytest.fixture(params=["system", "bundled"])
def graphviz(request, monkeypatch):
    if request.param == "bundled":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("no system Graphviz")


def assert_tidy(drawing):
    placed = marks(drawing)
    boxes = [mark for mark in placed.values() if mark.role not in ("text", "bar")]
    assert boxes
    assert [(a.lines, b.lines) for a, b in itertools.combinations(boxes, 2) if a.overlaps(b)] == []


@pytest.mark.parametrize("name", gallery.ENTRIES)
def test_no_nodes_overlap_in_the_gallery(name, graphviz):
    assert_tidy(gallery.drawn(name))


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
@pytest.mark.parametrize("name", GRAPHS)
def test_no_nodes_overlap_at_any_detail(name, detail):
    assert_tidy(mg.draw(GRAPHS[name](), detail=detail))


@pytest.mark.parametrize("name", GRAPHS)
def test_no_nodes_overlap_with_values_shown(name):
    assert_tidy(mg.draw(GRAPHS[name](), detail="gate", values=True))


@pytest.mark.parametrize("name", GRAPHS)
def test_no_wire_of_the_grid_runs_through_a_box(name):
    picture = mg.draw(GRAPHS[name](), detail="cell")._picture
    for wire in picture.wires if picture.columns else ():
        points = [a + (b - a) * i / 20 for a, b in itertools.pairwise(wire.curve) for i in range(21)]
        for box in set(picture.boxes) - {wire.source, wire.target}:
            offsets = [point - box.at for point in points]
            assert not any(abs(d.real) < box.width / 2 - 3 and abs(d.imag) < box.height / 2 - 3 for d in offsets)


@pytest.mark.parametrize("detail", ["cell", "op"])
@pytest.mark.parametrize("name", GRAPHS)
def test_every_box_but_an_input_is_fed_by_a_wire(name, detail):
    picture = mg.draw(GRAPHS[name](), detail=detail)._picture
    fed = {wire.target for wire in picture.wires}
    unfed = [box for box in set(picture.boxes) - fed if box.role not in ("input", "state", "weight", "fold")]
    assert [box.caption for box in unfed if box.nodes[-1].op] == []


def test_time_runs_right_and_layers_go_up(graphviz):
    output, _ = nn.GRU(3, 4, num_layers=2, bidirectional=True)(mg.randn(4, 1, 3))
    drawing = mg.draw(output.sum())
    rows = [list(row) for _, row in itertools.groupby(with_role(drawing, "input", "cell", "reverse"), lambda m: m.y)]
    assert [row[0].role for row in rows] == ["input", "cell", "reverse", "cell", "reverse"]
    assert [mark.lines[0] for mark in rows[0]] == ["x₁", "x₂", "x₃", "x₄"]
    for row in rows[1:]:
        assert [mark.lines[0] for mark in row] == ["h₁", "h₂", "h₃", "h₄"]
        assert [mark.x for mark in row] == [mark.x for mark in rows[0]]
    assert with_role(drawing, "loss")[0].y > rows[-1][0].y


def test_decoder_stands_after_its_encoder(graphviz):
    cells = with_role(gallery.drawn("encoder-decoder"), "cell")
    assert [cell.lines[0] for cell in cells] == ["h₁", "h₂", "h₃", "h₁", "h₂", "h₃", "h₄"]
    assert len({cell.y for cell in cells}) == 1


def test_lstm_gates_stand_in_the_textbook_order(graphviz):
    gates = with_role(gallery.drawn("lstm"), "gate")
    assert [gate.lines[0] for gate in gates[:5]] == ["forget f₁", "input i₁", "candidate g₁", "output o₁", "forget f₂"]
    assert len({gate.y for gate in gates}) == 1


@pytest.mark.parametrize("name", ["gru", "gru-pytorch"])
def test_both_grus_get_their_figure(name):
    assert {"reset r₁", "update z₁", "candidate g₁", "1 −", "concat", "⊙", "+"} <= set(texts(gallery.drawn(name)))


def test_long_sequence_folds_and_steps_choose_what_shows():
    loss = nn.RNN(3, 4)(mg.randn(50, 1, 3))[0].sum()
    assert [cell.lines[0] for cell in with_role(mg.draw(loss), "cell")] == ["h₁", "h₂", "h₃", "h₄₈", "h₄₉", "h₅₀"]
    chosen = mg.draw(loss, steps=[9, -1])
    assert [cell.lines[0] for cell in with_role(chosen, "cell")] == ["h₁₀", "h₅₀"]
    assert {"× 9", "× 39", "t = 11 … 49"} <= set(texts(chosen))
    assert len(with_role(mg.draw(loss, steps=slice(None)), "cell")) == 50
