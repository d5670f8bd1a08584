"""What has happened to a leaf between one `backward()` and the next. `diagnose/updates.py` reads it.

A graph shows one pass alone, so these few counts are kept as training runs. They hold no array and no graph.
"""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

from minigrad.engine.support.calls import Call

now = itertools.count(1).__next__  # a clock that only puts events in order


class Pass:
    """One call of `backward()`."""

    def __init__(self, call: Call | None) -> None:
        self.time = now()
        self.call = call
        self.is_first = True  # none of its leaves has had a gradient before
        self.new_without_optimizer: list[Call] = []  # what made the parameters that got their first gradient


class Latest:
    """The latest events in the process that belong to no one leaf."""

    backward: Pass | None = None
    empty_step: Call | None = None  # an optimizer's `step()` that found no gradient at all
    empty_step_time = 0


class Training:
    """The record of one leaf."""

    made_by: Call | None = None  # of a Parameter
    made_at = 0
    is_pretrained = False  # its value came from a state dict or from `from_pretrained`
    optimizer: "weakref.ref[Any] | None" = None  # the latest that was given this leaf
    optimizer_made_by: Call | None = None
    is_stepped = False  # a built-in `step()` has used its gradient since the latest pass

    latest: Pass | None = None
    previous: Pass | None = None
    passes = 0
    updates = 0
    updates_since_zeroing = 0
    # While it has never been updated, these count the times that ...
    left_behind = 0  # ... other leaves were updated
    discarded = 0  # ... its gradient was zeroed
    empty_steps = 0  # ... a `step()` found no gradient

    _serial = -1  # of its node in the latest pass
    _value: "weakref.ref[Any] | None" = None

    @property
    def has_optimizer(self) -> bool:
        return self.optimizer is not None and self.optimizer() is not None

    def join(self, optimizer: object, call: Call | None) -> None:
        """A new optimizer is a new start."""
        self.optimizer = weakref.ref(optimizer)
        self.optimizer_made_by = call
        self.left_behind = self.discarded = self.empty_steps = 0

    def look_back(self, node: Any) -> bool:
        """Count what has happened since the latest pass, given its node now. Returns whether it was updated."""
        if self.latest is None or self._value is None:
            return False
        # Arrays are copy-on-write, so a write of any kind gives it another array.
        was_written = node.serial > self._serial and node.value is not self._value()
        was_updated = self.is_stepped or was_written
        grad = node.info.grad
        was_zeroed = grad is None or not grad._latest().any()

        if was_zeroed:
            self.updates_since_zeroing = 0
        elif self.is_stepped or (was_written and not self._is_left_to_step()):
            self.updates_since_zeroing += 1

        self.updates += was_updated
        if not self.updates:
            self.discarded += was_zeroed
            self.empty_steps += Latest.empty_step_time > self.latest.time
        return was_updated

    def _is_left_to_step(self) -> bool:
        """If so, another write is no update: it may clamp the weight, or zero a padding row."""
        optimizer = None if self.optimizer is None else self.optimizer()
        return optimizer is not None and bool(optimizer._has_builtin_rule())

    def enter(self, this: Pass, node: Any) -> None:
        if self.passes:
            this.is_first = False
        elif self.made_by is not None and not self.has_optimizer:
            this.new_without_optimizer.append(self.made_by)
        self.passes += 1
        self.previous = self.latest
        self.latest = this
        self.is_stepped = False
        self._serial = node.serial
        self._value = weakref.ref(node.value)


def look_back(leaves: Sequence[tuple[Training, Any]]) -> None:
    """For the leaves of one graph, each with its node."""
    was_updated = [record.look_back(node) for record, node in leaves]
    if any(was_updated):
        for record, _ in leaves:
            if record.passes and not record.updates:
                record.left_behind += 1


def note_pass(nodes: Sequence[Any], call: Call) -> None:
    """`backward()` is about to add to the `.grad` of these leaves."""
    leaves = [(node.info.training, node) for node in nodes]
    look_back(leaves)
    Latest.backward = this = Pass(call)
    for record, node in leaves:
        record.enter(this, node)
