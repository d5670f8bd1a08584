import itertools
import shutil

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw.frames import Frame
from minigrad.draw.layout import lay_out
from minigrad.draw.paint import paint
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


def on_curve(curve):
    """Points along a chain of cubic Béziers."""
    for i, t in itertools.product(range(0, len(curve) - 3, 3), [k / 60 for k in range(61)]):
        a, b, c, d = curve[i : i + 4]
        yield (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d


def shapes_in_the_way(layout):
    crossed = set()
    for arrow in layout.arrows:
        points = list(on_curve(arrow.curve))
        assert points
        for shape in set(layout.shapes) - {arrow.source, arrow.target}:
            offsets = [point - shape.at for point in points]
            if any(abs(d.real) < shape.width / 2 - 3 and abs(d.imag) < shape.height / 2 - 3 for d in offsets):
                crossed.add(shape)
    return crossed


@pytest.mark.parametrize("name", GRAPHS)
def test_no_arrow_runs_through_a_box(name):
    layout = mg.draw(GRAPHS[name](), detail="cell")._picture.layout
    assert layout.arrows
    assert not shapes_in_the_way(layout)


def two_passes():
    before, core, actor, critic = nn.Linear(2, 4), nn.LSTM(4, 3), nn.Linear(3, 1), nn.Linear(3, 1)
    x = mg.randn(3, 1, 2)
    value = critic(core(before(x).relu())[0])
    score = actor(core(before(x).relu())[0])
    return (value.square().mean() - score).mean()


def parallel_rows(count=2):
    x = mg.randn(12, 1, 3)
    return sum(nn.Linear(4, 1)(nn.LSTM(3, 4)(x)[0]).square().sum() for _ in range(count))


def three_terms_from_one_summary():
    summary = nn.GRU(3, 4)(mg.randn(3, 1, 3))[0].mean(0)
    first, second, third = (nn.Linear(4, 2)(summary).square().sum() for _ in range(3))
    return first + second + third


def stack_that_starts_a_decoder():
    memory, h = nn.GRU(3, 4, num_layers=2, bidirectional=True)(mg.randn(3, 1, 3))
    embed, decoder, s = nn.Embedding(5, 3), nn.GRUCell(11, 4), h[0, 0]
    query, keys = nn.Linear(4, 8), memory[:, 0]
    for token in mg.tensor([0, 1, 2]):
        context = (keys @ query(s)).softmax(0) @ keys
        s = decoder(mg.cat([embed(token), context]), s)
    return s.sum()


def state_read_before_its_cell():
    encode, prior, cell = nn.Linear(7, 2), nn.Linear(4, 2), nn.GRUCell(5, 4)
    h, loss = mg.zeros(2, 4), 0
    for x in mg.randn(4, 2, 3):
        z = encode(mg.cat([x, h], 1))
        loss = loss + (z - prior(h)).square().sum()
        h = cell(mg.cat([x, z], 1), h)
    return loss


TANGLES = {
    "two_passes": two_passes,
    "two_parallel_rows": parallel_rows,
    "three_parallel_rows": lambda: parallel_rows(3),
    "three_terms_from_one_summary": three_terms_from_one_summary,
    "stack_that_starts_a_decoder": stack_that_starts_a_decoder,
    "state_read_before_its_cell": state_read_before_its_cell,
}


def straight_pieces(arrow):
    """The horizontal and vertical ones, up to the corners that rounding cut off, as (axis, position, low, high)."""
    corners = [arrow.curve[0], *arrow.curve[4::6], arrow.curve[-1]]
    for a, b in itertools.pairwise(corners):
        if abs(a.real - b.real) < 1 < abs(a.imag - b.imag):
            yield "vertical", a.real, *sorted([a.imag, b.imag])
        elif abs(a.imag - b.imag) < 1 < abs(a.real - b.real):
            yield "horizontal", a.imag, *sorted([a.real, b.real])


def wires_in_one_line(layout):
    """Pairs with neither end in common, that overlap or meet end to end."""
    pieces = [(arrow, *piece) for arrow in layout.grid.wires if arrow.links for piece in straight_pieces(arrow)]
    found = []
    for (a, axis, at, low, high), (b, b_axis, b_at, b_low, b_high) in itertools.combinations(pieces, 2):
        is_in_line = axis == b_axis and abs(at - b_at) < 3 and max(low, b_low) - min(high, b_high) < 10
        if is_in_line and a.source is not b.source and a.target is not b.target:
            found.append((axis, a.source.caption, a.target.caption, b.source.caption, b.target.caption))
    return found


@pytest.mark.parametrize("detail", ["cell", "gate"])
@pytest.mark.parametrize("name", [name for name in GRAPHS | TANGLES if "perceptron" not in name])
def test_unrelated_wires_never_read_as_one(name, detail):
    layout = mg.draw((GRAPHS | TANGLES)[name](), detail=detail)._picture.layout
    assert wires_in_one_line(layout) == []


@pytest.mark.parametrize("name", TANGLES)
def test_an_input_enters_a_cell_from_below(name):
    arrows = mg.draw(TANGLES[name](), detail="cell")._picture.layout.arrows
    inputs = [arrow for arrow in arrows if arrow.target.step and not arrow.state]
    assert inputs
    for arrow in inputs:
        assert (arrow.target.at - arrow.curve[-1]).imag > arrow.target.height / 2 - 1


def test_each_layer_has_its_directions_in_the_same_order():
    shapes = mg.draw(stack_that_starts_a_decoder(), detail="cell")._picture.layout.shapes
    cells = sorted((shape for shape in shapes if shape.step and shape.column == 0), key=lambda cell: cell.at.imag)
    assert [cell.direction for cell in cells] == [1, -1, 1, -1]


def test_each_branch_above_the_steps_stands_in_one_piece():
    summary = nn.GRU(3, 4)(mg.randn(3, 1, 3))[0].mean(0)
    first, second = nn.Linear(4, 2), nn.Linear(4, 3)
    loss = first(summary).tanh().sum() + second(summary).tanh().sum()
    grid = mg.draw(loss, detail="op")._picture.layout.grid
    skipping = [x for x in grid.wires if x.source in grid.on_top and grid.level[x.target] > grid.level[x.source] + 1]
    assert len(skipping) == 2  # into the upper branch, and out of the lower


def test_an_initial_state_that_other_boxes_read_stands_beside_its_row():
    arrows = mg.draw(state_read_before_its_cell(), detail="cell")._picture.layout.arrows
    assert [arrow.is_straight for arrow in arrows if arrow.state and arrow.source.role == "state"] == [True]


@pytest.mark.parametrize("detail", ["gate", "op"])
@pytest.mark.parametrize("name", ["perceptron", "residual_perceptron"])
def test_no_arrow_runs_through_a_box_of_a_graph_with_no_time(name, detail):
    layout = mg.draw(GRAPHS[name](), detail=detail)._picture.layout
    assert layout.grid is None
    assert not shapes_in_the_way(layout)

    arrow = layout.arrows[0]
    moved = next(shape for shape in layout.shapes if shape not in (arrow.source, arrow.target))
    moved.at = arrow.curve[0]
    assert moved in shapes_in_the_way(layout)


@pytest.mark.parametrize("detail", ["cell", "op"])
@pytest.mark.parametrize("name", GRAPHS)
def test_every_box_but_an_input_is_fed_by_a_wire(name, detail):
    layout = mg.draw(GRAPHS[name](), detail=detail)._picture.layout
    fed = {arrow.target for arrow in layout.arrows}
    unfed = [box for box in set(layout.shapes) - fed if box.role not in ("input", "state", "weight", "fold")]
    assert {box.caption for box in unfed if box.nodes[-1].op} <= {"penalty"}  # which only weights feed


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
@pytest.mark.parametrize("name", ["deep_bidirectional", "perceptron"])
def test_a_diagram_can_be_laid_out_again_and_a_layout_painted_again(name, detail):
    drawing = mg.draw(GRAPHS[name](), detail=detail)
    layout, options = drawing._picture.layout, drawing._picture.options
    assert paint(layout, options, Frame()).finished().source == drawing.source
    assert paint(lay_out(layout.diagram, options), options, Frame()).finished().source == drawing.source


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
    output, _ = nn.GRU(3, 4)(mg.randn(4, 1, 3), nn.GRU(3, 4)(mg.randn(3, 1, 3))[1])
    cells = with_role(mg.draw(output.sum(), steps=slice(None)), "cell")
    assert [cell.lines[0] for cell in cells] == ["h₁", "h₂", "h₃", "h₁", "h₂", "h₃", "h₄"]
    assert len({cell.y for cell in cells}) == 1


def test_an_initial_state_that_attention_reads_stands_beside_its_cell():
    encoder, decoder = nn.GRU(3, 4), nn.GRUCell(4, 4)
    memory, s = encoder(mg.randn(3, 3))[0], mg.randn(4)
    for _ in range(3):
        s = decoder((memory @ s).softmax(0) @ memory, s)
    arrows = mg.draw(s.sum())._picture.layout.arrows
    assert [arrow.is_straight for arrow in arrows if arrow.state and arrow.source.role == "state"] == [True, True]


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
