"""The sliding windows that a convolution weighs and a pooling reduces.

Here a tensor has its channels last: (batch, *spatial axes, channels). So each copy moves whole rows of memory.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.api import Tensor, cat, require_tensor, stack
from minigrad.engine import shape_error
from minigrad.nn.padding import filler

PerAxis: TypeAlias = int | Sequence[int]  # one number for all spatial axes, or one for each


class Window(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        """The distance from its first element to its last, with both included."""
        return self.dilation * (self.size - 1) + 1

    def places_in(self, length: int) -> int:
        return (length - self.span) // self.stride + 1


def per_axis(name: str, value: Any, axes: int, least: int = 1) -> tuple[int, ...]:
    """A setting such as `stride`, as one integer for each spatial axis."""
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) == 1:
        values *= axes
    are_integers = all(hasattr(number, "__index__") for number in values)
    if len(values) != axes or not are_integers or min(values) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, or a tuple of {axes} of them, not {value!r}")
    return tuple(map(operator.index, values))


def windows_of(axes: int, kernel_size: PerAxis, stride: PerAxis, dilation: PerAxis) -> list[Window]:
    sizes = per_axis("kernel_size", kernel_size, axes)
    strides = per_axis("stride", stride, axes)
    dilations = per_axis("dilation", dilation, axes)
    return list(map(Window, sizes, strides, dilations))


def channels_last(name: str, input: Tensor, axes: int) -> Tensor:
    """From PyTorch's layout. An input with no batch axis becomes a batch of one."""
    has_right_axes = require_tensor(input).ndim in (axes + 1, axes + 2)
    if not has_right_axes or 0 in input.shape[-axes:]:
        layout = "channels, length" if axes == 1 else "channels, height, width"
        raise shape_error(name, f"expected (batch, {layout}) or ({layout}), not shape {input.shape}")
    batch = input if input.ndim == axes + 2 else input.unsqueeze(0)
    return batch.permute(0, *range(2, axes + 2), 1)


def in_layout_of(input: Tensor, result: Tensor) -> Tensor:
    """Back to PyTorch's layout. The result is contiguous, since programs call `view` on it."""
    batch = result.permute(0, -1, *range(1, result.ndim - 1)).contiguous()
    output = batch if input.ndim == batch.ndim else batch.squeeze(0)
    return output + 0  # a picture skips ops that only move elements, and would give the shape with the channels last


def padded(x: Tensor, ends: Sequence[tuple[int, int]], fill: float = 0) -> Tensor:
    """Add (before, after) elements to each spatial axis."""
    for axis, amounts in enumerate(ends, start=1):
        if any(amounts):
            shapes = [(*x.shape[:axis], amount, *x.shape[axis + 1 :]) for amount in amounts]
            before, after = (filler(np.full(shape, fill, x.dtype)) for shape in shapes)
            x = cat([before, x, after], axis)
    return x


def slide(name: str, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The elements under the window at each of its places: (batch, *places, elements of a window, channels)."""
    lengths = x.shape[1:-1]
    spans = tuple(window.span for window in windows)
    if any(map(operator.gt, spans, lengths)):
        problem = f"the kernel spans {spans}, but the input with its padding has only {lengths}"
        raise shape_error(name, f"{problem}. Use a smaller kernel or more padding. The channels come before these axes")
    for axis, window in enumerate(windows, start=1):
        x = _slide_along(x, axis, window)
    return merge_window_axes(x, len(windows))


def merge_window_axes(x: Tensor, axes: int) -> Tensor:
    """From (batch, *places, *window, channels) to (batch, *places, elements of a window, channels)."""
    elements = math.prod(x.shape[axes + 1 : -1])
    return x.reshape(*x.shape[: axes + 1], elements, x.shape[-1])


def _slide_along(x: Tensor, axis: int, window: Window) -> Tensor:
    """`axis` then counts the window's places, and a new axis before the channels counts its elements."""
    places = window.places_in(x.shape[axis])
    before = (slice(None),) * axis

    def spaced(start: int, count: int, step: int) -> Tensor:
        last = start + (count - 1) * step
        return x[(*before, slice(start, last + 1, step))]

    if window.size <= places:
        by_element = [spaced(element * window.dilation, places, window.stride) for element in range(window.size)]
        return stack(by_element, -2)

    # The same with fewer slices, as when one window covers a whole sequence.
    by_place = [spaced(place * window.stride, window.size, window.dilation) for place in range(places)]
    return window_axis_last(stack(by_place, axis), axis + 1)


def window_axis_last(x: Tensor, axis: int) -> Tensor:
    """Move an axis to just before the channels."""
    others = [other for other in range(x.ndim - 1) if other != axis]
    return x.permute(*others, axis, -1)
