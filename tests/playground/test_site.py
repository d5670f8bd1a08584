"""The whole playground with its Python, used in Chromium as a reader uses it."""

import base64
import gzip
import math
import re

import pytest

from tests.playground.reader import NEURON, assert_held, editor, fragment, watched_context, write

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("patient")


def printed_loss(w, steps=3):
    h = 1.0
    for _ in range(steps):
        h = math.tanh(w * h)
    return f"loss {h**2:.4f}"


def code_in(address):
    return gzip.decompress(base64.urlsafe_b64decode(address.split("#code=")[1] + "==")).decode()


@pytest.fixture(scope="module")
def shared(browser, server):
    faults = []
    with watched_context(browser, server, faults, permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.goto(server.url)
        yield page, faults


@pytest.fixture
def page(shared):
    """One page with Python, for all tests that need it."""
    page, faults = shared
    page.click("#tab-picture")
    yield page
    found, faults[:] = faults[:], []
    assert found == []


def settle(page):
    """Waits until the run, the open view and the findings are there."""
    expect(page.locator("#count")).to_have_text(re.compile(r"\d"))
    expect(page.locator("#stop")).to_have_attribute("aria-disabled", "true")


def run(page, code, prints):
    write(page, code)
    page.click("#tab-output")
    expect(page.locator("#output-view")).to_contain_text(prints)
    page.click("#tab-picture")
    settle(page)


def test_every_preset_fills_every_tab(page, presets):
    with_findings = []
    for preset in presets:
        page.select_option("#programs", preset["id"])
        expect(page.locator("#look")).to_have_text(preset["look"]["en"])
        settle(page)
        contents = {
            "picture": page.locator("#picture img"),
            "page": page.frame_locator("#page iframe").frame_locator("iframe").locator("#stage .node").first,
            "table": page.locator("#table-view"),
            "maths": page.locator("#maths .katex").first,
            "findings": page.locator("#findings-view p").first,
            "output": page.locator("#output-view:visible, #placeholder:visible"),
        }
        if preset["id"] == "neuron":  # it has no steps to derive
            contents["maths"] = page.locator("#placeholder", has_text="no time steps")
        for tab, content in contents.items():
            page.click(f"#tab-{tab}")
            expect(content, f"{tab} of {preset['id']}").to_be_visible()
            settle(page)
        assert page.locator("#maths .latex").count() == 0, "KaTeX refused a formula"
        assert "Ready" in page.inner_text("#status")
        if page.inner_text("#count") != "0":
            with_findings.append(preset["id"])
            assert page.locator("#findings article").count() == int(page.inner_text("#count"))
            assert page.locator(".finding-line").count() == 0, "the answer is given away"
            page.click("#tab-findings")
            page.locator("#findings button").first.click()
            expect(page.locator(".finding-line").first).to_be_in_viewport()
        page.click("#tab-picture")
    assert with_findings == [presets[-1]["id"]]


def test_an_error_stands_at_its_line_and_the_picture_stays(page):
    run(page, NEURON, printed_loss(0.5))
    picture, place = page.get_attribute("#picture img", "src"), page.locator("#picture img").bounding_box()
    write(page, NEURON.replace("h ** 2", "h ** two"))
    expect(page.locator(".error-line")).to_have_text("loss = h ** two")
    expect(page.locator(".remark.error")).to_contain_text("NameError")
    expect(page.locator("#status")).to_contain_text("Line 7")
    assert page.locator("#picture img").bounding_box() == place
    assert page.is_visible("#older") and page.is_visible("#picture img")
    assert page.get_attribute("#picture img", "src") == picture

    write(page, NEURON)
    expect(page.locator("#older")).to_be_hidden()
    assert page.locator(".remark").count() == 0 and page.is_hidden("#go-to-line")


def test_code_and_picture_light_each_other(page):
    run(page, NEURON, printed_loss(0.5))
    page.locator("#picture [aria-label^='h₂']").hover()
    expect(page.locator(".lit-code").first).to_be_visible()
    assert "tanh(w * h)" in "".join(page.locator(".lit-code").all_inner_texts())

    line = page.locator(".cm-line", has_text="mg.tanh")
    line.click()
    expect(page.locator(".lit-code")).to_have_count(0)
    for key in ["Home", *["ArrowRight"] * len("h = mg.ta")]:
        page.keyboard.press(key)
    expect(page.locator("#picture .lit")).to_have_count(3)


def test_stepping_lights_the_current_expression(page):
    run(page, NEURON, printed_loss(0.5))
    page.click("#tab-page")
    lit = page.locator(".cm-line:has(.lit-code)")
    expect(lit).to_contain_text("h = mg.tanh(w * h)")
    settle(page)
    page.frame_locator("#page iframe").frame_locator("iframe").locator("#next").focus()
    for _ in range(6):  # two ops in each step
        page.keyboard.press("ArrowRight")
    expect(lit).to_have_text("loss = h ** 2")


def test_the_users_text_stays_text(page):
    markup = "<img src=x><b>bold</b>"
    run(page, NEURON + f"w.named({markup!r})\nh.named({markup!r})\nprint({markup!r})", markup)
    for tab in ("page", "table", "maths", "findings"):
        page.click(f"#tab-{tab}")
        settle(page)
    assert markup in page.text_content("#table-view")
    write(page, f"raise ValueError({markup!r})")
    expect(page.locator(".remark.error")).to_contain_text(markup)
    assert markup in page.inner_text("#status")
    assert not any(frame.locator("img[src='x'], b:text-is('bold')").count() for frame in page.frames)


def test_a_drag_reruns_the_code_and_is_one_step_of_undo(page):
    run(page, NEURON, printed_loss(0.5))
    page.click("#tab-output")
    track = page.get_by_role("slider", name="w", exact=True).bounding_box()
    middle = track["y"] + track["height"] / 2
    page.mouse.move(track["x"] + track["width"] / 2, middle)
    page.mouse.down()
    expect(page.locator("#output-view")).to_contain_text(printed_loss(1.0))
    page.mouse.move(track["x"] + track["width"], middle, steps=20)
    page.mouse.up()
    expect(page.locator("#output-view")).to_contain_text(printed_loss(2.0))
    page.get_by_role("slider", name="steps").press("ArrowRight")
    expect(page.locator("#output-view")).to_contain_text(printed_loss(2.0, steps=4))

    editor(page).press("ControlOrMeta+z")
    expect(page.locator(".slider .value")).to_have_text(["2.00", "3"])
    editor(page).press("ControlOrMeta+z")
    expect(page.locator(".slider .value")).to_have_text(["0.5", "3"])


def test_the_copied_link_holds_the_code_and_runs_after_a_click(page, server):
    code = NEURON + "print('<b>기울기</b>')\n"
    run(page, code, "<b>기울기</b>")
    page.click("#copy")
    expect(page.locator("#copied")).to_have_text("The link is copied.")
    assert code_in(page.evaluate("navigator.clipboard.readText()")) == code_in(page.url) == code

    page.goto(server.url + fragment(NEURON.replace("0.5", "1.5") + "mg.tanh.left_by_the_link = 1"))
    assert_held(page)
    assert page.is_hidden("#picture img")
    page.click("#tab-output")
    page.click("#notice-run")
    expect(page.locator("#output-view")).to_contain_text(printed_loss(1.5))
    assert page.is_hidden("#go-to-line")

    page.select_option("#programs", "neuron")
    run(page, NEURON + "print('left:', hasattr(mg.tanh, 'left_by_the_link'))", "left: False")


def test_stop_ends_an_endless_loop_and_a_huge_tensor_is_explained(page):
    run(page, NEURON, printed_loss(0.5))
    write(page, "while True: pass")
    expect(page.locator("#status")).to_contain_text("endless loop")
    page.click("#stop")
    expect(page.locator("#notice-text")).to_contain_text("Stopped")
    assert page.is_visible("#picture img") and editor(page).inner_text() == "while True: pass"
    write(page, "import torch\nx = torch.ones(20_000, 20_000)")
    expect(page.locator("#notice-text")).to_contain_text("Line 2: The code ran out of memory")
    run(page, NEURON.replace("0.5", "0.7"), printed_loss(0.7))


def test_code_that_finished_runs_again_when_it_is_opened(page, presets):
    run(page, NEURON.replace("0.5", "0.6"), printed_loss(0.6))
    page.select_option("#programs", presets[1]["id"])
    page.go_back()
    page.click("#tab-output")
    expect(page.locator("#output-view:visible")).to_contain_text(printed_loss(0.6))


def test_the_table_has_a_cell_for_each_state(page):
    run(page, NEURON.replace("0.5", "0.9"), printed_loss(0.9))
    page.click("#tab-table")
    states = [math.tanh(0.9)]
    for _ in range(2):
        states.append(math.tanh(0.9 * states[-1]))
    expect(page.locator("#table td:nth-child(2)")).to_have_text([f"{h:.4g}" for h in states])
    expect(page.locator("#table th").nth(1)).to_have_text("h")


def test_the_switch_of_language_reaches_python(page):
    run(page, NEURON, printed_loss(0.5))
    page.click("#tab-table")
    page.click("#language")
    expect(page.locator("#table-view")).to_contain_text("시점")
    page.click("#language")
    expect(page.locator("#table-view")).not_to_contain_text("시점")
