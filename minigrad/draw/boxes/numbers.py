"""The lines of a label that show a value, a gradient, a shape or attention's weights."""

from functools import cached_property
from typing import Any

import numpy as np

from minigrad.draw.options import Options
from minigrad.draw.text import GREY, INK, Line, gradient_line, value_line
from minigrad.draw.wording import CAPTIONS, translated
from minigrad.engine import Node, reachable
from minigrad.timeline.attention import distributions
from minigrad.timeline.columns import Columns
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.moves import MOVES
from minigrad.unroll.series import state_grad

BLUE = "#454a96"
_MOST_VALUES = 4
_MOST_WEIGHTS = 5


def has_nan_or_inf(value: Any) -> bool:
    if isinstance(value, dict):
        return False
    array = np.asarray(value)
    return array.dtype.kind == "f" and bool(np.count_nonzero(np.isfinite(array)) < array.size)  # quicker than `all`


class Numbers:
    """Each method returns no line if the options hide its number. With a `column`, it shows that step's part."""

    def __init__(self, timeline: Timeline, columns: Columns | None, options: Options) -> None:
        self.timeline = timeline
        self.columns = columns
        self.options = options
        self.has_grads = timeline.has_grads and options.grads is not False

    def ours(self, text: str, size: float, colour: str = INK) -> Line:
        """A line in our words, which follow the language. The user's do not."""
        return Line(self.in_language(text), size, colour)

    def in_language(self, caption: str) -> str:
        language = self.options.language
        return caption if language == "en" else translated(caption, language, self._our_phrases)

    @cached_property
    def _our_phrases(self) -> list[str]:
        """A formula holds the author's names. If one of them is `mean`, that word is no longer ours."""
        names = self.timeline.names
        authors = {name for node in self.timeline.nodes for name in (node.name, names.variable(node))}
        return [phrase for phrase in CAPTIONS if phrase not in authors]

    def _piece(self, array: Any, node: Node, column: int | None) -> Any:
        return self.columns.piece(array, node, column) if self.columns else array

    def value(self, node: Node, column: int | None = None, always: bool = False) -> list[Line]:
        """Unless asked for, only a single number shows, or a value that is not finite."""
        if node.shape is None or self.options.values is False or node in self.timeline.remnants:
            return []
        array = self._piece(self.timeline.values[node], node, column)
        is_float = array.dtype.kind == "f"
        is_wanted = always or self.options.values or array.size == 1 or has_nan_or_inf(array)
        has_no_useful_mean = not is_float and array.size > _MOST_VALUES
        if not is_wanted or has_no_useful_mean:
            return []
        has_room = self.options.values or self.columns is None or not is_float
        line = value_line(array, _MOST_VALUES if has_room else 1)
        answer = line.answer if self._is_computed(node) else ""
        return [line._replace(text=translated(line.text, self.options.language), answer=answer)]

    def _is_computed(self, node: Node) -> bool:
        """Inputs, weights and initial states are given, and so are their slices, unless a step's result made them."""
        timeline = self.timeline
        sources = reachable([node], lambda source: source.parents if source.op in MOVES else ())
        has_arithmetic = any(source.op is not None and source.op not in MOVES for source in sources)
        return has_arithmetic or any(source in timeline.fed_by or timeline.cuts.get(source) for source in sources)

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
        if len(shape) == len(node.shape):
            shape = tuple(part for part, whole in zip(shape, node.shape, strict=True) if part == whole or part > 1)
        is_a_steps_number = column is not None and np.prod(shape) <= 1
        return [] if is_a_steps_number else [Line(str(shape), 9, GREY)]

    def attention(self, node: Node | None, column: int | None) -> list[Line]:
        return [line._replace(answer=line.text) for line in self._attention(node, column)]

    def _attention(self, node: Node | None, column: int | None) -> list[Line]:
        """The weights of the batch's first sequence: all of a few, or else the largest two, with their steps."""
        if node is None or self.options.values is False:
            return []
        rows = distributions(self._piece(self.timeline.values[node], node, column))
        if not rows.size:
            return []
        read = [row for row in self.timeline.rows if column is None or row.steps[-1].column < column]
        length = max((len(row.steps) for row in read), default=None)
        weights = rows[0, :length]  # a buffer may have slots to spare
        texts = [f"{weight:.2f}".removeprefix("0") for weight in weights]
        if len(texts) <= _MOST_WEIGHTS:
            return [Line(" ".join(texts), 11, BLUE)]
        if np.allclose(weights, weights[0], rtol=1e-3, atol=0):
            return [self.ours(f"equal on all {len(texts)} steps", 11, BLUE)]
        if len(set(texts)) == 1:
            return [self.ours(f"{texts[0]} on all {len(texts)} steps", 11, BLUE)]
        largest = np.argsort(-weights, kind="stable")[:2]
        return [self.ours(f"{texts[t]} on t = {t + 1}", 11, BLUE) for t in largest]
