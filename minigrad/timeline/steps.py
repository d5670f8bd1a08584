"""Rows and steps: the grid that a recurrent graph is sorted into."""

import itertools
import weakref
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from minigrad.engine import Node, TensorInfo


@dataclass(eq=False)
class Row:
    """One recurrence: one layer in one direction, over one sequence."""

    layer: int = 0
    reverse: bool = False
    steps: list["Step"] = field(default_factory=list, repr=False)  # in the order of time, even if it ran in reverse
    name: str = ""  # unique in its graph, such as "encoder.l1_reverse"
    module: str = ""
    kind: str = ""  # the module's class; empty for bare tensors
    start: int = 0  # the column of t = 0: a decoder starts where its encoder ends
    is_declared: bool = True  # by a layer, `scan` or `mg.step`
    recurrent: list[TensorInfo] = field(default_factory=list, repr=False)  # the weights that multiply its state
    sample: int = 0  # if the same recurrence ran on several sequences, one at a time: which of them this is

    def as_listed(self) -> list["Step"]:
        """The steps in the order of `unroll`'s arrays. A plain loop's are as they ran, even if it read backwards."""
        return self.steps if self.is_declared else self.as_run()

    def as_run(self) -> list["Step"]:
        """The steps in the order in which they ran."""
        return sorted(self.steps, key=lambda step: step.nodes[0].serial)


@dataclass(eq=False)
class Step:
    """The ops of one row at one time. Inputs and weights are in no step."""

    _row: weakref.ref[Row]  # weak, so that a dropped graph is freed at once, without the cycle collector
    t: int  # from 0
    nodes: list[Node] = field(default_factory=list, repr=False)  # in the order of recording
    states: dict[str, Node] = field(default_factory=dict, repr=False)  # what it hands on
    incoming: dict[str, Node] = field(default_factory=dict, repr=False)  # the same states, as it receives them
    named: dict[str, Node] = field(default_factory=dict, repr=False)  # its states, named ops and named inputs
    result: Node | None = None  # in a plain loop: the state that the recurrent weight reads next
    is_reset: bool = False  # whether it starts from a new state, in the middle of a sequence

    @property
    def row(self) -> Row:
        row = self._row()
        assert row is not None
        return row

    @property
    def column(self) -> int:
        return self.row.start + self.t


def place_of(rows: Iterable[Row]) -> dict[Node, Step]:
    """The step that each op is in."""
    return {node: step for row in rows for step in row.steps for node in step.nodes}


def unused(name: str, taken: Container[str]) -> str:
    """The name or, if it is taken, name_2, name_3 and so on."""
    numbered = (f"{name}_{count}" for count in itertools.count(2))
    return next(x for x in numbered if x not in taken) if name in taken else name
