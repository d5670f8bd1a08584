"""The walls around the user's program. All that it tries to reach is the server of these tests."""

import json
import os
import shutil

import pytest

from tests import processes
from tests.playground.bare_runner import ENDLESS, GOOD, GOOD_OUTPUT, opened, run

# Python cannot wait for JavaScript, so the program leaves its outcomes where the view "table" finds them.
ESCAPE = """
import js, json, playground
from urllib.parse import quote
from pyodide.ffi import create_proxy

outcomes = {}
playground.view = lambda name, language: {"text": json.dumps(outcomes)}

def attempt(name, action, success=None):
    reached = create_proxy(lambda *_: outcomes.update({name: "reached"}))
    blocked = create_proxy(lambda *_: outcomes.update({name: "blocked"}))
    outcomes[name] = "waiting"
    try:
        started = action()
    except Exception:
        return blocked()
    if success:
        started.addEventListener(success, reached)
        started.addEventListener("error", blocked)
    elif hasattr(started, "then"):
        started.then(reached, blocked)
    else:
        reached()

def request():
    xhr = js.XMLHttpRequest.new()
    xhr.open("GET", TARGET, False)
    xhr.send()

def attempt_in_worker(name, script, kind="module"):
    script = f"(async () => {script})().then(() => postMessage(1), (error) => setTimeout(() => {{ throw error; }}))"
    def start():
        worker = js.Worker.new("data:text/javascript," + quote(script), type=kind)
        worker.onerror = create_proxy(lambda event: event.preventDefault())
        return worker
    attempt(name, start, "message")

attempt("control", lambda: js.Promise.resolve(1))
attempt_in_worker("control in a worker", "import('data:text/javascript,')")
attempt("fetch", lambda: js.fetch(TARGET, mode="no-cors"))
attempt("XMLHttpRequest", request)
attempt("WebSocket", lambda: js.WebSocket.new(TARGET.replace("http", "ws")), "open")
attempt("EventSource", lambda: js.EventSource.new(TARGET), "open")
attempt("FontFace", lambda: js.FontFace.new("font", f"url({TARGET})").load())
attempt("Worker", lambda: js.Worker.new(TARGET), "message")
attempt("indexedDB", lambda: js.indexedDB.open("secret"), "success")
attempt("caches", lambda: js.caches.open("secret"))
attempt("files", lambda: js.navigator.storage.getDirectory())
attempt("localStorage", lambda: js.localStorage.length)
attempt("page", lambda: js.parent.document)
attempt("eval", lambda: js.eval("1"))
attempt_in_worker("import", f"import('{TARGET}')")
attempt_in_worker("importScripts", f"importScripts('{TARGET}')", "classic")
attempt_in_worker("fetch in a worker", f"fetch('{TARGET}', {{mode: 'no-cors'}})")
"""


@pytest.fixture(scope="module")
def page(browser, host):
    with opened(browser, host, keepsSpare=False) as page:
        yield page


def escape_program(host):
    return f"{GOOD}\nTARGET = {host.url + 'secret.js'!r}\n{ESCAPE}"


def assert_nothing_escaped(outcomes, host):
    assert [name for name, outcome in outcomes.items() if outcome != "blocked"] == ["control", "control in a worker"]
    assert len(outcomes) == ESCAPE.count("\nattempt")
    assert not [path for path in host.requests if "secret" in path]


def test_a_program_has_no_network_no_storage_and_no_page(page, host):
    assert_nothing_escaped(page.evaluate("(x) => escape(x)", escape_program(host)), host)


def test_an_answer_that_is_too_long_is_refused(page):
    forging = "import playground.server as s\ns.Server.answer = lambda *_: 'x' * 20_000_000"
    assert run(page, GOOD + forging)["svg"]
    assert page.evaluate("view('table')")["reason"] == "memory"


def test_an_answer_that_is_no_json_is_refused(page):
    read = """async (text) => {
        const { readAnswer } = await import("./source/results.js");
        try { return readAnswer(text).value; } catch (error) { return error.reason; }
    }"""
    assert [page.evaluate(read, text) for text in ['{"value": 1}', "<img src=x>", "null"]] == [1, "crash", "crash"]


def test_a_result_is_copied_field_by_field(page):
    read = """async (value) => {
        const { readResult } = await import("./source/results.js");
        try { return readResult(value); } catch (error) { return error.reason; }
    }"""
    box = {"x": 0, "y": 0, "width": 1, "height": 1, "label": "w", "spans": [[1, 0, 1, 1]]}
    result = {"svg": "<svg/>", "boxes": [box], "output": "", "note": "", "error": None}
    assert page.evaluate(read, {**result, "innerHTML": "<img>"}) == result
    wrong_boxes = [{"x": "0;color:red"}, {"spans": [[1, 0]]}, {"spans": [[1, -1, 1, 0.5]]}, {"label": None}]
    for wrong in [{"svg": 1}, {"boxes": {}}, {"error": "x"}, *({"boxes": [box | part]} for part in wrong_boxes)]:
        assert page.evaluate(read, result | wrong) == "crash"
    assert page.evaluate(read, result | {"output": "x" * 1_000_001}) == "memory"


def test_the_frame_runs_nothing_for_a_page_that_embeds_it_without_a_sandbox(page):
    embed = """async (sandbox) => {
        const frame = Object.assign(document.createElement("iframe"), { src: "runtime/frame.html" }, sandbox);
        await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
        const files = { "frame.js": "export const start = (_, port) => port.postMessage('ran')" };
        const { port1, port2 } = new MessageChannel();
        frame.contentWindow.postMessage({ files }, "*", [port2]);
        const ran = await new Promise((done) => { port1.onmessage = () => done(true); setTimeout(done, 2000, false); });
        frame.remove();
        return ran;
    }"""
    assert page.evaluate(embed, {"sandbox": "allow-scripts"})
    assert not page.evaluate(embed, {})


def test_firefox_runs_stops_and_isolates_a_program(host, tmp_path):
    """Playwright drives only its own build of Firefox, so the page drives itself and posts a report."""
    firefox = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("no Firefox")
    host.scenario = f"""
        start({{ keepsSpare: false }});
        const outcomes = await escape({json.dumps(escape_program(host))});
        const endless = run({json.dumps(ENDLESS)});
        await running();
        setTimeout(() => runner.stop(), 200);
        const report = {{ outcomes, endless: await endless, good: await run({json.dumps(GOOD)}) }};
        await fetch("report", {{ method: "POST", body: JSON.stringify(report) }});
    """
    # A new profile would call its maker's services. Without names, it reaches only our numeric address.
    offline = {"network.dns.disabled": True, "network.proxy.type": 0, "network.connectivity-service.enabled": False}
    settings = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in offline.items()]
    (tmp_path / "user.js").write_text("\n".join(settings))
    command = [firefox, "--headless", "--no-remote", "--profile", tmp_path, host.url + "test.html?scenario"]
    with processes.started(command, env=os.environ | {"HOME": str(tmp_path)}):
        report = host.reports.get(timeout=120)
    assert_nothing_escaped(report["outcomes"], host)
    assert (report["endless"]["reason"], report["good"]["output"]) == ("stopped", GOOD_OUTPUT)
