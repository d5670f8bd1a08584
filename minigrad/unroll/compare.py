"""A learner's own gradients against the true ones: where they first differ, and which slip explains that."""

from collections.abc import Iterator, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine import Array
from minigrad.support.console import printable
from minigrad.unroll.series import Series, Shares
from minigrad.unroll.slips import TRANSPOSED, slips_in_the_result, slips_in_the_walk

_FITS = "This slip gives your numbers: "


@dataclass(frozen=True)
class Comparison:
    """What `Unrolled.compare` returns. It is true if the gradients agree. Print it for where and why they do not."""

    _agrees: bool
    _text: str

    def __bool__(self) -> bool:
        return self._agrees

    def __repr__(self) -> str:
        return printable(self._text)


@np.errstate(all="ignore")
def compare(target: Series | Shares, given: Any) -> Comparison:
    timeline, yours, name = target.timeline, _as_array(given), f"∂L/∂{target.name}"
    is_weight, by_step = isinstance(target, Shares), target.by_step(timeline)
    is_total = is_weight and yours.size != by_step.size
    outside = target.outside() if isinstance(target, Shares) and is_total else 0

    def gradients(found: Array) -> Array:
        """Time first. A weight's whole gradient is like a single step."""
        return found.sum(0, keepdims=True) + outside if is_total else found

    right = gradients(by_step)
    if yours.squeeze().shape != right.squeeze().shape:
        shapes = f"{by_step.shape[1:]}, and its shares " * is_weight + f"{by_step.shape}, with time first"
        shapes = f"Yours has shape {yours.shape}, but {name} has {shapes}."
        if right.ndim < 3 or yours.squeeze().shape != right.mT.squeeze().shape:
            raise ValueError(f"{shapes} Axes of size 1 do not matter" + ("." if is_weight else ", and h₀ is no step."))
        yours = yours.reshape(right.mT.shape).mT  # a batch of column vectors is no slip
        if is_weight:
            return Comparison(False, shapes + f"\n{_FITS}{TRANSPOSED}." * (not _differs(right, yours).any()))
    yours, name = yours.reshape(right.shape), f"The share of {name}" if is_weight and not is_total else name
    if not is_weight and right.ndim > 2 and right.shape == right.mT.shape and not _differs(right, yours.mT).any():
        yours = yours.mT
    if not (wrong := _differs(right, yours)).any():
        return Comparison(True, f"{name} agrees" + ("." if is_total else f" at all {len(right)} steps."))

    order, slips = target.backward_order(), dict(slips_in_the_result(right, yours))
    for words, walk in slips_in_the_walk(timeline):
        slips[words] = gradients(target.by_step(timeline.walked_by(walk)))
    if is_total:
        slips |= {f"= for +=: it is only step {t}'s share": by_step[i][None] for i, t in (order[-1], order[0])}
    fitting = ". So does this: ".join(words for words, slipped in slips.items() if not _differs(slipped, yours).any())
    why = f"{_FITS}{fitting}." if fitting else "No usual slip explains it."

    i, t = (0, 0) if is_total else next((i, t) for i, t in order if wrong[i].any())
    element = tuple(map(int, np.unravel_index(np.argmax(np.abs(right[i] - yours[i])), right[i].shape)))
    where = "is wrong: " if is_total else f"is first wrong at step {t}, going backward: "
    where += f"at {list(element)}, " * (right[i].size > 1)
    numbers = f"yours is {yours[i][element]:.6g}, and the true one {right[i][element]:.6g}"
    return Comparison(False, f"{name} {where}{numbers}.{' Yours is all zeros.' * (not yours.any())}\n{why}")


def _as_array(given: Any) -> Array:
    if isinstance(given, Mapping):  # the key −1 is the initial state's
        given = [given[t] for t in sorted(given) if t != -1]
    if isinstance(given, list | tuple | ValuesView | Iterator) and (parts := list(map(_as_array, given))):
        if len(shapes := dict.fromkeys(part.squeeze().shape for part in parts)) > 1:
            raise ValueError(f"your steps differ in shape: {' and '.join(map(str, shapes))}")
        return np.stack([part.reshape(parts[0].shape) for part in parts])
    array = np.asarray(given.detach() if hasattr(given, "detach") else given)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"compare takes numbers: an array, or a list of arrays by step, not {given!r:.40}")
    return array if array.dtype.kind == "f" else array.astype(float)


def _differs(right: Array, yours: Array) -> Array:
    """By each step's own size, so that a slip shows in a small gradient, down to the rounding of the largest."""
    precision = max(np.finfo(x.dtype).eps for x in (right, yours))
    sizes = np.abs(right, where=np.isfinite(right), out=np.zeros(right.shape))
    by_step = sizes.max(tuple(range(1, right.ndim)), keepdims=True)
    return ~np.isclose(yours, right, 0, max(1e-4, precision**0.5) * by_step + 10 * precision * sizes.max(), True)
