"""An op's call path: the place in the user's code that ran it, and the places that called that."""

import bisect
import dis
import functools
from types import CodeType

from minigrad.engine import Call


class Paths:
    """Gives each call path a number, so that paths compare quickly."""

    def __init__(self) -> None:
        self._of_call: dict[Call, int] = {}
        self._numbers: dict[tuple[int, int, int], int] = {}

    def of(self, call: Call | None) -> int:
        """Equal for two calls that were made from the same place, in callers that have the same path."""
        unknown = []
        while call is not None and call not in self._of_call:
            unknown.append(call)
            call = call.caller
        number = 0 if call is None else self._of_call[call]
        for call in reversed(unknown):
            place = (number, id(call.code), 0)
            if call.caller is not None:
                place = (number, id(call.caller.code), instruction_at(call.caller.code, call.offset))
            number = self._numbers.setdefault(place, len(self._numbers) + 1)
            self._of_call[call] = number
        return number


def instruction_at(code: CodeType, offset: int) -> int:
    """The offset of the instruction that was running.

    Once Python has optimized a function, a frame may point into the cache behind an instruction or, in Python 3.11,
    at the PRECALL before a CALL.
    """
    starts, instructions = _starts_and_instructions(ByIdentity(code))
    return instructions[bisect.bisect_right(starts, offset) - 1]


class ByIdentity:
    """A code object as the key of a cache. Its own hash takes as long as reading it."""

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.code is self.code


@functools.lru_cache(256)
def _starts_and_instructions(key: ByIdentity) -> tuple[list[int], list[int]]:
    listed = list(dis.get_instructions(key.code))
    starts = [instruction.offset for instruction in listed]
    instructions = list(starts)
    for i, instruction in enumerate(listed):
        if instruction.opname == "PRECALL":
            instructions[i] = starts[i + 1]
    return starts, instructions
