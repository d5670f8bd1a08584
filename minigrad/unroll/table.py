"""What `print(mg.unroll(loss))` shows."""

import math
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any

from minigrad.engine import Node, TensorInfo
from minigrad.support.console import printable
from minigrad.unroll.series import Series
from minigrad.unroll.steps import Row, Step
from minigrad.unroll.timeline import Timeline, magnitude
from minigrad.unroll.verdict import judge
from minigrad.unroll.wiring import size

LINE_WIDTH = 110
_MOST_LINES = 21
_MOST_WEIGHTS = 3


def table(timeline: Timeline, row: Row, has_hooks: bool) -> str:
    count = len(row.steps)
    stride = math.ceil((count - 1) / (_MOST_LINES - 1)) or 1
    steps = [step for i, step in enumerate(row.as_listed()) if i == 0 or (count - 1 - i) % stride == 0]
    columns = {"step": [str(step.t + 1) for step in steps]}

    for title, node, arrays in _quantities(timeline, row, steps):
        columns[title if size(node) == 1 else f"‖{title}‖"] = [f"{magnitude(array) + 0.0:.4g}" for array in arrays]

    lines = [f"{row.name}: {count} step{'s' * (count > 1)}" + f", one in {stride} shown" * (stride > 1)]
    lines += _aligned([[printable(title), *cells] for title, cells in columns.items()])
    if verdict := judge(timeline, row):
        word = f"{verdict.word} without hooks" if has_hooks else verdict.word
        lines.append(textwrap.fill(f"{word}: {verdict.sentence}", LINE_WIDTH))
    elif timeline.has_grads:
        has_states = any(step.states for step in row.steps)
        lines.append("No gradient reaches these states." if has_states else "No state is carried between these steps.")
    return "\n".join(lines)


def _quantities(timeline: Timeline, row: Row, steps: list[Step]) -> Iterator[tuple[str, Node, list[Any]]]:
    """Each column's title, a node of its tensor, and its arrays at these steps."""
    for name, state in row.as_run()[0].states.items():
        series = Series(timeline, row, name)
        if all(name in step.named for step in row.steps) and (not timeline.has_grads or len(row.steps[0].states) == 1):
            yield name, state, series.values(steps)
        if timeline.has_grads:
            yield f"∂L/∂{name}", state, series.grads(steps)
    if timeline.has_grads:
        weights = main_weights(timeline, row)
        if len(weights) > _MOST_WEIGHTS:
            weights = sorted(weights, key=lambda weight: weight not in row.recurrent)[:_MOST_WEIGHTS]
        route = timeline.route(weights)
        shares = [timeline.shares(step, route) for step in steps]
        for number, weight in enumerate(weights, 1):
            name = timeline.name_of(weight) or f"weight {number}"
            name += f" ({number})" * any(timeline.name_of(other) == name for other in weights[: number - 1])
            yield f"share of {name}", timeline.inputs_of[weight][0], [x.get(weight) for x in shares]


def main_weights(timeline: Timeline, row: Row) -> list[TensorInfo]:
    """The weights that a row shares, with the biases left out if there are matrices."""
    weights = [weight for weight, rows in timeline.weights.items() if row in rows]
    return [weight for weight in weights if len(timeline.inputs_of[weight][0].shape) > 1] or weights


def recurrent_weight(timeline: Timeline, row: Row) -> list[TensorInfo]:
    """The main weight that multiplies a row's state or, failing that, its first. Empty if it has none."""
    weights = main_weights(timeline, row)
    return ([weight for weight in row.recurrent if weight in weights] or weights)[:1]


def _aligned(columns: list[list[str]]) -> list[str]:
    widths = [max(map(width_of, column)) for column in columns]
    padded = [[" " * (width - width_of(x)) + x for x in column] for column, width in zip(columns, widths, strict=True)]
    return ["  ".join(cells) for cells in zip(*padded, strict=True)]


def width_of(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
