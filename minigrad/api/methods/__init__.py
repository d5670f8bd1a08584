"""The methods of `Tensor`, one file for each topic. `Tensor` inherits from every class here.

A method says `self: Tensor`, because it may call the methods of any other topic. mypy objects to that annotation in a
base class ("misc"), and to returning an op's result, which has no static type ("no-any-return"). Each file turns
those two checks off.
"""

from minigrad.api.methods.arithmetic import Arithmetic
from minigrad.api.methods.attributes import Attributes
from minigrad.api.methods.comparisons import Comparisons
from minigrad.api.methods.conversions import Conversions
from minigrad.api.methods.elementwise import Elementwise
from minigrad.api.methods.gradients import Gradients
from minigrad.api.methods.in_place import InPlace
from minigrad.api.methods.parts import Parts
from minigrad.api.methods.products import Products
from minigrad.api.methods.reductions import Reductions
from minigrad.api.methods.sampling import Sampling
from minigrad.api.methods.shapes import Shapes
from minigrad.api.methods.sorting import Sorting
from minigrad.api.methods.values import Values


class Methods(
    Attributes,
    Values,
    Gradients,
    Arithmetic,
    Products,
    Comparisons,
    Elementwise,
    Reductions,
    Sorting,
    Shapes,
    Parts,
    Sampling,
    InPlace,
    Conversions,
):
    """All the topics together."""

    __slots__ = ()
