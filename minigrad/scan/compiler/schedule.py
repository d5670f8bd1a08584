"""Stage 4: decide what runs in the loop. The rest runs once, before or after the loop, on all the steps together."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from minigrad.engine import ops
from minigrad.scan.compiler.derivative import TOTAL, Carry
from minigrad.scan.compiler.program import Value, ancestry, in_order, is_weight_product, parents_of

# Up to this many elements in a step, the cost of a NumPy call is more than that of its memory traffic.
SMALL = 1024


class Schedule:
    """A forward or a backward pass: the values to compute `before` the loop, in its `body`, and `after` it.

    Outside the loop, a value that varies is a stack of its values at all steps, with time as the first axis.
    `prefers_outside` is the back end's advice for a value that could run in either place.
    """

    def __init__(
        self,
        given: list[Value],
        carries: list[Carry],
        results: list[Value],
        prefers_outside: Callable[[Value], bool],
        backwards: bool,
    ) -> None:
        self.given = given
        self.results = results
        self.backwards = backwards

        has_time = bool(carries) or any(value.varies for value in given)
        if has_time:
            motion = _CodeMotion(given, carries, results, prefers_outside)
            self.after = motion.after_loop()
            self.before = motion.before_loop(self.after)
            outside = {*self.before, *self.after}
            self.body = [value for value in motion.values if value not in outside]
        else:
            self.before, self.body, self.after = _around_one_loop(given, results, prefers_outside)
        self.carries: list[Carry] = []
        for carry in carries:
            self._add_carry(carry)

        inside = set(self.body) | {carry.old for carry in self.carries}
        live_out = inside & (set(results) | parents_of(self.after))
        self.reads = in_order(parents_of(self.body) - inside)  # what the loop reads from outside
        self.totals = [value for value in self.body if value.op is TOTAL]  # what it accumulates
        # These carries keep their value at every step. The others alternate between two buffers.
        self.histories = [carry for carry in self.carries if carry.old in live_out or carry.new in live_out]
        # What else the loop must store at every step.
        unstored = live_out - set(self.totals) - {carry.new for carry in self.histories}
        self.stacked = [value for value in self.body if value in unstored]

    def _add_carry(self, carry: Carry) -> None:
        """The body computes a carry's new value directly into the carry's buffer. Where it cannot, it copies."""
        is_in_another_buffer = any(carry.new is other.new for other in self.carries)
        if carry.new not in self.body or is_in_another_buffer:
            self.body.append(carry.copy)
            carry = carry._replace(new=carry.copy)
        self.carries.append(carry)


def _around_one_loop(
    given: list[Value], results: list[Value], prefers_outside: Callable[[Value], bool]
) -> tuple[list[Value], list[Value], list[Value]]:
    """For a pass with no time, whose loop runs over the rows: the values before the loop, in it, and after it.

    Values that stay outside, such as a cell's products, cut the others into levels. The loop takes the largest level.
    """
    values = [value for value in ancestry(results, lambda value: value not in given) if value not in given]
    levels = dict.fromkeys(given, 0)
    candidates = defaultdict(list)
    for value in values:
        levels[value] = max([levels[parent] for parent in value.parents], default=0)
        if prefers_outside(value):
            levels[value] += 1
        else:
            candidates[levels[value]].append(value)
    if not candidates:
        return values, [], []

    body = max(candidates.values(), key=len)
    level = levels[body[0]]
    before = [value for value in values if levels[value] <= level and value not in body]
    after = [value for value in values if levels[value] > level]
    return before, body, after


class _CodeMotion:
    """Finds the values to hoist before the loop, and those to sink after it."""

    def __init__(
        self, given: list[Value], carries: list[Carry], results: list[Value], prefers_outside: Callable[[Value], bool]
    ) -> None:
        self._results = results
        self._prefers_outside = prefers_outside
        self._available = set(given)  # these need no computing
        roots = list(results)
        for carry in carries:
            self._available |= {carry.old, carry.last}
            roots += [carry.new, carry.first]
        self.values = self._needed_for(roots)

        self._hoistable = set(given)
        in_loop = [carry.new for carry in carries]
        for value in self.values:
            if value.varies and across_time(value) is None:
                in_loop.append(value)
            elif self._hoistable.issuperset(value.parents):
                self._hoistable.add(value)
        self._unsinkable = self._hoistable.union(self._needed_for(in_loop))

    def after_loop(self) -> list[Value]:
        sunk: set[Value] = set()
        for value in self.values:
            if value in self._unsinkable:
                continue
            needs_all_steps = not value.varies and value.op is not TOTAL
            reads_sunk_value = not sunk.isdisjoint(value.parents)
            if needs_all_steps or self._prefers_outside(value) or reads_sunk_value:
                sunk.add(value)
        return in_order(sunk)

    def before_loop(self, after: list[Value]) -> list[Value]:
        used_later = set(self._results) | parents_of(after)
        hoisted = []
        for value in self.values:
            if value not in self._hoistable:
                continue
            # A large value stays in the loop even if it is used later. There its intermediates need no stacks.
            is_small_and_kept = value in used_later and value.size <= SMALL
            if not value.varies or is_small_and_kept or self._prefers_outside(value):
                hoisted.append(value)
        return self._needed_for(hoisted)

    def _needed_for(self, roots: Iterable[Value]) -> list[Value]:
        """The values to compute in order to have the roots."""

        def is_missing(value: Value) -> bool:
            return value not in self._available

        return list(filter(is_missing, ancestry(roots, is_missing)))


def across_time(value: Value) -> tuple[Any, ...] | None:
    """Vectorise over time: the operands with which the value's op does all steps in one call, or None if it cannot."""
    op = value.op
    if op is None:
        return None
    if op.elementwise:
        # Broadcasting aligns the last axes, so the time axes meet only if the ranks are equal.
        time_axes_meet = all(x.ndim == value.ndim for x in value.parents if x.varies)
        return value.operands if time_axes_meet else None
    if is_weight_product(value) or _is_embedding(value):
        return value.operands
    return _with_axes_shifted(value)


def _is_embedding(value: Value) -> bool:
    """Whether the value takes rows of a loop-invariant table."""
    if value.op is not ops.take:
        return False
    table, axes = value.operands[:2]
    return axes == (0,) and not table.varies


def _with_axes_shifted(value: Value) -> tuple[Any, ...] | None:
    """The operands of an op that names axes, for a stack with time as a new axis 0."""
    op = value.op
    if op in (ops.concat, ops.stack):
        axis, *parts = value.operands
        all_vary = all(part.varies for part in value.parents)
        return (axis + 1, *parts) if all_vary else None
    if op is ops.index:
        x, key = value.operands
        return x, (slice(None), *key)
    if op is ops.reshape:
        return value.operands[0], (-1, *value.shape)
    if op in (ops.permute, ops.sum_, ops.amax, ops.logsumexp, ops.log_softmax):
        x, axes = value.operands
        shifted = tuple(axis + 1 for axis in axes)
        if op is ops.permute:
            return x, (0, *shifted)
        return x, shifted
    return None
