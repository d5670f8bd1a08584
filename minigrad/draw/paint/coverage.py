"""The room that is taken by what has been painted so far."""

import numpy as np

from minigrad.draw.layout.shapes import Curve, Point
from minigrad.engine import Array


class Coverage:
    """Rectangles, and their bounding box. A page has a million, so they are measured together, when someone asks."""

    def __init__(self) -> None:
        self._rectangles = np.empty((0, 4))
        # Those that are not measured yet: two opposite corners, and the width and height to add.
        self._starts: list[Point] = []
        self._ends: list[Point] = []
        self._extras: list[Point] = []

    def add(self, centre: Point, width: float = 0, height: float = 0) -> None:
        self._starts.append(centre)
        self._ends.append(centre)
        self._extras.append(complex(width, height))

    def add_curve(self, curve: Curve, width: float) -> None:
        """A rectangle around each piece of the curve."""
        ends = curve[3::3]
        self._starts += curve[:-1:3]
        self._ends += ends
        self._extras += [complex(width, width)] * len(ends)

    def rectangles(self) -> Array:
        """A row for each: the x and y of its centre, its width and its height."""
        if self._starts:
            starts, ends = np.array(self._starts, complex), np.array(self._ends, complex)
            extras = np.array(self._extras, complex)
            centres = (starts + ends) / 2
            widths = abs(ends.real - starts.real) + extras.real
            heights = abs(ends.imag - starts.imag) + extras.imag
            added = np.column_stack([centres.real, centres.imag, widths, heights])
            self._rectangles = np.concatenate([self._rectangles, added])
            self._starts, self._ends, self._extras = [], [], []
        return self._rectangles

    def corners(self) -> tuple[Point, Point]:
        """The lower left and the upper right corner of the bounding box."""
        xs, ys, widths, heights = self.rectangles().T
        lower_left = complex(np.min(xs - widths / 2), np.min(ys - heights / 2))
        upper_right = complex(np.max(xs + widths / 2), np.max(ys + heights / 2))
        return lower_left, upper_right
