"""A learner's own gradients against the true ones: where they first differ, and which slip explains that."""

from collections.abc import Iterator, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine import Array
from minigrad.support.console import printable
from minigrad.unroll.maths.document import checked_digits
from minigrad.unroll.rounding import rounding_tolerance
from minigrad.unroll.series import Series, Shares
from minigrad.unroll.slips import TRANSPOSED, is_square, slips_in_the_result, slips_in_the_walk

_FITS = "This slip gives your numbers: "
_MOST_OPS_ON_PAPER = 2000  # for a larger graph, the hint about rounding looks only at the rounding of the result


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
def compare(target: Series | Shares, given: Any, digits: int | None = None) -> Comparison:
    yours = _as_array(given)
    by_step = target.by_step(target.timeline)
    is_weight = isinstance(target, Shares)
    question = _Question(target, is_total=is_weight and yours.size != by_step.size)
    right = question.answer(by_step)
    rounding = 0.0 if digits is None else rounding_tolerance(target, question.is_total, checked_digits(digits))

    if _fits(yours, right):
        yours = yours.reshape(right.shape)
    else:
        shapes = _both_shapes(target, yours, by_step)
        if right.ndim < 3 or not _fits(yours, right.mT):
            ending = "." if is_weight else ", and h₀ is no step."
            raise ValueError(f"{shapes} Axes of size 1 do not matter{ending}")
        yours = yours.reshape(right.mT.shape).mT
        if is_weight:
            why = f"\n{_FITS}{TRANSPOSED}." if _agree(right, yours, rounding) else ""
            return Comparison(False, shapes + why)

    # A state may be a batch of column vectors, so its transpose is right too.
    if not is_weight and is_square(right) and _agree(right, yours.mT, rounding):
        yours = yours.mT
    if _agree(right, yours, rounding):
        text = f"{question.title} agrees" + ("." if question.is_total else f" at all {len(right)} steps.")
        if digits is not None:
            text += f" Rounding to {digits} decimals at every step explains errors up to {np.max(rounding):.2g}."
        return Comparison(True, text)

    where = _first_difference(question, right, yours, rounding)
    why = _fitting_slips(question, by_step, yours, rounding)
    if not why and digits is None:
        why = _hint_about_rounding(question, by_step, yours)
    return Comparison(False, f"{where}\n{why or 'No usual slip explains it.'}")


def _fits(yours: Array, right: Array) -> bool:
    return yours.squeeze().shape == right.squeeze().shape


def _both_shapes(target: Series | Shares, yours: Array, by_step: Array) -> str:
    expected = f"{by_step.shape}, with time first"
    if isinstance(target, Shares):
        expected = f"{by_step.shape[1:]}, and its shares {expected}"
    return f"Yours has shape {yours.shape}, but ∂L/∂{target.name} has {expected}."


def _first_difference(question: _Question, right: Array, yours: Array, rounding: Array | float) -> str:
    """In words: the first wrong step of the backward pass, and its worst element."""
    wrong = _differs(right, yours, rounding)
    if question.is_total:
        index = 0
        text = f"{question.title} is wrong: "
    else:
        order = question.target.backward_order()
        index, number = next((index, number) for index, number in order if wrong[index].any())
        text = f"{question.title} is first wrong at step {number}, going backward: "

    errors = np.where(wrong[index], np.abs(right[index] - yours[index]), 0)
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    if errors.size > 1:
        text += f"at {list(map(int, worst))}, "
    text += f"yours is {yours[index][worst]:.6g}, and the true one {right[index][worst]:.6g}."
    if not yours.any():
        text += " Yours is all zeros."
    return text


def _fitting_slips(question: _Question, by_step: Array, yours: Array, rounding: Array | float) -> str:
    """In words: each usual slip that gives the learner's numbers."""
    target = question.target
    right = question.answer(by_step)
    slips = dict(slips_in_the_result(right, yours, is_rounded=bool(np.any(rounding))))
    for words, step_back in slips_in_the_walk(target.timeline):
        slipped_timeline = target.timeline.walked_by(step_back)
        slips[words] = question.answer(target.by_step(slipped_timeline))
    if question.is_total:
        order = target.backward_order()
        for index, number in (order[-1], order[0]):
            slips[f"= for +=: it is only step {number}'s share"] = by_step[index][None]

    fitting = []
    for words, slipped in slips.items():
        # A slip may move a rounding error to another element, and it enlarges the errors with the numbers.
        growth = np.nan_to_num(np.abs(slipped).max() / np.abs(right).max(), posinf=1)
        allowed = np.max(rounding) * max(1.0, growth)
        if _agree(slipped, yours, allowed) and not _agree(right, slipped, rounding):
            fitting.append(words)
    return _FITS + ". So does this: ".join(fitting) + "." if fitting else ""


def _hint_about_rounding(question: _Question, by_step: Array, yours: Array) -> str:
    """In words: what `digits` would find, if the learner's numbers look rounded."""
    precision = 8 * np.finfo(yours.dtype).eps
    decimals = next((n for n in range(2, 7) if np.allclose(yours, yours.round(n), precision, precision)), None)
    if decimals is None or not yours.any():
        return ""
    rounding: Array | float = 0.5 * 10.0**-decimals
    if len(question.target.timeline.nodes) <= _MOST_OPS_ON_PAPER:
        rounding = rounding_tolerance(question.target, question.is_total, decimals)
    if _agree(question.answer(by_step), yours, rounding):
        return f"Yours is right if you rounded to {decimals} decimals. To allow that, pass digits={decimals}."
    slips = _fitting_slips(question, by_step, yours, rounding)
    return f"Yours seems rounded to {decimals} decimals. {slips}" if slips else ""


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


def _agree(right: Array, yours: Array, rounding: Array | float) -> bool:
    return not _differs(right, yours, rounding).any()


def _differs(right: Array, yours: Array, rounding: Array | float) -> Array:
    """Which elements differ. Each step's tolerance follows its own size, so a slip also shows in a small gradient."""
    precision = max(np.finfo(right.dtype).eps, np.finfo(yours.dtype).eps)
    sizes = np.abs(right, where=np.isfinite(right), out=np.zeros(right.shape))
    step_sizes = sizes.max(axis=tuple(range(1, right.ndim)), keepdims=True)
    inherited = 10 * precision * sizes.max()  # the floating-point error of the largest step
    tolerance = np.maximum(max(1e-4, precision**0.5) * step_sizes, rounding) + inherited
    return ~np.isclose(yours, right, rtol=0, atol=tolerance, equal_nan=True)
