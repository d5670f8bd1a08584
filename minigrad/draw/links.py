"""What links a picture to the code that made it, for an editor that stands beside it."""

from typing import Any

from minigrad.draw.drawing import Drawing
from minigrad.draw.page import packed_data
from minigrad.draw.page.code import spans_in
from minigrad.draw.paint.canvas import PAD
from minigrad.timeline.expressions import Expressions


def located_boxes(drawing: Drawing, filename: str) -> list[dict[str, Any]]:
    """Each box with its label, its place, and the spans of the file's expressions that made it.

    The place is in fractions of the picture, from its top left. A cell that is drawn open is known by its own boxes.
    """
    picture = drawing._picture
    left, bottom, right, top = map(float, picture.graph.graph_attr["bb"].split(","))
    width = right - left + 2 * PAD
    height = top - bottom + 2 * PAD
    expressions = Expressions(drawing._timeline)
    return [
        {
            "x": (shape.at.real - shape.width / 2 - left + PAD) / width,
            "y": (top + PAD - shape.at.imag - shape.height / 2) / height,
            "width": shape.width / width,
            "height": shape.height / height,
            "label": " ".join(line.text for line in shape.lines if line.text),
            "spans": spans_in(filename, expressions.of(shape.nodes)),
        }
        for shape in picture.layout.shapes
        if shape.inside is None
    ]


def page_data(drawing: Drawing, filename: str) -> str:
    """What differs from one page to the next, as in "en:H4sIA…". It has the file's spans, and none of its text."""
    data = packed_data(drawing._timeline, drawing._options, drawing._sample, drawing._picture, filename)
    return f"{drawing._options.language}:{data}"
