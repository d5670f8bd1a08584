"""The author's code as data for the page: which expressions made each op and each box, and the lines around them."""

import ast
import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from minigrad.draw.page.story import Json, Story
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.support.words import say
from minigrad.timeline.expressions import Expression, Expressions
from minigrad.timeline.syntax import Syntax, start

# A line, a column, an end line and an end column. Lines count from 1, and columns from 0 in UTF-16 units.
Span: TypeAlias = list[int]

_MISSING = "The code of {name} is not available. Run it from a file or in a notebook."
_EDITED = "The file {name} was edited after its code was loaded. Restart Python and run it again to see the code."


class Code:
    """Numbers the expressions. With a `filename`, an editor shows that file, and so the page needs none of its text."""

    def __init__(self, story: Story, filename: str | None) -> None:
        self._story = story
        self._filename = filename
        self._expressions = Expressions(story.timeline)
        self._numbers: dict[Expression, int] = {}

    def of_box(self, nodes: Sequence[Node]) -> list[int]:
        return self._numbered(self._expressions.with_callers(nodes))

    def _numbered(self, found: list[Expression]) -> list[int]:
        kept = [expression for expression in found if self._filename in (None, expression.syntax.filename)]
        return [self._numbers.setdefault(expression, len(self._numbers)) for expression in kept]

    def data(self) -> Json:
        """Call it last: it describes the expressions that have a number."""
        position = self._story.timeline.position
        of_ops = {position[node]: self._numbered(self._expressions.of([node])) for node in self._story.played}
        by_file = gathered((_file_of(expression), expression) for expression in self._numbers)
        files = list(by_file)
        spans = [{"file": files.index(_file_of(each)), "span": span_of(each)} for each in self._numbers]
        data = {"expressions": spans, "ofOps": of_ops}
        if self._filename is not None:
            return data
        notes = dict.fromkeys(map(self._why_unreadable, self._expressions.unreadable))
        return data | {"files": [_listing(expressions) for expressions in by_file.values()], "notes": list(notes)}

    def _why_unreadable(self, syntax: Syntax) -> str:
        language = self._story.options.language
        if syntax.text:
            return say(_EDITED, language, name=os.path.basename(syntax.filename))
        return say(_MISSING, language, name=os.path.basename(syntax.filename))


def spans_in(filename: str, expressions: Iterable[Expression]) -> list[Span]:
    return sorted(span_of(expression) for expression in expressions if expression.syntax.filename == filename)


def span_of(expression: Expression) -> Span:
    syntax, part = expression
    line, column = start(part)
    end_line, end_column = _end(part)
    return [
        line,
        _in_utf16(syntax.lines[line - 1], column),
        end_line,
        _in_utf16(syntax.lines[end_line - 1], end_column),
    ]


def _end(part: ast.AST) -> tuple[int, int]:
    return getattr(part, "end_lineno", 0), getattr(part, "end_col_offset", 0)


def _in_utf16(line: str, column: int) -> int:
    """Python counts a column in UTF-8 bytes, and JavaScript in UTF-16 units. 한 is three of those, and one of these."""
    before = line.encode()[:column].decode()
    return len(before.encode("utf-16-le")) // 2


def _file_of(expression: Expression) -> tuple[str, str]:
    """The text counts too, since IPython gives several cells one name."""
    return expression.syntax.filename, expression.syntax.text


def _listing(expressions: list[Expression]) -> Json:
    """Of one file or cell: its name without the folder, and the numbered lines that are shown."""
    numbers: set[int] = set()
    for syntax, part in expressions:
        block = _block_around(syntax, part)
        numbers.update(range(start(block)[0], _end(block)[0] + 1))
    syntax = expressions[0].syntax
    name = os.path.basename(syntax.filename) if os.path.isfile(syntax.filename) else ""
    return {"name": name, "lines": [(number, syntax.lines[number - 1]) for number in sorted(numbers)]}


def _block_around(syntax: Syntax, part: ast.AST) -> ast.AST:
    """Its function. Outside any function, it is the outermost statement: the rest of a script may be private."""
    outer = syntax.parent(part)
    while outer is not None and not isinstance(outer, ast.Module):
        is_function = isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef)
        if is_function:
            break
        part, outer = outer, syntax.parent(outer)
    return part
