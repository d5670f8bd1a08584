"""Which of the user's variables held which node.

Each op knows the call that ran it, and so its expression. A result is followed out to the variable that it is assigned
to, through `return` as well. An operand is followed back to the variable that it was read from, and to the argument.
"""

import ast
import builtins
import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from minigrad.engine import Node
from minigrad.engine.support.calls import Call
from minigrad.timeline.signatures import Path, arguments, is_module_call, results
from minigrad.timeline.syntax import Syntax, item_index, start
from minigrad.timeline.wiring import Wiring, gathered

_CALL_MANY_TIMES = {*vars(builtins), "reduce", "accumulate"}  # `sum(losses)` runs ops, but not on its argument
_KEEP_THE_VALUES = {"unsqueeze", "squeeze", "view", "reshape", "flatten", "float", "double", "long", "to", "clone"}
_MOST_CALLERS = 8  # through which an argument is followed. A recursion may hand a weight down for ever.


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
    """What is known of one call."""

    depth: int
    last_node: Node
    calls: list[Call] = field(default_factory=list)  # that it made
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
        self._syntaxes: dict[int, Syntax] = {}
        self._frames: dict[Call, _Frame] = {}
        computed = [node for node in wiring.nodes if node.op is not None]
        self._ops = gathered((node.call, node) for node in computed)
        for node in reversed(computed):
            self._add_frames(node)
        for node in computed:
            for call in _outwards(node.call):
                if self._frames[call].last_node is not node:
                    break
                self._finish(wiring, call)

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

    def _add_frames(self, last_node: Node) -> None:
        new_calls = []
        for call in _outwards(last_node.call):
            if call in self._frames:
                break
            new_calls.append(call)
        for call in reversed(new_calls):
            depth = 0
            if call.caller is not None:
                self._frames[call.caller].calls.append(call)
                depth = self._frames[call.caller].depth + 1
            self._frames[call] = _Frame(depth, last_node)

    def _syntax(self, call: Call) -> Syntax:
        if id(call.code) not in self._syntaxes:
            self._syntaxes[id(call.code)] = Syntax(call.code)
        return self._syntaxes[id(call.code)]

    def _origin(self, call: Call) -> tuple[Call, ast.AST] | None:
        """The user's call that made this one, and the expression by which it did."""
        caller = call.caller
        if caller is not None and caller.is_ours:
            only_passes_on = caller not in self._ops and len(self._frames[caller].calls) == 1
            return self._origin(caller) if only_passes_on and call.code.co_name == "forward" else None
        if caller is None:
            return None
        expression = self._syntax(caller).expression_at(call.offset)
        if expression is None:
            return None
        match expression:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr="reduce" as name)) if name in _CALL_MANY_TIMES:
                if name != call.code.co_name and not call.code.co_name.endswith("__call__"):
                    return None
        return caller, expression

    def _finish(self, wiring: Wiring, call: Call) -> None:
        """Note the arguments and results of a call whose last op has run."""
        origin = self._origin(call)
        if origin is None:
            return
        caller, expression = origin
        frame = self._frames[call]
        if not call.is_ours:
            self._return_variables(call)
        elif not frame.calls:
            nodes = self._ops[call]
            frame.returned = results(wiring, expression, nodes)
            inside = set(nodes)
            for part, operand in arguments(wiring, expression, nodes):
                reader = next(user for user in self._readers(wiring, operand, nodes) if user in inside)
                self._read(caller, part, operand, reader)
        self._frames[caller].last_expression = expression
        for path, node in frame.returned.items():
            self._follow(caller, expression, path, node)

    @staticmethod
    def _readers(wiring: Wiring, operand: Node, nodes: list[Node]) -> list[Node]:
        """From the shorter list: a weight has many users, and a layer has many ops."""
        if len(wiring.users[operand]) <= len(nodes):
            return wiring.users[operand]
        return [node for node in nodes if operand in wiring.parents[node]]

    # Results

    def _follow(self, call: Call, part: ast.AST, path: Path, node: Node) -> None:
        """The node is the value of a part of a statement, or is at `path` in that value. See where it goes."""
        parent = self._syntax(call).parent(part)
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
            case ast.Tuple(elts=items) | ast.List(elts=items) if not _has_star(items):
                position = next(position for position, item in enumerate(items) if item is part)
                self._follow(call, parent, (position, *path), node)
            case ast.Subscript(slice=ast.Constant(value=position)) if path[:1] == (position,):
                self._follow(call, parent, path[1:], node)
            case ast.Return() | ast.Lambda():
                self._frames[call].returned[path] = node

    def _assign(self, call: Call, target: ast.expr, path: Path, node: Node) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            if path and path[0] < len(target.elts) and not _has_star(target.elts[: path[0] + 1]):
                self._assign(call, target.elts[path[0]], path[1:], node)
            return
        frame = self._frames[call]
        if isinstance(target, ast.Name):
            if frame.assigned_at.get(target.id) is not target:
                frame.variables[target.id] = {}
            frame.variables[target.id][path] = node
            frame.assigned_at[target.id] = target
        if not path:
            self._bind(call, target, node, reader=None)

    def _return_variables(self, call: Call) -> None:
        """`return h, c` runs no op. It gives what those variables were last assigned."""
        frame = self._frames[call]
        syntax = self._syntax(call)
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

    def _read(self, call: Call, part: ast.expr, node: Node, reader: Node) -> None:
        """The node was the value of this part. If that is a parameter, it was the caller's argument too."""
        index = None
        for _ in range(_MOST_CALLERS):
            if node.op is None:
                part = _before_reshaping(part)
            index = index or item_index(part)
            self._bind(call, part, node, reader, index)
            variable = part.value if isinstance(part, ast.Subscript) and item_index(part) else part
            passed = self._argument(call, variable)
            if passed is None:
                return
            call, part = passed

    def _argument(self, call: Call, variable: ast.expr) -> tuple[Call, ast.expr] | None:
        """The caller and its expression, if the variable is a parameter that still has the value it was given."""
        code = call.code
        parameters = list(code.co_varnames[: code.co_argcount])
        if not isinstance(variable, ast.Name) or variable.id not in parameters:
            return None
        origin = self._origin(call)
        if origin is None or self._syntax(call).may_be_assigned_before(variable):
            return None
        caller, expression = origin
        if not isinstance(expression, ast.Call) or _has_star(expression.args):
            return None
        if parameters[0] in ("self", "cls", "ctx"):
            del parameters[0]
        passed = dict(zip(parameters, expression.args, strict=False))
        for keyword in expression.keywords:
            passed[keyword.arg or "**"] = keyword.value
        # `functools.partial` shifts the arguments, and then some parameter seems to get none.
        is_called_directly = code.co_name in ("forward", self._syntax(caller).callee(expression))
        if variable.id in passed and (is_called_directly or passed.keys() == set(parameters)):
            return caller, passed[variable.id]
        return None

    def _bind(self, call: Call, part: ast.expr, node: Node, reader: Node | None, index: ast.expr | None = None) -> None:
        name = self._syntax(call).name(part)
        if name:
            depth = self._frames[call].depth
            binding = Binding(name, node, call, depth, reader, index or item_index(part))
            self.bindings[node].append(binding)
            self.reads[reader].append(binding)


def _outwards(call: Call | None) -> Iterator[Call]:
    while call is not None:
        yield call
        call = call.caller


def _has_star(parts: list[ast.expr]) -> bool:
    return any(isinstance(part, ast.Starred) for part in parts)


def _before_reshaping(part: ast.expr) -> ast.expr:
    """`x[t]`, for `x[t].unsqueeze(0)`. On a constant, such a method leaves no node."""
    while isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute) and part.func.attr in _KEEP_THE_VALUES:
        part = part.func.value
    return part
