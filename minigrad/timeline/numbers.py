"""Python numbers that are inputs, as x is in `for x in [1, 0, 1]: h = tanh(w * x + u * h)`."""

from minigrad.engine import Node, ops
from minigrad.timeline.call_tree import CallTree
from minigrad.timeline.paths import Paths

_ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide)
_OPERATORS = ("add__", "sub__", "mul__", "truediv__")  # the endings of `__add__`, `__radd__` and the like


def changing_numbers(nodes: list[Node]) -> set[tuple[Node, int]]:
    """Each op and operand where an operator of the user's got a number that changes, or that a loop runs over."""
    paths = Paths()
    tree = None
    by_place: dict[tuple[int, int], list[Node]] = {}
    for node in nodes:
        is_operator = node.call is not None and node.call.code.co_qualname.endswith(_OPERATORS)
        if node.op in _ARITHMETIC and is_operator:
            for operand, item in enumerate(node.inputs):
                if isinstance(item, int | float):
                    by_place.setdefault((paths.of(node.call), operand), []).append(node)

    found: set[tuple[Node, int]] = set()
    for (_, operand), same_place in by_place.items():
        is_changing = len({node.inputs[operand] for node in same_place}) > 1
        if not is_changing and len(same_place) > 1:
            tree = tree or CallTree(nodes)
            is_changing = tree.is_loop_variable(same_place[0], operand)
        if is_changing:
            found.update((node, operand) for node in same_place)
    return found
