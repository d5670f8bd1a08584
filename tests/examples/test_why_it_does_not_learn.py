"""Tutorial 16: each mistake is found, each fix has no finding, and the losses are as the text says."""

import math
import typing

from pytest import approx

from minigrad.diagnose.finding import Kind
from tests.examples.cells import script_of

BEST = math.log(4) / 4
WITHOUT_MEMORY = (math.log(4) + math.log(2)) / 2


def test_each_mistake_is_found_and_no_fix_has_a_finding(every_cell_twice, tmp_path):
    results = every_cell_twice(16, "--updates=3")["results"]
    found = {name: [finding.kind for finding in findings] for name, (findings, _) in results.items()}
    assert found == {name: [] for name in results} | {kind: [kind] for kind in typing.get_args(Kind)}
    assert {finding.file for findings, _ in results.values() for finding in findings} == {str(script_of(16))}
    assert {path.name for path in tmp_path.glob("*.svg")} == {"forgetting.svg", "remembering.svg"}


def test_the_losses_and_the_reach_are_as_the_text_says(notebook):
    names = notebook(16)
    loss = {name: last for name, (_, last) in names["results"].items()}
    for name in ("correct", "state-not-carried, fixed", "not-trained, fixed"):
        assert loss[name] == approx(BEST, abs=0.05), name
    for name in ("batch-as-time", "state-not-carried"):
        assert loss[name] == approx(WITHOUT_MEMORY, abs=0.05), name
    assert loss["double-softmax"] > math.log(1 + 6 / math.e)
    assert max(loss["target-is-input"], loss["sees-future"]) < BEST / 2
    assert loss["not-trained"] < WITHOUT_MEMORY - 0.3
    assert loss["stale-gradient"] > BEST + 0.1
    for name in ("one-row", "reads-padding", "saturated"):
        assert loss[f"{name}, fixed"] < loss[name] / 2, name

    forgetting, remembering = names["forgetting"], names["remembering"]
    assert forgetting.reach["rnn"][0] < 12 < 16 == remembering.reach["rnn"][0]
    first_forget_gates = [watch.gates["rnn"]["f"][0] for watch in (forgetting, remembering)]
    assert first_forget_gates == approx([0.5, 0.95], abs=0.03)
    assert remembering.losses[-1] < 0.1 < 1.2 < forgetting.losses[-1]
