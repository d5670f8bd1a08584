"""What a run prints, and its warnings."""

import io
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from playground import words
from playground.errors import FILENAME, shortened

_KEPT_AT_EACH_END = 9_950  # characters
_MOST_WARNINGS = 5
_OVERWRITTEN = re.compile(r"^.*\r(?=.)", re.MULTILINE)  # as by a progress bar


class Console(io.TextIOBase):
    """It keeps the start and the end of the output, so a loop that prints for ever takes no more memory."""

    encoding = "utf-8"

    def __init__(self, language: str) -> None:
        self.warnings: list[str] = []
        self._language = language
        self._start = ""
        self._end = ""
        self._length = 0

    def write(self, text: str) -> int:
        room = _KEPT_AT_EACH_END - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_KEPT_AT_EACH_END:]
        self._length += len(text)
        return len(text)

    def text(self) -> str:
        left_out = self._length - len(self._start) - len(self._end)
        gap = f"\n{words.LEFT_OUT.say(self._language, count=left_out)}\n" if left_out else ""
        return _OVERWRITTEN.sub("", self._start + gap + self._end)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        with redirect_stdout(self), redirect_stderr(self), warnings.catch_warnings(action="default"):
            warnings.showwarning = self._warn  # type: ignore[assignment]
            yield

    def _warn(self, message: Warning, category: type, filename: str, line: int | None, *_: object) -> None:
        if filename != FILENAME:
            callers = traceback.walk_stack(sys._getframe())
            line = next((number for frame, number in callers if frame.f_code.co_filename == FILENAME), None)
        sentence = words.WARNING_AT if line else words.WARNING
        text = sentence.say(self._language, line=line, message=shortened(str(message)))
        if text not in self.warnings and len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(text)
