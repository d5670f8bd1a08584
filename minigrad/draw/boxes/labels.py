"""What is written in each box."""

import functools
import re
import textwrap

import numpy as np

from minigrad.draw.boxes.formulas import weight_name
from minigrad.draw.boxes.inside import TITLES
from minigrad.draw.boxes.names import shown_name, states_of
from minigrad.draw.boxes.numbers import BLUE, Numbers
from minigrad.draw.boxes.parts import Box
from minigrad.draw.text import ALARM, GREY, INK, Line, number, shortened, subscripted
from minigrad.draw.wording import GATES, translated
from minigrad.engine import ops
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import size

_COMMA_OUTSIDE_BRACKETS = re.compile(r",\0(?![^(]*\))")


@functools.lru_cache(1024)  # steps repeat their captions
def _wrapped(caption: str, size: float, width: int) -> tuple[Line, ...]:
    """A list, of layers or of weights, breaks only at its commas."""
    unbreakable = caption.replace(" ", "\0")
    breakable = _COMMA_OUTSIDE_BRACKETS.sub(", ", unbreakable)
    parts = textwrap.wrap(breakable, width, break_long_words=False, break_on_hyphens=False)
    return tuple(Line(part.replace("\0", " "), size) for part in parts)


class Labeller:
    """Sets each box's `lines`. `t` is the subscript that the box's names carry."""

    def __init__(self, flow: Flow, numbers: Numbers) -> None:
        self.flow = flow
        self.numbers = numbers
        self.options = numbers.options
        self._unnamed_outputs: dict[int | None, list[Box]] = {}  # by column

    def in_grid(self, box: Box, t: int | None, states: list[str]) -> None:
        """`states` are those that the box gives to a cell."""
        name = shown_name(box.nodes[-1], self.flow)
        if box.role == "output" and not name:
            name = self._default_output_name(box)
        if box.step is not None:
            states = list(states_of(box.step, self.flow))
        elif states:
            states = sorted(set(states))
        is_named = bool(name) and self.options.has_names and not box.word
        names = states or ([name] if is_named else [])
        box.names = [] if box.role in ("fold", "loss") else [subscripted(name, t) for name in names]

        if box.role == "fold":
            box.lines = [Line(box.caption)]
        elif box.step is not None:
            box.lines = self._cell(box.step, box.names)
        elif box.role == "loss":
            box.lines = self._loss(box, name)
        elif box.role == "layer":
            box.lines = self._layer(box)
        else:
            box.lines = self._tensor(box)
            box.round = not box.word
        if box.word:
            box.lines.insert(0, Line(shortened(box.word), 13, BLUE))

    def _default_output_name(self, box: Box) -> str:
        """The first of a column is y, and the next y′."""
        outputs = self._unnamed_outputs.setdefault(box.column, [])
        if box not in outputs:
            outputs.append(box)
        return "y" + "′" * outputs.index(box)

    def _cell(self, step: Step, names: list[str]) -> list[Line]:
        states = states_of(step, self.flow)
        lines = [Line(", ".join(names), 13)]
        for state_name, state in states.items():
            name = state_name if len(states) > 1 else ""
            for line in self.numbers.value(state):
                lines.append(line._replace(text=f"{name} {line.text}".strip()))
            lines += self.numbers.gradient(state, name=name)
        return lines

    def _loss(self, box: Box, name: str) -> list[Line]:
        total = self.flow.timeline.values[box.nodes[-1]].item()
        answer = "" if self.options.values is False else number(total, 4)
        text = " = ".join(filter(None, [name or "L", answer]))
        lines = [Line(text, 13, INK if np.isfinite(total) else ALARM, answer=answer)]
        if any(node.op not in MOVES for node in box.nodes):
            lines.append(self.numbers.ours(box.caption, 9, GREY))
        return lines

    def _layer(self, box: Box) -> list[Line]:
        lines = [Line(name) for name in box.names]
        lines += self._caption(box, 11, width=15)
        if box.copies > 1:
            return [*lines, self.numbers.ours(f"{box.copies} times", 9, GREY)]
        value = self.numbers.value(box.nodes[-1], box.column)
        lines += value
        lines += self.numbers.attention(box.attention, box.column)
        if value and self.options.detail == "op":
            lines += self.numbers.gradient(box.nodes[-1], box.column)
        return lines

    def _tensor(self, box: Box) -> list[Line]:
        """An input, an output, or an initial or final state."""
        lines = [Line(name) for name in box.names]
        computes = any(node.op not in MOVES or node.op is ops.concat for node in box.nodes)
        if box.role == "output" and computes and box.caption:
            lines.insert(1, self.numbers.ours(box.caption, 9, GREY))
        if len(box.names) <= 1:
            lines += self.numbers.value(box.nodes[-1], box.column)
        return lines if lines or box.word else [Line("")]

    def _caption(self, box: Box, size: float, width: int) -> tuple[Line, ...]:
        text = box.caption if box.role == "weight" else self.numbers.in_language(box.caption)
        return _wrapped(text, size, width)

    def in_cell(self, box: Box, t: int) -> None:
        """Four gates stand side by side, so their labels are tall rather than wide."""
        node = box.nodes[-1]
        if box.role == "weight" and node in self.flow.weights:
            box.lines = [Line(weight_name(node), 10), *self.numbers.value(node)]
            return

        value = self.numbers.value(node, always=box.role == "gate")
        if box.role == "gate" and not self.options.values:  # the number under σ can only be its mean
            value = [line._replace(text=line.text.split()[-1]) for line in value]
        is_one_sign = len(box.caption) == 1
        lines = [Line(word, 10) for word in self._words_in_cell(box, t, has_value=bool(value))]
        lines += self._caption(box, 13 if is_one_sign else 11, width=9)
        lines += value
        box.lines = lines or [self.numbers.ours("const", 10)]

        is_op_detail = self.options.detail == "op"
        if is_op_detail and (self.options.values or size(node) == 1):
            box.lines += self.numbers.gradient(node)
        box.round = is_one_sign and len(box.lines) == 1 and (box.role == "op" or is_op_detail)

    def _words_in_cell(self, box: Box, t: int, has_value: bool) -> list[str]:
        """A gate's title stands before a name of one letter, and above any other."""
        node = box.nodes[-1]
        name = shown_name(node, self.flow)
        is_named_on_its_wire = node in self.flow.states and not has_value
        words = [subscripted(name, t)] if name and not is_named_on_its_wire else []
        if box.series not in TITLES or name == TITLES[box.series]:
            return words
        title = translated(TITLES[box.series], self.options.language, GATES)
        if words and len(name) == 1:
            return [f"{title} {words[0]}"]
        return [title, *words]

    def timeless(self, box: Box) -> None:
        node = box.nodes[-1]
        name = shown_name(node, self.flow) or {"loss": "L", "input": "input", "weight": "weight"}.get(box.role, "")
        box.lines = [Line(name)] if name else []
        if box.caption:
            box.lines.append(self.numbers.ours(box.caption, 10 if name else 12))
        box.lines += self.numbers.shape(node)
        box.lines += self.numbers.value(node, always=True)
        is_constant = node.op is None and not (node.info and node.info.keeps_grad)
        if not is_constant:
            box.lines += self.numbers.gradient(node)
