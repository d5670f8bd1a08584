"""An op as its sign, and a few ops as a formula."""

import re

import numpy as np

from minigrad.draw.boxes.groups import ACTIVATIONS
from minigrad.draw.boxes.names import shown_name
from minigrad.draw.text import number, shortened
from minigrad.engine import Node, ops, reachable
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES, REDUCTIONS
from minigrad.timeline.wiring import name_of, size

_COMPARISON, _SUM, _PRODUCT, _POWER = range(4)
PRECEDENCE = {
    ops.less: _COMPARISON, ops.less_equal: _COMPARISON, ops.equal: _COMPARISON,
    ops.add: _SUM, ops.subtract: _SUM,
    ops.matmul: _PRODUCT, ops.multiply: _PRODUCT, ops.divide: _PRODUCT,
    ops.power: _POWER,
}  # fmt: skip
_MIRRORED = {ops.less: ">", ops.less_equal: "≥", ops.equal: "="}
_PREFIXES = {ops.negate: "−", ops.sum_: "Σ "}
_TIGHT_SIGNS = {ops.multiply: "·", ops.power: "^"}

_MOST_OPS = 11
_MOST_CHARACTERS = 24
_UNNAMED = "□"  # what the arrow brings
_WITHOUT_UNNAMED = {"^□·": "× ", "^□ ": "", "Σ □(?= /|$)": "sum", r"\(□\)|□": "( )"}
_OPERANDS_LOOK_ALIKE = re.compile(r"□.*□|ŷ.*ŷ|\b(\w+) [−+/] \1\b")  # as in (h − h)², of two steps' states


def symbol(node: Node) -> str:
    """An op's sign, with the plain number that it takes, as in "1 −"."""
    if node.op is None:
        return ""
    if node.op is ops.index:
        return _slice_in_brackets(node) or node.op.symbol
    if node.op not in PRECEDENCE:
        return shortened(node.op.symbol)

    left, right = ("" if type(item) is Node else _constant(item) for item in node.inputs)
    if node.op in _MIRRORED and not right:  # `v > 0` is recorded as `0 < v`
        return f"{_MIRRORED[node.op]} {left}" if left else "compare"
    if node.op is ops.power and right == "2":
        return "( )²"
    is_by_a_number = left or right or size(node) == 1
    sign = "×" if node.op is ops.multiply and is_by_a_number else node.op.symbol
    return f"{left} {sign} {right}".strip()


def _slice_in_brackets(node: Node) -> str:
    """Such as "[4:8]". Empty for any index but one plain slice."""
    items = [item for item in node.inputs[1] if item not in (..., None, slice(None))]
    if len(items) != 1 or not isinstance(items[0], slice) or items[0].step is not None:
        return ""
    start = items[0].start or 0
    stop = "" if items[0].stop is None else items[0].stop
    return f"[{start}:{stop}]"


def _constant(value: object) -> str:
    array = np.asarray(value)
    return number(array.item()) if array.size == 1 else "array"


def weight_name(node: Node) -> str:
    """Such as "W", or "gate.weight" for a module's `weight.T`."""
    while not name_of(node) and node.op in MOVES and len(node.parents) == 1:
        node = node.parents[0]
    default = "W" if len(node.shape) > 1 else "w"
    path = (name_of(node) or default).split(".")
    is_in_a_layers_cell = path[-3:-2] == ["cells"]  # as in "cells.0.weight"
    kept = path[-1:] if is_in_a_layers_cell else path[-2:]
    return shortened(".".join(kept))


def formula(nodes: list[Node], flow: Flow) -> str:
    """What the last of the ops computes. Empty if that would be long or misleading."""
    if len(nodes) > _MOST_OPS:
        return ""
    text = _written(nodes[-1], set(nodes), flow, _COMPARISON)
    if len(text) > _MOST_CHARACTERS or _OPERANDS_LOOK_ALIKE.search(text):
        return ""
    for pattern, words in _WITHOUT_UNNAMED.items():
        text = re.sub(pattern, words, text)
    return text


def _written(node: Node, inside: set[Node], flow: Flow, context: int) -> str:
    """It gets brackets if it binds less tightly than `context`."""
    if type(node) is not Node:
        return _constant(node)
    if node not in inside or node.op is None:
        origins = flow.origins(node)
        source = origins[0][0] if origins else node
        if source in inside and source is not node:
            return _written(source, inside, flow, context)
        return _operand_name(source, flow)
    if node.op in MOVES and node.op not in (ops.concat, ops.stack):
        return _written(node.inputs[0], inside, flow, context)
    if node.op in _PREFIXES:
        text = _PREFIXES[node.op] + _written(node.inputs[0], inside, flow, _PRODUCT)
        return f"({text})" if context > _PRODUCT else text
    if node.op not in PRECEDENCE:
        arguments = node.inputs if node.op.elementwise else node.parents
        listed = ", ".join(_written(argument, inside, flow, _COMPARISON) for argument in arguments)
        return f"{node.op.symbol}({listed})"

    level = PRECEDENCE[node.op]
    left = _written(node.inputs[0], inside, flow, level + 1 if node.op is ops.power else level)
    right = _written(node.inputs[1], inside, flow, level if node.op is ops.add else level + 1)
    sign = _TIGHT_SIGNS.get(node.op, " / " if node.op is ops.divide else f" {node.op.symbol} ")
    is_square = node.op is ops.power and right == "2"
    text = f"{left}²" if is_square else f"{left}{sign}{right}"
    return f"({text})" if level < context else text


def _operand_name(node: Node, flow: Flow) -> str:
    if node not in flow.weights:
        return shown_name(node, flow) or _stand_in(node, flow)
    is_penalty = is_a_penalty(node, flow) and not name_of(node)
    return "penalty" if is_penalty else weight_name(node)


def is_a_penalty(node: Node, flow: Flow) -> bool:
    """One number that sums up some weights."""
    if size(node) != 1:
        return False
    return any(source.op in REDUCTIONS for source in reachable([node], flow.sources))


def _stand_in(node: Node, flow: Flow) -> str:
    """For an operand with no name. Only the two sides of an error are ŷ and y."""
    role = flow.timeline.roles.get(node)
    if any(_is_an_error(user, flow) for user in flow.users(node)):
        return "y" if role == "target" else "ŷ"
    if node.op is None and size(node) == 1:
        return _constant(node.value)
    return "mask" if role == "mask" else _UNNAMED


def _is_an_error(node: Node, flow: Flow) -> bool:
    """A layer's output less a target that has no other name, which is then squared or made positive."""
    sides = flow.sources(node)
    targets = [side for side in sides if flow.timeline.roles.get(side) == "target"]
    if node.op is not ops.subtract or len(targets) != 1 or shown_name(targets[0], flow) not in ("", "y"):
        return False
    is_measured = all(user.op in (ops.power, ops.abs_) for user in flow.users(node))
    predictions = [side for side in sides if side not in targets]
    return is_measured and all(_is_a_layers_output(side, flow) for side in predictions)


def _is_a_layers_output(node: Node, flow: Flow) -> bool:
    has_weights = not flow.weights.isdisjoint(flow.sources(node))
    return has_weights or node in flow.states or node.op in ACTIVATIONS
