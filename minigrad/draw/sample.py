"""Of a batch that ran one sample at a time, a picture shows one."""

from dataclasses import dataclass, field

from minigrad.draw.boxes.gradients import Gradients
from minigrad.draw.boxes.parts import Analysis
from minigrad.draw.options import Refusal
from minigrad.engine import Node, reachable
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row


@dataclass(eq=False)
class Sample:
    timeline: Timeline  # with this sample's rows, and the rows that belong to no sample
    hidden: set[Node]  # all that follows only from the other samples
    rows: list[Row]  # of all the samples
    _analyses: dict[bool, Analysis] = field(default_factory=dict, init=False)

    @property
    def total(self) -> int:
        """How many samples ran."""
        return len({row.sample for row in self.rows})

    def analysis(self, see_through: bool) -> Analysis:
        """It is made once, for all the pictures of this sample."""
        if see_through not in self._analyses:
            flow = Flow(self.timeline, see_through, self.hidden)
            columns = Columns(flow) if self.timeline.rows else None
            self._analyses[see_through] = Analysis(flow, columns, Gradients(flow, columns))
        return self._analyses[see_through]


def all_samples(timeline: Timeline) -> Sample:
    return Sample(timeline, set(), [])


def chosen_sample(timeline: Timeline, index: int) -> Sample:
    rows = [row for row in timeline.rows if row.is_sample]
    numbers = sorted({row.sample for row in rows})
    count = len(numbers) or 1
    if not -count <= index < count:
        ran = f"here from 0 to {count - 1}" if rows else "and here nothing was run one sample at a time"
        raise Refusal(f"there is no sample {index}: sample= counts as a list does, {ran}")
    if not rows:
        return all_samples(timeline)

    chosen = [row for row in rows if row.sample == numbers[index]]
    hidden = _following(rows, timeline) - _following(chosen, timeline)
    shown = [row for row in timeline.rows if row.steps[-1].nodes[-1] not in hidden]
    return Sample(timeline.of_rows(shown), hidden, rows)


def _following(rows: list[Row], timeline: Timeline) -> set[Node]:
    """The rows' ops, and all that depends on them."""
    nodes = [node for row in rows for step in row.steps for node in step.nodes]
    return reachable(nodes, lambda node: timeline.users[node])
