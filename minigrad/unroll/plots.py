"""The figures of `Unrolled.plot`. Only this module and text_plot.py need Matplotlib."""

import io
import os
import textwrap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from minigrad.engine import Array, ops
from minigrad.support.files import write_file
from minigrad.unroll.hooks import hook_note
from minigrad.unroll.series import Series, Shares
from minigrad.unroll.steps import Row
from minigrad.unroll.table import recurrent_weight
from minigrad.unroll.timeline import Timeline, norm
from minigrad.unroll.verdict import Verdict, size_of, verdicts

try:
    from matplotlib import colors, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from minigrad.unroll.text_plot import first_sequence, fonts_for, paint_text, places_of
except ImportError as error:
    raise ImportError("plot() needs Matplotlib: pip install matplotlib") from error

# The triangle takes a backward pass for each step, so unless it is asked for by name it shows only the last steps.
_TRIANGLE_STEPS = 40
_DASHES = ["-", "--", "-.", ":"]

Strips: TypeAlias = list[list[tuple[Any, ...]]]  # of panels: a function that paints one, and its arguments


class _ShownOnce(Figure):
    """A notebook shows a cell's value, and then every figure that pyplot still holds. This one leaves pyplot first."""

    def _repr_mimebundle_(self, **_: object) -> None:
        if "inline" in pyplot.get_backend():  # elsewhere, closing would take the figure's window away
            pyplot.close(self)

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
    texts: Strips = [[(paint_text, timeline, words, one, unit)] for one in chosen or [None]]
    strips = texts if kind == "text" else _strips(timeline, kind, chosen)
    panels = [panel for strip in strips for panel in strip]
    all_axes = _new_axes(strips) if ax is None else list(np.ravel(ax))
    if len(all_axes) != len(panels):
        raise ValueError(f'this plot has {len(panels)} panels: give as many Axes, or choose, as in plot("gates", "f")')
    for axes, (paint, *arguments) in zip(all_axes, panels, strict=True):
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        paint(axes, *arguments)
        if words and kind != "text":
            shown = {column + 1: word for column, word in words.items() if axes.viewLim.containsx(column + 1)}
            font = {"family": fonts_for(words.values()), "rotation": 90 * (max(map(len, words.values())) > 2)}
            axes.set_xticks(list(shown), shown.values(), parse_math=False, **font)
    result: Figure = all_axes[0].figure.figure  # past a subfigure
    if kind != "gates" and unit is None and (note := hook_note(timeline)):
        result.suptitle(_as_typed(textwrap.fill(note, 80)), fontsize="medium")
    return result


def _by_column(timeline: Timeline, labels: Any) -> dict[int, str]:
    columns = sorted({step.column for row in timeline.rows for step in row.steps})
    words = [str(word).replace("\n", "↵") for word in (labels.tolist() if hasattr(labels, "tolist") else labels)]
    if len(words) != len(columns):
        raise ValueError(f"there are {len(words)} labels for {len(columns)} steps: give one for each step")
    return dict(zip(columns, words, strict=True))


def _strips(timeline: Timeline, kind: str, chosen: list[Any]) -> Strips:
    """One strip of panels for the gradient and the paths, and one for each row's heat maps."""
    rows, has_grads = timeline.rows, timeline.has_grads
    strips: Strips = [[]]
    states = [Series(timeline, row, name) for row in rows for name in row.as_run()[0].states]
    if kind in ("all", "gradients") and has_grads and (chosen or states):
        strips[0].append((_gradients, chosen or states, [] if chosen else verdicts(timeline)))
    if kind in ("all", "paths") and has_grads:
        last_forward = max(reversed(rows), key=lambda row: not row.reverse)
        for shares in chosen or [Shares(timeline, weight) for weight in recurrent_weight(timeline, last_forward)]:
            strips[0].append((_triangle, shares, shares.columns[-_TRIANGLE_STEPS if kind == "all" else 0 :]))
    if kind in ("all", "gates"):
        maps = [chosen] if chosen else [_gates(timeline, row) for row in rows[:6]]
        strips += [[(_heat_map, one) for one in strip] for strip in maps]
    strips = [strip for strip in strips if strip]
    if not strips:
        raise ValueError("there is nothing to plot: name a tensor in the loop, as in h.named('h')")
    return strips


def _new_axes(strips: Strips) -> list[Any]:
    width = max(6.4, *(len(strip) * (3.0 if strip[0][0] is _heat_map else 5.6) for strip in strips))
    heights = [2.4 if paint is _heat_map else 4.2 for (paint, *_), *_ in strips]
    if strips[0][0][0] is paint_text:
        width, heights = 9, [1.3 + 0.3 * places_of(strips[0][0][2].values())[-1][1]] * len(strips)
    result = pyplot.figure(figsize=(width, sum(heights)), layout="constrained", FigureClass=_ShownOnce)
    parts = result.subfigures(len(strips), squeeze=False, height_ratios=heights)[:, 0]
    return [axes for part, strip in zip(parts, strips, strict=True) for axes in np.ravel(part.subplots(1, len(strip)))]


def _gates(timeline: Timeline, row: Row) -> list[Series]:
    """A row's gates or, if it has none, its states."""
    first = row.as_run()[0]
    parts = timeline.cells[first].parts.values() if first in timeline.cells else ()
    gates = {node: name for name, node in reversed(first.named.items())}
    names = [name for node, name in reversed(gates.items()) if node.op in (ops.sigmoid, ops.tanh) or node in parts]
    names = [name for name in names if name not in first.states] or list(first.states)
    return [Series(timeline, row, name) for name in names if all(name in step.named for step in row.steps)]


def _as_typed(name: str) -> str:
    return name.replace("$", r"\$")


def _label(series: Series, text: str) -> str:
    return _as_typed(f"{series.row.name}: {text}" if len(series.timeline.rows) > 1 else text)


def _loggable(numbers: Array) -> Array:
    return np.where(np.isfinite(numbers) & (numbers > 0), numbers, np.nan)


def _gradients(axes: Axes, series: list[Series], judged: list[Verdict]) -> None:
    all_norms = [one.grad_norms() for one in series]
    for number, (one, norms) in enumerate(zip(series, all_norms, strict=True)):
        times = np.array([step.column + 1 for step in one.row.steps])
        marker = "osD^v"[number % 5] if len(times) <= 40 else ""
        label = _label(one, f"‖∂L/∂{one.name}‖")
        axes.plot(times, _loggable(norms), _DASHES[number % 4], marker=marker, markersize=4, label=label)
        # A log axis has no place for these, so they sit on its edges.
        for is_off, edge, mark, text in ((norms == 0, 0, "v", "zero"), (~np.isfinite(norms), 1, "x", "inf or NaN")):
            if is_off.any():
                label = "" if text in axes.get_legend_handles_labels()[1] else text
                style: dict[str, Any] = {"color": "black", "clip_on": False, "transform": axes.get_xaxis_transform()}
                axes.plot(times[is_off], np.full(is_off.sum(), edge), mark, label=label, **style)
    if not any(np.isfinite(_loggable(norms)).any() for norms in all_norms):
        axes.set_ylim(0.1, 10)
    if len(judged) == 1:
        _last_step_alone(axes, series[0].timeline, judged[0])
    words = ", ".join(dict.fromkeys(verdict.word for verdict in judged))
    title = f"Gradient through time: {words}" if words else "Gradient through time"
    axes.set(yscale="log", xlabel="step", ylabel="gradient norm", title=title)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def _last_step_alone(axes: Axes, timeline: Timeline, verdict: Verdict) -> None:
    """What the verdict is about, where losses at other steps hide it."""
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
    peak = 1 if op is ops.tanh else np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    colours, low, high = ("viridis", 0, 1) if op is ops.sigmoid else ("RdBu_r", -peak, peak)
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
            text = f"{(term.item() if term.size == 1 else norms[t, k]) + 0.0:.3g}"
            paper = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
            axes.text(columns[k] + 1, columns[t] + 1, text, ha="center", va="center", fontsize="small", bbox=paper)
    norms = _loggable(norms)
    scale = colors.LogNorm() if np.isfinite(norms).any() else colors.LogNorm(0.1, 10)
    first, last = columns[0] + 0.5, columns[-1] + 1.5
    image = axes.imshow(norms, "magma_r", scale, extent=(first, last, last, first), interpolation="nearest")
    axes.yaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    title = _as_typed(f"Paths to {shares.name}")
    axes.set(xlabel="step k, which uses the weight", ylabel="step t, where the gradient enters", title=title)
    axes.figure.colorbar(image, ax=axes, label="norm of the term")
