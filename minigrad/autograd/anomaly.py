"""Find the first op that makes a NaN or an infinity."""

import linecache
from typing import Any

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import SCOPE, Node, Observer, Scope, Shares, escape, ops
from minigrad.engine.support.blocks import Block, Switch
from minigrad.engine.support.total import dense


class set_detect_anomaly(Switch):
    """Switch anomaly detection on or off in this thread, from now on or, with `with`, for a block."""

    def __init__(self, mode: bool) -> None:
        super().__init__(SCOPE, lambda scope: _switched(scope, mode))


class detect_anomaly(Block):
    """In this block, raise at the first op that makes a NaN or an infinity, forward or backward.

    The error names the op, its module and time step, and the line of your code that ran it. An infinity that was
    put there on purpose, as in `masked_fill(mask, -inf)`, may be passed along.
    """

    def __init__(self) -> None:
        super().__init__(SCOPE, lambda scope: _switched(scope, True))


def _switched(scope: Scope, mode: bool) -> Scope:
    escape("switches anomaly detection")
    return scope.but(observer=_Detector() if mode else None)


class _Detector(Observer):
    def computed(self, node: Node, operands: Any, value: Any) -> None:
        fault = _fault(value)
        if fault == "NaN" and any(_fault(operand) == "NaN" for operand in operands):
            raise _anomaly(node, "was given NaN")
        if fault == "NaN" or (fault and not any(map(_fault, operands))):
            raise _anomaly(node, f"made {fault}")

    def stepped_back(self, node: Node, grad: Any, shares: Shares) -> None:
        if fault := _fault(grad):
            raise _anomaly(node, f"was given a gradient with {fault}, in the backward pass,")
        for _, share in shares:
            if fault := _fault(dense(share)):
                raise _anomaly(node, f"made {fault} in the backward pass")


def _fault(value: Any) -> str | None:
    if isinstance(value, ops.Bundle):
        return next(filter(None, map(_fault, value.values())), None)
    value = value._read() if isinstance(value, Tensor) else value
    if not isinstance(value, np.ndarray | np.floating | float) or np.isfinite(value).all():
        return None
    return "NaN" if np.isnan(value).any() else "inf"


def _anomaly(node: Node, what: str) -> RuntimeError:
    assert node.op is not None
    message = f"detect_anomaly: {node.op.name} {what}{node.scope.describe()}"
    if node.code is not None:
        line = next((line for start, stop, line in node.code.co_lines() if start <= node.offset < stop), None) or 0
        source = linecache.getline(node.code.co_filename, line).strip()
        message += f'\n  File "{node.code.co_filename}", line {line}, in {node.code.co_name}\n    {source}'
    return RuntimeError(message.rstrip(","))
