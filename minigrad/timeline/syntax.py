"""From an instruction in the user's code to its expression in their source, and the names in that expression."""

import ast
import dis
import functools
import linecache
import re
import sys
from types import CodeType
from typing import NamedTuple, TypeAlias

from minigrad.timeline.edits import is_compiled_from

_Point: TypeAlias = tuple[int, int]  # a line and a column
_NOT_VARIABLES = ("_", "T", "mT", "data", "grad")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)


class _Word(NamedTuple):
    text: str
    line: int | None
    end_column: int | None


class _File:
    """A parsed file or notebook cell."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tree: ast.Module | None = None
        self.parents: dict[ast.AST, ast.AST] = {}
        self.by_span: dict[tuple[object, ...], ast.AST] = {}
        self.calls_by_end: dict[tuple[object, ...], ast.AST] = {}
        self.words: set[_Word] = set()
        self.iterables: dict[tuple[object, ...], ast.AST] = {}  # by their own span, and by that of their `for`
        try:
            self.tree = ast.parse(text)
        except (SyntaxError, ValueError):
            return
        for part in ast.walk(self.tree):
            for child in ast.iter_child_nodes(part):
                self.parents[child] = part
            if isinstance(part, ast.Call):
                self.calls_by_end[part.end_lineno, part.end_col_offset] = part
            elif isinstance(part, ast.Name):
                self.words.add(_Word(part.id, part.end_lineno, part.end_col_offset))
            elif isinstance(part, ast.expr | ast.AugAssign):
                self.by_span[_span(part)] = part
            elif isinstance(part, ast.For | ast.comprehension):
                self.iterables[_span(part.iter)] = part.iter
                if isinstance(part, ast.For):
                    self.iterables[_span(part)] = part.iter


def _span(part: ast.expr | ast.stmt) -> tuple[object, ...]:
    """As in `co_positions`."""
    return part.lineno, part.end_lineno, part.col_offset, part.end_col_offset


_parsed = functools.lru_cache(16)(_File)


class Syntax:
    """The source of one function or module. If it is missing or has been edited, it has no expressions or names."""

    def __init__(self, code: CodeType) -> None:
        self.filename = code.co_filename
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._code = code
        self._positions = list(code.co_positions())
        self._words = _compiled_words(code)
        files = [_parsed(text) for text in _possible_texts(code)]
        self._file = max(files, key=lambda file: len(file.words & self._words))
        self.text = self._file.text  # of its whole file or cell
        # A loop asks the same at every step.
        self.stores = functools.cache(self._stores)
        self.may_be_assigned_before = functools.cache(self._may_be_assigned_before)
        self.only_return_after = functools.cache(self._only_return_after)

    @functools.cached_property
    def lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", self.text)  # `splitlines` knows more line ends than Python's parser

    @functools.cached_property
    def is_as_compiled(self) -> bool:
        """False if the text is missing, or if this function has been edited in it."""
        tree = self._file.tree
        return bool(self.text) and tree is not None and is_compiled_from(self._code, self.text, tree)

    def part_at(self, offset: int) -> ast.AST | None:
        """The expression that an instruction runs, or the `xs` from which `for x in xs` takes an item."""
        return self._file.iterables.get(self._positions[offset // 2]) or self.expression_at(offset)

    def expression_at(self, offset: int) -> ast.AST | None:
        span = self._positions[offset // 2]
        _, end_line, _, end_column = span
        # Python starts a call that is chained over several lines at its last method, so a call is known by its end.
        return self._file.by_span.get(span) or self._file.calls_by_end.get((end_line, end_column))

    def parent(self, part: ast.AST) -> ast.AST | None:
        return self._file.parents.get(part)

    def around(self, part: ast.AST) -> list[ast.AST]:
        """All that encloses a part, from the inside out. The last is its function or module."""
        enclosing = []
        outer = self.parent(part)
        while outer is not None:
            enclosing.append(outer)
            if isinstance(outer, ast.FunctionDef | ast.Lambda):
                break
            outer = self.parent(outer)
        return enclosing

    def name(self, part: ast.AST | None) -> str | None:
        """`W`, `self.W` and `weights["W"]` are W, and `h[t]` is h. `W.T` and `z[:, :4]` have no name."""
        match part:
            case ast.Attribute(attr=text) if text in _NOT_VARIABLES:
                return None
            case ast.Name(id=text) | ast.Attribute(attr=text) | ast.Constant(value=str(text)):
                exact = _Word(text, part.end_lineno, part.end_col_offset)
                was_compiled = exact in self._words or exact._replace(end_column=None) in self._words
                return text if was_compiled and text != "_" else None
            case ast.Subscript(slice=ast.Constant(value=str())):
                return self.name(part.slice)
            case ast.Subscript() if item_index(part):
                return self.name(part.value)
        return None

    def callee(self, part: ast.AST | None) -> str | None:
        if not isinstance(part, ast.Call):
            return None
        function = part.func
        while isinstance(function, ast.Subscript) and not self.name(function):
            function = function.value
        return self.name(function)

    def _stores(self, variable: ast.Name) -> list[ast.Name]:
        """Every place in the variable's function that assigns to it."""
        function = self.around(variable)[-1]
        names = [part for part in ast.walk(function) if isinstance(part, ast.Name)]
        return [name for name in names if name.id == variable.id and isinstance(name.ctx, ast.Store)]

    def _may_be_assigned_before(self, variable: ast.Name) -> bool:
        """Whether an assignment may have run before this use: in an earlier statement, or an earlier round."""
        enclosing = self.around(variable)
        loops = {part for part in enclosing if isinstance(part, _LOOPS)}
        for store in self.stores(variable):
            statement = next((part for part in self.around(store) if isinstance(part, ast.stmt)), None)
            is_earlier = start(store) < start(variable) and statement not in enclosing[:-1]
            if is_earlier or loops.intersection(self.around(store)):
                return True
        return False

    def _only_return_after(self, part: ast.AST) -> ast.Return | None:
        """The `return` by which the function ends after this part has run, if there is no doubt."""
        *enclosing, function = self.around(part)
        for outer in enclosing:
            if isinstance(outer, ast.Return):
                return outer
        returns = [other for other in ast.walk(function) if isinstance(other, ast.Return)]
        later = [other for other in returns if start(other) > start(part) and self.around(other)[-1] is function]
        return later[0] if len(later) == 1 else None


def start(part: ast.AST) -> _Point:
    return getattr(part, "lineno", 0), getattr(part, "col_offset", 0)


def item_index(part: ast.AST | None) -> ast.expr | None:
    """The t of `x[t]` or `x[:, t]`, or the t - 1 of `x[t - 1]`. None for a slice or a fixed index."""
    if not isinstance(part, ast.Subscript):
        return None
    indices = part.slice.elts if isinstance(part.slice, ast.Tuple) else [part.slice]
    picks = [index for index in indices if not _takes_all(index)]
    if len(picks) == 1 and isinstance(picks[0], ast.Name | ast.BinOp):
        return picks[0]
    return None


def has_star(parts: list[ast.expr]) -> bool:
    return any(isinstance(part, ast.Starred) for part in parts)


def _takes_all(index: ast.expr) -> bool:
    if isinstance(index, ast.Slice):
        return not (index.lower or index.upper or index.step)
    return isinstance(index, ast.Constant) and index.value is Ellipsis


def _possible_texts(code: CodeType) -> list[str]:
    """The code's file. IPython compiles all `%%time` cells under one name, so any of those may be meant."""
    linecache.checkcache(code.co_filename)
    texts = ["".join(linecache.getlines(code.co_filename))]
    if code.co_filename == "<timed exec>" and "IPython" in sys.modules:
        shell = sys.modules["IPython"].get_ipython()
        for cell in reversed(shell.history_manager.input_hist_raw):
            magic, _, body = cell.lstrip().partition("\n")
            if magic.startswith("%%time"):
                texts.append(shell.transform_cell(body))
    return texts


@functools.lru_cache(64)
def _compiled_words(code: CodeType) -> set[_Word]:
    """Each name that the code was compiled from, and where it ends. The file may have been edited since."""
    words = set()
    for instruction in dis.get_instructions(code):
        place = instruction.positions
        if place is None:
            continue
        if isinstance(instruction.argval, str):
            words.add(_Word(instruction.argval, place.end_lineno, place.end_col_offset))
        elif "_FAST" in instruction.opname:
            # From Python 3.13, one instruction may load or store two locals of a line, with the first one's position.
            for local in instruction.argval:
                words.add(_Word(local, place.end_lineno, None))
    return words
