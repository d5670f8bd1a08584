"""RNN, LSTM and GRU, with PyTorch's arguments and parameter names."""

import functools
import re
from typing import Any

from minigrad.api import Tensor, require_same_dtype, zeros
from minigrad.engine import current_scope
from minigrad.nn.cells import GRUCell, KeepsSteps, LSTMCell, RNNCell, Weights, add_weights, check_sizes
from minigrad.nn.layers import reset_uniformly
from minigrad.nn.module import Parameter
from minigrad.nn.recurrent import RecurrentBase, step_of
from minigrad.nn.settings import REQUIRED
from minigrad.scan.loop import Pure, ScanStep


class _BuiltIn(RecurrentBase, KeepsSteps):
    """Each of the three layers adds only its cell, whose equations it runs."""

    _role = "layer"

    def _configure(self, settings: dict[str, Any]) -> None:
        device, dtype = settings.pop("device"), settings.pop("dtype")
        super()._configure({"proj_size": 0} | settings)
        input_size, hidden_size, proj_size = self.input_size, self.hidden_size, self.proj_size
        check_sizes(input_size=input_size, hidden_size=hidden_size)
        self._cell_type._settings(self)  # checks them
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size must be smaller than hidden_size = {hidden_size}, or 0, not {proj_size}")
        rows, output_size = self._cell_type._gates * hidden_size, proj_size or hidden_size
        for layer in range(self.num_layers):
            width = output_size * self._directions if layer else input_size
            for direction in range(self._directions):
                suffix = _suffix(layer, direction)
                add_weights(self, suffix, rows, width, output_size, self.bias, device, dtype)
                if proj_size:
                    setattr(self, f"weight_hr{suffix}", Parameter(zeros(proj_size, hidden_size, dtype=dtype)))
        self._state_size = (output_size, hidden_size) if self._cell_type is LSTMCell else output_size
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every layer's weights and biases anew, uniform in ±1/√hidden_size."""
        reset_uniformly(self.parameters(), self.hidden_size)

    def flatten_parameters(self) -> None:
        """PyTorch programs call this to compact weights on a GPU. On the CPU it does nothing, there as here."""

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters, in a list for each layer and direction."""
        suffixes = [_suffix(layer, way) for layer in range(self.num_layers) for way in range(self._directions)]
        return [[getattr(self, name) for name in self._flat_weights_names if name.endswith(end)] for end in suffixes]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for name in vars(self) if re.fullmatch(r"(weight|bias)_(ih|hh|hr)_l\d+(_reverse)?", name)]

    def _step(self, layer: int, direction: int, has_lengths: bool, steps: int) -> ScanStep | Pure:
        attributes, suffix = vars(self), _suffix(layer, direction)
        cell, settings = self._cell_type._equations, self._cell_type._settings(self)
        weights = [attributes.get(name + suffix) for name in Weights._fields]

        def make(*weights: Any) -> ScanStep:
            if steps == 1 and current_scope().observer is None:  # such calls come in a loop
                return step_of(self._kept_step(suffix, cell, Weights(*weights), settings), has_lengths)
            return step_of(cell(Weights(*weights), *settings), has_lengths)

        is_pure = not callable(attributes.get("nonlinearity"))  # a user's function may depend on anything
        return Pure(make, weights, (cell, *settings, has_lengths)) if is_pure else make(*weights)

    def _checked(self, input: Tensor) -> Tensor:
        require_same_dtype(type(self).__name__, super()._checked(input), vars(self)["weight_ih_l0"])
        return input


def _suffix(layer: int, direction: int) -> str:
    return f"_l{layer}_reverse" if direction else f"_l{layer}"


class RNN(
    _BuiltIn, input_size=REQUIRED, hidden_size=REQUIRED, num_layers=1, nonlinearity="tanh", bias=True,
    batch_first=False, dropout=0.0, bidirectional=False, device=None, dtype=None,
):  # fmt: skip
    """`RNNCell` over time: `output, h_n = rnn(input, h_0)`. Each step computes

        h′ = tanh(W·[x; h] + b)

    The input is (time, batch, input_size), the output (time, batch, directions × hidden_size), and the state
    (layers × directions, batch, hidden_size). `nonlinearity` is "tanh", "relu" or any function of a tensor.

    >>> output, h_n = nn.RNN(3, 5, num_layers=2, batch_first=True)(mg.randn(2, 4, 3))
    >>> output.shape, h_n.shape
    ((2, 4, 5), (2, 2, 5))
    """

    _cell_type = RNNCell

    @functools.cached_property
    def mode(self) -> str:
        """PyTorch's name for the kind of layer, such as "RNN_TANH"."""
        return f"RNN_{getattr(self.nonlinearity, '__name__', self.nonlinearity)}".upper()


class LSTM(
    _BuiltIn, input_size=REQUIRED, hidden_size=REQUIRED, num_layers=1, bias=True, batch_first=False, dropout=0.0,
    bidirectional=False, proj_size=0, device=None, dtype=None,
):  # fmt: skip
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


class GRU(
    _BuiltIn, input_size=REQUIRED, hidden_size=REQUIRED, num_layers=1, bias=True, batch_first=False, dropout=0.0,
    bidirectional=False, device=None, dtype=None,
):  # fmt: skip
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
    _keyword_only = GRUCell._keyword_only
    mode = "GRU"
