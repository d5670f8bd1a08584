"""Where each value comes from, seen through the ops that only move elements about.

Between two layers a sequence is stacked, transposed, packed and sliced again. A picture should show one arrow from
h₃ to the cell above it. A `Link` is such an arrow.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, ops
from minigrad.support.grouping import gathered
from minigrad.timeline.calls import author_calls, library_calls
from minigrad.timeline.elements import ALL as ALL
from minigrad.timeline.elements import Elements, Held
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import Timeline, magnitude, norm
from minigrad.timeline.moves import MOVES, is_along_last_axis, is_embedding, is_selection
from minigrad.timeline.steps import Step, Use
from minigrad.timeline.stretches import Stretches, are_distinct
from minigrad.timeline.wiring import size

NO_OPERAND = -1  # of a link that only shows where a value goes: no op reads it, so it has no gradient
_MOST_GRADIENTS_KEPT = 4


class Link(NamedTuple):
    """Elements `positions` of `source` are elements `slots` of `user.inputs[operand]`. Both count flat."""

    source: Node
    positions: Any
    user: Node
    operand: int
    slots: Any
    only: int | None = None  # if given, the link counts just for the user's elements in this column

    def part(self, chosen: Stretches) -> "Link":
        """The link for some of its elements."""
        positions = chosen if self.positions is ALL else self.positions[chosen]
        slots = chosen if self.slots is ALL else self.slots[chosen]
        return self._replace(positions=positions, slots=slots)


class Flow:
    """`nodes` are the ones that a picture may show, and `links` joins them.

    With `see_through`, ops that only move elements are left out, and links run past them. So are the `hidden`.
    """

    def __init__(self, timeline: Timeline, see_through: bool = True, hidden: Container[Node] = ()) -> None:
        self.timeline = timeline
        self.calls = library_calls(timeline)
        self.author_calls = author_calls(timeline)
        self.steps = [step for row in timeline.rows for step in row.steps]
        self.states = timeline.states
        self.weights = {node for node, role in timeline.roles.items() if role == "weight"} - self.states.keys()
        self._in_cells = {node for step in self.steps for node in _cell_proper(step)}
        # A parameter, repeated over the batch, is not seen through: its own gradient is the sum over the batch.
        incoming = {user.inputs[operand] for user, operand in timeline.state_reads}
        self.learned_starts = {x for x in incoming if x.op in MOVES and self.weights.issuperset(x.parents)}

        self._elements = Elements(timeline)
        self.behind_cut: set[Node] = set()  # seen through, with a `detach()` on the way
        self.links: dict[Node, list[Link]] = {}  # into each node
        self.uses: defaultdict[Node, list[Link]] = defaultdict(list)  # out of each node
        for node in timeline.nodes:
            if see_through and self._only_moves(node):
                self._see_through(node)
            elif see_through and self._is_data(node) and self._elements.see_through_copy(node):
                continue
            elif node not in hidden:
                self.links[node] = [link for link in self._links_into(node) if link.source not in hidden]
        self._keep_what_is_read()
        self.nodes = list(self.links)
        # The links into one op come one after another, and a stack has as many as there are steps.
        sent = functools.lru_cache(1)(timeline.sent)
        # So do the wires of a sequence's steps, of which each is a part of the same gradient.
        self._sent = functools.lru_cache(_MOST_GRADIENTS_KEPT)(functools.partial(_sum_sent, sent))

    def sources(self, node: Node) -> list[Node]:
        return [link.source for link in self.links.get(node, ())]

    def users(self, node: Node) -> set[Node]:
        return {link.user for link in self.uses[node]}

    def origins(self, node: Node) -> list[Held]:
        """The nodes whose elements this one holds: each with the positions there, and the slots here."""
        return self._elements.held_by(node)

    def past(self, link: Link) -> dict[Node, Link]:
        """The links that would stand for this one if its source, which moves elements, were seen through."""
        links = {}
        for source, positions, slots in self._elements.held_at(link.source, link.positions):
            links[source] = link.part(slots)._replace(source=source, positions=positions)
        return links

    # Making the links

    def _see_through(self, node: Node) -> None:
        self._elements.see_through(node)
        if node.op is None or not self.behind_cut.isdisjoint(self.timeline.parents[node]):
            self.behind_cut.add(node)

    def _links_into(self, node: Node) -> Iterator[Link]:
        for operand, parent in enumerate(node.inputs):
            if type(parent) is Node:
                for source, positions, slots in self._elements.held_by(parent):
                    is_layers_own = source.role == "mask" and node in self.calls  # as a convolution's padding is
                    if self.timeline.rows or not is_layers_own:
                        yield Link(source, positions, node, operand, slots)

    def _keep_what_is_read(self) -> None:
        """After `outputs[-1]`, nothing reads the other steps' outputs. Their cells did run, and so they stay."""
        for node in reversed(list(self.links)):
            if node in self.uses or node in self._in_cells or node in self.timeline.roots:
                for link in self.links[node]:
                    self.uses[link.source].append(link)
            else:
                del self.links[node]

    def _is_data(self, node: Node) -> bool:
        timeline = self.timeline
        return bool(timeline.rows) and timeline.roles.get(node) == "input" and node not in timeline.roots

    def _only_moves(self, node: Node) -> bool:
        timeline = self.timeline
        always_shows = node in timeline.roots or node in self.states or node in self.weights
        if always_shows or node in self.learned_starts or node.shape is None:
            return False
        if node.op is None:
            source = timeline.cuts.get(node)
            return source is not None and size(source) == size(node)
        if node.op is ops.where:
            return self._zeroes_padding(node)
        if node.op not in MOVES or is_embedding(node) or is_selection(node):
            return False
        return not self._joins_features(node) and not self._is_within_cell(node)

    def _zeroes_padding(self, node: Node) -> bool:
        """A layer with `lengths` ends with where(mask, outputs, 0)."""
        condition, _, otherwise = node.inputs
        is_layers_mask = type(condition) is Node and condition.role == "mask"
        return is_layers_mask and type(otherwise) is not Node and node not in self.timeline.place

    def _joins_features(self, node: Node) -> bool:
        """`cat([x, h])` is part of the architecture. A concatenation of one row's steps is not."""
        if node.op is not ops.concat or node in self.timeline.totals:
            return False
        place = self.timeline.place
        if node in place:  # unless it only packs the step's states into one tensor
            return set(self.timeline.parents[node]) != set(place[node].states.values())
        steps = {place.get(part) for part in self.timeline.parents[node]}
        rows = {step and step.row for step in steps}
        joins_steps = len(steps) > 1 and len(rows) == 1
        return is_along_last_axis(node) and not joins_steps

    def _is_within_cell(self, node: Node) -> bool:
        """Whether a cell rearranges what it has computed itself, as when it slices its gates."""
        if node not in self._in_cells:
            return False
        place = self.timeline.place
        for parent in self.timeline.parents[node]:
            is_shown = parent in self._in_cells and not self._elements.is_seen_through(parent)
            if is_shown and place[parent] is place[node]:
                return True
        return False

    # Gradients

    def gradient(self, links: list[Link], columns: dict[Node, Any]) -> float | None:
        """The gradient along these links: a scalar with its sign, or else the norm. None if there is no gradient."""
        by_source = defaultdict(list)
        for link, grad in self._sent_along(links, columns):
            is_cut = link.user.inputs[link.operand] in self.behind_cut
            if not is_cut and not isinstance(grad, dict | None):
                flat = np.reshape(grad, -1)
                along = flat if link.slots is ALL else link.slots.of(flat)
                by_source[link.source].append((link.positions, self._without_waiting(link, along)))
        if not by_source:
            return None
        pieces = [piece for parts in by_source.values() for piece in _added(parts)]
        if sum(map(len, pieces)) <= 1:
            return magnitude(np.concatenate(pieces))
        return norm(np.array([norm(piece) for piece in pieces]))

    def _without_waiting(self, link: Link, grad: Any) -> Any:
        """In a reverse row, a short sequence keeps its initial state through the padding. That is no recurrence."""
        source = link.source
        step = self.timeline.place.get(source)
        if step is None or not step.row.reverse or unmasked(source) is source:
            return grad
        has_begun = np.broadcast_to(self.timeline.values[source.inputs[0]], source.shape)
        return np.where(has_begun.reshape(-1)[link.positions], grad, 0)

    def _sent_along(self, links: list[Link], columns: dict[Node, Any]) -> Iterator[tuple[Link, Any]]:
        """Each link, with the gradient of its whole operand. Links that differ in their user or column count as one."""
        links = [link for link in links if link.operand != NO_OPERAND]
        whole = gathered((_carried(link), link) for link in links if link.only is None)
        for alike in whole.values():
            yield alike[0], self._sent(tuple((link.user, link.operand) for link in alike))
        partial = gathered(((link.user, link.operand, link.source), link) for link in links if link.only is not None)
        for (user, operand, _), alike in partial.items():
            wanted = np.array([link.only for link in alike])
            grads = self.timeline.sent(user, only=np.isin(columns[user], wanted), to=user.inputs[operand])
            yield alike[0], grads.get(operand)


def _carried(link: Link) -> Hashable:
    """Equal for links that bring the same elements to several users of one operand, as attention's do at each step."""
    return link.source, link.user.inputs[link.operand], id(link.positions), id(link.slots)


@np.errstate(all="ignore")
def _sum_sent(sent: Callable[..., dict[int, Any]], uses: tuple[Use, ...]) -> Any:
    """The sum of the gradients that some uses send to their one operand. None if they send none."""
    total = None
    for user, operand in uses:
        sends_all_at_once = user.op is not None and user.op.joint_rule is not None
        grad = sent(user, to=None if sends_all_at_once else user.inputs[operand]).get(operand)
        if not isinstance(grad, dict | None):
            total = grad if total is None else total + grad
    return total


def _cell_proper(step: Step) -> list[Node]:
    """A step's cell, without the ops around a layer that is called for one step at a time."""
    return [node for node in step.cell if node.scope.loop is not None] or step.cell


@np.errstate(all="ignore")
def _added(parts: list[tuple[Any, Any]]) -> list[Array]:
    """Gradient accumulation: an element that was used several times gets the sum. A part is (positions, gradient).

    The result comes in pieces that share no element.
    """
    grads = [grad for _, grad in parts]
    if all(positions is ALL for positions, _ in parts):
        return [functools.reduce(np.add, grads)]
    used = [Stretches(np.zeros(1, int), len(grad)) if positions is ALL else positions for positions, grad in parts]
    if are_distinct(used):
        return grads
    _, elements = np.unique(np.concatenate([np.asarray(positions) for positions in used]), return_inverse=True)
    return [np.bincount(elements, np.concatenate(grads))]
