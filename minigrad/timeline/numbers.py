"""Python numbers that are inputs, as x is in `for x in [1, 0, 1]: h = tanh(w * x + u * h)`."""

from collections.abc import Hashable

from minigrad.engine import Node, ops
from minigrad.timeline.call_tree import CallTree
from minigrad.timeline.paths import Paths
from minigrad.timeline.rounds.python_loops import python_runs

_ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide)
_OPERATORS = ("add__", "sub__", "mul__", "truediv__")  # the endings of `__add__`, `__radd__` and the like


def changing_numbers(nodes: list[Node]) -> dict[tuple[Node, int], Hashable]:
    """Each op and operand where an operator of the user's got a number that changes, or that a loop runs over.

    Each comes with a key. It is equal where one round reads one variable twice: those places get the same series.
    """
    paths = Paths()
    tree = None
    by_place: dict[tuple[int, int], list[Node]] = {}
    for node in nodes:
        is_operator = node.call is not None and node.call.code.co_qualname.endswith(_OPERATORS)
        if node.op in _ARITHMETIC and is_operator:
            for operand, item in enumerate(node.inputs):
                if isinstance(item, int | float):
                    by_place.setdefault((paths.of(node.call), operand), []).append(node)

    found: dict[tuple[Node, int], Hashable] = {}
    rounds: dict[Node, int] = {}
    known: list[list[float]] = []
    for (_, operand), users in sorted(by_place.items(), key=lambda item: -len(item[1])):
        numbers = [node.inputs[operand] for node in users]
        is_changing = len(set(numbers)) > 1
        if not is_changing and (len(users) > 1 or found):  # a branch may run only once
            tree = tree or CallTree(nodes)
            is_changing = tree.is_loop_variable(users[0], operand)
        if not is_changing:
            continue
        if not any(_begins_with(series, numbers) for series in known):
            known.append(numbers)
        number = [_begins_with(series, numbers) for series in known].index(True)
        rounds = rounds or _innermost_rounds(nodes)
        for node in users:
            found[node, operand] = (number, rounds.get(node, node.serial), node.inputs[operand])
    return found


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
