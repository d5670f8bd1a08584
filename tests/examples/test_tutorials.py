"""Each tutorial runs at reduced size, and its results are checked against the course's numbers or a baseline."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

import minigrad as mg
from tests.examples.cells import code_in


@pytest.fixture
def run(every_cell_twice, tmp_path):
    def run(number, *arguments):
        names = every_cell_twice(number, *arguments)
        assert any('id="n0"' in path.read_text("utf-8") for path in tmp_path.glob("*.svg")), "it drew no graph"
        return SimpleNamespace(**names)

    return run


@pytest.fixture
def trained(notebook):
    """A tutorial's variables after its whole --quick training. What is asserted of them must hold for any seed."""
    return lambda number, **options: SimpleNamespace(**notebook(number, **options))


def test_autograd(run):
    lesson = run(1)
    assert lesson.w.grad.item() == approx(lesson.by_hand)
    assert lesson.v.grad.item() == 39
    assert min(lesson.gaps) < 1e-9 < max(lesson.gaps)
    assert "Forgetful" in lesson.complaint


def test_rnn_by_hand(run):
    lesson = run(2)
    assert [lesson.joined_form.item(), lesson.two_matrix_form.item()] == approx([0.67507] * 2, abs=1e-5)
    right = [[0.462117, 0.353724, 0.654413], [0.462117, 0, 0.462117], [0.46212, 0.55091, 0.41425]]
    np.testing.assert_allclose([states.tolist() for states in lesson.states.values()], right, atol=1e-5)
    assert lesson.layer_states.flatten().tolist() == approx(right[0], abs=1e-6)
    assert list(lesson.shapes.values()) == [((32, 15, 20), (1, 32, 20)), ((2, 4, 5), (2, 2, 5))]
    assert lesson.corners_agree
    assert "tanh(0.370) = 0.354" in str(lesson.unrolled.equations(step=1))


def test_bptt(run, tmp_path):
    lesson = run(3)
    assert (tmp_path / "bptt.html").read_text("utf-8") == lesson.drawing.page().html
    assert lesson.many_to_one.grads("h") == approx([-0.110633, -0.158070, -0.345587], abs=1e-6)
    np.testing.assert_allclose(lesson.paths, [[0, 0, 0], [0, -0.261287, 0], [0, -0.063907, -0.069891]], atol=1e-6)
    assert lesson.across_both == approx(0.320132, abs=1e-6)
    assert str(lesson.marked).endswith("tanh's derivative is left out.")
    (full_loss, full), (cut_loss, cut) = lesson.truncation.values()
    assert cut_loss == full_loss
    assert cut == approx(full[5:])


def test_vanishing_gradients(run):
    lesson = run(4)
    assert lesson.powers == approx({(w, steps): w**steps for w, steps in lesson.powers})
    assert lesson.steepest == approx({"sigmoid": 0.25, "tanh": 1})
    assert (lesson.after.norm().item(), lesson.cosine) == approx((1, 1), abs=1e-5)
    assert lesson.reach["tanh"] < 1e-6 < 0.1 < lesson.reach["IRNN"] < 10 < lesson.reach["tanh, large weights"]
    assert lesson.when_off["ReLU"] == 0 < lesson.when_off["leaky ReLU"]
    assert lesson.largest_state["clipped ReLU"] == 6 < lesson.largest_state["ReLU"]


def test_lstm_and_gru(run):
    lesson = run(5)
    assert (lesson.worked["c"].item(), lesson.worked["h"].item()) == approx((0.759537, 0.468465), abs=1e-6)
    assert lesson.one_unit.values("h")[0] == approx(0.468465, abs=1e-6)
    assert lesson.one_unit.values("f")[1] == approx(0.775, abs=5e-4)
    assert (lesson.along_cell_path.item(), lesson.after_100_steps.item()) == approx((0.88080, 1), abs=1e-5)
    *same, different = (gap.abs().max().item() for gap in lesson.gru_gaps.values())
    assert max(*same, lesson.lstm_gap) < 1e-6 < 0.01 < different
    assert list(lesson.counts.values()) == [57, 96, 128, 144]
    assert lesson.own_scan.backend != "loop"


@pytest.mark.parametrize(
    ("number", "budget"),
    [
        (6, "--updates=1"),
        (8, "--epochs=1"),
        (9, "--epochs=1"),
        (10, "--epochs=1"),
        (11, "--epochs=1"),
        (12, "--epochs=1"),
        (15, "--updates=2"),
    ],
)
def test_a_tutorial_that_trains_draws_its_graph_and_repeats_itself(run, monkeypatch, number, budget):
    """Two updates show that as well as a whole training does."""
    from helpers import training

    whole_schedule = training.batches
    monkeypatch.setattr(training, "batches", lambda *arguments, **options: whole_schedule(*arguments, **options)[:2])
    run(number, budget)


def test_long_memory(trained):
    lesson = trained(6, until="TASKS", edit=("in (bar := progress(settings,", "in (bar := progress([],"))
    assert lesson.reach["RNN"] < 1e-10 < 1e-4 < lesson.reach["GRU"]
    assert lesson.run("adding", "GRU", 30, lesson.args.seed) < 0.05
    assert lesson.run("adding", "RNN", 30, lesson.args.seed) > 0.12
    assert lesson.run("agreement", "GRU", 4, lesson.args.seed) < 0.05


def test_character_model(trained):
    lesson = trained(7, until="cheat_loss")
    assert lesson.cheat_loss + 1 < lesson.lstm_loss < lesson.bigram_loss - 0.2
    assert lesson.rnn_loss < lesson.bigram_loss - 0.1
    assert lesson.far_back["LSTM"] > 10 * lesson.far_back["RNN"]


def test_a_character_model_resumes_to_the_last_bit(run, notebook, tmp_path, monkeypatch):
    from helpers import training

    whole_bar = training.progress
    monkeypatch.setattr(training, "progress", lambda updates, title: whole_bar(updates[:10], title))
    lesson = run(7, "--updates", 2)
    assert lesson.resumed == lesson.uninterrupted
    again = notebook(7, "--updates", 5, "--resume", tmp_path / "checkpoint.safetensors", until="losses")
    assert again["losses"] == lesson.uninterrupted[:5]


def test_sentiment(trained):
    lesson = trained(8, until="rivals")
    assert min(lesson.scores["GRU"], lesson.scores["LSTM"]) > 0.9
    assert lesson.scores["RNN"] > lesson.scores["naive Bayes"] + 0.05
    assert lesson.with_lengths == approx(lesson.alone, abs=1e-3)
    ragged = [*lesson.rows[:20], lesson.rows[-1]]
    assert (lesson.model(ragged, use_lengths=False) - lesson.model(ragged)).abs().max().item() > 0.1

    review = "the film was not so awful but the ending was not really lovely, I think."
    names = {"review": review, "encode": lesson.encode, "lstm": lesson.rivals["LSTM"]}
    encode, leave_out = code_in(8, 4)[0].split("; ")
    exec(encode, names)
    positive = eval(leave_out, names).tolist()
    assert positive[3] < 0.5 < positive[10]  # without the first "not", and without the second, which decides


def test_named_entities(trained):
    lesson = trained(9, until="models")
    assert lesson.spans(["B-PER", "I-PER", "B-PER", "O", "I-LOC"]) == {(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC")}
    assert lesson.scores["two directions"] > 0.85
    assert max(lesson.scores["one direction"], lesson.scores["word lookup"]) < 0.7


def test_weather_sentences(trained):
    scores = trained(10, until="scores").scores
    assert scores["GRU"][0] > 0.8 > 0.5 > scores["one fixed sentence"][0]


def test_translation(trained):
    lesson = trained(11, until="attention")
    assert lesson.scores["attention"] > lesson.scores["no attention"] + 10 > lesson.scores["copy the source"] + 40
    assert lesson.attention.sum(axis=1) == approx(1, abs=1e-5)


def test_forecasting(trained):
    scores = trained(12, until="scores").scores
    assert scores["LSTM"] < scores["persistence"] == approx(3.06, abs=0.01)


def test_forecasting_takes_a_users_file(notebook, tmp_path):
    rows = "".join(f"{1700 + t};{np.sin(t / 2):.4f}\n" for t in range(300))
    (tmp_path / "wave.csv").write_text("year;level\n" + rows)
    scores = notebook(12, "--data", tmp_path / "wave.csv", "--epochs", 2)["scores"]
    assert scores["persistence"] == approx(2**0.5 * np.sin(0.25), abs=0.01)
    assert scores["LSTM"] < scores["persistence"] / 2


@pytest.mark.parametrize(
    ("number", "header", "row"),
    [
        (9, "", "Ann B-PER\nsang O\n{} O\n"),
        (10, "mr,ref\n", "day[{0}],It is day {0}."),
        (11, "", "Day {0}.\tJour {0}."),
        (12, "step,value\n", "{0},{0}"),
    ],
)
def test_a_quick_run_takes_a_part_of_a_large_file(notebook, tmp_path, number, header, row):
    (tmp_path / "large").write_text(header + "\n".join(map(row.format, range(8000))))
    name = "series" if number == 12 else "train"
    assert 500 < len(notebook(number, "--data", tmp_path / "large", until=name)[name]) < 4000


def test_perplexity_tool_learns_a_text_that_repeats(tmp_path, capsys):
    from tools import perplexities

    (tmp_path / "text.txt").write_text("The Time Traveller, for so it will be convenient to speak of him.\n" * 400)
    perplexities.main([str(tmp_path / "text.txt"), "--cell", "rnn", "--epochs", "10"])
    assert 1 <= float(capsys.readouterr().out.split()[-2]) < 3


@pytest.mark.parametrize("in_notebook", [False, True])
def test_a_progress_bar_ends_full_and_with_the_last_loss(in_notebook, monkeypatch, capsys):
    from examples.helpers import training

    monkeypatch.setattr(training, "IN_NOTEBOOK", in_notebook)
    training.fit(mg.nn.Linear(1, 1), lambda model, value: 0 * model.weight.sum() + value, [3.0, 0.25], lr=0.1)
    out, err = capsys.readouterr()
    bar, other = (out, err) if in_notebook else (err, out)
    assert re.fullmatch(r"training: 100%.* 2/2 .*loss 0\.250\] *\n", bar.split("\r")[-1])
    assert other == ""
