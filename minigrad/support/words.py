"""minigrad's own words, in the reader's language. A user's names are fields, and so are never translated."""

import functools
import re
import string
from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from minigrad.support.korean import KOREAN

Language: TypeAlias = Literal["en", "ko"]

_WHOLE_NUMBERS = ("count", "total", "number")  # in a finished text, these fields match digits only


def checked_language(language: str) -> str:
    if language not in get_args(Language):
        raise ValueError(f'language must be "en" or "ko", not {language!r}')
    return language


def translations(language: str) -> dict[str, str]:
    return KOREAN if language == "ko" else {}


def in_language(english: str, language: str) -> str:
    """A word or a whole sentence, with its `{fields}` still to be filled in."""
    return translations(language).get(english, english)


def say(english: str, language: str, /, **fields: object) -> str:
    return in_language(english, language).format(**fields)


def reworded(text: str, language: str, phrases: Iterable[str]) -> str:
    """For a text that is already written in English: say again each of the `phrases` that it contains."""
    if language == "en":
        return text
    for english in sorted(phrases, key=len, reverse=True):  # "norm of the sum" comes before "sum"
        text = _pattern(english).sub(functools.partial(_said_again, english, language), text)
    return text


def _said_again(english: str, language: str, match: re.Match[str]) -> str:
    return say(english, language, **match.groupdict())


@functools.cache
def _pattern(english: str) -> re.Pattern[str]:
    """Finds the phrase as whole words, and so not in a name such as `head.weight`."""
    pattern = ""
    for words, field, _, _ in string.Formatter().parse(english):
        pattern += re.escape(words)
        if field:
            content = r"\d+" if field in _WHOLE_NUMBERS else ".+?"
            pattern += f"(?P<{field}>{content})"
    return re.compile(rf"(?<![\w.]){pattern}(?!\w|\.\w)")
