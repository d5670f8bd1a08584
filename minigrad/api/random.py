"""Sources of random numbers: the default one, and those that users make."""

import copy
import functools
from typing import Any

import numpy as np

from minigrad.api import dtypes
from minigrad.engine import Array, Node, current_scope, escape, history
from minigrad.engine.support.rehearsal import Protected


class Generator:
    """A stream of random numbers of its own, to pass as `generator=`. Until it is seeded, it runs as with seed 0."""

    _seed = 0
    _source: "Protected[np.random.Generator]" = Protected(copy.deepcopy)

    def __init__(self, device: dtypes.Device = "cpu") -> None:
        self.device = dtypes.device(device or "cpu")
        self._source = np.random.default_rng(0)

    def manual_seed(self, seed: int) -> "Generator":
        """Start this stream anew from the seed, and return it."""
        self._seed = int(seed) % 2**64
        generator(self).bit_generator.state = np.random.PCG64(self._seed).state
        return self

    def initial_seed(self) -> int:
        """The seed that this stream last started from."""
        escape("reads the seed")
        return self._seed


@functools.cache
def _default() -> Generator:
    """Made on first use: importing numpy.random takes a while."""
    default = Generator()
    # Bypass `Protected`: if the first use is in a rehearsal, an ordinary assignment would be undone.
    default._seed = np.random.default_rng().bit_generator.random_raw()
    vars(default)["_source"] = np.random.default_rng(default._seed)
    return default


def generator(given: Generator | None = None) -> "np.random.Generator":
    """The given stream, or the one that `manual_seed` seeds. A scan step that draws from it cannot be compiled."""
    escape("draws random numbers")
    return (given or _default())._source


def draw(sample: Any, dtype: dtypes.DType, given: Generator | None = None, *nodes: Node) -> Array:
    """Call `sample(stream)`. `nodes` must hold the node of every tensor that `sample` reads.

    The observer is told of the draw, so that a compiled scan can repeat it. That works only for the default stream.
    """
    source = generator(given) if given else _default()._source
    array = np.asarray(sample(source), dtype)
    observer = current_scope().observer
    if observer:
        observer.drew(array, functools.partial(sample, source), history(nodes))
    return array


def manual_seed(seed: int) -> Generator:
    """Make what follows repeatable, and return the default generator. The numbers differ from PyTorch's."""
    return _default().manual_seed(seed)


def initial_seed() -> int:
    """The seed that `manual_seed` last got, or the one that minigrad chose."""
    return _default().initial_seed()
