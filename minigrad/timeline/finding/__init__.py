"""Sort a graph into rows and steps.

declared   the steps that layers, `scan` and `mg.step` mark
chains     a plain loop's recurrent weight, by data flow
rounds     where each of its rounds ends, and their inputs and outputs
twins      the same op in another step
inputs     the direction in which it reads
loops      those four, as rows, and whether the graph bears them out
states     what each step hands to the next

Last, each row is given its place, in time and among the others.
"""

from collections.abc import Hashable

from minigrad.engine import Node, reachable
from minigrad.timeline.finding.declared import declared_rows
from minigrad.timeline.finding.loops import Loops, doubts
from minigrad.timeline.finding.states import find_states
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import Wiring


def find_rows(wiring: Wiring) -> tuple[list[Row], str]:
    """The rows, with their steps and states; and what is in doubt about them, if anything."""
    declared = declared_rows(wiring)
    loops = Loops(wiring, declared)
    for row in declared + loops.rows:
        find_states(wiring, row)
    rows = _line_up(wiring, declared + loops.rows)
    cause = next(doubts(wiring, loops), None)
    return rows, f"The time steps found may be wrong: {cause}. Mark each with `with mg.step(t):`." if cause else ""


def _line_up(wiring: Wiring, rows: list[Row]) -> list[Row]:
    """A row stands above one whose outputs it reads step by step, and after one that gives it its first state."""
    rows, place = sorted(rows, key=_span), place_of(rows)
    latest: dict[Hashable, Row] = {}
    for row in rows:
        sources = _rows_behind(wiring, place, row, [node for step in row.steps for node in step.nodes])
        initial = _rows_behind(wiring, place, row, list(row.as_run()[0].incoming.values()))
        began = _span(row)[0]
        for source in sources:
            first, last = _span(source)
            if first < began:
                is_beside = began < last or (source not in initial and len(source.steps) == len(row.steps))
                row.start = max(row.start, source.start if is_beside else source.steps[-1].column + 1 - row.steps[0].t)
        key = row.layer, row.reverse, *row.recurrent[:1]
        if row.recurrent and key in latest and latest[key] not in sources:
            row.sample = latest[key].sample + 1
        latest[key] = row
    return rows


def _rows_behind(wiring: Wiring, place: dict[Node, Step], row: Row, nodes: list[Node]) -> list[Row]:
    behind = reachable(nodes, lambda node: wiring.feeders(node) if node not in place or place[node].row is row else ())
    return sorted({place[node].row for node in behind if node in place} - {row}, key=_span)


def _span(row: Row) -> tuple[int, int]:
    """When a row began and ended. The ops around a cell are left out, since rows may share those."""
    ends = [node for step in (row.steps[0], row.steps[-1]) for node in step.states.values() or step.nodes]
    return min(node.serial for node in ends), max(node.serial for node in ends)
