"""However a loop is spelled, its steps are right or `unroll` says that it is unsure."""

import contextlib
import warnings

import numpy as np
import pytest

import minigrad as mg
from tests.cell_spellings import gru, lstm
from tests.unroll.loop_programs import choices_of, run_program, source, truth_of_program
from tests.unroll.truth import grad_of, seeds


def same(ours, right):
    return np.shape(ours) == np.shape(right) and np.allclose(ours, right, 1e-9, 1e-12)


def series_in(u):
    """The values and the gradients of each name that every step has."""
    series = []
    for name in u.names:
        with contextlib.suppress(LookupError):
            series.append((u.values(name), u.grads(name)))
    return series


def fault(choices):
    """What `unroll` gets wrong. Its arrays are in the order in which the steps ran, or by `mg.step`'s numbers."""
    variables, truth = run_program(choices), truth_of_program(choices)
    u = mg.unroll(variables["loss"])
    order = range(choices.steps)[:: -1 if choices.reverse and choices.loop != "marked" else 1]
    for run, name in dict.fromkeys((fact.run, fact.name) for fact in truth.of_kind("state")):
        facts = [truth.state_at(run, t, name) for t in order]
        if not facts[-1].grad.any():
            continue  # the loss does not depend on the last one, so it is not in the graph
        values, grads = [fact.value for fact in facts], [fact.grad for fact in facts]
        if not any(same(found[0], values) and same(found[1], grads) for found in series_in(u)):
            return f"{name} of {run.name} is not among {u.names}"
    for name in ("U", "W"):
        shares = [grad_of(truth.uses[name, t]) for t in order]
        if np.any(shares) and not same(u.contributions(variables[name]), shares):
            return f"the shares of {name} differ"
    return None


def outcome(choices):
    with warnings.catch_warnings(record=True, action="always") as caught:
        problem = fault(choices)
    if any("mg.step" in str(warning.message) for warning in caught):
        return "unsure"
    return "exact" if problem is None else f"{problem}, in seed {choices.seed}:\n{source(choices)}"


def test_generated_loops_are_nearly_all_exact_and_none_is_silently_wrong():
    programs = [choices for choices in map(choices_of, seeds(120)) if choices.around != "samples"]
    outcomes = [outcome(choices) for choices in programs]
    assert set(outcomes) <= {"exact", "unsure"}
    assert outcomes.count("exact") >= 0.97 * len(outcomes)


@pytest.mark.parametrize("cell", [lstm, gru])
def test_every_spelling_of_a_textbook_cell_has_its_gates_at_every_step(cell):
    for seed in range(80):
        loss, seen = cell(seed)
        u = mg.unroll(loss)
        for name in seen[0]:
            assert u.values(name).tolist() == [step[name].tolist() for step in seen], (seed, name)


@pytest.mark.parametrize("make", [mg.nn.GRUCell, mg.nn.GRU])
def test_decoder_with_additive_attention_has_its_loss_and_keys_in_each_step(make):
    encoder, decoder = mg.nn.GRU(3, 4), make(4, 4)
    query, key, score, head = mg.nn.Linear(4, 4), mg.nn.Linear(4, 4), mg.nn.Linear(4, 1), mg.nn.Linear(4, 1)
    (memory, s), loss, states = encoder(mg.randn(5, 3)), 0, []
    for _ in range(3):
        context = score(mg.tanh(query(s) + key(memory))).softmax(0).T @ memory
        s = decoder(context, s) if make is mg.nn.GRUCell else decoder(context, s)[1]
        loss = loss + head(s).sum()
        states.append(s.tolist())
    u = mg.unroll(loss)
    assert same(u.contributions(head.weight), states)
    assert u.contributions(key.weight).any((1, 2)).tolist() == [True] * 3
