"""Reproduce the perplexities that *Dive into Deep Learning* (0.17.5) prints for The Time Machine.

    python tools/perplexities.py timemachine.txt [--cell rnn|gru|lstm] [--epochs 500]

The book's recipe: lower-case letters and spaces, the first 10,000 characters, one-hot input, 256 units, batches of
32 × 35 steps with the state carried on, SGD at rate 1, and clipping at norm 1. Its figures are *training* perplexities,
so the perplexity on the 10,000 characters that follow stands beside each. The text is H. G. Wells's (public domain),
as distributed with the book: github.com/d2l-ai/d2l-en.
"""

import argparse
import math
import re
from pathlib import Path
from typing import Any

from tqdm import trange

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

Batch = tuple[mg.Tensor, mg.Tensor]  # inputs and targets

PUBLISHED = {"rnn": 1.3, "gru": 1.1, "lstm": 1.2}
CHARACTERS = 10_000
BATCH = 32
STEPS = 35
HIDDEN = 256
ALPHABET = " abcdefghijklmnopqrstuvwxyz"
CLASSES = len(ALPHABET) + 1  # the book's vocabulary has an <unk>, which never occurs


def cleaned(text: str) -> str:
    lines = []
    for line in text.splitlines():
        letters = re.sub("[^A-Za-z]+", " ", line)
        lines.append(letters.strip().lower())
    return "".join(lines)


def batches(data: mg.Tensor, offset: int) -> list[Batch]:
    """Each row of a batch goes on where the same row of the batch before it ended."""
    length = (len(data) - offset - 1) // BATCH
    end = offset + BATCH * length
    inputs = data[offset:end].reshape(BATCH, length).T
    targets = data[offset + 1 : end + 1].reshape(BATCH, length).T
    found = []
    for start in range(0, length - STEPS + 1, STEPS):
        window = slice(start, start + STEPS)
        found.append((inputs[window], targets[window]))
    return found


def detached(state: Any) -> Any:
    if isinstance(state, tuple):
        return tuple(part.detach() for part in state)
    return state.detach()


def perplexity(
    layer: nn.Module, head: nn.Module, batches: list[Batch], optimizer: optim.Optimizer | None = None
) -> float:
    """One pass over the batches, which also trains if there is an optimizer."""
    state = None
    total = 0.0
    for inputs, targets in batches:
        output, state = layer(F.one_hot(inputs, CLASSES).float(), state)
        state = detached(state)
        logits = head(output)
        loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten())
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
            optimizer.step()
        total += loss.item()
    return math.exp(total / len(batches))


def measure(cell: str, text: str, epochs: int) -> tuple[float, float]:
    """The perplexity of the last training epoch, and that on the text which follows."""
    data = mg.tensor([ALPHABET.index(character) for character in text[: 2 * CHARACTERS]])
    layer_class = getattr(nn, cell.upper())
    layer = layer_class(CLASSES, HIDDEN)
    head = nn.Linear(HIDDEN, CLASSES)
    optimizer = optim.SGD([*layer.parameters(), *head.parameters()], lr=1.0)
    for _ in trange(epochs, desc=cell, leave=False):
        offset = mg.randint(STEPS + 1, ()).item()
        training = perplexity(layer, head, batches(data[:CHARACTERS], offset), optimizer)
    with mg.no_grad():
        held_out = perplexity(layer, head, batches(data[CHARACTERS:], 0))
    return training, held_out


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="the book's timemachine.txt")
    parser.add_argument("--cell", choices=PUBLISHED, help="only this one (all three)")
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    try:
        text = cleaned(args.file.read_text(encoding="utf-8"))
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.file} as UTF-8 text: {error}")
    if len(text) < 2 * CHARACTERS:
        parser.error(f"{args.file} has {len(text):,} letters and spaces, and {2 * CHARACTERS:,} are needed")
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    print("cell  published  training  held out")
    cells = [args.cell] if args.cell else list(PUBLISHED)
    for cell in cells:
        mg.manual_seed(args.seed)
        training, held_out = measure(cell, text, args.epochs)
        print(f"{cell:<4}  {PUBLISHED[cell]:9.1f}  {training:8.2f}  {held_out:8.1f}", flush=True)


if __name__ == "__main__":
    main()
