"""A picture's captions and notes are put together in English. This puts their words in the reader's language."""

from collections.abc import Iterable

from minigrad.support import korean
from minigrad.support.words import reworded

CAPTIONS = list(korean.CAPTIONS)
GATES = list(korean.GATES)
NOTES = list(korean.NOTES)


def translated(text: str, language: str, phrases: Iterable[str] = CAPTIONS) -> str:
    """Use it only on minigrad's own text: the user's names, labels and title stay as typed."""
    return reworded(text, language, phrases)
