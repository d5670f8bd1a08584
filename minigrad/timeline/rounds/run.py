"""A loop's ops, round by round."""

from dataclasses import dataclass, field
from typing import Literal

from minigrad.engine import Loop, Node


@dataclass(eq=False)
class Run:
    """One execution of a loop. It has only the ops that are in the graph, in the order of recording."""

    kind: Literal["python", "scan", "marked", "written out"]
    rounds: list[list[Node]] = field(default_factory=list)
    times: list[int] | None = None  # of a declared loop: the time step that each round was given
    loop: Loop | None = None  # of a scan
    outer: "Run | None" = None  # the loop directly around it in the same function

    @property
    def is_declared(self) -> bool:
        return self.kind in ("scan", "marked")

    @property
    def may_hide_turns(self) -> bool:
        """A turn of an outer loop looks like a turn of this one, if the outer loop ran no op of its own between."""
        if self.kind == "written out":
            return True
        return self.outer is not None and len(self.outer.rounds) == 1
