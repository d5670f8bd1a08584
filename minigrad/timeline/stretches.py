"""Positions of elements, held as whole rows. One step's scores are millions of elements, but only a few rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine import Array


@dataclass(eq=False, slots=True)
class Stretches:
    """`length` consecutive positions from each of the `starts`. NumPy takes it as the array of all those positions."""

    starts: Array
    length: int

    def __len__(self) -> int:
        return len(self.starts) * self.length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        positions = np.add.outer(self.starts, np.arange(self.length))
        return np.asarray(positions.reshape(-1), dtype)

    def __getitem__(self, chosen: "Stretches") -> "Stretches":
        """Some of these positions, by their places in the list."""
        if chosen.are_rows(self.length):
            return Stretches(self.starts[chosen.starts // self.length], self.length)
        stretch, offset = np.divmod(np.asarray(chosen), self.length)
        return Stretches(self.starts[stretch] + offset, 1)

    def are_rows(self, length: int) -> bool:
        """Whether each stretch is one row of a matrix whose rows have this length."""
        return self.length == length and not (self.starts % length).any()

    def are_all_of(self, count: int) -> bool:
        """Whether these are all of `count` elements, in their order."""
        return len(self) == count and bool((self.starts[1:] > self.starts[:-1]).all()) and self.are_rows(self.length)

    def of(self, flat: Array) -> Array:
        """The elements at these positions. It copies nothing if they follow one another."""
        if len(self.starts) and (self.starts[1:] - self.starts[:-1] == self.length).all():
            first = self.starts[0]
            return flat[first : first + len(self)]
        return flat.take(np.asarray(self))


def are_distinct(parts: list[Stretches]) -> bool:
    """Whether no position occurs twice."""
    starts = np.concatenate([part.starts for part in parts])
    stops = np.concatenate([part.starts + part.length for part in parts])
    return bool((np.sort(stops)[:-1] <= np.sort(starts)[1:]).all())
