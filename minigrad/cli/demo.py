"""The whole engine at work: check a cell's gradients, train a character model, and draw it."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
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
EMBEDDING = 32
HIDDEN = 128
BATCH = 32
WINDOW = 64  # time steps in one update
FEWEST_CHARACTERS = 1_000
MOST_BYTES = 100_000_000
_LARGEST_VOCABULARY = 1_000  # Korean or Chinese text has thousands of characters, and each costs an output
_LONGEST_VALIDATION = 10_000  # characters
_LONGEST_HELD_OUT = 100_000
_CHECK_EVERY = 50  # updates
_PATIENCE = 150  # updates without a better validation loss
_TEMPERATURE = 0.7


class DemoError(Exception):
    """A problem with the user's file or folder, told in one line."""


class CharacterModel(nn.Module):
    def __init__(self, cell: str, characters: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(characters, EMBEDDING)
        self.layer = LAYERS[cell](EMBEDDING, HIDDEN)
        self.head = nn.Linear(HIDDEN, characters)
        self.criterion = nn.CrossEntropyLoss()

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        output, state = self.layer(self.embedding(x), state)
        return self.head(output), state

    def loss(self, window: Array, state: Any = None) -> tuple[Tensor, Any]:
        """Each character of a (time, batch) window predicts the next."""
        inputs = mg.tensor(window[:-1])
        targets = mg.tensor(window[1:])
        scores, state = self(inputs, state)
        return self.criterion(scores.flatten(0, 1), targets.flatten()), state


def run(path: Path | None, cell: str, out: Path, updates: int, encoding: str = "utf-8") -> None:
    text = _python_help() if path is None else _read(path, encoding)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DemoError(f"cannot make the folder {out}: {error.strerror}. Choose another with --out.") from None
    characters, data = _encoded(text)
    train, validation, held_out = _split(data)
    print(f"Text: {path or 'the help pages of Python'}, {len(text):,} characters, a vocabulary of {len(characters):,}")

    mg.manual_seed(0)
    _check_gradients(cell)
    print(f"Gradients: {cell.upper()}, through 5 steps, agrees with finite differences")

    model = CharacterModel(cell, len(characters))
    outcome = _train(model, train, validation, updates)
    print(f"Training: {outcome}")

    perplexity = math.exp(_mean_loss(model, held_out))
    bigram_perplexity = math.exp(_bigram_loss(train, held_out, len(characters)))
    print(f"Held-out perplexity: {cell.upper()} {perplexity:.2f}, bigram {bigram_perplexity:.2f}")

    sample = _sample(model, first=int(train[0]), length=300)
    print(f"\nSample:\n{_decoded(sample, characters)}\n")
    _draw(model, held_out, characters, out / cell)


def _python_help() -> str:
    """Each paragraph once. Many stand under several topics, and a repeat would leak into the held-out part."""
    paragraphs = []
    for page in topics.values():
        paragraphs += page.split("\n\n")
    return "\n\n".join(dict.fromkeys(paragraphs))


def _read(path: Path, encoding: str) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise DemoError(f"{path} is larger than {MOST_BYTES // 10**6} MB. Give a part of it.")
        text = path.read_text(encoding)
    except OSError as error:
        raise DemoError(f"cannot read {path}: {error.strerror}") from None
    except LookupError:
        raise DemoError(f"--encoding {encoding} is not a known encoding, such as cp949, cp1252 or utf-16.") from None
    except UnicodeError:
        raise DemoError(f"{path} is not {encoding.upper()} text. Name its encoding with --encoding.") from None

    text = unicodedata.normalize("NFC", text)  # macOS may store a syllable as separate letters
    text = text.removeprefix("\ufeff")  # Windows may put a byte-order mark first
    if not text.strip():
        raise DemoError(f"{path} is empty. Give a text of at least {FEWEST_CHARACTERS:,} characters.")
    if len(text) < FEWEST_CHARACTERS:
        raise DemoError(f"{path} is too short: it has {len(text)} characters, and {FEWEST_CHARACTERS:,} are needed.")
    return text


def _encoded(text: str) -> tuple[list[str], Array]:
    """The characters, and the text as their numbers. If there are too many, the rarest share one."""
    characters = [character for character, _ in Counter(text).most_common()]
    if len(characters) > _LARGEST_VOCABULARY:
        characters = characters[: _LARGEST_VOCABULARY - 1]
        characters.append("\N{REPLACEMENT CHARACTER}")
    number_of = {character: number for number, character in enumerate(characters)}
    rare = len(characters) - 1
    numbers = (number_of.get(character, rare) for character in text)
    return characters, np.fromiter(numbers, np.int16, len(text))


def _decoded(numbers: Iterable[int], characters: list[str]) -> str:
    return "".join(characters[number] for number in numbers)


def _split(data: Array) -> tuple[Array, Array, Array]:
    """85% to train on, 5% to decide when to stop, and 10% to score the result."""
    train_end = len(data) * 85 // 100
    validation_end = len(data) * 90 // 100
    train, validation, held_out = np.split(data, [train_end, validation_end])
    return train, validation[:_LONGEST_VALIDATION], held_out[:_LONGEST_HELD_OUT]


def _check_gradients(cell: str) -> None:
    layer = LAYERS[cell](3, 4)
    x = mg.randn(5, 2, 3, requires_grad=True)

    def output_of(x: Tensor, *weights: Tensor) -> Any:
        output, _ = layer(x)
        return output

    mg.gradcheck(output_of, (x, *layer.parameters()))


def _windows(data: Array) -> Iterator[Array]:
    """Cut the text into one long sequence per batch element. Each (time, batch) window continues the one before."""
    batch = len(data) // (4 * WINDOW)
    batch = min(max(batch, 1), BATCH)
    length = len(data) // batch
    sequences = data[: batch * length].reshape(batch, length).T
    for start in range(0, length - 1, WINDOW):
        yield sequences[start : start + WINDOW + 1].astype(np.int64)


def _updates(model: CharacterModel, data: Array) -> Iterator[float]:
    """Train without end, and give the loss of each update."""
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    while True:
        state = None
        for window in _windows(data):
            loss, state = model.loss(window, state)
            state = _detached(state)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            yield loss.item()


def _detached(state: Any) -> Any:
    """Truncated BPTT: the state flows on to the next window, and the gradient stops here."""
    if isinstance(state, tuple):
        return tuple(part.detach() for part in state)
    return state.detach()


def _train(model: CharacterModel, data: Array, validation: Array, updates: int) -> str:
    """Train with early stopping, since a model soon learns a short text by heart. Returns how the training ended."""
    best_loss = math.inf
    best_update = 0
    best_weights = None
    done = 0
    try:
        with tqdm(total=updates, desc="Training (Ctrl-C stops)", leave=False) as bar:
            for loss in itertools.islice(_updates(model, data), updates):
                done += 1
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                if done % _CHECK_EVERY != 0:
                    continue
                validation_loss = _mean_loss(model, validation)
                if validation_loss < best_loss:
                    best_loss = validation_loss
                    best_update = done
                    best_weights = {name: weight.clone() for name, weight in model.state_dict().items()}
                elif best_weights and done - best_update >= _PATIENCE:
                    model.load_state_dict(best_weights)
                    return f"{best_update} updates, after which it got no better on unseen text"
    except KeyboardInterrupt:
        return f"stopped after {done} updates"
    return f"{done} updates, of {WINDOW} steps each"


@mg.no_grad()
def _mean_loss(model: CharacterModel, data: Array) -> float:
    total = 0.0
    count = 0
    state = None
    for window in _windows(data):
        loss, state = model.loss(window, state)
        predictions = window[1:].size
        total += loss.item() * predictions
        count += predictions
    return total / count


def _bigram_loss(train: Array, held_out: Array, vocabulary: int) -> float:
    """The loss of a model that counts which character follows which, with Witten-Bell smoothing."""
    pair_numbers = train[:-1].astype(np.int32) * vocabulary + train[1:]
    counts = np.bincount(pair_numbers, minlength=vocabulary**2)
    counts = counts.reshape(vocabulary, vocabulary)

    # A pair that was never seen gets a share by how common its second character is.
    single_counts = counts.sum(axis=0) + 1
    unigram = single_counts / single_counts.sum()
    followers = np.count_nonzero(counts, axis=1, keepdims=True) + 1
    smoothed = counts + followers * unigram

    bigram = smoothed / smoothed.sum(axis=1, keepdims=True)
    probabilities = bigram[held_out[:-1], held_out[1:]]
    return float(-np.log(probabilities).mean())


@mg.no_grad()
def _sample(model: CharacterModel, first: int, length: int) -> list[int]:
    written = [first]
    state = None
    for _ in range(length):
        last = mg.tensor([[written[-1]]])
        scores, state = model(last, state)
        probabilities = F.softmax(scores[0, 0] / _TEMPERATURE, dim=-1)
        drawn = mg.multinomial(probabilities, 1)
        written.append(int(drawn.item()))
    return written


def _draw(model: CharacterModel, held_out: Array, characters: list[str], stem: Path) -> None:
    """Draw five steps, on the first six letters of a word if the text has such a word."""
    word = re.search(r"\b[^\W\d_]{6}", _decoded(held_out, characters))
    start = word.start() if word else 0
    window = held_out[start : start + 6].astype(np.int64)
    letters = _decoded(window, characters).replace(" ", "␣")
    labels = [f"{given} → {target}" for given, target in itertools.pairwise(letters)]
    loss, _ = model.loss(window[:, None])
    drawing = mg.draw(loss, labels=labels, title="Each character predicts the next")
    try:
        print(f"The unrolled graph: {drawing.save(stem.with_suffix('.svg'))}")
        print(f"Step through it in a browser: {drawing.save(stem.with_suffix('.html'))}")
    except (GraphvizError, OSError) as error:
        raise DemoError(f"cannot write the picture: {error}") from None
