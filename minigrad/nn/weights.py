"""The parameters of a recurrent cell, in PyTorch's layout."""

from typing import Any, NamedTuple

from minigrad.api import Device, Tensor, zeros
from minigrad.nn.module import Module, Parameter


class Weights(NamedTuple):
    """The gates' rows are stacked: i, f, g, o for an LSTM, and r, z, g for a GRU."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None  # an LSTM's projection

    def rows(self, rows: slice) -> "Weights":
        """The weights of some of the gates."""
        weight_ih = self.weight_ih[rows]
        weight_hh = self.weight_hh[rows]
        bias_ih = None if self.bias_ih is None else self.bias_ih[rows]
        bias_hh = None if self.bias_hh is None else self.bias_hh[rows]
        return Weights(weight_ih, weight_hh, bias_ih, bias_hh)


def add_weights(
    module: Module, suffix: str, rows: int, input_size: int, state_size: int, bias: bool, device: Device, dtype: Any
) -> None:
    """Give the module the parameters of one cell, filled with zeros. Their names end in `suffix`."""
    shapes: dict[str, tuple[int, ...]] = {
        "weight_ih": (rows, input_size),
        "weight_hh": (rows, state_size),
    }
    if bias:
        shapes["bias_ih"] = (rows,)
        shapes["bias_hh"] = (rows,)
    for name, shape in shapes.items():
        values = zeros(shape, device=device, dtype=dtype)
        setattr(module, name + suffix, Parameter(values))
