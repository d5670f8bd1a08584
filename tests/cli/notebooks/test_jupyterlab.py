"""What a learner sees in JupyterLab, in a window of 1280 × 720 with the file browser open."""

import base64
import re
from xml.etree import ElementTree

import pytest

from tests.draw.reading import SVG
from tests.examples.cells import script_of, sources_of

LSTM = """import minigrad as mg
loss = mg.nn.LSTM(3, 4)(mg.randn(3, 1, 3))[0].square().sum()
drawing = mg.draw(loss)"""
ROOM_TO_SCROLL = "print('line\\n' * 60)"


def smallest_type(image, svg):
    """In pixels on the screen."""
    image.evaluate("image => image.decode()")
    scale = image.bounding_box()["width"] / float(svg.get("viewBox").split()[2])
    return scale * min(float(text.get("font-size")) for text in svg.iter(f"{SVG}text"))


def svg_in(cell):
    (output,) = cell["outputs"]
    return ElementTree.fromstring("".join(output["data"]["image/svg+xml"]))


def assert_readable(lab, output, svg):
    """The type is large enough, the picture keeps its shape, and the wheel brings its far end into view."""
    image, frame = output.locator("img"), output.bounding_box()
    assert smallest_type(image, svg) > 10.5
    box = image.bounding_box()
    assert box["width"] / box["height"] == pytest.approx(image.evaluate("i => i.naturalWidth / i.naturalHeight"), 0.01)
    lab.page.mouse.move(box["x"] + 100, box["y"] + 100)
    lab.page.mouse.wheel(5000, 0)
    lab.page.wait_for_function(
        "([image, edge]) => image.getBoundingClientRect().right <= edge + 1",
        arg=[image.element_handle(), frame["x"] + frame["width"]],
    )


def figures_in(cell):
    """Matplotlib's, which have no SVG."""
    shown = [output.get("data", {}) for output in cell["outputs"]]
    return sum("image/png" in data and "image/svg+xml" not in data for data in shown)


def test_a_picture_is_readable_also_when_handed_out(lab):
    cells = lab.run(LSTM, "drawing")
    assert_readable(lab, lab.output(1), svg_in(cells[1]))
    lab.open(cells)
    assert not lab.page.evaluate("panel.model.cells.get(1).trusted")
    assert_readable(lab, lab.output(1), svg_in(cells[1]))


def test_a_plot_shows_once(lab):
    spellings = [
        'u.plot("gradients")',
        'figure = u.plot("gradients")',
        "figure",
        'u.plot("gradients");',
        'u.plot("gradients")\nplt.show()',
        'figure, ax = plt.subplots()\nu.plot("gradients", ax=ax)',
        'figure, axes = plt.subplots(2)\nfor ax in axes: u.plot("gradients", ax=ax)',
        'display(u.plot("gradients"))',
        'figure = u.plot("gradients")\nplt.title("mine")\nfigure',
    ]
    cells = lab.run(f"{LSTM}\nimport matplotlib.pyplot as plt\nu = mg.unroll(loss)", "u.plot()", *spellings)
    assert [figures_in(cell) for cell in cells[1:]] == [1] * (1 + len(spellings))
    assert lab.output(1).locator("img").count() == 1


def test_a_tutorial_shows_its_pictures_once_and_its_bar_with_the_loss_and_nothing_red(lab):
    first, *rest = sources_of(script_of(12)).values()
    cells = lab.run(first, "args.epochs = 2", *rest)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert sum(map(figures_in, cells)) == 3
    (training,) = (index for index, cell in enumerate(cells) if "progress(" in cell["source"])
    output = lab.output(training)
    assert re.match(
        r"training: 100%.* 2/2 .*loss \d\.\d{3}\] *\nthe weights", output.locator("pre").first.text_content()
    )
    assert output.locator("img").count() == 1


# Whether the page's graph, at a readable size, has boxes inside the pane.
GRAPH_IS_IN_VIEW = """() => {
    const pane = document.querySelector("#stage")?.getBoundingClientRect();
    return [...document.querySelectorAll("#stage svg text")].map(text => text.getBoundingClientRect()).some(box =>
        box.height >= 9 && box.left >= pane.left && box.right <= pane.right
        && box.top >= pane.top && box.bottom <= Math.min(pane.bottom, innerHeight));
}"""


def page_in(output):
    frame = output.locator("iframe").element_handle().content_frame()
    frame.wait_for_function(GRAPH_IS_IN_VIEW, timeout=20_000)
    return frame


def test_a_page_shows_its_graph_at_once_every_time(lab):
    lab.run(f"{LSTM}\npage = drawing.page()", "page", ROOM_TO_SCROLL, "drawing.page()")
    page_in(lab.output(3))  # this one arrived out of sight
    for _ in range(5):
        lab.output(1)
        lab.command("notebook:run-cell")
        page_in(lab.output(1))


def test_the_wheel_over_a_page_scrolls_the_notebook_and_does_not_zoom(lab):
    lab.run(LSTM, "drawing.page()", ROOM_TO_SCROLL)
    frame = page_in(lab.output(1))
    text = frame.locator("#stage svg text").first
    place = "text => JSON.stringify(text.getBoundingClientRect())"
    before, pane = text.evaluate(place), frame.locator("#stage").bounding_box()
    scrolled = lab.page.evaluate("panel.content.outerNode.scrollTop")
    lab.page.mouse.move(pane["x"] + pane["width"] / 2, pane["y"] + min(pane["height"] / 2, 100))
    lab.page.mouse.wheel(0, 120)
    lab.page.wait_for_function("top => panel.content.outerNode.scrollTop > top + 60", arg=scrolled, timeout=20_000)
    assert text.evaluate(place) == before


def test_a_handed_out_page_shows_the_still_picture_and_says_why(lab):
    lab.open(lab.run(LSTM, "drawing.page()"))
    assert not lab.page.evaluate("panel.model.cells.get(1).trusted")
    output = lab.output(1)
    output.locator("img").wait_for(timeout=20_000)
    assert output.locator("iframe").count() == 0
    (line,) = output.locator(".jp-OutputArea-output").inner_text().strip().splitlines()
    assert "trust" in line.lower() and len(line) < 200
    encoded = output.locator("img").get_attribute("src").split("base64,")[1]
    assert_readable(lab, output, ElementTree.fromstring(base64.b64decode(encoded)))
