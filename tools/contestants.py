"""The same networks in each library, for the benchmark. A contestant runs forward and backward, and gives gradients."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import numpy as np
import torch

import minigrad as mg

Array: TypeAlias = Any  # a tensor or an array of any of the four libraries, which share no base class
State: TypeAlias = tuple[Array, ...]
Step: TypeAlias = Callable[[State, Array], State]
Run: TypeAlias = Callable[[], Sequence[Array]]


class Torchlike:
    """minigrad and PyTorch spell everything alike."""

    def __init__(self, library: ModuleType) -> None:
        self.cat = library.cat
        self.sigmoid = library.sigmoid
        self.tanh = library.tanh
        self.chunk = library.chunk


class Numpylike:
    def __init__(self, library: ModuleType, sigmoid: Callable[[Array], Array]) -> None:
        self.cat = library.concatenate
        self.sigmoid = sigmoid
        self.tanh = library.tanh
        self.chunk = library.split


Spelling: TypeAlias = Torchlike | Numpylike

# Each of these joins PyTorch's weights once, and returns the step: (state, x) -> state, whose first part is the output.


def rnn(L: Spelling, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Step:
    w = L.cat([w_ih, w_hh], 1).T
    b = b_ih + b_hh

    def step(state: State, x: Array) -> State:
        (h,) = state
        h = L.tanh(L.cat([x, h], 1) @ w + b)
        return (h,)

    return step


def lstm(L: Spelling, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Step:
    w = L.cat([w_ih, w_hh], 1).T
    b = b_ih + b_hh

    def step(state: State, x: Array) -> State:
        h, c = state
        i, f, g, o = L.chunk(L.cat([x, h], 1) @ w + b, 4, 1)
        c = L.sigmoid(f) * c + L.sigmoid(i) * L.tanh(g)
        h = L.sigmoid(o) * L.tanh(c)
        return h, c

    return step


def gru(L: Spelling, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Step:
    w_x = w_ih.T
    w_h = w_hh.T

    def step(state: State, x: Array) -> State:
        (h,) = state
        x_r, x_z, x_g = L.chunk(x @ w_x + b_ih, 3, 1)
        h_r, h_z, h_g = L.chunk(h @ w_h + b_hh, 3, 1)
        z = L.sigmoid(x_z + h_z)
        r = L.sigmoid(x_r + h_r)
        g = L.tanh(x_g + r * h_g)
        return (z * h + (1 - z) * g,)

    return step


def peephole(L: Spelling, w: Array, b: Array, p_i: Array, p_f: Array, p_o: Array) -> Step:
    def step(state: State, x: Array) -> State:
        h, c = state
        i, f, g, o = L.chunk(L.cat([x, h], 1) @ w + b, 4, 1)
        f = L.sigmoid(f + p_f * c)
        i = L.sigmoid(i + p_i * c)
        c = f * c + i * L.tanh(g)
        o = L.sigmoid(o + p_o * c)
        return o * L.tanh(c), c

    return step


def mgu(L: Spelling, w_f: Array, b_f: Array, w_g: Array, b_g: Array) -> Step:
    def step(state: State, x: Array) -> State:
        (h,) = state
        f = L.sigmoid(L.cat([x, h], 1) @ w_f + b_f)
        g = L.tanh(L.cat([x, f * h], 1) @ w_g + b_g)
        return ((1 - f) * h + f * g,)

    return step


CELLS: dict[str, Callable[..., Step]] = {
    "LSTM": lstm,
    "GRU": gru,
    "RNN": rnn,
    "peephole LSTM": peephole,
    "minimal gated unit": mgu,
}


class Problem:
    """float32, one layer, and a loss that is the sum of the outputs."""

    def __init__(self, cell: str, batch: int, steps: int, inputs: int, hidden: int) -> None:
        self.cell = cell
        self.sizes = (inputs, hidden)
        random = np.random.default_rng(0)
        self.weights = []
        for shape in _weight_shapes(cell, inputs, hidden):
            weight = random.uniform(-1, 1, shape).astype(np.float32)
            self.weights.append(weight / hidden**0.5)
        self.x = random.standard_normal((steps, batch, inputs), np.float32)
        zeros = np.zeros((batch, hidden), np.float32)
        self.state = (zeros, zeros) if "LSTM" in cell else (zeros,)


def _weight_shapes(cell: str, inputs: int, hidden: int) -> list[tuple[int, ...]]:
    """In the order of the cell's arguments."""
    if cell == "peephole LSTM":
        return [(inputs + hidden, 4 * hidden), (4 * hidden,), (hidden,), (hidden,), (hidden,)]
    if cell == "minimal gated unit":
        return [(inputs + hidden, hidden), (hidden,), (inputs + hidden, hidden), (hidden,)]
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[cell]
    rows = gates * hidden
    return [(rows, inputs), (rows, hidden), (rows,), (rows,)]


def _differentiated(weights: Sequence[Array], loss_of: Callable[[], Array]) -> Run:
    def run() -> Sequence[Array]:
        for weight in weights:
            weight.grad = None
        loss_of().backward()
        return [weight.grad for weight in weights]

    return run


def built_in(library: ModuleType, problem: Problem) -> Run:
    layer_class = getattr(library.nn, problem.cell)
    layer = layer_class(*problem.sizes)
    weights = [library.tensor(weight) for weight in problem.weights]
    layer.load_state_dict(dict(zip(layer.state_dict(), weights, strict=True)))
    x = library.tensor(problem.x)

    def loss_of() -> Array:
        output, _ = layer(x)
        return output.sum()

    return _differentiated(list(layer.parameters()), loss_of)


def _tensors(library: ModuleType, problem: Problem) -> tuple[list[Array], State, Array]:
    weights = [library.tensor(weight, requires_grad=True) for weight in problem.weights]
    state = tuple(library.tensor(part) for part in problem.state)
    return weights, state, library.tensor(problem.x)


def loop(library: ModuleType, problem: Problem) -> Run:
    weights, first, xs = _tensors(library, problem)

    def loss_of() -> Array:
        step = CELLS[problem.cell](Torchlike(library), *weights)
        state = first
        outputs = []
        for x in xs:
            state = step(state, x)
            outputs.append(state[0])
        return library.stack(outputs).sum()

    return _differentiated(weights, loss_of)


def _scanned(step: Step) -> Callable[[State, Array], tuple[State, Array]]:
    """The step as `scan` needs it: it gives the state, and the output."""

    def with_output(state: State, x: Array) -> tuple[State, Array]:
        state = step(state, x)
        return state, state[0]

    return with_output


def own_cell(problem: Problem) -> Run:
    weights, first, xs = _tensors(mg, problem)

    def loss_of() -> Array:
        step = CELLS[problem.cell](Torchlike(mg), *weights)
        _, outputs = mg.scan(_scanned(step), first, xs)
        return outputs.sum()

    return _differentiated(weights, loss_of)


def on_backend(name: str, contestant: Run) -> Run:
    def run() -> Sequence[Array]:
        with mg.scan_backend(name):
            grads = contestant()
        if mg.last_scan().backend != name:
            raise SystemExit(f"the {name} back end did not run: {mg.last_scan().reason}")
        return grads

    return run


def jax_scan(problem: Problem) -> Run:
    def loss_of(weights: Sequence[Array], state: State, xs: Array) -> Array:
        step = CELLS[problem.cell](Numpylike(jnp, jax.nn.sigmoid), *weights)
        _, outputs = jax.lax.scan(_scanned(step), state, xs)
        return outputs.sum()

    gradient = jax.jit(jax.grad(loss_of))
    arguments = jax.device_put((problem.weights, problem.state, problem.x))
    return lambda: jax.block_until_ready(gradient(*arguments))


def hips_autograd(problem: Problem) -> Run:
    def sigmoid(x: Array) -> Array:
        return 0.5 * anp.tanh(0.5 * x) + 0.5

    def loss_of(weights: Sequence[Array]) -> Array:
        step = CELLS[problem.cell](Numpylike(anp, sigmoid), *weights)
        state = problem.state
        loss = 0
        for x in problem.x:
            state = step(state, x)
            loss = loss + anp.sum(state[0])
        return loss

    return lambda: autograd.grad(loss_of)(problem.weights)


def _ours(problem: Problem) -> Run:
    if hasattr(mg.nn, problem.cell):
        return built_in(mg, problem)
    return own_cell(problem)


CONTESTANTS: dict[str, Callable[[Problem], Run]] = {
    "C": lambda problem: on_backend("c", _ours(problem)),
    "NumPy": lambda problem: on_backend("numpy", _ours(problem)),
    "eager": lambda problem: loop(mg, problem),
    "PyTorch": lambda problem: built_in(torch, problem),
    "PyTorch loop": lambda problem: loop(torch, problem),
    "JAX": jax_scan,
    "autograd": hips_autograd,
}
