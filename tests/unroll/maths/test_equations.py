"""The printed equations are run as they are written, and must give the engine's numbers."""

import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests import cell_spellings
from tests.unroll import loop_programs
from tests.unroll.maths.evaluating import evaluate, lines_of

STEPS, BATCH = 4, 3


@pytest.fixture(autouse=True)
def seeded():
    mg.manual_seed(0)


def weight(*shape):
    return (mg.randn(*shape) / 2).requires_grad_()


def written(document):
    return [" = ".join(sides) for sides in lines_of(document)]


def with_definitions(document, tensors):
    """The tensors, and the weights that the document defines from them."""
    symbols = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    for sentence in re.findall(r"The weights: (.*?)\.(?:\n\n|$)", str(document), re.DOTALL):
        for definition in re.split(r",\s(?=\S+ = )", sentence):
            name, meaning = definition.split(" = ")
            symbols[name] = evaluate(meaning, symbols)
    return symbols


def run(lines, symbols, xs, states):
    """Every line's value at every step, by the printed recurrence alone. `states` has the initial ones."""
    history = []
    for x in xs:
        now = symbols | states | {"xₜ": x}
        for left, right in lines:
            now[left] = evaluate(right, now)
        history.append(now)
        states = {name: now[name.removesuffix("₋₁")] for name in states}
    return history


def assert_sides_agree(document):
    """Of a document with numbers. Returns each symbol's number."""
    lines = lines_of(document)
    results = {}
    for left, *sides in lines[len(lines) // 2 :]:
        results[left] = evaluate(sides[-1])
        for side in sides:
            assert_allclose(evaluate(side), results[left], atol=1e-4, err_msg=f"{left} = {side}")
    return results


def course():
    w_xh, w_hh = mg.tensor(0.5, requires_grad=True), mg.tensor(0.8, requires_grad=True)
    h, loss = mg.tensor(0.0), 0
    for x in (1.0, 0.0, 1.0):
        h = mg.tanh(w_xh * x + w_hh * h)
        loss = loss + 0.5 * (h - 1) ** 2
    return mg.unroll(loss)


def test_the_courses_scalar_rnn():
    u = course()
    assert written(u.equations()) == ["hₜ = tanh(w_xh xₜ + w_hh hₜ₋₁)", "Lₜ = 0.5 (hₜ − 1)²"]
    assert "h₁ = tanh(0.5·1 + 0.8·0) = tanh(0.5) = 0.462" in written(u.equations(0))
    assert "h₂ = tanh(0.5·0 + 0.8·0.462) = tanh(0.370) = 0.354" in written(u.equations(1))
    assert "h₃ = tanh(0.5·1 + 0.8·0.35372) = tanh(0.78298) = 0.65441" in written(u.equations(-1, digits=5))


def test_the_courses_lstm_step():
    cell = nn.LSTMCell(1, 1, bias=False)
    with mg.no_grad():
        cell.weight_ih[:] = mg.tensor([[0.0], [2.0], [0.5], [1.0]])
        cell.weight_hh[:] = 0
    h, _ = cell(mg.ones(1, 1), (mg.zeros(1, 1), mg.tensor([[0.6]])))
    assert written(mg.unroll(h).equations(0))[6:] == [
        "i₁ = σ(0·1 + 0·0) = σ(0) = 0.5",
        "f₁ = σ(2·1 + 0·0) = σ(2) = 0.881",
        "o₁ = σ(1·1 + 0·0) = σ(1) = 0.731",
        "g₁ = tanh(0.5·1 + 0·0) = tanh(0.5) = 0.462",
        "c₁ = 0.881·0.6 + 0.5·0.462 = 0.528 + 0.231 = 0.760",
        "h₁ = 0.731·tanh(0.760) = 0.731·0.641 = 0.468",
    ]


def test_the_courses_lstm_step_by_hand_needs_no_loop():
    a_f, a_i, a_o, a_g = (mg.tensor(value, requires_grad=True) for value in (2.0, 0.0, 1.0, 0.5))
    c_prev = mg.tensor(0.6)
    f, i, o, g = a_f.sigmoid(), a_i.sigmoid(), a_o.sigmoid(), a_g.tanh()
    c = f * c_prev + i * g
    h = o * c.tanh()
    lines = written(mg.unroll(h).equations(0))
    assert lines[4:7] == ["c₁ = f₁ c₀ + i₁ g₁", "h₁ = o₁ tanh(c₁)", "f₁ = σ(2) = 0.881"]
    assert lines[-1] == "h₁ = 0.731·tanh(0.760) = 0.731·0.641 = 0.468"


def test_the_input_of_a_lone_step_is_not_called_a_state():
    w_f, w_i, w_o, w_g, x, c = weight(), weight(), weight(), weight(), mg.tensor(1.0), mg.tensor(0.6)
    f, i, o, g = mg.sigmoid(w_f * x), mg.sigmoid(w_i * x), mg.sigmoid(w_o * x), mg.tanh(w_g * x)
    c = f * c + i * g
    h = o * c.tanh()
    lines = written(mg.unroll(h).equations())
    assert (lines[0], lines[4]) == ("fₜ = σ(w_f xₜ)", "cₜ = fₜ cₜ₋₁ + iₜ gₜ")


def test_a_graph_without_a_state_has_no_equations():
    with pytest.raises(ValueError, match="no time steps"):
        mg.unroll(weight(2).tanh().sum()).equations()


def test_a_matrix_state_and_an_index_that_changes():
    W, A, h, xs, loss = weight(2, 2), mg.zeros(2, 2), mg.zeros(2), mg.randn(STEPS, 2), 0
    for t, x in enumerate(xs):
        h = mg.tanh(W @ x + A @ h)
        A = 0.9 * A + mg.outer(h, h)
        loss = loss + h.exp()[t % 2]
    *lines, term = lines_of(mg.unroll([loss, A]).equations())
    history = run(lines, {"W": W.detach().numpy()}, xs.numpy(), {"hₜ₋₁": np.zeros(2), "Aₜ₋₁": np.zeros((2, 2))})
    assert_allclose(history[-1]["Aₜ"], A.detach(), atol=1e-5)
    assert term == ["Lₜ", "exp(hₜ)[kₜ]"]


@pytest.mark.parametrize("lengths", [None, [4, 2, 3]])
def test_the_built_in_lstm_has_the_textbooks_six_lines(lengths):
    output, _ = nn.LSTM(2, 3)(mg.randn(STEPS, BATCH, 2), lengths=lengths)
    assert written(mg.unroll(output).equations()) == [
        "iₜ = σ(W_i [xₜ; hₜ₋₁] + b_i)",
        "fₜ = σ(W_f [xₜ; hₜ₋₁] + b_f)",
        "oₜ = σ(W_o [xₜ; hₜ₋₁] + b_o)",
        "gₜ = tanh(W_g [xₜ; hₜ₋₁] + b_g)",
        "cₜ = fₜ ⊙ cₜ₋₁ + iₜ ⊙ gₜ",
        "hₜ = oₜ ⊙ tanh(cₜ)",
    ]


LAYERS = {
    "rnn": lambda: nn.RNN(2, 3),
    "relu": lambda: nn.RNN(2, 3, nonlinearity="relu", bias=False),
    "lstm": lambda: nn.LSTM(2, 3),
    "projected": lambda: nn.LSTM(2, 4, proj_size=3),
    "gru": lambda: nn.GRU(2, 3),
    "textbook gru": lambda: nn.GRU(2, 3, reset_after=False),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_layers_equations_compute_its_output(kind):
    layer, xs = LAYERS[kind](), mg.randn(STEPS, BATCH, 2)
    output = layer(xs)[0]
    u = mg.unroll(output)
    symbols = with_definitions(u.equations(), {f"layer.{name}": value for name, value in layer.named_parameters()})
    states = {"hₜ₋₁": np.zeros(3)} | ({"cₜ₋₁": np.zeros(layer.hidden_size)} if isinstance(layer, nn.LSTM) else {})
    history = run(lines_of(u.equations()), symbols, xs.numpy()[:, 1], states)
    assert_allclose([now["hₜ"] for now in history], output.detach()[:, 1], atol=1e-5)
    assert_allclose(assert_sides_agree(u.equations(2, digits=7, batch=1))["h₃"], history[2]["hₜ"], atol=1e-5)


def test_stacked_layers_read_both_directions_below():
    layer, xs = nn.RNN(2, 3, num_layers=2, bidirectional=True), mg.randn(STEPS, 1, 2)
    output = layer(xs)[0]
    document = mg.unroll(output).equations()
    symbols = with_definitions(document, {f"layer.{name}": value for name, value in layer.named_parameters()})
    known = [symbols | {"xₜ": x} for x in xs.numpy()]
    for (left, right), is_reverse in zip(lines_of(document), [False, True] * 2, strict=True):
        h = np.zeros(3)
        for now in known[::-1] if is_reverse else known:
            h = now[left] = evaluate(right, now | {left.replace("ₜ", "ₜ₊₁" if is_reverse else "ₜ₋₁"): h})
    assert_allclose([evaluate("[hₜ⁽³⁾; hₜ⁽⁴⁾]", now) for now in known], output.detach()[:, 0], atol=1e-5)


def test_a_sequence_that_has_ended_keeps_its_state():
    output, last = nn.GRU(2, 2)(mg.randn(STEPS, 2, 2), lengths=[4, 2])
    ((left, earlier, value),) = lines_of(mg.unroll([output, last]).equations(2, batch=1, digits=6))
    assert (left, earlier) == ("h₃", "h₂")
    assert_allclose(evaluate(value), last.detach()[0, 1], atol=1e-5)


@pytest.mark.parametrize("flavour", ["fused", "peephole", "layer norm"])
def test_a_hand_written_lstm_computes_its_readout(flavour):
    W, U, b, p, head = weight(2, 12), weight(3, 12), weight(12), weight(3), nn.Linear(3, 2)
    xs, ys = mg.randn(STEPS, BATCH, 2), []
    h = c = mg.zeros(BATCH, 3)
    for x in xs:
        gates = x @ W + h @ U + b
        if flavour == "layer norm":
            gates = F.layer_norm(gates, 12)
        i, f, g, o = gates.chunk(4, dim=1)
        f = mg.sigmoid(f + p * c if flavour == "peephole" else f)
        i, g, o = i.sigmoid(), g.tanh(), o.sigmoid()
        c = f * c + i * g
        h = o * c.tanh()
        y = head(h)
        ys.append(y)
    document = mg.unroll(ys).equations()
    symbols = with_definitions(
        document, {"W": W, "U": U, "b": b, "p": p, "head.weight": head.weight, "head.bias": head.bias}
    )
    history = run(lines_of(document), symbols, xs.numpy()[:, 2], {"hₜ₋₁": np.zeros(3), "cₜ₋₁": np.zeros(3)})
    assert_allclose([now["yₜ"] for now in history], mg.stack(ys).detach()[:, 2], atol=1e-5)
    assert ("iₜ = σ(xₜ W_i + hₜ₋₁ U_i + b_i)" in written(document)) == (flavour != "layer norm")


def test_a_lag_of_two_steps():
    a, b = mg.tensor(0.5, requires_grad=True), mg.tensor(0.25, requires_grad=True)
    h, before = mg.tensor(1.0), mg.tensor(2.0)
    for _ in range(STEPS):
        h, before = mg.tanh(a * h + b * before), h
    u = mg.unroll(h)
    assert written(u.equations()) == ["hₜ = tanh(a hₜ₋₁ + b hₜ₋₂)"]
    assert written(u.equations(0)) == ["h₁ = tanh(a h₀ + b h₋₁)", "h₁ = tanh(0.5·1 + 0.25·2) = tanh(1) = 0.762"]


@pytest.mark.parametrize("start", [0.0, 2.0])
def test_an_unrecorded_product_is_not_called_the_initial_state(start):
    w, h = weight(), mg.tensor(start)
    for x in mg.randn(STEPS):
        h = 0.9 * h + mg.tanh(w * x)
    u = mg.unroll(h)
    first_step = ["hₜ = uₜ + tanh(w xₜ)"] if start else []
    assert written(u.equations()) == ["hₜ = 0.9 hₜ₋₁ + tanh(w xₜ)", *first_step]
    assert written(u.equations(0))[0] == "h₁ = u₁ + tanh(w x₁)"


def test_steps_that_differ_have_their_own_lines():
    w, h = weight(), mg.tensor(1.0)
    for t in range(5):
        h = mg.sigmoid(w * h) if t == 2 else mg.tanh(w * h)
    assert str(mg.unroll(h).equations()) == "  hₜ = tanh(w hₜ₋₁)\n\nFor t = 3:\n\n  hₜ = σ(w hₜ₋₁)"


def test_a_loss_over_the_batch_is_written_for_whole_tensors():
    W, h, losses = weight(3, 3), mg.randn(BATCH, 3), []
    for target in mg.randint(0, 3, (STEPS, BATCH)):
        h = mg.tanh(h @ W)
        losses.append(F.cross_entropy(h, target))
    document = mg.unroll(sum(losses)).equations()
    assert "whole tensors, with their axes as in the code: Lₜ." in str(document)
    loss = evaluate(lines_of(document)[-1][1], {"hₜ": h.detach().numpy(), "yₜ": target.numpy()})
    assert_allclose(loss, losses[-1].item(), atol=1e-5)


def test_large_tensors_show_only_their_norms():
    output = nn.GRU(2, 20)(mg.randn(STEPS, BATCH, 2))[0]
    lines = lines_of(mg.unroll(output).equations(1, batch=2, digits=5))[4:]
    assert [left for left, _ in lines] == ["‖r₂‖", "‖z₂‖", "‖g₂‖", "‖h₂‖"]
    assert_allclose(float(lines[-1][1]), output[1, 2].norm().item(), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("cell", [cell_spellings.lstm, cell_spellings.gru])
def test_any_spelling_shows_its_own_numbers(cell, seed):
    loss, seen = cell(seed, flaw=[None, "peephole", "norm", "coupled"][seed % 4])
    results = assert_sides_agree(mg.unroll(loss).equations(1, digits=7))
    assert_allclose(results["h₂"], seen[1]["h"].detach().flatten(), atol=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_every_equals_sign_holds_in_generated_programs(seed):
    with warnings.catch_warnings(action="ignore"):
        u = mg.unroll(loop_programs.run_program(loop_programs.choices_of(seed))["loss"])
    assert lines_of(u.equations())
    for step in (0, -1):
        for _, *sides in lines_of(u.equations(step, digits=7)):
            for side in sides[:-1]:
                assert_allclose(evaluate(side), evaluate(sides[-1]), atol=1e-4, err_msg=side)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"step": 3}, IndexError, "there is no step 3"),
        ({"batch": 1}, IndexError, "there is no sequence 1"),
        ({"digits": -1}, ValueError, "decimal places"),
        ({"language": "fr"}, ValueError, '"en" or "ko"'),
    ],
)
def test_bad_arguments_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        course().equations(**options)


@pytest.mark.parametrize("steps", [1, 2])
def test_a_layers_only_input_is_x_even_for_one_step(steps):
    outputs, _ = nn.RNN(1, 1)(mg.ones(steps, 1))
    (line,) = written(mg.unroll(outputs.sum()).equations())
    assert "xₜ" in line
