"""Tutorials 13 and 14, which write an engine and a backward pass by hand: their results, claims and exercises."""

import ast
import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import minigrad as mg
from tests.draw.reading import SVG
from tests.examples.cells import EXAMPLES, code_in, script_of, sources_of


@pytest.fixture
def edited(command_line, tmp_path, monkeypatch):
    """Runs a tutorial, short of any training, with one edit. From a file, since minigrad reads names in the source."""
    command_line()
    files = (tmp_path / f"edit{n}.py" for n in itertools.count())

    def edited(number, old="", new="", *, saves_pictures=False):
        if not saves_pictures:
            monkeypatch.setattr("helpers.lesson.show", lambda *_: None)
        source = "".join(cell for cell in sources_of(script_of(number)).values() if "for update in" not in cell)
        assert old in source
        file, names = next(files), {}
        file.write_text(source.replace(old, new), "utf-8")
        exec(compile(file.read_text("utf-8"), file, "exec"), names)
        return names

    return edited


# 13. The engine from scratch


def test_the_small_engine_is_right_and_learns(every_cell_twice):
    names = every_cell_twice(13)
    assert (names["u"].grad, names["v"].grad) == (13, 39)
    assert max(names["neuron_gap"], names["lstm_gap"], *names["op_gaps"].values()) < 1e-8 < 1 < names["forgetful_gap"]
    assert names["minigrad_gap"] < 1e-14 < 0.01 < np.abs(names["theirs"]).max()
    assert [h.grad for h in names["states"][1:]] == approx([-0.110633, -0.158070, -0.345587], abs=1e-6)
    assert names["w_hh"].grad == approx(-0.133798, abs=1e-6)
    assert np.mean(names["errors"][-20:]) < 0.3
    with pytest.raises(ValueError, match=r"shape \(1, n\)"):
        names["row"] @ names["B"]


def test_it_has_about_a_hundred_lines():
    source = script_of(13).read_text("utf-8")
    definitions = {}
    for node in ast.parse(source).body:
        text = ast.get_source_segment(source, node)
        if re.match(r"def |class |[\w.]+ = op\(", text):
            definitions[re.match(r"(def |class )?[\w.]+", text)[0]] = text  # a later one replaces an earlier
    assert 90 <= sum(bool(line.strip()) for text in definitions.values() for line in text.splitlines()) <= 120


def test_its_picture_is_as_the_text_says_with_only_the_bundled_graphviz(edited, tmp_path, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", "")
    names = edited(13, saves_pictures=True)
    svg = ElementTree.parse(tmp_path / "lstm.svg")
    groups = list(svg.iter(f"{SVG}g"))
    boxes = {g[0].text: [text.text for text in g.iter(f"{SVG}text")] for g in groups if g.get("class") == "node"}
    red = [g[0].text.split("->") for g in groups if g.get("class") == "edge" and g[1].get("stroke") == "red"]
    assert sorted(boxes[source][0][:2] for source, _ in red) == ["c1", "h1"]
    assert sorted(lines[1] == "∇ 0" for lines in boxes.values() if lines[0].startswith("f:")) == [False, True]
    assert [lines[0] for lines in boxes.values()].count("W [7, 16]") == 1
    assert "<svg" in names["draw"](names["z"])._repr_mimebundle_()["image/svg+xml"]


def test_its_map_names_what_is_in_the_real_engine():
    rows = re.findall(r"^# \| [^|]+ \| `([\w/]+\.py)` \| ([^|]+) \|", script_of(13).read_text("utf-8"), re.M)
    assert len(rows) == 13
    for file, names in rows:
        tree = ast.parse((EXAMPLES.parent / "minigrad" / file).read_text("utf-8"))
        defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        assert set(names.replace("`", "").split(", ")) <= defined, file


def test_overwriting_shares_spares_the_neuron_and_leaves_the_first_steps(edited):
    _, old, new, _ = code_in(13, 1)
    names = edited(13, old, new)
    assert names["neuron_gap"] < 1e-8 < 1e-3 < names["lstm_gap"]
    assert [names["w_xh"].grad, names["w_hh"].grad] == approx([-0.087007, 0], abs=1e-6)


@pytest.mark.parametrize("at_zero", [0, 0.5, 1])
def test_at_its_corner_relu_passes_only_with_a_half(edited, at_zero):
    names = edited(13) | {"at_zero": at_zero}
    define, check, move = code_in(13, 2)
    exec(define.replace("...", "lambda grad, y, x: grad * np.heaviside(x, at_zero)"), names)
    assert eval(check, names) < 1e-6
    exec(move, names)
    assert (eval(check, names) < 1e-6) == (at_zero == 0.5)


def test_assigning_in_a_slices_rule_fails_only_on_a_repeated_row(edited):
    _, old, new = code_in(13, 3)
    names = edited(13, old, new)
    assert [name for name, gap in {**names["op_gaps"], "": names["lstm_gap"]}.items() if gap > 1e-6] == ["rows 0, 2, 0"]


def test_a_walk_that_does_not_wait_is_right_but_takes_every_path(edited):
    names, calls = edited(13), []
    chain_rule, v = names["chain_rule"], names["v"]
    names["chain_rule"] = lambda y: calls.extend(y.rules) or chain_rule(y)

    def reaching_v(y, grad):
        y.grad = grad
        return grad if y is v else sum(map(reaching_v, y.inputs, names["chain_rule"](y)))

    assert reaching_v(names["z"], np.ones(())) == 39
    exec(code_in(13, 4)[-1], names)
    calls.clear()
    names["backward"](names["v"])
    assert (len(calls), v.grad) == (30, 2**15)
    calls.clear()
    assert (reaching_v(names["v"], np.ones(())), len(calls)) == (2**15, 65_534)


def test_a_gru_needs_no_new_rule(edited):
    names = edited(13)
    tensor, concat, sigmoid, tanh, total = (names[name] for name in ("Tensor", "concat", "sigmoid", "tanh", "total"))
    w_r, w_z, w_g = map(tensor, np.random.default_rng(0).normal(size=(3, 7, 4)))

    def gru():
        h = tensor(np.zeros((2, 4)))
        for x in names["inputs"]:
            r, z = sigmoid(concat(x, h) @ w_r), sigmoid(concat(x, h) @ w_z)
            g = tanh(concat(x, r * h) @ w_g)
            h = g + z * (h - g)
        return total(h)

    assert names["check"](gru, w_r, w_z, w_g) < 1e-6 < np.abs(w_r.grad).max()


# 14. BPTT by hand


def test_compare_finds_each_planted_slip(every_cell_twice):
    marks = every_cell_twice(14)["marks"]
    assert [name for name, mark in marks.items() if mark] == ["RNN", "LSTM"]
    said = {
        "first": r"∂h .*step 4.*transposed",
        "second": r"∂W_xh .*= for \+=.*step 1",
        "third": r"∂h .*step 4.*nothing is taken from the next step",
        "no dc": r"∂c .*step 4.*nothing is taken from the next step",
        "no f, h": r"∂h .*step 3.*No usual slip",
        "no f, c": r"∂c .*step 4.*No usual slip",
    }
    assert {name: str(marks[name]) for name in said if not re.search(said[name], str(marks[name]), re.S)} == {}


def test_a_sign_and_a_factor_are_named(edited):
    _, negated, right, doubled, _ = code_in(14, 1)
    assert "sign" in str(edited(14, f"= {right}", f"= {negated}")["marks"]["RNN"])
    assert "2 times" in str(edited(14, f"= {right}", f"= {doubled}")["marks"]["RNN"])


def test_overwriting_the_recurrent_weights_gradient_leaves_zero(edited):
    names = edited(14, "dW_xh = da @ xs[t].T\n        dW_hh +=", "dW_xh += da @ xs[t].T\n        dW_hh =")
    assert not names["second_attempt"]()["W_hh"].any()
    assert re.search(r"∂W_hh .*= for \+=", str(names["marks"]["second"]), re.S)


def test_two_steps_hide_a_slip_in_dc_from_dh(edited):
    marks = edited(14, "T = 5", code_in(14, 3)[0])["marks"]
    assert [name for name, mark in marks.items() if mark] == ["RNN", "LSTM", "no f, h"]


def test_the_wrong_state_spoils_every_share_of_one_weight(edited):
    _, wrong, right, _, compare = code_in(14, 4)
    names = edited(14, right, wrong)
    assert "∂W_hh is wrong" in str(names["marks"]["RNN"])
    h, dh = names["h"], names["rnn_backward"]()["h"]
    names["shares"] = {t: (1 - h[t] ** 2) * dh[t] @ h[t].T for t in dh}
    assert "step 5" in str(eval(compare, names))


@pytest.mark.parametrize("terms", [4, 3])
def test_a_grus_state_has_four_uses_in_the_next_step(terms):
    random = np.random.default_rng(0)
    xs, weights = random.normal(size=(5, 2, 1)), random.normal(size=(3, 3, 5))

    def forward(lib, xs, w_r, w_z, w_g):
        h, kept = lib.zeros((3, 1), dtype=lib.float64), []
        for x in xs:
            r, z = (1 / (1 + lib.exp(-(w @ lib.concat([x, h])))) for w in (w_r, w_z))
            g = lib.tanh(w_g @ lib.concat([x, r * h]))
            kept.append((h, r, z, g))
            h = z * h + (1 - z) * g
        return h.sum(), kept

    dh, (w_r, w_z, w_g) = [np.ones((3, 1))], weights[:, :, 2:]
    for h, r, z, g in forward(np, xs, *weights)[1][:0:-1]:
        d_rh = w_g.T @ (dh[0] * (1 - z) * (1 - g**2))
        uses = [dh[0] * z, d_rh * r, w_z.T @ (dh[0] * (h - g) * z * (1 - z)), w_r.T @ (d_rh * h * r * (1 - r))]
        dh.insert(0, sum(uses[:terms]))
    loss, _ = forward(mg, mg.tensor(xs), *(mg.tensor(w, requires_grad=True) for w in weights))
    result = mg.unroll(loss).compare("h", dh)
    assert result if terms == 4 else "step 4" in str(result)
