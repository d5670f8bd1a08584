"""Take a timeline through the stages, and choose what the user left open so that the picture fits a slide."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

from minigrad.draw.boxes import diagrams_of
from minigrad.draw.boxes.parts import Analysis, Diagram
from minigrad.draw.boxes.strips import Strip
from minigrad.draw.boxes.typesetting import typeset
from minigrad.draw.checks import check
from minigrad.draw.frames import Frame
from minigrad.draw.layout import Layout, lay_out
from minigrad.draw.options import Options
from minigrad.draw.paint import paint
from minigrad.draw.picture import Picture
from minigrad.draw.rolled import rolled_up
from minigrad.draw.sample import Sample
from minigrad.draw.text import GREY
from minigrad.timeline.model import Timeline
from minigrad.timeline.wiring import size

_SHORT_SENTENCE = 8  # up to this many labelled steps are all shown, even if the picture is then too wide
_NARROW_MARGIN = 12  # in characters


def fitted_picture(sample: Sample, options: Options, note: str) -> Picture:
    """Choose the detail and the steps, where the user did not."""
    if options.rolled:
        options = replace(options, detail=options.detail or "cell", values=False, grads=False)
    detail = options.detail or _best_detail(sample.timeline)

    is_our_choice = options.detail is None and not options.names_steps
    if is_our_choice and sample.timeline.rows and detail == "gate":
        for steps in (None, slice(-2, None), slice(-1, None)):
            picture = _fitted(sample, replace(options, detail="gate", steps=steps), note, may_trim=True)
            if picture.fits:
                return picture
        detail = "cell"

    may_trim = detail == "cell" and options.steps is None
    words = options.labels or options.outputs
    if words and len(words) <= _SHORT_SENTENCE and options.steps is None:
        is_every_step = len(words) == len({step.column for row in sample.timeline.rows for step in row.steps})
        options = replace(options, steps=slice(None) if is_every_step else None)
    return _fitted(sample, replace(options, detail=detail), note, may_trim)


def _best_detail(timeline: Timeline) -> str:
    if not timeline.rows:
        has_layers = any(node.scope.kind for node in timeline.nodes)
        if len(timeline.nodes) <= 30 and not has_layers:
            return "op"
        return "gate" if len(timeline.nodes) <= 100 else "cell"
    steps = timeline.rows[0].steps
    is_short = len(timeline.rows) == 1 and len(steps) <= 3
    has_vectors = any(size(state) > 1 for state in steps[0].states.values())
    feeds_back = bool(timeline.fed_by)  # the arrows between the steps are then what there is to see
    return "gate" if is_short and has_vectors and not feeds_back else "cell"


def _fitted(sample: Sample, options: Options, note: str, may_trim: bool) -> Picture:
    """Fold steps to reduce the width, and remove annotations to reduce the height.

    Once only the first and last steps of each sequence are left, annotations are removed for the width too.
    """
    has_time = bool(sample.timeline.rows)
    analysis = sample.analysis(see_through=has_time or options.detail != "op")
    for diagram in diagrams_of(analysis, options):  # each has fewer steps than the one before
        diagram.note = note
        picture = _picture(analysis, diagram, options)
        if may_trim and has_time:
            picture = _trimmed_to_fit(picture, diagram)
        if picture.fits_width:
            break
    if analysis.columns is not None:
        check(diagram, analysis.columns, sample)
    return picture


def _picture(analysis: Analysis, diagram: Diagram, options: Options) -> Picture:
    if options.rolled:
        diagram = rolled_up(diagram)
    typeset(diagram)
    layout = lay_out(diagram, options)
    diagram.strips = _in_the_order_of_rows(diagram.strips, layout)
    canvas = paint(layout, options, Frame())
    return Picture(options, analysis, layout, canvas.finished(), canvas.inches())


def _in_the_order_of_rows(strips: list[Strip], layout: Layout) -> list[Strip]:
    """One sequence after another, and each from its top row to its bottom row."""
    heights = {shape.step.row: shape.at.imag for shape in layout.shapes if shape.step}
    return sorted(strips, key=lambda strip: (strip.row.start, -heights.get(strip.row, 0)))


def _trimmed_to_fit(picture: Picture, diagram: Diagram) -> Picture:
    sequences = sum(diagram.times[span.start] == 0 for span, _ in diagram.spans)
    shown_steps = sum(is_shown for _, is_shown in diagram.spans)
    can_fold_more = shown_steps > 2 * sequences

    for trim in _trims(picture.options):
        is_too_wide = not picture.fits_width and not can_fold_more
        is_too_tall = not picture.fits_height and trim is not _wrap_row_names
        if not is_too_wide and not is_too_tall:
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
    trims.append(_wrap_row_names)
    return trims


def _keep_one_strip_per_sequence(diagram: Diagram) -> None:
    first_strips: dict[int, Strip] = {}
    for strip in diagram.strips:
        first_strips.setdefault(strip.row.start, strip)
    diagram.strips = list(first_strips.values())


def _remove_strips(diagram: Diagram) -> None:
    diagram.strips = []


def _keep_only_row_names(diagram: Diagram) -> None:
    """Remove the weights and the shapes from the margin."""
    cells = {box.series for box in diagram.boxes if box.step}
    labels = {}
    for series, lines in diagram.row_labels.items():
        labels[series] = lines[:1] if series in cells else []
    diagram.row_labels = labels


def _wrap_row_names(diagram: Diagram) -> None:
    for lines in diagram.row_labels.values():
        if lines and lines[0].colour != GREY:
            parts = textwrap.wrap(lines[0].text, _NARROW_MARGIN, break_long_words=False)
            lines[:1] = [lines[0]._replace(text=part) for part in parts]


def _remove_small_print(diagram: Diagram) -> None:
    """Remove each box's grey lines, and all its gradients but the first."""
    for box in diagram.boxes:
        gradients = [line for line in box.lines if line.is_gradient]
        box.lines = [line for line in box.lines if line.colour != GREY and line not in gradients[1:]]
