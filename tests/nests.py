"""Generated nests of values, and a description of one that holds all that a saved file must keep."""

import enum
import random
from collections import Counter, OrderedDict, defaultdict, namedtuple

import numpy as np

Pair = namedtuple("Pair", "left right")


class Config(dict):
    pass


class Vocabulary(Counter):
    pass


class History(defaultdict):
    def __init__(self, pairs):
        super().__init__(list, pairs)


class Cache(OrderedDict):
    def __init__(self, pairs):
        super().__init__(pairs)


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


PORTABLE = [None, True, -7, 2**80, 0.5, float("inf"), 2j, "", "한글", b"", b"\xff", (), {1, "a"}, Counter("aab")]
DATA = [np.float32(0.5), np.float64(2), np.int64(3), np.True_, np.str_("a"), 2**3000, frozenset([1])]
OBJECTS = [Colour.RED, np.ma.array([1, 3, 99], mask=[0, 0, 1]), np.array(["a"]), range(3)]
LEVELS = ["portable", "data", "objects"]


class Nests:
    """The same seed gives the same nest in minigrad and in PyTorch."""

    def __init__(self, library, seed, level):
        self.library, self.random, self.level = library, random.Random(seed), LEVELS.index(level)
        self.made, self.bases = [], []

    def tensor(self):
        library, choice = self.library, self.random.choice
        if self.bases and self.random.random() < 0.5:
            base = choice(self.bases)
            alias = base.detach()
            return choice([base, alias, alias.T, alias[1], alias[:, ::2], alias[1, 2], alias[:1].expand(4, 3)])
        dtype = getattr(library, choice(["float32", "float32", "float64", "float16", "int64", "uint8", "bool"]))
        tensor = (library.arange(6) + self.random.randrange(9)).to(dtype).view(2, 3).clone()
        if tensor.is_floating_point():
            tensor = choice([library.nn.Parameter(tensor), tensor]).requires_grad_(choice([True, False]))
        self.bases.append(tensor)
        return choice([tensor, tensor, tensor, tensor.new_zeros(0, 2)])

    def flat(self):
        kind = self.random.choice([dict, OrderedDict])
        return kind((f"w{9 - i}", self.tensor()) for i in range(self.random.randrange(7)))

    def leaf(self):
        choices = [*PORTABLE, bytearray(b"ab"), self.library.device("cpu"), self.library.float16]
        if self.level >= 1:
            choices += [*DATA, np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), bool), np.array(3)]
        if self.level >= 2:
            choices += OBJECTS
        return self.random.choice(choices)

    def nest(self, depth=3):
        luck = self.random.random()
        if self.made and luck < 0.1:
            return self.random.choice(self.made)
        if depth == 0 or (depth < 3 and luck < 0.5):
            return self.random.choice([self.tensor, self.leaf])()
        items = [self.nest(depth - 1) for _ in range(self.random.randrange(2, 5))]
        pairs = list(zip(["a", 3, (1, "b"), None], items, strict=False))
        choices = [items, tuple(items), dict(pairs), OrderedDict(pairs)]
        if self.level >= 1:
            choices.append(defaultdict(self.random.choice([list, int, None]), pairs))
        if self.level >= 2:
            config = self.random.choice([Config, Counter, Vocabulary, History, Cache])(dict(pairs))
            config.note = items[0]
            choices += [config, Pair(*items[:2])]
        self.made.append(self.random.choice(choices))
        return self.made[-1]


def described(nest):
    """Classes, values, `requires_grad`, and which parts are one object. Then what a write to each tensor changes."""
    numbers, tensors = {}, []

    def describe(value):
        kind = type(value).__name__
        is_tensor = hasattr(value, "requires_grad")
        if is_tensor or isinstance(value, list | dict | np.ndarray):
            if id(value) in numbers:
                return "same as", numbers[id(value)]
            numbers[id(value)] = len(numbers)
        if is_tensor:
            tensors.append(value)
            return kind, describe(value.dtype), tuple(value.shape), value.tolist(), value.requires_grad
        if isinstance(value, np.ndarray):
            return kind, value.dtype, value.shape, value.tolist(), value.flags.writeable
        if isinstance(value, dict):
            items = [(key, describe(item)) for key, item in value.items()]
            return kind, items, getattr(value, "default_factory", None), describe(getattr(value, "note", None))
        if isinstance(value, list | tuple):
            return kind, [describe(item) for item in value]
        if isinstance(value, np.dtype) or kind in ("dtype", "device"):
            return str(value).removeprefix("torch.")
        return kind, value

    description = [describe(nest)]
    for tensor in tensors:
        if tensor.numel() and tuple(tensor.shape) != (4, 3):  # an expanded tensor cannot be written to
            before = tensor.detach().clone()
            tensor.data[...] = (before == 0).to(tensor.dtype)
            description.append([other.tolist() for other in tensors])
            tensor.data[...] = before
    return description
