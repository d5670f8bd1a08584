"""The wires between the boxes of a graph with time in it."""

from collections.abc import Hashable

from minigrad.draw.boxes.captions import caption
from minigrad.draw.boxes.formulas import is_a_penalty
from minigrad.draw.boxes.names import state_read_by
from minigrad.draw.boxes.parts import Box, Wire, Wires, by_ends
from minigrad.draw.boxes.unfolded import Unfolded
from minigrad.engine import Node, ops, reachable
from minigrad.timeline.flow import ALL, NO_OPERAND, Link
from minigrad.timeline.wiring import SUMS, in_order


def wired(unfolded: Unfolded) -> tuple[list[Box], list[Wire]]:
    """The boxes, now with those of the initial states and of sequences that steps read whole, and their wires."""
    wirer = _Wirer(unfolded)
    for node in unfolded.flow.nodes:
        if node in unfolded.columns.drawn and node not in unfolded.keys:
            wirer.wire_into(node)
    wirer.wire_feedback()
    boxes = [*unfolded.boxes, *wirer.ends.values()]
    return boxes, _bundled(list(wirer.wires.values()))


class _Wirer:
    def __init__(self, unfolded: Unfolded) -> None:
        self.unfolded = unfolded
        self.columns = unfolded.columns
        self.flow = unfolded.flow
        self.wires = Wires()
        self.ends: dict[Hashable, Box] = {}  # the boxes that only wires call for
        self._side_results: set[Node] = set()
        self._cell_of: dict[Node, Box] = {}
        for step, cell in unfolded.cells.items():
            self._cell_of |= dict.fromkeys(set(cell.nodes).intersection(step.nodes), cell)

    def wire_into(self, node: Node) -> None:
        read_whole = self.columns.read_whole.get(node, set())
        for link in self.flow.links[node]:
            if link.source not in self.columns.drawn:
                self._wire_side_branch(link)
            elif link.operand not in read_whole and not self._stays_in_a_cell(link):
                self._wire(link, entry=link)
        for operand in read_whole:
            self._wire_sequence(node, operand)

    def _stays_in_a_cell(self, link: Link) -> bool:
        """Most links do, and they need no wire."""
        cell = self._cell_of.get(link.user)
        return cell is not None and cell is self._cell_of.get(link.source)

    def wire_feedback(self) -> None:
        """From an output to the input that was made from it with no gradient, as by argmax."""
        fed_by = self.flow.timeline.fed_by
        for (node, _), target in self.unfolded.box_of.items():
            if node not in fed_by or self.flow.timeline.roles.get(node) == "initial":
                continue
            for output, _, _ in self.flow.origins(fed_by[node]):
                source = self.unfolded.box_of.get((output, self.columns.spanned(output)[-1]))
                if source is not None and source is not target:
                    link = Link(output, ALL, node, NO_OPERAND, ALL)
                    self.wires.join(source, target, link, apart="feedback").is_feedback = True

    def _wire_side_branch(self, link: Link) -> None:
        """What joins the result after the steps, and follows from none of them, is one box. So is a penalty."""
        flow, result = self.flow, link.source
        if result.op is None or link.user in self.columns.earlier:
            return
        if result in flow.timeline.totals and not is_a_penalty(result, flow):  # only the start of a running total
            return
        if result in flow.weights:
            is_penalty = link.user.op in SUMS and is_a_penalty(result, flow)
            if not is_penalty:
                return
            nodes, text = [result], "penalty"
        else:
            branch = reachable([result], flow.sources)
            is_a_target_or_mask = branch.isdisjoint(flow.weights)
            if is_a_target_or_mask or result in self.columns.of:
                return
            nodes = in_order(node for node in branch - flow.weights - self.columns.drawn if node.op is not None)
            call = flow.author_calls.get(result)
            text = call.name if call else caption(nodes, flow)
        new = Box("layer", nodes, text, series=(flow.timeline.site[result], text))
        source = self.ends.setdefault(new.series, new)
        if result not in self._side_results and source is not new:
            source.nodes += nodes
            source.copies += 1
        self._side_results.add(result)
        for _, enters, part in self.columns.split(link):
            self.wires.join(source, self.unfolded.box_of[link.user, enters], part)

    def _wire(self, link: Link, entry: Link) -> None:
        """`entry` is the link by which the value entered the step."""
        state = self._state_on(entry)
        operand = entry.user.inputs[entry.operand]
        for leaves, enters, part in self.columns.split(link):
            target = self.unfolded.box_of[part.user, enters]
            source = self.unfolded.box_of.get((part.source, leaves)) or self._initial_state(entry, target)
            is_a_cells_concat = source.step and part.source.op is ops.concat and part.source not in self.flow.states
            if is_a_cells_concat and not target.step:
                self._wire_past_concat(part)
            elif source is not target:
                has_own_port = source.step and self.unfolded.detail != "cell"
                apart = part.source if has_own_port else None
                wire = self.wires.join(source, target, part, state=state if target.step else None, apart=apart)
                starts_at_a_cut = source.role == "state" and part.source in self.flow.timeline.cuts
                wire.is_feedback |= leaves != enters and _is_a_choice(part.source) and enters is not None
                wire.is_cut |= starts_at_a_cut or operand in self.flow.behind_cut

    def _state_on(self, entry: Link) -> str | None:
        """An initial state has its name on every link into its step, also where only a mask passes it on."""
        place = self.flow.timeline.place
        links = [entry]
        if self.flow.timeline.roles.get(entry.source) == "initial":
            links += [use for use in self.flow.uses[entry.source] if place.get(use.user) is place.get(entry.user)]
        names = (state_read_by(link, self.columns) for link in links)
        return next(filter(None, names), None)

    def _wire_past_concat(self, link: Link) -> None:
        """What a cell only joined does not come from that cell."""
        parts = self.flow.past(link)
        for entry in self.flow.links[link.source]:
            if entry.source in parts and entry.source in self.columns.drawn:
                self._wire(parts.pop(entry.source), entry)

    def _initial_state(self, entry: Link, target: Box) -> Box:
        """A closed cell gets all its initial states from one box, and an open cell each from its own."""
        step = self.flow.timeline.place[entry.user]
        cell = self.unfolded.cells.get(step, target)
        state = None if self.unfolded.detail == "cell" else self._state_on(entry)
        box = Box("state", [entry.user.inputs[entry.operand]], series=(cell, state))
        return self.ends.setdefault(box.series, box)

    def _wire_sequence(self, node: Node, operand: int) -> None:
        """Every step reads the whole operand, so the wires meet in one box on the way, with any keys."""
        all_keys = self.unfolded.keys
        links = [link for link in self.flow.links[node] if link.operand == operand]
        read_keys = all_keys.intersection(link.source for link in links)
        keys = reachable(read_keys, lambda key: all_keys.intersection(self.flow.sources(key)))
        for key in in_order(keys):
            links += self.flow.links[key]
        feeds = self._feeds([link for link in links if link.source not in keys])

        whole = node.inputs[operand]
        sources = frozenset(source for source, _ in feeds)
        sequence = self.ends.get(sources)
        unwired = {node, *keys}.difference(sequence.nodes if sequence else ())
        if sequence is None:
            sequence = Box("layer", [whole], "all steps", series=sources, is_sequence=True)
            self.ends[sources] = sequence
        sequence.nodes[:0] = in_order(keys.difference(sequence.nodes))
        for source, link in feeds:
            if link.user is node or link.user in unwired:
                self.wires.join(source, sequence, link)

        spanned = self.columns.spanned(node)
        for column in spanned:
            only = column if len(spanned) > 1 else None
            self.wires.join(sequence, self.unfolded.box_of[node, column], Link(whole, ALL, node, operand, ALL, only))

    def _feeds(self, links: list[Link]) -> list[tuple[Box, Link]]:
        """Each step's part of the links, with the box that it leaves."""
        feeds = []
        for link in links:
            if link.source in self.columns.of:
                for column, part in self.columns.parts(link):
                    source = self.unfolded.box_of.get((link.source, column))
                    if source is not None:
                        feeds.append((source, part))
        return feeds


def _is_a_choice(node: Node) -> bool:
    """A recorded argmax, or anything else that is computed and has no gradient."""
    return node.op is not None and node.dtype.kind != "f"


def _bundled(wires: list[Wire]) -> list[Wire]:
    """A box that reads a sequence whole, and each of its steps too, gets them all by the one wire."""
    arriving, _ = by_ends(wires)
    absorbed = set()
    for bus in wires:
        if not bus.source.is_sequence:
            continue
        feeds = arriving[bus.source]
        direct = {wire.source: wire for wire in arriving[bus.target] if not wire.state}
        if all(feed.source in direct for feed in feeds):
            for feed in feeds:
                wire = direct[feed.source]
                feed.links += wire.links
                bus.links += wire.links
                absorbed.add(wire)
    return [wire for wire in wires if wire not in absorbed]
