"""The time step of each element, for ops that run on a whole sequence at once.

An embedding or an output layer is one op in the graph, yet each of its elements belongs to one step. A textbook draws
it once per step, and so do we: the steps spread from the loop to the ops before and after it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.timeline.flow import MOVES, REDUCTIONS, Flow, Link, is_along_last_axis, is_embedding, runs
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import SUMS, is_trainable, line_of, name_of, size

NONE, MIXED = -1, 2**30  # in place of a column: an element that belongs to no step, or to several


def _merged(a: Any, b: Any) -> Any:
    return np.where((a == b) | (a == NONE) | (b == NONE), np.maximum(a, b), MIXED)


def _merged_along(columns: Any, axes: Any) -> Any:
    highest = columns.max(axes, keepdims=True, initial=NONE)
    return np.where(((columns == highest) | (columns == NONE)).all(axes, keepdims=True), highest, MIXED)


def _at(columns: Any, places: Any) -> Any:
    return columns[places] if np.ndim(columns) else columns


def _reading_states(step: Step) -> dict[tuple[Node, int], str]:
    """Each op and operand by which a step reads a state, with the state's name."""
    names = {node: name for name, node in reversed(step.incoming.items())}
    operands = ((node, i, x) for node in step.nodes for i, x in enumerate(node.inputs) if type(x) is Node)
    return {(node, i): names[x] for node, i, x in operands if x in names}


class Columns:
    """`drawn` are the nodes that get a place in the grid. The others, such as weights and targets, are operands."""

    def __init__(self, flow: Flow) -> None:
        self.flow, place = flow, flow.timeline.place
        self.of: dict[Node, Any] = {node: step.column for node, step in place.items()}  # a column, or a flat array
        self._as_read: dict[tuple[Node, int], Array] = {}  # the columns of an operand's elements, as its user has them
        self.read_whole: defaultdict[Node, set[int]] = defaultdict(set)  # operands of which each step reads all steps
        self._states = {use: name for row in flow.timeline.rows for use, name in self._uses_of_states(row)}
        states = [node for row in flow.timeline.rows for s in row.steps for node in s.states.values() or s.nodes]
        # The steps and their descendants, and the states and their ancestors.
        self.later = reachable(set(place) - flow.weights, flow.users)
        self.earlier = reachable(states, flow.sources)
        # What is trained and only read out with the states, such as a query, is drawn like what feeds them.
        trained = reachable(flow.weights, flow.users) - flow.weights - self.later - self.earlier
        self._read_out = trained.intersection(source for node in place for source in flow.sources(node))
        self.earlier |= reachable(self._read_out, flow.sources)
        # What reads only an initial state is drawn too, such as the loss of a first prediction.
        self.drawn = self.later | reachable({x.inputs[i] for x, i in self._states} & flow.links.keys(), flow.users)
        loose = [node for node in flow.nodes if node not in place]
        self._spread_back(loose)
        for node in loose:
            if node in self.later and node not in self.of:
                self._spread_forward(node)
        self._spread_back(loose)
        self.drawn.update(flow.timeline.roots)
        for node in flow.nodes:
            for reader in [node] if node in place else self._pooling(node):
                self._note_sequences(reader)

    def _pooling(self, node: Node) -> list[Node]:
        """For a softmax over the steps: its op that reads the scores, and those that weigh the steps by it."""
        scores = [x for x in self.flow.sources(node) if x.op is ops.log_softmax and x not in self.of]
        weighing = [x for x in self.flow.users(node) if x.op in (ops.matmul, ops.multiply)]
        return scores + weighing if node.op is ops.exp and scores and weighing else []

    def _uses_of_states(self, row: Row) -> Iterator[tuple[tuple[Node, int], str]]:
        """With `h = c = zeros`, the first step does not say which is which. It reads them as the last step does."""
        run = row.as_run()
        usual = _reading_states(run[-1])
        for step in run:
            uses = _reading_states(step)
            is_ambiguous = len(set(step.incoming.values())) < len(step.incoming) and len(uses) == len(usual)
            for use, name in zip(uses, (usual if is_ambiguous else uses).values(), strict=True):
                if step.states.get(name) in self.flow.states:
                    yield use, self.flow.states[step.states[name]]

    def _note_sequences(self, node: Node) -> None:
        links = [link for link in self.flow.links[node] if link.source in self.later and link.source in self.of]
        for operand in {link.operand for link in links}:
            if len({column for link in links if link.operand == operand for column, _ in self.parts(link)}) > 1:
                self.read_whole[node].add(operand)

    def state_of(self, link: Link) -> str | None:
        """The name of the state that a link brings into a step, if it brings one."""
        return self._states.get((link.user, link.operand))

    def where(self, node: Node) -> Hashable:
        """Ops can share a box only if this is the same for them."""
        return self.flow.timeline.place.get(node), self.spanned(node)

    def split(self, link: Link) -> Iterator[tuple[int | None, int | None, Link]]:
        """The parts of a link, each with the column that it leaves and the column that it enters."""
        leaves, enters = self.of.get(link.source), self.of.get(link.user)
        if isinstance(leaves, np.ndarray):
            spanned = set(self.spanned(link.user))
            for column, part in self.parts(link):
                if column in spanned or not isinstance(enters, np.ndarray):
                    yield column, column if column in spanned else enters, part
                else:
                    yield from ((column, other, part._replace(only=other)) for other in spanned)
        elif not isinstance(enters, np.ndarray):
            yield leaves, enters, link
        elif (link.user, link.operand) in self._as_read:
            for column, chosen in runs(self._as_read[link.user, link.operand][link.slots]):
                if column != NONE:
                    yield leaves, column, link.part(chosen)
        elif link.user in self.earlier and leaves in self.spanned(link.user):
            yield leaves, leaves, link
        else:
            yield from ((leaves, column, link._replace(only=column)) for column in self.spanned(link.user))

    def spanned(self, node: Node) -> tuple[int | None, ...]:
        """The columns in which a node has a box."""
        columns = self.of.get(node)
        return tuple(np.unique(columns[columns != NONE]).tolist()) if isinstance(columns, np.ndarray) else (columns,)

    def parts(self, link: Link) -> list[tuple[int, Link]]:
        """The parts of a link, each with the column that it leaves."""
        leaves = self.of[link.source]
        if not isinstance(leaves, np.ndarray):
            return [(leaves, link)]
        return [(column, link.part(chosen)) for column, chosen in runs(leaves[link.positions]) if column != NONE]

    def piece(self, array: Any, node: Node, column: int | None) -> Any:
        """One column's part of a node's value or gradient."""
        columns = self.of.get(node)
        if array is None or column is None or not isinstance(columns, np.ndarray):
            return array
        chosen = (columns == column).reshape(node.shape)
        box = array[np.ix_(*[chosen.any(tuple(set(range(chosen.ndim)) - {a})) for a in range(chosen.ndim)])]
        return box if box.size == chosen.sum() else array[chosen]

    def _settle(self, node: Node, columns: Any) -> None:
        lowest, highest = columns[columns != NONE].min(initial=MIXED), columns.max(initial=NONE)
        if NONE < highest < MIXED:
            self.of[node] = int(highest) if lowest == columns.min() == highest else columns.reshape(-1)

    # From the steps to the outputs

    def _spread_forward(self, node: Node) -> None:
        links = [link for link in self.flow.links[node] if link.source in self.drawn]
        links = self._without_context(node, links)
        has_steps = node.shape is not None and all(link.source in self.of for link in links)
        if not has_steps or (node.op in SUMS and self._starts_total(node)):
            return
        operands = {i: np.full(size(node.inputs[i]), NONE, np.int32) for i in {link.operand for link in links}}
        for link in links:
            operands[link.operand][link.slots] = _at(self.of[link.source], link.positions)
        self._as_read.update({(node, operand): columns for operand, columns in operands.items()})
        shaped = {operand: columns.reshape(node.inputs[operand].shape) for operand, columns in operands.items()}
        self._settle(node, np.broadcast_to(self._result(node, shaped), node.shape))

    def _starts_total(self, node: Node) -> bool:
        """A running total belongs to no step: it is `0 ± loss`, or a number that the same line changes again."""
        sums = reachable([node], lambda x: [y for y in self.flow.users(x) if y.op in SUMS and size(y) == 1])
        from_zero = any(type(x) is not Node and not np.any(x) for x in node.inputs)
        return from_zero or any(line_of(x) == line_of(node) for x in sums - {node})

    def _without_context(self, node: Node, links: list[Link]) -> list[Link]:
        """The links less any context vector, which is broadcast over a sequence and so sets no element's step."""
        counts = Counter(link.operand for link in links)
        spread = [link for link in links if counts[link.operand] > 1 or np.ndim(self.of.get(link.source, 0))]
        operands = {link.operand for link in spread}
        is_context = all(link.source in self.earlier for link in links if link.operand not in operands)
        broadcasts = is_along_last_axis(node) or (node.op not in MOVES and node.op is not ops.matmul)
        return spread if spread and is_context and broadcasts else links

    def _result(self, node: Node, operands: dict[int, Any]) -> Any:
        op = node.op
        if op is not None and op in MOVES and op is not ops.cast:
            arguments = self.flow.timeline.operands(node)
            for operand in range(len(arguments))[MOVES[op]]:
                arguments[operand] = operands.get(operand, np.full(np.shape(arguments[operand]), NONE))
            moved = np.asarray(op.forward(*arguments))
            return _merged_along(moved, -1) if is_along_last_axis(node) else moved
        if op in REDUCTIONS:
            return _merged_along(operands[0], node.inputs[1])
        if op is ops.matmul and 0 in operands and operands[0].ndim > 1:
            rows = _merged_along(operands[0], -1)
            if 1 in operands:
                if rows.max(initial=NONE) == MIXED or operands[1].ndim < 2:
                    return MIXED
                self.read_whole[node].add(1)
            return rows if len(node.inputs[1].shape) > 1 else rows[..., 0]
        if op is None or not op.elementwise:
            operands = {operand: _merged_along(columns, None).item() for operand, columns in operands.items()}
        return reduce(_merged, operands.values())

    # From the steps to the inputs

    def _spread_back(self, loose: list[Node]) -> None:
        flow = self.flow
        for node in reversed(loose):
            uses = [link for link in flow.uses[node] if link.user in self.drawn]
            uses = uses if node in self._read_out else [link for link in uses if link.user in self.earlier]
            if node in self.of or not uses or node.shape is None:
                continue
            if any(self.state_of(link) for link in uses):
                self.drawn.add(node)
            elif not self._is_operand(node, uses):
                columns = np.full(size(node), NONE, np.int32)
                for link in uses:
                    read = _at(self._read_by(link), link.slots)
                    columns[link.positions] = _merged(columns[link.positions], read)
                self._settle(node, columns)
                for link in flow.links[node]:
                    self._read_by(link)
                if node in self.of or not (is_trainable(node) or size(node) == 1):
                    self.drawn.add(node)

    def _is_operand(self, node: Node, uses: list[Link]) -> bool:
        """Weights, masks, lengths and what a mask fills in are not what flows through the network.

        Nor are zeros that are added, which is all that is left of `0.9 * h₀` if h₀ needs no gradient.
        """
        is_blank = node.op is None and not name_of(node) and not self.flow.timeline.values[node].any()
        fills = (ops.where, ops.put, ops.add) if is_blank else (ops.where, ops.put)
        users = self.flow.timeline.users[node] if size(node) == 1 else [link.user for link in uses]
        is_filler = node.op is None and all(user.op in fills for user in users)
        masks = (x.op is ops.multiply and size(x) > size(node) and not self.flow.weights & {*x.parents} for x in users)
        is_mask = node.op is None and all(masks) and bool(np.isin(self.flow.timeline.values[node], (0, 1)).all())
        return node in self.flow.weights or node.dtype.kind == "b" or node.role == "dropout" or is_filler or is_mask

    def _read_by(self, link: Link) -> Any:
        """The columns in which a user reads its operand's elements."""
        user, operand = link.user, link.user.inputs[link.operand]
        columns = self.of.get(user, MIXED)
        if not isinstance(columns, np.ndarray):
            return columns
        columns = columns.reshape(user.shape)
        if (user.op is ops.matmul and link.operand == 0) or user.op is ops.concat or user.op in REDUCTIONS:
            columns = _merged_along(columns, -1)
        elif is_embedding(user):
            columns = _merged_along(columns, -1)[..., 0]
        elif user.op is None or not user.op.elementwise:
            return MIXED
        fits = all(a in (1, b) for a, b in zip(columns.shape, operand.shape, strict=False))
        if columns.ndim != len(operand.shape) or not fits:
            return MIXED
        self._as_read[user, link.operand] = read = np.broadcast_to(columns, operand.shape).reshape(-1)
        return read
