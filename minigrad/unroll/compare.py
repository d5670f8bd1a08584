"""A learner's own gradients against the true ones: where they first differ, and which slip explains that."""

from collections.abc import Iterator, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine import Array
from minigrad.support.console import printable
from minigrad.unroll.series import Series, Shares
from minigrad.unroll.slips import TRANSPOSED, is_square, slips_in_the_result, slips_in_the_walk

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


@dataclass(frozen=True)
class _Question:
    """Which gradient the learner gave: one for each step, or a weight's total."""

    target: Series | Shares
    is_total: bool

    @property
    def title(self) -> str:
        gradient = f"∂L/∂{self.target.name}"
        if isinstance(self.target, Shares) and not self.is_total:
            return f"The share of {gradient}"
        return gradient

    def answer(self, by_step: Array) -> Array:
        """That gradient, with time first. A total counts as a single step."""
        if isinstance(self.target, Shares) and self.is_total:
            total: Array = by_step.sum(0, keepdims=True) + self.target.outside()
            return total
        return by_step


@np.errstate(all="ignore")
def compare(target: Series | Shares, given: Any) -> Comparison:
    yours = _as_array(given)
    by_step = target.by_step(target.timeline)
    is_weight = isinstance(target, Shares)
    question = _Question(target, is_total=is_weight and yours.size != by_step.size)
    right = question.answer(by_step)

    if _fits(yours, right):
        yours = yours.reshape(right.shape)
    else:
        shapes = _both_shapes(target, yours, by_step)
        if right.ndim < 3 or not _fits(yours, right.mT):
            ending = "." if is_weight else ", and h₀ is no step."
            raise ValueError(f"{shapes} Axes of size 1 do not matter{ending}")
        yours = yours.reshape(right.mT.shape).mT
        if is_weight:
            why = f"\n{_FITS}{TRANSPOSED}." if _agree(right, yours) else ""
            return Comparison(False, shapes + why)

    # A state may be a batch of column vectors, so its transpose is right too.
    if not is_weight and is_square(right) and _agree(right, yours.mT):
        yours = yours.mT
    if _agree(right, yours):
        ending = "." if question.is_total else f" at all {len(right)} steps."
        return Comparison(True, f"{question.title} agrees{ending}")
    where = _first_difference(question, right, yours)
    why = _explanation(question, by_step, yours)
    return Comparison(False, f"{where}\n{why}")


def _fits(yours: Array, right: Array) -> bool:
    return yours.squeeze().shape == right.squeeze().shape


def _both_shapes(target: Series | Shares, yours: Array, by_step: Array) -> str:
    expected = f"{by_step.shape}, with time first"
    if isinstance(target, Shares):
        expected = f"{by_step.shape[1:]}, and its shares {expected}"
    return f"Yours has shape {yours.shape}, but ∂L/∂{target.name} has {expected}."


def _first_difference(question: _Question, right: Array, yours: Array) -> str:
    """In words: the first wrong step of the backward pass, and its worst element."""
    if question.is_total:
        index = 0
        text = f"{question.title} is wrong: "
    else:
        wrong = _differs(right, yours)
        order = question.target.backward_order()
        index, number = next((index, number) for index, number in order if wrong[index].any())
        text = f"{question.title} is first wrong at step {number}, going backward: "

    errors = np.abs(right[index] - yours[index])
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    if errors.size > 1:
        text += f"at {list(map(int, worst))}, "
    text += f"yours is {yours[index][worst]:.6g}, and the true one {right[index][worst]:.6g}."
    if not yours.any():
        text += " Yours is all zeros."
    return text


def _explanation(question: _Question, by_step: Array, yours: Array) -> str:
    """In words: each usual slip that gives the learner's numbers."""
    target = question.target
    slips = dict(slips_in_the_result(question.answer(by_step), yours))
    for words, step_back in slips_in_the_walk(target.timeline):
        slipped_timeline = target.timeline.walked_by(step_back)
        slips[words] = question.answer(target.by_step(slipped_timeline))
    if question.is_total:
        order = target.backward_order()
        for index, number in (order[-1], order[0]):
            slips[f"= for +=: it is only step {number}'s share"] = by_step[index][None]

    fitting = [words for words, slipped in slips.items() if _agree(slipped, yours)]
    if not fitting:
        return "No usual slip explains it."
    return _FITS + ". So does this: ".join(fitting) + "."


def _as_array(given: Any) -> Array:
    if isinstance(given, Mapping):  # the key −1 is the initial state's
        given = [given[t] for t in sorted(given) if t != -1]
    if isinstance(given, list | tuple | ValuesView | Iterator):
        steps = list(map(_as_array, given))
        if steps:
            return _stacked(steps)
    array = np.asarray(given.detach() if hasattr(given, "detach") else given)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"compare takes numbers: an array, or a list of arrays by step, not {given!r:.40}")
    return array if array.dtype.kind == "f" else array.astype(float)


def _stacked(steps: list[Array]) -> Array:
    shapes = dict.fromkeys(step.squeeze().shape for step in steps)
    if len(shapes) > 1:
        raise ValueError(f"your steps differ in shape: {' and '.join(map(str, shapes))}")
    return np.stack([step.reshape(steps[0].shape) for step in steps])


def _agree(right: Array, yours: Array) -> bool:
    return not _differs(right, yours).any()


def _differs(right: Array, yours: Array) -> Array:
    """Which elements differ. Each step's tolerance follows its own size, so a slip also shows in a small gradient."""
    precision = max(np.finfo(right.dtype).eps, np.finfo(yours.dtype).eps)
    sizes = np.abs(right, where=np.isfinite(right), out=np.zeros(right.shape))
    step_sizes = sizes.max(axis=tuple(range(1, right.ndim)), keepdims=True)
    rounding = 10 * precision * sizes.max()  # of the largest step, which the smaller ones inherit
    tolerance = max(1e-4, precision**0.5) * step_sizes + rounding
    return ~np.isclose(yours, right, rtol=0, atol=tolerance, equal_nan=True)
