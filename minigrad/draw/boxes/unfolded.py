"""The boxes and wires of a graph with time in it."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from minigrad.draw.boxes.groups import caption, grouped, is_dropout, one_by_one, symbol
from minigrad.draw.boxes.inside import root_role
from minigrad.draw.boxes.parts import Box, Wire, Wires, by_ends
from minigrad.engine import Node, ops, reachable
from minigrad.timeline.attention import attentions
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import ALL, Link, is_embedding
from minigrad.timeline.steps import Step


def _bundled(wires: list[Wire]) -> list[Wire]:
    """A box that reads a sequence whole, and each of its steps too, gets them all by the one wire."""
    (arriving, _), bundled = by_ends(wires), set()
    for bus in (wire for wire in wires if wire.source.is_sequence):
        direct = {wire.source: wire for wire in arriving[bus.target] if not wire.state}
        if all(feed.source in direct for feed in arriving[bus.source]):
            for feed in arriving[bus.source]:
                bundled.add(wire := direct[feed.source])
                feed.links += wire.links
                bus.links += wire.links
    return [wire for wire in wires if wire not in bundled]


class Unfolded:
    """Every step has its boxes here. Folding comes later."""

    def __init__(self, columns: Columns, detail: str | None) -> None:
        self.flow, self.timeline, self.columns, self.detail = columns.flow, columns.flow.timeline, columns, detail
        self.boxes: list[Box] = []
        self._box_of: dict[tuple[Node, int | None], Box] = {}
        self._shared: dict[Hashable, Box] = {}  # the boxes that stand for several copies
        self._ends: dict[Hashable, Box] = {}  # initial states, and sequences that steps read whole
        self._cells: dict[Step, Box] = {}
        self._ordinals: Counter[Hashable] = Counter()
        # Each column's step, counted from the start of its own sequence.
        self.times = {step.column: step.t for step in self.flow.carried}
        self._attentions = dict(attentions(columns))
        self._attention = {node: weights for weights, nodes in self._attentions.items() for node in nodes}
        self.first_faults = self._first_faults()
        for step in self.flow.carried:
            self._add_cell(step)
        self._keys = self._find_keys()
        self._add_the_rest()
        self.wires = _bundled(self._wired())
        self.boxes += self._ends.values()

    def _first_faults(self) -> list[int]:
        """The columns where a state first stops being finite, and where its gradient first does."""
        timeline, carried = self.timeline, self.flow.carried
        states = [(step.column, x) for row in timeline.rows for step in row.as_run() for x in carried[step].values()]
        values = [column for column, x in states if not np.isfinite(timeline.values[x]).all()]
        grads = [column for column, x in states if (g := timeline.grad(x)) is not None and not np.isfinite(g).all()]
        return values[:1] + grads[-1:]

    def _add(self, box: Box, series: Hashable, same: Hashable = None) -> Box:
        """Those of a column that are the `same` share a box."""
        nodes, key = list(box.nodes), (same, box.column)
        if same is not None and self._shared.setdefault(key, box) is not box:
            box = self._shared[key]
            box.nodes = nodes + box.nodes
            box.copies += box.role != "input"
        else:
            self._ordinals[series, box.column] += 1
            box.series = series, self._ordinals[series, box.column]
            self.boxes.append(box)
        self._box_of.update({(node, box.column): box for node in nodes})
        return box

    def _within(self, step: Step, ends: Iterable[Node]) -> set[Node]:
        """The ends, and the ops of the step that lead to them other than through attention."""
        place = self.timeline.place

        def sources(node: Node) -> list[Node]:
            return [x for x in self.flow.sources(node) if x not in self._attention and place.get(x) is step]

        return reachable(ends, sources) - self.flow.weights

    def _add_cell(self, step: Step) -> None:
        """The cell is the ancestors of the step's states, less its input's embedding or dropout, and any attention."""
        states = list(self.flow.carried[step].values())
        core = self._within(step, states)
        readers = [node for node in core if any(map(self.columns.state_of, self.flow.links[node]))]
        stateless = core - reachable(states + readers, lambda node: self.flow.users(node) & core)
        core -= self._within(step, [x for x in stateless if is_embedding(x) or x.role == "input" or is_dropout(x)])
        if states:
            if states[0].scope.loop is not None:  # a layer's cell is what ran inside the layer
                core = {node for node in core if node.scope.loop is not None}
            nodes = [node for node in step.nodes if node in core and node is not states[0]]
            role = "reverse" if step.row.reverse else "cell"
            self._cells[step] = self._add(Box(role, nodes=[*nodes, states[0]], column=step.column, step=step), step.row)

    def _find_keys(self) -> set[Node]:
        """What is computed from a sequence only for attention to read, such as its keys."""
        keys, whole = set[Node](), self.columns.read_whole
        for node in reversed(self.flow.nodes if self._attention and self.detail != "op" else []):
            uses = self.flow.uses[node]
            if uses and node in self.columns.later and node not in self.timeline.place and node not in self._attention:
                is_read_whole = all(x.user in keys or x.operand in whole.get(x.user, ()) for x in uses)
                if is_read_whole and len(self.columns.spanned(node)) > 1:
                    keys.add(node)
        return keys

    def _add_the_rest(self) -> None:
        flow, place, drawn = self.flow, self.timeline.place, self.columns.drawn
        boxed = {node for node, _ in self._box_of} | self._keys
        rest = [node for node in flow.nodes if node in drawn and node not in boxed and not self._is_initial(node)]
        where = {node: (place.get(node), self.columns.spanned(node)) for node in rest}
        if self.detail == "op":
            # A running total is one sum, whatever the detail.
            totals = {node for node in rest if node.op is ops.add and where[node] == (None, (None,))}
            groups = grouped([node for node in rest if node in totals], flow, drawn, True)
            groups += one_by_one([node for node in rest if node not in totals], flow)
        else:
            groups = grouped([node for node in rest if node not in self._attention], flow, drawn, True, where)
            groups += self._attentions.values()
        firsts: dict[Hashable, Node] = {}  # the first to run of each set of copies: by what they do, and by node
        for nodes in sorted(groups, key=lambda nodes: nodes[-1].serial):
            last = nodes[-1]
            step, columns = where[last]
            role, text = self._role(nodes), self._caption(nodes)
            site = None if last.op is None or step else (last.code, last.offset)
            series = role.replace("loss", "layer"), step and step.row, last.op, last.scope.module, site, last.dtype.kind
            weights = self._attention.get(last) if text == "attention" else None
            # Two views of one input are the same, and so is one line that runs on each sample of the same values.
            read = frozenset(firsts.get(x, x) for node in nodes for x in flow.sources(node) if x in drawn)
            is_copy = role == "layer" and site and read and not weights
            same = firsts.setdefault((series, text, read - {*nodes}), last) if is_copy else None
            firsts.update(dict.fromkeys(nodes, same or last))
            for column in columns:
                start = None if column is None else column - self.times[column]
                box = Box(role, nodes=nodes, caption=text, column=column, attention=weights)
                self._add(box, (*series, start), self.timeline.identity[last] if role == "input" else same)

    def _caption(self, nodes: list[Node]) -> str:
        if self.detail == "op":
            is_total = nodes[-1].op is ops.add and len(nodes) > 1
            return caption(nodes, self.flow) if is_total else symbol(nodes[0])
        return "attention" if nodes[-1] in self._attention else caption(nodes, self.flow)

    def _role(self, nodes: list[Node]) -> str:
        role = root_role(nodes[-1], self.flow) or ("output" if nodes[-1].op is ops.stack else "layer")
        return "input" if nodes[0].op is None and role != "loss" else role

    def _is_initial(self, node: Node) -> bool:
        """An initial state, or the zeros of a buffer into which a sequence is written."""
        uses, whole = self.flow.uses[node], self.columns.read_whole
        is_start = all(self.columns.state_of(x) or x.operand in whole.get(x.user, ()) for x in uses)
        return (node.op is None or node in self.flow.learned_starts) and bool(uses) and is_start

    def _wired(self) -> list[Wire]:
        wires = Wires()
        for node in self.flow.nodes:
            if node in self.columns.drawn and node not in self._keys:
                whole = self.columns.read_whole.get(node, set())
                for link in self.flow.links[node]:
                    if link.operand not in whole and link.source in self.columns.drawn:
                        self._wire(wires, link, link)
                for operand in whole:
                    self._wire_sequence(wires, node, operand)
        return list(wires.values())

    def _wire(self, wires: Wires, whole: Link, first: Link) -> None:
        """`first` is the link by which the value entered the step. What a cell only joined does not come from it."""
        state, operand = self.columns.state_of(first), first.user.inputs[first.operand]
        for leaves, enters, link in self.columns.split(whole):
            target = self._box_of[link.user, enters]
            source = self._box_of.get((link.source, leaves))
            if source is None:
                key = self._cells.get(self.timeline.place[first.user], target), self.detail == "cell" or state
                source = self._ends.setdefault(key, Box("state", [operand], series=key))
            if source.step and not target.step and link.source.op is ops.concat and link.source not in self.flow.states:
                parts = self.flow.past(link)
                for inner in self.flow.links[link.source]:
                    if inner.source in parts and inner.source in self.columns.drawn:
                        self._wire(wires, parts.pop(inner.source), inner)
            elif source is not target:
                apart = link.source if source.step and self.detail != "cell" else None
                wire = wires.join(source, target, link, state=state if target.step else None, apart=apart)
                wire.is_cut |= operand in self.flow.behind_cut
                wire.is_cut |= source.role == "state" and link.source in self.timeline.cuts

    def _wire_sequence(self, wires: Wires, node: Node, operand: int) -> None:
        """Every step reads the whole operand, so the wires meet in one box on the way, with any keys."""
        links = [link for link in self.flow.links[node] if link.operand == operand]
        read_keys = self._keys.intersection(link.source for link in links)
        keys = reachable(read_keys, lambda key: self._keys.intersection(self.flow.sources(key)))
        links += [link for key in keys for link in self.flow.links[key]]
        entering = [link for link in links if link.source in self.columns.of and link.source not in keys]
        read = [(self._box_of.get((x.source, at)), part) for x in entering for at, part in self.columns.parts(x)]
        sources = frozenset(source for source, _ in read if source)
        sequence = self._ends.setdefault(sources, Box("layer", [node.inputs[operand]], "all steps", series=sources))
        new = keys.difference(sequence.nodes if sequence.is_sequence else ())  # the operand itself may be a key
        sequence.nodes[:0] = keys.difference(sequence.nodes)
        sequence.is_sequence = True
        for source, link in read:
            if source and (link.user is node or link.user in new):
                wires.join(source, sequence, link)
        for column in (spanned := self.columns.spanned(node)):
            only = column if len(spanned) > 1 else None
            wires.join(sequence, self._box_of[node, column], Link(node.inputs[operand], ALL, node, operand, ALL, only))
