"""Checks of the updates. They read the counts of engine/support/training.py, and need no replay."""

import copy
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from minigrad.api import Tensor
from minigrad.diagnose.finding import Finding, Place, place_of_call
from minigrad.engine import Call, Node, TensorInfo, history, ops
from minigrad.engine.support.training import Latest, Training, look_back
from minigrad.optim import Optimizer
from minigrad.timeline.model import Timeline

_ENOUGH = 2  # once is no evidence: in a GAN, each network gets a gradient from the other's update
_CRITIC_UPDATES = 10  # a generator may wait while the network that reads its output is updated several times


class Leaf(NamedTuple):
    name: str
    node: Node
    record: Training


class Leaves:
    """The weights that a loss depends on, in the order of their first use, with their records as of now."""

    def __init__(self, loss: Tensor, weights: Container[TensorInfo], optimizer: Optimizer | None = None) -> None:
        """Parameters are always weights. `weights` tells which plain tensors are, and not inputs or initial states."""
        nodes: dict[TensorInfo, Node] = {}
        for user in history([loss._current_node()]):
            for node in user.parents:
                if user.requires_grad and node.requires_grad and node.op is None and node.info is not None:
                    nodes[node.info] = node

        groups = [] if optimizer is None else optimizer.param_groups
        held = {parameter._own_info() for group in groups for parameter in group["params"]}
        self.all: list[Leaf] = []
        for info, node in nodes.items():
            record = copy.copy(info.training)
            if info in held and not record.has_optimizer:  # the optimizer is a copy, or came from a file
                record.join(optimizer, None)
            if info.is_parameter or info in weights or info in held or record.optimizer is not None:
                self.all.append(Leaf(info.name or f"a tensor of shape {node.shape}", node, record))
        look_back([(leaf.record, leaf.node) for leaf in self.all])

        self.never_updated = [leaf for leaf in self.all if leaf.record.passes and not leaf.record.updates]
        # A program that optimizes an input alone leaves the model as it is on purpose.
        self.trained = [leaf for leaf in self.all if leaf.record.updates and _is_weight(leaf.node, weights)]

    @property
    def rounds(self) -> int:
        """How many updates there have been, or should have been."""
        records = [leaf.record for leaf in self.all]
        return max((max(record.updates, record.discarded, record.empty_steps) for record in records), default=0)


def weights_in(timeline: Timeline) -> set[TensorInfo]:
    """The plain tensors that are used as weights. A target or an input may require grad too, and is none."""
    weights = set(timeline.weights)  # those that steps share
    for product in timeline.ops:
        if product.op is ops.matmul:
            factors = [node for node in product.parents if timeline.roles.get(node) == "weight"]
            variables = {variable for node in factors for variable in timeline.made_of.get(node, ())}
            if len(factors) == 1:
                weights |= variables
            else:  # one of the two may be an input
                weights -= variables
    return weights


def findings_in_updates(leaves: Leaves) -> list[Finding]:
    return [finding for check in CHECKS for finding in check(leaves)]


def stale_gradient(leaves: Leaves) -> Iterator[Finding]:
    """Two updates used the same sum in `.grad`."""
    # Beside an optimizer, a write by hand may use no gradient, as when a target network follows the model.
    with_optimizer = [leaf for leaf in leaves.all if leaf.record.has_optimizer]
    stale = [leaf for leaf in with_optimizer or leaves.all if leaf.record.updates_since_zeroing >= _ENOUGH]
    if stale:
        count = max(leaf.record.updates_since_zeroing for leaf in stale)
        yield Finding(
            "stale-gradient",
            *_place_of_backward(stale[0]),
            f"The .grad of {_listed(stale)} was not zeroed between {count} updates.",
            "backward() adds to .grad. So each update applies the gradients of the earlier updates again.",
            "Call zero_grad() on each optimizer at every update, before backward()."
            if with_optimizer
            else "Set each weight's .grad to None after its update.",
        )


def left_out(leaves: Leaves) -> Iterator[Finding]:
    """Other weights are updated, and no optimizer has this one. A pretrained layer may be frozen in that way."""
    left = [leaf for leaf in leaves.never_updated if leaf.record.left_behind >= _ENOUGH]
    left = [leaf for leaf in left if not leaf.record.has_optimizer and not leaf.record.is_pretrained]
    if not left or not leaves.trained:
        return
    optimizers = [leaf.record.optimizer_made_by for leaf in leaves.trained if leaf.record.optimizer_made_by]
    if optimizers:
        place = place_of_call(optimizers[0])
        fix = "Give them to the optimizer. parameters() finds only nn.Parameter and modules, and not in a plain list or"
        fix += " dict: use nn.ModuleList or nn.ParameterList."
    else:
        place = _place_of_backward(left[0])
        fix = "Add them to the weights that you update."
    measured = f"{_never_updated(left)} Other weights were updated {left[0].record.left_behind} times."
    if left[0].record.made_by is not None:  # a layer in a plain list has no name but "weight"
        file, line = place_of_call(left[0].record.made_by)
        measured += f" {left[0].name} was made at line {line}" + ("." if file == place.file else f" of {file}.")
    yield Finding(
        "not-trained",
        *place,
        measured,
        "These weights keep their first values, so that part of the model does not learn.",
        f"{fix} If they are frozen on purpose, call requires_grad_(False) on them.",
    )


def never_stepped(leaves: Leaves) -> Iterator[Finding]:
    """An optimizer has the weight, and its gradient is zeroed again and again with no update."""
    idle = [leaf for leaf in leaves.never_updated if leaf.record.has_optimizer and leaf.record.discarded >= _ENOUGH]
    if not idle:
        return
    record = idle[0].record
    order = [leaf.node for leaf in leaves.all]
    may_be_generator = leaves.trained and order.index(idle[0].node) < order.index(leaves.trained[0].node)
    if may_be_generator and record.discarded < _CRITIC_UPDATES:
        return
    yield Finding(
        "not-trained",
        *_place_of_backward(idle[0]),
        f"{_never_updated(idle)} The gradient was zeroed {record.discarded} times before any step() used it.",
        "backward() only computes the gradient. The weights change in the optimizer's step().",
        "Call step() on each optimizer after backward(), and before zero_grad().",
    )


def optimizer_of_another_model(leaves: Leaves) -> Iterator[Finding]:
    """No weight is updated or has an optimizer, while some optimizer steps with no gradient."""
    if any(leaf.record.updates or leaf.record.has_optimizer for leaf in leaves.all):
        return
    missed = [leaf for leaf in leaves.never_updated if leaf.record.empty_steps >= _ENOUGH]
    if missed:
        yield Finding(
            "not-trained",
            *place_of_call(Latest.empty_step),
            f"{_never_updated(missed)} This step() found no gradient on any of its parameters.",
            "The optimizer holds other tensors than those that the loss depends on, so the model does not learn.",
            "Make the optimizer after the model, from that model's parameters().",
        )


def made_anew(leaves: Leaves) -> Iterator[Finding]:
    """A parameter is younger than the previous pass, in which the same line gave another one its first gradient."""
    places: dict[Place, list[Leaf]] = {}
    for leaf in leaves.all:
        is_untrained = not leaf.record.updates and not leaf.record.has_optimizer
        # Zeros made anew are a usual way to write an initial state.
        if is_untrained and np.any(leaf.node.value) and _replaces_another(leaf.record, leaves):
            places.setdefault(_place_of_making(leaf.record.made_by), []).append(leaf)
    for place, new in places.items():
        yield Finding(
            "not-trained",
            *place,
            f"This line made {_listed(new)} anew for this pass, as it did for the pass before.",
            "A new parameter starts from new values, and no optimizer has it. So it does not learn.",
            "Make the layer or parameter once, in __init__, and only use it in forward().",
        )


CHECKS = [stale_gradient, left_out, never_stepped, optimizer_of_another_model, made_anew]


def _replaces_another(record: Training, leaves: Leaves) -> bool:
    """Only a weight that is in both passes shows that they belong to one model, and not to two experiments."""
    if record.made_by is None or record.passes > 1 or not leaves.trained:
        return False
    older = leaves.trained[0].record
    for earlier in (older.latest, older.previous):
        if earlier is not None and earlier.time < record.made_at:
            return _place_of_making(record.made_by) in map(_place_of_making, earlier.new_without_optimizer)
    return False


def _is_weight(node: Node, weights: Container[TensorInfo]) -> bool:
    return node.info is not None and (node.info.is_parameter or node.info in weights)


def _place_of_making(call: Call | None) -> Place:
    """The line that called the outermost constructor."""
    while call is not None and call.caller is not None and call.caller.code.co_name == "__init__":
        call = call.caller
    return place_of_call(call)


def _place_of_backward(leaf: Leaf) -> Place:
    latest = leaf.record.latest
    return place_of_call(None if latest is None else latest.call)


def _never_updated(leaves: list[Leaf]) -> str:
    return f"In {leaves[0].record.passes} passes, a gradient reached {_listed(leaves)}, but no update did."


def _listed(leaves: list[Leaf]) -> str:
    """Such as "weight, bias and 2 more"."""
    names = [leaf.name for leaf in leaves]
    if len(names) > 3:
        names[2:] = [f"{len(names) - 2} more"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
