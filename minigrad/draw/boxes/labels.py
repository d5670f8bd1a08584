"""What is written in each box."""

import re
import textwrap
from typing import Any

import numpy as np

from minigrad.draw.boxes.groups import weight_name
from minigrad.draw.boxes.inside import TITLES
from minigrad.draw.boxes.parts import Box
from minigrad.draw.options import Options
from minigrad.draw.text import ALARM, GREY, INK, Line, gradient_line, number, shortened, subscripted, value_line
from minigrad.draw.wording import GATES, translated
from minigrad.engine import Node, ops
from minigrad.timeline.attention import distributions
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import MOVES, Flow
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.steps import Row
from minigrad.timeline.wiring import size
from minigrad.unroll.series import state_grad

_BLUE = "#454a96"


class Labeller:
    def __init__(self, flow: Flow, options: Options, columns: Columns | None = None) -> None:
        self.flow, self.timeline, self.options, self.columns = flow, flow.timeline, options, columns
        self.has_grads = flow.timeline.has_grads and options.grads is not False

    def ours(self, text: str, size: float, colour: str = INK) -> Line:
        """A line in our words, which follow the language. The user's do not."""
        return Line(translated(text, self.options.language), size, colour)

    def _piece(self, array: Any, node: Node, column: int | None) -> Any:
        return self.columns.piece(array, node, column) if self.columns else array

    def value(self, node: Node, column: int | None = None, always: bool = False) -> list[Line]:
        """Unless asked for, only a single number shows, or one that is not finite."""
        if node.shape is None or self.options.values is False:
            return []
        array = self._piece(self.timeline.values[node], node, column)
        is_wanted = always or self.options.values or array.size == 1 or not np.isfinite(array).all()
        if not is_wanted or (array.dtype.kind != "f" and array.size > 4):
            return []
        line = value_line(array, 4 if self.options.values or self.columns is None or array.dtype.kind != "f" else 1)
        return [self.ours(line.text, line.size, line.colour)]

    def gradient(self, node: Node, column: int | None = None, name: str = "") -> list[Line]:
        if not self.has_grads or node.shape is None or node.dtype.kind != "f":
            return []
        grad = self._piece(state_grad(node, self.timeline.grad), node, column)
        return [gradient_line(0 if grad is None else magnitude(grad), name)]

    def shape(self, node: Node, column: int | None = None) -> list[Line]:
        """Of one step's part: without the axis of time."""
        if not node.shape or self.options.shapes is False:
            return []
        shape = np.shape(self._piece(self.timeline.values[node], node, column))
        if shape != node.shape and len(shape) == len(node.shape):
            shape = tuple(ours for ours, whole in zip(shape, node.shape, strict=True) if ours == whole or ours > 1)
        return [Line(str(shape), 9, GREY)] if column is None or np.prod(shape) > 1 else []

    def in_grid(self, box: Box, t: int | None, starts: list[str]) -> None:
        """`t` is the number that the box's names carry, and `starts` the states of which it is the initial value."""
        node, name = box.nodes[-1], self.flow.name(box.nodes[-1], or_role=False)  # only the first layer's input is x
        value = self.value(node, box.column) if box.copies == 1 else [self.ours(f"{box.copies} times", 9, GREY)]
        if box.role == "fold":
            box.lines = [Line(box.caption)]
        elif box.step is not None:
            states = self.flow.carried[box.step]
            box.lines = [Line(", ".join(subscripted(self.flow.name(state), t) for state in states.values()), 13)]
            for state in states.values():
                mark = self.flow.name(state) if len(states) > 1 else ""
                box.lines += [line._replace(text=f"{mark} {line.text}".strip()) for line in self.value(state)]
                box.lines += self.gradient(state, name=mark)
        elif box.role == "loss":
            total = self.timeline.values[node].item()
            text = (name or "L") + (f" = {number(total, 4)}" if value else "")
            box.lines = [Line(text, 13, INK if np.isfinite(total) else ALARM)]
            if any(member.op not in MOVES for member in box.nodes):
                box.lines.append(self.ours(box.caption, 9, GREY))
        elif box.role == "layer":
            names = [Line(subscripted(name, t)) for name in sorted(set(starts)) or [name] if name]
            box.lines = [*names, *self._caption(box, 11, 15), *value, *self._attention(box)]
            if self.options.detail == "op" and value and box.copies == 1:
                box.lines += self.gradient(node, box.column)
        else:
            words = sorted(set(starts)) or [name or ("y" if box.role == "output" else "x")]
            box.lines = [Line(subscripted(word, t)) for word in words] + (value if len(words) == 1 else [])
            box.round = True
            if box.role == "output" and any(x.op not in MOVES or x.op is ops.concat for x in box.nodes):
                box.lines.insert(1, self.ours(box.caption, 9, GREY))

    def _caption(self, box: Box, size: float, width: int) -> list[Line]:
        """A list, of layers or of weights, breaks at its commas, but not within brackets."""
        text = box.caption if box.role == "weight" else translated(box.caption, self.options.language)
        unbroken = re.sub(r",\0(?![^(]*\))", ", ", text.replace(" ", "\0"))
        parts = textwrap.wrap(unbroken, width, break_long_words=False, break_on_hyphens=False)
        return [Line(part.replace("\0", " "), size) for part in parts]

    def _attention(self, box: Box) -> list[Line]:
        """The weights of the batch's first sequence: all of a few, or else the largest, with their steps."""
        if box.attention is None or self.options.values is False:
            return []
        rows = distributions(self._piece(self.timeline.values[box.attention], box.attention, box.column))
        read = [row for row in self.timeline.rows if box.column is None or row.steps[-1].column < box.column]
        rows = rows[:, : max((len(row.steps) for row in read), default=None)]  # a buffer may have slots to spare
        weights = [f"{weight:.2f}".removeprefix("0") for row in rows[:1] for weight in row]
        if len(weights) <= 5:
            return [Line(" ".join(weights), 11, _BLUE)]
        return [self.ours(f"{weights[t]} on t = {t + 1}", 11, _BLUE) for t in (-rows[0]).argsort(kind="stable")[:2]]

    def in_cell(self, box: Box, t: int) -> None:
        """Four gates stand side by side, so their labels are tall rather than wide."""
        node, name = box.nodes[-1], self.flow.name(box.nodes[-1])
        if box.role == "weight" and node in self.flow.weights:
            box.lines = [Line(weight_name(node), 10), *self.value(node)]
            return
        value = self.value(node, always=box.role == "gate")
        words = [subscripted(name, t)] if name and (value or node not in self.flow.states) else []
        if box.series in TITLES and name != TITLES[box.series]:  # before a name of one letter, and above any other
            title = translated(TITLES[box.series], self.options.language, GATES)
            words = [f"{title} {words[0]}"] if words and len(name) == 1 else [title, *words]
        if box.role == "gate" and not self.options.values:  # the number under σ can only be its mean
            value = [line._replace(text=line.text.split()[-1]) for line in value]
        caption = self._caption(box, 13 if len(box.caption) == 1 else 11, 9)
        box.lines = [*(Line(word, 10) for word in words), *caption, *value] or [self.ours("const", 10)]
        if self.options.detail == "op" and (self.options.values or size(node) == 1):
            box.lines += self.gradient(node)
        box.round = len(box.lines) == len(box.caption) == 1 and (box.role == "op" or self.options.detail == "op")

    def timeless(self, box: Box) -> None:
        node = box.nodes[-1]
        name = self.flow.name(node) or {"loss": "L", "input": "input", "weight": "weight"}.get(box.role, "")
        box.lines = [line for line in (Line(name), self.ours(box.caption, 10 if name else 12)) if line.text]
        box.lines += self.shape(node) + self.value(node, always=True)
        if node.op is not None or (node.info is not None and node.info.keeps_grad):
            box.lines += self.gradient(node)

    def row(self, first: Box) -> list[Line]:
        """What stands in the margin beside a series of boxes."""
        shape = self.shape(first.nodes[-1], first.column) if first.copies == 1 else []
        if first.step is None:
            return shape
        title = row_title(first.step.row, self.timeline.rows, self.timeline, self.options.language)
        return [Line(title), *self._shared(first), *shape]

    def _shared(self, cell: Box) -> list[Line]:
        links = [x for node in cell.nodes for x in self.flow.links[node] if x.source in self.flow.weights]
        weights = dict.fromkeys(x.source for x in links if not (self.columns and self.columns.state_of(x)))
        matrices = [weight for weight in weights if len(weight.shape) > 1]
        names = dict.fromkeys(map(weight_name, matrices if matrices and len(weights) > 3 else weights))
        text = ", ".join(names) if len(names) <= 4 else translated(f"{len(weights)} weights", self.options.language)
        lines = textwrap.wrap(f"{text} {translated('shared', self.options.language)}", 20)
        return [Line(line, 10, _BLUE) for line in lines if names]


def heading(span: range, is_shown: bool, times: dict[int, int], labels: dict[int, str]) -> list[Line]:
    first, last = times[span[0]] + 1, times[span[-1]] + 1
    if not is_shown:
        return [Line(f"t = {first}" + f" … {last}" * (last > first), 11, GREY)]
    label = labels.get(span.start)
    return [Line(f"t = {first}", 12)] if label is None else [Line(shortened(label), 13), Line(f"t = {first}", 10, GREY)]


def row_title(row: Row, rows: list[Row], timeline: Timeline, language: str = "en") -> str:
    """Distinct among the `rows`. A loop in no module is called after the textbook's cell that it computes."""
    recognised = next((timeline.cells[step].kind for step in row.steps if step in timeline.cells), "")
    title = _title(row, rows, recognised, language)
    alike = [x for x in rows if x.kind == row.kind and _title(x, rows, recognised, language) == title]
    if len(alike) == 2 == len({other.start for other in alike}) == len({other.start for other in rows}):
        return f"{translated('decoder' if row.start else 'encoder', language)} {title}"
    return title if len(alike) == 1 else f"{title} ({alike.index(row) + 1})"


def _title(row: Row, rows: list[Row], recognised: str, language: str) -> str:
    beside = [other for other in rows if other.start == row.start]
    kind = row.kind.removesuffix("Cell") or row.kind or recognised
    if kind == "Recurrent":  # around a user's cell, whose class says more
        kind = next((x.scope.kind for x in reversed(row.steps[0].nodes) if x.scope.kind != kind), kind)
    plain = (kind.lower(), "cell", "cells", "layer", "layers", "rnn")
    names = [name for name in row.module.split(".") if name.lower() not in plain and not name.isdecimal()]
    title = " ".join([*names[-1:], kind]).strip() or translated("loop", language)
    if any(other.layer for other in beside if (other.module, other.kind) == (row.module, row.kind)):
        title += translated(f" layer {row.layer + 1}", language)
    if any(other.reverse for other in beside if other.layer == row.layer):
        title += " ←" if row.reverse else " →"
    return shortened(title)
