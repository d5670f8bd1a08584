"""Which steps are shown, and the folds that stand for the others."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from minigrad.draw.boxes.parts import Box, Diagram, Wire, Wires
from minigrad.draw.options import Refusal
from minigrad.timeline.flow import Flow
from minigrad.timeline.wiring import in_order

Span = tuple[range, bool]  # some columns, and whether they are shown


def picked_spans(whole: Diagram, steps: Sequence[int] | slice) -> list[Span]:
    """With the steps that the user asked for."""
    columns = sorted(whole.times)
    count = len(columns)
    if isinstance(steps, slice):
        picked = columns[steps]
    else:
        for t in steps:
            if not -count <= t < count:
                raise Refusal(f"there is no step {t}: steps= counts as a list does, here from 0 to {count - 1}")
        picked = [columns[t] for t in steps]
    if not picked:
        raise Refusal(f"steps= picks none of the {count} steps")
    return _spans(whole.times, set(picked))


def default_spans(whole: Diagram, most: int, notable: set[int]) -> list[Span]:
    """With the `most` steps that are nearest to an end of their sequence, and the notable ones."""
    if len(whole.times) <= most:
        return _spans(whole.times, set(whole.times))
    shown = set(_from_the_ends(whole)[:most]) | notable
    spans = _spans(whole.times, shown)
    return [(span, is_shown or len(span) == 1) for span, is_shown in spans]  # to fold one step saves nothing


def _from_the_ends(whole: Diagram) -> list[int]:
    """The columns, by their distance from an end of their sequence. Padding is no part of it."""
    columns = sorted(whole.times.keys() - whole.padding)
    sequences: dict[int, list[int]] = {}
    for column in columns:
        sequences.setdefault(column - whole.times[column], []).append(column)

    ranks = {}
    for sequence in sequences.values():
        for before, column in enumerate(sequence):
            after = len(sequence) - 1 - before
            ranks[column] = (min(before, after), before < after, -column)
    return sorted(columns, key=ranks.__getitem__)


def _spans(times: dict[int, int], shown: set[int]) -> list[Span]:
    """From left to right: each shown column by itself, and each run of the others within a sequence."""
    spans: list[Span] = []
    for column in sorted(times):
        follows_a_fold = bool(spans) and not spans[-1][1] and times[column] > 0
        start = column
        if column not in shown and follows_a_fold:
            fold, _ = spans.pop()
            start = fold.start
        spans.append((range(start, column + 1), column in shown))
    return spans


def notable_columns(whole: Diagram, flow: Flow) -> set[int]:
    """Those beside the last two `detach()`s, the last two with a box of their own, and the first with a NaN."""
    cuts = set()
    for wire in whole.wires:
        start, end = wire.source.column, wire.target.column
        if wire.is_cut and wire.state and wire.source.step and start is not None and end is not None:
            cuts.add((start, end))
    beside_cuts = [column for cut in sorted(cuts)[-2:] for column in cut]

    counts = Counter(box.series for box in whole.boxes)
    with_own_box = [box.column for box in whole.boxes if counts[box.series] == 1 and box.column is not None]
    return {*beside_cuts, *with_own_box[-2:], *_first_faults(flow)}


def _first_faults(flow: Flow) -> list[int]:
    """The columns where a state first stops being finite, and where its gradient first does."""
    timeline = flow.timeline
    bad_values = []
    bad_gradients = []
    for row in timeline.rows:
        for step in row.as_run():
            for state in step.states.values():
                if not np.isfinite(timeline.values[state]).all():
                    bad_values.append(step.column)
                gradient = timeline.grad(state)
                if gradient is not None and not np.isfinite(gradient).all():
                    bad_gradients.append(step.column)
    return bad_values[:1] + bad_gradients[-1:]


def folded(whole: Diagram, spans: list[Span]) -> Diagram:
    """The diagram with one box for each series in each span that is not shown."""
    fold_of = _folds(whole.boxes, spans)
    boxes = [box for box in whole.boxes if box not in fold_of]
    boxes += dict.fromkeys(fold_of.values())
    wires = _folded_wires(whole.wires, fold_of)
    return Diagram(boxes, wires, whole.has_grads, spans=spans, times=whole.times, padding=whole.padding)


def _folds(boxes: list[Box], spans: list[Span]) -> dict[Box, Box]:
    span_of = {column: span for span, is_shown in spans if not is_shown for column in span}
    folds: dict[Hashable, Box] = {}
    fold_of = {}
    for box in boxes:
        if box.column not in span_of:
            continue
        span = span_of[box.column]
        mark = f"× {len(span)}" if box.step else "⋯"
        fold = folds.setdefault((box.series, span), Box("fold", [], mark, span.start, box.step, box.series))
        fold.nodes += box.nodes
        fold_of[box] = fold
    for fold in folds.values():  # an op that ran once, on the whole sequence, is in every step's box
        fold.nodes = in_order(set(fold.nodes))
    return fold_of


def _folded_wires(wires: list[Wire], fold_of: dict[Box, Box]) -> list[Wire]:
    kept = []
    merged = Wires()
    for wire in wires:
        if wire.source not in fold_of and wire.target not in fold_of:
            kept.append(wire)
            continue
        source = fold_of.get(wire.source, wire.source)
        target = fold_of.get(wire.target, wire.target)
        leaves_its_span = source.column != target.column
        stays_in_its_step = wire.source.column == wire.target.column and source is not target
        if leaves_its_span or stays_in_its_step:
            merged.reroute(wire, source, target)
    return kept + list(merged.values())
