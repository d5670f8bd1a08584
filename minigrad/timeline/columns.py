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
from minigrad.timeline.column_arrays import (
    MIXED,
    NONE,
    at,
    collapsed,
    distinct,
    elements_by_column,
    merged,
    merged_along,
    reshaped,
)
from minigrad.timeline.elements import ALL, runs
from minigrad.timeline.flow import Flow, Link
from minigrad.timeline.masks import masking
from minigrad.timeline.moves import MOVES, is_along_last_axis, is_embedding, reduced_axes
from minigrad.timeline.stretches import Stretches
from minigrad.timeline.wiring import is_trainable, size


class Columns:
    """`drawn` are the nodes that get a place in the grid. The others, such as weights and targets, are operands."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        place = flow.timeline.place
        self.of: dict[Node, Any] = {node: step.column for node, step in place.items()}  # a column, or an array of them
        self.read_whole: defaultdict[Node, set[int]] = defaultdict(set)  # operands of which each step reads all steps
        self.unread: dict[Node, set[int]] = {}  # columns that an op computed, and that nothing reads
        self._as_read: dict[tuple[Node, int], Array] = {}  # the columns of an operand's elements, as its user has them
        self._state_reads = flow.timeline.state_reads

        in_steps = (place.keys() & flow.links.keys()) - flow.weights
        ends = [node for step in flow.steps for node in step.states.values() or step.nodes]
        self.later = reachable(in_steps, flow.users)  # the steps, and what follows from them
        self.earlier = reachable(ends, flow.sources)  # the states, and what leads to them
        self._read_out = self._find_read_out()
        self.earlier |= reachable(self._read_out, flow.sources)
        # What reads only an initial state is drawn too, such as the loss of a first prediction.
        incoming = {user.inputs[operand] for user, operand in self._state_reads}
        self.drawn = self.later | reachable(incoming & flow.links.keys(), flow.users)

        self._spread([node for node in flow.nodes if node not in place])
        self.drawn.update(flow.timeline.roots)

    def _find_read_out(self) -> set[Node]:
        """What is trained, and meets the steps only after their states, as a query does. It is drawn like an input."""
        flow = self.flow
        place = flow.timeline.place
        others = flow.uses.keys() - self.later - flow.weights
        read_in_steps = {node for node in others if any(link.user in place for link in flow.uses[node])}
        trained = reachable(flow.weights, lambda node: flow.users(node) - self.later)
        return (trained & read_in_steps) - reachable(flow.states, flow.sources)

    def _spread(self, loose: list[Node]) -> None:
        """Give columns to the ops that are in no step."""
        for node in reversed(loose):
            self._spread_back(node)
        for node in loose:
            if node in self.later and node not in self.of:
                self._spread_forward(node)
        self._leave_to_calls_across_steps(loose)
        for node in reversed(loose):
            self._spread_back(node)
            self._leave_out_unread(node)
            self._leave_to_pooling(node)
        for node in self.flow.nodes:
            readers = [node] if node in self.flow.timeline.place else self._around_softmax(node)
            for reader in readers:
                self._note_sequences(reader)

    # What others ask

    def state_of(self, link: Link) -> str | None:
        """The name of the state that a link brings into a step, if it brings one."""
        return self._state_reads.get((link.user, link.operand))

    def spanned(self, node: Node) -> tuple[int | None, ...]:
        """The columns in which a node has a box."""
        return distinct(self.of[node]) if self._varies(node) else (self.of.get(node),)

    def where(self, node: Node) -> Hashable:
        """Ops can share a box only if this is the same for them."""
        return self.flow.timeline.place.get(node), self.spanned(node)

    def leaving(self, source: Node, positions: Any = ALL) -> set[int]:
        """The columns of some of a node's elements."""
        if not self._varies(source):
            return {self.of[source]} if source in self.of else set()
        if positions is ALL:
            return set(distinct(self.of[source]))
        return set(distinct(at(self.of[source], source.shape, positions)))

    def columns_read(self, node: Node, operand: int) -> set[int]:
        """The columns from which an operand's elements come, of those that follow from the steps."""
        columns = set()
        for link in self.flow.links[node]:
            if link.operand == operand and link.source in self.later:
                columns |= self.leaving(link.source, link.positions)
        return columns

    def of_operand(self, node: Node, operand: int) -> Array:
        """The column from which each element of an operand comes."""
        shape = node.inputs[operand].shape
        links = [link for link in self.flow.links[node] if link.operand == operand and link.source in self.of]
        if len(links) == 1 and links[0].slots is ALL:
            source = links[0].source
            return reshaped(self.of[source], source.shape, shape)
        columns = np.full(size(node.inputs[operand]), NONE, np.int32)
        for link in links:
            columns[link.slots] = at(self.of[link.source], link.source.shape, link.positions)
        return collapsed(columns.reshape(shape))

    def parts(self, link: Link) -> list[tuple[int, Link]]:
        """The parts of a link, each with the column that it leaves."""
        columns = self.of[link.source]
        if not self._varies(link.source):
            return [(columns, link)]
        if link.positions is ALL:
            return [(column, link.part(chosen)) for column, chosen in elements_by_column(columns, link.source.shape)]
        return _by_column(link, at(columns, link.source.shape, link.positions))

    def split(self, link: Link) -> Iterator[tuple[int | None, int | None, Link]]:
        """The parts of a link, each with the column that it leaves and the column that it enters."""
        if self._varies(link.source):
            spanned = self.spanned(link.user)
            for leaves, part in self.parts(link):
                if leaves in spanned:
                    yield leaves, leaves, part
                elif link.source not in self.later and link.user in self.earlier:  # from an encoder's input
                    yield from self._from_one_column(leaves, part)
                elif leaves not in self.unread.get(link.user, ()):
                    yield from self._to_every_column(leaves, part)
        else:
            yield from self._from_one_column(self.of.get(link.source), link)

    def _from_one_column(self, leaves: int | None, link: Link) -> Iterator[tuple[int | None, int | None, Link]]:
        user = link.user
        as_read = self._as_read.get((user, link.operand))
        if self._varies(user) and as_read is not None:
            for enters, part in _by_column(link, at(as_read, user.inputs[link.operand].shape, link.slots)):
                if enters not in self.unread.get(user, ()):
                    yield leaves, enters, part
        elif user in self.earlier and leaves in self.spanned(user):
            yield leaves, leaves, link
        else:
            yield from self._to_every_column(leaves, link)

    def _to_every_column(self, leaves: int | None, link: Link) -> Iterator[tuple[int | None, int | None, Link]]:
        for enters in self.spanned(link.user):
            yield leaves, enters, link._replace(only=enters) if self._varies(link.user) else link

    def piece(self, array: Any, node: Node, column: int | None) -> Any:
        """One column's part of a node's value or gradient. It keeps its axes if it is a block."""
        if array is None or column is None or not self._varies(node):
            return array
        chosen = self.of[node] == column
        block = array
        for axis in range(chosen.ndim):
            if chosen.shape[axis] > 1:
                others = tuple(other for other in range(chosen.ndim) if other != axis)
                block = block.compress(chosen.any(others), axis)
        repeats = size(node) // chosen.size
        is_block = block.size == chosen.sum() * repeats
        return block if is_block else array[np.broadcast_to(chosen, node.shape)]

    def _varies(self, node: Node) -> bool:
        """Whether a node's elements differ in their column."""
        return isinstance(self.of.get(node), np.ndarray)

    def _settle(self, node: Node, columns: Any) -> None:
        """A node gets no columns if any of its elements mixes steps."""
        columns = collapsed(np.asarray(columns))
        found = distinct(columns)
        if not found or MIXED in found or size(node) == 0:
            return
        if columns.size == 1:
            self.of[node] = found[0]
        else:
            missing_axes = (1,) * (len(node.shape) - columns.ndim)
            self.of[node] = columns.reshape(missing_axes + columns.shape)

    # From the steps to the outputs

    def _spread_forward(self, node: Node) -> None:
        links = [link for link in self.flow.links[node] if link.source in self.drawn]
        links = self._without_context(node, links)
        links = self._without_summaries(node, links)
        has_steps = node.shape is not None and all(link.source in self.of for link in links)
        if not has_steps or node in self.flow.timeline.totals:
            return
        operands = {}
        for operand in {link.operand for link in links}:
            operands[operand] = self.of_operand(node, operand)
            self._as_read[node, operand] = operands[operand]
        self._settle(node, self._result(node, operands))

    def _without_context(self, node: Node, links: list[Link]) -> list[Link]:
        """The links less any context vector, which is broadcast over a sequence and so sets no element's step."""
        counts = Counter(link.operand for link in links)
        sequences = {link.operand for link in links if counts[link.operand] > 1 or self._varies(link.source)}
        is_context = all(link.source in self.earlier for link in links if link.operand not in sequences)
        broadcasts = is_along_last_axis(node) or (node.op not in MOVES and node.op is not ops.matmul)
        if sequences and is_context and broadcasts:
            return [link for link in links if link.operand in sequences]
        return links

    def _without_summaries(self, node: Node, links: list[Link]) -> list[Link]:
        """The links less what came from all steps and is broadcast over them, as in `outputs - outputs.mean(0)`."""
        in_steps = [link for link in links if link.source in self.of]
        summaries = [link for link in links if link.source not in self.of]
        if not in_steps or not summaries or node.op is None or not node.op.elementwise:
            return links
        columns = reduce(merged, [self.of_operand(node, operand) for operand in {link.operand for link in in_steps}])
        time_axes = [axis for axis in range(-columns.ndim, 0) if columns.shape[axis] > 1]
        for link in summaries:
            shape = (1,) * columns.ndim + node.inputs[link.operand].shape
            has_time_axis = any(shape[axis] > 1 for axis in time_axes)
            if has_time_axis or self._normalises(node, link):
                return links
        return in_steps if time_axes else links

    def _normalises(self, node: Node, link: Link) -> bool:
        """Whether the op is part of a batch norm, or of a softmax that is written out. Each of those is one box."""
        is_one_call = link.source.call is node.call
        is_sum = any(x.op is ops.sum_ for x in [link.source, *self.flow.sources(link.source)])  # perhaps plus ε
        return is_one_call or (node.op is ops.divide and is_sum)

    def _result(self, node: Node, operands: dict[int, Array]) -> Any:
        """The columns of an op's result, from those of its operands."""
        axes = reduced_axes(node)
        if axes is not None and 0 in operands:
            return merged_along(operands[0], axes)
        if is_along_last_axis(node):
            return reduce(merged, [merged_along(columns, -1) for columns in operands.values()])
        if node.op in MOVES and node.op is not ops.cast:
            return self._moved(node, operands)
        if node.op is ops.matmul and all(len(item.shape) > 1 for item in node.inputs):
            return self._product(node, operands)
        if node.op is ops.matmul and operands.keys() == {0}:  # by a vector
            return merged_along(operands[0], -1)[..., 0]
        if node.op is not None and node.op.elementwise:
            return reduce(merged, operands.values())
        return reduce(merged, [merged_along(columns, None).reshape(()) for columns in operands.values()])

    def _moved(self, node: Node, operands: dict[int, Array]) -> Any:
        assert node.op is not None
        arguments = self.flow.timeline.operands(node)
        for operand in range(len(arguments))[MOVES[node.op]]:
            arguments[operand] = np.broadcast_to(operands.get(operand, NONE), np.shape(arguments[operand]))
        return node.op.forward(*arguments)

    def _product(self, node: Node, operands: dict[int, Array]) -> Any:
        """Element (i, j) of a @ b is made from row i of a and column j of b."""
        from_a = merged_along(operands[0], -1) if 0 in operands else np.array(NONE)
        from_b = merged_along(operands[1], -2) if 1 in operands else np.array(NONE)
        both = merged(from_a, from_b)
        if MIXED not in both or MIXED in from_a or 0 not in operands:
            return both
        self.read_whole[node].add(1)  # as each query reads every key
        return from_a

    def _leave_to_calls_across_steps(self, loose: list[Node]) -> None:
        """A call such as `cumsum` or `ctc_loss` combines each step with others. So it is one box, in no column."""
        calls = self.flow.calls
        across_steps = {calls[node] for node in loose if node in calls and self._combines_steps(node)}
        for node in loose:
            if calls.get(node) in across_steps:
                self.of.pop(node, None)

    def _combines_steps(self, node: Node) -> bool:
        sources = self.later.intersection(self.flow.sources(node))
        reads_single_steps = bool(sources) and sources <= self.of.keys()
        return reads_single_steps and node not in self.of and node.op is not None and node.op.elementwise

    def _leave_out_unread(self, node: Node) -> None:
        """In `head(outputs)[:, -1]`, the head has a box at the last step only."""
        is_output = node in self.later and node not in self.earlier and node not in self.flow.timeline.roots
        if not is_output or not self._varies(node):
            return
        read = set()
        for link in self.flow.uses[node]:
            is_read_whole = link.operand in self.read_whole.get(link.user, ())
            unread = set() if is_read_whole else self.unread.get(link.user, set())
            read |= self.leaving(node, link.positions) - unread
        unread = self.leaving(node) - read
        if read and unread:
            self.unread[node] = unread
            self.of[node] = np.where(np.isin(self.of[node], list(unread)), NONE, self.of[node])

    def _leave_to_pooling(self, node: Node) -> None:
        """A pooling is one box. So its mask, or the negation in `amin`, has no box in each column."""
        users = self.flow.users(node)
        if len(users) != 1 or not self._varies(node):
            return
        (user,) = users
        is_pooling = user not in self.of and reduced_axes(user) is not None and 1 < size(user) < size(node)
        if is_pooling and (node.call is user.call or masking(self.flow.timeline, node)):
            del self.of[node]

    # Sequences that are read whole

    def _around_softmax(self, node: Node) -> list[Node]:
        """For a softmax over the steps: its op that reads the scores, and those that weigh the steps by it."""
        if node.op is not ops.exp:
            return []
        scores = [x for x in self.flow.sources(node) if x.op is ops.log_softmax and x not in self.of]
        weighing = [x for x in self.flow.users(node) if x.op in (ops.matmul, ops.multiply)]
        return scores + weighing if scores and weighing else []

    def _note_sequences(self, node: Node) -> None:
        links = self.flow.links[node]
        for operand in {link.operand for link in links if link.slots is not ALL or self._varies(link.source)}:
            if len(self.columns_read(node, operand)) > 1:
                self.read_whole[node].add(operand)

    # From the steps to the inputs

    def _spread_back(self, node: Node) -> None:
        if node in self.of or node.shape is None:
            return
        uses = [link for link in self.flow.uses[node] if link.user in self.drawn]
        if node not in self._read_out:
            uses = [link for link in uses if link.user in self.earlier]
        if any(self.state_of(link) for link in uses):
            self.drawn.add(node)
        elif uses and not self._is_operand(node):
            self._settle(node, self._as_first_used(node, uses))
            for link in self.flow.links[node]:
                self._read_by(link)
            is_shared_setting = is_trainable(node) or size(node) == 1
            if node in self.of or not is_shared_setting:
                self.drawn.add(node)

    def _is_operand(self, node: Node) -> bool:
        """Weights, masks and targets are not what flows through the network."""
        return self.flow.timeline.roles.get(node) in ("weight", "mask", "target")

    def _as_first_used(self, node: Node, uses: list[Link]) -> Array:
        """A sequence that an encoder and its decoder both read is in the encoder's steps."""
        columns = self._as_used(node, uses)
        decoder_starts = [row.start for row in self.flow.timeline.rows if row.start]
        if MIXED not in columns or not decoder_starts or any(link.user not in self.of for link in uses):
            return columns
        by_encoder = [link for link in uses if np.max(self.of[link.user]) < min(decoder_starts)]
        if not by_encoder:
            return columns
        first = self._as_used(node, by_encoder)
        is_sequence = len(distinct(first)) > 1
        return np.where(first == NONE, columns, first) if is_sequence else columns

    def _as_used(self, node: Node, uses: list[Link]) -> Array:
        """The column in which each of a node's elements is used."""
        if all(link.slots is ALL for link in uses):
            reads = [reshaped(self._read_by(link), link.user.inputs[link.operand].shape, node.shape) for link in uses]
            return reduce(merged, reads)
        columns = np.full(size(node), NONE, np.int32)
        for link in uses:
            read = at(self._read_by(link), link.user.inputs[link.operand].shape, link.slots)
            for column, part in _by_column(link, read):  # one link may take an element to several columns
                columns[part.positions] = merged(columns[part.positions], column)
        return columns.reshape(node.shape)

    def _read_by(self, link: Link) -> Any:
        """The columns in which a user reads its operand's elements."""
        user = link.user
        columns = self.of.get(user, MIXED)
        if not self._varies(user):
            return columns
        axes = reduced_axes(user)
        if axes is not None:
            columns = merged_along(columns, axes)
        elif (user.op is ops.matmul and link.operand == 0) or user.op is ops.concat:
            columns = merged_along(columns, -1)
        elif user.op is ops.matmul and columns.ndim > 1:
            columns = merged_along(columns, -2)
        elif is_embedding(user):
            columns = merged_along(columns, -1)[..., 0]
        elif user.op is None or not user.op.elementwise:
            return MIXED

        shape = user.inputs[link.operand].shape
        fits = columns.ndim == len(shape) and all(a in (1, b) for a, b in zip(columns.shape, shape, strict=True))
        if not fits or MIXED in columns:
            return MIXED
        self._as_read[user, link.operand] = columns
        return columns


def _by_column(link: Link, columns: Any) -> list[tuple[int, Link]]:
    """The parts of a link, given the column of each of its elements."""
    if np.ndim(columns) == 0:
        return [] if columns == NONE else [(int(columns), link)]
    return [(column, link.part(Stretches(chosen, 1))) for column, chosen in runs(columns) if column != NONE]
