"""minigrad's own words, in the reader's language. A user's names are fields, and so are never translated."""

from typing import Literal, TypeAlias, get_args

from minigrad.support.korean import KOREAN

Language: TypeAlias = Literal["en", "ko"]


def checked_language(language: str) -> str:
    if language not in get_args(Language):
        raise ValueError(f'language must be "en" or "ko", not {language!r}')
    return language


def in_language(english: str, language: str) -> str:
    """A word or a whole sentence, with its `{fields}` still to be filled in."""
    return KOREAN.get(english, english) if language == "ko" else english


def say(english: str, language: str, /, **fields: object) -> str:
    return in_language(english, language).format(**fields)
