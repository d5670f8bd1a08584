"""What a check reports, and the line of the user's code that it points to."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from minigrad.engine import Call
from minigrad.support.console import printable
from minigrad.unroll.table import filled

Kind: TypeAlias = Literal[
    "batch-as-time",
    "state-not-carried",
    "one-row",
    "reads-padding",
    "saturated",
    "double-softmax",
    "target-is-input",
    "sees-future",
    "not-trained",
    "stale-gradient",
]


class Place(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class Finding:
    """One mistake. Printed, it reads like a linter's message."""

    kind: Kind
    file: str
    line: int
    measured: str  # the evidence, with this run's numbers
    why: str  # why it matters
    fix: str

    def __repr__(self) -> str:
        lines = [f"{_shortened(self.file)}:{self.line}: [{self.kind}]"]
        for text in (self.measured, self.why, f"Fix: {self.fix}"):
            lines.append(filled(text, indent="  "))
        return printable("\n".join(lines))


def place_of_call(call: Call | None) -> Place:
    """The line of the user's code that called minigrad, as in `place_of_call(node.call)`."""
    if call is None or call.caller is None:
        return Place("<unknown>", 0)
    code = call.caller.code
    lines = (line for start, end, line in code.co_lines() if start <= call.offset < end)
    return Place(code.co_filename, next(lines, None) or code.co_firstlineno)


def _shortened(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)
