"""`F.pad`: lengthen or shorten a tensor's axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.api import Tensor, cat, leaf, require_tensor
from minigrad.engine import Array

# Each mode of `pad`, and its name in NumPy.
_PAD_MODES: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Lengthen axes by `pad` = (before, after, ...), from the last axis backwards. A negative amount shortens.

    `mode` is "constant", which fills with `value` or 0, "reflect", "replicate" or "circular".
    """
    has_valid_amounts = len(pad) % 2 == 0 and len(pad) <= 2 * require_tensor(input).ndim
    has_needless_value = value and mode != "constant"
    if mode not in _PAD_MODES or has_needless_value or not has_valid_amounts:
        modes = list(_PAD_MODES)
        raise ValueError(f"pad takes at most a pair for each axis, a mode from {modes}, and a value if constant")
    for pair in range(len(pad) // 2):
        axis = input.ndim - 1 - pair
        before = pad[2 * pair]
        after = pad[2 * pair + 1]
        _check_padding(input.shape[axis], before, after, mode)
        if mode == "circular":  # as in PyTorch, only what remains wraps around
            input = _shorten(input, axis, before, after)
            input = _lengthen(input, axis, before, after, mode, value)
        else:
            input = _lengthen(input, axis, before, after, mode, value)
            input = _shorten(input, axis, before, after)
    return input


def filler(values: Array) -> Tensor:
    """A constant of the layer's own, such as its padding. Its role keeps a picture from showing it as an input."""
    constant = leaf(values)
    constant._current_node().role = "mask"
    return constant


def _lengthen(input: Tensor, axis: int, before: int, after: int, mode: str, value: float | None) -> Tensor:
    """Apply the amounts that are positive."""
    amounts = (max(before, 0), max(after, 0))
    if mode != "constant":
        positions = np.pad(np.arange(input.shape[axis]), amounts, _PAD_MODES[mode])
        return input.index_select(axis, leaf(positions))
    ends = []
    for amount in amounts:
        shape = list(input.shape)
        shape[axis] = amount
        ends.append(filler(np.full(shape, value or 0, input.dtype)))
    return cat([ends[0], input, ends[1]], axis)


def _shorten(input: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Apply the amounts that are negative."""
    if before >= 0 and after >= 0:
        return input
    start = max(-before, 0)
    stop = input.shape[axis] + min(after, 0)
    return input.narrow(axis, start, stop - start)


def _check_padding(size: int, before: int, after: int, mode: str) -> None:
    problem = f"cannot pad an axis of size {size} by ({before}, {after}) in mode {mode!r}"
    remaining = size + min(before, 0) + min(after, 0)
    if mode in ("constant", "circular") and remaining < 0:
        raise RuntimeError(f"{problem}: that removes more than the axis has")
    if mode in ("reflect", "replicate") and size + before + after < 1:
        raise RuntimeError(f"{problem}: at least one element must remain")
    limits = {"reflect": size - 1, "circular": remaining}
    if mode in limits and max(before, after) > limits[mode]:
        raise RuntimeError(f"{problem}: each amount must be at most {limits[mode]}")
