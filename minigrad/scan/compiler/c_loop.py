"""Stage 5 for the C back end: write a pass's loop in C.

A step runs in phases. Each phase does its matrix products and reductions, and then one fused loop of elementwise ops
for each width. A fused loop keeps its intermediate values in variables, and stores only those that are needed later.

In the generated code, `a1` is an argument, `b1` a working buffer, `p1` a pointer into an argument at this step,
`n1` a number and `e1` an element. `r` is the row, `j` the column, `t` the step, and `done` counts the finished steps.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from minigrad.engine import ops
from minigrad.scan.compiler import toolchain
from minigrad.scan.compiler.c_code import ELEMENTWISE, REDUCTIONS, Rows, Width
from minigrad.scan.compiler.derivative import SUM_OF_PRODUCTS, TOTAL, Carry
from minigrad.scan.compiler.numpy_code import Function, slots_of
from minigrad.scan.compiler.program import Value, is_weight_product, pieces, sliced_range
from minigrad.scan.compiler.schedule import Schedule

_EACH_ROW = "for (intp r = 0; r < rows; r++)"
_BLOCK = 1024  # columns. A long row is summed in blocks, so that its rounding error stays small.


class _Place(NamedTuple):
    """Where a value is in memory at this step."""

    pointer: str  # to this thread's first row
    stride: str  # the distance between rows

    def at(self, column: str) -> str:
        return f"{self.pointer}[r * {self.stride} + {column}]"


class _Store(NamedTuple):
    """The statement `target operator value;` in a fused loop."""

    target: str
    operator: str
    value: Value


class _FusedLoop:
    """The body of one loop over the columns."""

    def __init__(self, phase: int) -> None:
        self.phase = phase
        self.declarations: list[str] = []
        self.variables: dict[tuple[Value, str], str] = {}  # by value and column

    def declare(self, value: Value, column: str, formula: str) -> str:
        name = f"e{len(self.variables)}"
        self.variables[value, column] = name
        self.declarations.append(f"real {name} = {formula};")
        return name


class CLoop:
    """The C source of a loop, and the Python code that calls it."""

    def __init__(self, schedule: Schedule, rows: Rows) -> None:
        rows.check(schedule)
        self._schedule = schedule
        self._rows = rows
        self._arguments: list[str] = []  # Python expressions
        self._numbers: list[float] = []  # passed at run time, so that a new number needs no new code
        self._buffer_sizes: list[str] = []
        self._setup: list[str] = []  # the lines before the loop over time
        self._step: list[str] = []  # the lines inside it

        self._places: dict[Value, _Place] = {}
        self._phases: dict[Value, int] = defaultdict(int)  # the first phase that can use a value
        self._in_memory = dict.fromkeys(schedule.reads, 0)  # the first phase that can load it from its place
        self._stores: dict[tuple[int, Width], list[_Store]] = defaultdict(list)  # by phase and width

        self._place_arrays()
        for carry in schedule.carries:
            self._place_carry(carry)
        for value in schedule.body:
            self._assign_phase(value)
        last_phase = max(self._phases.values(), default=0)
        for phase in range(last_phase + 1):
            self._write_phase(phase)
        self.source = self._assemble()

    def compile(self) -> Callable[..., None]:
        """The loop. Its arrays are those that it reads, those that it writes, and its numbers if it has any."""
        multiplies = any(map(is_weight_product, self._schedule.body))
        return toolchain.load_loop(self.source, self._rows.dtype, len(self._arguments), multiplies)

    def write_call(self, code: Function, schedule: Schedule) -> None:
        """Compile the loop, and write its call into the Python function."""
        loop = code.refer(partial(toolchain.share_rows, self.compile()), "c_loop")
        if toolchain.rivals_blas() and any(value.op is SUM_OF_PRODUCTS for value in schedule.after):
            product = toolchain.load_transposed_product(self._rows.dtype)
            code.names["op_sum_of_products"] = partial(SUM_OF_PRODUCTS.forward, product=product)

        rows = self._rows.count
        weights = [value.operands[1] for value in schedule.body if is_weight_product(value)]
        work_per_step = rows * sum(weight.size for weight in weights)
        code.refer(np.array(self._numbers, self._rows.dtype), "numbers")
        arrays = ", ".join(self._arguments)
        width = 0  # only the loop of a formula reads it
        code.lines.append(f"{loop}({rows}, steps * {work_per_step}, steps, {rows}, {width}, {arrays})")

    # Where each value is stored

    def _place_arrays(self) -> None:
        schedule = self._schedule
        read_by_rows = set()
        for value in schedule.body:
            if is_weight_product(value):
                read_by_rows.add(value.operands[0])  # `_write_product` packs the weight
            else:
                read_by_rows.update(value.parents)

        for value in schedule.reads:
            if value in read_by_rows:
                self._place_array(value, f"np.ascontiguousarray({value.name}, np.{value.dtype.type.__name__})")
        for value in schedule.stacked + schedule.totals:
            self._place_array(value, value.name)

    def _place_array(self, value: Value, expression: str) -> None:
        argument = self._new_argument(expression)
        slot = "t" if value.varies else None
        self._places[value] = self._point_into(argument, value, slot)

    def _place_carry(self, carry: Carry) -> None:
        argument = self._new_argument(slots_of(carry))
        # In a backward pass the slots are a reversed view, whose data pointer is at the last slot in memory.
        sign = "-" if self._schedule.backwards else ""
        modulo = "" if carry in self._schedule.histories else " % 2"
        self._places[carry.old] = self._point_into(argument, carry.old, f"{sign}(done{modulo})")
        self._places[carry.new] = self._point_into(argument, carry.old, f"{sign}((done + 1){modulo})")
        self._in_memory[carry.old] = 0

    def _point_into(self, argument: str, value: Value, slot: str | None) -> _Place:
        """Declare a pointer into a contiguous array. `slot` is the index along its time axis, if it has one."""
        c_type = "unsigned char" if value.dtype == bool else "real"
        width = self._rows.width_of(value)
        if self._rows.has_rows(value):
            first_row = f"({slot or 0}) * batch + first"
            stride = width
        else:  # one row, which is broadcast
            first_row = slot or "0"
            stride = 0
        pointer = f"p{len(self._step)}"
        self._step.append(f"{c_type} *{pointer} = ({c_type} *){argument}->data + ({first_row}) * {width};")
        return _Place(pointer, str(stride))

    def _place_of(self, value: Value) -> _Place:
        """The value's place. It gets a working buffer if it has no place yet."""
        if value not in self._places:
            self._place_in_buffer(value, stride=str(self._rows.width_of(value)))
        return self._places[value]

    def _place_in_buffer(self, value: Value, stride: str) -> None:
        buffer = self._new_buffer(f"rows * {stride}")
        self._places[value] = _Place(buffer, stride)

    def _new_argument(self, expression: str) -> str:
        self._arguments.append(expression)
        return f"a{len(self._arguments)}"

    def _new_buffer(self, size: str) -> str:
        self._buffer_sizes.append(f"PADDED({size})")
        return f"b{len(self._buffer_sizes) - 1}"

    # In which phase each value is computed

    def _assign_phase(self, value: Value) -> None:
        operands_phase = max(self._phases[parent] for parent in value.parents)
        if value.op is TOTAL:
            self._store(value.operands[0], self._places[value], operator="+=")
        elif value.op is ops.concat:
            place = self._place_of(value)
            for start, part in pieces(value):
                self._store(part, place, column=f"j + {start}")
            self._set_in_memory(value, operands_phase + 1)
        elif value.op in REDUCTIONS:
            self._place_of(value)
            self._set_in_memory(value, operands_phase + 1)
        elif value.op is ops.matmul:
            self._assign_product(value)
        else:
            self._phases[value] = operands_phase
            if self._is_broadcast(value):
                self._materialise(value)
                self._phases[value] = self._in_memory[value]
            elif value in self._places:
                self._materialise(value)

    def _is_broadcast(self, value: Value) -> bool:
        """Whether a wider value reads this one number of each row. Then it is computed once for the row."""
        if self._rows.width_of(value) != 1:
            return False
        users = [user for user in self._schedule.body if value in user.parents]
        return any(self._rows.width_of(user) != 1 for user in users)

    def _assign_product(self, value: Value) -> None:
        """A product reads its operand from memory, and writes whole panels into a padded buffer."""
        operand = value.operands[0]
        self._materialise(operand)
        self._set_in_memory(value, self._in_memory[operand])
        destination = self._places.get(value)
        self._place_in_buffer(value, stride=f"PADDED({self._rows.width_of(value)})")
        if destination is not None:
            self._store(value, destination)

    def _set_in_memory(self, value: Value, phase: int) -> None:
        """For a value that no fused loop can compute, and that must be loaded."""
        self._phases[value] = phase
        self._in_memory[value] = phase

    def _materialise(self, value: Value) -> None:
        if value not in self._in_memory:
            self._store(value, self._place_of(value))
            self._in_memory[value] = self._phases[value] + 1

    def _store(self, value: Value, place: _Place, column: str = "j", operator: str = "=") -> None:
        stores = self._stores[self._phases[value], self._rows.width_of(value)]
        stores.append(_Store(place.at(column), operator, value))

    # The source text

    def _write_phase(self, phase: int) -> None:
        for value in self._schedule.body:
            if self._phases[value] != phase:
                continue
            if value.op is ops.matmul:
                self._write_product(value)
            elif value.op in REDUCTIONS:
                self._write_reduction(value, phase)
        for (store_phase, width), stores in self._stores.items():
            if store_phase == phase:
                self._write_fused_loop(stores, width, phase)

    def _write_product(self, value: Value) -> None:
        operand, weight = value.operands
        depth, width = weight.shape
        packed = self._new_buffer(f"(intp){depth} * PADDED({width})")
        argument = self._new_argument(weight.name)
        self._setup.append(f"pack({packed}, {argument}, {depth}, {width});")
        out = self._places[value]
        left = self._places[operand]
        self._step.append(f"product({out.pointer}, {left.pointer}, {left.stride}, {packed}, rows, {depth}, {width});")

    def _write_reduction(self, value: Value, phase: int) -> None:
        assert value.op is not None
        reduction = REDUCTIONS[value.op]
        operand = value.operands[0]
        loop = _FusedLoop(phase - 1)
        term = self._element(operand, "j", loop)
        body = [*loop.declarations, reduction.step.format(term)]
        width = self._rows.width_of(operand)
        columns = _each_column("stop", body, start="start", clause=f" {reduction.clause}")
        one_block = [
            f"intp stop = start + {_BLOCK} < {width} ? start + {_BLOCK} : {width};",
            "double part;",
            *_block("/* with variables of its own */", [reduction.start, *columns, f"part = {reduction.result};"]),
            reduction.step.format("part"),
        ]
        lines = [
            reduction.start,
            *_block(f"for (intp start = 0; start < {width}; start += {_BLOCK})", one_block),
            f"{self._places[value].at('0')} = {reduction.result};",
        ]
        self._step += _block(_EACH_ROW, lines)

    def _write_fused_loop(self, stores: list[_Store], width: Width, phase: int) -> None:
        loop = _FusedLoop(phase)
        statements = []
        for store in stores:
            element = self._element(store.value, "j", loop)
            statements.append(f"{store.target} {store.operator} {element};")
        self._step += _block(_EACH_ROW, _each_column(width, loop.declarations + statements))

    def _element(self, value: Value, column: str, loop: _FusedLoop) -> str:
        """A variable that holds one element of the value. It is loaded if it is in memory, and otherwise computed."""
        if self._rows.width_of(value) == 1:  # broadcast
            column = "0"
        if (value, column) in loop.variables:
            return loop.variables[value, column]
        if self._in_memory.get(value, math.inf) <= loop.phase:
            return loop.declare(value, column, self._places[value].at(column))
        if value.op is ops.index:
            whole, key = value.operands
            taken = sliced_range(key, whole.shape)
            assert taken is not None
            return self._element(whole, f"{column} + {taken.start}", loop)
        assert value.op is not None
        operands = [self._operand(operand, column, loop) for operand in value.operands]
        return loop.declare(value, column, ELEMENTWISE[value.op].format(*operands))

    def _operand(self, operand: object, column: str, loop: _FusedLoop) -> str:
        if isinstance(operand, Value):
            return self._element(operand, column, loop)
        if not isinstance(operand, int | float):
            return ""  # the type of a cast or the shape of an expand, which no formula uses
        self._numbers.append(operand)
        return f"n{len(self._numbers) - 1}"

    def _assemble(self) -> str:
        # All the working buffers are in one allocation, one after another.
        total_size = " + ".join([*self._buffer_sizes, "PANEL"])
        body = [
            f"char *memory = allocate({total_size});",
            "if (!memory) return 1;",
            "real *b0 = aligned(memory);",
        ]
        for i, size in enumerate(self._buffer_sizes[:-1]):
            body.append(f"real *b{i + 1} = b{i} + {size};")
        if self._numbers:
            numbers = self._new_argument("numbers")
            body += [f"const real n{i} = ((real *){numbers}->data)[{i}];" for i in range(len(self._numbers))]
        body += self._setup

        time = "intp t = steps - 1 - done;" if self._schedule.backwards else "intp t = done;"
        body += _block("for (intp done = 0; done < steps; done++)", [time, *self._step])
        body += ["free(memory);", "return 0;"]

        parameters = ["intp first", "intp rows", "intp steps", "intp batch", "intp width"]
        for i in range(len(self._arguments)):
            parameters.append(f"const array *a{i + 1}")
        header = f"EXPORT int loop({', '.join(parameters)})"
        return "\n".join(_block(header, body)) + "\n"


def _block(header: str, lines: list[str]) -> list[str]:
    indented = [f"    {line}" for line in lines]
    return [header + " {", *indented, "}"]


def _each_column(width: Width, lines: list[str], start: str = "0", clause: str = "") -> list[str]:
    """A loop that the C compiler vectorises."""
    loop = _block(f"for (intp j = {start}; j < {width}; j++)", lines)
    return [f"#pragma omp simd{clause}", *loop]
