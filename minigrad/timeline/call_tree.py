"""The calls that ran a graph's ops, each with the expression that made it and the arguments that it was given."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterable, Iterator

from minigrad.engine import Call, Node
from minigrad.support.grouping import gathered
from minigrad.timeline.syntax import Syntax, has_star, item_index

_CALL_MANY_TIMES = {*vars(builtins), "reduce", "accumulate"}  # `sum(losses)` runs ops, but not on its argument
_MOST_CALLERS = 8  # through which an argument is followed. A recursion may hand a weight down for ever.
_KEEP_THE_VALUES = {"unsqueeze", "squeeze", "view", "reshape", "flatten", "float", "double", "long", "to", "clone"}
_KEEP_THE_VALUES |= {"permute", "transpose", "contiguous", "expand", "expand_as"}


class CallTree:
    def __init__(self, nodes: Iterable[Node]) -> None:
        computed = [node for node in nodes if node.op is not None]
        self.ops = gathered((node.call, node) for node in computed)  # of each call into minigrad
        self.depth: dict[Call | None, int] = {None: -1}  # 0 is the outermost
        self.calls_made: Counter[Call | None] = Counter()
        self._last_op: dict[Call, Node] = {}
        self._syntaxes: dict[int, Syntax] = {}
        for node in reversed(computed):
            self._add_calls_of(node)

    def ending_with(self, node: Node) -> Iterator[Call]:
        """The calls whose last op this is, from the inside out."""
        call = node.call
        while call is not None and self._last_op[call] is node:
            yield call
            call = call.caller

    def syntax(self, call: Call) -> Syntax:
        if id(call.code) not in self._syntaxes:
            self._syntaxes[id(call.code)] = Syntax(call.code)
        return self._syntaxes[id(call.code)]

    def origin(self, call: Call) -> tuple[Call, ast.AST] | None:
        """The user's call that made this one, and the expression by which it did."""
        caller = call.caller
        if caller is None:
            return None
        if caller.is_ours:  # `module(x)` only passes x on to `forward`
            only_passes_on = caller not in self.ops and self.calls_made[caller] == 1
            return self.origin(caller) if only_passes_on and call.code.co_name == "forward" else None
        expression = self.syntax(caller).expression_at(call.offset)
        if expression is None or _is_callback(call, expression):
            return None
        return caller, expression

    def spellings(self, call: Call, part: ast.expr, is_constant: bool) -> Iterator[tuple[Call, ast.expr]]:
        """A part of an expression and, while that is a parameter or an item of one, the caller's argument."""
        for _ in range(_MOST_CALLERS):
            if is_constant:
                part = _before_reshaping(part)
            yield call, part
            variable = part.value if isinstance(part, ast.Subscript) and item_index(part) else part
            passed = self._argument(call, variable)
            if passed is None:
                return
            call, part = passed

    def is_loop_variable(self, node: Node, position: int) -> bool:
        """Whether an operator's operand is the x of `for x in xs`, or `xs[t]`, in the innermost loop around the op."""
        origin = node.call and self.origin(node.call)
        if not origin or not isinstance(origin[1], ast.BinOp) or len(self.ops[node.call]) > 1:
            return False
        caller, operator = origin[0], origin[1]
        for call, part in self.spellings(caller, [operator.left, operator.right][position], is_constant=False):
            loops = [outer for outer in self.syntax(call).around(part) if isinstance(outer, ast.For | ast.While)]
            if loops:
                return isinstance(loops[0], ast.For) and _is_target_of(loops[0], item_index(part) or part)
        return False

    def _add_calls_of(self, node: Node) -> None:
        new_calls = []
        call = node.call
        while call is not None and call not in self.depth:
            new_calls.append(call)
            call = call.caller
        for call in reversed(new_calls):
            self.depth[call] = self.depth[call.caller] + 1
            self.calls_made[call.caller] += 1
            self._last_op[call] = node

    def _argument(self, call: Call, variable: ast.expr) -> tuple[Call, ast.expr] | None:
        """The caller and its expression, if the variable is a parameter that still has the value it was given."""
        code = call.code
        parameters = list(code.co_varnames[: code.co_argcount])
        if not isinstance(variable, ast.Name) or variable.id not in parameters:
            return None
        origin = self.origin(call)
        if origin is None or self.syntax(call).may_be_assigned_before(variable):
            return None
        caller, expression = origin
        if not isinstance(expression, ast.Call) or has_star(expression.args):
            return None
        if parameters[0] in ("self", "cls", "ctx"):
            del parameters[0]
        passed = dict(zip(parameters, expression.args, strict=False))
        for keyword in expression.keywords:
            passed[keyword.arg or "**"] = keyword.value
        # `functools.partial` shifts the arguments, and then some parameter seems to get none.
        is_called_directly = code.co_name in ("forward", self.syntax(caller).callee(expression))
        if variable.id in passed and (is_called_directly or passed.keys() == set(parameters)):
            return caller, passed[variable.id]
        return None


def _is_callback(call: Call, expression: ast.AST) -> bool:
    """Whether it was not the expression that made the call, but a built-in function that the expression calls."""
    match expression:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr="reduce" as name)) if name in _CALL_MANY_TIMES:
            return call.code.co_name not in (name, "__call__")
    return False


def _is_target_of(loop: ast.For, part: ast.expr) -> bool:
    targets = [target.id for target in ast.walk(loop.target) if isinstance(target, ast.Name)]
    return isinstance(part, ast.Name) and part.id in targets


def _before_reshaping(part: ast.expr) -> ast.expr:
    """`x[t]`, for `x[t].unsqueeze(0)`. On a constant, such a method leaves no node."""
    while isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute) and part.func.attr in _KEEP_THE_VALUES:
        part = part.func.value
    return part
