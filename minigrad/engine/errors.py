"""Errors that several parts of minigrad raise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.engine.op import Op
from minigrad.engine.scope import Scope, current_scope
from minigrad.support.console import printable


class ShapeError(RuntimeError, ValueError):
    """Shapes that don't fit. PyTorch raises RuntimeError for this and NumPy ValueError, so it is both."""


def shape_error(op: str, problem: str) -> ShapeError:
    """Name the op, and the module and time step that it ran in."""
    return ShapeError(printable(f"{op}{current_scope().describe()}: {problem}"))


def released_error(op: Op | None, scope: Scope) -> RuntimeError:
    return RuntimeError(
        f"backward reached {op and op.name}{scope.describe()}, whose values an earlier backward() released. "
        "If a state is carried from one batch to the next, cut its history first: h = h.detach() "
        "(for an LSTM, both h and c). To go through one graph twice on purpose, pass retain_graph=True the first time."
    )


def explained(error: Exception, op: Op, operands: Sequence[Any]) -> Exception:
    """NumPy's complaint, in the user's terms."""
    shapes = [str(array.shape) for array in operands if isinstance(array, np.ndarray)]
    if isinstance(error, IndexError):
        where = "a 0-d tensor: use .item() for its number" if shapes[0] == "()" else f"a tensor of shape {shapes[0]}"
        return IndexError(f"{op.name}{current_scope().describe()}: {error}, in {where}")
    if op.name == "power" and "negative" in str(error):
        return shape_error(op.name, "an integer has no negative power: convert the base with .float()")
    if len(shapes) > 2:
        distinct = list(dict.fromkeys(shapes))
        shapes = distinct[:6]
    if len(shapes) == 1:
        return shape_error(op.name, f"{error}, for a tensor of shape {shapes[0]}")
    need = _NEEDS.get(op.name, _BROADCASTING)
    return shape_error(op.name, f"shapes {' and '.join(shapes)} don't fit: {need}")


_BROADCASTING = "counted from the right, sizes must be equal or 1"
_NEEDS = {
    "matmul": "(..., n, k) @ (..., k, m) needs the same k on both sides",
    "concat": "all sizes but the joined one must be equal",
    "stack": "all shapes must be equal",
    "take": "the index arrays must broadcast together",
}
