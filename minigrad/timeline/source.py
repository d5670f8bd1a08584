"""Which of the user's variables held which node.

Each op knows the call that ran it, and so its expression. A result is followed out to the variable that it is assigned
to, through `return` as well. An operand is followed back to the variable that it was read from, and to the argument.
"""

import ast
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from minigrad.engine import Call, Node
from minigrad.timeline.call_tree import CallTree
from minigrad.timeline.signatures import Path, arguments, is_module_call, results
from minigrad.timeline.syntax import Syntax, has_star, item_index, start
from minigrad.timeline.wiring import Wiring


class Binding(NamedTuple):
    """A variable held a node."""

    name: str
    node: Node
    call: Call  # of the function whose variable it is
    depth: int  # of that call: 0 is the outermost
    reader: Node | None  # the op that got the node from the variable. None if this is an assignment.
    item: ast.expr | None  # the t of `name[t]`, if the variable held the node as one of its items

    @property
    def is_shifted(self) -> bool:
        """Whether it is `x[t - 1]`, and not `x[t]`."""
        return isinstance(self.item, ast.BinOp)


@dataclass
class _Frame:
    """What is known of one call so far."""

    last_expression: ast.AST | None = None
    variables: dict[str, dict[Path, Node]] = field(default_factory=dict)
    assigned_at: dict[str, ast.AST] = field(default_factory=dict)
    returned: dict[Path, Node] = field(default_factory=dict)


def callee(call: Call) -> str | None:
    """The variable, attribute or function that was called: `encode`, attn for `self.attn`, layers for `layers[i]`.

    It is None if minigrad made the call, as it does of a module's `forward`: the module's name is its caller's callee.
    """
    if call.caller is None or call.caller.is_ours:
        return None
    return _callee(call.caller.code, call.offset)


@functools.lru_cache(1024)
def _callee(code: CodeType, offset: int) -> str | None:
    syntax = Syntax(code)
    return syntax.callee(syntax.expression_at(offset))


class Source:
    """`bindings` has each node's variables. Only those are noted that really held it."""

    def __init__(self, wiring: Wiring) -> None:
        self.bindings: defaultdict[Node, list[Binding]] = defaultdict(list)
        self.reads: defaultdict[Node | None, list[Binding]] = defaultdict(list)  # the same, by their readers
        self._names: dict[Node, list[str]] = {}
        self.tree = CallTree(wiring.nodes)
        self._frames: defaultdict[Call, _Frame] = defaultdict(_Frame)  # of the calls that have not ended yet
        for node in wiring.nodes:
            for call in self.tree.ending_with(node):
                self._finish(wiring, call)
                self._frames.pop(call, None)

    def names(self, node: Node) -> list[str]:
        """The node's variables: those it was assigned to before those it was read from, and the outermost first."""
        if node not in self._names:
            bindings = sorted(self.bindings[node], key=lambda binding: (binding.reader is not None, binding.depth))
            self._names[node] = list(dict.fromkeys(binding.name for binding in bindings))
        return self._names[node]

    def module_variable(self, node: Node) -> str | None:
        """The variable that held the built-in module in which an op ran, unless that is part of another module."""
        if node.call is None or node.scope.module or not is_module_call(node):
            return None
        return callee(node.call)

    def _finish(self, wiring: Wiring, call: Call) -> None:
        """Note the arguments and results of a call whose last op has run."""
        origin = self.tree.origin(call)
        if origin is None:
            return
        caller, expression = origin
        frame = self._frames[call]
        if not call.is_ours:
            self._return_variables(call)
        elif not self.tree.calls_made[call]:
            nodes = self.tree.ops[call]
            frame.returned = results(wiring, expression, nodes)
            self._read_arguments(wiring, caller, expression, nodes)
        self._frames[caller].last_expression = expression
        for path, node in frame.returned.items():
            self._follow(caller, expression, path, node)

    # Results

    def _follow(self, call: Call, part: ast.AST, path: Path, node: Node) -> None:
        """The node is the value of a part of a statement, or is at `path` in that value. See where it goes."""
        parent = self.tree.syntax(call).parent(part)
        if isinstance(part, ast.AugAssign):
            self._assign(call, part.target, path, node)
            return
        match parent:
            case ast.Assign(targets=targets) if part is parent.value:
                for target in targets:
                    self._assign(call, target, path, node)
            case ast.AnnAssign(target=target):
                self._assign(call, target, path, node)
            case ast.NamedExpr(target=target):
                self._assign(call, target, path, node)
                self._follow(call, parent, path, node)
            case ast.IfExp() if part is not parent.test:
                self._follow(call, parent, path, node)
            case ast.Tuple(elts=items) | ast.List(elts=items) if not has_star(items):
                position = next(position for position, item in enumerate(items) if item is part)
                self._follow(call, parent, (position, *path), node)
            case ast.Subscript(slice=ast.Constant(value=position)) if path[:1] == (position,):
                self._follow(call, parent, path[1:], node)
            case ast.Return() | ast.Lambda():
                self._frames[call].returned[path] = node

    def _assign(self, call: Call, target: ast.expr, path: Path, node: Node) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            if path and path[0] < len(target.elts) and not has_star(target.elts[: path[0] + 1]):
                self._assign(call, target.elts[path[0]], path[1:], node)
            return
        frame = self._frames[call]
        if isinstance(target, ast.Name):
            if frame.assigned_at.get(target.id) is not target:
                frame.variables[target.id] = {}
            frame.variables[target.id][path] = node
            frame.assigned_at[target.id] = target
        if not path:
            self._bind(call, target, node, reader=None, item=item_index(target))

    def _return_variables(self, call: Call) -> None:
        """`return h, c` runs no op. It gives what those variables were last assigned."""
        frame = self._frames[call]
        syntax = self.tree.syntax(call)
        statement = frame.last_expression and syntax.only_return_after(frame.last_expression)
        if not statement:
            return
        for part in ast.walk(statement):
            if not isinstance(part, ast.Name) or part.id not in frame.variables:
                continue
            assigned = start(frame.assigned_at[part.id])
            if not any(assigned < start(store) < start(part) for store in syntax.stores(part)):
                for path, node in frame.variables[part.id].items():
                    self._follow(call, part, path, node)

    # Operands

    def _read_arguments(self, wiring: Wiring, caller: Call, expression: ast.AST, nodes: list[Node]) -> None:
        readers = {parent: node for node in reversed(nodes) for parent in wiring.parents[node]}
        for argument, operand in arguments(wiring, expression, nodes):
            item = None
            for call, part in self.tree.spellings(caller, argument, is_constant=operand.op is None):
                item = item or item_index(part)
                self._bind(call, part, operand, readers[operand], item)

    def _bind(self, call: Call, part: ast.expr, node: Node, reader: Node | None, item: ast.expr | None) -> None:
        name = self.tree.syntax(call).name(part)
        if name:
            depth = self.tree.depth[call]
            binding = Binding(name, node, call, depth, reader, item)
            self.bindings[node].append(binding)
            self.reads[reader].append(binding)
