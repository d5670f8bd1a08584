"""RNN, LSTM and GRU, with PyTorch's arguments and parameter names."""

import functools
import re
from typing import TYPE_CHECKING, Any, ClassVar

from minigrad.api import Device, Tensor, require_same_dtype, zeros
from minigrad.engine import current_scope
from minigrad.nn.cells import GRUCell, LSTMCell, Nonlinearity, RNNCell, activation
from minigrad.nn.layers import reset_uniformly
from minigrad.nn.module import Parameter
from minigrad.nn.recurrent import RecurrentBase, step_of
from minigrad.nn.states import check_sizes
from minigrad.nn.step_cache import CachesSteps
from minigrad.nn.weights import Weights, add_weights
from minigrad.scan.loop import Pure, ScanStep

_WEIGHT_NAME = r"(weight|bias)_(ih|hh|hr)_l\d+(_reverse)?"


class RNNBase(RecurrentBase, CachesSteps):
    """What RNN, LSTM and GRU share. Each runs the equations of its `_cell_type`, with parameters of its own."""

    input_size: int
    hidden_size: int
    _role = "layer"
    _cell_type: type[RNNCell | LSTMCell | GRUCell]
    _default_settings: ClassVar[dict[str, Any]] = {
        "num_layers": 1,
        "nonlinearity": "tanh",
        "bias": True,
        "batch_first": False,
        "dropout": 0.0,
        "bidirectional": False,
        "proj_size": 0,
        "reset_after": True,
    }

    if TYPE_CHECKING:  # the parameters have computed names, such as weight_hh_l0

        def __getattr__(self, name: str) -> Any: ...

    def _make_parameters(self, bias: bool, device: Device, dtype: Any, proj_size: int = 0) -> None:
        """Make and initialize the parameters of every layer and direction."""
        hidden_size = self.hidden_size
        check_sizes(input_size=self.input_size, hidden_size=hidden_size)
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size must be smaller than hidden_size = {hidden_size}, or 0, not {proj_size}")
        self.bias = bias
        self.proj_size = proj_size

        rows = self._cell_type._gates * hidden_size
        output_size = proj_size or hidden_size
        input_size = self.input_size
        for layer in range(self.num_layers):
            for direction in range(self._directions):
                suffix = _suffix(layer, direction)
                add_weights(self, suffix, rows, input_size, output_size, bias, device, dtype)
                if proj_size:
                    projection = zeros(proj_size, hidden_size, dtype=dtype)
                    setattr(self, f"weight_hr{suffix}", Parameter(projection))
            input_size = output_size * self._directions  # the next layer reads this one's output
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every layer's weights and biases anew, uniform in ±1/√hidden_size."""
        reset_uniformly(self.parameters(), self.hidden_size)

    def flatten_parameters(self) -> None:
        """PyTorch programs call this to compact weights on a GPU. On the CPU it does nothing, there as here."""

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters, in a list for each layer and direction."""
        groups = []
        for layer in range(self.num_layers):
            for direction in range(self._directions):
                suffix = _suffix(layer, direction)
                names = [name for name in self._flat_weights_names if name.endswith(suffix)]
                groups.append([getattr(self, name) for name in names])
        return groups

    @property
    def _flat_weights_names(self) -> list[str]:
        """PyTorch's name for this list. Programs that apply dropout to the weights read it."""
        return [name for name in vars(self) if re.fullmatch(_WEIGHT_NAME, name)]

    def _settings(self) -> tuple[Any, ...]:
        """The arguments of the cell's `_equations` after the weights."""
        return ()

    def _step(self, layer: int, direction: int, has_lengths: bool, steps: int) -> ScanStep | Pure:
        suffix = _suffix(layer, direction)
        attributes = vars(self)
        weights = [attributes.get(name + suffix) for name in Weights._fields]
        equations = self._cell_type._equations
        settings = self._settings()

        def make_step(*weights: Any) -> ScanStep:
            # A program that passes one time step calls the layer in a loop, as it would call a cell.
            if steps == 1 and current_scope().observer is None:
                cell = self._cached_step(equations, Weights(*weights), settings, suffix)
            else:
                cell = equations(Weights(*weights), *settings)
            return step_of(cell, has_lengths)

        if self._has_custom_nonlinearity():
            return make_step(*weights)
        return Pure(make_step, weights, (equations, *settings, has_lengths))

    def _check_input(self, input: Tensor) -> None:
        super()._check_input(input)
        require_same_dtype(type(self).__name__, input, vars(self)["weight_ih_l0"])


def _suffix(layer: int, direction: int) -> str:
    return f"_l{layer}_reverse" if direction else f"_l{layer}"


class RNN(RNNBase):
    """`RNNCell` over time: `output, h_n = rnn(input, h_0)`. Each step computes

        h′ = tanh(W·[x; h] + b)

    The input is (time, batch, input_size), the output (time, batch, directions × hidden_size), and the state
    (layers × directions, batch, hidden_size). `nonlinearity` is "tanh", "relu" or any function of a tensor.

    >>> output, h_n = nn.RNN(3, 5, num_layers=2, batch_first=True)(mg.randn(2, 4, 3))
    >>> output.shape, h_n.shape
    ((2, 4, 5), (2, 2, 5))
    """

    _cell_type = RNNCell

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: Nonlinearity = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, batch_first, dropout, bidirectional)
        activation(nonlinearity)  # raises if it is unknown
        self.nonlinearity = nonlinearity
        self._state_size = hidden_size
        self._make_parameters(bias, device, dtype)

    def _settings(self) -> tuple[Any, ...]:
        return (activation(self.nonlinearity),)

    @functools.cached_property
    def mode(self) -> str:
        """PyTorch's name for the kind of layer, such as "RNN_TANH"."""
        name = getattr(self.nonlinearity, "__name__", self.nonlinearity)
        return f"RNN_{name}".upper()


class LSTM(RNNBase):
    """`LSTMCell` over time: `output, (h_n, c_n) = lstm(input, (h_0, c_0))`, shaped as in `RNN`. Each step computes

        i  = σ(W_i·[x; h] + b_i)       input gate
        f  = σ(W_f·[x; h] + b_f)       forget gate
        g  = tanh(W_g·[x; h] + b_g)    candidate
        o  = σ(W_o·[x; h] + b_o)       output gate
        c′ = f ⊙ c + i ⊙ g             cell state
        h′ = o ⊙ tanh(c′)              hidden state

    With `proj_size`, each h is multiplied by one more matrix, down to that size.

    >>> output, (h_n, c_n) = nn.LSTM(3, 4)(mg.randn(5, 2, 3), lengths=[5, 2])
    >>> mg.equal(h_n[0, 1], output[1, 1])
    True
    """

    _cell_type = LSTMCell
    mode = "LSTM"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, batch_first, dropout, bidirectional)
        self._state_size = (proj_size or hidden_size, hidden_size)
        self._make_parameters(bias, device, dtype, proj_size)


class GRU(RNNBase):
    """`GRUCell` over time: `output, h_n = gru(input, h_0)`, with the shapes of `RNN`. Each step computes

        r  = σ(W_r·[x; h] + b_r)                    reset gate
        z  = σ(W_z·[x; h] + b_z)                    update gate
        g  = tanh(W_x·x + b_x + r ⊙ (W_h·h + b_h))  candidate
        h′ = z ⊙ h + (1 − z) ⊙ g                    hidden state

    `reset_after=False` gives the textbook's GRU in place of PyTorch's.

    >>> nn.GRU(3, 4, bidirectional=True)(mg.randn(5, 2, 3))[0].shape
    (5, 2, 8)
    """

    _cell_type = GRUCell
    mode = "GRU"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: Any = None,
        *,
        reset_after: bool = True,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, batch_first, dropout, bidirectional)
        self.reset_after = reset_after
        self._state_size = hidden_size
        self._make_parameters(bias, device, dtype)

    def _settings(self) -> tuple[Any, ...]:
        return (self.reset_after,)
