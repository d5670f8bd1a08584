"""Python numbers that are inputs, as x is in `for x in [1, 0, 1]: h = tanh(w * x + u * h)`."""

import ast
from collections.abc import Hashable

from minigrad.engine import Call, Node, ops
from minigrad.timeline.call_tree import CallTree
from minigrad.timeline.paths import Paths
from minigrad.timeline.rounds.python_loops import python_runs
from minigrad.timeline.steps import Use
from minigrad.timeline.syntax import Syntax

_ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide)
_OPERATORS = ("add__", "sub__", "mul__", "truediv__")  # the endings of `__add__`, `__radd__` and the like


def changing_numbers(nodes: list[Node]) -> dict[Use, Hashable]:
    """Each op and operand where an operator of the user's got a number that changes, or that a loop runs over.

    Each comes with a key, which is equal where one round reads one variable twice.
    """
    variables = [uses for uses in _by_variable(nodes).values() if len(uses) > 1]
    changing = [uses for uses in variables if len(set(_numbers(uses))) > 1]
    if len(changing) < len(variables):
        tree = CallTree(nodes)
        changing += [uses for uses in variables if len(set(_numbers(uses))) == 1 and tree.is_loop_variable(*uses[0])]

    found: dict[Use, Hashable] = {}
    rounds = _innermost_rounds(nodes) if changing else {}
    known: list[list[float]] = []
    for uses in sorted(changing, key=len, reverse=True):
        # Two helpers that get the same series of numbers were passed one variable.
        numbers = _numbers(uses)
        if not any(_begins_with(series, numbers) for series in known):
            known.append(numbers)
        series_number = [_begins_with(series, numbers) for series in known].index(True)
        for node, operand in uses:
            found[node, operand] = (series_number, rounds.get(node, node.serial), node.inputs[operand])
    return found


def _by_variable(nodes: list[Node]) -> dict[Hashable, list[Use]]:
    """The uses of each variable or expression that gave a number. With no source, each place counts as one."""
    paths = Paths()
    texts: dict[tuple[int, int], Hashable] = {}
    uses: dict[Hashable, list[Use]] = {}
    for node in nodes:
        call = node.call
        if node.op not in _ARITHMETIC or call is None or not call.code.co_qualname.endswith(_OPERATORS):
            continue
        for operand, item in enumerate(node.inputs):
            if isinstance(item, int | float):
                place = (paths.of(call), operand)
                if place not in texts:
                    texts[place] = _text_of_operand(call, operand, place)
                if texts[place] is not None:
                    uses.setdefault((paths.of(call.caller), texts[place]), []).append((node, operand))
    return uses


def _text_of_operand(call: Call, operand: int, default: Hashable) -> Hashable:
    """None for a number that is written there as such."""
    expression = call.caller and Syntax(call.caller.code).expression_at(call.offset)
    if not isinstance(expression, ast.BinOp):
        return default
    part = (expression.left, expression.right)[operand]
    return None if isinstance(part, ast.Constant) else ast.unparse(part)


def _numbers(uses: list[Use]) -> list[float]:
    return [node.inputs[operand] for node, operand in uses]


def _innermost_rounds(nodes: list[Node]) -> dict[Node, int]:
    """For each op of a loop, the serial of the first op in its round."""
    rounds = {}
    for run in python_runs(nodes):
        for same_round in run.rounds:
            rounds.update(dict.fromkeys(same_round, same_round[0].serial))
    return rounds


def _begins_with(series: list[float], numbers: list[float]) -> bool:
    """A last step may lack an op, since nothing used its result."""
    return series[: len(numbers)] == numbers
