"""Every preset draws, at both ends of its sliders too, and what its sentences say is true."""

import itertools
import re

import numpy as np
import pytest

import minigrad as mg
from tests.playground.native import PRESETS, SOURCE, run, texts, view

SLIDER = re.compile(r"^(\w+) = (?:mg\.tensor\()?(-?[\d.]+).*# (-?[\d.]+)\.\.(-?[\d.]+)$", re.MULTILINE)


def dragged(name, **values):
    """The preset's code, with these sliders moved."""
    code = PRESETS[name]["code"]
    for variable, value in values.items():
        (slider,) = (found for found in SLIDER.finditer(code) if found[1] == variable)
        assert float(slider[3]) <= value <= float(slider[4])
        text = str(float(value) if "." in slider[2] else int(value))
        code = code[: slider.start(2)] + text + code[slider.end(2) :]
    return code


def variables(name, **values):
    """What the preset computes, with the playground's seed."""
    mg.manual_seed(0)
    found = {}
    exec(compile(dragged(name, **values), "<preset>", "exec"), found)
    return found


def gradients(result):
    """The numbers after ∇ in the picture's boxes."""
    return [float(text[2:].replace("−", "-")) for text in texts(result) if re.fullmatch(r"∇ [−\d.e]+", text)]


def column(heading):
    """Of the first row of the table."""
    head, *rows = (re.split(r"\s{2,}", line.strip()) for line in view("table")["text"].splitlines()[1:])
    return [float(row[head.index(heading)]) for row in rows if row[0].isdigit()]


def test_every_file_is_in_the_menu():
    assert {path.stem for path in (SOURCE / "presets").glob("*.py")} == set(PRESETS)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_short_and_has_two_sentences_in_each_language(name):
    preset = PRESETS[name]
    assert len(preset["code"].splitlines()) <= 25
    assert preset["title"]["en"] and preset["title"]["ko"]
    assert [len(re.findall(r"\.( |$)", preset["look"][language])) for language in ("en", "ko")] == [2, 2]
    assert len(SLIDER.findall(preset["code"])) == len(re.findall(r"\d\.\.", preset["code"]))


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_a_picture_and_every_view(name):
    result = run(PRESETS[name]["code"], "ko")
    assert (result["error"], result["note"]) == (None, "")
    assert any(box["spans"] for box in result["boxes"])
    assert view("page", "ko")["html"] and view("table", "ko")["text"]
    assert [finding["kind"] for finding in view("findings")["findings"]] == (["one-row"] if name == "bug" else [])
    maths = view("maths", "ko")
    if name == "neuron":
        assert "시점이 없습니다" in maths["error"]
    else:
        assert sum(block["kind"] == "math" for block in maths["blocks"]) > 3


@pytest.mark.parametrize("name", [name for name in PRESETS if SLIDER.search(PRESETS[name]["code"])])
def test_a_preset_draws_with_no_finding_at_the_ends_of_its_sliders(name):
    ends = {variable: (float(low), float(high)) for variable, _, low, high in SLIDER.findall(PRESETS[name]["code"])}
    for corner in itertools.product(*ends.values()):
        result = run(dragged(name, **dict(zip(ends, corner, strict=True))))
        assert (result["error"], result["note"], view("findings")["findings"]) == (None, "", []), corner
        assert result["svg"] and view("table")["text"]


def test_a_saturated_neuron_passes_almost_no_gradient():
    assert variables("neuron")["w"].grad.item() == pytest.approx(2 * np.tanh(1.3) / np.cosh(1.3) ** 2, rel=1e-5)
    assert abs(variables("neuron", w=3)["w"].grad.item()) < 1e-4


@pytest.mark.parametrize(
    ("name", "of_states", "of_weight"),
    [("rnn", [-0.111, -0.158, -0.346], "-0.133798"), ("many_to_many", [-1.1, -0.804, -0.346], "-0.395086")],
)
def test_the_scalar_rnn_has_the_courses_numbers(name, of_states, of_weight):
    result = run(PRESETS[name]["code"])
    assert gradients(result) == of_states
    assert of_weight in result["output"]


@pytest.mark.parametrize("w_hh", [0.5, 1, 1.5])
def test_each_step_back_multiplies_the_gradient_by_w_hh(w_hh):
    run(dragged("vanishing", w_hh=w_hh, steps=21))
    assert column("∂L/∂h") == pytest.approx([w_hh**back for back in range(20, -1, -1)], rel=1e-3)


def test_truncation_changes_the_gradient_and_not_the_loss():
    runs = [variables("truncation", kept=kept) for kept in range(1, 5)]
    assert len({found["loss"].item() for found in runs}) == 1
    assert len({found["w_hh"].grad.item() for found in runs}) == 4
    result = run(dragged("truncation", kept=2))
    assert {"t = 1", "t = 5", "detach"} <= set(texts(result))
    assert [gradient != 0 for gradient in column("∂L/∂h")] == [False, False, False, True, True]


def test_the_forget_gate_decides_how_far_the_gradient_reaches():
    left = {}
    for bias in (-5, 5):
        run(dragged("lstm", steps=20, forget_bias=bias))
        first, *_, last = column("‖∂L/∂c‖")
        left[bias] = first / last
    assert left[-5] < 1e-3 and left[5] > 0.1


def test_an_update_gate_near_one_keeps_the_gradient():
    assert variables("gru", update_bias=5)["z"].min().item() > 0.95
    run(dragged("gru", update_bias=5, steps=5))
    norms = np.array(column("‖∂L/∂h‖"))
    assert norms[:-1] / norms[1:] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("position", [0, 1, 4])
def test_each_direction_sends_the_gradient_its_own_way(position):
    unrolled = mg.unroll(variables("bidirectional", position=position)["loss"])
    forward, reverse = (unrolled.grad_norms(name) > 0 for name in unrolled.names if name.endswith("h"))
    assert forward.tolist() == [t <= position for t in range(5)]
    assert reverse.tolist() == [t >= position for t in range(5)]


def test_many_to_one_has_gradient_from_the_last_step_alone():
    found = variables("many_to_one")
    paths = mg.unroll(found["loss"]).paths(found["rnn"].weight_ih_l0, norms=True)
    assert not paths[:-1].any() and paths[-1].all()


def test_one_to_many_sends_gradient_through_its_outputs_to_the_start():
    whole = variables("one_to_many")["start"].weight.grad
    cut = {}
    mg.manual_seed(0)
    exec(PRESETS["one_to_many"]["code"].replace("cell(y, h)", "cell(y.detach(), h)"), cut)
    assert cut["start"].weight.grad.norm() > 0 and not mg.allclose(whole, cut["start"].weight.grad)


def test_sharpness_moves_attention_from_all_states_to_one():
    rows = {}
    for sharpness in (0, 10):
        lines = texts(run(dragged("attention", sharpness=sharpness)))
        rows[sharpness] = [list(map(float, line.split())) for line in lines if re.fullmatch(r"(\d?\.\d+\s*){4}", line)]
    assert rows[0] == [[0.25] * 4] * 2
    assert [max(row) > 0.5 for row in rows[10]] == [True, True]


def test_the_bug_has_a_loss_at_every_step_until_it_is_mended():
    code = PRESETS["bug"]["code"]
    assert texts(run(code)).count("head") == 4
    (finding,) = view("findings")["findings"]
    assert "out[-1]" in code.splitlines()[finding["line"] - 1]
    assert texts(run(code.replace("out[-1]", "out[:, -1]"))).count("head") == 1
    assert view("findings")["findings"] == []
