"""The tensors on the page. A long page has millions of numbers, so they are stored as bytes, and not as decimals."""

import base64
import math
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np

from minigrad.draw.boxes.numbers import has_nan_or_inf
from minigrad.engine import Array
from minigrad.timeline.model import magnitude

_MOST_BYTES_COMPARED = 1024


class Tensors:
    """`entries` is what tensors.js reads. Ops pass many tensors on unchanged, so equal small ones share an entry."""

    def __init__(self, op_count: int) -> None:
        self.entries: list[tuple[Any, ...]] = []
        self.magnitudes: list[float] = []  # of each entry
        self._most_rows, self._most_columns = _table_size(op_count)
        self._numbers: dict[Hashable, int] = {}

    def add(self, value: Any) -> int | None:
        """Returns the number of its entry."""
        if value is None or isinstance(value, dict):
            return None
        array = np.asarray(value)
        number = len(self.entries)
        if array.nbytes <= _MOST_BYTES_COMPARED:
            number = self._numbers.setdefault((array.shape, array.dtype, array.tobytes()), number)
        if number == len(self.entries):
            self.magnitudes.append(magnitude(array))
            self.entries.append(self._entry(array, abs(self.magnitudes[number])))
        return number

    def _entry(self, array: Array, length: float) -> tuple[Any, ...]:
        """A summary of the whole, and the first rows and columns, with the leading axes flattened into rows."""
        row_length = array.shape[-1] if array.ndim else 1
        table = array.reshape(math.prod(array.shape[:-1]), row_length)
        corner = table[: self._most_rows, : self._most_columns]
        corner = corner.astype("<f4" if array.dtype == np.float32 else "<f8")

        least, most = (array.item(array.argmin()), array.item(array.argmax())) if array.size else (0, 0)
        numbers = struct.pack("<3d", length, least, most) + corner.tobytes()
        entry = array.shape, *corner.shape, base64.b64encode(numbers).decode()
        if math.isfinite(length) or not has_nan_or_inf(array):
            return entry
        return *entry, np.argwhere(~np.isfinite(array))[0].tolist()


def _table_size(op_count: int) -> tuple[int, int]:
    """The most rows and columns to show of a tensor. A longer page shows fewer, so that its file stays small."""
    if op_count <= 150:
        return 8, 32
    if op_count <= 2000:
        return 4, 16
    return 1, 16
