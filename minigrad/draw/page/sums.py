"""Each weight's gradient as a sum with one term for each step."""

from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.draw.boxes.margins import row_title
from minigrad.draw.page.story import Json, Story, rounded
from minigrad.engine import Node, TensorInfo, ops
from minigrad.support.grouping import gathered
from minigrad.support.words import say
from minigrad.timeline.model import Timeline, norm, pulled_back
from minigrad.timeline.moves import MOVES
from minigrad.timeline.steps import Step

_Index: TypeAlias = tuple[Any, ...]


class _Term(NamedTuple):
    """What one step adds to a weight's gradient."""

    step: Step | None
    node: Node  # the op at which the backward pass completes it
    element: float  # the one that the page shows
    norm: float


@np.errstate(all="ignore")
def sums_of(story: Story) -> list[Json]:
    """Norms do not add up, so the page shows the sum for one element: the one whose gradient is largest."""
    timeline = story.timeline
    route = _leaves_and_rearrangements(timeline)
    users = [node for node in story.needed - route if node.op and not route.isdisjoint(timeline.parents[node])]
    totals = pulled_back([(node, timeline.grad(node)) for node in users], route)
    largest = {weight: _largest(total) for weight, total in totals.items() if total.size}
    terms = _terms(timeline, users, route, largest)

    sums: list[Json] = []
    for weight in timeline.inputs_of:
        if weight in totals and weight.keeps_grad and totals[weight].size:
            name = timeline.name_of(weight) or say("weight {number}", story.options.language, number=len(sums) + 1)
            sums.append({"name": name, **_sum(story, weight, totals[weight], terms[weight])})
    return sums


def _leaves_and_rearrangements(timeline: Timeline) -> set[Node]:
    """The leaves, and what only joins or transposes them. An op that uses one of these uses the weight itself."""
    route: set[Node] = set()
    for node in timeline.made_of:
        is_joined_outside_steps = node.op in (*MOVES, ops.add) and node not in timeline.place
        is_rearrangement = node.op in (None, ops.permute) or is_joined_outside_steps
        if is_rearrangement and node not in timeline.roots and route.issuperset(timeline.parents[node]):
            route.add(node)
    return route


def _largest(total: Any) -> _Index:
    return np.unravel_index(np.abs(total).argmax(), total.shape)


def _terms(
    timeline: Timeline, users: list[Node], route: set[Node], shown: dict[TensorInfo, _Index]
) -> dict[TensorInfo, list[_Term]]:
    """Each weight's terms, in the order of the backward pass. A share is as large as its weight, so none is kept."""
    found: list[tuple[TensorInfo, _Term]] = []
    latest_first = sorted(users, key=lambda node: node.serial, reverse=True)
    for step, nodes in groupby(latest_first, timeline.place.get):
        in_step: dict[TensorInfo, Any] = {}
        completed_at = {}
        for node in nodes:
            shares = pulled_back([(node, timeline.grad(node))], route)
            for weight, share in shares.items():
                in_step[weight] = share + in_step.get(weight, 0)
                completed_at[weight] = node
        for weight, share in in_step.items():
            if weight in shown:
                term = _Term(step, completed_at[weight], float(share[shown[weight]]), norm(share))
                found.append((weight, term))
    return gathered(found)


def _sum(story: Story, weight: TensorInfo, total: Any, terms: list[_Term]) -> Json:
    timeline = story.timeline
    language = story.options.language
    largest = _largest(total)
    is_in_several_rows = len(timeline.weights.get(weight, ())) > 1
    rows = timeline.rows if is_in_several_rows else []
    prefixes = {row: row_title(row, timeline.rows, timeline, language) + ", " for row in rows}

    listed = []
    so_far = 0.0
    for step, node, share, share_norm in terms:
        origin = say("no step", language) if step is None else prefixes.get(step.row, "") + f"t = {step.t + 1}"
        so_far += share
        term = {
            "node": timeline.position[node],
            "from": origin,
            "share": rounded(share),
            "sum": rounded(so_far),
            "norm": rounded(share_norm),
        }
        listed.append(term)
    listed[-1]["sum"] = rounded(total[largest])  # as `backward()` rounds it, which shows when the terms cancel
    element = ", ".join(map(str, largest)) if total.size > 1 else ""
    return {"element": element, "terms": listed, "total": story.tensors.add(total)}
