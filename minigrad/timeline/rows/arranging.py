"""Where each row stands: it continues another row, or stands above one, or follows one; and which way it runs."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from minigrad.engine import Node, TensorInfo, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.rows.reading import Reading, readings_of
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import PRODUCTS, Wiring, picks_one


class _Span(NamedTuple):
    """The serials at which a row began and ended."""

    first: int
    last: int


def arranged(wiring: Wiring, rows: list[Row]) -> tuple[list[Row], set[Node]]:
    """The rows in the order in which they began, and the inputs that they read step by step."""
    for row in rows:
        row.recurrent = _recurrent_weights(wiring, row)
    rows = _joined(wiring, sorted(rows, key=_span))
    place = place_of(rows)

    in_sequence: set[Node] = set()
    times: dict[Hashable, int] = {}  # at which step an earlier row read each element of an input
    sources: dict[Row, set[Row]] = {}
    for row in rows:
        readings = readings_of(wiring, {step.t: step.cell or step.nodes for step in row.steps}, place)
        nodes = [node for step in row.steps for node in step.nodes]
        sources[row] = set() if row is rows[0] else _rows_behind(wiring, place, row, nodes)
        _put_in_place(wiring, place, row, readings, sources[row], times)
        for reading in readings:
            if reading.move:
                in_sequence |= reading.inputs
    _number_the_samples(wiring, rows, sources)
    return rows, in_sequence


def _span(row: Row) -> _Span:
    """The ops around a cell are left out, since rows may share those."""
    ends = [node for step in (row.steps[0], row.steps[-1]) for node in step.states.values() or step.nodes]
    serials = [node.serial for node in ends]
    return _Span(min(serials), max(serials))


def _recurrent_weights(wiring: Wiring, row: Row) -> list[TensorInfo]:
    """Those of the first products on the ways from the incoming states. Of a joined [W_ih, W_hh], the second half."""
    run = [step for step in row.as_run() if step.incoming and step.states]
    if not run:
        return []
    step = run[min(1, len(run) - 1)]
    inside = set(step.nodes)
    states = {user.inputs[position] for user, position in step.reads}

    def weights(node: Node) -> list[TensorInfo]:
        if node not in inside or node.op not in PRODUCTS:
            return []
        factors = [parent for parent in wiring.parents[node] if parent in wiring.made_of and parent not in inside]
        return [wiring.made_of[factor][-1] for factor in factors if factor not in states and not picks_one(factor)]

    ways = reachable(states, lambda node: () if weights(node) else inside.intersection(wiring.users[node]))
    # The cell's own matrix comes before a gate's scale, and before the projection of an attention's query.
    first = sorted(ways, key=lambda node: (node.op is not ops.matmul, not node.scope.role, node.serial))
    return list(dict.fromkeys(weight for node in first for weight in weights(node)))


def _kind(wiring: Wiring, row: Row) -> Hashable:
    """Equal for two rows of one layer: by its recurrent weight or, with none, by its code."""
    step = row.as_run()[0]
    if row.recurrent:
        return row.layer, row.reverse, row.recurrent[0]
    weights = frozenset(map(wiring.weight_of, step.cell))
    return row.layer, row.reverse, weights, wiring.paths.of(step.nodes[-1].call)


def _joined(wiring: Wiring, rows: list[Row]) -> list[Row]:
    """Calls of one layer that hand on their state are one sequence, as the pieces of truncated BPTT are."""
    place = place_of(rows)
    kinds = {row: _kind(wiring, row) for row in rows}

    def without_weights(node: Node) -> Iterable[Node]:
        if wiring.only_moves(node):
            return wiring.sources(node)
        return () if node in place or node.op is ops.matmul else wiring.parents[node]

    joined = []
    for row in rows:
        first = row.steps[0]
        behind = reachable(first.incoming.values(), without_weights)
        ends = [place[node] for node in behind if node in place and node in place[node].states.values()]
        for end in ends:
            is_continued = end is end.row.steps[-1] and end.row is not row and kinds[end.row] == kinds[row]
            if is_continued and not row.reverse and end.states.keys() == first.incoming.keys():
                end.row.append(row)
                break
        else:
            joined.append(row)
    return joined


def _rows_behind(wiring: Wiring, place: Mapping[Node, Step], row: Row, nodes: list[Node]) -> set[Row]:
    """The other rows that lead to these nodes, and that began before this row did."""

    def feeders(node: Node) -> Iterable[Node]:
        if wiring.only_moves(node):
            return wiring.sources(node)
        if node in wiring.fed_by:
            return [wiring.fed_by[node]]
        return wiring.feeders(node) if node not in place or place[node].row is row else ()

    behind = {place[node] for node in reachable(nodes, feeders) if node in place and not wiring.only_moves(node)}
    began = _span(row).first
    return {other for other in {step.row for step in behind} if _span(other).first < began}


def _put_in_place(
    wiring: Wiring,
    place: Mapping[Node, Step],
    row: Row,
    readings: list[Reading],
    sources: set[Row],
    times: dict[Hashable, int],
) -> None:
    """A row stands above one whose steps it reads one by one. It follows any other that it depends on."""
    began = _span(row).first
    starting = _rows_behind(wiring, place, row, list(row.as_run()[0].incoming.values()))
    step_by_step = [reading for reading in readings if _is_step_by_step(row, reading) and reading.source in sources]
    below = {reading.source for reading in step_by_step} - starting
    below |= {source for source in sources if _span(source).last > began}  # they ran in one loop
    starts_below = {source.start for source in sources if source in below}
    below |= {source for source in sources - starting if source.start in starts_below}  # as a second direction is
    before = sources - below
    for source in sources:
        row.start = max(row.start, source.start if source in below else source.steps[-1].column + 1)

    steps = {step.t: step for step in row.steps}  # by the numbers that the readings have
    from_below = [reading for reading in step_by_step if reading.source in below]
    if from_below and not before:
        _align(row, steps, {t: there for t, (there,) in from_below[0].positions.items()})
    else:
        _align_with_input(row, steps, readings, {} if before else times)
    for reading in readings:
        for t, position in reading.positions.items() if reading.move else ():
            times.setdefault((reading.source, position), steps[t].t)


def _is_step_by_step(row: Row, reading: Reading) -> bool:
    if not isinstance(reading.source, Row):
        return False
    if len(row.steps) == 1:
        return len(reading.source.steps) == 1
    return reading.move in ((1,), (-1,))


def _align(row: Row, steps: dict[int, Step], wanted: dict[int, int]) -> None:
    """Mirror and shift a row so that some of its steps get the `wanted` numbers."""
    first = min(wanted)
    last = max(wanted)
    if wanted[last] < wanted[first]:
        row.mirror()
    shift = wanted[first] - steps[first].t
    if row.steps[0].t + shift >= 0:
        for step in row.steps:
            step.t += shift


def _align_with_input(row: Row, steps: dict[int, Step], readings: list[Reading], times: dict[Hashable, int]) -> None:
    """A row that reads its input backwards runs to the left, with each step over the input that it reads."""
    moves = [sum(reading.move) for reading in readings if reading.move and _reads_a_stretch(reading)]
    if any(move > 0 for move in moves):
        return
    for reading in readings:
        known = {t: times[reading.source, at] for t, at in reading.positions.items() if (reading.source, at) in times}
        starts_at_the_end = known.get(min(steps)) == max(times.values(), default=0) > 0
        if starts_at_the_end and (reading.move or len(steps) == 1):
            if len(steps) == 1 and not row.reverse:
                row.mirror()
            _align(row, steps, known)
            return
    if moves:
        row.mirror()


def _reads_a_stretch(reading: Reading) -> bool:
    """Two rows of a table of tokens may be in any order by chance. Three in a row, or the first two, are not."""
    if isinstance(reading.source, Row) or reading.move is None:
        return False
    axis = [change != 0 for change in reading.move].index(True)
    lowest = min(position[axis] for position in reading.positions.values())
    return len(reading.positions) > 2 or lowest == 0


def _number_the_samples(wiring: Wiring, rows: list[Row], sources: dict[Row, set[Row]]) -> None:
    """Samples ran through one layer from one place in the code, one after another, and none reads an earlier one."""
    keys = {
        row: (_kind(wiring, row), wiring.paths.of((row.steps[0].cell or row.steps[0].nodes)[-1].call)) for row in rows
    }
    for same in gathered((keys[row], row) for row in rows).values():
        are_in_turn = all(_span(row).last < _span(later).first for row, later in pairwise(same))
        are_apart = all(
            reachable(sources[later], sources.__getitem__).isdisjoint([row]) for row, later in pairwise(same)
        )
        if len(same) > 1 and are_in_turn and are_apart:
            for number, row in enumerate(same):
                row.is_sample = True
                row.sample = number
