"""The boxes of a graph with time in it. Every step has its boxes here, and folding comes later."""

from collections import Counter
from collections.abc import Hashable
from itertools import groupby
from typing import NamedTuple

from minigrad.draw.boxes.captions import caption, root_role
from minigrad.draw.boxes.cells import cell_members
from minigrad.draw.boxes.formulas import symbol
from minigrad.draw.boxes.groups import grouped, one_by_one
from minigrad.draw.boxes.parts import Box
from minigrad.engine import Node, Op, ops
from minigrad.support.grouping import gathered
from minigrad.timeline.attention import attentions
from minigrad.timeline.columns import Columns
from minigrad.timeline.pooling import poolings
from minigrad.timeline.steps import Row, Step


class _Kind(NamedTuple):
    """What a box has in common with the same box in another step."""

    role: str
    row: Row | None
    op: Op | None
    module: str
    site: Hashable
    dtype: str


class Unfolded:
    def __init__(self, columns: Columns, detail: str | None) -> None:
        self.columns = columns
        self.flow = columns.flow
        self.timeline = columns.flow.timeline
        self.detail = detail
        self.times = {step.column: step.t for step in self.flow.steps}
        self.boxes: list[Box] = []
        self.box_of: dict[tuple[Node, int | None], Box] = {}  # by op and column
        self.cells: dict[Step, Box] = {}

        self._counts: Counter[Hashable] = Counter()  # of the boxes of each kind in each column
        self._first_copy: dict[Hashable, Node] = {}
        self._original: dict[Node, Node] = {}  # for an op in a copy, the result of the first copy
        self._box_of_copies: dict[Hashable, Box] = {}
        self._stage_names: dict[Node, str] = {}  # by the stage's last op
        self._attentions = dict(attentions(columns))
        self._weights_of = {node: weights for weights, nodes in self._attentions.items() for node in nodes}

        for step in self.flow.steps:
            self._add_cell(step)
        self.keys = self._find_keys()
        for nodes in sorted(self._other_groups(), key=self._when_needed):
            self._add_group(nodes)

    def _add(self, box: Box, kind: Hashable) -> None:
        """The n-th box of a kind in each column makes one series."""
        self._counts[kind, box.column] += 1
        box.series = (kind, self._counts[kind, box.column])
        self.boxes.append(box)
        for node in box.nodes:
            self.box_of[node, box.column] = box

    # Cells

    def _add_cell(self, step: Step) -> None:
        states = list(step.states.values())
        if not states:
            return
        members = cell_members(step, self.columns, self._weights_of, is_closed=self.detail == "cell")
        result = states[0]
        nodes = [node for node in step.nodes if node in members and node is not result]
        role = "reverse" if step.row.reverse else "cell"
        self.cells[step] = Box(role, [*nodes, result], column=step.column, step=step)
        self._add(self.cells[step], step.row)

    # What attention reads

    def _find_keys(self) -> set[Node]:
        """What is computed from a sequence only for attention to read. It goes in the box of that sequence."""
        keys: set[Node] = set()
        if not self._attentions or self.detail == "op":
            return keys
        for node in reversed(self.flow.nodes):
            is_after_a_row = node in self.columns.later and node not in self.timeline.place
            uses = self.flow.uses[node]
            if not is_after_a_row or not uses or node in self._weights_of:
                continue
            is_read_whole = all(use.user in keys or self.reads_whole(use.user, use.operand) for use in uses)
            if is_read_whole and len(self.columns.spanned(node)) > 1:
                keys.add(node)
        return keys

    def reads_whole(self, node: Node, operand: int) -> bool:
        return operand in self.columns.read_whole.get(node, ())

    # All the other boxes

    def _when_needed(self, nodes: list[Node]) -> tuple[int, int]:
        """An input counts from its first use, since a compiled loop takes all its inputs before its first step."""
        last = nodes[-1]
        users = self.timeline.users[last] if last.op is None else []
        return (users[0] if users else last).serial, last.serial

    def _other_groups(self) -> list[list[Node]]:
        flow, drawn = self.flow, self.columns.drawn
        boxed = {node for node, _ in self.box_of} | self.keys
        rest = [node for node in flow.nodes if node in drawn and node not in boxed and not self._is_initial(node)]
        if self.detail == "op":  # a running total is one sum, whatever the detail
            totals = dict.fromkeys(node for node in rest if node.op is ops.add and node in self.timeline.totals)
            others = [node for node in rest if node not in totals]
            return grouped(totals, flow, drawn, chains=True) + one_by_one(others, flow)

        stages = self._named_stages(rest)
        in_stages = {node for nodes in stages for node in nodes}
        others = [node for node in rest if node not in in_stages]
        where = {node: self.columns.where(node) for node in others}
        return stages + grouped(others, flow, drawn, chains=True, where=where)

    def _named_stages(self, nodes: list[Node]) -> list[list[Node]]:
        """Each attention, each pooling and, at cell detail, each other call of the author's module or helper."""
        stages = [("attention", members) for members in self._attentions.values()]
        free = set(nodes).difference(self._weights_of)
        for name, members in poolings(self.columns):
            if free.issuperset(members):
                stages.append((name, members))
                free.difference_update(members)

        calls = self.flow.author_calls if self.detail == "cell" else {}
        has_other_boxes = {calls.get(node) for _, members in stages for node in members}
        for call, members in gathered((calls[node], node) for node in nodes if node in calls).items():
            runs = [list(run) for _, run in groupby(members, self.columns.where)]
            ends_by_reducing = len(runs) == 2 and self.columns.spanned(members[-1]) == (None,)
            if call not in has_other_boxes and (len(runs) == 1 or ends_by_reducing):
                stages.append((call.name, runs[0]))

        self._stage_names = {members[-1]: name for name, members in stages}
        return [members for _, members in stages]

    def _is_initial(self, node: Node) -> bool:
        """An initial state, or the zeros of a buffer into which a sequence is written. Its wires make its box."""
        uses = self.flow.uses[node]
        if not uses or (node.op is not None and node not in self.flow.learned_starts):
            return False
        steps = {self.timeline.place.get(use.user) for use in uses}
        if len(steps) == 1 and any(map(self.columns.state_of, uses)):
            return True
        return all(self.columns.state_of(use) or self.reads_whole(use.user, use.operand) for use in uses)

    def _add_group(self, nodes: list[Node]) -> None:
        """Ops that ran on a whole sequence get a box in each of its columns."""
        result = nodes[-1]
        role = self._role(nodes)
        text = self._caption(nodes)
        kind = self._kind(result, role)
        weights = self._weights_of.get(result) if text == "attention" else None
        original = self._original_of(nodes, kind, text) if role == "layer" and not weights else None
        for column in self.columns.spanned(result):
            same = self._input_in(result, column) if role == "input" else original
            box = Box(role, nodes, text, column, attention=weights, is_named=result in self._stage_names)
            first = box if same is None else self._box_of_copies.setdefault((same, column), box)
            if first is box:
                sequence = None if column is None else column - self.times[column]
                self._add(box, (kind, sequence))
            else:
                self._add_copy(nodes, first)

    def _add_copy(self, nodes: list[Node], box: Box) -> None:
        box.nodes = nodes + box.nodes
        if box.role != "input":
            box.copies += 1
        for node in nodes:
            self.box_of[node, box.column] = box

    def _kind(self, result: Node, role: str) -> _Kind:
        step = self.timeline.place.get(result)
        row = None if step is None else step.row
        site = None if step else self.timeline.site.get(result)
        role = "layer" if role == "loss" else role
        return _Kind(role, row, result.op, result.scope.module, site, result.dtype.kind)

    def _input_in(self, node: Node, column: int | None) -> Hashable:
        """Equal for two views that give a column the same part of one tensor, as x and `x[-1]` do."""
        if column is None or node.op is not None or node in self.timeline.made_of:
            return self.timeline.identity[node]
        base, _ = self.timeline.piece(node)
        return base, self.columns.piece(self.timeline.values[node], node, column).tobytes()

    def _original_of(self, nodes: list[Node], kind: _Kind, text: str) -> Node | None:
        """Equal for the copies of one line of code that ran on each sample of the same values."""
        result = nodes[-1]
        sources = [source for node in nodes for source in self.flow.sources(node) if source in self.columns.drawn]
        if kind.site is None or not sources:
            return None
        read = frozenset(self._original.get(source, source) for source in sources).difference(nodes)
        original = self._first_copy.setdefault((kind, text, read), result)
        self._original.update(dict.fromkeys(nodes, original))
        return original

    def _caption(self, nodes: list[Node]) -> str:
        if self.detail == "op":
            is_total = nodes[-1].op is ops.add and len(nodes) > 1
            return caption(nodes, self.flow) if is_total else symbol(nodes[0])
        return self._stage_names.get(nodes[-1]) or caption(nodes, self.flow)

    def _role(self, nodes: list[Node]) -> str:
        role = root_role(nodes[-1], self.flow)
        if nodes[0].op is None and role != "loss":
            return "input"
        return role or ("output" if nodes[-1].op is ops.stack else "layer")
