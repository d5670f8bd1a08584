"""What cells and recurrent layers share: they check sizes and states, and label their input."""

from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, leaf, require_same_dtype, require_tensor
from minigrad.engine import Shape, current_scope, shape_error

# One size if the state is one tensor. For a tuple of tensors, a tuple with a size or a shape for each.
StateSize: TypeAlias = int | tuple[Any, ...]


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        is_integer = hasattr(size, "__index__") and not isinstance(size, bool)
        if not is_integer or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")


def name_input(x: Tensor) -> Tensor:
    """Label the input's graph node "x", unless it has a name. The caller's tensor keeps its own `.name`."""
    scope = current_scope()
    if scope.grad_enabled or scope.records_all:
        node = x._current_node()
        node.role = node.role or "input"
    return x


def zero_state(size: StateSize, leading: Shape, dtype: Any) -> Any:
    """A state of zeros. The shape of each of its tensors starts with `leading`."""
    if not isinstance(size, tuple):
        return leaf(np.zeros((*leading, size), dtype))
    parts = []
    for part_size in size:
        shape = _shape_of_part(part_size, leading)
        parts.append(leaf(np.zeros(shape, dtype)))
    return tuple(parts)


def checked_state(owner: str, state: Any, size: StateSize, leading: Shape, axes: str, input: Tensor) -> Any:
    """The given state, or zeros for None. Its shape must be exact: a state never broadcasts.

    An error names the module, `owner`, and describes the expected shape by `axes`.
    """
    if state is None:
        return zero_state(size, leading, input.dtype)

    is_sequence = isinstance(state, (tuple, list))
    if isinstance(size, tuple):
        if not is_sequence or len(state) != len(size):
            raise TypeError(f"{owner}: the state must be {_describe_tuple(len(size))}, or None for zeros.")
        state = tuple(state)
        parts = state
        sizes = size
    elif is_sequence:
        raise TypeError(f"{owner}: the state is one tensor, h, and not a tuple. Only an LSTM has a pair (h, c).")
    else:
        parts = (state,)
        sizes = (size,)

    for position, part in enumerate(parts):
        shape = _shape_of_part(sizes[position], leading)
        if require_tensor(part).shape != shape:
            label = _label_of_part(position, len(parts))
            raise shape_error(owner, f"{label} has shape {part.shape}, expected {shape} = {axes}")
        require_same_dtype(owner, part, input)
    return state


def _shape_of_part(size: Any, leading: Shape) -> Shape:
    if isinstance(size, (tuple, list)):
        return (*leading, *size)
    return (*leading, size)


def _label_of_part(position: int, count: int) -> str:
    if count > 2:
        return f"state {position}"
    return "h_0" if position == 0 else "c_0"


def _describe_tuple(count: int) -> str:
    if count == 2:
        return "a pair (h, c), such as (h, mg.zeros_like(h))"
    return f"a tuple of {count} tensors"
