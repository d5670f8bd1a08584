"""A graph regrouped by step, layer and direction, and the numbers of backpropagation through time.

`Timeline` finds the steps, and pictures are drawn from it. `Unrolled` is what users ask for numbers.
"""

from minigrad.unroll.unrolled import Unrolled, unroll

__all__ = ["Unrolled", "unroll"]
