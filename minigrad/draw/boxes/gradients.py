"""The size of the gradient along a wire."""

from collections.abc import Sequence

from minigrad.engine import Node
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import ALL, NO_OPERAND, Flow, Link
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import magnitude


class Gradients:
    """Each is computed once, though the same links make a wire at several details, and on both sides of a port."""

    def __init__(self, flow: Flow, columns: Columns | None) -> None:
        self._flow = flow
        self._columns = columns.of if columns else {}
        self.on_edges: dict[tuple[Node, int], float] = {}  # by user and operand. The page adds those that it knows
        # A link holds arrays, so it is known by its id. Keeping the link keeps that id from being used again.
        self._known: dict[tuple[int, ...], tuple[float | None, Sequence[Link]]] = {}

    def along(self, links: list[Link]) -> float | None:
        """A scalar with its sign, or else the norm. None if there is no gradient."""
        key = tuple(map(id, links))
        if key not in self._known:
            self._known[key] = self._computed(links), tuple(links)
        return self._known[key][0]

    def _computed(self, links: list[Link]) -> float | None:
        if len(links) != 1 or not _is_one_edge(links[0]):
            return self._flow.gradient(links, self._columns)
        link = links[0]
        if (link.user, link.operand) in self.on_edges:
            return self.on_edges[link.user, link.operand]
        grad = self._flow.timeline.sent(link.user, to=link.source).get(link.operand)
        return None if grad is None or isinstance(grad, dict) else magnitude(grad)


def _is_one_edge(link: Link) -> bool:
    """Most links are just an edge of the graph. Their gradient is what the op's rule for that input returns."""
    op = link.user.op
    has_own_rule = op is not None and op.joint_rule is None and link.operand != NO_OPERAND
    is_whole = link.positions is ALL and link.slots is ALL and link.only is None
    is_direct = has_own_rule and link.user.inputs[link.operand] is link.source
    return is_direct and is_whole and unmasked(link.source) is link.source
