"""Pooling: the maximum or the mean of each window of each channel."""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import Array
from minigrad.nn.padding import filler
from minigrad.nn.windows import (
    PerAxis,
    Window,
    channels_last,
    in_layout_of,
    merge_window_axes,
    padded,
    per_axis,
    slide,
    window_axis_last,
    windows_of,
)

OutputSize: TypeAlias = int | Sequence[int | None]  # None keeps an axis's length


def max_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window of (N, C, L) or (C, L). At a tie, the first gets the gradient."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window of (N, C, H, W) or (C, H, W). At a tie, the first gets the gradient."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L). The stride is the kernel's size, unless it is given."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W) or (C, H, W). The stride is the kernel's size, unless it is given."""
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Tensor:
    """`max_pool1d` with windows that are chosen to give `output_size` results."""
    return adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Tensor:
    """`max_pool2d` with windows that are chosen to give `output_size` results."""
    return adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`avg_pool1d` with windows that are chosen to give `output_size` results."""
    return adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`avg_pool2d` with windows that are chosen to give `output_size` results."""
    return adaptive_avg_pool(2, input, output_size)


def max_pool(
    axes: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
    return_indices: bool,
) -> Tensor:
    name = f"max_pool{axes}d"
    _refuse_indices(name, return_indices)
    windows = windows_of(axes, kernel_size, kernel_size if stride is None else stride, dilation)
    x = _floats_with_channels_last(name, input, axes)
    ends = _padding_ends(x, windows, padding, ceil_mode)
    patches = slide(name, padded(x, ends, -math.inf), windows)
    return in_layout_of(input, patches.max(-2).values)


def avg_pool(
    axes: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    name = f"avg_pool{axes}d"
    if divisor_override == 0:
        raise ValueError("divisor_override must not be 0")
    windows = windows_of(axes, kernel_size, kernel_size if stride is None else stride, 1)
    x = _floats_with_channels_last(name, input, axes)
    ends = _padding_ends(x, windows, padding, ceil_mode)
    sums = slide(name, padded(x, ends), windows).sum(-2)
    if divisor_override is not None:
        return in_layout_of(input, sums / divisor_override)

    counts = []
    for axis, (window, (before, _)) in enumerate(zip(windows, ends, strict=True), start=1):
        margin = before if count_include_pad else 0  # what `ceil_mode` adds never counts
        starts = np.arange(sums.shape[axis]) * window.stride - before
        stops = np.minimum(starts + window.size, x.shape[axis] + margin)
        counts.append(stops - np.maximum(starts, -margin))
    return in_layout_of(input, _divide(sums, counts))


def adaptive_max_pool(axes: int, input: Tensor, output_size: OutputSize, return_indices: bool) -> Tensor:
    name = f"adaptive_max_pool{axes}d"
    _refuse_indices(name, return_indices)
    x = _floats_with_channels_last(name, input, axes)
    patches, _ = _adaptive_windows(x, output_size, fill=-math.inf)
    return in_layout_of(input, patches.max(-2).values)


def adaptive_avg_pool(axes: int, input: Tensor, output_size: OutputSize) -> Tensor:
    x = _floats_with_channels_last(f"adaptive_avg_pool{axes}d", input, axes)
    patches, counts = _adaptive_windows(x, output_size, fill=0)
    return in_layout_of(input, _divide(patches.sum(-2), counts))


def _floats_with_channels_last(name: str, input: Tensor, axes: int) -> Tensor:
    x = channels_last(name, input, axes)
    if not x.is_floating_point():
        raise RuntimeError(f"{name} needs a floating tensor, not {x.dtype}: use .float()")
    return x


def _refuse_indices(name: str, return_indices: bool) -> None:
    if return_indices:
        raise NotImplementedError(f"{name} does not support return_indices: x.max(dim) gives indices along one axis")


def _padding_ends(x: Tensor, windows: Sequence[Window], padding: PerAxis, ceil_mode: bool) -> list[tuple[int, int]]:
    """How much to add before and after each spatial axis. `ceil_mode` adds room for a last, partial window."""
    ends = []
    amounts = per_axis("padding", padding, len(windows), least=0)
    for length, window, amount in zip(x.shape[1:-1], windows, amounts, strict=True):
        if amount > window.size // 2:
            raise ValueError(
                f"a pooling's padding must be at most half of its kernel_size, {window.size}, not {amount}"
            )
        full_length = length + 2 * amount
        missing = (window.span - full_length) % window.stride
        last_start = full_length + missing - window.span
        has_partial_window = ceil_mode and last_start < amount + length  # none starts in the padding at the end
        ends.append((amount, amount + missing if has_partial_window else amount))
    return ends


def _adaptive_windows(x: Tensor, output_size: OutputSize, fill: float) -> tuple[Tensor, list[Array]]:
    """The windows, as `slide` gives them, and their lengths along each axis. `fill` completes the shorter ones."""
    lengths = x.shape[1:-1]
    axes = len(lengths)
    if isinstance(output_size, Sequence) and len(output_size) == axes:
        output_size = [length if size is None else size for size, length in zip(output_size, lengths, strict=True)]
    sizes = per_axis("output_size", output_size, axes)

    counts = []
    for axis, (length, size) in enumerate(zip(lengths, sizes, strict=True), start=1):
        starts = np.arange(size) * length // size
        stops = np.ceil(np.arange(1, size + 1) * length / size).astype(np.int64)
        counts.append(stops - starts)
        if length % size:
            positions = starts[:, None] + np.arange(max(stops - starts))
            positions[positions >= stops[:, None]] = length  # where the fill is
            filled = padded(x, [(0, 0)] * (axis - 1) + [(0, 1)], fill)
            x = filled.index_select(axis, filler(positions))
        by_window = x.reshape(*x.shape[:axis], size, x.shape[axis] // size, *x.shape[axis + 1 :])
        x = window_axis_last(by_window, axis + 1)
    return merge_window_axes(x, axes), counts


def _divide(sums: Tensor, counts: Sequence[Array]) -> Tensor:
    """Divide each window's sum by its number of elements, given that number along each axis."""
    elements = functools.reduce(np.multiply.outer, counts)
    return sums / filler(elements[..., None].astype(sums.dtype))
