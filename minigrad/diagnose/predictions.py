"""The predictions that the loss compares with targets, and how those targets line up with the inputs."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from minigrad.diagnose.reads import MOST_SEQUENCES, Reached, Reads, Value, coordinates_of, output_of, value_of
from minigrad.engine import Array, Node, ops, reachable
from minigrad.nn.losses import log_loss
from minigrad.support.grouping import gathered
from minigrad.timeline.positions import in_parents
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import size

_MOST_STEPS = 24  # whose targets are looked at, for each loss
_MOST_SAMPLES = 4  # of the sequences that ran one at a time
_CHANCE = 1e-3  # a match counts if unrelated data would give it less often than this
_SHORT_SENTENCE = 6  # words
_LOGARITHMS = (ops.log, ops.log_softmax, ops.softplus)


class Prediction(NamedTuple):
    """One step's output for one sequence."""

    step: Step
    sequence: int
    target: Value
    node: Node  # the op that compares the two
    position: int  # flat, in that op's result


class Match(NamedTuple):
    """Of `compared` targets, `equal` are an input. In `examples`, they also differ from the input next to that one."""

    equal: int
    compared: int
    examples: list[Prediction]


class Targets:
    """The predictions of one loss in the user's code."""

    def __init__(self, reads: Reads, predictions: list[Prediction]) -> None:
        self.reads = reads
        self.predictions = predictions
        self._steps = {(row, step.t): step for row in {one.step.row for one in predictions} for step in row.steps}

    def inputs(self, prediction: Prediction, later: int = 0, across: int = 0) -> set[Value]:
        """What is read some steps `later` than a prediction, and some sequences `across` the batch from it."""
        step = self._steps.get((prediction.step.row, prediction.step.t + later))
        return set() if step is None else self.reads.values(step, prediction.sequence + across)

    def match(self, later: int = 0, across: int = 0, share: float = 0.8) -> Match | None:
        """Whether at least this share of the targets are those inputs, and not by chance.

        It is less than all by default, since a sequence's last target is often followed by padding.
        """
        compared = [one for one in self.predictions if self.inputs(one, later, across)]
        equal = [one for one in compared if one.target in self.inputs(one, later, across)]

        # Where the data repeats, a target equals the inputs of several steps. That tells nothing.
        neighbour = 0 if later or across else -1
        telling = [one for one in compared if one.target not in self.inputs(one, neighbour)]
        examples = [one for one in equal if one.target not in self.inputs(one, neighbour)]
        if len(equal) < share * len(compared) or len(examples) < share * len(telling):
            return None
        counts = Counter(value for one in compared for value in self.inputs(one, later, across))
        frequencies = {value: (count - 0.5) / len(compared) for value, count in counts.items()}  # seen once is rarer
        have_neighbours = any(self.inputs(one, neighbour) for one in examples)
        if have_neighbours and _is_beyond_chance([one.target for one in examples], frequencies):
            return Match(len(equal), len(compared), examples)
        return None


def _is_beyond_chance(targets: list[Value], frequencies: dict[Value, float]) -> bool:
    """Whether it is unlikely that inputs with these frequencies equal all these targets."""
    distinct = set(targets)
    # Words and tags are often numbered as they first appear. Then both begin with 0, 1, 2.
    are_first_numbers = distinct <= {(number,) for number in range(_SHORT_SENTENCE + 1)}
    if len(distinct) < 2 or (are_first_numbers and len(distinct) == len(targets) <= _SHORT_SENTENCE):
        return False
    return sum(math.log(frequencies[target]) for target in targets) < math.log(_CHANCE)


def targets_of(reads: Reads) -> list[Targets]:
    """One for each loss. The terms that a loop adds up are one loss."""
    timeline = reads.timeline
    losses = []
    for nodes in gathered((timeline.site[node], node) for node in _comparisons(reads)).values():
        compared = [(node, *_targets_in(reads, node)) for node in nodes]
        starts = []
        terms: list[tuple[Node, int, Array]] = []
        for node, positions, targets in compared:
            numbers = np.arange(len(positions)) + len(terms)
            starts.append(Reached(node, numbers, coordinates_of(positions, node)))
            terms += [(node, position, target) for position, target in zip(positions.tolist(), targets, strict=True)]

        predictions = []
        for number, (step, sequence) in _some_of(reads.steps_behind(starts)).items():
            node, position, target = terms[number]
            predictions.append(Prediction(step, sequence, value_of(target), node, position))
        if predictions:
            losses.append(Targets(reads, predictions))
    return losses


def _some_of(places: dict[int, tuple[Step, int]]) -> dict[int, tuple[Step, int]]:
    """Those of the first steps and sequences. The time that the checks take must not grow with the data."""
    steps: defaultdict[Row, set[Step]] = defaultdict(set)
    for step, _ in places.values():
        if step.row.sample < _MOST_SAMPLES:
            steps[step.row].add(step)
    first = {step for some in steps.values() for step in sorted(some, key=lambda step: step.t)[:_MOST_STEPS]}
    chosen: dict[Hashable, int] = {}
    for number, (step, sequence) in sorted(places.items(), key=lambda item: item[0]):
        if step in first and sequence < MOST_SEQUENCES:
            chosen.setdefault((step, sequence), number)
    return {number: places[number] for number in chosen.values()}


def _comparisons(reads: Reads) -> list[Node]:
    """The ops at which an output meets its target. No weight comes after them, and no other such op."""
    timeline = reads.timeline
    products = [node for node in timeline.ops if node.op is ops.matmul and _weight_of(reads, node)]
    in_model = reachable([*reads.step_of, *products], timeline.parents.__getitem__)
    after_steps = reachable(reads.step_of, timeline.users.__getitem__)
    found = [node for node in timeline.ops if node in after_steps and node not in in_model and _compares(reads, node)]
    sizes = [node for node in timeline.ops if node.op in (ops.power, ops.abs_) or _is_a_square(reads, node)]
    errors = reachable(sizes, timeline.parents.__getitem__)
    found = [node for node in found if node.op is not ops.subtract or node in errors]
    # In `mse_loss(x - correction, y)`, x is no target. A slice of the losses does not hide them, though.
    with_data = [node for node in found if node.op is not ops.index]
    earlier = reachable([parent for node in with_data for parent in node.parents], timeline.parents.__getitem__)
    return [node for node in found if node not in earlier]


def _is_a_square(reads: Reads, node: Node) -> bool:
    """`error * error`, or `error @ error.T`."""
    if node.op not in (ops.multiply, ops.matmul) or len(node.parents) != 2:
        return False
    left, right = node.parents
    return reads.timeline.sources(left) == reads.timeline.sources(right)


def _compares(reads: Reads, node: Node) -> bool:
    if not size(node) or node.dtype.kind != "f":
        return False
    if node.op is ops.take:  # log_p[range(N), classes]
        return len(node.inputs[1]) == len(node.inputs[0].shape) or size(node) == node.shape[0]
    if node.op is ops.index:  # log_p[3], for one sequence
        return size(node) == 1 and node.inputs[0].op in (ops.log_softmax, ops.exp, ops.divide, ops.log)
    if len(node.parents) != 2 or sum(parent in reads.computed for parent in node.parents) != 1:
        return False
    if node.op is ops.multiply:  # one_hot * log_p
        output = next(parent for parent in node.parents if parent in reads.computed)
        return all(source.op in _LOGARITHMS for source in reads.timeline.sources(output))
    return node.op in (ops.subtract, log_loss)


def _targets_in(reads: Reads, node: Node) -> tuple[Array, Array]:
    """A flat position in the op's result for each target that counts for the loss, and those targets as rows."""
    timeline = reads.timeline
    grad = timeline.grad(node)
    counts = np.zeros(node.shape, bool) if grad is None else np.asarray(grad) != 0
    positions = np.arange(size(node)).reshape(node.shape)

    if node.op in (ops.take, ops.index):
        positions = positions[counts]
        _, _, chosen = next(in_parents(node, timeline.operands(node), coordinates_of(positions, node)))
        axis = _axis_of_features(reads, node.inputs[0])
        return (positions[:0], chosen[:0]) if axis is None else (positions, chosen[:, [axis]])

    data = next(parent for parent in node.parents if parent not in reads.computed)
    targets = np.broadcast_to(timeline.values[data], node.shape)
    axis = _axis_of_features(reads, node)
    if axis is None:
        return positions[counts], targets[counts][:, None]
    counts = counts.any(axis)
    # Of a one-hot target, only the largest element passes a gradient back.
    largest = np.take_along_axis(positions, np.abs(targets).argmax(axis, keepdims=True), axis)
    return largest.squeeze(axis)[counts], np.moveaxis(targets, axis, -1)[counts]


def _axis_of_features(reads: Reads, node: Node) -> int | None:
    """The axis of an output's classes or features: it is as long as the last layer is wide. None for one number."""
    if node.op is ops.log_softmax and node.inputs[1]:
        return int(node.inputs[1][0])
    layer = node
    while layer not in reads.step_of and not (layer.op is ops.matmul and _weight_of(reads, layer)):
        computed = [parent for parent in layer.parents if parent in reads.computed]
        outputs = [parent for parent in computed if reads.timeline.roles.get(parent) != "weight"]
        if not outputs:
            return None
        layer = outputs[0]
    axes = [axis for axis, length in enumerate(node.shape) if length == _width_of(reads, layer) > 1]
    return axes[-1] if axes else None


def _width_of(reads: Reads, layer: Node) -> int:
    """How many numbers a state, or a product with a weight, has for each step of one sequence."""
    weight = _weight_of(reads, layer) if layer.op is ops.matmul else None
    if weight is None:
        return next((length for length in reversed(layer.shape) if length > 1), 1)
    if len(weight.shape) < 2:
        return 1
    return weight.shape[-2 if weight is layer.inputs[0] else -1]


def has_bottleneck(reads: Reads, features: int) -> bool:
    """Whether a layer is narrower than the data, or a state is narrower than one before it and one after it."""
    products = [node for node in reads.timeline.ops if node.op is ops.matmul and _weight_of(reads, node)]
    if any(_width_of(reads, node) < features for node in [*reads.step_of, *products]):
        return True
    states = [output_of(row.steps[0]) for row in reads.timeline.rows if row.sample == 0]
    widths = [_width_of(reads, state) for state in states if state is not None]
    return any(max(widths[:i]) > widths[i] < max(widths[i + 1 :]) for i in range(1, len(widths) - 1))


def _weight_of(reads: Reads, product: Node) -> Node | None:
    return next((parent for parent in product.parents if reads.timeline.roles.get(parent) == "weight"), None)
