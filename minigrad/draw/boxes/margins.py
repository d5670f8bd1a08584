"""What is written around the grid: each column's heading, and each row's name, weights and shape."""

import textwrap

from minigrad.draw.boxes.formulas import weight_name
from minigrad.draw.boxes.numbers import BLUE, Numbers
from minigrad.draw.boxes.parts import Box, Diagram
from minigrad.draw.text import GREY, Line, shortened
from minigrad.draw.wording import translated
from minigrad.engine import Node
from minigrad.timeline.columns import Columns
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row

_MOST_NAMES = 4
_SAYS_NOTHING = ("cell", "cells", "layer", "layers", "rnn")


def heading(span: range, is_shown: bool, diagram: Diagram, word: str | None, language: str) -> list[Line]:
    """`word` is the user's label for the step."""
    first = diagram.times[span[0]] + 1
    last = diagram.times[span[-1]] + 1
    time = f"t = {first}" if first == last else f"t = {first} … {last}"
    if not is_shown:
        lines = [Line(time, 11, GREY)]
    elif word is None:
        lines = [Line(time, 12)]
    else:
        lines = [Line(shortened(word), 13), Line(time, 10, GREY)]
    if diagram.padding.issuperset(span):
        lines.append(Line(translated("padding", language), 10, GREY))
    elif is_shown and span[0] in diagram.running:
        count, batch = diagram.running[span[0]]
        lines.append(Line(translated(f"{count} of {batch} sequences", language), 10, GREY))
    return lines


def row_label(first: Box, diagram: Diagram, columns: Columns, numbers: Numbers) -> list[Line]:
    """What stands beside the series that starts with this box."""
    shape = numbers.shape(first.nodes[-1], first.column) if first.copies == 1 else []
    if first.step is None:
        return shape
    timeline = columns.flow.timeline
    language = numbers.options.language
    title = row_title(first.step.row, timeline.rows, timeline, language)
    cells = [box for box in diagram.boxes if box.series == first.series]
    return [Line(title), *_shared_weights(cells, columns, language), *shape]


def _shared_weights(cells: list[Box], columns: Columns, language: str) -> list[Line]:
    flow = columns.flow
    by_identity: dict[int, Node] = {}  # `w.T` is one weight, though each step may make its own
    for cell in cells:
        for node in cell.nodes:
            for link in flow.links[node]:
                if link.source in flow.weights and not columns.state_of(link):
                    by_identity.setdefault(flow.timeline.identity[link.source], link.source)
    weights = list(by_identity.values())
    if not weights:
        return []
    matrices = [weight for weight in weights if len(weight.shape) > 1]
    leaves_out_biases = matrices and len(weights) >= _MOST_NAMES
    names = dict.fromkeys(map(weight_name, matrices if leaves_out_biases else weights))
    text = ", ".join(names) if len(names) <= _MOST_NAMES else translated(f"{len(weights)} weights", language)
    lines = textwrap.wrap(f"{text} {translated('shared', language)}", 20)
    return [Line(line, 10, BLUE) for line in lines]


def row_title(row: Row, rows: list[Row], timeline: Timeline, language: str = "en") -> str:
    """Distinct among the `rows`. A loop in no module is called after the textbook's cell that it computes."""
    recognised = next((timeline.cells[step].kind for step in row.steps if step in timeline.cells), "")
    title = _title(row, rows, recognised, language)
    alike = [other for other in rows if other.kind == row.kind and _title(other, rows, recognised, language) == title]
    if len(alike) == 1:
        return title
    has_two_sequences = len({other.start for other in rows}) == 2
    is_encoder_and_decoder = has_two_sequences and len(alike) == 2 and alike[0].start != alike[1].start
    if is_encoder_and_decoder:
        return f"{translated('decoder' if row.start else 'encoder', language)} {title}"
    if len({other.pass_number for other in alike} - {0}) == len(alike):
        return f"{title} {translated(f'pass {row.pass_number}', language)}"
    return f"{title} ({alike.index(row) + 1})"


def _title(row: Row, rows: list[Row], recognised: str, language: str) -> str:
    kind = _kind(row) or recognised
    says_nothing = (kind.lower(), *_SAYS_NOTHING)
    names = [name for name in row.module.split(".") if name.lower() not in says_nothing and not name.isdecimal()]
    title = " ".join([*names[-1:], kind]).strip() or translated("loop", language)

    beside = [other for other in rows if other.start == row.start]
    of_its_module = [other for other in beside if other.module == row.module and other.kind == row.kind]
    if any(other.layer for other in of_its_module):
        title += translated(f" layer {row.layer + 1}", language)
    if any(other.reverse for other in beside if other.layer == row.layer):
        title += " ←" if row.reverse else " →"
    return shortened(title)


def _kind(row: Row) -> str:
    """`Recurrent` runs a cell of the user's, whose class says more."""
    if row.kind == "Recurrent":
        for node in reversed(row.steps[0].nodes):
            if node.scope.kind != row.kind:
                return node.scope.kind
    return row.kind.removesuffix("Cell") or row.kind
