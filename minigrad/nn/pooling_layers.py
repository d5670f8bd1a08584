"""Poolings as modules."""

from minigrad.api import Tensor
from minigrad.nn import pooling
from minigrad.nn.module import Module, describe_settings
from minigrad.nn.pooling import OutputSize
from minigrad.nn.windows import PerAxis


class _MaxPool(Module):
    _axes: int  # how many spatial axes the input has

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.dilation = dilation
        self.return_indices = return_indices
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        """The largest element of each window."""
        return pooling.max_pool(
            self._axes,
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )

    def extra_repr(self) -> str:
        """The settings of a max pooling, for `repr`."""
        return describe_settings(
            kernel_size=self.kernel_size,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            ceil_mode=self.ceil_mode,
        )


class MaxPool1d(_MaxPool):
    """`F.max_pool1d` as a module."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """`F.max_pool2d` as a module."""

    _axes = 2


class _AvgPool(Module):
    _axes: int  # how many spatial axes the input has

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        """The mean of each window."""
        return pooling.avg_pool(
            self._axes,
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )

    def extra_repr(self) -> str:
        """The settings of an average pooling, for `repr`."""
        return describe_settings(kernel_size=self.kernel_size, stride=self.stride, padding=self.padding)


class AvgPool1d(_AvgPool):
    """`F.avg_pool1d` as a module."""

    _axes = 1


class AvgPool2d(_AvgPool):
    """`F.avg_pool2d` as a module."""

    _axes = 2


class _AdaptiveMaxPool(Module):
    _axes: int  # how many spatial axes the input has

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        self.output_size = output_size
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Tensor:
        """The largest element of each of `output_size` windows."""
        return pooling.adaptive_max_pool(self._axes, input, self.output_size, self.return_indices)

    def extra_repr(self) -> str:
        """The settings of an adaptive max pooling, for `repr`."""
        return describe_settings(output_size=self.output_size)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`F.adaptive_max_pool1d` as a module."""

    _axes = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`F.adaptive_max_pool2d` as a module."""

    _axes = 2


class _AdaptiveAvgPool(Module):
    _axes: int  # how many spatial axes the input has

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        """The mean of each of `output_size` windows."""
        return pooling.adaptive_avg_pool(self._axes, input, self.output_size)

    def extra_repr(self) -> str:
        """The settings of an adaptive average pooling, for `repr`."""
        return describe_settings(output_size=self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """`F.adaptive_avg_pool1d` as a module."""

    _axes = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """`F.adaptive_avg_pool2d` as a module."""

    _axes = 2
