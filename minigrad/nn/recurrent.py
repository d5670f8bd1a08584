"""Recurrent layers: `scan` over a cell, for each layer and direction, and nothing more."""

import copy
import warnings
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, ClassVar, TypeAlias

import numpy as np

from minigrad.api import Tensor, concat, leaf, require_tensor, where
from minigrad.engine import Loop, ops, shape_error
from minigrad.nn import functional as F
from minigrad.nn.containers import ModuleList
from minigrad.nn.module import Module
from minigrad.nn.states import StateSize, check_sizes, checked_state, name_input, zero_state
from minigrad.nn.step_cache import CellStep
from minigrad.nn.utils.rnn import PackedSequence, checked_lengths, pad_packed_sequence, repacked
from minigrad.scan.dispatch import run
from minigrad.scan.loop import Pure, ScanStep, tree_map

Lengths: TypeAlias = Sequence[int] | Tensor | None


class RecurrentBase(Module):
    """Layers, directions and lengths around any cell."""

    _state_size: StateSize
    _step: Callable[..., ScanStep | Pure]  # (layer, direction, has_lengths, steps) -> step
    _default_settings: ClassVar[dict[str, Any]] = {  # `repr` leaves these out
        "num_layers": 1,
        "batch_first": False,
        "dropout": 0.0,
        "bidirectional": False,
    }

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int | None,
        num_layers: int,
        batch_first: bool,
        dropout: float,
        bidirectional: bool,
    ) -> None:
        check_sizes(num_layers=num_layers)
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability between 0 and 1, not {dropout!r}")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, so with num_layers=1 it does nothing", stacklevel=3)
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bidirectional

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def forward(
        self, input: Tensor | PackedSequence, hx: Any = None, *, lengths: Sequence[int] | Tensor | None = None
    ) -> tuple[Any, Any]:
        """Returns the top layer's output at every step, and every layer's last state.

        With `lengths`, each row stops at its own end: its later outputs are 0, and its last state is the one there.
        """
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx, lengths)
        self._check_input(input)
        if input.ndim == 2:
            return self._run_unbatched(input, hx, lengths)
        if self.batch_first:
            output, state = self._run(input.transpose(0, 1), hx, lengths)
            return output.transpose(0, 1), state
        return self._run(input, hx, lengths)

    def _run(self, xs: Tensor, hx: Any, lengths: Lengths) -> tuple[Tensor, Any]:
        """Run every layer and direction on xs, of shape (time, batch, features)."""
        steps, batch, _ = xs.shape
        if steps == 0:
            raise shape_error(type(self).__name__, "the input has no time steps")
        if hx is not None:
            hx = self._checked_state(hx, xs, (batch,))
        is_running = None
        if lengths is not None:
            is_running = _running_mask(lengths, steps, batch)
            xs = where(is_running, xs, 0)  # the padding may hold anything, even NaN

        last_states = []
        for layer in range(self.num_layers):
            if layer > 0:
                xs = F.dropout(xs, self.dropout, self.training)
            outputs = []
            for direction in range(self._directions):
                state, ys = self._scan(layer, direction, xs, hx, is_running)
                last_states.append(state)
                outputs.append(ys)
            xs = concat(outputs, dim=-1) if self.bidirectional else outputs[0]

        if is_running is not None:
            xs = where(is_running, xs, 0)
        return xs, tree_map(_stack, *last_states)

    def _scan(self, layer: int, direction: int, xs: Tensor, hx: Any, is_running: Tensor | None) -> tuple[Any, Any]:
        """Run one direction of one layer. Returns its last state and its outputs."""
        steps, batch, _ = xs.shape
        if hx is None:
            state = zero_state(self._state_size, (batch,), xs.dtype)
        else:
            row = layer * self._directions + direction
            state = tree_map(itemgetter(row), hx)
        has_lengths = is_running is not None
        step = self._step(layer, direction, has_lengths, steps)
        inputs = (xs, is_running) if has_lengths else xs
        is_reverse = direction == 1
        return run(step, state, inputs, Loop(layer, is_reverse))

    def _run_packed(self, input: PackedSequence, hx: Any, lengths: Lengths) -> tuple[PackedSequence, Any]:
        if lengths is not None:
            raise ValueError("a packed sequence knows its lengths: leave out lengths=")
        padded, lengths = pad_packed_sequence(input)
        self._check_input(padded)
        output, state = self._run(padded, hx, lengths)
        return repacked(output, input), state

    def _run_unbatched(self, input: Tensor, hx: Any, lengths: Lengths) -> tuple[Tensor, Any]:
        """Run one sequence as a batch of one."""
        state = self._checked_state(hx, input, ())
        state = tree_map(lambda part: part.unsqueeze(1), state)
        output, state = self._run(input.unsqueeze(1), state, lengths)
        output = output.squeeze(1)
        state = tree_map(lambda part: part.squeeze(1), state)
        return output, state

    def _check_input(self, input: Tensor) -> None:
        name = type(self).__name__
        if not require_tensor(input).is_floating_point():
            raise TypeError(f"{name} needs floats, not {input.dtype}: use nn.Embedding on tokens, or .float()")
        if input.ndim in (2, 3) and self.input_size in (None, input.shape[-1]):
            return
        axes = "batch, time" if self.batch_first else "time, batch"
        size = "features" if self.input_size is None else f"input_size = {self.input_size}"
        raise shape_error(name, f"the input has shape {input.shape}, expected ({axes}, {size}), or no batch axis")

    def _checked_state(self, hx: Any, input: Tensor, batch: tuple[int, ...]) -> Any:
        """The initial state of all layers and directions. `batch` is () if the input has no batch axis."""
        if not batch:
            axes = "(layers × directions, hidden): the input is 2-d."
        elif self.batch_first:
            axes = "(layers × directions, batch, hidden). batch_first does not apply to the state."
        else:
            axes = "(layers × directions, batch, hidden)."
        rows = self.num_layers * self._directions
        return checked_state(type(self).__name__, hx, self._state_size, (rows, *batch), axes, input)

    def extra_repr(self) -> str:
        """The sizes, and the settings that differ from their defaults, for `repr`."""
        shown = [str(size) for size in (self.input_size, self.hidden_size) if size]
        for name, default in self._default_settings.items():
            value = vars(self).get(name, default)
            if value != default:
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)


def _running_mask(lengths: Sequence[int] | Tensor, steps: int, batch: int) -> Tensor:
    """Of shape (time, batch, 1): True until a row of the batch has ended."""
    ends = checked_lengths(lengths, batch, steps, shortest=0)
    times = np.arange(steps)[:, None]
    mask = leaf((times < ends)[..., None])
    mask._current_node().role = "mask"
    return mask


def _stack(*rows: Tensor) -> Any:
    return ops.stack(0, *rows)


def step_of(cell: CellStep, has_lengths: bool) -> ScanStep:
    """Turn `cell(x, state) -> state` into the `step(state, x) -> (state, output)` that `scan` takes."""

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        state = cell(name_input(x), state)
        return state, _output_of(state)

    def masked_step(state: Any, inputs: tuple[Tensor, Tensor]) -> tuple[Any, Tensor]:
        """A row that has ended keeps its state. In reverse, a row keeps the initial state until its last item."""
        x, is_running = inputs

        def choose(new: Tensor, old: Tensor) -> Tensor:
            mask = is_running
            if new.ndim != 2:
                ones = [1] * (new.ndim - 1)
                mask = is_running.view(-1, *ones)
            chosen = where(mask, new, old)
            name = new._node and new._node.name
            return chosen.named(name) if name else chosen

        new_state = cell(name_input(x), state)
        state = tree_map(choose, new_state, state)
        return state, _output_of(state)

    return masked_step if has_lengths else step


def _output_of(state: Any) -> Tensor:
    if isinstance(state, (tuple, list)):
        return require_tensor(state[0])
    return require_tensor(state)


class Recurrent(RecurrentBase):
    """Your own cell, with the layers, directions, lengths and packing of the built-in layers.

    A cell is a module with `forward(x, state) -> state`. Its state is a tensor, or a tuple whose first item is the
    output. Its attribute `state_size` (a size, or a tuple of sizes) or else `hidden_size` says which. In the tuple, a
    matrix has a shape in place of a size: `(hidden, (rows, columns))`.

    `cell` is a class or function that makes one from `(input_size, hidden_size)`. It may also be a ready cell, which
    is copied for each further layer and direction.

    >>> output, h_n = nn.Recurrent(nn.GRUCell, 3, 4, num_layers=2, bidirectional=True)(mg.randn(5, 1, 3))
    >>> output.shape, h_n.shape
    ((5, 1, 8), (4, 1, 4))
    """

    def __init__(
        self,
        cell: Module | Callable[[int, int], Module],
        input_size: int | None = None,
        hidden_size: int | None = None,
        num_layers: int = 1,
        *,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, batch_first, dropout, bidirectional)
        if isinstance(cell, Module):  # noqa: SIM108
            cells = self._copy_cell(cell)
        else:
            cells = self._make_cells(cell)
        self.cells = ModuleList(cells)

    def _copy_cell(self, cell: Module) -> list[Module]:
        """The cell itself, and a copy for each further layer and direction."""
        self.input_size = self.input_size or getattr(cell, "input_size", None)
        self._take_sizes_from(cell)
        width = self._output_width()
        if self.num_layers > 1 and self.input_size not in (None, width):
            fix = f"pass its class, as in Recurrent({type(cell).__name__}, input_size, hidden_size, num_layers)"
            raise ValueError(f"upper layers get {width} features, but this cell takes {self.input_size}: {fix}")
        count = self.num_layers * self._directions
        copies = [copy.deepcopy(cell) for _ in range(count - 1)]
        return [cell, *copies]

    def _make_cells(self, make_cell: Callable[[int, int], Module]) -> list[Module]:
        """A new cell for each layer and direction."""
        input_size = self.input_size
        hidden_size = self.hidden_size
        if input_size is None or hidden_size is None:
            raise TypeError("Recurrent needs sizes to make its cells: Recurrent(MyCell, input_size, hidden_size)")
        cells = []
        for layer in range(self.num_layers):
            for _ in range(self._directions):
                cells.append(make_cell(input_size, hidden_size))
            if layer == 0:
                self._take_sizes_from(cells[0])
                input_size = self._output_width()
        return cells

    def _take_sizes_from(self, cell: Module) -> None:
        self.hidden_size = self.hidden_size or getattr(cell, "hidden_size", None)
        size: Any = getattr(cell, "state_size", self.hidden_size)
        if size is None:
            raise TypeError(f"give {type(cell).__name__} a state_size: a size, or a tuple of sizes such as (h, c)")
        self._state_size = tuple(size) if isinstance(size, Sequence) else size

    def _output_width(self) -> int:
        """How many features a layer passes to the next."""
        size = self._state_size
        output_size = size[0] if isinstance(size, tuple) else size
        if isinstance(output_size, Sequence):
            fix = "write state_size = (hidden, (rows, columns))"
            raise TypeError(f"the state's first part is the output, a vector: {fix}")
        return self._directions * output_size

    def _step(self, layer: int, direction: int, has_lengths: bool, steps: int) -> ScanStep:
        cell: Module = self.cells[layer * self._directions + direction]

        def step(x: Tensor, state: Any) -> Any:
            result = cell(x, state)
            if isinstance(result, Tensor) != isinstance(state, Tensor):
                fix = "For a state of two tensors, set self.state_size = (hidden_size, hidden_size) in the cell."
                raise TypeError(f"{type(cell).__name__} must return a state like the one it gets. {fix}")
            return result if isinstance(result, Tensor) else tuple(result)

        return step_of(step, has_lengths)
