"""Run the user's code, and find what to draw."""

import builtins
import contextvars
import functools
import io
import linecache
import sys
from types import ModuleType
from typing import Any, NoReturn

import minigrad as mg
from minigrad.cli.budget import size_of
from minigrad.cli.notebook import keep_latest_backward
from minigrad.diagnose import _first_of
from minigrad.diagnose.updates import Leaves, findings_in_updates, weights_in
from minigrad.draw import draw
from minigrad.timeline.given import LATEST, roots_from
from playground import words
from playground.errors import FILENAME, InputIsUnavailable
from playground.settings import own_interpreter

SCALE = (1e-4, 1e2)  # the same in every picture, so that the colours show what a slider does to the gradient
_MOST_OPS = 100_000
_MOST_MEGABYTES = 300


class NothingToDraw(Exception):
    """The code ran without an error. The message says what to write."""


class Program:
    """The user's code and, once it has run, its drawing."""

    def __init__(self, code: str, language: str) -> None:
        self.code = code
        self.language = language
        self.findings_in_updates: list[mg.Finding] = []
        self._drawn: tuple[mg.Drawing, mg.Tensor] | None = None

    @property
    def drawing(self) -> mg.Drawing:
        assert self._drawn is not None
        return self._drawn[0]

    def publish_source(self) -> None:
        """Tracebacks, and the names in pictures, read the source from linecache."""
        lines = io.StringIO(self.code, newline=None).readlines()
        linecache.cache[FILENAME] = (len(self.code), None, lines, FILENAME)

    def run(self) -> None:
        """It draws what the code gave to `mg.draw`, or else its last `backward()`, or else its variable `loss`."""
        self.publish_source()
        main = ModuleType("__main__")
        latest_loss = self._execute(main)
        if self._drawn is None:
            self._draw(self._checked(vars(main).get("loss") if latest_loss is None else latest_loss))

        # These findings read the optimizers and the counts of this run, so they cannot wait for their tab.
        assert self._drawn is not None
        drawing, loss = self._drawn
        if drawing._timeline.has_grads:
            self.findings_in_updates = findings_in_updates(Leaves(loss, weights_in(drawing._timeline)))

    def _execute(self, main: ModuleType) -> mg.Tensor | None:
        """Returns the loss of the last `backward()`."""
        compiled = compile(self.code, FILENAME, "exec", dont_inherit=True)
        main.__file__ = FILENAME
        with own_interpreter(main):
            sys.argv = [FILENAME]
            sys.stdin = io.StringIO()
            builtins.input = _no_input
            mg.draw = functools.wraps(draw)(functools.partial(self._draw))
            keep_latest_backward()
            contextvars.Context().run(exec, compiled, vars(main))
            return LATEST.loss

    def _draw(self, root: Any = None, **options: Any) -> mg.Drawing:
        """`mg.draw`, with the playground's defaults."""
        drawing = draw(root, **{"scale": SCALE, "language": self.language, **options})
        self._drawn = (drawing, _first_of(roots_from(root, "draw")))
        return drawing

    def _checked(self, loss: object) -> mg.Tensor:
        if loss is None:
            raise NothingToDraw(words.NO_LOSS.say(self.language))
        if not isinstance(loss, mg.Tensor):
            raise NothingToDraw(words.LOSS_IS_NO_TENSOR.say(self.language, type=type(loss).__name__))
        size = size_of(loss)
        if size.op_count == 0:
            raise NothingToDraw(words.LOSS_HAS_NO_GRAPH.say(self.language))
        megabytes = round(size.value_bytes / 1e6)
        if size.op_count > _MOST_OPS or megabytes > _MOST_MEGABYTES:
            limits = {"most_ops": _MOST_OPS, "most_megabytes": _MOST_MEGABYTES}
            raise NothingToDraw(words.TOO_LARGE.say(self.language, ops=size.op_count, megabytes=megabytes, **limits))
        return loss


def _no_input(prompt: object = "", /) -> NoReturn:
    raise InputIsUnavailable
