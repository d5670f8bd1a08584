"""The author's code in the page, and its links to the picture."""

import json
import runpy

import pytest

import minigrad as mg
from minigrad.draw.links import located_boxes
from tests.draw.test_page import browser, data_of, visit, walk  # noqa: F401

LOOP = """\
import minigrad as mg
password = "swordfish"
가중치 = mg.tensor(0.5, requires_grad=True)
def step(h, x):
    # </script><b>a remark</b>
    return mg.tanh(가중치 * h + x)
h = mg.tensor(1.0)
for x in mg.tensor([1.0, 2.0]):
    mood = "😀한"; h = step(h, x)
loss = h ** 2
"""
LAYER = """\
import minigrad as mg
layer = mg.nn.{}(2, 3)
x = mg.randn(2, 1, 2)
output, _ = layer(x)
loss = output.sum()
"""
TRUNCATED = """\
import minigrad as mg
w = mg.tensor(0.5, requires_grad=True)
def chunk(h):
    for _ in range(2):
        h = mg.tanh(w * h)
    return h ** 2, h.detach()
h = mg.tensor(1.0)
for _ in range(2):
    loss, h = chunk(h)
"""


@pytest.fixture
def script(tmp_path):
    return tmp_path / "model.py"


@pytest.fixture
def drawn(script):
    def drawn(code, **options):
        script.write_text(code, "utf-8")
        return mg.draw(runpy.run_path(str(script))["loss"], **options)

    return drawn


def text_at(code, span):
    """As JavaScript would cut it."""
    line, column, end_line, end_column = span
    assert line == end_line
    return code.split("\n")[line - 1].encode("utf-16-le")[2 * column : 2 * end_column].decode("utf-16-le")


def links(drawing, script):
    code = script.read_text("utf-8")
    boxes = located_boxes(drawing, drawing._picture.svg(), str(script))
    return [(box["label"], {text_at(code, span) for span in box["spans"]}) for box in boxes]


def lit(page, kind):
    return "".join(page.locator(f"#code .{kind}").all_text_contents())


def everything_in(drawing):
    return drawing.page().html + json.dumps(data_of(drawing), ensure_ascii=False)


def test_a_page_has_no_code_unless_asked(drawn, script):
    pieces = ["a remark", "mg.tanh(", "def step", "mood", "mg.tensor(1.0)", script.name]
    plain, with_code = everything_in(drawn(LOOP)), everything_in(drawn(LOOP, source=True))
    assert [piece for piece in pieces if piece in plain] == []
    assert [piece for piece in pieces if piece in with_code] == pieces
    assert "swordfish" not in plain + with_code
    assert str(script.parent) not in plain + with_code


def test_source_must_be_true_or_false(drawn):
    with pytest.raises(TypeError, match="source must be True or False"):
        drawn(LOOP, source="model.py")


def test_an_op_in_a_function_has_its_expression_and_the_call(drawn, script):
    found = links(drawn(LOOP, detail="op"), script)
    assert [texts for label, texts in found if "tanh" in label] == [{"mg.tanh(가중치 * h + x)", "step(h, x)"}] * 2
    assert [texts for label, texts in found if label.startswith("h₀")] == [{"h = mg.tensor(1.0)", "h"}]


@pytest.mark.parametrize("layer", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("detail", ["cell", "gate", "op"])
def test_the_boxes_of_a_layer_have_its_call(drawn, script, layer, detail):
    found = links(drawn(LAYER.format(layer), detail=detail), script)
    inside = [texts for label, texts in found if not label.startswith(("x₁", "x₂", "L =", "loss"))]
    assert len(inside) >= 2
    assert all(texts == {"layer(x)"} for texts in inside), found


def test_a_detached_state_is_not_linked_to_the_first_state(drawn, script):
    found = links(drawn(TRUNCATED), script)
    assert [texts for label, texts in found if label.startswith("h₀")] == [{"h"}]


def test_edited_code_is_left_out(script):
    script.write_text(LOOP, "utf-8")
    loss = runpy.run_path(str(script))["loss"]
    script.write_text(LOOP.replace("* h + x", "* h - x"), "utf-8")
    code = data_of(mg.draw(loss, source=True))["code"]
    assert "model.py was edited" in code["notes"][0]
    assert "h - x" not in str(code)


def test_code_without_a_file_is_said_to_be_missing():
    variables = {}
    exec(compile(LOOP, "<typed>", "exec"), variables)
    code = data_of(mg.draw(variables["loss"], source=True))["code"]
    assert code["files"] == []
    assert "<typed> is not available" in code["notes"][0]


def test_stepping_lights_each_ops_expression(drawn, visit):  # noqa: F811
    page = visit(drawn(LOOP, source=True, detail="op"))
    running = "() => [...document.querySelectorAll('#code .running')].map(e => e.textContent).join('')"
    forward = ["가중치 * h", "가중치 * h + x", "mg.tanh(가중치 * h + x)"] * 2 + ["h ** 2"]
    assert [text for _, _, text in walk(page, running)] == forward + forward[::-1]
    assert "# </script><b>a remark</b>" in page.inner_text("#code")


def test_the_pointer_and_the_keyboard_link_both_ways(drawn, visit):  # noqa: F811
    page = visit(drawn(LOOP, source=True, detail="op"), width=1900)
    page.click("#fit")
    tanh = page.locator("#stage .node[role=button]", has_text="tanh")
    for point, leave in [(tanh.first.hover, page.locator("#fit").hover), (tanh.last.focus, tanh.last.blur)]:
        point()
        assert lit(page, "pointed") == "mg.tanh(가중치 * h + x)" + "step(h, x)"
        leave()
        assert lit(page, "pointed") == ""

    page.locator("#code span", has_text="mg.tanh(").hover()
    assert page.locator("#stage .pointed").all_text_contents() == tanh.all_text_contents()
    page.mouse.move(0, 0)
    page.locator("#code").press("ArrowUp")
    assert lit(page, "pointed") == "h ** 2"
    assert page.locator("#stage .pointed").count() == 1


def test_a_tap_links_both_ways_on_a_phone(drawn, browser, tmp_path):  # noqa: F811
    path = drawn(LOOP, source=True, detail="op").save(tmp_path / "page.html")
    with browser.new_context(has_touch=True, viewport={"width": 375, "height": 740}) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        page.locator("#code span", has_text="mg.tanh(").tap()
        assert lit(page, "pointed") == "mg.tanh(가중치 * h + x)"
        assert page.locator("#stage .pointed").count() > 0
        page.tap("#fit")
        page.locator("#stage .node[role=button]", has_text="( )²").tap()
        assert lit(page, "pointed") == "h ** 2"
        assert page.evaluate("document.documentElement.scrollWidth") == 375
