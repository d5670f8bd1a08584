"""A DataLoader's workers. Each has what a process of its own would give it: a copy of the data, and random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import generator, randint
from minigrad.api.random import _default, manual_seed
from minigrad.utils.copies import copies_of

_RUNNING: ContextVar["Worker | None"] = ContextVar("worker", default=None)


def get_worker_info() -> "Worker | None":
    """The worker that is making a batch, with its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return _RUNNING.get()


class Worker:
    """One worker. `parts` is its own copy of the loader's dataset, collate_fn and worker_init_fn."""

    def __init__(self, id: int, num_workers: int, seed: int, parts: tuple[Any, Any, Any]) -> None:
        self.id = id
        self.num_workers = num_workers
        self.seed = seed
        self.dataset, self.collate_fn, init_fn = parts
        self._random_state = _get_random_state()
        with self.running():
            manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            if init_fn is not None:
                init_fn(id)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this block, code sees this worker and its random numbers."""
        callers_state = _get_random_state()
        token = _RUNNING.set(self)
        try:
            _set_random_state(self._random_state)
            yield
        finally:
            self._random_state = _get_random_state()
            _set_random_state(callers_state)
            _RUNNING.reset(token)


def start_workers(loader: Any) -> list[Worker]:
    """The workers for one pass over a DataLoader."""
    originals = (loader.dataset, loader.collate_fn, loader.worker_init_fn)
    copies = copies_of(originals, loader.num_workers)
    first_seed = int(randint(2**62, (), generator=loader.generator))
    workers = []
    for id, parts in enumerate(copies):
        workers.append(Worker(id, loader.num_workers, first_seed + id, parts))
    return workers


class _RandomState(NamedTuple):
    """The state of every global source of random numbers."""

    generator_attributes: dict[str, Any]
    minigrad: Any
    python: Any
    numpy: Any


def _get_random_state() -> _RandomState:
    return _RandomState(
        generator_attributes=dict(vars(_default())),
        minigrad=generator().bit_generator.state,
        python=random.getstate(),
        numpy=np.random.get_state(),
    )


def _set_random_state(state: _RandomState) -> None:
    vars(_default()).update(state.generator_attributes)
    generator().bit_generator.state = state.minigrad
    random.setstate(state.python)
    np.random.set_state(state.numpy)
