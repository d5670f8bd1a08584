"""The memory behind a tensor and its views. It is copy-on-write for the graph, and may be shared with NumPy.

NumPy does not report a write, so ops never run on memory that a user's array can reach. They run on a private copy.
Our writes go to both, and the part that an op reads is first compared with the shared memory.
"""

import weakref
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from minigrad.engine.op import Array, Op
from minigrad.engine.support.blocks import Block

# The ops that lead from a storage's array to a view, as a linked list: (the last op, its argument, the path before it).
Path: TypeAlias = "tuple[Op, Any, Path] | None"

_compared: ContextVar["Storage | None"] = ContextVar("compared", default=None)


def follow(path: Path, start: Any, since: Path = None) -> Any:
    """Apply a path's ops, or those after `since`, to an array or a tensor."""
    steps = []
    while path is not None and path is not since:
        op, argument, path = path
        steps.append((op, argument))
    for op, argument in reversed(steps):
        start = op(start, argument)
    return start


def positions_in(array: Array, path: Path, since: Path = None) -> Any:
    """For each element of a view, its flat position in the array."""
    return follow(path, np.arange(array.size).reshape(array.shape), since)


class Storage:
    __slots__ = ("_lent", "array", "frozen", "shared", "version")

    def __init__(self, array: Array, shared: Array | None = None) -> None:
        self.array = array
        self.version = 0
        self.frozen = True  # a graph or another tensor may hold the array
        self.shared = shared  # the same elements, in memory that the user's arrays can reach
        self._lent: weakref.ref[Array] | None = None  # the base of all arrays from `lend`, if it made `shared`

    def write(self, path: Path, key: Any, values: Any) -> None:
        shared = self._shared_for_writing()
        if shared is not None:
            _assign(shared, path, key, values)
        array = self.array.copy(order="K") if self.frozen else self.array
        _assign(array, path, key, values)
        self._changed_to(array, frozen=False)

    def replace(self, array: Array) -> None:
        """Take over an array of the same shape and type, in the same layout, so that views remain views."""
        shared = self._shared_for_writing()
        if shared is not None:
            shared[...] = array
        if array.strides != self.array.strides:
            values = array
            array = np.empty_like(self.array)
            array[...] = values
        self._changed_to(array, frozen=True)

    def _changed_to(self, array: Array, frozen: bool) -> None:
        self.array = array
        self.frozen = frozen
        self.version += 1

    # Sharing with NumPy

    def lend(self, path: Path) -> Any:
        """A view's shared memory, as an array for the user."""
        if self.shared is None:
            self.shared = self.array.copy(order="K")
            base = None
        elif self._lent is None:  # the memory was the user's from the start
            base = self.shared
        else:
            base = self._lent()
        if base is None:
            base = np.lib.stride_tricks.as_strided(self.shared)  # its views keep it alive, unlike a plain view's
            self._lent = weakref.ref(base)
        return follow(path, base[...])

    def take_in_edits(self, path: Path, key: Any = ...) -> None:
        """If NumPy changed these elements of a view, make that a write of our own."""
        shared = self.shared
        if shared is None or _compared.get() is self:
            return
        is_whole = path is None and key is ...
        is_returned = self._lent is not None and self._lent() is None
        window = follow(path, self.array)
        theirs = follow(path, shared)[key]
        if not _same_bits(window[key], theirs):
            if self.frozen or not _writes_through(window, self.array):
                self._changed_to(shared.copy(order="K"), frozen=False)
            else:
                window[key] = theirs
                self.version += 1
        if is_whole and is_returned:  # no array is left that could edit it
            self.shared = self._lent = None

    def already_compared(self) -> Block:
        """A block for an op that reads only a part, so that `data[i]` does not cost a comparison of all the data."""
        return Block(_compared, lambda _: self)

    def _shared_for_writing(self) -> Array | None:
        """A read-only array must stay as it is, so the first write ends the sharing."""
        if self.shared is not None and not self.shared.flags.writeable:
            self.take_in_edits(None)
            self.shared = None
        return self.shared


def _same_bits(a: Array, b: Array) -> bool:
    """Unlike ==, this finds NaN equal to itself, and 0.0 different from -0.0."""
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


def _writes_through(window: Array, array: Array) -> bool:
    """False if a reshape on the way to the window copied, or an expand repeats elements."""
    return window.flags.writeable and np.may_share_memory(window, array)


def _assign(array: Array, path: Path, key: Any, values: Any) -> None:
    window = follow(path, array)
    if _writes_through(window, array):
        window[key] = values
        return
    positions = positions_in(array, path)
    if np.unique(positions).size != positions.size:
        raise RuntimeError("cannot write to an expanded tensor, whose elements share memory: clone() it first")
    positions, values = np.broadcast_arrays(positions[key], values)
    array.flat[positions] = values
