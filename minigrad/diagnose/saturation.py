"""Are the gates and the tanh units stuck at their ends?"""

import math
from collections.abc import Iterator

from minigrad.diagnose.finding import Finding, place_of_call
from minigrad.engine import reachable
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row
from minigrad.unroll.saturation import NEARLY_ALL, activations_of, saturated_share

_LARGE_INPUTS = 5.0  # as a root mean square. Standardized inputs have 1.
_FEWEST_UNITS = 8  # a few units with weights that were set by hand may be meant as switches


def saturated(timeline: Timeline) -> Iterator[Finding]:
    """Training may push units to their ends on purpose. So the cause must be large inputs, or the initial weights."""
    for row in timeline.rows:
        share = saturated_share(timeline, row)
        if share <= NEARLY_ALL:
            continue

        first = next(node for step in row.steps for node in activations_of(step))
        scale = _scale_of_inputs(timeline, row)
        if scale >= _LARGE_INPUTS:
            fix = "Standardize the inputs: subtract their mean, and divide by their standard deviation."
        elif math.prod(first.shape[-1:]) >= _FEWEST_UNITS and _is_untrained(row):
            fix = "Start with smaller weights, of about 1 / √(number of inputs to a unit)."
        else:
            continue
        inputs = f" The inputs have a typical size (root mean square) of {scale:.3g}." if scale else ""
        yield Finding(
            "saturated",
            *place_of_call(first.call),
            measured=f"{share:.0%} of this layer's sigmoid and tanh units are at the ends of their range.{inputs}",
            why="There the slope is almost 0. Little gradient passes, and different inputs give the same output.",
            fix=fix,
        )


def _scale_of_inputs(timeline: Timeline, row: Row) -> float:
    """The root mean square of the data that the row reads. It is 0 if they are tokens."""
    before = reachable(row.as_run()[-1].states.values(), timeline.parents.__getitem__)
    inputs = [node for node in before if timeline.roles.get(node) == "input" and node.dtype.kind == "f"]
    count = sum(timeline.values[node].size for node in inputs)
    return math.hypot(*(norm(timeline.values[node]) for node in inputs)) / math.sqrt(max(count, 1))


def _is_untrained(row: Row) -> bool:
    """Whether its recurrent weights are to be trained, and have not been updated yet. A reservoir's are fixed."""
    trainable = [weight for weight in row.recurrent if weight.keeps_grad]
    return bool(trainable) and not any(weight.training.updates for weight in trainable)
