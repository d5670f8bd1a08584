"""Stage 5: write a pass as a Python function of straight-line NumPy. The C back end replaces only its loop.

In the generated code, `v7` is the value with number 7, as a stack of all steps if it varies. In the loop, `v7_t` is
this step's part of that stack, or a buffer that every step reuses. `v7_slots` holds a loop-carried variable.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minigrad.engine import Array, ops
from minigrad.engine.support import kernels, threads
from minigrad.scan.compiler.derivative import TOTAL, Carry
from minigrad.scan.compiler.program import Value, is_batched_multiply, is_weight_product
from minigrad.scan.compiler.schedule import SMALL, Schedule, across_time

# The ops that can write into a buffer.
_UFUNCS = {
    ops.add: np.add,
    ops.subtract: np.subtract,
    ops.multiply: np.multiply,
    ops.divide: np.divide,
    ops.negate: np.negative,
    ops.tanh: np.tanh,
    ops.exp: np.exp,
    ops.log: np.log,
    ops.sqrt: np.sqrt,
    ops.sin: np.sin,
    ops.cos: np.cos,
    ops.abs_: np.absolute,
}


def prefers_outside(value: Value) -> bool:
    """Whether one call for all steps is faster than one call in each step."""
    if is_weight_product(value) or value.op is ops.take:
        return True
    return all(x.size <= SMALL for x in (value, *value.parents) if x.varies)


class Function:
    """Source text, and the objects that it names. Only names made here and integers get into the text."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"np": np, "each": _each, "cycle": itertools.cycle, "islice": itertools.islice}

    def refer(self, item: Any, name: str | None = None) -> str:
        """A global name for the item. The first item keeps a name, so a back end can override an op's function."""
        name = name or f"k{len(self.names)}"
        self.names.setdefault(name, item)
        return name

    def spell(self, operand: Any) -> str:
        """An expression for the operand."""
        if isinstance(operand, Value):
            return operand.name
        if isinstance(operand, np.dtype):
            return self.refer(operand, operand.name)
        if isinstance(operand, tuple):
            operand = tuple(operand)  # a subclass, such as Size, has another repr
        return repr(operand) if _is_literal(operand) else self.refer(operand)

    def call(self, value: Value, operands: Iterable[Any], spell: Callable[[Any], str]) -> str:
        """An expression that calls the value's op."""
        assert value.op is not None
        function = self.refer(value.op.forward, f"op_{value.op.name}")
        arguments = ", ".join(map(spell, operands))
        return f"{function}({arguments})"

    def new_array(self, value: Value, *leading: str, fill: str = "empty") -> str:
        """An expression that allocates an array like the value, with more leading axes."""
        shape = "".join(f"{size}, " for size in (*leading, *value.shape))
        return f"np.{fill}(({shape}), {self.spell(value.dtype)})"

    def assign(self, target: str, expression: str) -> None:
        self.lines.append(f"{target} = {expression}")


def write_pass(schedule: Schedule, write_loop: Callable[[Function, Schedule], None]) -> tuple[Callable[..., Any], str]:
    """A function that takes the number of steps and the given values and returns the results, and its source."""
    code = Function()
    last_users = _last_users(schedule)
    for value in schedule.before:
        _write_outside(code, value, last_users)
    _write_allocations(code, schedule)
    if schedule.body:
        write_loop(code, schedule)
    for carry in schedule.carries:
        _write_carry_results(code, schedule, carry)
    for value in schedule.after:
        _write_outside(code, value, last_users)
    results = ", ".join(value.name for value in schedule.results)
    code.lines.append(f"return [{results}]")

    name = "backward" if schedule.backwards else "forward"
    parameters = ["steps"] + [value.name for value in schedule.given]
    header = f"def {name}({', '.join(parameters)}):"
    source = "\n    ".join([header, *code.lines]) + "\n"
    exec(compile(source, f"<scan {name}>", "exec"), code.names)
    function = code.names[name]
    if not schedule.backwards:  # during a backward pass, the engine has already turned NumPy's warnings off
        function = np.errstate(all="ignore")(function)
    return function, source


def slots_of(carry: Carry) -> str:
    """The name of a carry's array. The nth step to run reads slot n and writes slot n + 1, modulo their number."""
    return f"{carry.old.name}_slots"


def _running_order(schedule: Schedule) -> str:
    return "[::-1]" if schedule.backwards else ""


def _last_users(schedule: Schedule) -> dict[Value, Value]:
    """Liveness: for each value, the value after which it is dead. One that must stay alive has no entry."""
    last_users = {}
    for value in schedule.before + schedule.body + schedule.after:
        for parent in value.parents:
            last_users[parent] = value
    for result in schedule.results:
        last_users.pop(result, None)
    for carry in schedule.carries:
        last_users.pop(carry.first, None)
    return last_users


def _write_outside(code: Function, value: Value, last_users: dict[Value, Value]) -> None:
    operands = across_time(value) if value.varies else value.operands
    assert operands is not None
    code.assign(value.name, code.call(value, operands, code.spell))
    for parent in dict.fromkeys(value.parents):
        if last_users.get(parent) is value:
            code.lines.append(f"del {parent.name}")


def _write_allocations(code: Function, schedule: Schedule) -> None:
    for carry in schedule.carries:
        slots = slots_of(carry)
        count = "steps + 1" if carry in schedule.histories else "2"
        code.assign(slots, code.new_array(carry.old, count) + _running_order(schedule))
        code.assign(f"{slots}[0]", carry.first.name)
    for value in schedule.stacked:
        code.assign(value.name, code.new_array(value, "steps") if value.varies else code.new_array(value))
    for value in schedule.totals:
        code.assign(value.name, code.new_array(value, fill="zeros"))


def _write_carry_results(code: Function, schedule: Schedule, carry: Carry) -> None:
    slots = slots_of(carry)
    code.assign(carry.last.name, f"{slots}[steps % len({slots}), ...].copy()")
    if carry in schedule.histories:
        order = _running_order(schedule)
        code.assign(f"{carry.old.name}, {carry.new.name}", f"{slots}[:-1]{order}, {slots}[1:]{order}")


def write_loop(code: Function, schedule: Schedule) -> None:
    """Write the loop in Python."""
    iterators = _loop_variables(schedule)
    body = []
    buffers = set()
    for value in schedule.body:
        if value.op is TOTAL:
            body.append(f"{value.name} += {_at_step(code, value.operands[0])}")
            continue

        target = f"{value.name}_t"
        in_place = _in_place(code, value, target)
        if in_place:
            body += in_place
            if target not in iterators:
                code.assign(target, code.new_array(value))
                buffers.add(value)
            continue

        call = code.call(value, value.operands, lambda operand: _at_step(code, operand))
        if target in iterators:
            body.append(f"{target}[...] = {call}")
        elif value.op is ops.index and value.operands[0] in buffers:
            code.assign(target, call)  # a view of a buffer is loop-invariant
        else:
            body.append(f"{target} = {call}")

    variables = ", ".join(iterators)
    sequences = ", ".join(iterators.values())
    code.lines.append(f"for _, {variables} in zip(range(steps), {sequences}):")
    code.lines += [f"    {line}" for line in body]


def _loop_variables(schedule: Schedule) -> dict[str, str]:
    """The variables of the `for` statement, each with the iterator that gives its views."""
    iterators = {}
    for value in schedule.reads + schedule.stacked:
        if value.varies:
            iterators[f"{value.name}_t"] = f"each({value.name}{_running_order(schedule)})"
    for carry in schedule.carries:
        slots = f"each({slots_of(carry)})"
        if carry not in schedule.histories:
            slots = f"cycle({slots})"
        iterators[f"{carry.old.name}_t"] = slots
        iterators[f"{carry.new.name}_t"] = f"islice({slots}, 1, None)"
    return iterators


def _at_step(code: Function, operand: Any) -> str:
    """An expression for the operand inside the loop."""
    if isinstance(operand, Value) and operand.varies:
        return f"{operand.name}_t"
    return code.spell(operand)


def _in_place(code: Function, value: Value, target: str) -> list[str]:
    """Lines that compute the value into `target` without allocating. There are none if its op cannot do that."""
    if value.dtype.kind != "f" or any(x.dtype != value.dtype for x in value.parents):
        return []

    def spell(operand: Any) -> str:
        if isinstance(operand, Value):
            return _at_step(code, operand)
        return code.refer(np.array(operand, value.dtype))  # a ufunc is faster with a 0-d array than with a number

    def ufunc(function: Callable[..., Any], *operands: str) -> str:
        name = code.refer(function, function.__name__)
        return f"{name}({', '.join(operands)}, {target})"

    factors = _large_outer_product(value)
    if factors:
        return [ufunc(_outer, *map(spell, factors))]
    if value.op in _UFUNCS:
        return [ufunc(_UFUNCS[value.op], *map(spell, value.operands))]
    if value.op is ops.sigmoid:
        return [
            ufunc(np.negative, spell(value.operands[0])),
            ufunc(np.exp, target),
            ufunc(np.add, target, spell(1)),
            ufunc(np.reciprocal, target),
        ]
    if value.op is ops.concat:
        axis = value.operands[0]
        parts = ", ".join(map(spell, value.parents))
        return [f"np.concatenate([{parts}], {axis:d}, {target})"]
    if is_weight_product(value) and value.ndim <= 2:
        x, weight = value.operands
        contiguous = f"{value.name}_weight"
        code.assign(contiguous, f"np.ascontiguousarray({weight.name})")
        if x.size * weight.shape[-1] < kernels.WORK_FOR_BLAS_THREADS:
            return [f"{spell(x)}.dot({contiguous}, {target})"]
        within_limits = code.refer(threads.within_limits, "within_limits")
        return [f"{within_limits}({spell(x)}.dot, {contiguous}, {target})"]
    return []


def _large_outer_product(value: Value) -> tuple[Value, Value] | None:
    """The column and the row, if the value is a large batch of `column ⊙ row`."""
    if not is_batched_multiply(value) or value.size <= SMALL:
        return None
    column, row = sorted(value.parents, key=lambda factor: factor.shape[-1:])
    is_column = column.ndim > 1 and column.shape[-1] == 1
    is_row = row.ndim > 1 and row.shape[-2] == 1
    return (column, row) if is_column and is_row else None


def _is_literal(item: Any) -> bool:
    """Whether the item is made of integers, None and `...` alone, so that its repr is safe to put in the source."""
    if type(item) is slice:
        item = item.start, item.stop, item.step
    if type(item) is tuple:
        return all(map(_is_literal, item))
    return type(item) is int or item is None or item is ...


# The generated code calls these two.


def _outer(column: Array, row: Array, out: Array) -> None:
    """Broadcasting is slow along short rows. NumPy calls BLAS only for an inner size of 2 or more, so pad with 0."""
    columns = np.concatenate([column, np.zeros_like(column)], -1)
    rows = np.concatenate([row, np.zeros_like(row)], -2)
    np.matmul(columns, rows, out)


def _each(xs: Array) -> Iterable[Array]:
    """An array for each step of a stack."""
    if xs.ndim > 1 and xs.strides[0]:
        return xs
    # Iterating a vector gives scalars, not views. A broadcast stack, such as a sum's gradient, is copied for BLAS.
    return (np.asarray(xs[t, ...], order="C") for t in range(len(xs)))
