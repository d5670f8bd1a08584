"""How far does the gradient reach along a row, and by what factor does it change at each step?

With a loss at every step, ∂L/∂h is large everywhere even when none of it travels. So the test follows only the
gradient that enters at the last step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, Shares, chain_rule, gradients_at
from minigrad.support.words import say
from minigrad.timeline.masks import running_rows, unmasked
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row, Step
from minigrad.unroll import sentences
from minigrad.unroll.remarks import idle_cell, usual_factor
from minigrad.unroll.series import state_grad

VANISHED = 0.01  # of the size at which it entered
EXPLODED = 5.0


class Verdict(NamedTuple):
    word: str  # "exploding", "vanishing", "partial", "healthy" or "unknown": for programs, and never shown
    reach: int  # for how many steps, counting the last, the gradient keeps at least VANISHED of its size
    sentence: str  # the measurement, in one or more sentences
    sizes: dict[Step, float]  # of that gradient at each step that it passes
    brief: str  # the measurement, in a few words
    factor: float | None = None  # by which one step back multiplies that gradient, if it passes a step


def verdicts(timeline: Timeline) -> list[Verdict]:
    """The verdicts of the rows that have one."""
    judged = [judge(timeline, row) for row in timeline.rows]
    return [verdict for verdict in judged if verdict]


def judge(timeline: Timeline, row: Row, language: str = "en") -> Verdict | None:
    """The row's verdict, or None if no gradient reaches any of its states."""
    run = _steps_with_gradient(timeline, row)
    if not run:
        return None
    sizes = _relative_sizes(timeline, run)
    reach = _reach(sizes)
    entering = size_of(run[-1], timeline.grad)
    absolute_sizes = {step: size * entering for step, size in sizes.items()}

    def without_factor(word: str, sentence: str, brief: str, **fields: int) -> Verdict:
        return Verdict(word, reach, say(sentence, language, **fields), absolute_sizes, say(brief, language, **fields))

    if timeline.doubt and not row.is_declared:
        return without_factor("unknown", sentences.IN_DOUBT, sentences.BRIEF_IN_DOUBT)
    for step in reversed(run):
        if not math.isfinite(size_of(step, timeline.grad)):
            return without_factor("exploding", sentences.NOT_FINITE, sentences.BRIEF_NOT_FINITE, step=step.t + 1)
    if len(row.steps) == 1:
        return without_factor("partial", sentences.ONE_STEP, sentences.BRIEF_ONE_STEP)

    word, measured_at = _word_and_step(sizes, reach)
    factor = _factor(sizes, measured_at)
    unused = len(row.steps) - len(run)
    enters_early = len(run) <= unused or (row.reverse and unused > 0 and len(sizes) == 1)
    idle = idle_cell(timeline, row, language)

    numbers = {"last": run[-1].t + 1, "reach": reach, "count": len(row.steps), "unused": unused}
    numbers_there = {"step": measured_at.t + 1, "size": sizes[measured_at], "factor": factor, "limit": VANISHED}
    templates = _of_early_entry(row, sizes) if enters_early and word == "healthy" else _of_reach(word, factor)
    said = [say(template, language, **numbers, **numbers_there) for template in templates]
    end = list(sizes)[-1]
    if _is_cut_off(timeline, run, end):
        said.append(say(sentences.CUT_OFF, language, step=end.t + 1))
    if idle:
        said.append(idle)
    elif factor and not enters_early and (usual := usual_factor(timeline, row, factor, language)):
        said.append(usual)

    if word == "healthy" and (enters_early or reach == 1 or idle):
        word = "partial"
    brief = say(sentences.BRIEF_FACTOR if factor else sentences.BRIEF_REACH, language, **numbers, factor=factor)
    return Verdict(word, reach, " ".join(said), absolute_sizes, brief, factor)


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


def _word_and_step(sizes: dict[Step, float], reach: int) -> tuple[str, Step]:
    """What the gradient's size alone says, and the step that shows it."""
    passed = list(sizes)
    peak = max(passed, key=lambda step: sizes[step])
    if sizes[peak] > EXPLODED:
        return "exploding", peak
    if reach < len(passed):
        return "vanishing", passed[reach]
    return "healthy", passed[-1]


def _factor(sizes: dict[Step, float], step: Step) -> float | None:
    """The geometric mean of the factors between the last step and this one."""
    last = next(iter(sizes))
    return None if step is last else math.pow(sizes[step], 1 / abs(last.t - step.t))


def _of_reach(word: str, factor: float | None) -> list[str]:
    if factor is None:
        return [sentences.REACHES]
    if factor == 0:
        return [sentences.REACHES, sentences.NONE_LEFT]
    return [sentences.REACHES, sentences.SHRINKS if word == "vanishing" else sentences.CHANGES]


def _of_early_entry(row: Row, sizes: dict[Step, float]) -> list[str]:
    """The later steps get no gradient. They may still be used: a max reads them, and passes none on."""
    templates = [sentences.ENTERS_DOWN_TO if row.reverse else sentences.ENTERS_UP_TO]
    if len(sizes) > 1:
        templates.append(sentences.CHANGES)
    templates.append(sentences.UNUSED_STEPS)
    if row.reverse and len(sizes) == 1:
        templates.append(sentences.USE_LAST_STATE)
    return templates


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
