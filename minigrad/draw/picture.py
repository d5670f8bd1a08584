"""A picture: one graph at one detail, and its SVG, PNG or PDF."""

from __future__ import annotations

import base64
import math
import re
from typing import Any, NamedTuple

from minigrad.draw.boxes.parts import Analysis
from minigrad.draw.frames import frames_of
from minigrad.draw.layout import Layout
from minigrad.draw.options import Options
from minigrad.draw.paint import paint
from minigrad.draw.render import run_graphviz
from minigrad.draw.symbols import Run
from minigrad.draw.text import SMALLEST_TYPE, svg_runs
from minigrad.draw.wording import translated

_PNG_DPI = 144
_PNG_LEAST_DPI = 36
_PNG_MOST_PIXELS = 100e6
_PNG_LONGEST_SIDE = 32_000  # cairo's limit

# In inches. If a picture of this size is scaled to a slide of 960 × 540 points, its smallest type is 10 points.
_WIDEST = 96 * SMALLEST_TYPE / 72
_TALLEST = 54 * SMALLEST_TYPE / 72

_CSS_DPI = 96
_PANE_PIXELS = 800  # a notebook's output on a laptop, with the file browser open
_CUE_WIDTH = 400  # points
_CUE_HEIGHT = 26

_SVG_SIZE = re.compile(r'<svg width="[^"]*" height="[^"]*"')
_COMMENT_OR_TOOLTIP = re.compile(r"<!--.*?-->\n|<title>.*?</title>\n", re.DOTALL)

# Graphviz writes each run of a line as a text of its own. All have the y of the first.
_TEXT = re.compile(r"<text ([^>]*)>([^<]*)</text>")
_LINE_WITH_A_SUBSCRIPT = re.compile(
    r'<text [^>]*( y="[^"]*")[^>]* font-size="([^"]*)"[^>]*>[^<]*</text>\n'
    r'(?=<text [^>]*baseline-shift="sub")(?:<text [^>]*\1[^>]*>[^<]*</text>\n)+'
)


class Picture(NamedTuple):
    """What the stages returned."""

    options: Options  # with the detail chosen
    analysis: Analysis
    layout: Layout
    graph: Any  # a graphviz.Digraph or, for the page, its stencils and marks
    inches: tuple[float, float]
    fallback: str = ""  # why the picture is plainer than it should be, if it is

    @property
    def fits_width(self) -> bool:
        width, _ = self.inches
        return width <= _WIDEST

    @property
    def fits_height(self) -> bool:
        _, height = self.inches
        return height <= _TALLEST

    @property
    def fits(self) -> bool:
        """Whether it can be read on a slide."""
        return self.fits_width and self.fits_height

    def frames(self) -> list[Picture]:
        if self.layout.grid is None or self.options.rolled:
            raise ValueError("frames() needs a picture with time steps: not rolled=True, and not a graph without them")
        pictures = []
        for frame in frames_of(self.layout):
            graph = self.graph.copy()  # with the user's changes to its style
            graph.body = paint(self.layout, self.options, frame).finished().body
            pictures.append(self._replace(graph=graph))
        return pictures

    def svg(self) -> str:
        """Without Graphviz's comments, and its tooltips, which would show our ids."""
        svg = self.rendered("svg").decode()
        svg = svg.replace("\r\n", "\n")  # as Graphviz ends lines on Windows
        svg = svg[svg.index("<svg") :]
        return _LINE_WITH_A_SUBSCRIPT.sub(_as_one_text, _COMMENT_OR_TOOLTIP.sub("", svg))

    def as_html(self) -> str:
        """The image shrinks to fit until its 12-point type is 11 pixels, and then it scrolls. This needs no script."""
        style = f"max-width:100%;min-width:{self._least_pixels():.0f}px"
        encoded = base64.b64encode(self.svg().encode()).decode()
        image = f'<img alt="The computation graph" style="{style}" src="data:image/svg+xml;base64,{encoded}">'
        return f'<div style="overflow-x:auto">{image}</div>'

    def for_notebooks(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The images and their metadata. They hold no HTML, which JupyterLab's export would turn into text."""
        width, height = self.inches
        natural_pixels = width * _CSS_DPI
        pixels = round(max(self._least_pixels(), min(natural_pixels, _PANE_PIXELS)))
        shown = self._with_cue() if pixels > _PANE_PIXELS else self

        # JupyterLab shows an SVG at the width that it states. The height follows from its viewBox.
        images: dict[str, Any] = {"image/svg+xml": _SVG_SIZE.sub(f'<svg width="{pixels}"', shown.svg(), count=1)}
        is_very_large = width * height > 10 * _WIDEST * _TALLEST or max(width, height) * _CSS_DPI > _PNG_LONGEST_SIDE
        if is_very_large:
            return images, {}

        # A notebook that is not trusted shows no SVG.
        graph = shown.graph.copy()
        graph.graph_attr["dpi"] = str(_CSS_DPI)
        images["image/png"] = base64.b64encode(run_graphviz(graph.source, "nop2", "png")).decode()
        return images, {"image/png": {"width": pixels, "unconfined": True}}

    def _least_pixels(self) -> float:
        width, _ = self.inches
        return width * 72 * 11 / 12

    def _with_cue(self) -> Picture:
        """With a line above its left end, since a notebook's pane gives no sign that it cuts a picture off."""
        graph = self.graph.copy()
        left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
        graph.graph_attr["bb"] = f"{left},{bottom},{right},{top + _CUE_HEIGHT}"
        graph.node(
            "cue",
            label=translated("This picture is wide: scroll right to see all of it", self.options.language) + r" →\l",
            pos=f"{left + _CUE_WIDTH / 2},{top + _CUE_HEIGHT / 2}",
            shape="plaintext",
            fixedsize="true",
            width=f"{_CUE_WIDTH / 72:.2f}",
            height=f"{_CUE_HEIGHT / 72:.2f}",
        )
        return self._replace(graph=graph)

    def rendered(self, format: str) -> bytes:
        graph = self.graph.copy()
        if format == "png":
            graph.graph_attr.setdefault("dpi", str(self._png_dpi()))
        return run_graphviz(graph.source, "nop2", format)

    def _png_dpi(self) -> int:
        width, height = self.inches
        most_for_sides = _PNG_LONGEST_SIDE / max(width, height)
        most_for_area = math.sqrt(_PNG_MOST_PIXELS / (width * height))
        dpi = min(_PNG_DPI, most_for_sides, most_for_area)
        if dpi < _PNG_LEAST_DPI:
            raise ValueError("this picture is too large to read as a PNG: save it as .svg, or pick fewer steps=")
        return int(dpi)


def _as_one_text(line: re.Match[str]) -> str:
    """The viewer then places each run after the one before, whatever its font."""
    texts = _TEXT.findall(line[0])
    runs = [Run(text, "baseline-shift" in attributes) for attributes, text in texts]
    first_attributes, _ = texts[0]
    return f"<text {first_attributes}>{svg_runs(runs, float(line[2]))}</text>\n"
