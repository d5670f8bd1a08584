"""Of a batch that ran one sample at a time, a picture shows one."""

from typing import NamedTuple

from minigrad.draw.options import Refusal
from minigrad.engine import Node, reachable
from minigrad.timeline.model import Timeline


class Sample(NamedTuple):
    timeline: Timeline  # with this sample's rows, and the rows that belong to no sample
    hidden: set[Node]  # all that follows only from the other samples
    samples: list[list[Node]]  # the ops in the rows of each sample, shown or not


def chosen_sample(timeline: Timeline, index: int) -> Sample:
    samples = _ops_of_samples(timeline)
    count = len(samples) or 1
    if not -count <= index < count:
        ran = f"here from 0 to {count - 1}" if samples else "and here nothing was run one sample at a time"
        raise Refusal(f"there is no sample {index}: sample= counts as a list does, {ran}")
    if not samples:
        return Sample(timeline, set(), samples)

    users = timeline.users.__getitem__
    of_all_samples = [node for nodes in samples for node in nodes]
    hidden = reachable(of_all_samples, users) - reachable(samples[index], users)
    rows = [row for row in timeline.rows if row.steps[-1].nodes[-1] not in hidden]
    return Sample(timeline.of_rows(rows), hidden, samples)


def _ops_of_samples(timeline: Timeline) -> list[list[Node]]:
    repeated = {(row.layer, row.reverse, *row.recurrent[:1]) for row in timeline.rows if row.sample}
    samples: dict[int, list[Node]] = {}
    for row in timeline.rows:
        if (row.layer, row.reverse, *row.recurrent[:1]) in repeated:
            for step in row.steps:
                samples.setdefault(row.sample, []).extend(step.nodes)
    return list(samples.values())
