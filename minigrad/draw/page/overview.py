"""What the page says of whole steps: the timeline, each row's verdict, and the first NaN or infinity."""

from typing import Any

import numpy as np

from minigrad.draw.boxes.margins import row_title
from minigrad.draw.page.story import Json, Story, rounded
from minigrad.engine import Node
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.verdict import Verdict, judge, size_of


@np.errstate(all="ignore")
def overview_of(story: Story) -> Json:
    timeline = story.timeline
    rows = list(dict.fromkeys(step.row for step in story.steps))
    verdicts = {row: judge(timeline, row) if story.has_grads else None for row in rows}

    row_entries = []
    for row, verdict in verdicts.items():
        wording = [verdict.word, verdict.sentence] if verdict else None
        row_entries.append({"title": row_title(row, rows, timeline), "verdict": wording})
    step_entries = _step_entries(story, rows, [verdict for verdict in verdicts.values() if verdict])
    fault = _forward_fault(story) or _backward_fault(story)
    return {"rows": row_entries, "steps": step_entries, "fault": fault}


def _step_entries(story: Story, rows: list[Row], verdicts: list[Verdict]) -> list[Json]:
    timeline = story.timeline
    labels = dict(zip(sorted(story.times), story.options.labels or (), strict=False))
    followed: dict[Step, float] = {}  # the size of the gradient that a verdict follows back through time
    vanishing_points = set()
    for verdict in verdicts:
        followed |= verdict.sizes
        if verdict.word == "vanishing":
            vanishing_points.add(list(verdict.sizes)[verdict.reach])

    entries = []
    for step in story.steps:
        states = story.flow.carried[step].values() or step.nodes
        last_state = max(states, key=lambda node: node.serial)
        size = size_of(step, timeline.grad) if story.has_grads else 0
        entry = {
            "row": rows.index(step.row),
            "column": step.column,
            "t": step.t + 1,
            "label": labels.get(step.column, ""),
            "state": story.add(last_state),
            "size": rounded(size),
            "followed": rounded(followed.get(step, 0)),
            "isCut": any(node in timeline.cuts for node in step.incoming.values()),
            "isEnd": step in vanishing_points,
        }
        entries.append(entry)
    return entries


def _has_nan_or_inf(value: Any) -> bool:
    if isinstance(value, dict):
        return False
    array = np.asarray(value)
    return array.dtype.kind == "f" and not np.isfinite(array).all()


def _forward_fault(story: Story) -> Json | None:
    """The op at which a value stops being finite. A mask's −inf counts only if it reaches a root or causes NaN."""
    timeline, values = story.timeline, story.timeline.values
    not_finite = dict.fromkeys(node for node in story.played if _has_nan_or_inf(values[node]))
    harmed = [node for node in not_finite if node in timeline.roots or not (values[node] < np.inf).all()]
    if not harmed:
        return None

    origin = harmed[0]
    while True:
        causes = [parent for parent in timeline.parents[origin] if parent in not_finite]
        if not causes:
            break
        origin = causes[0]
    steps = [timeline.place[node] for node in [origin, *harmed] if node in timeline.place]
    return _fault(story, origin, steps[0] if steps else None, is_backward=False)


def _backward_fault(story: Story) -> Json | None:
    """The first op of the backward pass that sends back a gradient that is not finite."""
    for node in reversed(story.played):
        if node in story.needed and _sends_nan_or_inf(story, node):
            return _fault(story, node, story.timeline.place.get(node), is_backward=True)
    return None


def _sends_nan_or_inf(story: Story, node: Node) -> bool:
    timeline = story.timeline
    needed = [parent for parent in timeline.parents[node] if parent in story.needed]
    suspects = [parent for parent in needed if _has_nan_or_inf(timeline.grad(parent))]
    if not suspects:
        return False
    for position, grad in timeline.sent(node).items():
        if node.inputs[position] in suspects and _has_nan_or_inf(grad):
            return True
    return False


def _fault(story: Story, node: Node, step: Step | None, is_backward: bool) -> Json:
    return {"node": story.add(node), "isBackward": is_backward, "column": step.column if step else None}
