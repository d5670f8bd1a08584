"""Datasets, the order of their items, and batches."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from minigrad.api import Tensor, randint, randperm, require_tensor, stack, to_tensor
from minigrad.engine.errors import ShapeError
from minigrad.nn.settings import REQUIRED, Configured
from minigrad.utils.workers import Worker, get_worker_info, start_workers

__all__ = [
    "BatchSampler", "DataLoader", "Dataset", "IterableDataset", "RandomSampler", "Sampler", "SequentialSampler",
    "Subset", "SubsetRandomSampler", "TensorDataset", "default_collate", "get_worker_info", "random_split",
]  # fmt: skip

_Item = TypeVar("_Item", covariant=True)


class Dataset(Generic[_Item]):
    """Subclass it with `__len__` and `__getitem__`. A list works as a dataset too."""

    def __getitem__(self, index: int) -> _Item:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__ and __len__")


class IterableDataset(Dataset[_Item]):
    """Subclass it with `__iter__`, for items that come as a stream."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Item i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({len(require_tensor(tensor)) for tensor in tensors}) != 1:
            raise ShapeError(f"TensorDataset needs tensors of one length, not shapes {[t.shape for t in tensors]}")
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Configured, Dataset[Any], dataset=REQUIRED, indices=REQUIRED):
    """The items of a dataset at the given indices."""

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: Any = None) -> list[Subset]:
    """Deal the items at random into parts of the given lengths, or fractions."""
    total, sizes = len(dataset), [int(length) for length in lengths]
    if abs(sum(lengths) - 1) < 1e-9:
        sizes = [int(total * fraction) for fraction in lengths]
        for i in range(total - sum(sizes)):
            sizes[i % len(sizes)] += 1
    if sum(sizes) != total:
        raise ValueError(f"the lengths must add up to the dataset's {total}, or be fractions that add up to 1")
    return [Subset(dataset, part.tolist()) for part in randperm(total, generator=generator).split(sizes)]


# Samplers: the order in which a DataLoader takes the items


class Sampler(Generic[_Item]):
    """Subclass it with an `__iter__` that yields indices, and a `__len__`. A list works as a sampler too."""

    def __init__(self, data_source: Any = None) -> None:
        """As in PyTorch, `data_source` is not kept."""


class SequentialSampler(Configured, Sampler[int], data_source=REQUIRED):
    """0, 1, 2 and so on."""

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(
    Configured, Sampler[int], data_source=REQUIRED, replacement=False, num_samples=None, generator=None
):
    """`num_samples` indices at random, by default as many as there are. Without `replacement`, all before any twice."""

    def __iter__(self) -> Iterator[int]:
        size, source = len(self.data_source), self.generator
        if len(self) and not size:
            raise ValueError("there is nothing to sample: the dataset is empty")
        for left in range(len(self), 0, -size or -1):  # a pass at a time: num_samples may stand for "endless"
            drawn = randint(size, (size,), generator=source) if self.replacement else randperm(size, generator=source)
            yield from drawn[:left].tolist()

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples


class SubsetRandomSampler(Configured, Sampler[int], indices=REQUIRED, generator=None):
    """The given indices, shuffled."""

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in RandomSampler(self.indices, generator=self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Configured, Sampler[list[int]], sampler=REQUIRED, batch_size=REQUIRED, drop_last=REQUIRED):
    """Another sampler's indices, in lists of `batch_size`. The last may be shorter, unless `drop_last`."""

    def _configure(self, settings: dict[str, Any]) -> None:
        vars(self).update(settings)
        if not hasattr(self.batch_size, "__index__") or self.batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {self.batch_size!r}")

    def __iter__(self) -> Iterator[list[Any]]:
        items = (item for item in self.sampler)  # islice would call iter() again, which may start a dataset anew
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return int(full + bool(rest and not self.drop_last))


# Batches


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers; do so within tuples, lists and dicts; leave strings as they are."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, int | float | np.generic):
        return to_tensor(batch if all(type(item) is int for item in batch) else np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([item[key] for item in batch]) for key in first}
    is_array = isinstance(first, Tensor | np.ndarray)
    if not is_array and not isinstance(first, tuple | list):
        raise TypeError(f"cannot make a batch of {type(first).__name__}: give the DataLoader a collate_fn")
    if len({item.shape if is_array else len(item) for item in batch}) > 1:
        raise ShapeError("a batch's items differ in size: give the DataLoader a collate_fn that calls pad_sequence")
    if is_array:
        return stack([to_tensor(item) for item in batch])
    fields = [default_collate(field) for field in zip(*batch, strict=True)]
    return first._make(fields) if hasattr(first, "_make") else fields


class DataLoader(
    Configured, dataset=REQUIRED, batch_size=1, shuffle=None, sampler=None, batch_sampler=None, num_workers=0,
    collate_fn=None, pin_memory=False, drop_last=False, timeout=0, worker_init_fn=None, multiprocessing_context=None,
    generator=None, prefetch_factor=None, persistent_workers=False,
):  # fmt: skip
    """Iterate over a dataset in batches. With `shuffle`, each pass has a new order, which follows `manual_seed`.

    As in PyTorch, each of `num_workers` has its own copy of the dataset, and its own random numbers. Here the workers
    take turns in the calling process, so they make nothing faster.

    >>> pairs = mg.utils.data.TensorDataset(mg.arange(3), mg.ones(3, 2))
    >>> [x.tolist() for x, y in mg.utils.data.DataLoader(pairs, batch_size=2)]
    [[0, 1], [2]]
    """

    batch_sampler = generator = worker_init_fn = None
    num_workers = 0
    persistent_workers = False
    _workers: Sequence[Worker] = ()  # kept from pass to pass, if they are persistent

    def _configure(self, settings: dict[str, Any]) -> None:
        vars(self).update(settings, collate_fn=settings["collate_fn"] or default_collate)
        orders = [self.shuffle, settings["sampler"] is not None, self.batch_sampler is not None]
        if sum(map(bool, [*orders, isinstance(self.dataset, IterableDataset)])) > 1:
            raise ValueError("shuffle, sampler, batch_sampler and an IterableDataset each set the order: give only one")
        if self.batch_sampler is not None and (self.batch_size != 1 or self.drop_last):
            raise ValueError("a batch_sampler makes the batches: leave out batch_size and drop_last")
        if self.num_workers < 0:
            raise ValueError(f"num_workers must be at least 0, not {self.num_workers}")
        self._batches()  # checks batch_size

    @property
    def sampler(self) -> Any:
        """What gives the order of the items: the sampler that was passed, or one that follows `shuffle`."""
        dataset, given = self.dataset, vars(self).get("sampler")
        own = RandomSampler(dataset, generator=self.generator) if self.shuffle else SequentialSampler(dataset)
        return own if given is None else given

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        vars(self)["sampler"] = sampler

    def _batches(self) -> Any:
        """Lists of indices or, for a stream, of items."""
        source = self.dataset if isinstance(self.dataset, IterableDataset) else self.sampler
        given = self.batch_sampler
        return BatchSampler(source, self.batch_size, self.drop_last) if given is None else given

    def __len__(self) -> int:
        return len(self._batches())

    def __iter__(self) -> Iterator[Any]:
        is_stream = isinstance(self.dataset, IterableDataset)
        runs_users_code = self.worker_init_fn or self.collate_fn is not default_collate or not _is_plain(self.dataset)
        if self.num_workers and runs_users_code:
            workers = self._workers or start_workers(self)
            if self.persistent_workers:
                self._workers = workers
            return self._streamed_by(workers) if is_stream else self._fetched_by(workers)
        if is_stream:
            return (self.collate_fn(items) for items in self._batches())
        return (self.collate_fn(_items(self.dataset, indices)) for indices in self._batches())

    def _fetched_by(self, workers: Sequence[Worker]) -> Iterator[Any]:
        for worker, indices in zip(itertools.cycle(workers), self._batches()):
            with worker.running():
                batch = worker.collate_fn(_items(worker.dataset, indices))
            yield batch

    def _streamed_by(self, workers: Sequence[Worker]) -> Iterator[Any]:
        """Each worker reads its whole copy of the stream. They give a batch in turn, until each has run out."""
        turns = deque((w, iter(BatchSampler(w.dataset, self.batch_size, self.drop_last))) for w in workers)
        while turns:
            worker, batches = turns.popleft()
            with worker.running():
                items = next(batches, None)
                if items is None:
                    continue
                batch = worker.collate_fn(items)
            turns.append((worker, batches))
            yield batch


def _items(dataset: Any, indices: Sequence[Any]) -> Any:
    """The items of one batch. A dataset may fetch them all at once, by `__getitems__`."""
    if type(dataset) is Subset:
        return _items(dataset.dataset, [dataset.indices[i] for i in indices])
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indices)
    return [dataset[i] for i in indices]


def _is_plain(dataset: Any) -> bool:
    """Whether taking an item surely changes nothing, so that workers need no copy."""
    if type(dataset) is Subset:
        return _is_plain(dataset.dataset)
    return type(dataset) in (TensorDataset, Tensor, np.ndarray, list, tuple, range)
