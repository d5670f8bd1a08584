"""Where in its sequence a plain loop's step reads."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from minigrad.engine import Array, ops
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import Wiring, gathered

_NEAR = 8  # steps that are enough to look at


def slices(wiring: Wiring, step: Step) -> dict[int, set[tuple[int, ...]]]:
    """For each array that the step reads slices of, the indices at which they start."""
    found = defaultdict(set)
    for node in {x for op in step.nodes for x in (op, *op.parents) if x.op in (None, ops.index)}:
        piece = wiring.values[node]
        whole = getattr(piece, "base", None)
        if isinstance(whole, np.ndarray) and whole.flags.c_contiguous and 0 < piece.size < whole.size:
            offset = (piece.__array_interface__["data"][0] - whole.__array_interface__["data"][0]) // whole.itemsize
            found[id(whole)].add(tuple(map(int, np.unravel_index(offset, whole.shape))))
    return found


def _moves(wiring: Wiring, steps: list[Step]) -> dict[int, list[Array]]:
    """How the index into each array changes with each step. Steps that do not read it are passed over."""
    read = [slices(wiring, step) for step in steps]
    reads = gathered((array, (t, np.array(max(starts[array])))) for t, starts in enumerate(read) for array in starts)
    return {array: [(b - a) / (u - t) for (t, a), (u, b) in pairwise(known)] for array, known in reads.items()}


def skips(wiring: Wiring, steps: list[Step]) -> bool:
    """Whether each step reads several items of a sequence, and the next goes on after them all."""
    strides = {array: {abs(move.sum()) for move in moves} for array, moves in _moves(wiring, steps[:_NEAR]).items()}
    return any(len(read) > 1 and strides[array] == {len(read)} for array, read in slices(wiring, steps[0]).items())


def reads_backwards(wiring: Wiring, steps: list[Step]) -> bool:
    """From a tensor, or from a list of tensors that were made, or first used, in the opposite order."""
    moves = _moves(wiring, steps)
    signs = [{int(np.sign(move.sum())) for move in moves[array]} for array in slices(wiring, steps[0])]
    began = steps[0].nodes[0].serial
    older = [{x.serial for node in step.nodes for x in node.parents if x.serial < began} for step in steps]
    newest = [max(serials - older[-1 if i < len(steps) - 1 else -2], default=0) for i, serials in enumerate(older)]
    from_a_list = len(steps) > 2 and all(a > b > 0 for a, b in pairwise(newest[1:]))
    return ({-1} in signs or from_a_list) and {1} not in signs


def goes_on(wiring: Wiring, steps: list[Step], later: list[Step]) -> bool:
    """Whether the later steps read on where the others stopped: the state was reset within one sequence."""
    before, after = steps[-_NEAR:], later[:_NEAR]
    moves = _moves(wiring, before + after)
    common = [moves[array] for array in _moves(wiring, before).keys() & _moves(wiring, after)]
    return any(np.count_nonzero(first) == 1 and all(np.array_equal(first, x) for x in rest) for first, *rest in common)
