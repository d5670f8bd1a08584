"""Cells: one time step as a module, `cell(x, state) -> state`.

Each cell's `_equations` takes the weights and returns the step, which the layers in rnn.py run too. The steps are
written in primitives, so none has a hand-written gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from minigrad.api import Device, Tensor, concat, leaf, require_same_dtype, require_tensor, sigmoid, tanh, zeros
from minigrad.engine import Shape, current_scope, scoped, shape_error
from minigrad.nn.layers import reset_uniformly
from minigrad.nn.module import Module, Parameter
from minigrad.nn.settings import REQUIRED, Configured
from minigrad.scan.dispatch import as_one_node

Pair: TypeAlias = tuple[Tensor, Tensor]
CellStep: TypeAlias = Callable[[Tensor, Any], Any]
Nonlinearity: TypeAlias = str | Callable[[Tensor], Tensor]


class Weights(NamedTuple):
    """The gates' rows are stacked: i, f, g, o for an LSTM, and r, z, g for a GRU."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None  # an LSTM's projection

    def rows(self, rows: slice) -> "Weights":
        w_ih, w_hh, b_ih, b_hh, _ = self
        return Weights(w_ih[rows], w_hh[rows], *(None if b is None else b[rows] for b in (b_ih, b_hh)))


class KeepsSteps(Module):
    """Joins the weights once for a whole loop, not at every call: again only when one of them has changed."""

    _joined: dict[str, tuple[list[Any], CellStep]]  # updated in place: to scan, setting an attribute is a side effect

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module._joined = {}
        return module

    def _kept_step(self, row: str, equations: Callable[..., CellStep], weights: Weights, settings: Any) -> CellStep:
        scope, nodes = current_scope(), [w._current_node() for w in weights if w is not None]
        key = [*nodes, scope.grad_enabled, scope.float64, *settings]
        known, step = self._joined.get(row, (None, None))
        if step is None or known != key:
            with scoped(loop=None, step=None):
                step = equations(weights, *settings)
            is_trained = all(node.requires_grad for node in nodes)
            if (is_trained or not scope.grad_enabled) and not callable(vars(self).get("nonlinearity")):
                step = as_one_node(step)
            self._joined[row] = key, step
        return step

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joined": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _joined={})  # older pickles hold a list


class _Cell(Configured, KeepsSteps):
    _role = "cell"
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None = None
    bias_hh: Parameter | None = None
    state_size: int | tuple[int, ...]
    _equations: Callable[..., CellStep]  # (weights, *settings) -> step

    def _configure(self, settings: dict[str, Any]) -> None:
        device, dtype, size = settings.pop("device"), settings.pop("dtype"), settings["hidden_size"]
        check_sizes(input_size=settings["input_size"], hidden_size=size)
        super()._configure(settings | {"state_size": (size, size) if isinstance(self, LSTMCell) else size})
        add_weights(self, "", self._gates * size, self.input_size, size, self.bias, device, dtype)
        activation(settings.get("nonlinearity", "tanh"))  # checks it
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
        state = checked_state(name, hx, self.state_size, input.shape[:-1], "(batch, hidden).", input)
        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return self._kept_step("", self._equations, weights, self._settings())(name_input(input), state)

    def _settings(self) -> tuple[Any, ...]:
        """The arguments of `_equations` after the weights. A layer has the same attributes, and may be `self`."""
        return ()

    def extra_repr(self) -> str:
        """The cell's sizes, for `repr`."""
        return f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")


class RNNCell(
    _Cell, input_size=REQUIRED, hidden_size=REQUIRED, bias=True, nonlinearity="tanh", device=None, dtype=None
):
    """One step of an Elman RNN: `h = cell(x, h)`.

        h′ = tanh(W·[x; h] + b)

    x is (batch, input_size), and h is (batch, hidden_size) and defaults to zeros. W is [weight_ih, weight_hh], and b is
    bias_ih + bias_hh. `nonlinearity` is "tanh", "relu" or any function of a tensor.

    >>> nn.RNNCell(3, 4)(mg.randn(2, 3)).shape
    (2, 4)
    """

    _gates = 1

    @staticmethod
    def _equations(weights: Weights, activation: Callable[[Tensor], Tensor]) -> CellStep:
        weighted_sum = joined(weights)

        def step(x: Tensor, h: Tensor) -> Tensor:
            return activation(weighted_sum(concat([x, h], dim=-1))).named("h")

        return step

    def _settings(self) -> tuple[Any, ...]:
        return (activation(self.nonlinearity),)


class LSTMCell(_Cell, input_size=REQUIRED, hidden_size=REQUIRED, bias=True, device=None, dtype=None):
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

    @staticmethod
    def _equations(weights: Weights) -> CellStep:
        weighted_sum = joined(weights)
        project = affine(weights.weight_hr, None, "_r") if weights.weight_hr is not None else lambda h: h

        def step(x: Tensor, state: Pair) -> Pair:
            h, c = state
            i, f, g, o = weighted_sum(concat([x, h], dim=-1)).chunk(4, dim=-1)
            i, f, o = sigmoid(i).named("i"), sigmoid(f).named("f"), sigmoid(o).named("o")
            g = tanh(g).named("g")
            c = (f * c + i * g).named("c")
            h = project(o * tanh(c)).named("h")
            return h, c

        return step


class GRUCell(_Cell, input_size=REQUIRED, hidden_size=REQUIRED, bias=True, device=None, dtype=None):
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
    _keyword_only = {"reset_after": True}  # noqa: RUF012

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
            r, z = sigmoid(r).named("r"), sigmoid(z).named("z")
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
    w_ih, w_hh, b_ih, b_hh, _ = weights
    return affine(concat([w_ih, w_hh], dim=1), None if b_ih is None or b_hh is None else b_ih + b_hh, suffix)


def affine(weight: Tensor, bias: Tensor | None, suffix: str) -> Callable[[Tensor], Tensor]:
    """v ↦ W·v + b, for each row v of a batch."""
    w = weight.T.named(f"W{suffix}")
    if bias is None:
        return lambda v: v @ w
    b = bias.named(f"b{suffix}")
    return lambda v: v @ w + b


# Shared with the layers


def activation(nonlinearity: Nonlinearity) -> Callable[[Tensor], Tensor]:
    if callable(nonlinearity):
        return nonlinearity
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh', 'relu' or a function, not {nonlinearity!r}")
    return Tensor.tanh if nonlinearity == "tanh" else Tensor.relu


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if isinstance(size, bool) or not hasattr(size, "__index__") or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")


def add_weights(
    module: Module, suffix: str, rows: int, input_size: int, state_size: int, bias: bool, device: Device, dtype: Any
) -> None:
    shapes = [(rows, input_size), (rows, state_size), (rows,), (rows,)]
    for name, shape in zip(Weights._fields, shapes if bias else shapes[:2], strict=False):
        setattr(module, name + suffix, Parameter(zeros(shape, device=device, dtype=dtype)))


def name_input(x: Tensor) -> Tensor:
    """Label the input's graph node "x", unless it has a name. The caller's tensor keeps its own `.name`."""
    if current_scope().grad_enabled:
        node = x._current_node()
        node.role = node.role or "input"
    return x


def checked_state(name: str, state: Any, size: Any, leading: Shape, axes: str, like: Tensor) -> Any:
    """The given state, or zeros: a tensor for one size, a tuple for several. A state never broadcasts."""
    sizes = size if isinstance(size, tuple) else (size,)
    shapes = [(*leading, *n) if isinstance(n, tuple | list) else (*leading, n) for n in sizes]
    if state is None:
        parts = [leaf(np.zeros(shape, like.dtype)) for shape in shapes]
        return tuple(parts) if isinstance(size, tuple) else parts[0]
    if not isinstance(size, tuple) and isinstance(state, tuple | list):
        raise TypeError(f"{name}: the state is one tensor, h, and not a tuple. Only an LSTM has a pair (h, c).")
    if isinstance(size, tuple) and not (isinstance(state, tuple | list) and len(state) == len(size)):
        wanted = "a pair (h, c), such as (h, mg.zeros_like(h))" if len(size) == 2 else f"a tuple of {len(size)} tensors"
        raise TypeError(f"{name}: the state must be {wanted}, or None for zeros.")
    for position, (part, shape) in enumerate(zip(state if isinstance(size, tuple) else (state,), shapes, strict=True)):
        if require_tensor(part).shape != shape:
            label = ("h_0", "c_0")[position] if len(shapes) <= 2 else f"state {position}"
            raise shape_error(name, f"{label} has shape {part.shape}, expected {shape} = {axes}")
        require_same_dtype(name, part, like)
    return tuple(state) if isinstance(size, tuple) else state
