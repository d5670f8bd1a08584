"""Convolutions as modules, with PyTorch's arguments, parameters and initialization."""

import math
from collections.abc import Sequence
from typing import Any

from minigrad.api import Device, Tensor, zeros
from minigrad.nn.convolution import convolve, convolve_transposed, padding_ends
from minigrad.nn.layers import reset_uniformly
from minigrad.nn.module import Module, Parameter, describe_settings
from minigrad.nn.windows import PerAxis, per_axis, windows_of


class _ConvNd(Module):
    bias: Parameter | None
    transposed = False
    _axes: int  # how many spatial axes the input has

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups = {groups} must divide both numbers of channels, {in_channels} and {out_channels}"
            )
        modes = ["zeros"] if self.transposed else ["zeros", "reflect", "replicate", "circular"]
        if padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        padding_ends(padding, windows_of(self._axes, kernel_size, stride, dilation))  # raises if a setting is wrong

        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis("kernel_size", kernel_size, self._axes)
        self.stride = per_axis("stride", stride, self._axes)
        self.padding = padding if isinstance(padding, str) else per_axis("padding", padding, self._axes, least=0)
        self.dilation = per_axis("dilation", dilation, self._axes)
        self.groups = groups
        self.padding_mode = padding_mode

        channels = (in_channels, out_channels // groups) if self.transposed else (out_channels, in_channels // groups)
        self.weight = Parameter(zeros(*channels, *self.kernel_size, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(zeros(out_channels, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the kernel and the bias anew, uniform in ±1/√n, where n is the size of `weight[0]`."""
        reset_uniformly([self.weight, self.bias], math.prod(self.weight.shape[1:]))

    def forward(self, input: Tensor) -> Tensor:
        """Slide the kernel over the input, and add the bias."""
        settings = (self.stride, self.padding, self.dilation, self.groups, self.padding_mode)
        return convolve(self._axes, input, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        """The channels, and how the kernel moves, for `repr`."""
        settings = describe_settings(
            kernel_size=self.kernel_size,
            stride=self.stride,
            padding=any(self.padding) and self.padding,
            dilation=max(self.dilation) > 1 and self.dilation,
            groups=self.groups > 1 and self.groups,
            padding_mode=self.padding_mode != "zeros" and self.padding_mode,
        )
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {settings}{bias}"


class Conv1d(_ConvNd):
    """`F.conv1d` with a kernel and a bias of its own, from (N, in_channels, L) to (N, out_channels, L′).

    `padding_mode` is "zeros", "reflect", "replicate" or "circular".

    >>> nn.Conv1d(3, 8, kernel_size=5, padding="same")(mg.randn(2, 3, 20)).shape
    (2, 8, 20)
    """

    _axes = 1


class Conv2d(_ConvNd):
    """`F.conv2d` with a kernel and a bias of its own, from (N, in_channels, H, W) to (N, out_channels, H′, W′)."""

    _axes = 2


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        self.output_padding = per_axis("output_padding", output_padding, self._axes, least=0)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Add up a scaled copy of the kernel for each element. `output_size` takes the place of `output_padding`."""
        extras = self.output_padding if output_size is None else self._output_padding_for(input, output_size)
        settings = (self.stride, self.padding, extras, self.groups, self.dilation)
        return convolve_transposed(self._axes, input, self.weight, self.bias, *settings)

    def _output_padding_for(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        if len(output_size) not in (self._axes, input.ndim):
            raise ValueError(f"output_size must have {self._axes} or {input.ndim} numbers, not {output_size}")
        windows = windows_of(self._axes, self.kernel_size, self.stride, self.dilation)
        paddings = per_axis("padding", self.padding, self._axes, least=0)
        extras = []
        for axis in range(-self._axes, 0):
            window = windows[axis]
            least = (input.shape[axis] - 1) * window.stride + window.span - 2 * paddings[axis]
            most = least + window.stride - 1
            if not least <= output_size[axis] <= most:
                raise ValueError(f"output_size[{axis}] must be from {least} to {most}, not {output_size[axis]}")
            extras.append(output_size[axis] - least)
        return tuple(extras)


class ConvTranspose1d(_ConvTransposeNd):
    """`F.conv_transpose1d` with a kernel and a bias of its own."""

    _axes = 1


class ConvTranspose2d(_ConvTransposeNd):
    """`F.conv_transpose2d` with a kernel and a bias of its own."""

    _axes = 2
