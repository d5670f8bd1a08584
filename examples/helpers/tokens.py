"""From text to tokens, and from tokens to padded batches of numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import minigrad as mg

PAD, UNKNOWN, BOS, EOS = range(4)

_SYLLABLES = "\u3040-\u9fff\uac00-\ud7af"  # kana, Chinese characters and Hangul
_TOKEN = re.compile(rf" ?(?:[^\W{_SYLLABLES}]+|\S)")


def tokenize(text: str) -> list[str]:
    """Lower-case words and punctuation marks; in Korean, Chinese and Japanese, single characters.

    A token keeps the space before it, so `"".join(tokens)` is the text again.
    """
    words = text.lower().replace("’", "'").split()
    return _TOKEN.findall(" " + " ".join(words))


class Vocabulary:
    """Numbers the tokens seen at least `min_count` times. Rarer ones share <unk>, which so gets trained too."""

    def __init__(self, sequences: Iterable[Iterable[str]], min_count: int = 1) -> None:
        counts: Counter[str] = Counter()
        for sequence in sequences:
            counts.update(sequence)
        frequent = [token for token, count in counts.items() if count >= min_count]
        self.tokens = ["<pad>", "<unk>", "<bos>", "<eos>", *frequent]
        self.numbers = {token: number for number, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, sequence: Iterable[str]) -> list[int]:
        return [self.numbers.get(token, UNKNOWN) for token in sequence]

    def decode(self, numbers: Sequence[int]) -> str:
        """The text of the tokens before the first <eos>."""
        end = numbers.index(EOS) if EOS in numbers else len(numbers)
        return "".join(self.tokens[number] for number in numbers[:end]).strip()


def pad(rows: Sequence[Sequence[int]]) -> mg.Tensor:
    """Lists of numbers as one tensor of shape (longest, batch), filled up with PAD."""
    longest = max(map(len, rows))
    padded = []
    for row in rows:
        padding = [PAD] * (longest - len(row))
        padded.append(list(row) + padding)
    return mg.tensor(padded).T
