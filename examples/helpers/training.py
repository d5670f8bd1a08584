"""Splitting, batching and the training loop. Tutorial 7 writes the loop out in full."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

import minigrad as mg
from minigrad import nn, optim

from .lesson import IN_NOTEBOOK

Item = TypeVar("Item")
Model = TypeVar("Model", bound=nn.Module)


def hold_out(
    examples: Sequence[Item], share: float = 0.2, key: Callable[[Item], Hashable] | None = None
) -> tuple[list[Item], list[Item]]:
    """Split into (training, held out). Examples with the same `key` stay on one side, so that nothing leaks."""
    keys = [key(example) for example in examples] if key else range(len(examples))
    distinct = list(dict.fromkeys(keys))
    if len(distinct) < 10:
        raise SystemExit(f"{len(distinct)} different examples are too few to train and test on: give at least 10")
    held_count = round(share * len(distinct))
    held_keys = set(random.Random(0).sample(distinct, held_count))  # the same split for every --seed
    train = []
    held_out = []
    for example, example_key in zip(examples, keys, strict=True):
        if example_key in held_keys:
            held_out.append(example)
        else:
            train.append(example)
    return train, held_out


def quick_sample(examples: list[Item], budget: int, size: Callable[[Item], int]) -> list[Item]:
    """For --quick: as many examples as keep their total size near the budget, in their own order.

    They are drawn at random, since a file may be sorted by label or by length.
    """
    total = sum(map(size, examples))
    if total <= budget:
        return examples
    count = max(len(examples) * budget // total, min(len(examples), 20))
    print(f"--quick takes {count:,} of these {len(examples):,}, at random")
    chosen = random.Random(0).sample(range(len(examples)), count)
    return [examples[i] for i in sorted(chosen)]


def chunks(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def shuffled(items: Sequence[Item]) -> list[Item]:
    return [items[i] for i in mg.randperm(len(items)).tolist()]


def batches(
    examples: Sequence[Item], size: int, epochs: int, length: Callable[[Item], int] | None = None
) -> list[list[Item]]:
    """Every batch of a training run. With `length`, examples of like length go together, which saves padding."""
    result = []
    for _ in range(epochs):
        epoch = []
        for pool in chunks(shuffled(examples), 20 * size):
            if length:
                pool.sort(key=length)
            epoch += chunks(pool, size)
        result += shuffled(epoch)
    return result


def progress(items: Iterable[Item], title: str) -> tqdm[Item]:
    """A progress bar, whose last state stays. A notebook would paint standard error red, so there it is printed."""
    return tqdm(items, desc=title, mininterval=0.5, file=sys.stdout if IN_NOTEBOOK else sys.stderr)


def show_loss(bar: tqdm[Item], loss: float, of: str = "") -> None:
    """Put the latest loss at the end of the bar."""
    bar.set_postfix_str(f"loss {loss:.3f} {of}".strip(), refresh=False)


def update(model: nn.Module, optimizer: optim.Optimizer, loss: mg.Tensor) -> float:
    """One step down the gradient, clipped at norm 1. Returns the loss as a number."""
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return float(loss.item())


def fit(
    model: Model,
    loss_of: Callable[[Model, Item], mg.Tensor],
    batches: Sequence[Item],
    lr: float,
    title: str = "training",
) -> Model:
    """One update per batch, by Adam, at a rate that falls from `lr` to 0 over the last half."""
    optimizer = optim.Adam(model.parameters(), lr=lr)
    model.train()
    bar = progress(batches, title)
    for done, batch in enumerate(bar):
        share_left = 1 - done / len(batches)
        optimizer.param_groups[0]["lr"] = lr * min(1, 2 * share_left)
        loss = update(model, optimizer, loss_of(model, batch))
        show_loss(bar, loss)
    return model.eval()
