"""`mg.unroll`: the numbers of backpropagation through time, as NumPy arrays with time first."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np

from minigrad.api import Tensor, require_tensor
from minigrad.engine import Array, Shape, TensorInfo
from minigrad.support.words import Language, checked_language
from minigrad.timeline.given import roots_from
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.names import matching
from minigrad.unroll.compare import Comparison, compare
from minigrad.unroll.hooks import changed_by_hooks, hook_note
from minigrad.unroll.maths.derivation import derivation
from minigrad.unroll.maths.document import Document, checked_digits
from minigrad.unroll.maths.equations import equations, with_a_lone_step
from minigrad.unroll.sentences import NO_STEPS
from minigrad.unroll.series import Series, Shares
from minigrad.unroll.table import report
from minigrad.unroll.verdict import Verdict, verdicts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind: TypeAlias = Literal["all", "gradients", "gates", "paths", "text"]
Steps: TypeAlias = slice | Iterable[int] | None

MOST_BYTES = 2**30
_NO_STEPS = f"t{NO_STEPS[1:-1]}"  # an error has no capital and no full stop


def unroll(loss: Tensor | Sequence[Tensor] | Mapping[Any, Any] | None = None, *, language: Language = "en") -> Unrolled:
    """The graph behind `loss`, by time step. It works before or after `backward()`, and changes no `.grad`.

    Given several tensors, it shows the steps behind them all, and the gradients of the first.
    After `%load_ext minigrad`, `unroll()` with no tensor shows the latest `backward()`.
    It runs no hooks: where they changed what `backward()` gave, its table says so and its numbers come with a warning.
    `language="ko"` writes the table, the verdict and the maths in Korean.

    >>> w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0)
    >>> for _ in range(3):
    ...     h = w * h
    >>> mg.unroll(h).grads("h")
    array([0.25, 0.5 , 1.  ], dtype=float32)
    """
    return Unrolled(roots_from(loss, "unroll"), language)


class Unrolled:
    """What `mg.unroll` returns. Print it for a table, and for how far the gradient reaches.

    A `name` is one of `.names`, or its end where that is unique. A `param` is a tensor that requires grad, or its name.
    """

    def __init__(self, loss: Tensor | Sequence[Tensor] | Timeline, language: Language = "en") -> None:
        self._language = checked_language(language)
        self._timeline = loss if isinstance(loss, Timeline) else Timeline(loss)

    @property
    def names(self) -> list[str]:
        """The tensors that can be followed through time. With several layers, each name starts with its layer's."""
        return self._timeline.names.listed()

    def values(self, name: str) -> Array:
        """The tensor at each step: (T, *shape). The initial state is left out."""
        return _stacked(name, self._find(name).values())

    def grads(self, name: str) -> Array:
        """∂loss/∂tensor at each step, through all later steps: (T, *shape)."""
        return _stacked(name, self._for_gradients()._find(name).grads())

    def grad_norms(self, name: str) -> Array:
        """The Euclidean norm of each step's `grads`: (T,)."""
        return self._for_gradients()._find(name).grad_norms()

    def contributions(self, param: Tensor | str, *, steps: Steps = None, norms: bool = False) -> Array:
        """Each step's share of ∂loss/∂param: (T, *param.shape). With `outside`, they sum to the gradient.

        `steps` picks some steps, by array index. With `norms`, each share is reduced to its norm: (T,).
        """
        shares = self._for_gradients()._shares(param)
        columns = _picked(shares.columns, steps)
        result = _allocate("contributions", (len(columns),), shares.zeros, norms)
        for t, share in enumerate(map(shares.at, columns)):
            result[t] += norm(share) if norms else share
        return result

    def outside(self, param: Tensor | str) -> Array:
        """The share of ∂loss/∂param from uses in no step, such as a tied head or a penalty: param.shape."""
        return np.array(self._for_gradients()._shares(param).outside())

    def paths(self, param: Tensor | str, *, steps: Steps = None, norms: bool = False) -> Array:
        """The double sum Σ_t Σ_k, term by term: (T, T, *param.shape). Summed over t, it gives the `contributions`.

        [t, k] is the gradient that enters step t from outside the recurrence and reaches the use of `param` at step k.
        `steps` picks the same steps on both axes. With `norms`, each term is reduced to its norm: (T, T).
        """
        shares = self._for_gradients()._shares(param)
        columns = _picked(shares.columns, steps)
        result = _allocate("paths", (len(columns), len(columns)), shares.zeros, norms)
        for t, k, term in shares.paths(columns):
            result[t, k] += norm(term) if norms else term
        return result

    def jacobian(self, name: str, t: int, k: int, *, batch: int | None = None) -> Array:
        """∂tensor[t]/∂tensor[k], with t and k as array indices: (*shape, *shape).

        `batch` picks one sequence of the batch, and so drops the first axis of both shapes.
        """
        series = self._find(name)
        steps = series.row.as_listed()
        later = steps[_index(t, len(steps), "step")]
        earlier = steps[_index(k, len(steps), "step")]
        target = series.node(later)
        source = series.node(earlier)
        batch_size = target.shape[0] if target.shape else 0
        row = () if batch is None else (_index(batch, batch_size, "batch row"),)
        shape = target.shape[len(row) :] + source.shape[len(row) :]
        _check_size("jacobian", shape, target.dtype, "Ask for one sequence of the batch, with batch=0.")
        return series.jacobian(later, earlier, row)

    def compare(self, target: Tensor | str, yours: Any, *, digits: int | None = None) -> Comparison:
        """Check your own BPTT. The result is true if it agrees; printed, it says where and why it does not.

        `target` is one of `.names`, with your gradients by step; or a weight, with your gradient or shares by step.
        Steps are a list, a dict by step, or an array with time first. Axes of size 1 do not matter.
        For work on paper, `digits` is the number of decimals to which you rounded every intermediate value.

        >>> w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0)
        >>> for _ in range(3):
        ...     h = w * h
        >>> mg.unroll(h).compare("h", [1.0, 0.5, 0.25])
        ∂L/∂h is first wrong at step 3, going backward: yours is 0.25, and the true one 1.
        This slip gives your numbers: the steps are in reverse order.
        """
        self._for_gradients()
        if isinstance(target, str) and not self._names_only_a_weight(target):
            return compare(self._find(target), yours, digits)
        return compare(self._shares(target), yours, digits)

    def equations(
        self, step: int | None = None, *, digits: int = 3, batch: int = 0, language: Language | None = None
    ) -> Document:
        """A step's equations as a textbook writes them, in your names: a line for each gate and state.

        `step`, an array index, puts in that step's numbers for the sequence `batch`, rounded to `digits` decimals.
        The result prints as text and is typeset in a notebook. It has `.latex`, and `.save(path)` for .tex or .md.

        >>> w, h = mg.tensor(0.5, requires_grad=True), mg.tensor(1.0)
        >>> for _ in range(3):
        ...     h = mg.tanh(w * h)
        >>> mg.unroll(h).equations()
          hₜ = tanh(w hₜ₋₁)
        """
        timeline = with_a_lone_step(self._timeline)
        if not timeline.rows:
            raise ValueError(_NO_STEPS)
        words = checked_language(language or self._language)
        return equations(timeline, step, digits=checked_digits(digits), batch=batch, language=words)

    def derivation(
        self,
        param: Tensor | str,
        *,
        digits: int = 3,
        blank: Literal["values", "grads", "both"] | None = None,
        batch: int = 0,
        language: Language | None = None,
    ) -> Document:
        """BPTT written out for one weight: the recursion for ∂L/∂hₜ, each step's term with its numbers, and the total.

        `batch` picks the sequence whose steps are shown; the total is over all sequences. `digits` counts the decimals.
        `blank` makes an exercise: it leaves empty boxes for the "values" of the forward pass, the "grads", or "both".
        The result prints and saves as that of `equations` does.
        """
        shares = self._for_gradients()._shares(param)
        words = checked_language(language or self._language)
        return derivation(shares, digits=checked_digits(digits), blank=blank, batch=batch, language=words)

    @property
    def verdict(self) -> str:
        """One of "exploding", "vanishing", "partial" and "healthy": of several layers, the worst.

        A recurrence that carries nothing is never "healthy". It is "unknown" if the steps are in doubt.
        """
        return self._for_gradients()._worst().word

    @property
    def reach(self) -> int:
        """In how many steps the last step's gradient keeps 1% of its size, in the layer that `verdict` is about."""
        return self._for_gradients()._worst().reach

    def plot(
        self, kind: Kind = "all", *of: Tensor | str, labels: Any = None, ax: Any = None, unit: int | None = None
    ) -> Figure:
        """A Matplotlib figure: gradient norms against time, heat maps of the gates, the triangle of paths, or all.

        `of` chooses the names or, for "paths", the parameters: `u.plot("gates", "f", "c")`. `labels` has a word for
        each step. The kind "text" shows those words, coloured by how much the loss depends on each, or by one `unit`:
        `u.plot("text", "c", unit=3, labels=words)`. `ax` is Axes to draw in, or a list with one for each panel.
        A notebook shows the figure once. In a script, call `pyplot.show()` or its `savefig`.
        """
        from minigrad.unroll.plots import figure

        self._require_steps()
        _check_plot_options(kind, bool(of), labels, unit)
        if kind in ("gradients", "paths", "text") and unit is None:
            self._timeline.require_loss("unroll")  # no warning about hooks, since the figure has the note
        find = self._shares if kind == "paths" else self._find
        chosen = [find(item) for item in of]
        return figure(self._timeline, kind, chosen, labels, ax, unit)

    def __repr__(self) -> str:
        return report(self._timeline, self._language)

    def _worst(self) -> Verdict:
        self._require_steps()
        judged = verdicts(self._timeline)
        if not judged:
            raise ValueError("no gradient reaches a carried state, so there is no verdict")
        worst_first = ["unknown", "exploding", "vanishing", "partial", "healthy"]
        return min(judged, key=lambda verdict: (worst_first.index(verdict.word), verdict.reach))

    def _names_only_a_weight(self, name: str) -> bool:
        timeline = self._timeline
        weights = []
        for weight in timeline.inputs_of:
            for weight_name in (weight.name, timeline.name_of(weight)):
                if weight_name:
                    weights.append((weight_name, weight))
        return bool(matching(name, weights)) and not timeline.names.find(name)

    def _require_steps(self) -> None:
        if not self._timeline.rows:
            raise ValueError(_NO_STEPS)

    def _for_gradients(self) -> Unrolled:
        if changed_by_hooks(self._timeline):
            warnings.warn(hook_note(self._timeline), stacklevel=3)
        self._timeline.require_loss("unroll")
        return self

    def _find(self, name: Any) -> Series:
        if not isinstance(name, str):
            raise TypeError(f"expected a name such as 'h', not {type(name).__name__}: see .names")
        self._require_steps()
        matches = self._timeline.names.find(name)
        if len(matches) == 1:
            ((row, key),) = matches.values()
            return Series(self._timeline, row, key)
        if matches:
            choices = ", ".join(matches)
            raise LookupError(f"{name!r} is in several layers. Choose one of: {choices}")
        known = "No tensor in a step has a name"
        if self.names:
            known = f"The names are: {', '.join(self.names)}"
        raise LookupError(f"no step has a tensor named {name!r}. {known}. Add one with .named({name!r}).")

    def _shares(self, param: Tensor | str) -> Shares:
        self._require_steps()
        trained = [variable for variable in self._timeline.inputs_of if variable.keeps_grad]
        if isinstance(param, str):
            return Shares(self._timeline, self._parameter_named(param, trained))
        is_parameter = require_tensor(param).is_leaf and param.requires_grad
        if not is_parameter:
            raise ValueError("expected a parameter: a tensor with requires_grad=True that is not computed from others")
        if param._own_info() not in trained:
            raise ValueError(f"the loss does not depend on {param.name or 'this tensor'}")
        return Shares(self._timeline, param._own_info())

    def _parameter_named(self, name: str, parameters: list[TensorInfo]) -> TensorInfo:
        """A name that the user gave comes first, then the one that the table shows, and then a helper's."""
        names = self._timeline.names
        given = [(parameter.name or "", parameter) for parameter in parameters]
        shown = [(word, weight) for weight, word in names.weights.items() if weight in parameters]
        in_helpers = [(word, weight) for weight, word in names.weights_in_helpers.items() if weight in parameters]
        matches = matching(name, given) or matching(name, shown) or matching(name, in_helpers)
        if len(matches) != 1:
            known = ", ".join(word for word, _ in shown)
            raise LookupError(f"{len(matches)} parameters are named {name!r}: pass the tensor. There are: {known}")
        return matches[0]


def _check_plot_options(kind: Kind, has_choice: bool, labels: Any, unit: int | None) -> None:
    if kind not in get_args(Kind) or (kind == "all" and has_choice):
        usage = 'plot takes "gradients", "gates", "paths" or "text" and then what to show, as in plot("gates", "f")'
        raise ValueError(f"{usage}, not {kind!r}")
    lacks_labels = kind == "text" and labels is None
    takes_unit = kind == "text" and has_choice
    if lacks_labels or (unit is not None and not takes_unit):
        raise ValueError('write plot("text", labels=words), or plot("text", "h", unit=0, labels=words)')


def _stacked(name: str, arrays: list[Array]) -> Array:
    shapes = list(dict.fromkeys(array.shape for array in arrays))
    if len(shapes) > 1:
        raise ValueError(f"{name!r} changes shape over time, from {shapes[0]} to {shapes[1]}: only grad_norms applies")
    return np.stack(arrays)


def _index(index: int, count: int, what: str) -> int:
    if not -count <= operator.index(index) < count:
        raise IndexError(f"there is no {what} {index}: there are {count}, and indices count from 0")
    return operator.index(index) % count


def _picked(columns: list[int], steps: Steps) -> list[int]:
    if steps is None or isinstance(steps, slice):
        return columns[steps or slice(None)]
    if not isinstance(steps, Iterable):
        raise TypeError(f"steps must be a range, a slice or a list of indices, such as [{steps}]")
    return [columns[_index(t, len(columns), "step")] for t in steps]


def _allocate(what: str, time_axes: Shape, like: Array, norms: bool) -> Array:
    shape = time_axes if norms else time_axes + like.shape
    dtype = np.dtype(np.float64) if norms else like.dtype
    _check_size(what, shape, dtype, "Ask for fewer steps, as with steps=range(10), or for norms=True.")
    return np.zeros(shape, dtype)


def _check_size(what: str, shape: Shape, dtype: np.dtype[Any], advice: str) -> None:
    size = math.prod(shape) * dtype.itemsize
    if size > MOST_BYTES:
        needs = f"{what} would have shape {shape} and take {size / 2**30:,.1f} GiB"
        raise MemoryError(f"{needs}; the limit is 1 GiB. {advice}")
