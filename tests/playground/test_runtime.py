"""The Runner in a real browser: its queue and its limits. Each fault costs a start of Python, so there are few."""

import json
from pathlib import Path

import pytest

from tests.playground.bare_runner import ENDLESS, GOOD, GOOD_OUTPUT, assert_works, opened, run


@pytest.fixture(scope="module")
def page(browser, host):
    with opened(browser, host, keepsSpare=False, memoryBytes=2**28, patienceSeconds=0.5) as page:
        yield page


def test_a_program_gives_its_picture_and_its_views(page):
    result = run(page, GOOD)
    assert (result["output"], result["error"]) == (GOOD_OUTPUT, None)
    assert "<svg" in result["svg"]
    assert page.evaluate("statuses.filter((status) => status !== 'slow')") == ["loading", "running", "ready"]
    assert page.evaluate("view('findings')")["findings"] == []


def test_the_presets_and_their_views_share_one_python(page, site):
    """If ordinary use counted as a change to a library, each edit would cost a cold start."""
    assert_works(page)
    page.evaluate("statuses.length = 0")
    for preset in json.loads((site / "presets.json").read_text("utf-8")):
        assert run(page, preset["code"])["svg"], preset["id"]
    for name in ("page", "table", "findings", "maths"):
        assert not {"reason", "error"} & page.evaluate("(x) => view(x)", name).keys()
    assert run(page, "1 / 0")["error"]["line"] == 1
    assert_works(page)
    assert "loading" not in page.evaluate("statuses")


def test_only_the_newest_waiting_run_is_served_and_a_view_does_not_replace_it(page):
    assert_works(page)
    requests = "Promise.all([run('print(1)'), run('print(2)'), run('print(3)'), view('page'), view('table')])"
    first, second, third, page_view, table = page.evaluate(requests)
    assert (first["output"], second, third["output"], page_view) == ("1\n", None, "3\n", None)
    assert table["text"]


def test_a_slow_run_finishes_if_no_newer_one_waits(page):
    slow = "import time\nend = time.time() + 1\nwhile time.time() < end: pass\nprint('trained')"
    result, _ = page.evaluate("(code) => Promise.all([run(code), view('table')])", slow)
    assert result["output"] == "trained\n"


def test_an_endless_loop_gives_way_to_a_newer_run(page):
    typing = "async ([a, b]) => { const first = run(a); await running(); return Promise.all([first, run(b)]); }"
    endless, good = page.evaluate(typing, [ENDLESS, GOOD])
    assert (endless, good["output"]) == (None, GOOD_OUTPUT)


def test_stop_rejects_at_once_and_the_views_survive_it(page):
    assert_works(page)
    table = page.evaluate("view('table')")
    stopping = """async (code) => {
        const requests = [run(code), view('page')];
        await running();
        runner.stop();
        return Promise.race([Promise.all(requests), new Promise((late) => setTimeout(late, 0, []))]);
    }"""
    assert [outcome["reason"] for outcome in page.evaluate(stopping, ENDLESS)] == ["stopped", "stopped"]
    assert page.evaluate("view('table')") == table


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("import os\nos.abort()", {"reason": "crash", "line": None}),
        ("import js\nwhile True: js.postMessage('x' * 999)", {"reason": "crash", "line": None}),
        ("x = []\nwhile True: x.append(bytes(10_000_000))", {"reason": "memory", "line": 2}),
    ],
    ids=["an abort", "a flood of messages", "memory that fills slowly"],
)
def test_the_next_run_works_after(page, code, failure):
    assert run(page, code) == failure
    assert_works(page)


def test_a_change_to_a_library_does_not_reach_the_next_program(page):
    assert run(page, GOOD + "np.tanh = np.cos")["error"] is None
    assert_works(page)


def test_a_failed_download_can_be_tried_again(browser, host):
    host.broken["runtime/pyodide.asm.wasm"] = (503, b"")
    with opened(browser, host, keepsSpare=False) as page:
        try:
            assert run(page, GOOD)["reason"] == "load"
            host.broken["runtime/pyodide.asm.wasm"] = (200, b"<h1>Log in to this network</h1>")
            assert run(page, GOOD)["reason"] == "load"
        finally:
            host.broken.clear()
        assert_works(page)


def test_a_flood_of_output_ends_at_the_time_limit_and_the_spare_takes_over(browser, host):
    with opened(browser, host, seconds=4) as page:
        assert run(page, "print(1)")["output"] == "1\n"
        page.wait_for_function("document.querySelectorAll('iframe').length === 2")
        spare = page.locator("iframe").last.element_handle()
        host.requests.clear()
        assert run(page, "import os\nwhile True: print('x' * 999); os.write(1, b'y' * 999)")["reason"] == "timeout"
        assert run(page, "print(2)")["output"] == "2\n"
        assert page.evaluate("(spare) => document.querySelector('iframe') === spare", spare)
        assert {Path(path).name for path in host.requests} <= {"frame.html"}
