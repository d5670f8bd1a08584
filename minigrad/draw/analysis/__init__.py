"""Stage 1: what the graph means, whatever will be shown of it.

flow        which op feeds which
calls       the ops of one call into the library
columns     the time step of each element
attention   which ops attend to a sequence
strips      each step's share of a weight's gradient

Of a batch that was run one sample at a time, a picture shows one.
"""

from typing import NamedTuple

from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.draw.options import Options, Refusal
from minigrad.engine import Node, reachable
from minigrad.timeline.model import Timeline
from minigrad.timeline.wiring import gathered


class Analysis(NamedTuple):
    flow: Flow
    columns: Columns | None  # None for a graph with no time
    samples: int = 1  # how many ran one at a time


def analyse(timeline: Timeline, options: Options) -> Analysis:
    samples = _samples_in_rows(timeline)
    count = len(samples) or 1
    if not -count <= options.sample < count:
        ran = f"here from 0 to {count - 1}" if samples else "and here nothing was run one sample at a time"
        raise Refusal(f"there is no sample {options.sample}: sample= counts as a list does, {ran}")
    timeline, hidden = _one_sample(timeline, samples, options.sample) if samples else (timeline, set())
    flow = Flow(timeline, see_through=bool(timeline.rows) or options.detail != "op", hidden=hidden)
    return Analysis(flow, Columns(flow) if timeline.rows else None, count)


def _samples_in_rows(timeline: Timeline) -> list[list[Node]]:
    """For each sample, the ops of the rows that ran on it. A row that ran only once belongs to none."""
    repeated = {(row.layer, row.reverse, *row.recurrent[:1]) for row in timeline.rows if row.sample}
    rows = {row for row in timeline.rows if (row.layer, row.reverse, *row.recurrent[:1]) in repeated}
    return list(gathered((step.row.sample, x) for x, step in timeline.place.items() if step.row in rows).values())


def _one_sample(timeline: Timeline, samples: list[list[Node]], chosen: int) -> tuple[Timeline, set[Node]]:
    """The timeline with the chosen sample's rows alone, and all that follows only from the other samples."""
    following = reachable((node for nodes in samples for node in nodes), timeline.users.__getitem__)
    hidden = following - reachable(samples[chosen], timeline.users.__getitem__)
    return timeline.of_rows([row for row in timeline.rows if row.steps[-1].nodes[-1] not in hidden]), hidden
