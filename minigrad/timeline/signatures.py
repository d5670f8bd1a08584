"""Which nodes were the arguments of a call into minigrad, and which were its results.

The graph holds only the ops that the call ran. Where those leave a doubt, no node is given.
"""

import ast
from typing import TypeAlias

from minigrad.api import Tensor
from minigrad.engine import Node, ops
from minigrad.timeline.wiring import Wiring

Path: TypeAlias = tuple[int, ...]  # a place in nested tuples: c is at (1, 1) in `out, (h, c)`

_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "vstack"}
_KEEP_ORDER = _JOINS | {"matmul", "mm", "mv", "bmm", "dot", "linear", "add", "sub", "mul", "div", "where", "mse_loss"}
_GIVE_SEVERAL = {"chunk", "split", "tensor_split", "unbind", "scan", "pack_padded_sequence", "pad_packed_sequence"}
_GIVE_VALUES_AND_INDICES = {"max", "min", "sort", "topk"}


def is_module_call(node: Node) -> bool:
    return node.call is not None and node.call.code.co_name == "__call__"


def _is_method_call(node: Node) -> bool:
    """In `a.tanh()`, a is the operand. In `lib.tanh(c)` or `self.activation(c)`, the name before the dot is not."""
    if node.call is None:
        return False
    code = node.call.code
    is_wrapped_method = code.co_varnames[:1] == ("args",) and hasattr(Tensor, code.co_name)
    return is_wrapped_method or code.co_varnames[:1] == ("self",)


def arguments(wiring: Wiring, expression: ast.AST, nodes: list[Node]) -> list[tuple[ast.expr, Node]]:
    """Each part of the expression that is known to have been a node, given the ops that the expression ran."""
    match expression:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            if len(nodes) == 1 and len(nodes[0].inputs) == 2:
                pairs = zip([left, right], nodes[0].inputs, strict=True)
                return [(part, operand) for part, operand in pairs if type(operand) is Node]
            return _paired([left, right], _given(nodes))
        case ast.UnaryOp(operand=value) | ast.Attribute(value=value) | ast.Subscript(value=value, ctx=ast.Load()):
            return _paired([value], _given(nodes)[:1])
        case ast.Call() if is_module_call(nodes[-1]):
            return _module_arguments(wiring, expression, nodes)
        case ast.Call():
            return _function_arguments(expression, nodes)
    return []


def results(wiring: Wiring, expression: ast.AST, nodes: list[Node]) -> dict[Path, Node]:
    """The value of the expression. As a rule, the last op made it."""
    last = nodes[-1]
    function = _last_word(expression.func) if isinstance(expression, ast.Call) else ""
    if is_module_call(last):
        if last.scope.role == "layer" or last.scope.loop is not None:
            return _layer_results(wiring, nodes)
        if last.scope.role == "cell" and any(node.name == "c" for node in nodes):
            return {("hc".index(node.name),): node for node in nodes if node.name in ("h", "c")}
        if last.scope.kind == "MultiheadAttention":
            return {}
    elif function in _GIVE_SEVERAL:
        return {}  # each part gets its name where it is read
    elif function in _GIVE_VALUES_AND_INDICES and last.shape and len(_given(nodes)) == 1:
        return {(0,): last}
    return {(): last}


def _function_arguments(call: ast.Call, nodes: list[Node]) -> list[tuple[ast.expr, Node]]:
    function = _last_word(call.func)
    given = _given(nodes)
    parts = call.args
    if isinstance(call.func, ast.Attribute) and _is_method_call(nodes[-1]):
        tensor = call.func.value
        if len(given) == 1:  # the method's other arguments were sizes or axes
            return [(tensor, given[0])]
        position = 1 if function == "where" else 0  # a.where(mask, b) is where(mask, a, b)
        parts = [*parts[:position], tensor, *parts[position:]]
    if function in _JOINS:
        parts = _flattened(parts[:1])
    if function in _KEEP_ORDER or len(given) == 1:
        return _paired(parts, given)
    return []


def _module_arguments(wiring: Wiring, call: ast.Call, nodes: list[Node]) -> list[tuple[ast.expr, Node]]:
    given = [node for node in _given(nodes) if not _is_parameter(wiring, node)]
    if not given or not call.args:
        return []
    if not nodes[-1].scope.role:
        # Ops on a constant leave no node, so the module may have changed it before its first recorded op.
        scope = nodes[0].scope
        part = scope.module.rpartition(".")[2]
        may_be_changed = "Norm" in scope.kind or (part.isdigit() and part != "0")
        if len(given) > 1 or (given[0].op is None and may_be_changed):
            return []
        return _paired(call.args, given)

    # A recurrent layer or cell reads its input, then h, and then c. A constant input arrives in pieces.
    pieces = [node for node in given if node.op is None and node.role == "input"] or given[:1]
    states = [node for node in given if node.role != "input" and node is not pieces[0]]
    return [(call.args[0], piece) for piece in pieces] + _paired(_flattened(call.args[1:]), states)


def _layer_results(wiring: Wiring, nodes: list[Node]) -> dict[Path, Node]:
    """`output, h_n` or `output, (h_n, c_n)`. h_n stacks one state of each loop, and the output all those of one."""
    if all(not node.scope.step for node in nodes):
        return {}  # after one step, the two look alike
    inside = set(nodes)
    found: dict[Path, Node] = {}
    for node in nodes:
        is_result = node in wiring.roots or not inside.issuperset(wiring.users[node])
        if not is_result or node in wiring.made_of:
            continue
        stack = node.inputs[0] if node.op is ops.reshape else node
        loops = {parent.scope.loop for parent in stack.parents}
        if stack.op is not ops.stack or len(loops) < len(stack.parents):
            found[0,] = node
        elif node.scope.kind == "LSTM":
            found[1, int(stack.parents[0].name == "c")] = node
        elif node.scope.kind in ("RNN", "GRU"):
            found[1,] = node
    return found


def _given(nodes: list[Node]) -> list[Node]:
    """What some ops were given, from left to right in their formula. Masks that they made themselves are left out."""
    inside = set(nodes)
    visited = set()
    given = []
    waiting = [nodes[-1]]
    while waiting:
        node = waiting.pop()
        if node in visited:
            continue
        visited.add(node)
        if node in inside:
            waiting += reversed(node.parents)
        elif node.role not in ("mask", "dropout"):
            given.append(node)
    return given


def _paired(parts: list[ast.expr], given: list[Node]) -> list[tuple[ast.expr, Node]]:
    parts = [part for part in parts if not _is_literal(part)]
    if len(parts) != len(given):
        return []
    return list(zip(parts, given, strict=True))


def _flattened(parts: list[ast.expr]) -> list[ast.expr]:
    flat = []
    for part in parts:
        flat += part.elts if isinstance(part, ast.Tuple | ast.List) else [part]
    return flat


def _is_literal(part: ast.expr) -> bool:
    return isinstance(part.operand if isinstance(part, ast.UnaryOp) else part, ast.Constant)


def _is_parameter(wiring: Wiring, node: Node) -> bool:
    variables = wiring.made_of.get(node)
    return variables is not None and all(variable.is_parameter for variable in variables)


def _last_word(part: ast.expr) -> str:
    if isinstance(part, ast.Attribute):
        return part.attr
    return part.id if isinstance(part, ast.Name) else ""
