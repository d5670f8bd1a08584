"""Three ways to get a tensor's array. They differ only if the tensor is written to, or watched by a tool."""

from typing import Any

from minigrad.engine.op import Array
from minigrad.engine.support.tools import escape


class TensorMemory:
    """The base class of `TensorBase`. It follows writes to the tensor, and to others that share its memory."""

    __slots__ = ("_array", "_origin", "_view")

    _array: Array
    _origin: Any  # of a constant: see origins.py
    _view: Any  # None unless its memory is shared or written to: see views.py

    def _latest(self) -> Array:
        """The array, for the engine itself."""
        view = self._view
        if view is None:
            return self._array
        storage = view.storage
        if storage.shared is not None:
            storage.take_in_edits(view.path)
        if view.version != storage.version:
            view.catch_up(self)
        return self._array

    def _read(self) -> Array:
        """The array, for use outside the graph."""
        escape("reads a tensor's value")
        return self._latest()

    def _freeze(self) -> Array:
        """The array, to keep: the next write will go to a copy."""
        view = self._view
        if view is not None:
            self._latest()
            view.storage.frozen = True
        return self._array

    def _catch_up(self) -> None:
        """Follow the writes to other tensors that share its memory."""
        view = self._view
        if view is not None and view.version != view.storage.version:
            view.catch_up(self)
