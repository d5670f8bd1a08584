"""Convolutions. Each window of the input becomes a row, and one matrix product weighs all rows ("im2col")."""

import itertools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from minigrad.api import Tensor, require_same_dtype, require_tensor, stack
from minigrad.engine import shape_error
from minigrad.engine.scope import current_scope, scoped
from minigrad.nn.padding import filler, pad
from minigrad.nn.windows import (
    PerAxis,
    Window,
    channels_last,
    in_layout_of,
    padded,
    per_axis,
    slide,
    windows_of,
)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """y[n, o, t] = b[o] + Σ W[o, c, k] · x[n, c, t · stride + k · dilation], summed over c and k.

    x is (N, C, L) or (C, L), and W is (out_channels, C / groups, kernel_size). `padding` is the number of zeros at each
    end of x, or "valid" for none, or "same" to keep the length.

    >>> mg.nn.functional.conv1d(mg.tensor([[1.0, 2.0, 4.0]]), mg.tensor([[[-1.0, 1.0]]]))
    tensor([[1., 2.]])
    """
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """`conv1d` along two axes: x is (N, C, H, W) or (C, H, W), and the kernel (out_channels, C / groups, kH, kW)."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The transpose of `conv1d` as a linear map. The kernel is (C, out_channels / groups, kernel_size)."""
    return convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The transpose of `conv2d` as a linear map. The kernel is (C, out_channels / groups, kH, kW)."""
    return convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def convolve(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    padding_mode: str = "zeros",
) -> Tensor:
    name = f"conv{axes}d"
    _check_kernel(name, axes, weight, groups)
    windows = windows_of(axes, weight.shape[2:], stride, dilation)
    ends = padding_ends(padding, windows)
    with _recording_input(weight):
        x = channels_last(name, input, axes)
        _check_channels(name, input, x.shape[-1], weight.shape[1] * groups)
        if padding_mode == "zeros":
            x = padded(x, ends)
        else:
            x = pad(x, [0, 0, *itertools.chain(*reversed(ends))], padding_mode)  # from the channels backwards
        y = _weigh(name, slide(name, x, windows), weight, bias, groups)
        return in_layout_of(input, y)


def convolve_transposed(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    output_padding: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> Tensor:
    """Put zeros between the input's elements and around them, and convolve with the kernel reversed."""
    name = f"conv_transpose{axes}d"
    _check_kernel(name, axes, weight, groups)
    windows = windows_of(axes, weight.shape[2:], stride, dilation)
    paddings = per_axis("padding", padding, axes, least=0)
    extras = per_axis("output_padding", output_padding, axes, least=0)
    if any(extra >= max(window.stride, window.dilation) for window, extra in zip(windows, extras, strict=True)):
        raise ValueError(f"output_padding must be smaller than the stride or the dilation, not {output_padding}")
    single_steps = [window._replace(stride=1) for window in windows]

    with _recording_input(weight):
        x = channels_last(name, input, axes)
        _check_channels(name, input, x.shape[-1], len(weight))
        x = _spread_out(x, windows, paddings, extras)
        by_group = weight.reshape(groups, -1, *weight.shape[1:])
        kernel = by_group.transpose(1, 2).flatten(0, 1).flip(tuple(range(2, axes + 2)))
        y = _weigh(name, slide(name, x, single_steps), kernel, bias, groups)
        return in_layout_of(input, y)


def _spread_out(x: Tensor, windows: Sequence[Window], paddings: Sequence[int], extras: Sequence[int]) -> Tensor:
    """The input of a transposed convolution, with its zeros. Here `padding` removes elements from both ends."""
    for axis, window in enumerate(windows, start=1):
        gap = [filler(np.zeros(x.shape, x.dtype))] * (window.stride - 1)
        with_gaps = stack([x, *gap], axis + 1).flatten(axis, axis + 1)
        x = with_gaps.narrow(axis, 0, with_gaps.shape[axis] - len(gap))
    x = padded(x, [(window.span - 1, window.span - 1 + extra) for window, extra in zip(windows, extras, strict=True)])
    inner = [slice(padding, -padding or None) for padding in paddings]
    return x[(slice(None), *inner)]


def _recording_input(weight: Tensor) -> AbstractContextManager[object]:
    """Ops on data leave no node. Record them here, or a picture would show the windows as if they were the data."""
    scope = current_scope()
    is_training = scope.grad_enabled and weight._current_node().requires_grad
    return scoped(records_all=scope.records_all or is_training)


def padding_ends(padding: PerAxis | str, windows: Sequence[Window]) -> list[tuple[int, int]]:
    """How much to add before and after each spatial axis."""
    if padding == "valid":
        padding = 0
    if not isinstance(padding, str):
        return [(amount, amount) for amount in per_axis("padding", padding, len(windows), least=0)]
    if padding != "same":
        raise ValueError(f"padding must be 'same', 'valid' or a number, not {padding!r}")
    if any(window.stride > 1 for window in windows):
        raise ValueError("padding='same' needs a stride of 1: give the padding as a number")
    return [((window.span - 1) // 2, window.span // 2) for window in windows]


def _weigh(name: str, patches: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    """From (batch, *places, elements of a window, channels) to (batch, *places, out_channels)."""
    require_same_dtype(name, patches, weight)
    *places, elements, _ = patches.shape
    out_channels, group_width = weight.shape[:2]
    row_count = math.prod(places)
    row_length = elements * group_width
    filters = weight.flatten(2).transpose(1, 2)  # (out_channels, elements, group_width), in the order of a row

    if groups == 1:
        y = patches.flatten(-2) @ filters.flatten(1).T
    else:  # one product for each group
        rows = patches.reshape(row_count, elements, groups, group_width).permute(2, 0, 1, 3)
        products = rows.flatten(2) @ filters.reshape(groups, -1, row_length).mT
        y = products.transpose(0, 1).reshape(*places, out_channels)

    if bias is None:
        return y
    require_same_dtype(name, y, require_tensor(bias))
    if bias.shape != (out_channels,):
        raise shape_error(name, f"the bias has shape {bias.shape}, expected ({out_channels},) = (out_channels,)")
    return y + bias


def _check_kernel(name: str, axes: int, weight: Tensor, groups: int) -> None:
    if require_tensor(weight).ndim != axes + 2:
        raise shape_error(name, f"the weight has shape {weight.shape}, expected 2 axes of channels and {axes} more")
    if groups < 1 or len(weight) % groups:
        raise shape_error(name, f"groups = {groups} must divide the first axis of the weight, of shape {weight.shape}")


def _check_channels(name: str, input: Tensor, channels: int, expected: int) -> None:
    if channels != expected:
        problem = f"an input of shape {input.shape} has {channels} channels, expected {expected}"
        raise shape_error(name, f"{problem}. The channels come first after the batch: use transpose if they are last")
