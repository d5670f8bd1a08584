"""Datasets, the order of their items, and batches."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from minigrad.api import Tensor, randint, randperm, require_tensor, stack, to_tensor
from minigrad.engine.errors import ShapeError
from minigrad.engine.support.origins import Batch, note_batch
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
        lengths = {len(require_tensor(tensor)) for tensor in tensors}
        if len(lengths) != 1:
            shapes = [tensor.shape for tensor in tensors]
            raise ShapeError(f"TensorDataset needs tensors of one length, not shapes {shapes}")
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The items of a dataset at the given indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: Any = None) -> list[Subset]:
    """Deal the items at random into parts of the given lengths, or fractions."""
    total = len(dataset)
    are_fractions = abs(sum(lengths) - 1) < 1e-9
    if are_fractions:
        sizes = [int(total * fraction) for fraction in lengths]
        left_over = total - sum(sizes)
        for i in range(left_over):
            sizes[i % len(sizes)] += 1
    else:
        sizes = [int(length) for length in lengths]
    if sum(sizes) != total:
        raise ValueError(f"the lengths must add up to the dataset's {total}, or be fractions that add up to 1")
    order = randperm(total, generator=generator)
    return [Subset(dataset, part.tolist()) for part in order.split(sizes)]


# Samplers: the order in which a DataLoader takes the items


class Sampler(Generic[_Item]):
    """Subclass it with an `__iter__` that yields indices, and a `__len__`. A list works as a sampler too."""

    def __init__(self, data_source: Any = None) -> None:
        """As in PyTorch, `data_source` is not kept."""


class SequentialSampler(Sampler[int]):
    """0, 1, 2 and so on."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are items.

    Without `replacement`, every index comes once before any comes again.
    """

    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self.num_samples = num_samples
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        remaining = len(self)
        if remaining and not size:
            raise ValueError("there is nothing to sample: the dataset is empty")
        while remaining > 0:  # draw `size` at a time, because num_samples may be huge
            if self.replacement:
                indices = randint(size, (size,), generator=self.generator)
            else:
                indices = randperm(size, generator=self.generator)
            yield from indices[:remaining].tolist()
            remaining -= size

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in RandomSampler(self.indices, generator=self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. The last may be shorter, unless `drop_last`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if not hasattr(batch_size, "__index__") or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        batch = []
        for item in self.sampler:
            batch.append(item)
            if len(batch) == self.batch_size:
                yield batch
                batch = []
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        count, rest = divmod(len(self.sampler), self.batch_size)
        if rest and not self.drop_last:
            count += 1
        return int(count)


# Batches


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers; do so within tuples, lists and dicts; leave strings as they are."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, int | float | np.generic):
        are_python_ints = all(type(item) is int for item in batch)
        return to_tensor(batch if are_python_ints else np.array(batch))
    if isinstance(first, Tensor | np.ndarray):
        _check_same_size([item.shape for item in batch])
        return stack([to_tensor(item) for item in batch])
    if isinstance(first, Mapping):
        return _collate_dicts(batch)
    if isinstance(first, tuple | list):
        return _collate_tuples(batch)
    raise TypeError(f"cannot make a batch of {type(first).__name__}: give the DataLoader a collate_fn")


def _collate_dicts(batch: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    fields = {}
    for key in batch[0]:
        fields[key] = default_collate([item[key] for item in batch])
    return fields


def _collate_tuples(batch: Sequence[Any]) -> Any:
    _check_same_size([len(item) for item in batch])
    fields = [default_collate(field) for field in zip(*batch, strict=True)]
    is_named_tuple = hasattr(batch[0], "_make")
    return batch[0]._make(fields) if is_named_tuple else fields


def _check_same_size(sizes: list[Any]) -> None:
    if len(set(sizes)) > 1:
        raise ShapeError("a batch's items differ in size: give the DataLoader a collate_fn that calls pad_sequence")


class DataLoader:
    """Iterate over a dataset in batches. With `shuffle`, each pass has a new order, which follows `manual_seed`.

    As in PyTorch, each of `num_workers` has its own copy of the dataset, and its own random numbers. Here the workers
    take turns in the calling process, so they make nothing faster.

    >>> pairs = mg.utils.data.TensorDataset(mg.arange(3), mg.ones(3, 2))
    >>> [x.tolist() for x, y in mg.utils.data.DataLoader(pairs, batch_size=2)]
    [[0, 1], [2]]
    """

    # A pickle of release dfbdf0f lacks these attributes.
    batch_sampler: Any = None
    generator: Any = None
    worker_init_fn: Callable[[int], object] | None = None
    num_workers = 0
    persistent_workers = False

    _workers: Sequence[Worker] = ()  # kept from pass to pass, if they are persistent

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        orders = [bool(shuffle), sampler is not None, batch_sampler is not None, is_stream]
        if orders.count(True) > 1:
            raise ValueError("shuffle, sampler, batch_sampler and an IterableDataset each set the order: give only one")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("a batch_sampler makes the batches: leave out batch_size and drop_last")
        if num_workers < 0:
            raise ValueError(f"num_workers must be at least 0, not {num_workers}")

        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn or default_collate
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self._batches()  # raises if batch_size is wrong

    @property
    def sampler(self) -> Any:
        """What gives the order of the items: the sampler that was passed, or one that follows `shuffle`."""
        given = vars(self).get("sampler")
        if given is not None:
            return given
        if self.shuffle:
            return RandomSampler(self.dataset, generator=self.generator)
        return SequentialSampler(self.dataset)

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        vars(self)["sampler"] = sampler

    def _batches(self) -> Any:
        """Lists of indices or, for a stream, of items."""
        if self.batch_sampler is not None:
            return self.batch_sampler
        source = self.dataset if isinstance(self.dataset, IterableDataset) else self.sampler
        return BatchSampler(source, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return len(self._batches())

    def __iter__(self) -> Iterator[Any]:
        is_stream = isinstance(self.dataset, IterableDataset)
        if self.num_workers and self._runs_users_code():
            workers = self._workers or start_workers(self)
            if self.persistent_workers:
                self._workers = workers
            return self._streamed_by(workers) if is_stream else self._fetched_by(workers)
        if is_stream:
            return (self._collated(self.collate_fn, items) for items in self._batches())
        return (self._collated(self.collate_fn, _items(self.dataset, indices)) for indices in self._batches())

    def _collated(self, collate_fn: Callable[[Any], Any], items: Any) -> Any:
        """One batch. Each of its tensors notes which axis holds the items, for `diagnose`."""
        batch = collate_fn(items)
        if collate_fn is default_collate:
            axes = [(tensor, 0) for tensor in _tensors_in(batch)]
        else:  # `__getitems__` may return anything
            axes = list(_axes_of_items(batch, len(items))) if isinstance(items, list) else []
        for tensor, axis in axes:
            note_batch(tensor, Batch(axis, bool(self.shuffle)))
        return batch

    def _runs_users_code(self) -> bool:
        """If it does not, workers would give the same batches, and we need not start them."""
        if self.worker_init_fn or self.collate_fn is not default_collate:
            return True
        return not _is_plain(self.dataset)

    def _fetched_by(self, workers: Sequence[Worker]) -> Iterator[Any]:
        for worker, indices in zip(itertools.cycle(workers), self._batches()):
            with worker.running():
                batch = self._collated(worker.collate_fn, _items(worker.dataset, indices))
            yield batch

    def _streamed_by(self, workers: Sequence[Worker]) -> Iterator[Any]:
        """Each worker reads its whole copy of the stream. They give a batch in turn, until each has run out."""
        turns: deque[tuple[Worker, Iterator[list[Any]]]] = deque()
        for worker in workers:
            sampler = BatchSampler(worker.dataset, self.batch_size, self.drop_last)
            turns.append((worker, iter(sampler)))
        while turns:
            worker, batches = turns.popleft()
            with worker.running():
                items = next(batches, None)
                if items is None:
                    continue
                batch = self._collated(worker.collate_fn, items)
            turns.append((worker, batches))
            yield batch


def _items(dataset: Any, indices: Sequence[Any]) -> Any:
    """The items of one batch. A dataset may fetch them all at once, by `__getitems__`."""
    if type(dataset) is Subset:
        return _items(dataset.dataset, [dataset.indices[i] for i in indices])
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indices)
    return [dataset[i] for i in indices]


def _tensors_in(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    for field in _fields_of(batch):
        yield from _tensors_in(field)


def _axes_of_items(batch: Any, count: int) -> Iterator[tuple[Tensor, int]]:
    """A user's `collate_fn` may put the items on the first axis or the second. The shape must tell which."""
    if isinstance(batch, Tensor):
        axes = [axis for axis, length in enumerate(batch.shape[:2]) if length == count]
        if len(axes) == 1:
            yield batch, axes[0]
    elif len(_fields_of(batch)) != count:  # or they may be the items themselves, in a list
        for field in _fields_of(batch):
            yield from _axes_of_items(field, count)


def _fields_of(batch: Any) -> Collection[Any]:
    if isinstance(batch, dict):
        return batch.values()
    return batch if isinstance(batch, tuple | list) else ()


def _is_plain(dataset: Any) -> bool:
    """Whether taking an item surely changes nothing, so that workers need no copy."""
    if type(dataset) is Subset:
        return _is_plain(dataset.dataset)
    return type(dataset) in (TensorDataset, Tensor, np.ndarray, list, tuple, range)
