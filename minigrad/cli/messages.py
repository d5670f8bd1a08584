"""What minigrad says beside the output of a user's program."""

import contextlib
import sys
from collections.abc import Iterator

from minigrad.support.console import printable


def say(line: str) -> None:
    print(printable(f"minigrad: {line}"), file=sys.stderr)


@contextlib.contextmanager
def or_say_why_not(what: str) -> Iterator[None]:
    """The user's training goes on, whatever is wrong with a picture or a check."""
    try:
        yield
    except Exception as error:
        say(f"no {what}: {str(error) or type(error).__name__}")
