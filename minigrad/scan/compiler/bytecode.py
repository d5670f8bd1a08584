"""What a function's code refers to."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_FORMATTING = ("FORMAT_", "CONVERT_VALUE", "BUILD_INTERPOLATION")  # f-strings and t-strings


class Names(NamedTuple):
    globals: list[str]
    attributes: list[str]


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    """The globals and the attributes that the code names. Syntax that acts as a built-in counts as its name."""
    global_names = []
    attributes = []
    for instruction in _instructions(code):
        if instruction.opname == "IMPORT_NAME":
            global_names.append("__import__")
        elif instruction.opname.endswith(("_GLOBAL", "_NAME")):
            global_names.append(instruction.argval)
        elif instruction.opcode in dis.hasname:
            attributes.append(instruction.argval)
        elif instruction.opname == "MATCH_CLASS":
            attributes.append("__getattribute__")
        elif _may_format(instruction):
            attributes.append("__repr__")
    return Names(list(dict.fromkeys(global_names)), list(dict.fromkeys(attributes)))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _may_format(instruction: dis.Instruction) -> bool:
    is_percent = instruction.opname == "BINARY_OP" and instruction.argrepr in ("%", "%=")
    catches_error = instruction.opname == "CHECK_EXC_MATCH"  # a library may have put any object in its message
    return is_percent or catches_error or instruction.opname.startswith(_FORMATTING)
