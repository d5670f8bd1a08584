"""Stage 2: the step as a graph of symbolic values. This is the intermediate representation of the later stages."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import DType
from minigrad.engine import Array, Op, Shape, ops, reachable
from minigrad.scan.compiler.trace import Line, Slot, Trace

ZEROS = Op("zeros", "0", np.zeros)


class Source(IntEnum):
    """What a value depends on. An op's result has the highest source among its operands."""

    FIXED = 0  # loop-invariant
    INPUT = 1  # it depends on x or on a random draw, but not on the state
    STATE = 2  # it has a loop-carried dependence


@dataclass(eq=False)
class Value:
    """An array at one step. A value with no op is an input. Its number is higher than those of its operands."""

    number: int
    op: Op | None
    operands: tuple[Any, ...]
    shape: Shape
    size: int
    dtype: DType
    source: Source

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def varies(self) -> bool:
        return self.source != Source.FIXED

    @property
    def parents(self) -> list["Value"]:
        return [operand for operand in self.operands if isinstance(operand, Value)]

    @property
    def name(self) -> str:
        return f"v{self.number}"

    def example(self) -> Array:
        return np.zeros(self.shape, self.dtype)


Rewrite = Callable[..., Value | None]  # see rewrites.py


class Program:
    """All the values of a step and of its derivative."""

    def __init__(self, trace: Trace, rewrites: Mapping[Op, Rewrite]) -> None:
        self._rewrites = rewrites
        self._numbers = itertools.count(1)
        self._known: dict[tuple[Any, ...], Value] = {}

        self.inputs: list[Value] = []
        values: list[Value] = []
        for line in trace.lines:
            if line.op is None:
                value = self.like(line, _source_of_input(trace, line, len(self.inputs)))
                self.inputs.append(value)
            else:
                operands = [values[x] if type(x) is Slot else x for x in line.operands]
                value = self.apply(line.op, *operands)
            values.append(value)

        self.state = self.inputs[: len(trace.new_state)]
        self.new_state = [values[slot] for slot in trace.new_state]
        self.y = [values[slot] for slot in trace.y]
        self.outputs = self.new_state + self.y

    def like(self, model: Any, source: Source, op: Op | None = None, *operands: Any) -> Value:
        """A new value with the shape and type of the model, which is a value, a line, a node or an array."""
        size = math.prod(model.shape)
        return Value(next(self._numbers), op, operands, model.shape, size, model.dtype, source)

    def apply(self, op: Op, *operands: Any) -> Value:
        """The op's result, simplified. Equal calls give the same value: common subexpression elimination."""
        key = (op, *[x if isinstance(x, Value) else repr(x) for x in operands])
        if key not in self._known:
            value = self._result_of(op, operands)
            if op in self._rewrites:
                value = self._rewrites[op](self, value, *operands) or value
            self._known[key] = value
        return self._known[key]

    def transposed(self, matrix: Value) -> Value:
        return self.apply(ops.permute, matrix, (1, 0))

    def _result_of(self, op: Op, operands: tuple[Any, ...]) -> Value:
        """Run the op on zeros, to infer the shape and the type."""
        examples = []
        source = Source.FIXED
        for operand in operands:
            if isinstance(operand, Value):
                source = max(source, operand.source)
                operand = operand.example()
            examples.append(operand)
        with np.errstate(all="ignore"):
            result = np.asarray(op.forward(*examples))
        return self.like(result, source, op, *operands)


def _source_of_input(trace: Trace, line: Line, position: int) -> Source:
    state_count = len(trace.new_state)
    if position < state_count:
        return Source.STATE
    if position < state_count + trace.x_count or line.is_drawn:
        return Source.INPUT
    return Source.FIXED


def in_order(values: Iterable[Value]) -> list[Value]:
    """The values in topological order."""
    return sorted(values, key=lambda value: value.number)


def parents_of(values: Iterable[Value]) -> set[Value]:
    parents = set()
    for value in values:
        parents.update(value.parents)
    return parents


def ancestry(roots: Iterable[Value], expands: Callable[[Value], bool] = lambda value: True) -> list[Value]:
    """The roots and their ancestors, in topological order. The walk stops at a value for which `expands` is false."""
    return in_order(reachable(roots, lambda value: value.parents if expands(value) else ()))


def is_weight_product(value: Value) -> bool:
    """Whether the value is `a @ W`, for a loop-invariant matrix W."""
    if value.op is not ops.matmul:
        return False
    weight = value.operands[1]
    return not weight.varies and weight.ndim == 2


def is_batched_multiply(value: Value) -> bool:
    """Whether the value is a batch of matrices `a ⊙ b`, where a and b have the same type, and BLAS has that type."""
    if value.op is not ops.multiply or value.ndim <= 2 or len(value.parents) != 2:
        return False
    a, b = value.parents
    return a.dtype == b.dtype and a.dtype in (np.float32, np.float64)


class Piece(NamedTuple):
    """A part of a concatenation, and where it starts along the axis."""

    start: int
    part: Value


def pieces(concat: Value) -> list[Piece]:
    axis = concat.operands[0]
    found = []
    start = 0
    for part in concat.parents:
        found.append(Piece(start, part))
        start += part.shape[axis]
    return found


class SlicedRange(NamedTuple):
    axis: int
    start: int
    stop: int


def sliced_range(key: tuple[Any, ...], shape: Shape) -> SlicedRange | None:
    """What an index takes, if that is one contiguous range of one axis."""
    items = list(key)
    if ... in items:
        position = items.index(...)
        axes_left_out = len(shape) - len(items) + 1
        items[position : position + 1] = [slice(None)] * axes_left_out
    if not all(isinstance(item, slice) for item in items):
        return None

    found = None
    for axis, item in enumerate(items):
        whole = range(shape[axis])
        taken = whole[item]
        if taken == whole:
            continue
        if found is not None or taken.step != 1:
            return None
        found = SlicedRange(axis, taken.start, taken.stop)
    return found
