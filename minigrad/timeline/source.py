"""What the user's source calls each tensor. A node knows its place in the code, and so its expression."""

import ast
import dis
import functools
import linecache
from collections.abc import Sequence
from itertools import groupby
from types import CodeType
from typing import Any, NamedTuple

from minigrad import nn
from minigrad.api import Tensor
from minigrad.engine import Node
from minigrad.engine.support.calls import Call
from minigrad.timeline.wiring import Wiring, line_of

_LIBRARY = {"mg", "minigrad", "torch", "F"}
_KEEP_ORDER = {"cat", "concat", "stack", "matmul", "mm", "mv", "bmm", "dot", "linear", "add", "mul"}  # of operands
_GIVE_SEVERAL = {"chunk", "split", "unbind", "max", "min", "sort", "topk", "scan", "list", "tuple"}
_GIVE_SEVERAL_KINDS = {"RNN", "LSTM", "GRU", "Recurrent", "LSTMCell"}


class _Site(NamedTuple):
    """The names in one expression. None stands for a part that has no name."""

    target: str | None
    operands: list[str | None]
    is_operator: bool = True
    function: str = ""  # the last word of what a call calls
    callee: str | None = None  # the variable that it calls, unless that is a tensor's method or the library's


class Source:
    """Only names that were really bound to a node are noted. One name may still have been bound to several."""

    def __init__(self, wiring: Wiring) -> None:
        self.assigned: dict[Node, str] = {}
        self.read: dict[Node, list[tuple[Node, str]]] = {}  # by an op: its operands' names
        self.called: dict[Node, str] = {}  # the variable that held the built-in module in which an op ran
        computed = [node for node in wiring.nodes if node.op is not None and node.code is not None]
        one_of_each = {line_of(node): node for node in computed}
        sites = {line: _site(node.code, node.offset) for line, node in one_of_each.items() if node.code}
        for (line, _), group in groupby(computed, lambda node: (line_of(node), node.scope)):
            nodes = list(group)
            if (site := sites.get(line)) and site.is_operator and len({node.op for node in nodes}) == 1:
                for node in nodes:
                    self._note(site, node, node.inputs)
            elif site:
                self._note_call(site, nodes)

    def _note(self, site: _Site, result: Node, operands: Sequence[Any]) -> None:
        if site.target and site.function not in _GIVE_SEVERAL:
            self.assigned[result] = site.target
        pairs = zip(operands, site.operands, strict=False)
        self.read[result] = [(x, name) for x, name in pairs if type(x) is Node and name]

    def _note_call(self, site: _Site, nodes: list[Node]) -> None:
        """A call into the library runs several ops, of which the last gives its result."""
        last, scope = nodes[-1], nodes[-1].scope
        is_method = hasattr(Tensor, site.function) and not site.callee
        is_module = bool(site.callee) and scope.kind in nn.__all__
        if is_module and not scope.module:
            self.called |= dict.fromkeys(nodes, site.callee or "")
        if is_module and (scope.kind in _GIVE_SEVERAL_KINDS or scope.module[-1:].isdigit()):
            return  # a Sequential's part is neither given the call's argument nor gives its result
        given = [x for x in _operands(last, set(nodes)) if not (is_module and x.info and x.info.is_parameter)]
        is_in_order = site.function in _KEEP_ORDER or (len(given) == 1 and (is_module or is_method or site.is_operator))
        self._note(site, last, given if is_in_order and len(given) == len(site.operands) else ())


def _operands(node: Node, unvisited: set[Node]) -> list[Node]:
    """What some ops were given, from left to right in their formula."""
    found, waiting, inside = [], [node], set(unvisited)
    while waiting:
        if (node := waiting.pop()) not in inside:
            found.append(node)
        elif node in unvisited:
            unvisited.remove(node)
            waiting += reversed(node.parents)
    return found


def callee(call: Call) -> str | None:
    """The variable, attribute or function that was called: `encode`, attn for `self.attn`, layers for `layers[i]`.

    It is None if minigrad made the call, as it does of a module's `forward`: the module's name is its caller's callee.
    """
    if call.caller is None or call.caller.is_ours:
        return None
    return _callee(call.caller.code, call.offset)


@functools.lru_cache(256)
def _callee(code: CodeType, offset: int) -> str | None:
    expressions = _expressions("".join(linecache.getlines(code.co_filename)))
    span = list(code.co_positions())[offset // 2]
    expression, _ = expressions.get(span[1::2], (None, None))
    if not isinstance(expression, ast.Call):
        return None
    function = expression.func
    while isinstance(function, ast.Subscript) and not _name(_words(code), function):
        function = function.value
    return _name(_words(code), function)


def _site(code: CodeType, offset: int) -> _Site | None:
    linecache.checkcache(code.co_filename)
    expressions = _expressions("".join(linecache.getlines(code.co_filename)))
    span = list(code.co_positions())[offset // 2]
    # Python starts a call that is chained over several lines at its last method, so a call is known by its end.
    if not (found := expressions.get(span) or expressions.get(span[1::2])):
        return None
    (expression, target), name = found, functools.partial(_name, _words(code))
    match expression:
        case ast.BinOp(left=left, op=ast.MatMult(), right=right):  # of a vector, it is several ops
            return _Site(name(target), [name(left), name(right)], function="matmul")
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return _Site(name(target), [name(left), name(right)])
        case ast.UnaryOp(operand=value) | ast.Attribute(value=value) | ast.Subscript(value=value, ctx=ast.Load()):
            return _Site(name(target), [name(value)])
        case ast.Call(func=function, args=args):
            word, callee = getattr(function, "attr", getattr(function, "id", "")), name(function)
            if isinstance(function, ast.Attribute) and (owner := name(function.value)) != "self":
                args, callee = args if owner in _LIBRARY else [function.value, *args], None
            if word in ("cat", "concat", "stack"):
                args = getattr(args[0], "elts", []) if args else []
            operands = [name(x) for x in args if not isinstance(x, ast.Constant)]
            return _Site(name(target), operands, False, word, callee)
    return None


@functools.lru_cache(16)
def _expressions(source: str) -> dict[tuple[Any, ...], tuple[ast.AST, ast.AST | None]]:
    """By its span, each expression of a file, with what it is assigned to."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    targets: dict[ast.AST | None, Any] = {}
    found: dict[tuple[Any, ...], tuple[ast.AST, ast.AST | None]] = {}
    for node in ast.walk(tree):  # parents first
        match node:
            case ast.Assign():  # in `x = hs[layer] = ...`, x only passes the state on
                targets[node.value] = min(node.targets, key=lambda target: isinstance(target, ast.Name))
            case ast.AnnAssign() | ast.NamedExpr():
                targets[node.value] = node.target
            case ast.AugAssign():
                targets[node] = node.target
            case ast.IfExp():
                targets[node.body] = targets[node.orelse] = targets.get(node)
            case ast.Tuple(elts=values) if len(parts := getattr(targets.get(node), "elts", ())) == len(values):
                targets.update(zip(values, parts, strict=True))
        if isinstance(node, ast.expr | ast.AugAssign):
            span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
            found[span[1::2] if isinstance(node, ast.Call) else span] = node, targets.get(node)
    return found


@functools.lru_cache(64)
def _words(code: CodeType) -> set[tuple[Any, ...]]:
    """Each name that the code was compiled from, and where it ends. The file may have been edited since."""
    words: set[tuple[Any, ...]] = set()
    for instruction in dis.get_instructions(code):
        if (place := instruction.positions) is None:
            continue
        if isinstance(instruction.argval, str):
            words.add((instruction.argval, place.end_lineno, place.end_col_offset))
        elif "_FAST" in instruction.opname:
            # From Python 3.13, one instruction may load or store two locals of a line, with the first one's position.
            words.update((local, place.end_lineno, None) for local in instruction.argval)
    return words


def _name(words: set[tuple[Any, ...]], node: ast.AST | None) -> str | None:
    """`W`, `self.W` and `weights["W"]` are W, and `h[t]` is h. `W.T` and `z[:, :4]` have no name."""
    match node:
        case ast.Attribute(attr="T" | "mT" | "data" | "grad"):
            return None
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.Constant(value=str(word)):
            places = [(word, node.end_lineno, node.end_col_offset), (word, node.end_lineno, None)]
            return word if word != "_" and not words.isdisjoint(places) else None
        case ast.Subscript(slice=ast.Constant(value=str())):
            return _name(words, node.slice)
        case ast.Subscript(slice=index):
            picks = [x for x in getattr(index, "elts", [index]) if ast.unparse(x) not in (":", "...")]
            return _name(words, node.value) if len(picks) == 1 and isinstance(picks[0], ast.Name | ast.BinOp) else None
    return None
