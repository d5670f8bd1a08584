"""The figure of `Watch.plot`: four panels, or fewer if the model has no recurrence or no gates."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from minigrad.engine import Array
from minigrad.unroll import plots  # first, since it says how to install Matplotlib
from minigrad.watching.measurement import Curves

# isort: split
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

_MOST_ROWS = 4  # each has its own dashes
_MOST_MARKERS = 40
_LINES_OF_A_LEGEND = 8


def figure_in_pyplot(curves: Curves) -> Figure:
    figure = pyplot.figure(layout="constrained", FigureClass=plots.SavedWhole)
    vars(figure)["_repr_mimebundle_"] = functools.partial(plots.leave_pyplot, figure)  # so a notebook shows it once
    return _painted(figure, curves)


def figure_alone(curves: Curves) -> Figure:
    return _painted(Figure(layout="constrained"), curves)


def _painted(figure: Figure, curves: Curves) -> Figure:
    panels: list[Callable[[Axes, Curves], None]] = [_loss, _grad_norm]
    if curves.reach:
        panels.append(_reach)
    if curves.gates:
        panels.append(_gates)
    figure.set_size_inches(7.5, 0.6 + 1.7 * len(panels))
    all_axes = figure.subplots(len(panels), sharex=True)
    for axes, paint in zip(all_axes, panels, strict=True):
        paint(axes, curves)
        axes.grid(alpha=0.3)
    all_axes[-1].set_xlabel("update")
    all_axes[-1].xaxis.set_major_locator(plots.step_ticks())
    figure.align_ylabels()
    return figure


def _loss(axes: Axes, curves: Curves) -> None:
    _sizes(axes, np.arange(1, len(curves.losses) + 1), curves.losses)
    axes.set_ylabel("loss")


def _grad_norm(axes: Axes, curves: Curves) -> None:
    _sizes(axes, curves.updates, curves.grad_norms)
    axes.set_ylabel("gradient norm")


def _sizes(axes: Axes, updates: Array, sizes: Array) -> None:
    """On a log scale, if they are positive and differ by more than a factor of 10."""
    is_finite = np.isfinite(sizes)
    _curve(axes, updates, np.where(is_finite, sizes, math.nan))
    finite = sizes[is_finite]
    if finite.size and 0 < finite.min() < finite.max() / 10:
        axes.set_yscale("log")
    if not is_finite.all():
        plots.mark_on_edge(axes, updates[~is_finite], edge=1, marker="x", label="inf or NaN")
        _legend(axes, axes.lines[-1:])


def _reach(axes: Axes, curves: Curves) -> None:
    names = list(curves.reach)[:_MOST_ROWS]
    for name, dashes in zip(names, plots.DASHES, strict=False):
        _curve(axes, curves.updates, curves.reach[name], linestyle=dashes, label=plots.as_typed(name))
    longest = np.fmax.reduce([curves.steps[name] for name in names])
    axes.plot(curves.updates, longest, color="0.7", linewidth=3, zorder=1, label="all steps")
    axes.set(ylabel="reach, in steps", ylim=(0, 1.08 * np.nanmax(longest)))
    axes.yaxis.set_major_locator(plots.step_ticks())
    _legend(axes, axes.lines, hidden_rows=len(curves.reach) - len(names))


def _gates(axes: Axes, curves: Curves) -> None:
    """A gate has its colour, and a layer its dashes."""
    names = list(curves.gates)[:_MOST_ROWS]
    colours: dict[str, str] = {}
    for name, dashes in zip(names, plots.DASHES, strict=False):
        for gate, means in curves.gates[name].items():
            colour = colours.setdefault(gate, f"C{len(colours)}")
            label = plots.as_typed(f"{name}: {gate}" if len(curves.reach) > 1 else gate)
            _curve(axes, curves.updates, means, linestyle=dashes, color=colour, label=label)
    axes.set(ylabel="mean of a gate", ylim=(-0.03, 1.03))
    _legend(axes, axes.lines, hidden_rows=len(curves.gates) - len(names))


def _curve(axes: Axes, updates: Array, numbers: Array, **style: str) -> None:
    marker = "o" if len(updates) <= _MOST_MARKERS else ""
    (line,) = axes.plot(updates, numbers, marker=marker, markersize=3, linewidth=1.2)
    line.set(**style)


def _legend(axes: Axes, lines: Sequence[Line2D], hidden_rows: int = 0) -> None:
    """To the right of the panel, where it covers no curve."""
    title = f"{hidden_rows} more are not shown" if hidden_rows else None
    axes.legend(
        handles=list(lines),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=math.ceil(len(lines) / _LINES_OF_A_LEGEND),
        title=title,
        fontsize="small",
        title_fontsize="small",
        frameon=False,
    )
