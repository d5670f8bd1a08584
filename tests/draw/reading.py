"""Read a picture back from Graphviz's own output."""

import json
import re
from typing import NamedTuple
from xml.etree import ElementTree

import minigrad as mg
from minigrad.draw.render import run_graphviz

SVG = "{http://www.w3.org/2000/svg}"


class Mark(NamedTuple):
    role: str
    lines: list
    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other):
        across, up = abs(self.x - other.x), abs(self.y - other.y)
        return across < (self.width + other.width) / 2 - 1 and up < (self.height + other.height) / 2 - 1


def text_of(element):
    """A subscript is written in braces: W_{xh}."""
    runs = [f"_{{{span.text}}}" if span.get("font-size") else span.text for span in element]
    return "".join([element.text, *runs])


def marks(drawing):
    """Every node and text, by id: where Graphviz put it, and what it wrote there."""
    svg = ElementTree.fromstring(drawing._picture.svg())
    lines = {group.get("id"): [text_of(text) for text in group.findall(f"{SVG}text")] for group in svg.iter(f"{SVG}g")}
    result = {}
    for item in json.loads(run_graphviz(drawing.source, "nop2", "json0"))["objects"]:
        if "pos" in item and item.get("class"):
            x, y = map(float, item["pos"].split(","))
            size = 72 * float(item["width"]), 72 * float(item["height"])
            result[item["name"]] = Mark(item["class"], lines[item["name"]], x, y, *size)
    return result


def with_role(drawing, *roles):
    return sorted((mark for mark in marks(drawing).values() if mark.role in roles), key=lambda mark: (mark.y, mark.x))


def texts(drawing):
    return [line for mark in marks(drawing).values() for line in mark.lines]


def diagram(root, **options):
    return mg.draw(root, **options)._picture.layout.diagram


def boxes(diagram, *roles):
    """From left to right, after those that are in no column."""
    chosen = [box for box in diagram.boxes if box.role in roles]
    return sorted(chosen, key=lambda box: -1 if box.column is None else box.column)


def labels(diagram, *roles):
    return [box.lines[0].text for box in boxes(diagram, *roles)]


def weight(*shape):
    return mg.randn(*shape, requires_grad=True)


def number_in(line):
    return float(re.split(r"\s", line)[-1].replace("−", "-"))
