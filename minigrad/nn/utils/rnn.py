"""Batches of sequences that differ in length. Our layers also take `lengths=`, which needs no packing."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from minigrad.api import Device, Tensor, cat, leaf, require_tensor, stack, to_tensor
from minigrad.engine import Array, origin_of, shape_error
from minigrad.engine.support.origins import Padding

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence"]


class PackedSequence(NamedTuple):
    """A batch without its padding: all first steps, then all second steps, and so on, longest row first."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *targets: Any, dtype: Any = None, device: Device = None) -> Self:
        """The same sequences with their data converted, as by `Tensor.to`."""
        return self._replace(data=self.data.to(*targets, dtype=dtype, device=device))


def pad_sequence(sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0) -> Tensor:
    """Stack sequences of shape (length, ...) into (longest, batch, ...), filling the short ones.

    >>> nn.utils.rnn.pad_sequence([mg.tensor([1, 2]), mg.tensor([3])], batch_first=True).tolist()
    [[1, 2], [3, 0]]
    """
    rows = [require_tensor(row) for row in sequences]
    if not rows:
        raise ValueError("pad_sequence needs at least one sequence")
    longest = max(map(len, rows))
    padded = [_with_padding(row, longest - len(row), padding_value) for row in rows]
    batch = stack(padded, 0 if batch_first else 1)
    origin_of(batch).padding = Padding(1 if batch_first else 0, tuple(map(len, rows)))
    return batch


def pack_padded_sequence(
    input: Tensor, lengths: Sequence[int] | Tensor, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding from a batch of shape (time, batch, ...)."""
    padded = require_tensor(input)
    if batch_first:
        padded = padded.transpose(0, 1)
    sizes = checked_lengths(lengths, padded.size(1), padded.size(0), shortest=1)
    times = np.arange(sizes.max())[:, None]
    is_running = times < sizes
    batch_sizes = leaf(is_running.sum(1, np.int64))

    if enforce_sorted:
        if (np.diff(sizes) > 0).any():
            raise RuntimeError("the lengths must be sorted, longest first: or pass enforce_sorted=False")
        return repacked(padded, PackedSequence(padded, batch_sizes))
    order = np.argsort(-sizes, kind="stable")
    sorted_indices = to_tensor(order, np.int64)
    unsorted_indices = to_tensor(np.argsort(order), np.int64)
    return repacked(padded, PackedSequence(padded, batch_sizes, sorted_indices, unsorted_indices))


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    padded = pad_sequence(sequences)
    lengths = [len(row) for row in sequences]
    return pack_padded_sequence(padded, lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo the packing: returns the padded batch, in the rows' original order, and their lengths."""
    data = sequence.data
    longest = len(sequence.batch_sizes)
    batch = int(sequence.batch_sizes[0])
    if total_length is not None and total_length < longest:
        raise ValueError(f"total_length = {total_length} is shorter than the longest sequence, {longest}")

    # We append one item of padding to the data. Then each (step, row) takes its own item, or that last one.
    steps, rows = _positions(sequence)
    source = np.full((total_length or longest, batch), len(data))
    source[steps, rows] = np.arange(len(data))
    padded = _with_padding(data, 1, padding_value)[source]
    if batch_first:
        padded = padded.transpose(0, 1)
    lengths = np.bincount(rows.astype(np.intp))
    return padded, to_tensor(lengths, np.int64)


def repacked(padded: Tensor, like: PackedSequence) -> PackedSequence:
    """Pack a padded (time, batch, ...) tensor with the lengths and the order of `like`."""
    return like._replace(data=padded[_positions(like)])


def _positions(sequence: PackedSequence) -> tuple[Array, Array]:
    """The step and the row of each packed item."""
    sizes = sequence.batch_sizes.numpy()
    steps, ranks = np.nonzero(np.arange(sizes[0]) < sizes[:, None])
    if sequence.sorted_indices is None:
        return steps, ranks
    return steps, sequence.sorted_indices.numpy()[ranks]


def _with_padding(sequence: Tensor, count: int, value: float) -> Tensor:
    """The sequence, followed by `count` items of padding."""
    padding = sequence.new_full((count, *sequence.shape[1:]), value)
    return cat([sequence, padding])


def checked_lengths(lengths: Sequence[int] | Tensor, batch: int, steps: int, shortest: int) -> Array:
    """The lengths as an array: one whole number from `shortest` to `steps` for each row of the batch."""
    given = np.asarray(lengths)
    sizes = given.astype(np.int64)
    if sizes.shape != (batch,):
        raise shape_error("lengths", f"has shape {sizes.shape}, but the batch has {batch} rows: check batch_first")
    is_valid = (sizes == given) & (sizes >= shortest) & (sizes <= steps)
    if not is_valid.all():
        message = f"must be whole numbers from {shortest} to the {steps} steps, not {given}"
        if shortest > 0 and 0 in sizes:
            message += ". For empty rows, pass the padded batch and lengths= to the layer"
        raise shape_error("lengths", message)
    return sizes
