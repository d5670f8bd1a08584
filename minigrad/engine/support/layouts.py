"""Tensors that share memory, as a saved file describes them: one flat storage, and each tensor's place in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine.op import Array
from minigrad.engine.recording import TensorBase
from minigrad.engine.support import views
from minigrad.engine.support.storage import Storage


class Layout(NamedTuple):
    """Element [i, j] is storage[offset + i * strides[0] + j * strides[1]]."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def end(self) -> int:
        """The position after its last element."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + 1


class Place(NamedTuple):
    storage: Array
    layout: Layout


def window(storage: Array, layout: Layout) -> Array:
    """The elements that the layout picks, not copied."""
    offset, shape, strides = layout
    has_negative = min((offset, *shape, *strides)) < 0
    is_empty = 0 in shape
    if has_negative or (not is_empty and layout.end > storage.size):
        raise ValueError(f"a tensor of shape {shape} claims more data than the file holds")
    strides_in_bytes = [step * storage.itemsize for step in strides]
    return np.lib.stride_tricks.as_strided(storage[offset:], shape, strides_in_bytes)


def place_alone(tensor: TensorBase) -> Place:
    """A storage of its own, so that a slice is saved without the rest of its base."""
    array = np.asarray(tensor._read(), order="C")
    strides = tuple(step // array.itemsize for step in array.strides)
    return Place(array.reshape(-1), Layout(0, array.shape, strides))


def shared_places(tensors: Iterable[TensorBase]) -> dict[int, Place]:
    """The places of those tensors that share memory with another of them, by their ids."""
    groups: dict[int, dict[int, TensorBase]] = defaultdict(dict)
    for tensor in tensors:
        if tensor._view is not None:
            groups[id(tensor._view.storage)][id(tensor)] = tensor
    places = {}
    for group in groups.values():
        if len(group) > 1:
            places.update(_places_in_one_storage(list(group.values())))
    return places


def _places_in_one_storage(tensors: list[TensorBase]) -> dict[int, Place]:
    for tensor in tensors:
        tensor._read()  # which may bring the storage up to date
    storage = tensors[0]._view.storage.array.ravel(order="K")
    places = {}
    for tensor in tensors:
        array = tensor._read()
        if np.may_share_memory(array, storage) and min(array.strides, default=0) >= 0:
            offset = (array.ctypes.data - storage.ctypes.data) // array.itemsize
            strides = tuple(step // array.itemsize for step in array.strides)
            places[id(tensor)] = Place(storage, Layout(offset, array.shape, strides))
    return places


def share(storage: Array, members: Sequence[tuple[TensorBase, Layout]]) -> None:
    """Make the tensors views of one storage, so that a write to one shows in the others."""
    first, first_layout = members[0]
    if all(layout == first_layout for _, layout in members):  # tied weights
        for tensor, _ in members[1:]:
            views.share_memory(tensor, first)
        return
    shared = Storage(storage)
    step: Any = window  # it stands where a view's op does. No gradient passes through it, since these are leaves
    for tensor, layout in members:
        tensor._array = window(storage, layout)
        tensor._view = views.View(shared, (step, layout, None))
