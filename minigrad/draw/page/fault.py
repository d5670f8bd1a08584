"""The op, and the step, at which the first NaN or infinity appears."""

from typing import Any

import numpy as np

from minigrad.draw.boxes.numbers import has_nan_or_inf
from minigrad.draw.page.story import Json, Story
from minigrad.engine import Node
from minigrad.timeline.steps import Step


def first_fault(story: Story) -> Json | None:
    return _forward_fault(story) or _backward_fault(story)


def _forward_fault(story: Story) -> Json | None:
    """The op at which a value stops being finite. A mask's −inf counts only if it reaches a root or causes NaN."""
    timeline = story.timeline
    values = timeline.values
    not_finite = dict.fromkeys(node for node in story.played if has_nan_or_inf(values[node]))
    harmed = [node for node in not_finite if node in timeline.roots or not (values[node] < np.inf).all()]
    if not harmed:
        return None

    origin = harmed[0]
    while True:
        causes = [parent for parent in timeline.parents[origin] if parent in not_finite]
        if not causes:
            break
        origin = causes[0]
    return _fault(story, origin, [(node, values[node]) for node in [origin, *harmed]], is_backward=False)


def _backward_fault(story: Story) -> Json | None:
    """The first op of the backward pass that sends back a gradient that is not finite."""
    for node in reversed(story.played):
        sent = _nan_or_inf_sent_by(story, node) if node in story.needed else []
        if sent:
            is_in_step = node in story.timeline.place
            return _fault(story, node, [(node, np.nan)] if is_in_step else sent, is_backward=True)
    return None


def _nan_or_inf_sent_by(story: Story, node: Node) -> list[tuple[Node, Any]]:
    """Each input to which the op sends a gradient that is not finite, with that gradient."""
    timeline = story.timeline
    needed = [parent for parent in timeline.parents[node] if parent in story.needed]
    suspects = [parent for parent in needed if has_nan_or_inf(timeline.grad(parent))]
    if not suspects:
        return []
    sent = [(node.inputs[position], grad) for position, grad in timeline.sent(node).items()]
    return [(parent, grad) for parent, grad in sent if parent in suspects and has_nan_or_inf(grad)]


def _fault(story: Story, node: Node, evidence: list[tuple[Node, Any]], is_backward: bool) -> Json:
    """`evidence` has nodes with their faulty values or gradients. The first that lies in a step tells the step."""
    entry: Json = {"node": story.add(node), "isBackward": is_backward, "step": None}
    for witness, array in evidence:
        step = _faulty_step(story, witness, array)
        if step is not None:
            entry["step"] = story.steps[step]
            break
    return entry


def _faulty_step(story: Story, node: Node, array: Any) -> Step | None:
    """The node's step. For an op on a whole sequence, such as a loss, the first step whose part is not finite."""
    step = story.timeline.place.get(node)
    if step in story.steps:
        return step
    if story.columns_of is None:
        return None

    is_faulty = ~np.isfinite(array).reshape(-1)
    columns: set[int] = set()
    for source, positions, slots in story.flow.origins(node):
        if source in story.columns_of.of:
            of_elements = np.broadcast_to(story.columns_of.of[source], source.shape).reshape(-1)
            of_faulty = of_elements[positions][is_faulty[slots]]
            columns.update(np.unique(of_faulty).tolist())
    faulty = [step for step in story.steps if step.column in columns]
    return min(faulty, key=lambda step: step.column, default=None)
