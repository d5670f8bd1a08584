"""BPTT written out. What is written is evaluated, and compared with the course's numbers and with `backward()`."""

import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn
from minigrad.unroll.maths.derivation import derivation
from minigrad.unroll.maths.document import Document, Line
from minigrad.unroll.maths.notation import Number, Partial, Symbol
from minigrad.unroll.series import Shares
from tests import processes
from tests.cell_spellings import gru, lstm
from tests.unroll.loop_programs import choices_of, run_program
from tests.unroll.maths.derivation_checks import check, lines, results
from tests.unroll.maths.evaluating import lines_of


def derived(loss, weight, **options):
    return mg.unroll(loss).derivation(weight, **options)


def scalar(value):
    return mg.tensor(value, dtype=mg.float64, requires_grad=True)


def course(many_to_many=False, inputs=(1.0, 0.0, 1.0)):
    w_xh, w_hh = scalar(0.5), scalar(0.8)
    h = mg.tensor(0.0, dtype=mg.float64)
    losses = []
    for x in inputs:
        h = mg.tanh(w_xh * x + w_hh * h)
        losses.append(0.5 * (h - 1) ** 2)
    return sum(losses) if many_to_many else losses[-1], w_xh, w_hh


def is_true(loss, weight, steps=range(1, 7), **options):
    """Every line holds, and the total is the gradient that `backward()` gives."""
    document = derived(loss, weight, digits=10, **options)
    check(document, steps=steps)
    (grad,) = mg.autograd.grad(loss, weight, retain_graph=True)
    *_, total = (name for name in results(document) if re.fullmatch("‖?∂L/∂[^₀-₉]*", name))
    expected = np.linalg.norm(grad.numpy()) if total.startswith("‖") else grad.numpy().squeeze()
    assert_allclose(np.squeeze(results(document)[total]), expected, rtol=1e-4, atol=1e-7)
    return " ".join(str(document).split())


# The course


def test_the_many_to_one_lines_are_a_teachers():
    loss, _, w_hh = course()
    written = [" = ".join(sides) for sides in lines_of(derived(loss, w_hh))]
    expected = [
        "h₂ = tanh(w_xh·x₂ + w_hh·h₁) = tanh(0.5·0 + 0.8·0.462) = 0.354",
        "∂L/∂hₜ = (∂L/∂hₜ₊₁)·(∂hₜ₊₁/∂hₜ)",
        "∂L/∂h₃ = h₃ − 1 = 0.654 − 1 = −0.346",
        "∂h₃/∂h₂ = (1 − h₃²)·w_hh = (1 − 0.654²)·0.8 = 0.457",
        "∂L/∂h₂ = (∂L/∂h₃)·(∂h₃/∂h₂) = (−0.346)·0.457 = −0.158",
        "∂⁺h₂/∂w_hh = (1 − h₂²)·h₁ = (1 − 0.354²)·0.462 = 0.404",
        "S₂ = (∂L/∂h₂)·(∂⁺h₂/∂w_hh) = (−0.158)·0.404 = −0.064",
        "∂L/∂w_hh = S₁ + S₂ + S₃ = 0 − 0.064 − 0.070 = −0.134",
        "∂h₃/∂h₁ = (∂h₃/∂h₂)·(∂h₂/∂h₁) = 0.457·0.700 = 0.320",
    ]
    assert [line for line in written if line in expected] == expected


JACOBIANS = {"∂h₂/∂h₁": 0.699904, "∂h₃/∂h₂": 0.457395, "∂h₃/∂h₁": 0.320132}
MANY_TO_ONE = {"L": 0.059715, "∂L/∂h₁": -0.110633, "∂L/∂h₂": -0.158070, "∂L/∂h₃": -0.345587}
MANY_TO_MANY = {"L": 0.413211, "∂L/∂h₁": -1.100847, "∂L/∂h₂": -0.804346, "∂L/∂h₃": -0.345587}
DOUBLE_SUM = {
    "(∂L₂/∂h₂)·(∂⁺h₂/∂w_hh)": -0.261287,
    "(∂L₃/∂h₃)·(∂h₃/∂h₂)·(∂⁺h₂/∂w_hh)": -0.063907,
    "(∂L₃/∂h₃)·(∂⁺h₃/∂w_hh)": -0.069891,
}


@pytest.mark.parametrize(
    ("many_to_many", "name", "expected"),
    [
        (False, "w_hh", MANY_TO_ONE | {"S₁": 0, "S₂": -0.063907, "S₃": -0.069891, "∂L/∂w_hh": -0.133798}),
        (False, "w_xh", MANY_TO_ONE | {"S₁": -0.087007, "S₂": 0, "S₃": -0.197587}),
        (True, "w_hh", MANY_TO_MANY | DOUBLE_SUM | {"S₂": -0.325194, "S₃": -0.069891, "∂L/∂w_hh": -0.395086}),
        (True, "w_xh", MANY_TO_MANY | {"S₁": -0.865759, "S₂": 0, "S₃": -0.197587}),
    ],
)
def test_the_courses_numbers(many_to_many, name, expected):
    loss, *_ = course(many_to_many)
    found = results(derived(loss, name, digits=6))
    assert {key: found[key] for key in expected | JACOBIANS} == expected | JACOBIANS

    given = {"w_xh": 0.5, "w_hh": 0.8, "h₀": 0, "x₁": 1, "x₂": 0, "x₃": 1}
    assert check(derived(loss, name, digits=10), given, steps=[1, 2, 3], strict=True) > 40


def test_a_wrong_formula_does_not_pass_the_check():
    loss, _, w_hh = course()
    wrong = Line((Partial(Symbol("L"), Symbol("h", 2)), Partial(Symbol("h", 3), Symbol("h", 2)), Number(-0.15807, 6)))
    with pytest.raises(AssertionError):
        check(Document([*derived(loss, w_hh, digits=10).blocks, wrong]))


def one_unit_lstm(inputs=(1.0, 0.5, 0.75), reset=None):
    w_f, w_i, w_g, w_o = scalar(2.0), scalar(0.0), scalar(0.5), scalar(1.0)
    h, c = mg.tensor(0.0).double(), mg.tensor(0.6, dtype=mg.float64)
    total = 0
    for t, x in enumerate(mg.tensor(inputs).double()):
        if t == reset:
            c = mg.tensor(0.3).double()
        f, i, o = mg.sigmoid(w_f * x + 0.5 * h), mg.sigmoid(w_i * x + 0.5 * h), mg.sigmoid(w_o * x + 0.5 * h)
        g = mg.tanh(w_g * x + 0.5 * h)
        c = f * c + i * g
        h = o * mg.tanh(c)
        total = total + h
    return total, w_f


def test_an_lstm_shows_both_states_and_its_cell_path():
    loss, w_f = one_unit_lstm()
    text = str(derived(loss, w_f))
    assert "c₁ = f₁·c₀ + i₁·g₁ = 0.881·0.6 + 0.5·0.462 = 0.760" in text
    assert "h₁ = o₁·tanh(c₁) = 0.731·tanh(0.760) = 0.468" in text
    assert "∂L/∂cₜ = (∂L/∂hₜ)·(∂⁺hₜ/∂cₜ) + (∂L/∂cₜ₊₁)·(∂⁺cₜ₊₁/∂cₜ)" in text
    assert "∂⁺c₁/∂c₀ = f₁ = 0.881" in text
    is_true(loss, w_f)
    found = results(derived(loss, w_f, digits=10))
    assert_allclose([found[f"∂L/∂c{t}"] for t in "₁₂₃"], mg.unroll(loss).grads("c"), atol=1e-9)


def test_a_state_that_is_reset_is_not_called_the_earlier_state():
    text = is_true(*one_unit_lstm((1.0, 0.5, -1.0, 0.2), reset=2))
    assert "∂⁺c₃/∂c₂" not in text
    assert "f₃·c₂" not in text


def test_a_lone_step():
    a_f, c_0 = scalar(2.0), scalar(0.6)
    with mg.step(0):
        f = mg.sigmoid(a_f)
        c = f * c_0 + 0.5 * 0.462117
        h = 0.731059 * mg.tanh(c)
    assert "∂⁺c₁/∂a_f = c_0·f₁·(1 − f₁)" in is_true(0.5 * (h - 1) ** 2, a_f)


# Any model


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("hidden", [1, 5])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True}])
@pytest.mark.parametrize("lengths", [None, [4, 2]])
def test_layers(layer, hidden, options, lengths):
    mg.manual_seed(0)
    model = layer(2, hidden, **options).double()
    output, _ = model(mg.randn(4, 2, 2).double(), lengths=lengths)
    loss = (output - 1).square().sum()
    for weight in (model.weight_hh_l0, list(model.parameters())[-1]):
        text = is_true(loss, weight, batch=1)
        assert "sequence 2 of 2" in text
        assert "no short recursion" not in text
        assert ("The cell path" in text) == (layer is nn.LSTM)


def test_a_sequences_shares_are_those_that_it_gives_alone():
    mg.manual_seed(0)
    model, x = nn.LSTM(2, 1).double(), mg.randn(4, 3, 2).double()
    in_batch = results(derived(model(x, lengths=[4, 4, 3])[0].sum(), model.bias_ih_l0, batch=2, digits=10))
    alone = mg.unroll(model(x[:3, 2:])[0].sum())
    assert_allclose([in_batch[f"S{t}"] for t in "₁₂₃"], alone.contributions(model.bias_ih_l0), atol=1e-9)
    assert_allclose([in_batch[f"∂L/∂c{t}"] for t in "₁₂₃"], alone.grads("c").ravel(), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The time steps")
@pytest.mark.parametrize("seed", range(20))
def test_generated_loops(seed):
    variables = run_program(choices_of(seed))
    loss = variables["loss"]
    u = mg.unroll(loss)
    weights = [value for value in variables.values() if isinstance(value, mg.Tensor) and value.is_leaf]
    for weight in [weight for weight in weights if weight._own_info() in u._timeline.weights][:2]:
        document = derived(loss, weight, digits=10)
        assert check(document, steps=range(1, 7))


@pytest.mark.parametrize("cell", [lstm, gru])
@pytest.mark.parametrize("seed", range(4))
def test_cells_by_hand(cell, seed):
    u = mg.unroll(cell(seed)[0])
    document = derivation(Shares(u._timeline, next(iter(u._timeline.weights))), digits=10)
    assert check(document, steps=[1, 2, 3]) > 5
    assert ("The cell path" in str(document)) == (cell is lstm)


def scalar_loop(change=lambda t, h: h, lag=1, steps=4):
    w, v = scalar(0.8), scalar(1.5)
    states = [mg.tensor(0.1).double(), mg.tensor(0.2).double()]
    loss = 0
    for t, x in enumerate(mg.linspace(-1, 1, steps).double()):
        h = mg.tanh(x + w * change(t, states[-1]) + 0.3 * states[-2] if lag == 2 else x + w * change(t, states[-1]))
        states.append(h)
        y = v * h
        loss = loss + y**2
    return loss, w, v


def test_a_weight_outside_the_steps_gets_a_term_of_its_own():
    loss, w, _ = scalar_loop()
    text = is_true(loss + 0.1 * w**2, w)
    assert "∂L/∂w = S₁ + S₂ + S₃ + S₄ + ∂⁺L/∂w" in text
    assert "∂L/∂w = Σ" not in text


@pytest.mark.parametrize("steps", [4, 9])
def test_a_readout_weight_needs_no_recursion(steps):
    loss, _, v = scalar_loop(steps=steps)
    assert "does not go back through time" in is_true(loss + v**2, v)


def test_truncation():
    loss, w, _ = scalar_loop(lambda t, h: h.detach() if t == 2 else h)
    text = is_true(loss, w)
    assert "detach() stops the gradient where a state enters step 3" in text
    assert "∂h₃/∂h₂" not in text


@pytest.mark.parametrize(
    "cell",
    [
        lambda w, x, h: mg.sigmoid(x - w * h),
        lambda w, x, h: mg.exp(-w * h**2) + x,
        lambda w, x, h: mg.log(2 + w * h + x),
        lambda w, x, h: (x + h) / (2 + w * h),
        lambda w, x, h: h - (h - mg.tanh(w * x)) / 4,
    ],
)
def test_each_local_factor_has_a_formula_that_gives_its_number(cell):
    w, h = scalar(0.8), mg.tensor(0.25).double()
    for x in mg.tensor([1.0, 0.5, -0.5]).double():
        h = cell(w, x, h)
    document = derived(h**2, w, digits=10)
    sides = {sides[0]: sides for sides in lines_of(document)}
    assert len(sides["∂⁺h₃/∂w"]) == 4  # the name, the formula, the formula in numbers, and the result
    check(document, {"w": 0.8, "h₀": 0.25, "x₁": 1, "x₂": 0.5, "x₃": -0.5}, steps=[1, 2, 3], strict=True)
    is_true(h**2, w)


def test_a_batch_that_shrinks():
    mg.manual_seed(0)
    W, h = mg.randn(2, 2).double().requires_grad_(), mg.randn(3, 2).double()
    loss = 0
    for count in (3, 2, 1):
        h = mg.tanh(h[:count] @ W + 1)
        loss = loss + h.sum()
    assert "sequence 1 of 3" in is_true(loss, W)


def test_the_rounding_of_float16_does_not_hide_the_recursion():
    mg.manual_seed(0)
    model = nn.GRU(2, 3).half()
    assert "Start at step 3" in str(derived(model(mg.randn(3, 2).half())[0].sum(), model.bias_hh_l0))


def test_a_lag():
    loss, w, _ = scalar_loop(lag=2)
    assert "∂⁺h₃/∂h₁ = 0.3·(1 − h₃²)" in is_true(loss, w)


def test_an_encoders_weight_and_a_tied_embedding():
    mg.manual_seed(0)
    embed, encoder, decoder = nn.Embedding(4, 2).double(), nn.GRU(2, 2).double(), nn.GRU(2, 2).double()
    _, state = encoder(embed(mg.tensor([0, 1, 2])))
    output, _ = decoder(embed(mg.tensor([3, 1])), state)
    loss = nn.functional.cross_entropy(output @ embed.weight.T, mg.tensor([1, 0]))
    assert "those of encoder" in is_true(loss, encoder.bias_hh_l0)
    tied = is_true(loss, embed.weight)
    assert all(part in tied for part in ("states of encoder", "states of decoder", "without passing a state"))


def test_sequences_that_ran_one_at_a_time():
    w = scalar(0.8)
    loss = 0
    for sequence in mg.tensor([[1.0, 0.0, 1.0], [0.5, 0.5, 0.2]]).double():
        h = mg.tensor(0.0).double()
        for x in sequence:
            h = mg.tanh(x + w * h)
        loss = loss + h**2
    text = is_true(loss, w, batch=1)
    assert "sequence 2 of 2" in text
    assert "tanh(0.5 + 0.8·0)" in text


def test_a_batch_norm_has_no_recursion_for_one_sequence():
    mg.manual_seed(0)
    W = mg.randn(2, 2).double().requires_grad_()
    h = mg.zeros(3, 2).double()
    for x in mg.randn(3, 3, 2).double():
        a = x + h @ W
        h = mg.tanh(a - a.mean(0))
    assert "no short recursion" in is_true(h.square().sum(), W)


@pytest.mark.parametrize(("transposed", "formula"), [(False, "diag(1 − hₜ₊₁²) W "), (True, "diag(1 − hₜ₊₁²) Wᵀ")])
def test_a_vector_rnns_jacobian_has_its_formula(transposed, formula):
    mg.manual_seed(0)
    W, h = mg.randn(2, 2).double().requires_grad_(), mg.zeros(2).double()
    for x in mg.randn(3, 2).double():
        h = mg.tanh(x + (h @ W if transposed else W @ h))
    assert formula in is_true(h.sum(), W)
    document = derived(h.sum(), W, digits=10)
    assert check(document, {"W": W.detach().numpy()}, steps=[1, 2]) == check(document, steps=[1, 2]) + 2


def test_large_states_show_norms_that_are_never_combined():
    mg.manual_seed(0)
    model = nn.RNN(3, 8).double()
    loss = model(mg.randn(3, 3).double())[0].sum()
    document = derived(loss, model.weight_hh_l0, digits=10)
    assert all(len(sides) == 2 for sides in lines_of(document) if "‖" in sides[0])
    assert not any("‖" in side for sides in lines_of(document) for side in sides[1:])
    expected = np.linalg.norm(mg.unroll(loss).jacobian("h", 2, 1).squeeze(), 2)
    assert_allclose(results(document)["‖∂h₃/∂h₂‖₂"], expected)


def test_a_long_sequence_shows_its_ends():
    loss, _, w_hh = course(many_to_many=True, inputs=[1.0, 0.0, 0.5] * 20)
    text = is_true(loss, w_hh, steps=[1, 59])
    assert "Steps 3 to 58 are not shown." in text
    assert "∂L₅₉/∂h₅₉ = h₅₉ − 1" in text
    assert "h₃₀" not in text
    shares = mg.unroll(loss).contributions(w_hh)
    assert_allclose(results(derived(loss, w_hh, digits=10))["Σₖ₌₃⁵⁸ Sₖ"], shares[2:58].sum())


@pytest.mark.parametrize("batch", [0, 1])
def test_a_learned_initial_state_of_a_padded_batch(batch):
    mg.manual_seed(0)
    model, h_0 = nn.GRU(2, 1, bidirectional=True).double(), mg.randn(2, 1, 1).double().requires_grad_()
    output, _ = model(mg.randn(4, 2, 2).double(), h_0.expand(2, 2, 1), lengths=[4, 2])
    assert ("padded" in is_true(output.sum(), h_0, batch=batch)) == bool(batch)


# Exercises


def numbers_in(document):
    return set(re.findall(r"\d+\.\d{3}", str(document)))


@pytest.mark.parametrize("program", [lambda: course(many_to_many=True)[::2], one_unit_lstm])
def test_blanks_leak_no_answer(program):
    loss, weight = program()
    key = derived(loss, weight)
    forward = numbers_in(str(key).partition("Backward through time")[0])
    assert forward
    assert numbers_in(derived(loss, weight, blank="both")) == set()
    assert numbers_in(derived(loss, weight, blank="grads")) == forward
    assert numbers_in(derived(loss, weight, blank="values")) == numbers_in(key) - forward
    exercise = derived(loss, weight, blank="both")
    assert [line.sides[0] for line in lines(exercise)] == [line.sides[0] for line in lines(key)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"blank": True}, ValueError, 'blank must be "values", "grads" or "both"'),
        ({"digits": -1}, ValueError, "decimal places"),
        ({"batch": 1}, IndexError, "there is no sequence 1"),
        ({"language": "fr"}, ValueError, "language must be"),
    ],
)
def test_bad_options(options, error, message):
    loss, _, w_hh = course()
    with pytest.raises(error, match=message):
        derived(loss, w_hh, **options)


def test_a_hook_is_mentioned_without_its_gradient():
    loss, _, w_hh = course()
    w_hh.register_hook(lambda grad: 2 * grad)
    loss.backward()
    with pytest.warns(UserWarning, match="Hooks"):
        document = derived(loss, w_hh, blank="both")
    assert "without hooks" in str(document)
    assert not numbers_in(document)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    mg.manual_seed(0)
    model = nn.LSTM(2, 3, bidirectional=True)
    loss = model(mg.randn(3, 2, 2))[0].sum()
    documents = [derived(*course(True)[::2]), derived(*one_unit_lstm(), blank="both"), derived(loss, model.bias_hh_l0)]
    Document(block for document in documents for block in document.blocks).save(tmp_path / "all.tex")
    processes.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True, capture_output=True, timeout=60)
    assert "Overfull" not in (tmp_path / "all.log").read_text(errors="replace")
