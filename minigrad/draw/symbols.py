"""Names within a line of text, set as symbols: `W_xh` gets a subscript, and `phi` is φ."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from minigrad.support.grouping import gathered
from minigrad.support.symbols import parts_of

_LOW = "₊₋₀₁₂₃₄₅₆₇₈₉ₜ"
_PLAIN = "+−0123456789t"
_TO_PLAIN = str.maketrans(_LOW, _PLAIN)
_TO_LOW = str.maketrans(_PLAIN, _LOW)
_NAME_PRIMES_AND_STEP = re.compile(rf"([^\W²{_LOW}]+)([′″‴]*)([{_LOW}]*)")


class Run(NamedTuple):
    """A part of a line that has one size."""

    text: str
    is_subscript: bool = False


def symbols_in(texts: Iterable[str]) -> frozenset[str]:
    """The names to set as symbols. One that would then look like another, as `b_1` beside b₁, stays as typed."""
    found = {match for text in texts for match in _NAME_PRIMES_AND_STEP.findall(text)}
    names = {name for name, _, _ in found}
    found |= {(name, "", "") for name in names}
    lookalikes = gathered((_symbol(name, primes, step), name) for name, primes, step in found)
    ambiguous = {name for alike in lookalikes.values() if len(alike) > 1 for name in alike}
    return frozenset(name for name in names - ambiguous if parts_of(name).base != name)


@functools.lru_cache(4096)  # steps repeat their words
def runs_of(text: str, symbols: frozenset[str]) -> tuple[Run, ...]:
    runs = []
    plain = ""
    end = 0
    for match in _NAME_PRIMES_AND_STEP.finditer(text):
        if match[1] not in symbols:
            continue
        base, subscript = _symbol(*match.groups())
        plain += text[end : match.start()] + base
        end = match.end()
        if set(subscript) <= set(_PLAIN):  # it looks like the steps' subscripts, which are characters of their own
            plain += subscript.translate(_TO_LOW)
        else:
            runs += [Run(plain), Run(subscript, is_subscript=True)]
            plain = ""
    rest = plain + text[end:]
    return (*runs, Run(rest)) if rest or not runs else tuple(runs)


def _symbol(name: str, primes: str, step: str) -> tuple[str, str]:
    """The base and the subscript. A step follows the name's own subscript, after a comma."""
    base, subscript = parts_of(name)
    return base + primes, ",".join(filter(None, [subscript, step.translate(_TO_PLAIN)]))
