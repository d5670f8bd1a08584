"""After a failed gradient check, find the op whose derivative is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import PRIMITIVES, Array, Node, Observer, backpropagate, history, ops, scoped

Call = Callable[[], list[Tensor]]  # runs the checked function, and returns its floating outputs

# These ops block a gradient on purpose. Their docstrings say why.
_BLOCKING_OPS = ("embedding_padding", "overwrite")


@dataclass(frozen=True)
class Precision:
    eps: float  # the step of a finite difference
    atol: float
    rtol: float


class _OperandRecorder(Observer):
    def __init__(self) -> None:
        self.operands: dict[Node, Sequence[Any]] = {}

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        self.operands[node] = operands


def blame(call: Call, precision: Precision) -> str:
    """Check each op alone, at the values that it ran on, and say which is wrong."""
    recorder = _OperandRecorder()
    with scoped(observer=recorder):
        outputs = call()
    roots = [y._current_node() for y in outputs]

    functions = []
    for node in history(roots):
        if node.op is None or not node.requires_grad or node not in recorder.operands:
            continue
        name = node.op.name
        if name not in PRIMITIVES:  # a user's Function, which cannot be run again on other values
            functions.append(name)
        elif not _rules_hold(node, recorder.operands[node], precision):
            note = f" {node.op.forward.__doc__}" if name in _BLOCKING_OPS else ""
            return f"The first op with a wrong derivative is {name}{node.scope.describe()}.{note}"
    if functions:
        names = " and ".join(dict.fromkeys(functions))
        return f"Every built-in op is right here, so look at the backward of {names}."
    return "Every recorded op is right here: a detach(), .data, .item(), no_grad or hook hides part of the function."


def _rules_hold(node: Node, arrays: Sequence[Any], precision: Precision) -> bool:
    """For each input x and a random direction v, compare gradient · v with seed · (f(x + εv) − f(x − εv)) / 2ε."""
    random = np.random.default_rng(0)
    for position, parent in enumerate(node.inputs):
        has_gradient = isinstance(parent, Node) and parent.requires_grad
        if not has_gradient or isinstance(arrays[position], ops.Bundle):
            continue
        x = np.asarray(arrays[position], np.float64)
        direction = random.normal(size=x.shape) * np.maximum(1, abs(x))
        seed = random.normal(size=node.shape)

        root = _rerun(node, arrays, position, x)._current_node()
        x_node = history([root])[0]
        gradient = backpropagate([(root, seed)]).get(x_node, 0)
        analytic = np.sum(gradient * direction)

        step = precision.eps * direction
        ahead = _rerun(node, arrays, position, x + step)._read()
        behind = _rerun(node, arrays, position, x - step)._read()
        numeric = np.sum(seed * (ahead - behind)) / (2 * precision.eps)
        if np.isfinite(numeric) and not np.isclose(analytic, numeric, precision.rtol, precision.atol):
            return False
    return True


def _rerun(node: Node, arrays: Sequence[Any], position: int, value: Array) -> Tensor:
    """Run the node's op again, with a leaf of this value in place of one operand."""
    assert node.op is not None
    operands = list(arrays)
    operands[position] = leaf(np.array(value), requires_grad=True)
    result: Tensor = node.op(*operands)
    return result
