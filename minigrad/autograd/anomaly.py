"""Find the first op that makes a NaN or an infinity."""

import linecache
from types import CodeType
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
        if fault is None:
            return
        given = [_fault(operand) for operand in operands]
        if fault == "NaN" and "NaN" in given:
            raise _anomaly(node, "was given NaN")
        only_passes_inf_on = fault == "inf" and any(given)
        if not only_passes_inf_on:
            raise _anomaly(node, f"made {fault}")

    def stepped_back(self, node: Node, grad: Any, shares: Shares) -> None:
        fault = _fault(grad)
        if fault:
            raise _anomaly(node, f"was given a gradient with {fault}, in the backward pass,")
        for _, share in shares:
            fault = _fault(dense(share))
            if fault:
                raise _anomaly(node, f"made {fault} in the backward pass")


def _fault(value: Any) -> str | None:
    """What is wrong with the value: "NaN", "inf" or None."""
    if isinstance(value, ops.Bundle):
        for part in value.values():
            fault = _fault(part)
            if fault:
                return fault
        return None
    if isinstance(value, Tensor):
        value = value._read()
    is_numeric = isinstance(value, np.ndarray | np.floating | float)
    if not is_numeric or np.isfinite(value).all():
        return None
    return "NaN" if np.isnan(value).any() else "inf"


def _anomaly(node: Node, what: str) -> RuntimeError:
    assert node.op is not None
    message = f"detect_anomaly: {node.op.name} {what}{node.scope.describe()}"
    call = node.call
    if call is not None and call.caller is not None:
        code = call.caller.code
        line = _line_at(code, call.offset)
        source = linecache.getline(code.co_filename, line).strip()
        message += f'\n  File "{code.co_filename}", line {line}, in {code.co_name}\n    {source}'
    return RuntimeError(message.rstrip(","))


def _line_at(code: CodeType, offset: int) -> int:
    """The source line of the instruction at this offset, or 0 if it has none."""
    for start, stop, line in code.co_lines():
        if start <= offset < stop:
            return line or 0
    return 0
