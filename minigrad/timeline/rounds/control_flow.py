"""The loops of a function, read from its bytecode. That needs no source file."""

import dis
import functools
from itertools import pairwise
from types import CodeType

from minigrad.engine import reachable
from minigrad.timeline.paths import ByIdentity

_NEVER_GO_ON = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")
# These hold a loop that is written in C: one instruction makes many calls.
_LOOPING_FUNCTIONS = {"sum", "prod", "max", "min", "list", "tuple", "reduce", "accumulate"}
_LOOPING_INSTRUCTIONS = {"UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND"}


class ControlFlow:
    """Which instruction can follow which. A loop is the range of offsets from a backward jump's target to the jump."""

    def __init__(self, code: CodeType) -> None:
        instructions = list(dis.get_instructions(code))
        self._following = _following(instructions)
        self._normal = reachable([0], self._following.__getitem__)  # all but the handlers of exceptions
        self._loops = self._from_backward_jumps() + _written_in_c(instructions)
        self._loops.sort(key=len, reverse=True)
        self._is_ahead: dict[tuple[int, int], bool] = {}

    def loops_around(self, offset: int) -> list[range]:
        """Outermost first."""
        return [loop for loop in self._loops if offset in loop]

    def is_ahead(self, start: int, goal: int) -> bool:
        """Whether the code can get from one instruction to the other with no turn of a loop that holds the goal."""
        if (start, goal) not in self._is_ahead:
            self._is_ahead[start, goal] = self._search(start, goal)
        return self._is_ahead[start, goal]

    def _search(self, start: int, goal: int) -> bool:
        if goal <= start or goal not in self._normal:
            return goal > start
        innermost = self.loops_around(goal)[-1:]

        def onward(offset: int) -> list[int]:
            is_past_the_goal = offset > goal
            if is_past_the_goal:
                return []
            # A jump back is allowed only within a loop that ends before the goal, which is how such a loop is left.
            targets = self._following[offset]
            return [to for to in targets if to > offset or self.loops_around(offset)[-1:] != innermost]

        return goal in reachable([start], onward)

    def _from_backward_jumps(self) -> list[range]:
        """`continue` gives a loop several backward jumps, whose ranges start together or overlap."""
        jumps = []
        for offset in self._normal:
            jumps += [range(to, offset + 1) for to in self._following[offset] if to <= offset]
        loops: list[range] = []
        for jump in sorted(jumps, key=lambda jump: jump.stop):
            start = jump.start
            for earlier in list(loops):
                if earlier.start <= jump.start < earlier.stop:
                    loops.remove(earlier)
                    start = min(start, earlier.start)
            loops.append(range(start, jump.stop))
        return loops


def control_flow(code: CodeType) -> ControlFlow:
    return _control_flow(ByIdentity(code))


@functools.lru_cache(256)
def _control_flow(key: ByIdentity) -> ControlFlow:
    return ControlFlow(key.code)


def _following(instructions: list[dis.Instruction]) -> dict[int, list[int]]:
    following: dict[int, list[int]] = {instruction.offset: [] for instruction in instructions}
    for instruction, after in pairwise(instructions):
        if not instruction.opname.startswith(_NEVER_GO_ON):
            following[instruction.offset].append(after.offset)
    for instruction in instructions:
        if instruction.opcode in dis.hasjrel:
            following[instruction.offset].append(instruction.argval)
    return following


def _written_in_c(instructions: list[dis.Instruction]) -> list[range]:
    """Such as `sum(losses)`. In the source, a call starts where the name of its function does."""
    names: dict[tuple[int | None, int | None], str] = {}
    loops = []
    for instruction in instructions:
        place = instruction.positions or dis.Positions()
        start = (place.lineno, place.col_offset)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD"):
            names[start] = instruction.argval
        is_call = instruction.opname in ("CALL", "CALL_KW")
        if instruction.opname in _LOOPING_INSTRUCTIONS or (is_call and names.get(start) in _LOOPING_FUNCTIONS):
            loops.append(range(instruction.offset, instruction.offset + 1))
    return loops
