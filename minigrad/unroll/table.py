"""What `print(mg.unroll(loss))` shows."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from minigrad.engine import Node, TensorInfo
from minigrad.support.console import printable
from minigrad.support.korean import NOTES
from minigrad.support.words import reworded, say
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import size
from minigrad.unroll import sentences
from minigrad.unroll.hooks import hook_note
from minigrad.unroll.series import Series
from minigrad.unroll.verdict import judge

_LINE_WIDTH = 100
_WIDEST_TITLE = 80
_MOST_LINES = 21
_MOST_WEIGHTS = 8
_MOST_SAMPLES = 2  # sequences to print, if a batch ran one sequence at a time
_SHORT_REMARK = re.compile(r"\([^()]{1,30}\)")  # it stays on one line
_NO_BREAK = "\N{NO-BREAK SPACE}"


class _Quantity(NamedTuple):
    """One column of the table."""

    title: str
    node: Node  # of the tensor, at any step
    arrays: list[Any]  # one for each step shown


def report(timeline: Timeline, language: str) -> str:
    """A table for each row, and then the notes that hold for them all."""
    note = hook_note(timeline, language)
    shown = [row for row in timeline.rows if row.sample < _MOST_SAMPLES]
    if not shown:
        return filled(say(sentences.NO_STEPS, language))
    tables = [_table(timeline, row, bool(note), language) for row in shown]

    hidden = len(timeline.rows) - len(shown)
    notes = [
        say(sentences.MORE_ROWS, language, count=hidden) if hidden else "",
        reworded(timeline.doubt, language, NOTES),
        note,
        "" if timeline.has_grads else say(sentences.NO_LOSS, language),
    ]
    return "\n\n".join([*tables, *map(filled, filter(None, notes))])


def _table(timeline: Timeline, row: Row, has_hooks: bool, language: str) -> str:
    count = len(row.steps)
    stride = math.ceil((count - 1) / (_MOST_LINES - 1)) or 1
    listed = row.as_listed()
    shown = {0, *range(count - 1, 0, -stride)}  # the first and the last step are always among them
    steps = [listed[index] for index in sorted(shown)]

    lines = [filled(_heading(timeline, row, stride, language))]
    for block in _blocks(_columns(timeline, row, steps, language)):
        lines += _aligned(block)
    if timeline.has_grads:
        lines += _left_out(timeline, row, language)
        lines.append(_conclusion(timeline, row, has_hooks, language))
    return "\n".join(lines)


def _heading(timeline: Timeline, row: Row, stride: int, language: str) -> str:
    is_only_loop = len(timeline.rows) == 1 and row.name == "loop" and not row.module
    name = say("loop", language) if is_only_loop else row.name  # of several rows, each name is needed in lookups
    count = len(row.steps)
    if stride > 1:
        return say("{name}: {count} steps, one in {stride} shown", language, name=name, count=count, stride=stride)
    return say("{name}: {count} steps" if count > 1 else "{name}: 1 step", language, name=name, count=count)


def _columns(timeline: Timeline, row: Row, steps: list[Step], language: str) -> list[list[str]]:
    """Each column's title and cells."""
    quantities = list(_states(timeline, row, steps))
    if timeline.has_grads:
        quantities += _shares(timeline, row, steps, language)
    columns = {say("step", language): [str(step.t + 1) for step in steps]}
    for title, node, arrays in quantities:
        if size(node) != 1:
            title = f"‖{title}‖"
        columns[title] = [f"{magnitude(array) + 0.0:.4g}" for array in arrays]  # adding 0.0 turns -0 into 0
    return [[_shortened(printable(title)), *cells] for title, cells in columns.items()]


def _blocks(columns: list[list[str]]) -> list[list[list[str]]]:
    """The columns in groups that each fit a line. Every group starts with the steps."""
    steps, *quantities = columns
    blocks = [[steps]]
    for column in quantities:
        titles = _aligned([*blocks[-1], column])[0]
        if width_of(titles) > _LINE_WIDTH:
            blocks.append([steps])
        blocks[-1].append(column)
    return blocks


def _left_out(timeline: Timeline, row: Row, language: str) -> list[str]:
    """A line about the row's weights that have no column, if there are any."""
    shown = _shown_weights(timeline, row)
    others = [weight for weight, rows in timeline.weights.items() if row in rows and weight not in shown]
    if not others:
        return []
    names = [name for name in map(timeline.name_of, others) if name][:_MOST_WEIGHTS]
    if len(names) < len(others):
        names.append(say("{count} more", language, count=len(others) - len(names)))
    return [filled(say("No column for: {names}. Use .contributions(weight).", language, names=", ".join(names)))]


def _conclusion(timeline: Timeline, row: Row, has_hooks: bool, language: str) -> str:
    verdict = judge(timeline, row, language)
    if verdict:
        return filled(f"{verdict.sentence} {say(sentences.WITHOUT_HOOKS, language)}" if has_hooks else verdict.sentence)
    has_states = any(step.states for step in row.steps)
    return filled(say(sentences.NO_GRADIENT if has_states else sentences.NO_STATE, language))


def _states(timeline: Timeline, row: Row, steps: list[Step]) -> Iterator[_Quantity]:
    """Each state's gradient and, if the table has room for it, its value."""
    has_room = not timeline.has_grads or len(row.steps[0].states) == 1
    for name, state in row.as_run()[0].states.items():
        series = Series(timeline, row, name)
        is_in_every_step = all(name in step.named for step in row.steps)
        if has_room and is_in_every_step:
            yield _Quantity(name, state, series.values(steps))
        if timeline.has_grads:
            yield _Quantity(f"∂L/∂{name}", state, series.grads(steps))


def _shares(timeline: Timeline, row: Row, steps: list[Step], language: str) -> Iterator[_Quantity]:
    """Each step's share of the gradient of the main weights."""
    weights = _shown_weights(timeline, row)
    route = timeline.route(weights)
    by_step = [timeline.shares(step, route) for step in steps]
    names = [timeline.name_of(weight) for weight in weights]
    for index, weight in enumerate(weights):
        name = names[index] or say("weight {number}", language, number=index + 1)
        if name in names[:index]:
            name += f" ({index + 1})"
        arrays = [shares.get(weight) for shares in by_step]
        yield _Quantity(say("share of {name}", language, name=name), timeline.inputs_of[weight][0], arrays)


def _shown_weights(timeline: Timeline, row: Row) -> list[TensorInfo]:
    weights = main_weights(timeline, row)
    if len(weights) <= _MOST_WEIGHTS:
        return weights
    recurrent_first = sorted(weights, key=lambda weight: weight not in row.recurrent)
    return recurrent_first[:_MOST_WEIGHTS]


def main_weights(timeline: Timeline, row: Row) -> list[TensorInfo]:
    """The weights that a row shares, with the biases left out if there are matrices."""
    weights = [weight for weight, rows in timeline.weights.items() if row in rows]
    matrices = [weight for weight in weights if len(timeline.inputs_of[weight][0].shape) > 1]
    return matrices or weights


def recurrent_weight(timeline: Timeline, row: Row) -> list[TensorInfo]:
    """A list of at most one: the main weight that multiplies the row's state, or else the first main weight."""
    weights = main_weights(timeline, row)
    for weight in row.recurrent:
        if weight in weights:
            return [weight]
    return weights[:1]


def _aligned(columns: list[list[str]]) -> list[str]:
    """The lines of a table whose cells are aligned to the right."""
    padded = []
    for column in columns:
        width = max(map(width_of, column))
        padded.append([" " * (width - width_of(cell)) + cell for cell in column])
    return ["  ".join(cells) for cells in zip(*padded, strict=True)]


def _shortened(title: str) -> str:
    """A very long title loses its middle."""
    kept = _WIDEST_TITLE // 2
    short = title
    while width_of(short) > _WIDEST_TITLE:
        short = f"{title[:kept]}...{title[-kept:]}"
        kept -= 1
    return short


def filled(text: str, indent: str = "") -> str:
    """The text in lines that fit the table's width. `textwrap` counts characters, but a Korean one is two wide."""
    text = _SHORT_REMARK.sub(lambda remark: remark[0].replace(" ", _NO_BREAK), printable(text))
    characters = _LINE_WIDTH
    lines = textwrap.wrap(text, characters)
    while any(width_of(indent + line) > _LINE_WIDTH for line in lines):
        characters -= 1
        lines = textwrap.wrap(text, characters)
    return "\n".join(indent + line for line in lines).replace(_NO_BREAK, " ")


def width_of(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
