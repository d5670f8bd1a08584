"""What a notebook stores of a picture."""

import base64
import re
from xml.etree import ElementTree

import pytest

import minigrad as mg
from minigrad import nn


def lstm_loss():
    return nn.LSTM(3, 4)(mg.randn(3, 1, 3))[0].square().sum()


def shown(drawing):
    """The width in pixels, and all the words."""
    images, _ = drawing._repr_mimebundle_(include=None, exclude=None)
    svg = ElementTree.fromstring(images["image/svg+xml"])
    return int(svg.get("width")), " ".join(svg.itertext())


def test_a_picture_survives_the_sanitizing_html_export():
    nbconvert = pytest.importorskip("nbconvert")
    notebooks = pytest.importorskip("nbformat.v4")
    images, metadata = mg.draw(lstm_loss(), title="my title")._repr_mimebundle_()
    cell = notebooks.new_code_cell("", outputs=[notebooks.new_output("display_data", images, metadata=metadata)])
    html, _ = nbconvert.HTMLExporter(sanitize_html=True).from_notebook_node(notebooks.new_notebook(cells=[cell]))
    (encoded,) = re.findall(r'<img [^>]*src="data:image/svg\+xml;base64,([^"]+)"', html)
    assert "my title" in ElementTree.fromstring(base64.b64decode(encoded)).itertext()


@pytest.mark.parametrize(("language", "cue"), [("en", "scroll right"), ("ko", "스크롤")])
def test_a_picture_wider_than_the_pane_says_so_in_the_notebook_alone(language, cue):
    drawing = mg.draw(lstm_loss(), language=language)
    width, words = shown(drawing)
    assert width > 830 and cue in words
    assert cue not in drawing.source


def test_a_picture_that_fits_the_pane_has_no_cue():
    width, words = shown(mg.draw(lstm_loss(), detail="cell"))
    assert width <= 830 and "scroll" not in words
