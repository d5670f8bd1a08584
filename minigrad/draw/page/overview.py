"""What the page says of whole steps: the timeline, and each row's verdict."""

import numpy as np

from minigrad.draw.boxes.margins import row_title
from minigrad.draw.page.fault import first_fault
from minigrad.draw.page.story import Json, Story, result_of, rounded
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.verdict import Verdict, judge, size_of


@np.errstate(all="ignore")
def overview_of(story: Story) -> Json:
    timeline = story.timeline
    language = story.options.language
    rows = list(dict.fromkeys(step.row for step in story.steps))
    verdicts = {row: judge(timeline, row, language) if story.has_grads else None for row in rows}

    row_entries = []
    for row, verdict in verdicts.items():
        wording = {"brief": verdict.brief, "sentence": verdict.sentence} if verdict else None
        row_entries.append({"title": row_title(row, rows, timeline, language), "verdict": wording})
    step_entries = _step_entries(story, rows, [verdict for verdict in verdicts.values() if verdict])
    return {"rows": row_entries, "steps": step_entries, "fault": first_fault(story)}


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
        size = size_of(step, timeline.grad) if story.has_grads else 0
        entry = {
            "row": rows.index(step.row),
            "column": step.column,
            "t": step.t + 1,
            "label": labels.get(step.column, ""),
            "state": story.add(result_of(step)),
            "size": rounded(size),
            "followed": rounded(followed.get(step, 0)),
            "isCut": any(node in timeline.cuts for node in step.incoming.values()),
            "isEnd": step in vanishing_points,
        }
        entries.append(entry)
    return entries
