"""The size of a gradient as a colour and a width."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad.draw.text import ALARM

# Each stop is darker than the one before, so the order survives a greyscale print.
_STOPS = [(253, 219, 126), (253, 165, 76), (243, 100, 60), (214, 44, 62)]
_UNTOLD_COLOUR = "#d9b8bd"  # it is on no part of the scale
_UNTOLD_WIDTH = 2.5


class Scale:
    """A logarithmic scale from the smallest gradient in a picture to the largest, over at least a factor of ten.

    The user may fix its two `ends`. A gradient beyond an end looks like that end. A size of None is not told.
    """

    def __init__(self, sizes: Sequence[float], ends: tuple[float, float] | None = None) -> None:
        self.has_alarm = not all(map(math.isfinite, sizes))
        if ends:
            self.low, self.high = map(math.log10, ends)
        else:
            logs = [math.log10(abs(size)) for size in sizes if size and math.isfinite(size)]
            self.high = min(max(logs, default=0), 308)  # 1e309 overflows
            self.low = min([self.high - 1, *_without_low_outliers(logs)])

    def fraction(self, size: float) -> float:
        """Its position on the scale, from 0 to 1."""
        if not math.isfinite(size):
            return 1
        if size == 0:
            return 0
        length = self.high - self.low or 1
        position = (math.log10(abs(size)) - self.low) / length
        return min(max(position, 0), 1)

    def colour(self, size: float | None, paler: float = 0) -> str:
        """`paler` is the fraction of white to mix in."""
        if size is None:
            return _UNTOLD_COLOUR
        if not math.isfinite(size):
            return ALARM
        position = self.fraction(size) * (len(_STOPS) - 1)
        below = min(int(position), len(_STOPS) - 2)
        part = position - below
        (red, green, blue), (next_red, next_green, next_blue) = _STOPS[below : below + 2]
        red = _paled(red + part * (next_red - red), paler)
        green = _paled(green + part * (next_green - green), paler)
        blue = _paled(blue + part * (next_blue - blue), paler)
        return "#" + bytes([red, green, blue]).hex()

    def width(self, size: float | None) -> float:
        return _UNTOLD_WIDTH if size is None else 1.5 + 3.5 * self.fraction(size)

    def ticks(self) -> list[float]:
        """Three to five round sizes, for the legend."""
        top = math.floor(self.high)
        bottom = math.ceil(self.low)
        if top - bottom < 2:
            middle = (self.low + self.high) / 2
            sizes = [10.0**power for power in (self.low, middle, self.high)]
            return sorted({float(f"{size:.1g}") for size in sizes})
        stride = math.ceil((top - bottom) / 4)
        return sorted(10.0**power for power in range(top, bottom - 1, -stride))


def _paled(channel: float, paler: float) -> int:
    return round(channel + paler * (255 - channel))


def _without_low_outliers(logs: list[float]) -> list[float]:
    """Drop what lies below Tukey's outer fence: three interquartile ranges under the first quartile."""
    if not logs:
        return []
    first_quartile, third_quartile = np.percentile(logs, [25, 75])
    fence = first_quartile - 3 * max(third_quartile - first_quartile, 1)
    return [log for log in logs if log > fence]
