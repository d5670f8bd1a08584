"""Cells: one time step as a module, `cell(x, state) -> state`.

Each cell's `_equations` takes the weights and returns the step, which the layers in rnn.py run too. The steps are
written in primitives, so none has a hand-written gradient.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from minigrad.api import Device, Tensor, concat, require_same_dtype, require_tensor, sigmoid, tanh
from minigrad.engine import shape_error
from minigrad.nn.layers import reset_uniformly
from minigrad.nn.module import Parameter
from minigrad.nn.states import StateSize, check_sizes, checked_state, name_input
from minigrad.nn.step_cache import CachesSteps, CellStep
from minigrad.nn.weights import Weights, add_weights

Pair: TypeAlias = tuple[Tensor, Tensor]
Nonlinearity: TypeAlias = str | Callable[[Tensor], Tensor]


class _Cell(CachesSteps):
    """What the three cells share: they make their parameters, and check the input and the state."""

    _role = "cell"
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None = None
    bias_hh: Parameter | None = None
    _gates: int  # how many blocks of hidden_size rows each weight has
    _equations: Callable[..., CellStep]  # (weights, *settings) -> step

    def __init__(self, input_size: int, hidden_size: int, bias: bool, device: Device, dtype: Any) -> None:
        check_sizes(input_size=input_size, hidden_size=hidden_size)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        self.state_size: StateSize = hidden_size
        rows = self._gates * hidden_size
        add_weights(self, "", rows, input_size, hidden_size, bias, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the cell's weights and biases anew, uniform in ±1/√hidden_size."""
        reset_uniformly(self.parameters(), self.hidden_size)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """One time step: the next state, from x (batch, input_size) and the state `hx`, which defaults to zeros.

        A state is h (batch, hidden_size), or an LSTM's pair (h, c). The batch axis may be left out.
        """
        name = type(self).__name__
        if require_tensor(input).ndim not in (1, 2) or input.shape[-1] != self.input_size:
            expected = f"one step: (batch, input_size = {self.input_size})"
            raise shape_error(name, f"the input has shape {input.shape}, expected {expected}")
        require_same_dtype(name, input, self.weight_ih)
        batch = input.shape[:-1]
        state = checked_state(name, hx, self.state_size, batch, "(batch, hidden).", input)

        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        step = self._cached_step(self._equations, weights, self._settings())
        return step(name_input(input), state)

    def _settings(self) -> tuple[Any, ...]:
        """The arguments of `_equations` after the weights."""
        return ()

    def extra_repr(self) -> str:
        """The cell's sizes, for `repr`."""
        sizes = f"{self.input_size}, {self.hidden_size}"
        return sizes if self.bias else f"{sizes}, bias=False"


class RNNCell(_Cell):
    """One step of an Elman RNN: `h = cell(x, h)`.

        h′ = tanh(W·[x; h] + b)

    x is (batch, input_size), and h is (batch, hidden_size) and defaults to zeros. W is [weight_ih, weight_hh], and b is
    bias_ih + bias_hh. `nonlinearity` is "tanh", "relu" or any function of a tensor.

    >>> nn.RNNCell(3, 4)(mg.randn(2, 3)).shape
    (2, 4)
    """

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Nonlinearity = "tanh",
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        activation(nonlinearity)  # raises if it is unknown
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    @staticmethod
    def _equations(weights: Weights, activation: Callable[[Tensor], Tensor]) -> CellStep:
        weighted_sum = joined(weights)

        def step(x: Tensor, h: Tensor) -> Tensor:
            return activation(weighted_sum(concat([x, h], dim=-1))).named("h")

        return step

    def _settings(self) -> tuple[Any, ...]:
        return (activation(self.nonlinearity),)


class LSTMCell(_Cell):
    """One step of a long short-term memory: `h, c = cell(x, (h, c))`.

        i  = σ(W_i·[x; h] + b_i)       input gate
        f  = σ(W_f·[x; h] + b_f)       forget gate
        g  = tanh(W_g·[x; h] + b_g)    candidate
        o  = σ(W_o·[x; h] + b_o)       output gate
        c′ = f ⊙ c + i ⊙ g             cell state
        h′ = o ⊙ tanh(c′)              hidden state

    x is (batch, input_size); h and c are (batch, hidden_size) and default to zeros. The four W are stacked, in this
    order, in [weight_ih, weight_hh], and the four b in bias_ih + bias_hh.

    >>> h, c = nn.LSTMCell(3, 4)(mg.randn(2, 3))
    >>> h.shape
    (2, 4)
    """

    _gates = 4

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.state_size = (hidden_size, hidden_size)

    @staticmethod
    def _equations(weights: Weights) -> CellStep:
        weighted_sum = joined(weights)
        project = projection(weights)

        def step(x: Tensor, state: Pair) -> Pair:
            h, c = state
            i, f, g, o = weighted_sum(concat([x, h], dim=-1)).chunk(4, dim=-1)
            i = sigmoid(i).named("i")
            f = sigmoid(f).named("f")
            o = sigmoid(o).named("o")
            g = tanh(g).named("g")
            c = (f * c + i * g).named("c")
            h = project(o * tanh(c)).named("h")
            return h, c

        return step


class GRUCell(_Cell):
    """One step of a gated recurrent unit: `h = cell(x, h)`.

        r  = σ(W_r·[x; h] + b_r)                    reset gate
        z  = σ(W_z·[x; h] + b_z)                    update gate
        g  = tanh(W_x·x + b_x + r ⊙ (W_h·h + b_h))  candidate
        h′ = z ⊙ h + (1 − z) ⊙ g                    hidden state

    That candidate is PyTorch's. `reset_after=False` gives the textbook's, g = tanh(W_g·[x; r ⊙ h] + b_g).
    x is (batch, input_size), and h is (batch, hidden_size) and defaults to zeros. The weights' rows are stacked in the
    order r, z, g.

    >>> nn.GRUCell(3, 4, reset_after=False)(mg.randn(2, 3)).shape
    (2, 4)
    """

    _gates = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: Any = None,
        *,
        reset_after: bool = True,
    ) -> None:
        self.reset_after = reset_after
        super().__init__(input_size, hidden_size, bias, device, dtype)

    @staticmethod
    def _equations(weights: Weights, reset_after: bool) -> CellStep:
        size = weights.weight_hh.shape[1]
        gate_sum = joined(weights.rows(slice(2 * size)), "_rz")
        candidate = weights.rows(slice(2 * size, None))
        if reset_after:
            from_x = affine(candidate.weight_ih, candidate.bias_ih, "_x")
            from_h = affine(candidate.weight_hh, candidate.bias_hh, "_h")
        else:
            candidate_sum = joined(candidate, "_g")

        def step(x: Tensor, h: Tensor) -> Tensor:
            r, z = gate_sum(concat([x, h], dim=-1)).chunk(2, dim=-1)
            r = sigmoid(r).named("r")
            z = sigmoid(z).named("z")
            if reset_after:
                g = tanh(from_x(x) + r * from_h(h)).named("g")
            else:
                g = tanh(candidate_sum(concat([x, r * h], dim=-1))).named("g")
            return (z * h + (1 - z) * g).named("h")

        return step

    def _settings(self) -> tuple[Any, ...]:
        return (self.reset_after,)


# The weighted sum W·[x; h] + b of the equations, made from parameters in PyTorch's layout


def joined(weights: Weights, suffix: str = "") -> Callable[[Tensor], Tensor]:
    """[x; h] ↦ W·[x; h] + b, with W = [weight_ih, weight_hh] and b = bias_ih + bias_hh."""
    weight = concat([weights.weight_ih, weights.weight_hh], dim=1)
    if weights.bias_ih is None or weights.bias_hh is None:
        return affine(weight, None, suffix)
    return affine(weight, weights.bias_ih + weights.bias_hh, suffix)


def affine(weight: Tensor, bias: Tensor | None, suffix: str) -> Callable[[Tensor], Tensor]:
    """v ↦ W·v + b, for each row v of a batch. Pictures show W and b with the suffix."""
    w = weight.T.named(f"W{suffix}")
    if bias is None:
        return lambda v: v @ w
    b = bias.named(f"b{suffix}")
    return lambda v: v @ w + b


def projection(weights: Weights) -> Callable[[Tensor], Tensor]:
    """h ↦ W_r·h for an LSTM with `proj_size`, and otherwise h ↦ h."""
    if weights.weight_hr is None:
        return lambda h: h
    return affine(weights.weight_hr, None, "_r")


def activation(nonlinearity: Nonlinearity) -> Callable[[Tensor], Tensor]:
    """The function that an RNN's `nonlinearity` stands for."""
    if callable(nonlinearity):
        return nonlinearity
    if nonlinearity == "tanh":
        return Tensor.tanh
    if nonlinearity == "relu":
        return Tensor.relu
    raise ValueError(f"nonlinearity must be 'tanh', 'relu' or a function, not {nonlinearity!r}")
