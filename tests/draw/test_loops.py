"""Loops and models that are not the textbook's: each picture has the author's steps, names and stages."""

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from tests.draw.reading import boxes, diagram, labels, texts, weight

pytestmark = pytest.mark.filterwarnings("error")  # a picture that falls back to a plainer one warns

ALL = slice(None)
FIVE_INPUTS = ["x₁", "x₂", "x₃", "x₄", "x₅"]


def gated_average(xs):
    gate, value, h = weight(2, 3), weight(2, 3), mg.zeros(3)
    for x in xs:
        share = mg.sigmoid(x @ gate)
        h = share * (x @ value) + (1 - share) * h
    return h


def two_weights_in_turn(xs):
    u, even, odd, h = weight(2, 3), weight(3, 3), weight(3, 3), mg.zeros(3)
    for t, x in enumerate(xs):
        w = odd if t % 2 else even
        h = mg.tanh(h @ w + x @ u)
    return h


def inner_updates(xs):
    u, w, h = weight(2, 3), weight(3, 3), mg.zeros(3)
    for x in xs:
        for _ in range(2):
            h = h + 0.5 * mg.tanh(h @ w + x @ u)
    return h


@pytest.mark.parametrize("loop", [gated_average, two_weights_in_turn, inner_updates])
def test_a_step_is_a_round_of_the_loop(loop):
    picture = diagram(loop(mg.randn(5, 2)).sum(), steps=ALL)
    assert labels(picture, "cell") == ["h₁", "h₂", "h₃", "h₄", "h₅"]
    assert labels(picture, "input") == FIVE_INPUTS
    assert labels(picture, "state") == ["h₀"]


def test_a_dilated_state_comes_from_two_steps_before():
    u, w, history = weight(2, 3), weight(3, 3), [mg.zeros(3), mg.zeros(3)]
    for x in mg.randn(5, 2):
        h = mg.tanh(history[-2] @ w + x @ u)
        history.append(h)
    picture = diagram(sum(history[2:]).sum(), steps=ALL)
    carried = {(wire.source.lines[0].text, wire.target.column + 1) for wire in picture.wires if wire.state}
    assert carried == {("h₋₁", 1), ("h₀", 2), ("h₁", 3), ("h₂", 4), ("h₃", 5)}


def test_two_states_in_one_tensor_are_h_and_c():
    sums, packed = nn.Linear(5, 12), mg.zeros(1, 6)
    for x in mg.randn(5, 1, 2):
        h, c = packed.split(3, 1)
        f, i, o, g = sums(mg.cat([h, x], 1)).split(3, 1)
        c = i.sigmoid() * g.tanh() + f.sigmoid() * c
        h = c.tanh() * o.sigmoid()
        packed = mg.cat([h, c], 1)
    picture = diagram(packed.sum(), steps=ALL)
    assert labels(picture, "cell")[0] == "h₁, c₁"
    assert labels(picture, "input") == FIVE_INPUTS
    assert [sorted(box.names) for box in boxes(picture, "state")] == [["c₀", "h₀"]]


def test_each_module_of_a_step_is_one_box_by_its_name():
    infer = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 2))
    generate = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 2))
    cell, h, loss = nn.GRUCell(2, 3), mg.zeros(1, 3), 0
    for x in mg.randn(5, 1, 2):
        code = infer(mg.cat([h, x], 1))
        loss = loss + F.mse_loss(generate(code), x)
        h = cell(code, h)
    picture = diagram(loss + h.sum(), steps=ALL)
    for name in ("infer", "generate"):
        assert [box.column for box in picture.boxes if box.caption == name] == [0, 1, 2, 3, 4]


def test_a_helper_on_the_whole_sequence_is_one_box_in_each_step():
    first, second = nn.Linear(4, 4), nn.Linear(4, 2)

    def readout(states):
        return second(first(states).relu() + states)

    picture = diagram(readout(nn.RNN(3, 4)(mg.randn(4, 3))[0]).sum())
    assert [(box.column, box.caption) for box in boxes(picture, "layer")] == [(t, "readout") for t in range(4)]


def test_a_helper_that_makes_a_gate_stays_in_the_cell():
    def gate(x, h, u, w):
        return mg.sigmoid(x @ u + h @ w)

    u, w, v, h = weight(2, 3), weight(3, 3), weight(2, 3), mg.zeros(3)
    for x in mg.randn(5, 2):
        z = gate(x, h, u, w)
        h = z * h + (1 - z) * mg.tanh(x @ v)
    assert not boxes(diagram(h.sum()), "layer")


def test_two_passes_of_one_layer_are_both_shown():
    layer, x = nn.RNN(2, 3), mg.randn(4, 2)
    value = nn.Linear(3, 1)(layer(x)[0]).square().sum()
    policy = nn.Linear(3, 2)(layer(x)[0]).tanh().sum()
    picture = diagram(value + policy)
    assert len(boxes(picture, "cell")) == 8
    assert not picture.note


def test_a_decoder_that_only_attends_follows_its_encoder():
    memory, _ = nn.RNN(2, 3)(mg.randn(3, 2))
    cell, h = nn.RNNCell(3, 3), mg.ones(3)
    for _ in range(3):
        h = cell((memory @ h).softmax(0) @ memory, h)
    picture = diagram(h.sum(), steps=ALL)
    assert [box.column for box in boxes(picture, "cell")] == [0, 1, 2, 3, 4, 5]
    assert [box.column for box in picture.boxes if box.attention] == [3, 4, 5]


def test_no_gradient_flows_through_a_reverse_row_that_is_read_where_it_starts():
    lengths = mg.tensor([3, 2])
    packed, _ = nn.GRU(2, 3, bidirectional=True)(pack_padded_sequence(mg.randn(3, 2, 2), lengths))
    output, _ = pad_packed_sequence(packed)
    picture = diagram(output[lengths - 1, mg.arange(2)].square().sum())
    between = [wire for wire in picture.wires if wire.source.role == wire.target.role == "reverse"]
    assert len(between) == 2
    assert not any(wire.gradient for wire in between)


def test_one_used_step_of_a_reverse_direction_stands_over_the_last_input():
    u, w, x = weight(2, 3), weight(3, 3), mg.randn(5, 2)

    def update(item, h):
        return mg.tanh(item @ u + h @ w)

    ahead, backs = mg.zeros(3), [mg.zeros(3)]
    for t in range(5):
        ahead = update(x[t], ahead)
        backs.append(update(x[4 - t], backs[-1]))
    picture = diagram((ahead * backs[1]).sum(), steps=ALL)
    assert [box.column for box in boxes(picture, "cell", "reverse")] == [0, 1, 2, 3, 4, 4]


def test_noise_and_the_initial_state_are_not_inputs():
    u, w, v = weight(2, 3), weight(3, 3), mg.zeros(3)
    for x in mg.randn(5, 2):
        v = 0.9 * v + x @ u + v.relu() @ w + 0.01 * mg.randn(3)
    picture = diagram(v.sum(), steps=ALL)
    assert [name for name in labels(picture, "input") if not name.startswith("noise")] == FIVE_INPUTS
    assert labels(picture, "state") == ["v₀"]


def test_what_is_left_of_an_initial_state_shows_no_number():
    w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(2.0)
    for x in mg.randn(4):
        h = 0.8 * h + w * x
    [start] = boxes(diagram(h), "state")
    assert [line.text for line in start.lines] == ["h₀"]


def test_a_weight_that_is_masked_in_every_step_has_no_box():
    w, allowed, h = weight(3, 3), mg.ones(3, 3).tril(), mg.zeros(3)
    for x in mg.randn(5, 3):
        h = mg.tanh(h @ (w.exp() * allowed) + x)
    picture = diagram(h.sum(), steps=ALL)
    assert not boxes(picture, "layer")
    assert labels(picture, "input") == FIVE_INPUTS


def test_a_name_that_ends_in_t_gets_the_step_in_place_of_t():
    w, s_t = weight(3, 3), mg.zeros(3)
    for x_t in mg.randn(4, 3):
        s_t = mg.tanh(s_t @ w + x_t)
    picture = diagram(s_t.sum())
    assert [labels(picture, role)[0] for role in ("state", "cell", "input")] == ["s₀", "s₁", "x₁"]


def test_strips_stand_in_the_order_of_the_rows():
    output, _ = nn.RNN(2, 3, num_layers=2)(mg.randn(4, 2))
    strips = diagram(output.sum(), weights=["weight_hh_l0", "weight_hh_l1"]).strips
    assert [strip.name[-2:] for strip in strips] == ["l1", "l0"]


@pytest.mark.parametrize(("language", "words"), [("en", "equal on all 9 steps"), ("ko", "9개 시점 모두 같음")])
def test_uniform_attention_names_no_step(language, words):
    states, _ = nn.RNN(2, 3)(mg.randn(9, 2))
    shares = (states @ mg.zeros(3, requires_grad=True)).softmax(0)
    assert words in texts(mg.draw((shares @ states).sum(), language=language))


def test_an_output_that_the_next_step_reads_stays_in_its_own_step():
    cell, project, h, fed = nn.GRUCell(5, 3), nn.Linear(3, 3), None, [mg.zeros(1, 3)]
    for x in mg.randn(4, 1, 2):
        h = cell(mg.cat([x, fed[-1]], 1), h)
        fed.append(project(h).tanh())
    picture = diagram(mg.cat(fed[1:]).square().sum(), steps=ALL)
    assert [box.column for box in picture.boxes if "tanh" in box.caption] == [0, 1, 2, 3]


def test_padding_is_marked_and_is_not_the_end_that_is_shown():
    targets = mg.tensor([1] * 14 + [0] * 6)
    output, _ = nn.RNN(2, 3)(mg.randn(20, 2))
    picture = diagram(F.cross_entropy(output, targets, ignore_index=0))
    assert picture.spans[-2:] == [(range(13, 14), True), (range(14, 20), False)]
    marked = [span for span, lines in picture.headings.items() if lines[-1].text == "padding"]
    assert marked == [range(14, 20)]


@pytest.mark.parametrize(("pool", "name"), [(lambda v: v.max(0)[0], "max"), (lambda v: v.mean(0), "mean")])
def test_pooling_is_a_box_that_reads_every_step(pool, name):
    states, _ = nn.RNN(2, 2)(mg.randn(5, 2))
    picture = diagram(nn.Linear(2, 1)(pool(states)).sum(), steps=ALL)
    assert sorted(wire.source.column for wire in picture.wires if wire.target.caption == name) == [0, 1, 2, 3, 4]


def test_a_penalty_and_a_branch_beside_the_steps_have_boxes():
    layer, head = nn.RNN(2, 3), nn.Linear(4, 3)
    _, h = layer(mg.randn(4, 2))
    loss = (h + head(mg.randn(4))).sum() + 0.1 * head.weight.square().sum()
    assert {"penalty", "head"} <= {box.caption for box in boxes(diagram(loss), "layer")}


def test_a_state_that_is_set_anew_is_not_the_state_of_the_step_before():
    w, h, loss = weight(3, 3), mg.zeros(3), 0
    for t, x in enumerate(mg.randn(5, 3)):
        if t == 2:
            h = mg.zeros(3)
        h = mg.tanh(h @ w + x)
        loss = loss + h.sum()
    assert sorted(labels(diagram(loss), "state")) == ["h′₂", "h₀"]


def test_a_helper_with_no_weights_stays_in_the_cell():
    def squash(a):
        return a.tanh()

    w, h = weight(3, 3), mg.zeros(3)
    for x in mg.randn(5, 3):
        h = h + squash(h @ w + x)
    assert not boxes(diagram(h.sum()), "layer")


def test_a_context_that_is_repeated_reaches_every_step_of_the_decoder():
    memory, h = nn.RNN(2, 3)(mg.randn(2, 1, 2))
    context = memory.mean(0).repeat(3, 1, 1)
    output, _ = nn.RNN(5, 3)(mg.cat([mg.randn(3, 1, 2), context], -1), h)
    wires = diagram(output.sum(), steps=ALL).wires
    assert [(w.source.column, w.target.column) for w in wires if w.source.caption == "mean"] == [
        (None, t) for t in (2, 3, 4)
    ]


def test_the_input_of_a_first_step_is_not_part_of_its_initial_state():
    ahead, back, xs, h, g = nn.RNNCell(2, 3), nn.RNNCell(2, 3), mg.randn(5, 2).unbind(), None, None
    for x in xs:
        h = ahead(x, h)
    for x in reversed(xs):
        g = back(x, g)
    assert labels(diagram((h * g).sum(), steps=ALL), "input") == FIVE_INPUTS


@pytest.mark.parametrize(
    "term", [lambda y: (y @ y.T - mg.eye(4)).square().sum(), lambda y: (y - mg.randn(4, 2)).exp().sum()]
)
def test_a_difference_that_is_no_error_has_no_prediction_or_target(term):
    output, _ = nn.RNN(2, 3)(mg.randn(4, 2))
    picture = diagram(term(nn.Linear(3, 2)(output)))
    assert not any({"ŷ", "y"} & set(box.caption) for box in picture.boxes if not box.step)


def test_a_strip_says_when_another_row_adds_to_its_weight():
    layer, x = nn.RNN(2, 3), mg.randn(4, 2)
    first = layer(x)[0].sum()
    second = layer(x)[0].exp().sum()
    assert all("this row's sum" in strip.total for strip in diagram(first + second).strips)


def test_two_slices_of_one_step_are_one_input():
    x = mg.randn(5, 2)
    output, _ = nn.RNN(2, 3)(x)
    h = nn.RNNCell(2, 3)(x[-1], mg.randn(3))
    assert labels(diagram((output[-1] * h).sum()), "input") == FIVE_INPUTS
