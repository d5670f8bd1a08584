"""`mg.diagnose` finds nothing in the tutorials' backward passes, apart from a mistake that one makes on purpose."""

import pytest

import minigrad as mg

ON_PURPOSE = {7: {"sees-future"}}  # the bidirectional model that cheats


@pytest.mark.parametrize(
    ("number", "options", "until"),
    [
        (1, [], None),
        (2, [], None),
        (3, [], None),
        (4, [], None),
        (5, [], None),
        (6, ["--updates=1"], None),
        (7, ["--updates=1"], "cheat_loss"),
        (8, ["--epochs=1"], "rivals"),
        (9, ["--epochs=1"], "models"),
        (10, ["--epochs=1"], "scores"),
        (11, ["--epochs=1"], None),
        (12, ["--epochs=1"], None),
        (15, ["--updates=1", "--steps=20"], "curves"),
    ],
)  # 13 and 14 write their own backward passes
def test_the_first_update_of_each_model_has_no_finding(notebook, monkeypatch, number, options, until):
    from helpers import training

    whole_schedule, whole_bar, backward = training.batches, training.progress, mg.Tensor.backward
    diagnoses = []

    def diagnosed(loss, *arguments, **options):
        backward(loss, *arguments, **options)
        diagnoses.append(mg.diagnose(loss))

    def bar_of_one_update(items, title):
        return whole_bar(items[:1] if isinstance(items, range) else items, title)

    monkeypatch.setattr(training, "batches", lambda *arguments, **options: whole_schedule(*arguments, **options)[:1])
    monkeypatch.setattr(training, "progress", bar_of_one_update)
    monkeypatch.setattr(mg.Tensor, "backward", diagnosed)
    notebook(number, *options, until=until)
    findings = [finding for diagnosis in diagnoses for finding in diagnosis]
    assert diagnoses
    assert {finding.kind for finding in findings} == ON_PURPOSE.get(number, set()), findings
