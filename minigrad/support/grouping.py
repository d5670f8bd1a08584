"""Sort values by a key."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def gathered(pairs: Iterable[tuple[K, V]]) -> defaultdict[K, list[V]]:
    """The values that come with each key, in their order. Any other key has an empty list."""
    lists = defaultdict(list)
    for key, value in pairs:
        lists[key].append(value)
    return lists
