"""Stage 5 for the C back end: write a pass's loop in C.

Every value in the loop is a matrix with a row for each item of the batch, and rows never mix. So the code holds no
batch size or length, and threads can share out the rows. Elementwise ops are fused between the products.
"""

import math
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from minigrad.engine import ops
from minigrad.scan.compiler import toolchain
from minigrad.scan.compiler.derivative import COPY, SUM_OF_PRODUCTS, TOTAL
from minigrad.scan.compiler.numpy_code import Function
from minigrad.scan.compiler.program import Program, Value, pieces, sliced_range
from minigrad.scan.compiler.schedule import Schedule, is_weight_product
from minigrad.scan.compiler.toolchain import CompilerError
from minigrad.scan.compiler.trace import DETACH

# In an expression, a boolean is the real number 0 or 1.
_FORMULAS = {
    ops.add: "{} + {}", ops.subtract: "{} - {}", ops.multiply: "{} * {}", ops.divide: "{} / {}", ops.negate: "-{}",
    ops.tanh: "tanh_of({})", ops.sigmoid: "sigmoid_of({})", ops.exp: "exp_of({})", ops.softplus: "softplus_of({})",
    ops.relu: "max_of({}, 0)", ops.maximum: "max_of({}, {})", ops.minimum: "min_of({}, {})",
    ops.power: "LIBM(pow, {}, {})", ops.log: "LIBM(log, {})", ops.sqrt: "LIBM(sqrt, {})", ops.sin: "LIBM(sin, {})",
    ops.cos: "LIBM(cos, {})", ops.abs_: "LIBM(fabs, {})", ops.where: "{} != 0 ? {} : {}",
    ops.expm1: "LIBM(expm1, {})", ops.log1p: "LIBM(log1p, {})", ops.log2: "LIBM(log2, {})", ops.sinh: "LIBM(sinh, {})",
    ops.cosh: "LIBM(cosh, {})", ops.clamp_min: "max_of({}, {})", ops.clamp_max: "min_of({}, {})",
    ops.cast: "{}", ops.expand: "{}", COPY: "{}", DETACH: "{}",
}  # fmt: skip
_TESTS = {
    ops.less: "{} < {} ? 1 : 0", ops.less_equal: "{} <= {} ? 1 : 0", ops.equal: "{} == {} ? 1 : 0",
    ops.and_: "{} * {}", ops.or_: "max_of({}, {})", ops.invert: "1 - {}",
}  # fmt: skip
_SMALL_WEIGHT = 4096
_MOST_OPS = 300  # a longer loop would keep the compiler too long


class Rows:
    """Which values C can compute: those with the state's floating type and leading axes."""

    def __init__(self, program: Program) -> None:
        model = [*program.state, *program.y, *program.inputs][0]
        self.leading, self.dtype = model.shape[:-1], model.dtype
        self.count = math.prod(self.leading)

    def prefers_outside(self, value: Value) -> bool:
        if is_weight_product(value) and self._can_compute(value):
            # A few rows at a step do not repay reading a large weight.
            is_worth_it = self.count >= 8 or math.prod(value.operands[1].shape) <= _SMALL_WEIGHT
            return not (is_worth_it and toolchain.rivals_blas())
        return not self._can_compute(value)

    def check(self, plan: Schedule) -> None:
        """Raise if C cannot run this loop."""
        if self.dtype not in (np.float32, np.float64):
            raise CompilerError(f"the C back end has no {self.dtype}")
        if len(plan.body) > _MOST_OPS:
            raise CompilerError(f"the step or its derivative has more than {_MOST_OPS} ops")
        if not all(self.has_rows(carry.old) and carry.old.dtype == self.dtype for carry in plan.carries):
            raise CompilerError("the parts of the state differ in type or in batch shape")
        for v in plan.body:
            if v.op is not None and not self._can_compute(v):
                raise CompilerError(f"the C back end has no {v.op.name} of shapes {[x.shape for x in v.parents]}")

    def has_rows(self, value: Value) -> bool:
        return value.shape[:-1] == self.leading

    def _can_compute(self, value: Value) -> bool:
        op, last = value.op, len(value.shape) - 1
        if not self.has_rows(value) or value.dtype != (bool if op in _TESTS else self.dtype):
            return False
        if is_weight_product(value):
            return all(x.dtype == self.dtype for x in value.parents)
        for x in value.parents:
            if x.dtype not in (self.dtype, bool) or not (self.has_rows(x) or math.prod(x.shape[:-1]) == 1):
                return False
        if op is ops.index:
            where = sliced_range(value.operands[1], value.operands[0].shape)
            return where is not None and where[0] == last
        if op is ops.concat or op is ops.sum_:
            return bool(value.operands[0] == last if op is ops.concat else value.operands[1] == (last,))
        return op in _FORMULAS or op in _TESTS or op is TOTAL


def _width(value: Value) -> int:
    return value.shape[-1] if value.shape else 1


class _Place(NamedTuple):
    """Where a value lies at this step: a pointer to the thread's first row, and the distance between rows."""

    pointer: str
    stride: str

    def at(self, column: str) -> str:
        return f"{self.pointer}[r * {self.stride} + {column}]"


_Lines = dict[tuple[Value, str], str]  # the variables of one fused loop, by value and column


class Loop:
    """The C source of a loop, and how to call it."""

    def __init__(self, plan: Schedule, rows: Rows) -> None:
        rows.check(plan)
        self._plan, self._rows = plan, rows
        self._arguments: list[str] = []  # in Python
        self._numbers: list[float] = []  # passed at run time, so that a new number needs no new code
        self._sizes: list[str] = []  # of the working buffers, which lie one after another
        self._setup: list[str] = []
        self._step: list[str] = []
        self._places: dict[Value, _Place] = {}
        # The first stage that can read a value from its place.
        self._ready = dict.fromkeys([*plan.reads, *(carry.old for carry in plan.carries)], 0)
        self._stages: dict[Value, int] = defaultdict(int)  # the first stage that can use it at all
        self._stores: dict[tuple[int, int], list[tuple[Value, str]]] = defaultdict(list)  # by stage and width
        self._place_arrays()
        for value in plan.body:
            self._assign(value)
        for stage in range(max(self._stages.values(), default=0) + 1):
            self._write_stage(stage)
        self.source = self._assemble()

    def write_call(self, code: Function, plan: Schedule) -> None:
        work = self._rows.count * sum(math.prod(v.operands[1].shape) for v in plan.body if is_weight_product(v))
        library = toolchain.Library(self.source, self._rows.dtype, len(self._arguments) + 1)
        loop = code.refer(partial(library.share, library.compiled.loop_job), "c_loop")
        if toolchain.rivals_blas():
            code.names["op_sum_of_products"] = partial(SUM_OF_PRODUCTS.forward, product=library.transposed_product)
        numbers, rows = code.refer(np.array(self._numbers, self._rows.dtype)), self._rows.count
        code.lines.append(f"{loop}({rows}, steps * {work}, steps, {rows}, {', '.join([numbers, *self._arguments])})")

    # Where each value lives

    def _argument(self, expression: str) -> str:
        self._arguments.append(expression)
        return f"a{len(self._arguments)}"

    def _array(self, value: Value, argument: str, slot: str | None) -> _Place:
        """A place in a contiguous array: in one of its slots, if it has them."""
        kind, width = "unsigned char" if value.dtype == bool else "real", _width(value)
        pointer, has_rows = f"p{len(self._step)}", self._rows.has_rows(value)
        start = f"({slot or 0}) * batch + first" if has_rows else slot or "0"
        self._step.append(f"{kind} *{pointer} = ({kind} *){argument}->data + ({start}) * {width};")
        return _Place(pointer, str(width if has_rows else 0))

    def _buffer(self, size: str) -> str:
        self._sizes.append(f"PADDED({size})")
        return f"b{len(self._sizes) - 1}"

    def _place_arrays(self) -> None:
        plan = self._plan
        by_rows = {x for v in plan.body for x in (v.parents[:1] if is_weight_product(v) else v.parents)}
        for value in [*(x for x in plan.reads if x in by_rows), *plan.stacked, *plan.totals]:
            argument = self._argument(f"np.ascontiguousarray({value.name})" if value in plan.reads else value.name)
            self._places[value] = self._array(value, argument, "t" if value.varies else None)
        sign = "-" if plan.backwards else ""  # the slots are then a reversed view, which starts at the last in memory
        for carry in plan.carries:
            argument, wrap = self._argument(f"{carry.old.name}_slots"), "" if carry in plan.histories else " % 2"
            self._places[carry.old] = self._array(carry.old, argument, f"{sign}(done{wrap})")
            self._places[carry.new] = self._array(carry.old, argument, f"{sign}((done + 1){wrap})")

    # When each value is computed. A stage is its products and sums, and then one fused loop for each width.

    def _assign(self, value: Value) -> None:
        stage = max(self._stages[x] for x in value.parents)
        if value.op is TOTAL:
            self._store(value.operands[0], self._places[value], operator="+=")
        elif value.op is ops.concat:
            for start, part in pieces(value):
                self._store(part, self._own_place(value), f"j + {start}")
            self._stages[value] = self._ready[value] = stage + 1
        elif value.op is ops.sum_:
            self._own_place(value)
            self._stages[value] = self._ready[value] = stage + 1
        elif value.op is ops.matmul:
            self._materialise(value.operands[0])
            self._stages[value] = self._ready[value] = self._ready[value.operands[0]]
            final, stride = self._places.get(value), f"PADDED({_width(value)})"
            self._places[value] = _Place(self._buffer(f"rows * {stride}"), stride)
            if final:
                self._store(value, final)
        else:
            self._stages[value] = stage
            if value in self._places:
                self._materialise(value)

    def _own_place(self, value: Value) -> _Place:
        if value not in self._places:
            self._places[value] = _Place(self._buffer(f"rows * {_width(value)}"), str(_width(value)))
        return self._places[value]

    def _materialise(self, value: Value) -> None:
        if value not in self._ready:
            self._store(value, self._own_place(value))
            self._ready[value] = self._stages[value] + 1

    def _store(self, value: Value, place: _Place, column: str = "j", operator: str = "=") -> None:
        self._stores[self._stages[value], _width(value)].append((value, f"{place.at(column)} {operator}"))

    # The text

    def _write_stage(self, stage: int) -> None:
        for value in self._plan.body:
            if self._stages[value] == stage and value.op is ops.matmul:
                self._write_product(value, *value.operands)
            elif self._stages[value] == stage and value.op is ops.sum_:
                self._write_sum(value, value.operands[0], stage)
        for (at, width), stores in self._stores.items():
            if at == stage:
                lines: _Lines = {}
                writes = [f"{target} {self._element(value, 'j', stage, lines)};" for value, target in stores]
                self._step += _block(_EACH_ROW, _simd(width, [*lines.values(), *writes]))

    def _write_product(self, value: Value, operand: Value, weight: Value) -> None:
        depth, width = weight.shape
        packed, out, a = self._buffer(f"(intp){depth} * PADDED({width})"), self._places[value], self._places[operand]
        self._setup.append(f"pack({packed}, {self._argument(weight.name)}, {depth}, {width});")
        self._step.append(f"product({out.pointer}, {a.pointer}, {a.stride}, {packed}, rows, {depth}, {width});")

    def _write_sum(self, value: Value, operand: Value, stage: int) -> None:
        lines: _Lines = {}
        term = self._element(operand, "j", stage - 1, lines)
        loop = _simd(_width(operand), [*lines.values(), f"sum += {term};"], " reduction(+ : sum)")
        self._step += _block(_EACH_ROW, ["real sum = 0;", *loop, f"{self._places[value].at('0')} = sum;"])

    def _element(self, value: Value, column: str, stage: int, lines: _Lines) -> str:
        """A variable that holds one column of the value. What is not in memory yet is computed on the spot."""
        column = column if _width(value) > 1 else "0"  # broadcast
        if (value, column) not in lines:
            if self._ready.get(value, math.inf) <= stage:
                formula = self._places[value].at(column)
            elif value.op is ops.index:
                whole, key = value.operands
                where = sliced_range(key, whole.shape)
                assert where is not None
                return self._element(whole, f"{column} + {where[1]}", stage, lines)
            else:
                assert value.op is not None
                operands = [self._operand(x, column, stage, lines) for x in value.operands]
                formula = (_FORMULAS | _TESTS)[value.op].format(*operands)
            lines[value, column] = f"real e{len(lines)} = {formula};"
        return lines[value, column].split()[1]

    def _operand(self, operand: object, column: str, stage: int, lines: _Lines) -> str:
        if isinstance(operand, Value):
            return self._element(operand, column, stage, lines)
        if not isinstance(operand, int | float):
            return ""  # the type of a cast or the shape of an expand
        self._numbers.append(operand)
        return f"n{len(self._numbers) - 1}"

    def _assemble(self) -> str:
        parameters = "".join(f", const array *a{i}" for i in range(len(self._arguments) + 1))
        time = "intp t = steps - 1 - done;" if self._plan.backwards else "intp t = done;"
        body = [
            f"char *memory = allocate({' + '.join([*self._sizes, 'PANEL'])});",
            "if (!memory) return 1;",
            "real *b0 = aligned(memory);",
            *(f"real *b{i + 1} = b{i} + {size};" for i, size in enumerate(self._sizes[:-1])),
            *(f"const real n{i} = ((real *)a0->data)[{i}];" for i in range(len(self._numbers))),
            *self._setup,
            *_block("for (intp done = 0; done < steps; done++)", [time, *self._step]),
            "free(memory);",
            "return 0;",
        ]
        head = f"EXPORT int loop(intp first, intp rows, intp steps, intp batch{parameters})"
        return "\n".join(_block(head, body)) + "\n"


_EACH_ROW = "for (intp r = 0; r < rows; r++)"


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in lines), "}"]


def _simd(width: int, lines: list[str], clause: str = "") -> list[str]:
    return [f"#pragma omp simd{clause}", *_block(f"for (intp j = 0; j < {width}; j++)", lines)]
