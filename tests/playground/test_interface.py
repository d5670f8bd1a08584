"""All that the playground does before Python arrives: links, drafts, sliders, the keyboard and the layout."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.playground.reader import NEURON, assert_held, editor, fragment, watched_context, write

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("patient")

SOURCE = Path(__file__).resolve().parents[2] / "tools/playground/src"


@pytest.fixture
def visit(browser, server):
    """Opens the site in a new profile, where Python never arrives. That is quick, and enough for most tests."""
    contexts, faults = [], []

    def visit(address="", before="", **options):
        context = watched_context(browser, server, faults, **options)
        contexts.append(context)
        context.add_init_script(
            "const realFetch = fetch;"
            "window.fetch = (url, ...rest) => /runtime/.test(url) ? new Promise(() => {}) : realFetch(url, ...rest);"
            + before
        )
        return new_tab(context, server.url + address)

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def new_tab(context, address):
    page = context.new_page()
    page.goto(address)
    page.wait_for_selector("#programs option", state="attached")
    return page


def saved_codes(page):
    """What the list of programs leads to, apart from the presets."""
    keys = page.locator("#programs option[value^='draft:']").evaluate_all("all => all.map(option => option.value)")
    codes = []
    for key in keys:
        page.select_option("#programs", key)
        codes.append(editor(page).inner_text().strip())
    return sorted(codes)


def test_the_first_picture_does_not_wait_for_python(visit):
    page = visit()
    expect(page.locator("#status")).to_have_text("Loading Python…")
    page.wait_for_function("() => document.querySelector('#picture img')?.naturalWidth > 0")


def test_python_that_cannot_be_loaded_is_explained(visit):
    refuse = "window.fetch = (url) => /runtime/.test(url) ? Promise.reject(new TypeError()) : realFetch(url);"
    page = visit(before=refuse)
    expect(page.locator("#notice-text")).to_contain_text("could not be loaded")
    assert page.is_visible("#picture img")


def test_code_from_a_link_waits_whatever_else_happens(visit, presets):
    page = visit(fragment(NEURON))
    assert_held(page)
    page.reload()
    assert_held(page)
    page.click("#language")
    assert_held(page)
    page.select_option("#programs", presets[1]["id"])
    expect(page.locator("#notice-run")).to_be_hidden()
    page.go_back()
    assert_held(page)
    page.get_by_role("slider").first.press("End")
    assert_held(page)
    page.reload()
    expect(editor(page)).to_contain_text("mg.tensor(2.00")
    assert_held(page)

    page.click("#run")
    expect(page.locator("#stop")).to_have_attribute("aria-disabled", "false")
    page.evaluate("hash => { location.hash = hash }", fragment("print('another')"))
    expect(editor(page)).to_have_text("print('another')")
    assert_held(page)


def test_a_bad_link_is_explained(visit, server):
    page = visit(fragment(NEURON)[:-4])
    expect(page.locator("#message-text")).to_contain_text("damaged")
    for address, message in [
        ("#code=%%%", "damaged"),
        ("#code=", "damaged"),
        (fragment("#" * 20_000_000), "100 kB"),
        ("#code=" + "A" * 300_000, "100 kB"),
        ("#preset=missing", "does not have"),
    ]:
        page.click("#dismiss")
        page.goto(server.url + address)
        expect(page.locator("#message-text:visible")).to_contain_text(message)
        expect(page.locator("#picture img")).to_be_visible()


def test_code_that_did_not_finish_comes_back_and_waits(visit):
    page = visit()
    write(page, "while True: pass")
    page.reload()
    expect(editor(page)).to_have_text("while True: pass")
    expect(page.locator("#notice-text")).to_contain_text("did not finish")
    assert_held(page)


def test_own_code_survives_edits_of_a_preset_a_link_and_another_tab(visit, server, presets):
    page = visit()
    write(page, "mine = 1")
    other = new_tab(page.context, server.url)
    expect(editor(other)).to_have_text("mine = 1")
    write(other, "other_tab = 2")
    expect(other.locator("#programs option[value^='draft:']")).to_have_count(2)
    page.reload()
    expect(editor(page)).to_have_text("mine = 1")

    page.select_option("#programs", presets[1]["id"])
    write(page, "preset = 3")
    page.goto(server.url + fragment("link = 0"))
    expect(editor(page)).to_have_text("link = 0")
    write(page, "link = 4")
    assert saved_codes(new_tab(page.context, server.url)) == ["link = 4", "mine = 1", "other_tab = 2", "preset = 3"]


def test_a_draft_can_be_deleted(visit):
    page = visit()
    write(page, "mine = 1")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    page.reload()
    expect(page.locator("#picture img")).to_be_visible()
    assert saved_codes(page) == []


def test_blocked_storage_keeps_the_code_in_the_tab_and_in_the_address(visit, presets):
    page = visit(before="Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('no') }});")
    write(page, "mine = 1")
    expect(page.locator("#message-text")).to_contain_text("storage is blocked")
    page.select_option("#programs", presets[1]["id"])
    assert saved_codes(page) == ["mine = 1"]
    page.wait_for_url(re.compile("#code="))
    page.reload()
    expect(editor(page)).to_have_text("mine = 1")


def test_sliders_come_from_comments_alone(visit):
    lines = [
        "bias = -0.5  # -1..1",
        "w_2 = f(n=4, scale=1e-2)  # 0..0.1 and a remark",
        "y = x - 3  # 0 .. 9",
        "text = '5  # 0..9'",
        "h2 = h1  # 0..9",
        "backwards = 1  # 2..0",
    ]
    page = visit(fragment("\n".join(lines)))
    expect(page.locator(".slider .name")).to_have_text(["bias", "scale", "y"])
    for slider in page.get_by_role("slider").all():
        slider.press("End")
    assert [line.split("  #")[0] for line in page.locator(".cm-line").all_inner_texts()[:3]] == [
        "bias = 1.00",
        "w_2 = f(n=4, scale=0.100)",
        "y = x - 9",
    ]


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return Path(download.value.path()).read_text("utf-8")


def shapes(svg):
    return [(node.tag, node.attrib, node.text) for node in ElementTree.fromstring(svg).iter()]


def test_the_download_is_the_whole_picture(visit, site):
    first = json.loads((site / "first.json").read_text("utf-8"))["en"]
    assert shapes(downloaded(visit())) == shapes(first["svg"])


def test_a_download_has_only_shapes_and_text(visit):
    forged = """<?xml-stylesheet href="style.xsl"?><svg xmlns="http://www.w3.org/2000/svg" onload="print()">
        <script>print()</script><style>@import "more.css";</style><image href="more.png"/>
        <a href="javascript:print()"><rect/></a><set attributeName="onclick" to="print()"/>
        <foreignObject><iframe xmlns="http://www.w3.org/1999/xhtml"/></foreignObject>
        <text x="1" fill="u\\72l(more.svg)" style="fill: url(more.svg)" onclick="print()">&lt;kept&gt;</text></svg>"""
    first = json.dumps({"en": {"svg": forged, "boxes": [], "output": "", "note": "", "error": None}})
    page = visit(
        before=f"const next = fetch; fetch = (url) => url === 'first.json' ? Response.json({first}) : next(url);",
        bypass_csp=True,  # so the policy is not what keeps it harmless
    )
    saved = downloaded(page)
    assert saved.startswith("<svg")
    assert [(tag.split("}")[1], attributes) for tag, attributes, _ in shapes(saved)] == [
        ("svg", {}),
        ("text", {"x": "1"}),
    ]
    assert "&lt;kept&gt;" in saved


def test_the_keyboard_passes_the_editor_and_moves_between_tabs(visit):
    page = visit()
    code = editor(page).inner_text()
    page.focus("#language")
    for _ in range(2 + page.get_by_role("slider").count()):
        page.keyboard.press("Tab")
    expect(page.locator("#tab-picture")).to_be_focused()
    assert editor(page).inner_text() == code
    for key, tab in [("ArrowLeft", "output"), ("Home", "picture"), ("ArrowRight", "page"), ("End", "output")]:
        page.keyboard.press(key)
        expect(page.get_by_role("tab", selected=True)).to_have_id(f"tab-{tab}")
        expect(page.locator(f"#tab-{tab}")).to_be_focused()


def test_tab_indents_while_typing_and_leaves_after_escape(visit):
    page = visit()
    write(page, "x = 1  # 0..2")
    page.keyboard.press("Tab")
    assert page.text_content(".cm-line") == "    x = 1  # 0..2"
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_role("slider")).to_be_focused()


@pytest.mark.parametrize(
    ("width", "height", "locale", "picture"),
    [(390, 844, "ko-KR", "그림"), (320, 640, "en-GB", "Picture"), (1280, 720, "fr", "Picture")],
)
def test_the_site_fits_the_screen_in_the_browsers_language(visit, width, height, locale, picture):
    page = visit(locale=locale, viewport={"width": width, "height": height})
    expect(page.locator("#tab-picture")).to_have_text(picture)
    expect(page.locator("#picture img")).to_be_in_viewport()
    expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_every_word_has_korean():
    words = (SOURCE / "words.js").read_text("utf-8")
    pairs = dict(re.findall(r'^  (\w+): \[\s*"[^"]+",\s*"([^"]+)",?\s*\]', words, re.MULTILINE))
    assert len(pairs) == len(re.findall(r"^  \w+: \[", words, re.MULTILINE))
    assert [word for word, korean in pairs.items() if not re.search("[가-힣]", korean)] == ["otherLanguage"]
    assert set(re.findall(r'data-(?:word|label)="(\w+)"', (SOURCE / "index.html").read_text("utf-8"))) <= set(pairs)
