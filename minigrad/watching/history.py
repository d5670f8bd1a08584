"""What users hold: the numbers of a training so far."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import Array
from minigrad.timeline.model import Timeline
from minigrad.watching.measurement import Curves, Measurement, RowMeasurement, measured

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def watch(every: int = 10) -> Watch:
    """Follow a training. Call `.add(loss)` at each update, and `.plot()` at the end.

    Each loss is kept. The rest takes a replay, and is measured at update 1 and at each multiple of `every`.

    >>> rnn, watch = nn.GRU(3, 4), mg.watch(every=2)
    >>> for _ in range(5):
    ...     loss = rnn(mg.randn(6, 1, 3))[0].sum()
    ...     watch.add(loss)
    >>> len(watch.losses), watch.updates.tolist()
    (5, [1, 2, 4])
    """
    return Watch(every)


class Watch:
    """The numbers of a training, by update. It keeps no graph, and changes no tensor and no `.grad`."""

    def __init__(self, every: int = 10) -> None:
        if not isinstance(every, int | np.integer):
            raise TypeError(f"every must be a whole number, not {type(every).__name__}: write watch(every=10)")
        if every < 1:
            raise ValueError(f"every must be at least 1, not {every}")
        self._every = int(every)
        self._losses: list[float] = []
        self._measurements: list[Measurement] = []

    def add(self, loss: Tensor, *, measure: bool = True) -> None:
        """Count one update, before or after its `backward()`. With `measure=False`, keep only its loss."""
        _check_loss(loss)
        is_due = self.is_due
        self._losses.append(loss.item())
        if is_due and measure:
            self._measurements.append(measured(Timeline(loss, "watch"), update=len(self._losses)))

    @property
    def is_due(self) -> bool:
        """Whether the next `add` replays its graph."""
        update = len(self._losses) + 1
        return update == 1 or update % self._every == 0

    @property
    def losses(self) -> Array:
        """The loss of each update."""
        return np.array(self._losses, float)

    @property
    def updates(self) -> Array:
        """The numbers of the updates that were measured, from 1. The arrays below have a value for each."""
        return np.array([measurement.update for measurement in self._measurements], int)

    @property
    def grad_norms(self) -> Array:
        """The norm of the loss's gradient, for all weights together, before any hook or clipping."""
        return np.array([measurement.grad_norm for measurement in self._measurements], float)

    @property
    def reach(self) -> dict[str, Array]:
        """For each recurrent layer, in how many steps the last step's gradient keeps 1% of its size."""
        return {name: self._curve(name, lambda row: row.reach) for name in self._row_names()}

    @property
    def steps(self) -> dict[str, Array]:
        """For each recurrent layer, how many steps it ran."""
        return {name: self._curve(name, lambda row: row.steps) for name in self._row_names()}

    @property
    def gates(self) -> dict[str, dict[str, Array]]:
        """For each layer that has gates, each gate's mean over the steps, the batch and the units."""
        gates: dict[str, dict[str, Array]] = {}
        for index, measurement in enumerate(self._measurements):
            for name, row in measurement.rows.items():
                for gate, mean in row.gates.items():
                    curves = gates.setdefault(name, {})
                    if gate not in curves:
                        curves[gate] = np.full(len(self._measurements), math.nan)
                    curves[gate][index] = mean
        return gates

    def plot(self) -> Figure:
        """One Matplotlib figure of it all. A notebook shows it once. In a script, call `pyplot.show()` or `savefig`."""
        from minigrad.watching.plot import figure_in_pyplot

        return figure_in_pyplot(self._curves())

    def svg(self) -> bytes:
        """The plot as an SVG file's content. This opens no window."""
        from minigrad.watching.plot import figure_alone

        file = io.BytesIO()
        figure_alone(self._curves()).savefig(file, format="svg", metadata={"Date": None})
        return file.getvalue()

    def __repr__(self) -> str:
        return f"Watch(every={self._every}): {len(self._losses)} updates, {len(self._measurements)} measured"

    def _curves(self) -> Curves:
        if not self._losses:
            raise ValueError("there is nothing to plot: call .add(loss) at each update")
        return Curves(self.losses, self.updates, self.grad_norms, self.reach, self.steps, self.gates)

    def _row_names(self) -> list[str]:
        return list(dict.fromkeys(name for measurement in self._measurements for name in measurement.rows))

    def _curve(self, name: str, number_of: Callable[[RowMeasurement], float]) -> Array:
        """NaN stands at the updates in which this layer did not run."""
        rows = [measurement.rows.get(name) for measurement in self._measurements]
        return np.array([number_of(row) if row else math.nan for row in rows], float)


def _check_loss(loss: object) -> None:
    if not isinstance(loss, Tensor):
        raise TypeError(f"add takes a Tensor, not {type(loss).__name__}: give the loss itself, before .item()")
    if loss.numel() != 1:
        raise ValueError(f"add takes a loss, which is one number, but this has shape {loss.shape}: give its .mean()")
    if not loss.requires_grad:
        cause = "it was computed under no_grad, after detach(), or from tensors without requires_grad=True"
        raise ValueError(f"this loss has no gradient to watch: {cause}. Give the loss that you call backward() on")
