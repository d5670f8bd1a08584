"""The playground's picture and page: their links to the editor, and what forged ones can do."""

import base64
import gzip
import json
import re
import xml.etree.ElementTree as ElementTree

import pytest

from tests.playground.native import PRESETS, run, view

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("patient")

LOOP = """\
import minigrad as mg
가중치 = mg.tensor(0.5, requires_grad=True)
def step(h):
    return mg.tanh(가중치 * h)
h = mg.tensor(1.0)
for t in range(2):
    mood = "😀"; h = step(h)
loss = h ** 2
mg.draw(loss, detail="op")
"""


def page_data(code):
    run(code)
    return json.loads(gzip.decompress(base64.b64decode(view("page")["html"].removeprefix("en:"))))


def outlines(svg):
    """The left, top, right and bottom of each node with a path around it, as fractions of the picture."""
    root = ElementTree.fromstring(svg)
    _, _, width, height = map(float, root.get("viewBox").split())
    dx, dy = map(float, re.search(r"translate\((.+?)\)", root.find("{*}g").get("transform"))[1].split())
    for node in root.iterfind(".//{*}g[@class]"):
        is_box = node.get("class").startswith("node") and node.get("id").startswith("n")
        if is_box and (path := node.find("{*}path")) is not None:
            numbers = list(map(float, re.findall(r"-?[\d.]+", path.get("d"))))
            xs, ys = [(x + dx) / width for x in numbers[::2]], [(y + dy) / height for y in numbers[1::2]]
            yield min(xs), min(ys), max(xs), max(ys)


PROGRAMS = {name: preset["code"] for name, preset in PRESETS.items()} | {
    option: LOOP.replace('detail="op"', option) for option in ("rolled=True", "title='A title'", "blank='both'")
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_box_has_code_and_lies_over_what_graphviz_drew(name):
    result = run(PROGRAMS[name])
    assert all(box["spans"] for box in result["boxes"])
    boxes = [(box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]) for box in result["boxes"]]
    drawn = list(outlines(result["svg"]))
    assert drawn
    assert [outline for outline in drawn if pytest.approx(outline, abs=0.005) not in boxes] == []


# In the browser


@pytest.fixture(scope="module")
def page(browser, server):
    """The site, after it has run LOOP."""
    with browser.new_context(locale="en-US", viewport={"width": 1900, "height": 900}, has_touch=True) as context:
        page = context.new_page()
        page.goto(server.url)
        page.locator(".cm-content").press("ControlOrMeta+a")
        page.keyboard.insert_text(LOOP)
        expect(page.locator(".picture-box[aria-label*='가중치']").first).to_be_visible()
        yield page


@pytest.fixture
def without_python(browser, server):
    with browser.new_context(locale="en-US", viewport={"width": 375, "height": 740}, has_touch=True) as context:
        context.route("**/runtime/**", lambda route: route.abort())
        yield context.new_page()


def assert_lit(page, text):
    lit = "[...document.querySelectorAll('.lit-code')].map(part => part.textContent).join('')"
    for _ in range(100):  # the page's message takes a moment
        if page.evaluate(lit) == text:
            return
        page.wait_for_timeout(100)
    assert page.evaluate(lit) == text


def put_cursor(page, line, from_end):
    page.locator(".cm-line", has_text=line).click()
    for key in ["End", *["ArrowLeft"] * from_end]:
        page.keyboard.press(key)


def inner_page(page):
    return page.frame_locator(".page-frame").frame_locator("iframe")


@pytest.mark.parametrize("action", ["hover", "tap", "focus"])
def test_a_box_lights_its_code(page, action):
    page.click("#tab-picture")
    assert_lit(page, "")
    getattr(page.locator(".picture-box[aria-label*='tanh']").first, action)()
    assert_lit(page, "mg.tanh(가중치 * h)" + "step(h)")


def test_arrow_keys_go_through_the_boxes(page):
    page.click("#tab-picture")
    page.locator(".picture-box[tabindex='0']").press("End")
    assert_lit(page, "h ** 2")
    page.keyboard.press("ArrowLeft")
    assert_lit(page, "mg.tanh(가중치 * h)" + "step(h)")


def test_the_cursor_lights_the_boxes_of_the_innermost_expression(page):
    page.click("#tab-picture")
    put_cursor(page, "return", len("nh(가중치 * h)"))
    expect(page.locator(".picture-box.lit")).to_have_count(2)
    expect(page.locator(".picture-box.lit[aria-label*='tanh']")).to_have_count(2)
    put_cursor(page, "mood", len("p(h)"))
    expect(page.locator(".picture-box.lit")).to_have_count(4)


def test_the_page_and_the_editor_light_each_other(page):
    page.click("#tab-page")
    inner = inner_page(page)
    expect(inner.locator("#status")).to_contain_text("op 1 of")
    assert_lit(page, "가중치 * h")
    inner.locator("#next").click()
    assert_lit(page, "mg.tanh(가중치 * h)")
    inner.locator("#fit").click()
    inner.locator("#stage [role=button]", has_text="( )²").hover()
    assert_lit(page, "h ** 2")
    put_cursor(page, "return", len("nh(가중치 * h)"))
    expect(inner.locator("#stage .pointed")).to_contain_text(["tanh", "tanh"])


def test_the_picture_fits_a_phone_and_zooms(without_python, server):
    page = without_python
    page.goto(server.url)
    image = page.locator("#picture img")
    page.wait_for_function("() => document.querySelector('#picture img')?.width > 300")
    expect(image).to_be_in_viewport(ratio=1)
    fitted = image.bounding_box()

    touch = page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", None)]:
        fingers = [{"x": 180 + side * gap, "y": fitted["y"] + 20} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("width => document.querySelector('#picture img').width > 1.9 * width", arg=fitted["width"])
    assert page.evaluate("[document.documentElement.scrollWidth, visualViewport.scale]") == [375, 1]
    page.get_by_role("button", name="Fit").tap()
    expect(image).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Zoom in").tap()
    page.wait_for_function("width => document.querySelector('#picture img').width > 1.3 * width", arg=fitted["width"])


def show_in_frame(page, server, data):
    """Hands the page's frame an answer, as the site does. Returns the inner frame."""
    page.goto(server.url)
    page.evaluate(
        """answer => {
            const frame = Object.assign(document.createElement("iframe"), { className: "page-frame" });
            Object.assign(frame, { sandbox: "allow-scripts", src: "page-frame.html", width: 370, height: 700 });
            frame.onload = () => frame.contentWindow.postMessage({ answer, label: "" }, "*");
            document.body.prepend(frame);
        }""",
        "en:" + base64.b64encode(gzip.compress(json.dumps(data).encode())).decode(),
    )
    expect(inner_page(page).locator("#stage .node").first).to_be_attached()
    return next(frame for frame in page.frames if frame.url == "about:srcdoc")


def test_forged_data_brings_no_markup_into_the_page(without_python, server):
    data = page_data(LOOP)
    address = server.url + "forged"
    markup = f'<a href="{address}"><rect/></a><image href="{address}"/><script>window.ran = 1</script>'
    for shown in data["views"].values():
        for stencil in shown["stencils"]:
            stencil[1] += markup + '<rect class="bait" onclick="window.ran = 1"/>'
    data["words"] = {"Play": markup, "First": '"><a href="forged">'}
    inner = show_in_frame(without_python, server, data)
    inner.locator(".bait").first.dispatch_event("click")
    assert inner.evaluate("[window.ran, document.querySelectorAll('a, image, svg script').length]") == [None, 0]
    assert not any("forged" in path for path in server.requests)


def test_the_page_can_neither_fetch_nor_navigate(without_python, server):
    page = without_python
    inner = show_in_frame(page, server, page_data(LOOP))
    address = server.url + "forged"
    assert inner.evaluate("url => fetch(url, { mode: 'no-cors' }).then(() => 'sent', () => 'refused')", address) == (
        "refused"
    )
    for window in ("top", "parent"):
        attempt = f"url => {{ try {{ {window}.location = url }} catch (error) {{ return error.name }} }}"
        assert inner.evaluate(attempt, address) == "SecurityError"
    with page.expect_console_message(lambda message: "frame-src" in message.text):
        inner.evaluate("url => { setTimeout(() => { location = url }) }", address)
    assert not any("forged" in path for path in server.requests)
