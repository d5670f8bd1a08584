"""What links a picture to the code that made it, for an editor that stands beside it."""

import re
from typing import Any

from minigrad.draw.drawing import Drawing
from minigrad.draw.page import packed_data
from minigrad.draw.page.code import spans_in
from minigrad.timeline.expressions import Expressions

_FRAME = re.compile(r'viewBox="\S+ \S+ (\S+) (\S+)".*?scale\((\S+) .*?translate\((\S+) (\S+)\)', re.DOTALL)


def located_boxes(drawing: Drawing, svg: str, filename: str) -> list[dict[str, Any]]:
    """Each box with its label, its place, and the spans of the file's expressions that made it.

    The place is in fractions of the drawing's `svg`, from its top left: Graphviz cuts off room that nothing fills.
    A cell that is drawn open is known by its own boxes.
    """
    picture = drawing._picture
    left, bottom, _, _ = map(float, picture.graph.graph_attr["bb"].split(","))
    view_width, view_height, scale, shift_x, shift_y = map(float, _FRAME.findall(svg)[0])
    width, height = view_width / scale, view_height / scale
    expressions = Expressions(drawing._timeline)
    return [
        {
            "x": (shape.at.real - shape.width / 2 - left + shift_x) / width,
            "y": (bottom - shape.at.imag - shape.height / 2 + shift_y) / height,
            "width": shape.width / width,
            "height": shape.height / height,
            "label": " ".join(line.text for line in shape.lines if line.text),
            "spans": spans_in(filename, expressions.with_callers(shape.nodes)),
        }
        for shape in picture.layout.shapes
        if shape.inside is None
    ]


def page_data(drawing: Drawing, filename: str) -> str:
    """What differs from one page to the next, as in "en:H4sIA…". It has the file's spans, and none of its text."""
    data = packed_data(drawing._timeline, drawing._options, drawing._sample, drawing._picture, filename)
    return f"{drawing._options.language}:{data}"
