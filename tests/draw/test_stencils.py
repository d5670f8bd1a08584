"""The page paints its own SVG. It must be the picture that Graphviz paints from the same layout."""

import re
from dataclasses import replace
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import pytest

import minigrad as mg
from minigrad.draw.frames import Frame
from minigrad.draw.paint import paint
from tests.draw.graphs import GRAPHS


def pairs(text):
    return [complex(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", text)]


def read(group, shift):
    """What a mark says, how its outline or line is painted, and the box around that."""
    elements = [(element.tag.rpartition("}")[2], element) for element in group]
    texts = [(e.text.split(), e.get("fill"), float(e.get("font-size"))) for tag, e in elements if tag == "text"]
    look, points = None, []
    for tag, element in elements:
        number = {name: float(element.get(name, 0)) for name in ("x", "y", "width", "height", "cx", "cy", "rx", "ry")}
        if tag == "ellipse":
            centre, half = complex(number["cx"], number["cy"]), complex(number["rx"], number["ry"])
            points += [centre - half, centre + half]
        elif tag == "rect":
            corner = complex(number["x"], number["y"])
            points += [corner, corner + complex(number["width"], number["height"])]
        else:
            points += pairs(element.get("d", element.get("points", "")))
        if tag == "text":
            continue
        if group.get("class") in ("node bar", "edge head"):
            look = element.get("color", element.get("fill"))
        elif look is None:
            width = float(element.get("stroke-width", 1))
            look = element.get("fill"), element.get("stroke"), width, element.get("stroke-dasharray")
    points = np.array(points) + shift
    box = [points.real.min(), points.real.max(), points.imag.min(), points.imag.max()] if points.size else []
    return (group.get("class"), texts, look), box


@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
@pytest.mark.parametrize("name", ["deep_bidirectional", "attention_in_the_loop", "overflow", "perceptron"])
def test_every_mark_has_the_text_colour_and_place_that_graphviz_gives_it(name, detail):
    picture = mg.draw(GRAPHS[name](), detail=detail)._picture
    graph = ElementTree.fromstring(picture.svg())[0]
    offset = complex(*map(float, re.search(r"translate\((\S+) (\S+)\)", graph.get("transform")).groups()))
    by_graphviz = {group.get("id"): read(group, offset) for group in graph.findall("{*}g")}

    view = paint(picture.layout, replace(picture.options, is_page=True), Frame()).finished()
    top = float(re.search(r"translate\(0 (\S+)\)", view["frame"])[1])
    marks = [mark.split("\t") for mark in view["marks"]]
    assert sorted(mark[0] for mark in marks) == sorted(by_graphviz)
    for mark, x, stencil, *blanks in marks:
        classes, svg, _, _ = view["stencils"][int(stencil)]
        group = ElementTree.fromstring(f'<g class="{classes}">{svg.format(*map(escape, blanks))}</g>')
        content, box = read(group, complex(int(x) - view["left"], top))
        right_content, right_box = by_graphviz[mark]
        assert content == right_content
        assert box == pytest.approx(right_box, abs=2)
