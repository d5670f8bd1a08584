"""Rows and steps: the grid that a recurrent graph is sorted into."""

import itertools
import weakref
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from minigrad.engine import Node, TensorInfo

T = TypeVar("T")
Use: TypeAlias = tuple[Node, int]  # an op, and the position of one of its operands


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
    is_mirrored: bool = False  # its loop counted forwards, over an input that runs backwards
    recurrent: list[TensorInfo] = field(default_factory=list, repr=False)  # the weights that multiply its state
    pass_number: int = 0  # from 1, if its layer was run several times; otherwise 0
    is_sample: bool = False  # one loop ran the same recurrence on several sequences, one at a time
    sample: int = 0  # which of those this is

    def add_step(self, t: int, nodes: list[Node]) -> "Step":
        step = Step(weakref.ref(self), t, nodes)
        self.steps.append(step)
        return step

    def append(self, later: "Row") -> None:
        """Take over the steps of a row that goes on where this one ends."""
        offset = self.steps[-1].t + 1 - later.steps[0].t
        for step in later.steps:
            step._row = weakref.ref(self)
            step.t += offset
        self.steps += later.steps
        self.is_declared = self.is_declared and later.is_declared

    def mirror(self) -> None:
        """Number its steps from the other end."""
        last = self.steps[-1].t
        for step in self.steps:
            step.t = last - step.t
        self.steps.reverse()
        self.reverse = not self.reverse
        self.is_mirrored = True

    def as_listed(self) -> list["Step"]:
        """The steps in the order of `unroll`'s arrays, which is the order of the loop's own input."""
        return self.steps[::-1] if self.is_mirrored else self.steps

    def as_run(self) -> list["Step"]:
        """The steps in the order in which they ran."""
        return self.steps[::-1] if self.reverse else self.steps[:]

    def rename(self, old: str, new: str) -> None:
        """Give a state another name, in every step."""
        for step in self.steps:
            step.states = _renamed(step.states, old, new)
            step.incoming = _renamed(step.incoming, old, new)
            step.lag = _renamed(step.lag, old, new)
            step.named = _renamed(step.named, old, new)
            step.reads = {use: new if name == old else name for use, name in step.reads.items()}


@dataclass(eq=False)
class Step:
    """The ops of one row in one round of its loop. Inputs, weights and running totals are in no step."""

    _row: weakref.ref[Row]  # weak, so that a dropped graph is freed at once, without the cycle collector
    t: int  # from 0
    nodes: list[Node] = field(default_factory=list, repr=False)  # in the order of recording
    cell: list[Node] = field(default_factory=list, repr=False)  # those of them that lead to its states
    states: dict[str, Node] = field(default_factory=dict, repr=False)  # what it hands on
    incoming: dict[str, Node] = field(default_factory=dict, repr=False)  # the same states, as it receives them
    reads: dict[Use, str] = field(default_factory=dict, repr=False)  # every place where it reads one of those
    lag: dict[str, int] = field(default_factory=dict, repr=False)  # how many steps back each of those was made
    named: dict[str, Node] = field(default_factory=dict, repr=False)  # its states, named ops and named inputs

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
    if name not in taken:
        return name
    numbered = (f"{name}_{count}" for count in itertools.count(2))
    return next(candidate for candidate in numbered if candidate not in taken)


def _renamed(by_name: dict[str, T], old: str, new: str) -> dict[str, T]:
    return {new if name == old else name: value for name, value in by_name.items()}
