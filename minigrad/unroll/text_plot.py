"""A text with each token coloured: by how much the loss depends on it, or by one unit's value."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import cm, colors, font_manager
from matplotlib.axes import Axes

from minigrad.engine import Array, Node, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import picks_one
from minigrad.unroll.series import Series
from minigrad.unroll.table import width_of

_LINE = 80  # characters
_FONT = "DejaVu Sans Mono"  # comes with Matplotlib


class Place(NamedTuple):
    """Where a token stands, in characters and lines."""

    start: float
    line: int
    width: float


def paint_text(axes: Axes, timeline: Timeline, words: dict[int, str], series: Series | None, unit: int | None) -> None:
    numbers, title = _numbers_and_title(timeline, series, unit)
    shown = np.array([numbers.get(column, np.nan) for column in words])
    peak = finite_peak(shown)
    if unit is None:
        scale = cm.ScalarMappable(colors.LogNorm(1e-4, 1, clip=True), "Reds")
        fills = scale.to_rgba(np.maximum(shown / peak, 1e-4))
        label = "÷ the largest"
    else:
        scale = cm.ScalarMappable(colors.Normalize(-peak, peak), "RdBu_r")
        fills = scale.to_rgba(shown)
        label = ""
    axes.figure.colorbar(scale, ax=axes, label=label, fraction=0.06, aspect=20)
    _paint_tokens(axes, list(words.values()), fills)
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()


def _numbers_and_title(timeline: Timeline, series: Series | None, unit: int | None) -> tuple[dict[int, float], str]:
    """The number that colours each column's token, and what these numbers are."""
    if series is None:
        return _dependence(timeline), "How much the loss depends on each token"
    arrays = series.grads() if unit is None else series.values()
    vectors = {}
    for step, array in zip(series.row.as_listed(), arrays, strict=True):
        vectors[step.column] = first_sequence(array)
    if unit is None:
        norms = {column: norm(vector) for column, vector in vectors.items()}
        return norms, f"‖∂L/∂{series.name}‖"
    count = min(map(len, vectors.values()))
    if not -count <= unit < count:
        raise IndexError(f"there is no unit {unit}: {series.name} has {count}, and indices count from 0")
    values = {column: vector[unit] for column, vector in vectors.items()}
    return values, f"Unit {unit} of {series.name}"


def _paint_tokens(axes: Axes, words: list[str], fills: Array) -> None:
    places = places_of(words)
    width_in_points = axes.bbox.width * 72 / axes.figure.dpi
    fitting_size = width_in_points / _LINE / 0.66  # a character is about 0.66 of the font's size wide
    font = {"family": fonts_for(words), "size": min(13, fitting_size)}
    for word, (start, line, width), fill in zip(words, places, fills, strict=True):
        axes.barh(line, width, 0.85, start, color=fill)
        is_dark = fill[3] > 0 and fill[:3].mean() < 0.52
        ink = "white" if is_dark else "black"
        axes.text(start + width / 2, line, word, font, color=ink, ha="center", va="center", parse_math=False)
    lines_that_fit = axes.bbox.height / axes.figure.dpi / 0.45  # inches to a line
    last_line = max(places[-1].line, lines_that_fit - 1)
    axes.set(xlim=(0, _LINE), ylim=(last_line + 0.5, -0.5))


def places_of(words: Collection[str]) -> list[Place]:
    """Words get a space around them. Single characters do not, nor do tokens that bring their own spaces."""
    needs_spaces = max(map(len, words)) > 1 and " " not in "".join(words)
    padding = 1 if needs_spaces else 0
    places = []
    start = 0
    line = 0
    for word in words:
        width = width_of(word) + padding
        if start > 0 and start + width > _LINE:
            start = 0
            line += 1
        places.append(Place(float(start), line, float(width)))
        start = _LINE if word == "↵" else start + width
    return places


def fonts_for(words: Iterable[str]) -> list[str]:
    """Matplotlib's own font and, for the characters that it lacks, such as Korean, installed fonts that have them."""
    missing = set(map(ord, "".join(words)))
    default_first = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != _FONT, font.name))
    families = []
    for font in default_first:
        is_regular = font.weight == 400 and "Last Resort" not in font.name
        if missing and is_regular:
            found = missing.intersection(font_manager.get_font(font.fname).get_charmap())
            if found:
                families.append(font.name)
                missing -= found
    return families or [_FONT]


def finite_peak(numbers: Array) -> Any:
    """The end of a colour scale: the largest finite size among the numbers, or 1 if that is 0."""
    finite = numbers[np.isfinite(numbers)]
    return np.abs(finite).max(initial=0) or 1


def first_sequence(array: Array) -> Array:
    """The units of the batch's first sequence. A column vector is one sequence."""
    return np.ravel(array[0] if array.ndim > 1 and array.shape[-1] > 1 else array)


def _dependence(timeline: Timeline) -> dict[int, float]:
    """By column, the norm of the gradient at the input. Two directions that read the same input add up."""
    grads = _input_grads(timeline)
    if not grads:
        raise ValueError('no step has an input that the loss depends on: name a tensor, as in plot("text", "h", ...)')
    norms = {}
    for column, vectors in grads.items():
        by_length = gathered((len(vector), vector) for vector in vectors)
        parts = [norm(sum(alike)) for alike in by_length.values()]
        norms[column] = math.hypot(*parts)
    return norms


def _input_grads(timeline: Timeline) -> dict[int, list[Array]]:
    """By column, the gradient at each input of the first layer, for the first sequence."""
    inputs: dict[int, dict[Node, Any]] = {}
    for row in timeline.rows:
        if row.layer or row.sample:
            continue
        for step in row.steps:
            for node in _inputs_of(timeline, step):
                grad = timeline.grad(node)
                if grad is not None:
                    inputs.setdefault(step.column, {})[node] = first_sequence(grad)
    return {column: list(grads.values()) for column, grads in inputs.items()}


def _inputs_of(timeline: Timeline, step: Step) -> list[Node]:
    """The nodes that only this step's column reads, other than weights, earlier states and dropout masks."""
    inner = {node for node in step.nodes if not _is_lookup(node)}
    sources = reachable(step.states.values(), lambda node: node.parents if node in inner else ()) - inner
    inputs = []
    for node in sources:
        columns = {timeline.place.get(user, step).column for user in timeline.users[node]}
        is_shared = not columns <= {step.column}
        is_weight = node in timeline.made_of and not _is_lookup(node)
        is_state = node in step.incoming.values()
        if not (is_shared or is_weight or is_state or node.role == "dropout"):
            inputs.append(node)
    return inputs


def _is_lookup(node: Node) -> bool:
    """Whether the node is like x[t], or like a row of an embedding."""
    return bool(picks_one(node)) or node.op is ops.take
