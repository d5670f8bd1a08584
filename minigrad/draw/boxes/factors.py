"""The factor ∂hₜ/∂hₜ₋₁ on each state's wire. A wire into folded steps has the product of their factors."""

import functools
import itertools
import math

import numpy as np

from minigrad.draw.boxes.parts import Diagram, Wire
from minigrad.draw.text import ALARM, TEAL, Line, number, subscripted
from minigrad.engine import Array
from minigrad.support.words import say
from minigrad.timeline.columns import Columns
from minigrad.timeline.steps import Step
from minigrad.unroll.factors import by_sequence, gain, step_jacobian

_MOST_WALKS = 4096  # for one fold. Each unit of each step takes one


class Factors:
    def __init__(self, columns: Columns, language: str) -> None:
        self._columns = columns
        self._timeline = columns.flow.timeline
        self._language = language
        self._jacobians: dict[tuple[Step, str], Array | None] = {}  # each diagram that is tried needs the same ones

    def add_to(self, diagram: Diagram) -> None:
        """A cell may get one state by several wires. The first has the label."""
        spans = {span.start: span for span, _ in diagram.spans}
        labelled = set()
        notes = []
        for wire in diagram.wires:
            cell = wire.target
            key = next(filter(None, map(self._columns.state_of, wire.links)), None)
            if not wire.state or key is None or cell.step is None or (cell, wire.state) in labelled:
                continue
            steps = [step for step in cell.step.row.as_run() if step.column in spans[cell.column or 0]]
            jacobian = self._through(steps, key)
            if jacobian is not None:
                labelled.add((cell, wire.state))
                wire.factor = _label(wire, steps, key, jacobian)
                notes += self._notes(steps[0], key)
        diagram.factor_notes = list(dict.fromkeys(notes))

    @np.errstate(all="ignore")
    def _through(self, steps: list[Step], key: str) -> Array | None:
        """None if no gradient goes back through the steps, if they are no chain, or if it would take too long."""
        if not all(key in step.states and self._timeline.place.get(step.states[key]) is step for step in steps):
            return None
        is_chain = all(after.incoming.get(key) is before.states[key] for before, after in itertools.pairwise(steps))
        _, units = by_sequence(self._timeline, steps[0], steps[0].states[key]).shape
        if not is_chain or (len(steps) > 1 and units * len(steps) > _MOST_WALKS):
            return None
        matrices = []
        for step in steps:
            if (step, key) not in self._jacobians:
                self._jacobians[step, key] = step_jacobian(self._timeline, step, key)
            matrix = self._jacobians[step, key]
            if matrix is None:
                return None
            matrices.append(matrix)
        return functools.reduce(np.matmul, reversed(matrices))

    def _notes(self, step: Step, key: str) -> list[str]:
        language = self._language
        sequences, units = by_sequence(self._timeline, step, step.states[key]).shape
        notes = [say("Going back, the gradient is multiplied by each factor ∂·/∂·.", language)]
        if units > 1:
            notes.append(say("‖·‖₂ is its spectral norm.", language))
        if len(step.states) > 1:
            notes.append(say("Each factor holds the other states fixed.", language))
        if sequences > 1:
            notes.append(say("The factors are those of the batch's first sequence.", language))
        return notes


def _label(wire: Wire, steps: list[Step], key: str, jacobian: Array) -> list[Line]:
    first, last = steps[0], steps[-1]
    state = wire.state or ""
    before = first.t + 1 - wire.target.direction * first.lag.get(key, 1)
    set_anew = subscripted(f"{state}′", before)
    received = set_anew if set_anew in wire.source.names else subscripted(state, before)
    derivative = f"∂{subscripted(state, last.t + 1)}/∂{received}"

    size = gain(jacobian)
    text = f"{size:.3f}".replace("-", "−") if 0.1 <= abs(size) < 10 else number(size)
    return [
        Line(derivative if jacobian.size == 1 else f"‖{derivative}‖₂", 9, TEAL),
        Line(text, 9, TEAL if math.isfinite(size) else ALARM, is_gradient=True, answer=text),
    ]
