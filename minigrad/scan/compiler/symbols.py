"""Stage 1 for a formula: record its ops. It runs on symbols, which compute nothing."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from minigrad.engine import Array, Op, Shape, ops
from minigrad.scan.compiler.c_code import REDUCTIONS
from minigrad.scan.compiler.trace import Line, Slot, Trace, Untraceable

# The trace has these small shapes in place of the real ones.
_MATRIX = (2, 3)
_NUMBER = ()


def _operator(op: Op) -> Callable[["Symbol", Any], Any]:
    return lambda self, other: op(self, other)


def _reflected(op: Op) -> Callable[["Symbol", Any], Any]:
    return lambda self, other: op(other, self)


class Symbol:
    """Stands for an array. As with a tensor, an op that gets one calls its `_record`."""

    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to us

    def __init__(self, recording: "Recording", slot: Slot, shape: Shape) -> None:
        self._record = recording.record
        self.slot = slot
        self.shape = shape
        self.dtype = recording.dtype

    __add__, __radd__ = _operator(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _operator(ops.subtract), _reflected(ops.subtract)
    __mul__, __rmul__ = _operator(ops.multiply), _reflected(ops.multiply)
    __truediv__, __rtruediv__ = _operator(ops.divide), _reflected(ops.divide)

    def __neg__(self) -> Any:
        return ops.negate(self)

    def copy(self) -> Any:
        return self * 1


class Recording:
    """The ops of one call, on arrays that all have one shape and type. Each Python number becomes an input."""

    def __init__(self, like: Array) -> None:
        self.dtype = like.dtype
        self.inputs: list[Array] = []
        self._shape = like.shape
        self._lines: list[tuple[Op | None, tuple[Any, ...]]] = []  # an input has its shape in place of operands

    def symbol_for(self, array: Array) -> Symbol:
        if array.shape != self._shape or array.dtype != self.dtype:
            raise Untraceable("has arrays of several shapes or types")
        return Symbol(self, self._add_input(array, _MATRIX), array.shape)

    def record(self, op: Op, operands: Sequence[Any]) -> Symbol:
        if not op.elementwise:
            return self._record_reduction(op, *operands)
        shape = max(operand.shape for operand in operands if type(operand) is Symbol)
        slots = tuple([self._slot_of(operand) for operand in operands])
        return Symbol(self, self._add(op, slots), shape)

    def key(self, outputs: list[Symbol]) -> Hashable:
        """Equal for calls that one loop can serve."""
        return self.dtype, *self._lines, *[output.slot for output in outputs]

    def trace(self, outputs: list[Symbol]) -> Trace:
        """A step with no state and no x, so it has no loop over time."""
        lines = []
        for op, operands in self._lines:
            if op is None:
                lines.append(Line(None, (), operands, self.dtype))
            else:  # `Program` infers the shape
                lines.append(Line(op, operands, (), self.dtype))
        slots = [output.slot for output in outputs]
        return Trace(lines, x_count=0, new_state=[], y=slots, layout=None, key=self.key(outputs))

    def _record_reduction(self, op: Op, x: Symbol, axes: Any) -> Symbol:
        if op not in REDUCTIONS or axes != (len(x.shape) - 1,):
            raise Untraceable("mixes its rows")
        return Symbol(self, self._add(op, (x.slot, (1,))), (*x.shape[:-1], 1))

    def _slot_of(self, operand: Any) -> Slot:
        if type(operand) is Symbol:
            return operand.slot
        if type(operand) not in (int, float):
            raise Untraceable(f"passes a {type(operand).__name__} to an op")
        return self._add_input(np.array(operand, self.dtype), _NUMBER)

    def _add_input(self, array: Array, shape: Shape) -> Slot:
        self.inputs.append(array)
        return self._add(None, shape)

    def _add(self, op: Op | None, operands: tuple[Any, ...]) -> Slot:
        self._lines.append((op, operands))
        return Slot(len(self._lines) - 1)
