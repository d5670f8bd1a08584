"""`torch.__version__` under `minigrad run`."""

import operator
import re
from collections.abc import Callable
from typing import Any


def _rank(version: Any) -> tuple[list[int], int] | None:
    """The sort key of a version: 2.6 = 2.6.0 < 2.13.0rc1 < 2.13.0 < 2.13.0+cpu. None if it is not a version."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    match = re.fullmatch(r"v?(\d+(?:\.\d+)*)(.*)", text.strip())
    if match is None:
        return None
    numbers = [int(number) for number in match[1].split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    suffix = match[2]
    if not suffix:
        return numbers, 0
    is_after_release = suffix.startswith(("+", ".post"))
    return numbers, 1 if is_after_release else -1


def _by_rank(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        ours = _rank(self)
        theirs = _rank(other)
        if theirs is None or ours == theirs:
            return compare(str(self), other)
        return compare(ours, theirs)

    return method


class Version(str):
    """A string that compares as a version, with strings and tuples: "2.13" comes after "2.6"."""

    __lt__ = _by_rank(operator.lt)
    __le__ = _by_rank(operator.le)
    __gt__ = _by_rank(operator.gt)
    __ge__ = _by_rank(operator.ge)
