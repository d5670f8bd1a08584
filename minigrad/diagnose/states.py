"""Checks of the states: is the state handed on, and does the loss read the right ones?"""

from collections.abc import Iterator

from minigrad.diagnose.batch_rows import only_sequence_reached, pick_of_one_sequence
from minigrad.diagnose.finding import Finding, place_of_call
from minigrad.diagnose.padded import padded_batches, read_of_the_last_step
from minigrad.diagnose.restarts import is_last_of_a_loop, reads_one_sequence, restarted_cells
from minigrad.timeline.model import Timeline


def state_not_carried(timeline: Timeline) -> Iterator[Finding]:
    """A cell runs step by step on one sequence, and no call gets the state that an earlier call made."""
    for calls in restarted_cells(timeline):
        if reads_one_sequence(timeline, calls):
            measured = f"This runs {len(calls)} times, one step of a sequence at a time."
        elif is_last_of_a_loop(timeline, calls):
            measured = "This runs in a loop, one step of a sequence at a time. The loss depends on the last step only."
        else:
            continue
        yield Finding(
            "state-not-carried",
            *place_of_call(calls[0].product.call),
            measured=f"{measured} No call gets the state that the call before it made.",
            why="The state is the network's memory. Without it, a step knows nothing of the earlier steps.",
            fix="Make the first state once, before the loop. Pass each state that a call returns to the next call.",
        )


def one_row(timeline: Timeline) -> Iterator[Finding]:
    """The gradient reaches one sequence of the batch, and the cause is a slice, not a mask."""
    for row in reversed(timeline.rows):
        reached = only_sequence_reached(timeline, row)
        pick = reached and pick_of_one_sequence(timeline, row, reached.batch)
        if reached and pick:
            yield Finding(
                "one-row",
                *place_of_call(pick.call),
                measured=f"The layer ran a batch of {reached.batch} sequences, but the loss depends only on the one at "
                f"index {reached.position}. This line takes shape {pick.shape} from {pick.inputs[0].shape}.",
                why="This index selects a sequence, not a time step. The network learns nothing from the others.",
                fix="For data of shape (batch, time, features), use batch_first=True and out[:, -1]. "
                "For (time, batch, features), use out[-1].",
            )
            return


def reads_padding(timeline: Timeline) -> Iterator[Finding]:
    """Some sequences end before the last step, and the loss reads that step only."""
    for row, lengths in padded_batches(timeline):
        read = read_of_the_last_step(timeline, row, lengths)
        if read is not None:
            steps = len(row.steps)
            yield Finding(
                "reads-padding",
                *place_of_call(read.call),
                measured=f"The loss reads only step {steps}, the last. That step is padding in "
                f"{(lengths < steps).sum()} of {len(lengths)} sequences. The shortest ends at step {lengths.min()}.",
                why="For a short sequence, the result depends on how much padding follows it.",
                fix="Read each sequence's output at its own end, index lengths - 1. "
                "Or pack the batch with pack_padded_sequence, and use h_n.",
            )
