"""What must hold of a diagram with time steps. Its wires are real edges, but its labels and groups could be false."""

from collections import Counter
from collections.abc import Hashable, Iterator

from minigrad.draw.boxes.names import lag_of
from minigrad.draw.boxes.parts import Box, Diagram, Wire, by_ends
from minigrad.draw.sample import Sample
from minigrad.engine import Node, reachable
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow


class FalsePicture(Exception):
    """A check failed. The message says which, in words for the picture's note."""


def check(diagram: Diagram, columns: Columns, sample: Sample) -> None:
    if _samples_are_interleaved(sample):
        raise FalsePicture("its samples did not run one after another")
    if _a_sample_hides_a_term(sample) or _a_path_is_missing(diagram, columns):
        raise FalsePicture("a path to the result was missing")
    if _a_state_skips_steps(diagram, columns.flow):
        raise FalsePicture("a state's arrow joined the wrong steps")
    if _an_initial_state_is_missing(diagram):
        raise FalsePicture("an initial state was missing")
    if _a_wire_runs_against_time(diagram, columns.flow):
        raise FalsePicture("an arrow ran against time")
    if _two_tensors_have_one_label(diagram):
        raise FalsePicture("two tensors had the same label")


def _samples_are_interleaved(sample: Sample) -> bool:
    """A row of one sample began before a row of another sample had ended."""
    runs = []
    for row in sample.rows:
        steps = row.as_run()
        runs.append((steps[0].nodes[0].serial, steps[-1].nodes[0].serial, row.sample))
    latest_end = -1
    its_sample = None
    for start, end, number in sorted(runs):
        if start < latest_end and number != its_sample:
            return True
        if end > latest_end:
            latest_end = end
            its_sample = number
    return False


def _a_sample_hides_a_term(sample: Sample) -> bool:
    """The shown sample stands for the others only if it ran the code of each term that they give to the result."""
    timeline, hidden = sample.timeline, sample.hidden
    if not hidden:
        return False
    shown_sites = {site for node, site in timeline.site.items() if node not in hidden}
    terms = [node for node in hidden if not hidden.issuperset(timeline.users[node])]
    return any(timeline.site[term] not in shown_sites for term in terms)


def _a_path_is_missing(diagram: Diagram, columns: Columns) -> bool:
    """Every edge between a step and a root must be in a wire, within one box, or within folded steps."""
    flow = columns.flow
    places: dict[Node, set[Hashable]] = {}
    for box in diagram.boxes:
        place = box.column if box.role == "fold" else box
        for node in box.nodes:
            places.setdefault(node, set()).add(place)
    wired = {(link.user, link.operand) for wire in diagram.wires for link in wire.links}

    on_paths = columns.later & reachable(flow.timeline.roots, flow.sources)
    if not on_paths <= places.keys():
        return True
    for node in on_paths:
        for link in flow.links[node]:
            needs_a_wire = link.source in on_paths and places[link.source].isdisjoint(places[node])
            if needs_a_wire and (node, link.operand) not in wired:
                return True
    return False


def _a_state_skips_steps(diagram: Diagram, flow: Flow) -> bool:
    for wire in diagram.wires:
        source, target = wire.source, wire.target
        if wire.state is None or source.step is None or target.step is None:
            continue
        is_folded = "fold" in (source.role, target.role)
        if is_folded or source.step.row is not target.step.row:
            continue
        if _columns_crossed(source, target) * target.direction != lag_of(wire.state, target.step, flow):
            return True
    return False


def _columns_crossed(source: Box, target: Box) -> int:
    """Negative from right to left, and 0 if either box is in no column."""
    if source.column is None or target.column is None:
        return 0
    return target.column - source.column


def _an_initial_state_is_missing(diagram: Diagram) -> bool:
    """A first step may have no state, as with `h = None`. But then it has no more inputs than the other steps."""
    arriving, _ = by_ends(diagram.wires)
    rows: dict[Hashable, list[Box]] = {}
    for box in diagram.boxes:
        if box.step is not None and box.role != "fold":
            rows.setdefault(box.step.row, []).append(box)

    for cells in rows.values():
        first, *others = sorted(cells, key=lambda cell: cell.nodes[-1].serial)
        assert first.step is not None
        inside = set(first.nodes)
        read = {name for (user, _), name in first.step.reads.items() if user in inside}
        given = _states_on(arriving[first])
        if read and not given:
            return True
        lacks_a_state = any(_states_on(arriving[other]) - given for other in others)
        has_an_extra_input = all(_inputs_on(arriving[first]) > _inputs_on(arriving[other]) for other in others)
        if lacks_a_state and has_an_extra_input:
            return True
    return False


def _states_on(wires: list[Wire]) -> set[str]:
    return {wire.state for wire in wires if wire.state}


def _inputs_on(wires: list[Wire]) -> int:
    return sum(wire.source.role == "input" and not wire.state for wire in wires)


def _a_wire_runs_against_time(diagram: Diagram, flow: Flow) -> bool:
    """A step reads only its own column, the steps that ran before it, and the sequences to its left."""
    arriving, _ = by_ends(diagram.wires)
    for wire in diagram.wires:
        step = wire.target.step or flow.timeline.place.get(wire.links[0].user)
        if step is None or wire.target.role == "state":
            continue
        feeds = arriving[wire.source] if wire.source.is_sequence else [wire]
        for feed in feeds:
            column = feed.source.column
            is_an_earlier_sequence = column is not None and column < step.row.start
            direction = -1 if step.row.reverse and not is_an_earlier_sequence else 1
            if _columns_crossed(feed.source, wire.target) * direction < 0:
                return True
    return False


def _two_tensors_have_one_label(diagram: Diagram) -> bool:
    counts = Counter(_labels_in_their_places(diagram))
    return any(count > 1 for count in counts.values())


def _labels_in_their_places(diagram: Diagram) -> Iterator[Hashable]:
    """A state's label must be unique in its row, which has a name. Any other must be unique in its column."""
    arriving, leaving = by_ends(diagram.wires)
    for box in diagram.boxes:
        from_cells = [wire.source for wire in arriving[box] if wire.source.step]
        repeats_a_state = box.role in ("state", "output") and any(set(box.names) <= set(x.names) for x in from_cells)
        if repeats_a_state:
            continue
        cells = [box] if box.step else [wire.target for wire in leaving[box] if wire.state]
        rows: set[Hashable] = {cell.step.row for cell in cells if cell.step}
        for name in box.names:
            for place in rows or {box.column}:
                yield name, place
