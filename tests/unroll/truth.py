"""What a generated program knows of itself. Nothing here uses `unroll` or `draw`.

A program runs once as its author wrote it, and twice more while it reports to a `Truth`:

- with its graph whole, for the values and the gradients;
- with its graph cut at every state, so that a gradient reaches only what a tensor reads directly.
"""

import os
from dataclasses import dataclass, field

import numpy as np

import minigrad as mg


def seeds(count):
    """MINIGRAD_SEEDS=1000:3000 runs those seeds instead."""
    start, stop = os.environ.get("MINIGRAD_SEEDS", f"0:{count}").split(":")
    return range(int(start), int(stop))


@dataclass(frozen=True)
class Run:
    """One recurrence over one sequence."""

    name: str
    length: int
    start: int = 0  # the column of its first position
    reverse: bool = False
    lag: int = 1

    def before(self, t):
        """The position whose state step t reads. It is outside the sequence for an initial state."""
        return t + self.lag if self.reverse else t - self.lag


@dataclass(eq=False)
class Fact:
    """One tensor of one step."""

    kind: str  # "input", "state" or "result"
    run: Run
    t: int
    name: str
    value: np.ndarray
    made: mg.Tensor = field(repr=False)  # as it was computed
    read: mg.Tensor = field(repr=False)  # as later ops read it
    is_running: np.ndarray | bool = True  # for each sequence of the batch: False where this step is padding
    reads: list = field(default_factory=list, repr=False)  # the inputs and states that it is computed from, directly

    @property
    def column(self):
        return self.run.start + self.t

    @property
    def grad(self):
        return grad_of(self.made)

    def __str__(self):
        return f"{self.name} of {self.run.name} at t = {self.t + 1}"


def grad_of(tensor):
    return np.zeros(tensor.shape) if tensor.grad is None else tensor.grad.numpy()


def followed(tensor):
    """An equal tensor, whose gradient is only what comes through it."""
    if not tensor.requires_grad:
        return tensor.clone().requires_grad_()
    copy = tensor * 1
    copy.retain_grad()
    return copy


class Truth:
    def __init__(self, is_cut=False):
        self.is_cut = is_cut
        self.is_listening = True  # not in an earlier epoch, or for a sample that the picture leaves out
        self.facts = []
        self.received = {}  # by run, step and name: the state as the step's cell reads it
        self.uses = {}  # by weight's name and step: the weight as that step reads it
        self.feedback = set()  # from which column to which an output goes, through an op with no gradient
        self.loss = None
        self.loss_reads = []

    def input(self, run, t, tensor, value=None):
        """`value` is the token, if the tensor is its embedding."""
        if not self.is_listening:
            return tensor
        read = followed(tensor.detach() if self.is_cut else tensor)
        value = tensor if value is None else value
        self.facts.append(Fact("input", run, t, "x", value.detach().numpy(), read, read))
        return read

    def receive(self, run, t, name, tensor):
        if not self.is_listening:
            return tensor
        self.received[run, t, name] = followed(tensor)
        return self.received[run, t, name]

    def state(self, run, t, name, tensor, is_running=True):
        if not self.is_listening:
            return tensor
        tensor.retain_grad()
        read = followed(tensor.detach()) if self.is_cut else tensor
        self.facts.append(Fact("state", run, t, name, tensor.detach().numpy(), tensor, read, is_running))
        return read

    def result(self, run, t, name, tensor):
        """An output or a term of the loss."""
        if self.is_listening:
            self.facts.append(Fact("result", run, t, name, tensor.detach().numpy(), tensor, tensor))

    def fed_back(self, t):
        """Step t's input was chosen by the output of the step before."""
        if self.is_listening:
            self.feedback.add((t - 1, t))

    def use(self, t, name, weight):
        if not self.is_listening:
            return weight
        self.uses[name, t] = followed(weight)
        return self.uses[name, t]

    def of_kind(self, *kinds):
        return [fact for fact in self.facts if fact.kind in kinds]

    def state_at(self, run, t, name):
        found = [fact for fact in self.of_kind("state") if (fact.run, fact.t, fact.name) == (run, t, name)]
        return found[0] if found else None


def truth_of(program):
    """`program(truth)` returns the loss, and reports to the truth as it runs."""
    whole, cut = Truth(), Truth(is_cut=True)
    whole.loss = program(whole)
    whole.loss.backward()
    cut.loss = program(cut)

    sources = cut.of_kind("input", "state")
    twins = whole.of_kind("input", "state")
    rng = np.random.default_rng(0)

    def read_by(tensor):
        if not tensor.requires_grad:
            return []
        direction = mg.tensor(rng.normal(size=tensor.shape))
        grads = mg.autograd.grad(
            tensor, [fact.read for fact in sources], direction, retain_graph=True, allow_unused=True
        )
        return [twin for twin, grad in zip(twins, grads, strict=True) if grad is not None and grad.any()]

    for fact, twin in zip(cut.facts, whole.facts, strict=True):
        if fact.kind != "input":
            twin.reads = read_by(fact.made)
    whole.loss_reads = read_by(cut.loss)
    return whole
