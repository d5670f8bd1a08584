"""Checks of how the inputs, the steps and the targets line up."""

from collections.abc import Iterator

import numpy as np

from minigrad.diagnose.finding import Finding, place_of_call
from minigrad.diagnose.predictions import Prediction, Targets, has_bottleneck, targets_of
from minigrad.diagnose.reads import Reads, count_sequences, output_of
from minigrad.engine import Array, Node, chain_rule, gradients_at, ops, reachable
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step

_LONGEST_SHIFT = 8  # between an input and the target that equals it, in steps

_MIXES_SEQUENCES = "The state passes from one sequence to the next, and no step sees the earlier steps of its own."
_SWAP_AXES = "Give the recurrence the time axis. A layer takes (time, batch, features), unless batch_first=True."


def check_targets(timeline: Timeline) -> Iterator[Finding]:
    """The checks share what they learn about the steps' inputs."""
    if not timeline.rows:
        return
    reads = Reads(timeline)
    losses = targets_of(reads)
    on_wrong_axis = [*runs_along_the_batch(reads, losses)]
    for targets in losses:
        on_wrong_axis += runs_across_the_shift(targets)
        yield from target_is_input(targets)
        yield from sees_future(targets)
    yield from on_wrong_axis[:1]  # the layers above the first have the same mistake


def runs_along_the_batch(reads: Reads, losses: list[Targets]) -> Iterator[Finding]:
    """The first and the last step of one sequence read different items of a DataLoader's batch."""
    for row in reads.timeline.rows:
        state = output_of(row.steps[0])
        if state is None or not row.recurrent or row.sample > 0:
            continue
        first = reads.batch_item(row.steps[0])
        last = first and reads.batch_item(row.steps[-1])
        if first is None or last is None or first.base is not last.base or first.number == last.number:
            continue
        # A loader that keeps the order may cut one long sequence into pieces. Then its items are the steps.
        if not first.batch.is_shuffled and (count_sequences(state) == 1 or _items_are_steps(row, losses)):
            continue
        measured = (
            f"The {len(row.steps)} steps run along axis {first.batch.axis} of a batch of shape {first.base.shape}. "
            f"The DataLoader put its {first.base.shape[first.batch.axis]} items on that axis."
        )
        yield Finding("batch-as-time", *place_of_call(state.call), measured, _MIXES_SEQUENCES, _SWAP_AXES)


def _items_are_steps(row: Row, losses: list[Targets]) -> bool:
    """The targets follow the steps. Overlapping windows do that too, but they also follow the other axis."""
    own = [targets for targets in losses if targets.predictions[0].step.row.start == row.start]
    return any(targets.match(later=1) and not targets.match(across=1) for targets in own)


def runs_across_the_shift(targets: Targets) -> Iterator[Finding]:
    """Each target is the input of the next sequence at the same step, and not that of a later step."""
    match = targets.match(across=1)
    steps = {prediction.step for prediction in targets.predictions}
    # With overlapping windows and one target for each, the next window ends with that target.
    if match is None or len(steps) < 2 or _shift_in_time(targets) or _is_smoother_in_time(targets):
        return
    row = match.examples[0].step.row
    lowest = next(other for other in targets.reads.timeline.rows if other.start == row.start)
    state = output_of(lowest.steps[0]) or match.examples[0].node
    measured = (
        f"{match.equal} of {match.compared} targets that were compared equal the input of the next sequence in the "
        f"batch. So time runs along that axis, but the {len(row.steps)} steps run along the other."
    )
    yield Finding("batch-as-time", *place_of_call(state.call), measured, _MIXES_SEQUENCES, _SWAP_AXES)


def _shift_in_time(targets: Targets) -> int | None:
    """How many steps later the targets come as inputs."""
    return next((shift for shift in range(1, _LONGEST_SHIFT + 1) if targets.match(later=shift)), None)


def _is_smoother_in_time(targets: Targets) -> bool:
    """A signal may be cut into pieces, each with the next piece as its target. It changes little within a piece."""
    values = {(one.step.t, one.sequence): np.array(one.target) for one in targets.predictions}
    if len({value.shape for value in values.values()}) > 1 or all((value % 1 == 0).all() for value in values.values()):
        return False

    def change(later: int, across: int) -> float:
        pairs = [(value, values.get((t + later, sequence + across))) for (t, sequence), value in values.items()]
        changes = [np.abs(other - value).sum() for value, other in pairs if other is not None]
        return float(np.mean(changes)) if changes else 0.0

    return change(1, 0) < change(0, 1) / 2


def target_is_input(targets: Targets) -> Iterator[Finding]:
    """Every target equals the input of its own step, and nothing on the way stops the model from copying it."""
    match = targets.match(share=1)
    if match is None:
        return
    example = match.examples[0]
    has_noise = "noise" in targets.reads.timeline.roles.values()  # as in a variational autoencoder
    if has_noise or has_bottleneck(targets.reads, len(example.target)):
        return
    yield Finding(
        "target-is-input",
        *place_of_call(example.node.call),
        f"All {match.compared} targets that were compared equal the input that their own step reads.",
        "The model can copy its input. The loss falls, but the model does not learn to predict.",
        "Shift the targets by one step: the inputs are sequence[:-1] and the targets are sequence[1:], along time.",
    )


def sees_future(targets: Targets) -> Iterator[Finding]:
    """The targets are later inputs, and an output's gradient reaches the step that reads its target."""
    shift = _shift_in_time(targets)
    match = shift and targets.match(later=shift)
    if not shift or not match or targets.match(share=0.5):  # mostly its own input: a denoising model on periodic data
        return
    example = match.examples[len(match.examples) // 2]
    reader = _reader_of_target(targets.reads, example, shift)
    if reader is None:
        return
    if reader.row.reverse:
        culprit = output_of(reader) or example.node
        fix = "Run the recurrence forwards only, as with bidirectional=False."
    else:
        culprit = _mixing_steps(targets.reads, example.node, reader)
        fix = "Let each output use only its own step and earlier ones. In attention, mask the later steps."
    measured = (
        f"{match.equal} of {match.compared} targets that were compared equal the input {shift} "
        f"step{'s' * (shift > 1)} later. The output of step {example.step.t + 1} depends on the input of step "
        f"{example.step.t + shift + 1}, which is its target."
    )
    why = "The model can read the answer. The loss falls, but when the model predicts, that input does not exist yet."
    yield Finding("sees-future", *place_of_call(culprit.call), measured, why, fix)


def _reader_of_target(reads: Reads, prediction: Prediction, shift: int) -> Step | None:
    """A later step that reads a prediction's target, if the prediction depends on it. An encoder is not later."""
    column = prediction.step.column + shift
    states = [state for state, step in reads.step_of.items() if step.column == column]
    seed = np.zeros(prediction.node.shape, prediction.node.dtype)
    seed.flat[prediction.position] = 1
    for state, grad in gradients_at(set(states), [(prediction.node, seed)], _unless_zero, stop=True).items():
        step = reads.step_of[state]
        is_reached = (np.abs(grad) > 0).reshape(count_sequences(state), -1).any(1)
        # Batch normalisation reaches every sequence a little, and that is no way to read the answer.
        reaches_own_sequence = np.flatnonzero(is_reached).tolist() == [prediction.sequence]
        if reaches_own_sequence and prediction.target in reads.values(step, prediction.sequence):
            return step
    return None


def _unless_zero(node: Node, grad: Array) -> list[tuple[Node, Array]]:
    """One prediction sends zeros to most steps, and those need not be walked."""
    return chain_rule(node, grad) if np.any(grad) else []


def _mixing_steps(reads: Reads, comparison: Node, reader: Step) -> Node:
    """The first op after a step that may mix it with other steps, such as attention's product or a mean."""
    timeline = reads.timeline
    after = reachable(reader.states.values(), timeline.users.__getitem__)
    for node in timeline.ops:
        is_attention = node.op is ops.matmul and after.issuperset(node.parents)
        if node in after and node not in timeline.place and (is_attention or node.op in (ops.sum_, ops.amax)):
            return node
    return comparison
