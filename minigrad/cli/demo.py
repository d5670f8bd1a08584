"""The whole engine at work: check a cell's gradients, train a character model, and draw it."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from tqdm import tqdm

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import Tensor, nn, optim
from minigrad.draw.render import GraphvizError
from minigrad.engine import Array

LAYERS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
EMBEDDING, HIDDEN, BATCH, WINDOW = 32, 128, 32, 64
FEWEST_CHARACTERS, MOST_BYTES = 1_000, 100_000_000
_MOST_KINDS = 1_000  # Korean or Chinese text has thousands of characters, and each costs an output
_MOST_SCORED = 100_000
_CHECK_EVERY, _PATIENCE = 50, 3


class DemoError(Exception):
    """A problem with the user's file or folder, told in one line."""


class CharacterModel(nn.Module):
    def __init__(self, cell: str, characters: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(characters, EMBEDDING)
        self.layer = LAYERS[cell](EMBEDDING, HIDDEN)
        self.head = nn.Linear(HIDDEN, characters)

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        output, state = self.layer(self.embedding(x), state)
        return self.head(output), state

    def loss(self, window: Array, state: Any = None) -> tuple[Tensor, Any]:
        """Each character of a (time, batch) window predicts the next."""
        scores, state = self(mg.tensor(window[:-1]), state)
        return F.cross_entropy(scores.flatten(0, 1), mg.tensor(window[1:]).flatten()), state


def run(path: Path | None, cell: str, out: Path, updates: int, encoding: str = "utf-8") -> None:
    text = _python_help() if path is None else _read(path, encoding)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DemoError(f"cannot make the folder {out}: {error.strerror}. Choose another with --out.") from None
    characters, data = _encoded(text)
    train, watched, held_out = np.split(data, [len(data) * 17 // 20, len(data) * 9 // 10])
    print(f"Text: {path or 'the help pages of Python'}, {len(text):,} characters, a vocabulary of {len(characters):,}")

    mg.manual_seed(0)
    small, x = LAYERS[cell](3, 4), mg.randn(5, 2, 3, requires_grad=True)
    mg.gradcheck(lambda x, *_: small(x)[0], (x, *small.parameters()))
    print(f"Gradients: {cell.upper()}, through 5 steps, agrees with finite differences")

    model = CharacterModel(cell, len(characters))
    print(f"Training: {_train(model, train, watched[: _MOST_SCORED // 10], updates)}")
    held_out = held_out[:_MOST_SCORED]
    ours, bigram = _mean_loss(model, held_out), _bigram_loss(train, held_out, len(characters))
    print(f"Held-out perplexity: {cell.upper()} {math.exp(ours):.2f}, bigram {math.exp(bigram):.2f}")
    print(f"\nSample:\n{''.join(characters[i] for i in _sample(model, int(train[0]), 300))}\n")
    _draw(model, held_out, characters, out / cell)


def _python_help() -> str:
    """Many paragraphs stand under several topics. A repeat would leak into the held-out part."""
    return "\n\n".join(dict.fromkeys(paragraph for page in topics.values() for paragraph in page.split("\n\n")))


def _read(path: Path, encoding: str) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise DemoError(f"{path} is larger than {MOST_BYTES // 10**6} MB. Give a part of it.")
        # macOS may spell a syllable in pieces, and Windows may put a byte-order mark first.
        text = unicodedata.normalize("NFC", path.read_text(encoding)).removeprefix("\ufeff")
    except OSError as error:
        raise DemoError(f"cannot read {path}: {error.strerror}") from None
    except LookupError:
        raise DemoError(f"--encoding {encoding} is not a known encoding, such as cp949, cp1252 or utf-16.") from None
    except UnicodeError:
        raise DemoError(f"{path} is not {encoding.upper()} text. Name its encoding with --encoding.") from None
    if not text.strip():
        raise DemoError(f"{path} is empty. Give a text of at least {FEWEST_CHARACTERS:,} characters.")
    if len(text) < FEWEST_CHARACTERS:
        raise DemoError(f"{path} is too short: it has {len(text)} characters, and {FEWEST_CHARACTERS:,} are needed.")
    return text


def _encoded(text: str) -> tuple[list[str], Array]:
    """The characters, and the text as their numbers. If there are too many, the rarest share one."""
    characters = [character for character, _ in Counter(text).most_common()]
    if len(characters) > _MOST_KINDS:
        characters[_MOST_KINDS - 1 :] = ["\N{REPLACEMENT CHARACTER}"]
    numbers = {character: number for number, character in enumerate(characters)}
    return characters, np.fromiter(map(numbers.get, text, itertools.repeat(len(characters) - 1)), np.int16, len(text))


def _windows(data: Array) -> Iterator[Array]:
    """The text is cut into rows. Each window goes on, in every row, where the last one ended."""
    batch = min(BATCH, max(len(data) // (4 * WINDOW), 1))
    rows = data[: len(data) // batch * batch].reshape(batch, -1).T
    for start in range(0, len(rows) - 1, WINDOW):
        yield rows[start : start + WINDOW + 1].astype(np.int64)


def _train(model: CharacterModel, data: Array, watched: Array, updates: int) -> str:
    """Keeps the weights that do best on the `watched` text, since a short text is soon learnt by heart."""
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    best_loss, best_update, best_weights, done = math.inf, 0, None, 0
    try:
        with tqdm(total=updates, desc="Training (Ctrl-C stops)", leave=False) as bar:
            while done < updates:
                state = None
                for window in itertools.islice(_windows(data), updates - done):
                    loss, state = model.loss(window, state)
                    # Truncated BPTT: the state flows on, and the gradient stops here.
                    state = tuple(part.detach() for part in state) if isinstance(state, tuple) else state.detach()
                    optimizer.zero_grad()
                    loss.backward()
                    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    done += 1
                    bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                    bar.update()
                    if done % _CHECK_EVERY == 0 and (watched_loss := _mean_loss(model, watched)) < best_loss:
                        best_loss, best_update = watched_loss, done
                        best_weights = {name: weight.clone() for name, weight in model.state_dict().items()}
                    elif best_weights and done - best_update >= _PATIENCE * _CHECK_EVERY:
                        model.load_state_dict(best_weights)
                        return f"{best_update} updates, after which it got no better on unseen text"
    except KeyboardInterrupt:
        return f"stopped after {done} updates"
    return f"{done} updates, of {WINDOW} steps each"


@mg.no_grad()
def _mean_loss(model: CharacterModel, data: Array) -> float:
    total, count, state = 0.0, 0, None
    for window in _windows(data):
        loss, state = model.loss(window, state)
        total, count = total + loss.item() * window[1:].size, count + window[1:].size
    return total / count


def _bigram_loss(train: Array, held_out: Array, kinds: int) -> float:
    """Counts of which character follows which. For a pair never seen, it falls back on how common the second is."""
    pairs = np.bincount(train[:-1].astype(np.int32) * kinds + train[1:], minlength=kinds**2).reshape(kinds, kinds)
    singles = pairs.sum(0) + 1
    pairs = pairs + (np.count_nonzero(pairs, axis=1, keepdims=True) + 1) * singles / singles.sum()
    return float(-np.log((pairs / pairs.sum(1, keepdims=True))[held_out[:-1], held_out[1:]]).mean())


@mg.no_grad()
def _sample(model: CharacterModel, first: int, length: int) -> list[int]:
    written, state = [first], None
    for _ in range(length):
        scores, state = model(mg.tensor([written[-1:]]), state)
        written.append(int(mg.multinomial(F.softmax(scores[0, 0] / 0.7, dim=-1), 1).item()))
    return written


def _draw(model: CharacterModel, held_out: Array, characters: list[str], stem: Path) -> None:
    word = re.search(r"\b[^\W\d_]{6}", "".join(characters[i] for i in held_out))
    window = held_out[word.start() if word else 0 :][:6].astype(np.int64)
    labels = [f"{a} → {b}" for a, b in itertools.pairwise(characters[i].replace(" ", "␣") for i in window)]
    drawing = mg.draw(model.loss(window[:, None])[0], labels=labels, title="Each character predicts the next")
    try:
        print(f"The unrolled graph: {drawing.save(stem.with_suffix('.svg'))}")
        print(f"Step through it in a browser: {drawing.save(stem.with_suffix('.html'))}")
    except (GraphvizError, OSError) as error:
        raise DemoError(f"cannot write the picture: {error}") from None
