"""Which of the user's expressions made each node."""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from minigrad.engine import Call, Node
from minigrad.timeline.model import Timeline
from minigrad.timeline.signatures import arguments
from minigrad.timeline.syntax import Syntax, item_index


class Expression(NamedTuple):
    syntax: Syntax  # of the function or cell that it stands in
    part: ast.AST


class Expressions:
    """`unreadable` has the functions that were asked about, and whose source is missing or has been edited."""

    def __init__(self, timeline: Timeline) -> None:
        self.unreadable: dict[Syntax, None] = {}
        self._timeline = timeline
        self._tree = timeline.names.call_tree
        self._of_input = functools.cache(self._find_input)
        self._arguments = functools.cache(self._find_arguments)

    def of(self, nodes: Iterable[Node]) -> list[Expression]:
        """For an op, the innermost expression that ran it. For an input, those that define it and read it."""
        found: dict[Expression, None] = {}
        for node in nodes:
            found |= dict.fromkeys(self._of_call(node.call) if node.call else self._of_input(node))
        return list(found)

    def with_callers(self, nodes: Sequence[Node]) -> list[Expression]:
        """Also each call that led there from the same file, such as `step(h, x)` for an op in `def step`."""
        found = self.of(nodes)
        files = {expression.syntax.text for expression in found}
        for call in dict.fromkeys(node.call for node in nodes):
            while call is not None and call.caller is not None:
                if not call.caller.is_ours and self._tree.syntax(call.caller).text in files:
                    found += self._of_call(call)
                call = call.caller
        return list(dict.fromkeys(found))

    def _of_call(self, call: Call) -> list[Expression]:
        while call.caller is not None and call.caller.is_ours:
            call = call.caller
        if call.caller is None:
            return []
        syntax = self._tree.syntax(call.caller)
        if not self._is_readable(syntax):
            return []
        part = syntax.part_at(call.offset)
        return [Expression(syntax, part)] if part else []

    def _is_readable(self, syntax: Syntax) -> bool:
        if not syntax.is_as_compiled:
            self.unreadable[syntax] = None
        return syntax.is_as_compiled

    def _find_input(self, node: Node) -> list[Expression]:
        """An input records no call. One that the user never names, such as a layer's weight, goes with its readers."""
        readers = self._timeline.users[node]
        found: dict[Expression, None] = {}
        for call in dict.fromkeys(reader.call for reader in readers if reader.call):
            found |= dict.fromkeys(self._spellings(node, call))
        return list(found) or self.of(readers)

    def _spellings(self, node: Node, reading: Call) -> Iterator[Expression]:
        for caller, argument in self._arguments(reading).get(node, ()):
            for call, part in self._tree.spellings(caller, argument, is_constant=True):
                syntax = self._tree.syntax(call)
                if self._is_readable(syntax):
                    yield Expression(syntax, part)
                    yield from self._definition(node, syntax, part)

    def _find_arguments(self, call: Call) -> dict[Node, list[tuple[Call, ast.expr]]]:
        origin = self._tree.origin(call)
        if origin is None or self._tree.calls_made[call]:  # then some of its ops are its callees'
            return {}
        caller, expression = origin
        found: dict[Node, list[tuple[Call, ast.expr]]] = {}
        for argument, operand in arguments(self._timeline, expression, self._tree.ops[call]):
            found.setdefault(operand, []).append((caller, argument))
        return found

    def _definition(self, node: Node, syntax: Syntax, part: ast.expr) -> list[Expression]:
        """The assignment that gave the variable an input, if only one can have done so."""
        variable = part.value if isinstance(part, ast.Subscript) and item_index(part) else part
        if not isinstance(variable, ast.Name) or variable.id in syntax.parameters:
            return []
        function = syntax.around(variable)[-1]
        is_detached = node in self._timeline.cuts  # then it may well be what a computing function returned
        candidates: list[ast.AST] = []
        for store in syntax.stores(variable):
            *enclosing, its_function = syntax.around(store)
            assignment = next((outer for outer in enclosing if isinstance(outer, ast.Assign)), None)
            stores_a_result = assignment is not None and assignment.value in self._computing
            if its_function is function and (is_detached or not stores_a_result):
                candidates.append(assignment or store)
        return [Expression(syntax, candidates[0])] if len(candidates) == 1 else []

    @functools.cached_property
    def _computing(self) -> set[ast.AST]:
        """The expressions that ran ops, themselves or through what they call."""
        origins = (self._tree.origin(call) for call in self._tree.depth if call)
        return {origin[1] for origin in origins if origin}
