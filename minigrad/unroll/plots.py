"""The figures of `Unrolled.plot`. Only this module and text_plot.py need Matplotlib."""

import functools
import io
import itertools
import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import Array, ops
from minigrad.support.files import write_file
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row
from minigrad.unroll.hooks import hook_note
from minigrad.unroll.series import Series, Shares, columns_of
from minigrad.unroll.table import recurrent_weight
from minigrad.unroll.verdict import Verdict, size_of, verdicts

try:
    from matplotlib import colors, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from minigrad.unroll.text_plot import finite_peak, first_sequence, fonts_for, paint_text, places_of
except ImportError as error:
    raise ImportError("plot() needs Matplotlib: pip install matplotlib") from error

# The triangle takes a backward pass for each step, so unless it is asked for by name it shows only the last steps.
_TRIANGLE_STEPS = 40
DASHES = ["-", "--", "-.", ":"]
_MOST_ROWS = 6  # that get heat maps
_MOST_IN_TITLE = 4


class _Panel(NamedTuple):
    paint: Callable[..., None]  # called with the Axes, and then the arguments
    arguments: tuple[Any, ...]
    width: float = 5.6  # inches
    height: float = 4.2


_Strip: TypeAlias = list[_Panel]  # panels side by side


def leave_pyplot(shown: Figure, **_: object) -> None:
    """A notebook shows a cell's value, and then every figure that pyplot still holds. So the value leaves pyplot."""
    if "inline" in pyplot.get_backend():  # elsewhere, closing would take the figure's window away
        pyplot.close(shown)


class SavedWhole(Figure):
    def savefig(self, fname: Any, **options: Any) -> None:
        """Replace an old file only once the new one is complete."""
        if not isinstance(fname, str | os.PathLike) or not Path(fname).suffix:
            return super().savefig(fname, **options)
        options["format"] = options.get("format") or Path(fname).suffix[1:]
        file = io.BytesIO()
        super().savefig(file, **options)
        write_file(fname, file.getvalue())


def figure(timeline: Timeline, kind: str, chosen: list[Any], labels: Any, ax: Any, unit: int | None) -> Figure:
    """`chosen` are Shares for the kind "paths", and otherwise Series."""
    words = {} if labels is None else _by_column(timeline, labels)
    is_text = kind == "text"
    strips = _text_strips(timeline, chosen, words, unit) if is_text else _strips(timeline, kind, chosen)
    panels = list(itertools.chain.from_iterable(strips))
    all_axes = _new_axes(strips) if ax is None else list(np.ravel(ax))
    if len(all_axes) != len(panels):
        raise ValueError(f'this plot has {len(panels)} panels: give as many Axes, or choose, as in plot("gates", "f")')

    for axes, panel in zip(all_axes, panels, strict=True):
        axes.xaxis.set_major_locator(step_ticks())
        panel.paint(axes, *panel.arguments)
        if words and not is_text:
            _label_steps(axes, words)
    result: Figure = all_axes[0].figure.figure  # the Axes may belong to a subfigure
    # IPython calls this when it shows the figure, which may be the user's own.
    vars(result)["_repr_mimebundle_"] = functools.partial(leave_pyplot, result)
    shows_gradients = kind != "gates" and unit is None
    if shows_gradients:
        _add_hook_note(result, timeline)
    return result


def _add_hook_note(result: Figure, timeline: Timeline) -> None:
    note = hook_note(timeline)
    if note:
        result.suptitle(as_typed(textwrap.fill(note, 80)), fontsize="medium")


def step_ticks() -> ticker.Locator:
    return ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def _label_steps(axes: Axes, words: dict[int, str]) -> None:
    shown = {}
    for column, word in words.items():
        if axes.viewLim.containsx(column + 1):
            shown[column + 1] = word
    longest = max(map(len, words.values()))
    rotation = 90 if longest > 2 else 0
    axes.set_xticks(list(shown), shown.values(), parse_math=False, family=fonts_for(words.values()), rotation=rotation)


def _by_column(timeline: Timeline, labels: Any) -> dict[int, str]:
    columns = columns_of(timeline.rows)
    if hasattr(labels, "tolist"):
        labels = labels.tolist()
    words = [str(label).replace("\n", "↵") for label in labels]
    if len(words) != len(columns):
        raise ValueError(f"there are {len(words)} labels for {len(columns)} steps: give one for each step")
    return dict(zip(columns, words, strict=True))


def _text_strips(timeline: Timeline, chosen: list[Any], words: dict[int, str], unit: int | None) -> list[_Strip]:
    height = 1.3 + 0.3 * places_of(words.values())[-1].line
    strips = []
    for series in chosen or [None]:
        strips.append([_Panel(paint_text, (timeline, words, series, unit), width=9, height=height)])
    return strips


def _strips(timeline: Timeline, kind: str, chosen: list[Any]) -> list[_Strip]:
    """One strip of panels for the gradient and the paths, and one for each row's heat maps."""
    top: _Strip = []
    if timeline.has_grads and kind in ("all", "gradients"):
        top += _gradient_panels(timeline, chosen)
    if timeline.has_grads and kind in ("all", "paths"):
        top += _path_panels(timeline, chosen, is_brief=kind == "all")
    strips = [top]
    if kind in ("all", "gates"):
        strips += _heat_map_strips(timeline, chosen)
    strips = list(filter(None, strips))
    if not strips:
        raise ValueError("there is nothing to plot: name a tensor in the loop, as in h.named('h')")
    return strips


def _gradient_panels(timeline: Timeline, chosen: list[Series]) -> _Strip:
    if chosen:
        return [_Panel(_gradients, (chosen, []))]
    states = []
    for row in timeline.rows:
        for name in row.as_run()[0].states:
            states.append(Series(timeline, row, name))
    if not states:
        return []
    return [_Panel(_gradients, (states, verdicts(timeline)))]


def _path_panels(timeline: Timeline, chosen: list[Shares], is_brief: bool) -> _Strip:
    if not chosen:
        forward_rows = [row for row in timeline.rows if not row.reverse]
        last_row = (forward_rows or timeline.rows)[-1]
        chosen = [Shares(timeline, weight) for weight in recurrent_weight(timeline, last_row)]
    panels = []
    for shares in chosen:
        columns = shares.columns[-_TRIANGLE_STEPS:] if is_brief else shares.columns
        panels.append(_Panel(_triangle, (shares, columns)))
    return panels


def _heat_map_strips(timeline: Timeline, chosen: list[Series]) -> list[_Strip]:
    groups = [chosen]
    if not chosen:
        groups = [_gates(timeline, row) for row in timeline.rows[:_MOST_ROWS]]
    strips = []
    for group in groups:
        strips.append([_Panel(_heat_map, (series,), width=3.0, height=2.4) for series in group])
    return strips


def _new_axes(strips: list[_Strip]) -> list[Any]:
    widths = [len(strip) * strip[0].width for strip in strips]
    heights = [strip[0].height for strip in strips]
    size = (max(6.4, *widths), sum(heights))
    result = pyplot.figure(figsize=size, layout="constrained", FigureClass=SavedWhole)
    subfigures = result.subfigures(len(strips), squeeze=False, height_ratios=heights)[:, 0]
    all_axes: list[Any] = []
    for subfigure, strip in zip(subfigures, strips, strict=True):
        all_axes.extend(np.ravel(subfigure.subplots(1, len(strip))))
    return all_axes


def _gates(timeline: Timeline, row: Row) -> list[Series]:
    """A row's gates or, if it has none, its states."""
    first = row.as_run()[0]
    parts = timeline.cells[first].parts.values() if first in timeline.cells else ()
    first_names = {node: name for name, node in reversed(first.named.items())}  # a node may have several
    gates = []
    for node, name in reversed(first_names.items()):
        is_gate = node.op in (ops.sigmoid, ops.tanh) or node in parts
        if is_gate and name not in first.states:
            gates.append(name)
    series = []
    for name in gates or list(first.states):
        if all(name in step.named for step in row.steps):
            series.append(Series(timeline, row, name))
    return series


def as_typed(name: str) -> str:
    return name.replace("$", r"\$")


def _label(series: Series, text: str) -> str:
    return as_typed(f"{series.row.name}: {text}" if len(series.timeline.rows) > 1 else text)


def _loggable(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers) & (numbers > 0), numbers, np.nan)


def _gradients(axes: Axes, series: list[Series], judged: list[Verdict]) -> None:
    has_curve = False
    for number, one in enumerate(series):
        norms = one.grad_norms()
        times = np.array([step.column + 1 for step in one.row.steps])
        marker = "osD^v"[number % 5] if len(times) <= 40 else ""
        label = _label(one, f"‖∂L/∂{one.name}‖")
        curve = _loggable(norms)
        axes.plot(times, curve, DASHES[number % 4], marker=marker, markersize=4, label=label)
        has_curve |= bool(np.isfinite(curve).any())
        mark_on_edge(axes, times[norms == 0], edge=0, marker="v", label="zero")
        mark_on_edge(axes, times[~np.isfinite(norms)], edge=1, marker="x", label="inf or NaN")
    if not has_curve:
        axes.set_ylim(0.1, 10)
    if len(judged) == 1:
        _last_step_alone(axes, series[0].timeline, judged[0])

    title = _gradient_title(judged)
    axes.set(yscale="log", xlabel="step", ylabel="gradient norm", title=title)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def _gradient_title(judged: list[Verdict]) -> str:
    """Under the heading is each row's measurement or, of many rows, that of those with the shortest reach."""
    lines = ["Gradient through time"]
    for verdict in sorted(judged, key=lambda verdict: verdict.reach)[:_MOST_IN_TITLE]:
        row = next(iter(verdict.sizes)).row
        lines.append(as_typed(f"{row.name}: {verdict.brief}"))
    return "\n".join(lines)


def mark_on_edge(axes: Axes, times: Array, edge: int, marker: str, label: str) -> None:
    """Mark values that a log axis cannot show, on its lower edge (0) or its upper edge (1)."""
    if not times.size:
        return
    _, labels_so_far = axes.get_legend_handles_labels()
    if label in labels_so_far:
        label = ""
    heights = np.full(times.size, edge)
    axes.plot(times, heights, marker, label=label, color="black", clip_on=False, transform=axes.get_xaxis_transform())


def _last_step_alone(axes: Axes, timeline: Timeline, verdict: Verdict) -> None:
    """Add the curve that the verdict is about, if the losses at other steps make the total differ from it."""
    totals = [size_of(step, timeline.grad) for step in verdict.sizes]
    alone = np.array(list(verdict.sizes.values()))
    if not np.allclose(alone, totals, rtol=0.01, atol=0, equal_nan=True):
        times = [step.column + 1 for step in verdict.sizes]
        axes.plot(times, _loggable(alone), ":", color="0.3", label=f"from step {times[0]} alone")


def _heat_map(axes: Axes, series: Series) -> None:
    """Units against time, for the first sequence of the batch."""
    values = np.array([first_sequence(value) for value in series.values()], float)
    steps = series.row.steps
    op = series.node(steps[0]).op
    peak = 1 if op is ops.tanh else finite_peak(values)
    low, high = (0, 1) if op is ops.sigmoid else (-peak, peak)
    colours = "viridis" if op is ops.sigmoid else "RdBu_r"
    extent = (steps[0].column + 0.5, steps[-1].column + 1.5, values.shape[1] - 0.5, -0.5)
    image = axes.imshow(values.T, colours, vmin=low, vmax=high, aspect="auto", extent=extent, interpolation="nearest")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.set(xlabel="step", ylabel="unit", title=_label(series, series.name))
    axes.figure.colorbar(image, ax=axes)


def _triangle(axes: Axes, shares: Shares, columns: list[int]) -> None:
    norms = np.zeros((len(columns), len(columns)))
    for t, k, term in shares.paths(columns):
        norms[t, k] = norm(term)
        if len(columns) <= 6:
            number = term.item() if term.size == 1 else norms[t, k]
            text = f"{number + 0.0:.3g}"  # adding 0.0 turns -0 into 0
            paper = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
            axes.text(columns[k] + 1, columns[t] + 1, text, ha="center", va="center", fontsize="small", bbox=paper)
    norms = _loggable(norms)
    scale = colors.LogNorm() if np.isfinite(norms).any() else colors.LogNorm(0.1, 10)
    first = columns[0] + 0.5
    last = columns[-1] + 1.5
    image = axes.imshow(norms, "magma_r", scale, extent=(first, last, last, first), interpolation="nearest")
    axes.yaxis.set_major_locator(step_ticks())
    title = as_typed(f"Paths to {shares.name}")
    axes.set(xlabel="step k, which uses the weight", ylabel="step t, where the gradient enters", title=title)
    axes.figure.colorbar(image, ax=axes, label="norm of the term")
