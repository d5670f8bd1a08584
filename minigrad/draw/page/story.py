"""The two passes as data for the page: every op with its numbers.

The page knows a node by its position in the order of recording. The backward pass takes them in the opposite order.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad.draw.options import Options
from minigrad.draw.page.naming import is_read_before_mask, names_of, state_name
from minigrad.draw.page.tensors import Tensors
from minigrad.draw.picture import Picture
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.support.words import say
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.steps import Step
from minigrad.unroll.series import state_grad

Json: TypeAlias = dict[str, Any]

_MOST_TENSORS = 4  # an op that sends back more gradients than this shows one number for each


class Story:
    """`columns`, `steps` and `played` are the columns, steps and ops on the page. steps= and sample= choose them."""

    def __init__(self, timeline: Timeline, options: Options, still: Picture) -> None:
        diagram = still.layout.diagram
        self.timeline = timeline
        self.options = options
        self.flow = still.analysis.flow
        self.columns_of = still.analysis.columns
        self._gradients = still.analysis.gradients
        self.times = diagram.times
        self.has_grads = diagram.has_grads

        self.columns: list[int] = []
        for span, is_shown in diagram.spans:
            if is_shown or options.steps is None:
                self.columns += span
        chosen = set(self.columns)
        rows = self.flow.timeline.rows  # those of the chosen sample
        steps = [step for row in rows for step in row.steps if step.column in chosen]
        self.steps = {step: i for i, step in enumerate(steps)}
        self.played = dict.fromkeys(node for node in timeline.nodes if node.op and self._is_played(node))

        # A replay has gradients for constants too, but `backward()` visits only what depends on a trainable tensor.
        last = timeline.nodes[-1].serial
        self.needed = timeline.downstream(self._trainable_leaves(), last)
        self._cut_off = timeline.downstream(list(timeline.cuts), last) - self.needed

        self._names = names_of(timeline, options.language)
        self._nodes: dict[int, Json] = {}
        self._sources_by_column: dict[Node, dict[int, list[Node]]] = {}
        self.tensors = Tensors(len(self.played))

    def _trainable_leaves(self) -> list[Node]:
        leaves: list[Node] = []
        for variable, nodes in self.timeline.inputs_of.items():
            if self.has_grads and variable.keeps_grad:
                leaves += nodes
        return leaves

    def _is_played(self, node: Node) -> bool:
        """An op in no step, such as x[t], goes with the steps that it touches."""
        timeline = self.timeline
        if not self.steps:
            return True
        if node in timeline.place:
            return timeline.place[node] in self.steps
        neighbours = [*timeline.parents[node], *timeline.users[node]]
        touched = [timeline.place[other] for other in neighbours if other in timeline.place]
        return not touched or any(step in self.steps for step in touched)

    def sources_by_column(self, node: Node) -> dict[int, list[Node]]:
        """Kept, since an op on a whole sequence has a source, and a box, in every step."""
        if node not in self._sources_by_column:
            place = self.timeline.place
            in_steps = [source for source in self.flow.sources(node) if source in place]
            self._sources_by_column[node] = gathered((place[source].column, source) for source in in_steps)
        return self._sources_by_column[node]

    def data(self) -> Json:
        """The two passes. "nodes" and "tensors" also get what is added after this call."""
        forward = [self.add(node) for node in self.played]
        backward = self._backward_pass() if self.has_grads else []
        return {"forward": forward, "backward": backward, "nodes": self._nodes, "tensors": self.tensors.entries}

    def _backward_pass(self) -> list[Json]:
        """The ops that `backward()` visits. A step in which it visits none gets an entry that says so."""
        timeline = self.timeline
        visited = {node for node in self.played if node in self.needed and timeline.grad(node) is not None}
        reached = {timeline.place.get(node) for node in visited}
        unreached = {result_of(step) for step in self.steps if step not in reached}

        entries = []
        for node in reversed(self.played):
            if node in visited:
                entries.append(self._chain_rule(node))
            elif node in unreached:
                entries.append({"node": self.add(node), "isUnreached": True})
        return entries

    def add(self, node: Node) -> int:
        """Put a node on the page, with its op and its inputs, and return its number."""
        number = self._add_numbers(node)
        entry = self._nodes[number]
        if node.op is None or "op" in entry:
            return number

        inputs: list[int | str] = []
        for argument in node.inputs:
            if type(argument) is not Node:
                inputs.append(_as_text(argument, self.options.language))
            elif len(node.parents) > _MOST_TENSORS and not self._is_played(argument):
                inputs.append(self._names.get(argument, "…"))  # of a step that steps= leaves out, only the name
            else:
                inputs.append(self._add_numbers(argument))
        entry["op"] = node.op.name
        entry["formula"] = node.op.formula
        entry["inputs"] = list(zip(_parameter_names(node), inputs, strict=False))
        return number

    def _add_numbers(self, node: Node) -> int:
        """Put a node on the page without its op, and return its number."""
        timeline = self.timeline
        number = timeline.position[node]
        if number not in self._nodes:
            step = timeline.place.get(node)
            self._nodes[number] = {
                "name": self._names.get(node, ""),
                "step": self.steps.get(step) if step else None,
                "isCut": node in self._cut_off,
                "isNeeded": node in self.needed,
                "uses": sum(timeline.grad(user) is not None for user in timeline.users[node]),
                **self._value_and_grad(timeline.values[node], timeline.grad(node)),
            }
        return number

    def add_as_labelled(self, node: Node) -> int:
        """Add a node with the gradient that its box shows. For a masked state, that is not the node's own."""
        if unmasked(node) is node:
            return self.add(node)
        grad = state_grad(node, self.timeline.grad)
        return self.add_piece(state_name(self.timeline, node), self.timeline.values[node], grad)

    def add_piece(self, name: str, value: Any, grad: Any) -> int:
        """Add numbers that are not one node's, such as one step's part of a sequence. Returns a new number."""
        number = len(self.timeline.nodes) + len(self._nodes)
        self._nodes[number] = {"name": name, **self._value_and_grad(value, grad)}
        return number

    def _value_and_grad(self, value: Any, grad: Any) -> Json:
        shown = {}
        if self.options.values is not False:
            shown["value"] = self.tensors.add(value)
        if self.has_grads:
            shown["grad"] = self.tensors.add(grad)
        return shown

    @np.errstate(all="ignore")
    def _chain_rule(self, node: Node) -> Json:
        """One step of the backward pass: the gradient that this op sends to each input."""
        assert node.op is not None
        entry: Json = {"node": self.add(node), "isElementwise": node.op.elementwise}
        if is_read_before_mask(self.timeline, node):
            entry["labelled"] = self.add_as_labelled(node)
        sent = self.timeline.sent(node)
        if len(sent) > _MOST_TENSORS:
            entry["sizes"] = [(position, rounded(magnitude(grad))) for position, grad in sent.items()]
        else:
            entry["sends"] = [self._sent_to_input(node, position, grad) for position, grad in sent.items()]
        return entry

    def _sent_to_input(self, node: Node, position: int, grad: Any) -> Json:
        op = node.op
        assert op is not None
        number = self.tensors.add(grad)
        if number is not None:
            self._gradients.on_edges[node, position] = self.tensors.magnitudes[number]
        entry: Json = {"input": position, "grad": number, "rule": ""}
        if op.derivatives:  # the last formula stands for all further inputs
            entry["rule"] = op.derivatives[min(position, len(op.derivatives) - 1)]

        shows_local = op.elementwise and self.options.values is not False
        rule = op.rules[position] if shows_local else None
        if rule:  # for a gradient of ones, an elementwise op's rule gives its local derivative
            value = self.timeline.values[node]
            local = rule(np.ones_like(value), value, *self.timeline.operands(node))
            entry["local"] = self.tensors.add(np.full(node.shape, local))
        return entry


def result_of(step: Step) -> Node:
    """The op that stands for a step: the last that makes one of its states, if it has any."""
    return max(step.states.values() or step.nodes, key=lambda node: node.serial)


def rounded(value: Any) -> float | str:
    """Six digits. JSON has no NaN and no infinity, so those become text."""
    value = float(value)
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return str(value)
    return float(f"{value:.6g}")


def _as_text(argument: Any, language: str) -> str:
    """An op's input that is not a node, such as an index or an axis."""
    if isinstance(argument, tuple):
        items = ", ".join(_as_text(item, language) for item in argument)
        return f"({items})".replace(", …)", ")")
    if isinstance(argument, slice):
        parts = [argument.start, argument.stop]
        if argument.step:
            parts.append(argument.step)
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(argument, np.ndarray) and argument.size > 1:
        return say("an array of shape {shape}", language, shape=argument.shape)
    if argument is ...:
        return "…"
    return str(argument)[:60]


@functools.lru_cache(256)
def _named_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]


def _parameter_names(node: Node) -> list[str]:
    """What the op's formula calls each input."""
    names = _named_parameters(node.op.forward) if node.op and node.op.formula else []
    return names + [f"part {i + 1}" for i in range(len(node.inputs))]
