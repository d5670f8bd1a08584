"""Take a timeline through the stages, and choose what the user left open so that the picture fits a slide."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from minigrad.draw.boxes import diagrams_of
from minigrad.draw.boxes.parts import Analysis, Diagram
from minigrad.draw.frames import Frame
from minigrad.draw.layout import lay_out
from minigrad.draw.options import Options, Refusal
from minigrad.draw.paint import paint
from minigrad.draw.picture import Picture
from minigrad.draw.render import GraphvizError
from minigrad.draw.rolled import rolled_up
from minigrad.draw.sample import Sample, chosen_sample
from minigrad.draw.text import GREY
from minigrad.draw.wording import NOTES, translated
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.model import Timeline
from minigrad.timeline.wiring import size
from minigrad.unroll.hooks import hook_note

_SHORT_SENTENCE = 8  # up to this many labelled steps are all shown, even if the picture is then too wide


def picture_of(timeline: Timeline, options: Options) -> Picture:
    """If a stage fails on this graph, the result is a plainer picture, with a warning."""
    if options.grads:
        timeline.require_loss("draw")
    needs_steps = options.rolled or options.steps is not None or options.labels is not None
    if needs_steps and not timeline.rows:
        raise ValueError("this graph has no time steps for steps=, labels= or rolled=: mark them with `mg.step`")
    try:
        return _with_defaults(timeline, options)
    except (Refusal, GraphvizError):
        raise
    except Exception as fault:
        plain_options = replace(options, detail="cell", rolled=False)
        fallbacks = {"with closed cells": timeline, "without time steps": timeline.of_rows([])}
        for how, plain_timeline in fallbacks.items():
            try:
                picture = _with_defaults(plain_timeline, plain_options)
            except Exception:
                continue
            warnings.warn(f"minigrad failed at this graph's picture ({fault!r}), and drew it {how}", stacklevel=4)
            return picture
        raise


def _with_defaults(timeline: Timeline, options: Options) -> Picture:
    """Choose the detail and the steps, where the user did not."""
    if options.rolled:
        options = replace(options, detail=options.detail or "cell", values=False, grads=False)
    detail = options.detail or _best_detail(timeline)

    is_our_choice = options.detail is None and options.steps is None and options.labels is None
    if is_our_choice and timeline.rows and detail == "gate":
        picture = _with_open_cells(timeline, options)
        if picture is not None:
            return picture
        detail = "cell"

    may_trim = detail == "cell" and options.steps is None
    is_short_sentence = options.labels and len(options.labels) <= _SHORT_SENTENCE
    if is_short_sentence and options.steps is None:
        options = replace(options, steps=slice(None))
    return _fitted(timeline, replace(options, detail=detail), may_trim)


def _best_detail(timeline: Timeline) -> str:
    if not timeline.rows:
        has_layers = any(node.scope.kind for node in timeline.nodes)
        if len(timeline.nodes) <= 30 and not has_layers:
            return "op"
        return "gate" if len(timeline.nodes) <= 100 else "cell"
    steps = timeline.rows[0].steps
    is_short = len(timeline.rows) == 1 and len(steps) <= 3
    has_vectors = any(size(state) > 1 for state in steps[0].states.values())
    return "gate" if is_short and has_vectors else "cell"


def _with_open_cells(timeline: Timeline, options: Options) -> Picture | None:
    """Try all the steps, the last two, and the last one. None if not even one open cell fits a slide."""
    for steps in (None, slice(-2, None), slice(-1, None)):
        picture = _fitted(timeline, replace(options, detail="gate", steps=steps), may_trim=True)
        if picture.fits:
            return picture
    return None


def _fitted(timeline: Timeline, options: Options, may_trim: bool) -> Picture:
    """Fold steps to reduce the width, and remove annotations to reduce the height.

    Once only the first and last steps of each sequence are left, annotations are removed for the width too.
    """
    sample = chosen_sample(timeline, options.sample)
    analysis = _analysis(sample, options)
    note = _note(sample, options)
    for diagram in diagrams_of(analysis, options):  # each has fewer steps than the one before
        diagram.note = note
        picture = _picture(analysis, diagram, options)
        if may_trim and diagram.spans:
            picture = _trimmed_to_fit(picture, diagram)
        if picture.fits_width:
            break
    return picture


def _analysis(sample: Sample, options: Options) -> Analysis:
    has_time = bool(sample.timeline.rows)
    flow = Flow(sample.timeline, see_through=has_time or options.detail != "op", hidden=sample.hidden)
    return Analysis(flow, Columns(flow) if has_time else None)


def _note(sample: Sample, options: Options) -> str:
    timeline = sample.timeline
    notes = [timeline.doubt]
    if timeline.has_grads and options.grads is not False:
        notes.append(hook_note(timeline))
    if len(sample.samples) > 1:
        notes.append(f"One of {len(sample.samples)} samples is shown (sample={options.sample}).")
    return translated(" ".join(filter(None, notes)), options.language, NOTES)


def _picture(analysis: Analysis, diagram: Diagram, options: Options) -> Picture:
    if options.rolled:
        diagram = rolled_up(diagram)
    layout = lay_out(diagram, options)
    dot = paint(layout, options, Frame())
    return Picture(options, analysis, layout, dot.digraph(), dot.inches())


def _trimmed_to_fit(picture: Picture, diagram: Diagram) -> Picture:
    sequences = sum(diagram.times[span.start] == 0 for span, _ in diagram.spans)
    shown_steps = sum(is_shown for _, is_shown in diagram.spans)
    can_fold_more = shown_steps > 2 * sequences

    for trim in _trims(picture.options):
        if picture.fits_height and (picture.fits_width or can_fold_more):
            break
        trim(diagram)
        picture = _picture(picture.analysis, diagram, picture.options)
    return picture


def _trims(options: Options) -> list[Callable[[Diagram], None]]:
    """The ways to remove annotations, in order. What the user asked for is never removed."""
    trims: list[Callable[[Diagram], None]] = []
    if options.weights is None:
        trims += [_keep_one_strip_per_sequence, _remove_strips]
    if options.shapes is None:
        trims.append(_keep_only_row_names)
    if not options.values and not options.grads:
        trims.append(_remove_small_print)
    return trims


def _keep_one_strip_per_sequence(diagram: Diagram) -> None:
    by_first_column = groupby(diagram.strips, lambda strip: min(strip.shares))
    diagram.strips = [next(strips) for _, strips in by_first_column]


def _remove_strips(diagram: Diagram) -> None:
    diagram.strips = []


def _keep_only_row_names(diagram: Diagram) -> None:
    """Remove the weights and the shapes from the margin."""
    cells = {box.series for box in diagram.boxes if box.step}
    labels = {}
    for series, lines in diagram.row_labels.items():
        labels[series] = lines[:1] if series in cells else []
    diagram.row_labels = labels


def _remove_small_print(diagram: Diagram) -> None:
    """Remove each box's grey lines, and all its gradients but the first."""
    for box in diagram.boxes:
        gradients = [line for line in box.lines if line.is_gradient]
        box.lines = [line for line in box.lines if line.colour != GREY and line not in gradients[1:]]
