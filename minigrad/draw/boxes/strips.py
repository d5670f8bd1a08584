"""Each step's share of a weight's gradient, for the strips below the grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad.api import Tensor
from minigrad.draw.options import Refusal
from minigrad.draw.text import number, shortened
from minigrad.engine import TensorInfo
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.steps import Row
from minigrad.timeline.wiring import size
from minigrad.unroll.table import main_weights, recurrent_weight

# By default:
_MOST_ROWS = 2  # of one sequence
_MOST_SCALARS = 3  # of one row
_MOST_STRIPS = 4


class Strip(NamedTuple):
    name: str
    shares: dict[int, float]  # by column
    total: str
    row: Row


def strips_of(timeline: Timeline, wanted: Sequence[Tensor | str] | None) -> list[Strip]:
    if wanted is None:
        return _default_strips(timeline)
    weights = []
    for item in wanted:
        weights += _weights_meant(timeline, item)
    strips = []
    for weight in dict.fromkeys(weights):
        strips += [_strip(timeline, row, weight) for row in timeline.rows if row in timeline.weights[weight]]
    return strips


def _default_strips(timeline: Timeline) -> list[Strip]:
    """For the first and the last sequence, beside which there is room for a name."""
    starts = [row.start for row in timeline.rows]
    strips = []
    for start in sorted({min(starts), max(starts)}):
        rows = [row for row in timeline.rows if row.start == start]
        for row in rows[:_MOST_ROWS]:
            strips += [_strip(timeline, row, weight) for weight in _weights_to_show(timeline, row)]
    return strips[:_MOST_STRIPS]


def _weights_meant(timeline: Timeline, wanted: Tensor | str) -> list[TensorInfo]:
    """The weight itself, or those with that name, which may lack its modules' names."""
    names = {weight: timeline.name_of(weight) or "" for weight in timeline.weights}
    if isinstance(wanted, str):
        found = [weight for weight, name in names.items() if f".{name}".endswith(f".{wanted}")]
    else:
        found = [weight for weight in names if weight is wanted._own_info()]
    if not found:
        what = repr(wanted) if isinstance(wanted, str) else f"a tensor of shape {wanted.shape}"
        known = ", ".join(dict.fromkeys(filter(None, names.values()))) or "none that has a name"
        raise Refusal(f"weights= has {what}, which is not a weight that the steps share. They share {known}")
    return found


def _weights_to_show(timeline: Timeline, row: Row) -> list[TensorInfo]:
    """Every weight of a scalar network, and otherwise the main recurrent weight."""
    weights = main_weights(timeline, row)
    is_scalar = all(size(timeline.inputs_of[weight][0]) == 1 for weight in weights)
    return weights[:_MOST_SCALARS] if is_scalar else recurrent_weight(timeline, row)


@np.errstate(all="ignore")
def _strip(timeline: Timeline, row: Row, weight: TensorInfo) -> Strip:
    route = timeline.route([weight])
    shares = {}
    total = np.zeros(())
    for step in row.steps:
        share = timeline.shares(step, route).get(weight, np.zeros(()))
        shares[step.column] = magnitude(share)
        total = total + share
    is_scalar = total.size == 1
    name = timeline.name_of(weight) or "weight"  # W may be the author's name for another one
    words = "sum" if is_scalar else "norm of the sum"
    is_used_elsewhere = len(timeline.weights.get(weight, ())) > 1
    if is_used_elsewhere:
        words = "this row's sum" if is_scalar else "norm of this row's sum"
    return Strip(shortened(name), shares, f"{words} {number(magnitude(total))}", row)
