"""The one source of random numbers."""

from __future__ import annotations

import functools

import numpy as np

from minigrad.engine.scope import escape


@functools.cache
def _generator() -> np.random.Generator:
    return np.random.default_rng()  # made on first use: importing numpy.random takes a while


def generator() -> np.random.Generator:
    escape("draws random numbers")
    return _generator()


def manual_seed(seed: int) -> None:
    """Make what follows repeatable. The numbers differ from PyTorch's for the same seed."""
    generator().bit_generator.state = np.random.PCG64(int(seed) % 2**64).state
