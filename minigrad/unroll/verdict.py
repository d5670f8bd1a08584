"""Does the gradient vanish or explode along a row?

With a loss at every step, ∂L/∂h is large everywhere even when none of it travels. So the test follows only the
gradient that enters at the last step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, Shares, chain_rule, gradients_at
from minigrad.timeline.masks import running_rows, unmasked
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.series import state_grad

VANISHED = 0.01  # of the size at which it entered
EXPLODED = 5.0


class Verdict(NamedTuple):
    word: str  # "exploding", "vanishing", "partial", "healthy" or "unknown"
    reach: int  # for how many steps, counting the last, the gradient keeps at least VANISHED of its size
    sentence: str
    sizes: dict[Step, float]  # of that gradient at each step that it passes


def verdicts(timeline: Timeline) -> list[Verdict]:
    """The verdicts of the rows that have one."""
    judged = [judge(timeline, row) for row in timeline.rows]
    return [verdict for verdict in judged if verdict]


def judge(timeline: Timeline, row: Row) -> Verdict | None:
    """The row's verdict, or None if no gradient reaches any of its states."""
    run = _steps_with_gradient(timeline, row)
    if not run:
        return None
    sizes = _relative_sizes(timeline, run)
    reach = _reach(sizes)
    entering = size_of(run[-1], timeline.grad)
    absolute_sizes = {step: size * entering for step, size in sizes.items()}

    if timeline.doubt and not row.is_declared:
        return Verdict("unknown", reach, "no verdict is given on steps that are in doubt.", absolute_sizes)
    for step in reversed(run):
        if not math.isfinite(size_of(step, timeline.grad)):
            sentence = f"the gradient is inf or NaN from step {step.t + 1} back. detect_anomaly() names the op."
            return Verdict("exploding", reach, sentence, absolute_sizes)

    word, sentence = _describe(row, run, sizes, reach)
    end = list(sizes)[-1]
    if _is_cut_off(timeline, run, end):
        sentence += f" It is cut off at step {end.t + 1}, as by detach()."
        if word == "healthy" and reach == 1 < len(row.steps):
            word = "partial"
    return Verdict(word, reach, sentence, absolute_sizes)


def _is_cut_off(timeline: Timeline, run: list[Step], end: Step) -> bool:
    """Whether the gradient stops at `end`, although that step reads an earlier one."""
    if any(node in timeline.cuts for node in end.incoming.values()):
        return True
    followed = _followed(timeline, run[-1])
    earlier = [step for step in run[: run.index(end)] if (followed & running_rows(timeline, step)).any()]
    return len(earlier) >= min(end.lag.values(), default=1)


def _steps_with_gradient(timeline: Timeline, row: Row) -> list[Step]:
    """The steps as they ran, up to the last one whose states have a gradient."""
    run = row.as_run()
    while run:
        last = run[-1]
        if size_of(last, timeline.grad, running_rows(timeline, last)) != 0:
            break
        run.pop()
    return run


def _reach(sizes: dict[Step, float]) -> int:
    for count, size in enumerate(sizes.values()):
        if size < VANISHED:
            return count
    return len(sizes)


def _describe(row: Row, run: list[Step], sizes: dict[Step, float], reach: int) -> tuple[str, str]:
    """The verdict's word and sentence, for a finite gradient."""
    count = len(row.steps)
    last_number = run[-1].t + 1
    origin = f"the gradient from step {last_number}"
    reaches = f"reaches {reach} of {count} steps" if count > 1 else "reaches 1 step"
    passed = list(sizes)

    peak = max(passed, key=lambda step: sizes[step])
    if sizes[peak] > EXPLODED:
        return "exploding", f"{origin} grows to {_change(sizes, peak)}. It {reaches}."
    if reach < len(passed):
        return "vanishing", f"{origin} {reaches}: it falls to {_change(sizes, passed[reach])}."
    unused = count - len(run)
    is_short = len(run) <= count / 2 or (row.reverse and unused > 0 and len(sizes) == 1)
    if is_short:
        direction = "down" if row.reverse else "up"
        sentence = f"the gradient enters this row only {direction} to step {last_number}, so it {reaches}. "
        sentence += f"No gradient gets to the {unused} that ran after that."  # a max reads them, and passes none on
        if row.reverse and len(sizes) == 1:
            sentence += " A reverse row ends at step 1: use its last state, h_n, and not the last output."
        return "partial", sentence
    if reach > 1:
        return "healthy", f"{origin} {reaches}, with {_change(sizes, passed[-1])}."
    return "healthy", f"{origin} {reaches}."


def _relative_sizes(timeline: Timeline, run: list[Step]) -> dict[Step, float]:
    """The size of the last step's gradient at each step that it reaches, going back. It starts at 1."""
    last = run[-1]
    grads = _grads_from_last_step(timeline, run)
    followed = _followed(timeline, last)
    entering = size_of(last, grads.get, followed)
    sizes = {}
    for step in reversed(run):
        if not any(state in grads for state in step.states.values()):
            continue
        running = followed & running_rows(timeline, step)
        if running.any():
            sizes[step] = size_of(step, grads.get, running) / entering
    return sizes


def _followed(timeline: Timeline, last: Step) -> Array:
    """The mask of the sequences that run at the last step and get a gradient there.

    A state that waits through padding hands its gradient on unchanged, which is no recurrence.
    """
    running = running_rows(timeline, last)
    if not running.shape:
        return running
    has_gradient = np.zeros_like(running)
    for state in last.states.values():
        grad = state_grad(state, timeline.grad)
        if grad is not None:
            has_gradient |= (grad != 0).reshape(len(running), -1).any(1).reshape(running.shape)
    followed: Array = running & has_gradient
    return followed


def _grads_from_last_step(timeline: Timeline, run: list[Step]) -> dict[Node, Any]:
    """A backward pass that starts at the last step's states, and so leaves out the losses of earlier steps."""
    states = []
    for step in run:
        for state in step.states.values():
            states += [state, unmasked(state)]
    seeds = {}
    for state in run[-1].states.values():
        grad = timeline.grad(state)
        if grad is not None:
            seeds[state] = grad
    between = timeline.downstream(states, max(state.serial for state in seeds))

    def step_back(node: Node, grad: Any) -> Shares:
        return chain_rule(node, seeds.get(node, grad), between)  # c's gradient already includes what h sends it

    return gradients_at(set(states), seeds.items(), step_back) | seeds


def size_of(step: Step, grad_of: Any, rows: Any = True) -> float:
    """The norm of the gradient at all of a step's states, in some rows of the batch."""
    norms = []
    for state in step.states.values():
        grad = state_grad(state, grad_of)
        if grad is not None:
            norms.append(norm(grad if rows is True else np.where(rows, grad, 0)))
    return math.hypot(*norms)


def _change(sizes: dict[Step, float], step: Step) -> str:
    last = next(iter(sizes))
    steps_back = abs(last.t - step.t)
    rate = sizes[step] ** (1 / steps_back)
    return f"{sizes[step]:.3g} times its size at step {step.t + 1} (×{rate:.3g} a step)"
