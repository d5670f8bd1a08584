"""An exception as the user sees it: a line of their code, a message, and a traceback with their frames alone."""

import traceback
from typing import TypedDict

from playground import words

FILENAME = "playground.py"  # of the user's code
_MOST_FRAMES = 12
_LONGEST_MESSAGE = 2000


class Error(TypedDict):
    line: int | None
    message: str
    traceback: str


class InputIsUnavailable(EOFError):
    """The code called `input()`."""


class FormatIsUnavailable(ValueError):
    """The code saved a picture in a format that the browser's Graphviz lacks."""


def described(error: BaseException, language: str) -> Error:
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    frames = [frame for frame in summary.stack if frame.filename == FILENAME][-_MOST_FRAMES:]
    line = frames[-1].lineno if frames else None
    where = traceback.StackSummary.from_list(frames).format()

    # Python's own words, with its "Did you mean". For a syntax error, indented lines come first and show the place.
    lines = list(summary.format_exception_only())
    while lines[0].startswith(" "):
        where.append(lines.pop(0))
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        line = error.lineno

    message = shortened(_explanation(error, language) or "".join(lines).strip())
    return Error(line=line, message=message, traceback="".join(map(shortened, where)) + message)


def _explanation(error: BaseException, language: str) -> str:
    """For the errors whose own message would not help in a browser."""
    match error:
        case SystemExit():
            return words.EXITED.say(language, status="" if error.code is None else repr(error.code))
        case InputIsUnavailable():
            return words.NO_INPUT.say(language)
        case FormatIsUnavailable():
            return words.NO_FORMAT.say(language, format=error)
        # minigrad's own ImportError would say to run pip.
        case ModuleNotFoundError(name=str(module)) | ImportError(__cause__=ModuleNotFoundError(name=str(module))):
            return words.NO_MODULE.say(language, module=module)
        case MemoryError():
            return f"MemoryError: {words.NO_MEMORY.say(language)} {error}".strip()
        case RecursionError():
            return f"RecursionError: {words.TOO_DEEP.say(language)}"
    return ""


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_MESSAGE else text[:_LONGEST_MESSAGE] + "…"
