"""Print the worst error of each primitive's and each cell's derivatives, against central differences.

    python -m tools.gradient_errors

The error is |analytic − numeric| / max(1, |numeric|), in float64, over every test case in which the op takes part.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad import Tensor
from minigrad.autograd.checks import Call, _compare, _gradient_of, _in_float64
from minigrad.engine.graph import Node, history
from minigrad.engine.op import PRIMITIVES
from minigrad.engine.scope import scoped
from minigrad.engine.support.tools import Observer
from tests.cases import CELLS, OPS, OUR_OPS, cell_problem


class Seen(Observer):
    def __init__(self) -> None:
        self.names: set[str] = set()

    def computed(self, node: Node, operands: Sequence[object], value: object) -> None:
        for used in history([node]):
            if used.op and used.requires_grad:
                self.names.add(used.op.name)


def worst_error(func: Callable[..., Any], inputs: Any, order: int = 1) -> float:
    """The largest |analytic − numeric| / max(1, |numeric|) among the first or second derivatives."""

    def measure(call: Call, checked: dict[str, Tensor]) -> float:
        if order == 2:
            call, checked = _gradient_of(call, checked, None)
        errors = [abs(ours - slope) / np.maximum(1, abs(slope)) for ours, slope in _compare(call, checked, 1e-6)]
        return float(np.max([error.max(initial=0) for error in errors]))

    return _in_float64(func, inputs, measure)


def errors_of_both_orders(func: Callable[..., Any], inputs: Any) -> list[float]:
    return [worst_error(func, inputs, order) for order in (1, 2)]


def errors() -> dict[str, list[list[float]]]:
    """For each name, the errors of the first and second derivatives in each case."""
    found = defaultdict(list)
    for case in OPS + OUR_OPS:
        function = case.function()
        seen = Seen()
        with scoped(observer=seen):
            function(*case.tensors())
        pair = errors_of_both_orders(function, case.tensors())
        for name in seen.names & PRIMITIVES.keys():
            found[name].append(pair)

    table = dict(sorted(found.items()))
    for name in CELLS:
        function, tensors = cell_problem(name)
        table[name] = [errors_of_both_orders(function, tensors)]
    return table


def main() -> None:
    print(f"{'':24}{'cases':>6}{'first':>10}{'second':>10}")
    for name, pairs in errors().items():
        first, second = np.max(pairs, axis=0)
        print(f"{name:24}{len(pairs):6}{first:10.1e}{second:10.1e}")


if __name__ == "__main__":
    main()
