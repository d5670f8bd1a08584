"""Whether some code was compiled from a text. Python reads a file when it is asked to, and so sees later edits."""

import __future__

import ast
import dis
import functools
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_USE_A_NAME = {*dis.hasname, *dis.haslocal, *dis.hasfree}
_OPERATORS = ("BINARY_OP", "COMPARE_OP")


class _Token(NamedTuple):
    """A name, a constant or an operator, and where its expression ends."""

    line: int
    column: int | None
    value: str


def is_compiled_from(code: CodeType, text: str, tree: ast.Module) -> bool:
    """Whether the text, compiled again, has the same names, constants and operators in the same places.

    Only the statements that the code touches count: a notebook compiles a cell one statement at a time.
    """
    asserts = [part for part in ast.walk(tree) if isinstance(part, ast.Assert)]
    rewritten = {line for part in asserts for line in _lines_of(part)}  # by pytest
    ran = {token for token in _tokens(code) if token.line not in rewritten}
    touched = [part for part in tree.body if any(_holds(part, token) for token in ran)]

    for candidate in _compiled(text, code.co_flags & __future__.annotations.compiler_flag):
        if candidate.co_qualname != code.co_qualname:
            continue
        tokens = [token for token in _tokens(candidate) if token.line not in rewritten]
        if ran == {token for token in tokens if any(_holds(part, token) for part in touched)}:
            return True
    return False


def _lines_of(part: ast.stmt) -> range:
    return range(part.lineno, (part.end_lineno or part.lineno) + 1)


def _holds(statement: ast.stmt, token: _Token) -> bool:
    first = min([statement, *getattr(statement, "decorator_list", ())], key=lambda part: part.lineno)
    end = (statement.end_lineno or 0, statement.end_col_offset or 0)
    return (first.lineno, first.col_offset) <= (token.line, token.column or 0) <= end


def _tokens(code: CodeType) -> Iterator[_Token]:
    for instruction in dis.get_instructions(code):
        place, value = instruction.positions, instruction.argval
        is_constant = instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and isinstance(
            value, float | int | str | tuple
        )
        is_written = is_constant or instruction.opcode in _USE_A_NAME or instruction.opname in _OPERATORS
        if is_written and place and place.end_lineno:
            yield _Token(place.end_lineno, place.end_col_offset, repr(value))


@functools.lru_cache(16)
def _compiled(text: str, flags: int) -> list[CodeType]:
    """The text's own code, and that of every function in it."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the user has seen them
            found = [compile(text, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    except (SyntaxError, ValueError):
        return []
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found
