"""Every op and cell against finite differences, to first and second order."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.engine.graph import history
from minigrad.engine.op import PRIMITIVES
from minigrad.engine.scope import scoped
from minigrad.engine.support.tools import Observer
from tests.cases import CELLS, OPS, OUR_OPS, cell_problem
from tools import gradient_errors

TIGHT = {"atol": 1e-6, "rtol": 1e-5}


@pytest.mark.parametrize("case", OPS + OUR_OPS, ids=str)
def test_op_matches_finite_differences(case):
    assert mg.gradcheck(case.function(), case.tensors(), **TIGHT)
    assert mg.gradgradcheck(case.function(), case.tensors(), **TIGHT)


def test_every_primitive_has_a_case():
    covered = set()

    class Collector(Observer):
        def computed(self, node, operands, value):
            covered.update(n.op.name for n in history([node]) if n.op and (n.requires_grad or not n.op.differentiable))

    for case in OPS + OUR_OPS:
        with scoped(observer=Collector()):
            case.function()(*case.tensors())
    assert PRIMITIVES.keys() - covered == set()


def test_error_report_has_every_derivative_and_a_cell(monkeypatch):
    """Each case has a test of its own above, so the report gets one cell and the first case that uses each op."""
    first_uses = {}
    for case in OPS + OUR_OPS:
        seen = gradient_errors.Seen()
        with scoped(observer=seen):
            case.function()(*case.tensors())
        for name in seen.names:
            first_uses.setdefault(name, case)
    monkeypatch.setattr(gradient_errors, "OPS", list(dict.fromkeys(first_uses.values())))
    monkeypatch.setattr(gradient_errors, "OUR_OPS", [])
    cell = next(iter(CELLS))
    monkeypatch.setattr(gradient_errors, "CELLS", [cell])
    errors = gradient_errors.errors()
    assert errors.keys() == {name for name, op in PRIMITIVES.items() if op.differentiable} | {cell}
    assert 0 < max(max(pair) for pairs in errors.values() for pair in pairs) < 1e-6


def test_every_rule_is_written_out_for_people():
    for op in PRIMITIVES.values():
        assert op.formula
        assert len(op.derivatives) == (1 if op.joint_rule else len(op.rules)), op


@pytest.mark.parametrize("name", CELLS)
def test_cell_matches_finite_differences_through_four_steps(name):
    assert mg.gradcheck(*cell_problem(name), **TIGHT)
    assert mg.gradgradcheck(*cell_problem(name), **TIGHT)


def assigned(a, b):
    result = a * 1
    result[1] = b[0]
    result[:, 0] += b[:, 1]
    return result


# Each takes two 2 × 2 tensors to one, smoothly, and keeps it of moderate size.
MOVES = [
    operator.add,
    operator.sub,
    lambda a, b: a * b.tanh(),
    lambda a, b: a @ b.sigmoid(),
    lambda a, b: a.sin() @ b,
    lambda a, b: a / (b * b + 1),
    lambda a, b: a.T + b[0],
    lambda a, b: a * b.cos().mean(1, keepdim=True),
    lambda a, b: mg.cat([a, b], 1).chunk(4, 1)[2] + a,
    lambda a, b: mg.cat(a.chunk(2)[::-1]) - b.softmax(0),
    lambda a, b: a[[1, 1]] + b.logsumexp(1),
    lambda a, b: mg.stack([a[0], b[1]], 1),
    assigned,
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=12),
    st.integers(0, 1000),
)
def test_random_graph_matches_finite_differences(program, seed):
    def graph(*inputs):
        values = list(inputs)
        for move, i, j in program:
            values.append(move(values[-1 - i % len(values)], values[j % len(values)]))
        return values[-1] + values[len(values) // 2]

    inputs = tuple(mg.tensor(x, requires_grad=True) for x in np.random.default_rng(seed).normal(size=(3, 2, 2)))
    assert mg.gradcheck(graph, inputs, **TIGHT)
    assert mg.gradgradcheck(graph, inputs, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("uses", [1, 2, 15, 16, 17, 40])
def test_weight_used_many_times_in_mixed_ways(uses):
    def function(w, h):
        for t in range(uses):
            h = (h @ w + (w[t % 2] if t % 3 == 0 else 0) + (w.sum() if t % 7 == 6 else 0)).tanh()
        return h

    assert mg.gradcheck(function, (mg.randn(2, 2, requires_grad=True), mg.randn(3, 2, requires_grad=True)), **TIGHT)
