"""The bounded caches of traces and plans."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

MOST_CACHED = 256
# One lock for each process id. A forked child must not wait for a lock that a thread of its parent held.
_locks: dict[int, Any] = defaultdict(threading.RLock)


def cached(cache: dict[Any, T], key: Any, make: Callable[..., T], *arguments: Any) -> T:
    """`cache[key]`, or else `make(*arguments)`, in one thread at a time. A full cache evicts its oldest entry."""
    item = cache.get(key)
    if item is not None:
        return item
    with _locks[os.getpid()]:
        item = make(*arguments)
        cache[key] = item
        if len(cache) > MOST_CACHED:
            oldest = next(iter(cache))
            del cache[oldest]
    return item
