"""The ops that one call ran: a call into minigrad, such as `layer_norm`, or a call of the author's module or helper."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from minigrad import nn
from minigrad.engine import Node, ops, reachable
from minigrad.engine.support.calls import Call
from minigrad.support.grouping import gathered
from minigrad.timeline.model import Timeline
from minigrad.timeline.moves import MOVES, is_selection
from minigrad.timeline.source import callee

_USUAL_NAMES = {
    "mse": "squared error",
    "cross entropy": "cross-entropy",
    "nll": "NLL",
    "l1": "absolute error",
    "bce": "binary cross-entropy",
    "binary cross entropy": "binary cross-entropy",
}
_BETWEEN_WORDS = re.compile(r"(?<=[a-zA-Z1])(?=[A-Z][a-z])|_")
_SLIDES_A_WINDOW = re.compile(r"\b(conv|conv transpose|pool)([12]d)?$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ANY_LAYER = {"fc", "dense", "layer", "layers", "module", "model", "net", "embeddings", "embeds", "linears", "fcs"}


@dataclass(eq=False)
class NamedCall:
    """The ops of one call share one of these."""

    name: str


def library_calls(timeline: Timeline) -> dict[Node, NamedCall]:
    """For each op of a call into minigrad that is known better by its name than by its formula, that call."""
    # A Sequential is one call into minigrad, in which each module has a scope of its own.
    by_call = gathered(((node.call, node.scope), node) for node in timeline.nodes if node.op is not None)
    calls: dict[Node, NamedCall] = {}
    for (call, _), nodes in by_call.items():
        name = library_name(call, nodes[-1]) if call else ""
        if name and (_hides_its_formula(nodes) or any(map(is_selection, nodes)) or _SLIDES_A_WINDOW.search(name)):
            calls.update(dict.fromkeys(nodes, NamedCall(name)))
    return calls


def _hides_its_formula(nodes: list[Node]) -> bool:
    """A weighted sum, and so a whole cell, is drawn by its parts. A mean or a single op needs no name."""
    computing = [node.op for node in nodes if node.op not in MOVES]
    is_recurrent = bool(nodes[0].scope.role)
    is_mean = set(computing) == {ops.sum_, ops.divide}
    return len(computing) > 1 and not (is_recurrent or is_mean or ops.matmul in computing)


def library_name(call: Call, node: Node) -> str:
    """Such as "layer norm", for `F.layer_norm` and `nn.LayerNorm` alike. An operator has no name."""
    word = node.scope.kind if _is_of_module(call) else call.code.co_name
    if word == "forward" and call.is_ours:  # a subclass called it, so name the class that defines it
        word = call.code.co_qualname.partition(".")[0].lstrip("_").removesuffix("Nd")
    if word.startswith("_") or word == "scan":
        return ""
    name = _BETWEEN_WORDS.sub(" ", word.replace("ReLU", "Relu")).lower().strip()
    name = name.removesuffix(" loss").removesuffix(" with logits")
    return _USUAL_NAMES.get(name, name)


def _is_of_module(call: Call) -> bool:
    return call.code is nn.Module.__call__.__code__


def author_calls(timeline: Timeline) -> dict[Node, NamedCall]:
    """For each op, the outermost call of the author's module, helper or Sequential that can be one box.

    Such a call makes no state, and it lies within one step or acts on a whole sequence at once.
    """
    if not timeline.rows:
        return {}
    states = timeline.states.keys()
    computed = [node for node in timeline.nodes if node.op is not None and node not in timeline.roles]
    by_call = gathered((call, node) for node in computed for call in _outermost_first(node.call))

    calls: dict[Node, NamedCall] = {}
    for call, nodes in by_call.items():  # a caller comes before what it calls
        if nodes[0] in calls or not states.isdisjoint(nodes):
            continue
        name = _author_name(call, nodes, timeline)
        if name and _is_one_stage(nodes, timeline):
            calls.update(dict.fromkeys(nodes, NamedCall(name)))
    return calls


def _outermost_first(call: Call | None) -> Iterator[Call]:
    path = []
    while call is not None:
        path.append(call)
        call = call.caller
    return reversed(path)


def _author_name(call: Call, nodes: list[Node], timeline: Timeline) -> str | None:
    """None for what is not the author's own, and for a script's body or a comprehension."""
    if _is_of_module(call):
        is_one_built_in = all(node.call is call and node.scope is nodes[0].scope for node in nodes)
        return _layer_name(call, nodes, timeline) if is_one_built_in else callee(call)
    if call.is_ours or call.caller is None:
        return None
    function = call.code.co_name
    if function == "<lambda>":
        return callee(call)
    if function in ("forward", "__call__"):
        owner = call.code.co_qualname.removesuffix(function).rstrip(".").rpartition(".")[2]
        variable = callee(call)
        return owner if variable in (None, function) else variable
    return None if function.startswith("<") else function


def _layer_name(call: Call, nodes: list[Node], timeline: Timeline) -> str | None:
    """The author's name for a built-in layer with weights, if it says more than the layer's kind does."""
    name = callee(call)
    scope = nodes[0].scope
    has_weights = any(timeline.roles.get(parent) == "weight" for node in nodes for parent in node.parents)
    if name is None or not has_weights or scope.role:
        return None
    words = [word.lower() for word in _WORD.findall(name)]
    telling = [word for word in words if len(word) > 2 or len(words) > 1]
    kind = scope.kind.lower()
    return name if any(word not in kind and word not in _ANY_LAYER for word in telling) else None


def _is_one_stage(nodes: list[Node], timeline: Timeline) -> bool:
    steps = {timeline.place[node] for node in nodes if node in timeline.place}
    return len(steps) <= 1 and not _loops_over_items(nodes, timeline)


def _loops_over_items(nodes: list[Node], timeline: Timeline) -> bool:
    """Whether a line runs again on something else, as on the next step's output. A loop over layers is a chain."""
    inside = set(nodes)
    lines = gathered((timeline.site[node], node) for node in nodes if node.op not in MOVES)
    for repeats in lines.values():
        first = repeats[0]
        again = next((node for node in repeats if node.call is not first.call), None)
        if again is not None:
            following = reachable([first], lambda node: inside.intersection(timeline.users[node]))
            if again not in following:
                return True
    return False
