"""`Tensor`, and how its operators reach the engine. The reading path starts here.

Each operator prepares its operands and calls an op from engine/ops/basic.py. The op computes the value and records a
node in the graph. `backward()` walks that graph from the result to the leaves.

PyTorch's other methods work in the same way. They are in methods/, one file for each topic.
"""

# An op takes and gives arrays or tensors alike, so its result has no static type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

from minigrad.api import dtypes
from minigrad.api.dtypes import Device, get_default_dtype
from minigrad.api.methods import Methods
from minigrad.api.methods.gradients import HookHandle
from minigrad.api.methods.products import matrix_product
from minigrad.api.methods.sorting import Selected
from minigrad.api.operands import Operand, floating, from_data_or_shape, paired, to_tensor, where
from minigrad.engine import Array, ops
from minigrad.engine.backward import backward
from minigrad.engine.recording import TensorBase

__all__ = ["HookHandle", "Selected", "Tensor", "where"]  # saved pickles look for these names in this module


class Tensor(TensorBase, Methods):
    """An array that remembers how it was computed. Make one with `mg.tensor`, `mg.zeros`, `mg.randn` and so on.

    >>> x = mg.tensor(2.0, requires_grad=True)
    >>> (x * x + x).backward()
    >>> x.grad
    tensor(5.)
    """

    __slots__ = ()  # TensorBase has the fields: the array, and the node that made it
    __array_priority__ = 1000  # NumPy then leaves `array * tensor` to this class

    def __init__(self, *data: Any, device: Device = None) -> None:
        """As in PyTorch: a float32 tensor from data or, given integers, zeros of that shape."""
        dtypes.device(device or "cpu")  # refuses any other device
        source = from_data_or_shape(data, get_default_dtype())
        self._array = source._array
        self._view = source._view
        self._node = None
        self._info = None
        self._origin = source._origin
        self._requires_grad = False

    def __add__(self, other: Operand) -> Tensor:
        """`a + b`, elementwise with broadcasting. Both operands get the result's gradient."""
        a, b = paired(self, other)  # brings both to one dtype
        return ops.add(a, b)

    def __mul__(self, other: Operand) -> Tensor:
        """`a * b`: the Hadamard product y = a ⊙ b, with broadcasting.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a, each summed over the axes that were broadcast.

        >>> a = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> (a * 3).sum().backward()
        >>> a.grad
        tensor([3., 3.])
        """
        a, b = paired(self, other)
        return ops.multiply(a, b)

    def __matmul__(self, other: Tensor | Array) -> Tensor:
        """`A @ B`: the matrix product Y = A B. See `matmul` for the shapes.

        Derivative: ∂L/∂A = ∂L/∂Y Bᵀ and ∂L/∂B = Aᵀ ∂L/∂Y.

        >>> (mg.ones(2, 3) @ mg.ones(3, 4)).shape
        (2, 4)
        """
        if isinstance(other, Tensor):
            a, b = self._array, other._array
            if a.ndim >= 2 and b.ndim >= 2 and a.dtype is b.dtype:
                return ops.matmul(self, other)
        return matrix_product(self, other)  # prepares a vector or a NumPy array, then calls the same op

    def tanh(self) -> Tensor:
        """y = tanh(x) = (eˣ − e⁻ˣ) / (eˣ + e⁻ˣ), elementwise: squash into (−1, 1).

        Derivative: dy/dx = 1 − y².

        >>> x = mg.tensor(1.0, requires_grad=True)
        >>> y = x.tanh()
        >>> y.backward()
        >>> print(f"{y:.2f} {x.grad:.2f}")
        0.76 0.42
        """
        x = floating(self)  # converts integers to floats
        return ops.tanh(x)

    def sigmoid(self) -> Tensor:
        """y = σ(x) = 1 / (1 + e⁻ˣ), elementwise: squash into (0, 1).

        Derivative: dy/dx = y (1 − y).

        >>> x = mg.tensor(0.0, requires_grad=True)
        >>> y = x.sigmoid()
        >>> y.backward()
        >>> y.item(), x.grad.item()
        (0.5, 0.25)
        """
        x = floating(self)
        return ops.sigmoid(x)

    def backward(
        self, gradient: Tensor | None = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add ∂self/∂leaf to the `.grad` of every leaf that requires grad.

        `gradient` is ∂L/∂self. A tensor of one element, such as a loss, needs none: ∂L/∂L = 1.
        `retain_graph` keeps the graph for another call. `create_graph` records this pass too, for second derivatives.
        """
        if gradient is not None:
            gradient = to_tensor(gradient)
        if retain_graph is None:
            retain_graph = create_graph
        backward(self, gradient, retain_graph, create_graph)


TensorBase._result_class = Tensor  # the engine makes every op's result an instance of this class
