"""The Runner in a real browser: its queue, its limits, and the walls around the user's program."""

import contextlib
import json
import os
import runpy
import shutil
import subprocess
import threading
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

import pytest

SOURCE = Path(__file__).resolve().parents[2] / "tools/playground"

GOOD = """
import minigrad as mg
import numpy as np
w = mg.Tensor(3.0, requires_grad=True)
loss = w * w
loss.backward()
print(float(w.grad), float(np.tanh(0.0)))
"""
GOOD_OUTPUT = "6.0 0.0\n"
ENDLESS = "while True: pass"

# This page has no policy of its own, so whatever is blocked is blocked by the sandbox.
PAGE = """<!doctype html><link rel="icon" href="data:,"><body><script type="module">
import { Runner } from "./source/runner.js";
const outcome = (promise) => promise.catch((error) => ({ reason: error.reason ?? String(error), line: error.line }));
window.statuses = [];
window.start = (limits) => { window.runner = new Runner({ limits, onStatus: (status) => statuses.push(status) }); };
window.run = (code) => outcome(runner.run(code, "en"));
window.view = (name) => outcome(runner.view(name, "en"));
window.until = async (condition) => { while (!(await condition())) await new Promise((go) => setTimeout(go, 20)); };
window.running = () => until(() => statuses.at(-1) === "running");
window.escape = async (code) => {
  const result = await run(code);
  if (result.error !== null) return result;
  let outcomes;
  await until(async () => !Object.values(outcomes = JSON.parse((await view("table")).text)).includes("waiting"));
  return outcomes;
};
if (location.search) await import("./scenario.js");
</script>"""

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
def host(site):
    """A static host with the Runner's source beside the built runtime. `.broken` maps a file to a wrong answer."""
    serving = SimpleNamespace(**runpy.run_path(str(SOURCE / "serving.py")))
    host = SimpleNamespace(requests=[], broken={}, reports=Queue(), scenario="")

    class Handler(serving.Handler):
        def do_GET(self):
            host.requests.append(self.path)
            name = self.path.removeprefix("/a/b/").partition("?")[0]
            own = {"test.html": PAGE, "scenario.js": host.scenario, "secret.js": "postMessage(1)"}
            if name in host.broken:
                self.reply(name, *host.broken[name])
            elif name in own:
                self.reply(name, 200, own[name].encode())
            elif name.startswith("source/"):
                self.reply(name, 200, (SOURCE / "src/runtime" / Path(name).name).read_bytes())
            else:
                self.reply(name, 200, (site / name).read_bytes())

        def do_POST(self):
            host.reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply("report.txt", 200, b"")

        def reply(self, name, status, body):
            self.send_response(status)
            kinds = {".html": "text/html", ".js": "text/javascript"}
            self.send_header("Content-Type", kinds.get(Path(name).suffix, "application/octet-stream"))
            if name == "secret.js":  # so that nothing but the sandbox keeps a program from it
                self.send_header("Access-Control-Allow-Origin", "*")
            self.end_headers()
            self.wfile.write(body)

    with serving.open_server(site, handler=Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        host.url = f"http://127.0.0.1:{running.server_port}/a/b/"
        yield host
        running.shutdown()


@contextlib.contextmanager
def opened(browser, host, **limits):
    with browser.new_page() as page:
        page.goto(host.url + "test.html")
        page.evaluate("(x) => start(x)", limits)
        yield page


@pytest.fixture(scope="module")
def page(browser, host):
    with opened(browser, host, keepsSpare=False) as page:
        yield page


def run(page, code):
    return page.evaluate("(x) => run(x)", code)


def assert_works(page):
    assert run(page, GOOD)["output"] == GOOD_OUTPUT


def escape_program(host):
    return f"{GOOD}\nTARGET = {host.url + 'secret.js'!r}\n{ESCAPE}"


def assert_nothing_escaped(outcomes, host):
    assert [name for name, outcome in outcomes.items() if outcome != "blocked"] == ["control", "control in a worker"]
    assert len(outcomes) == ESCAPE.count("\nattempt")
    assert not [path for path in host.requests if "secret" in path]


def test_a_program_gives_its_picture_and_its_views(page):
    result = run(page, GOOD)
    assert (result["output"], result["error"]) == (GOOD_OUTPUT, None)
    assert "<svg" in result["svg"]
    assert page.evaluate("statuses") == ["loading", "running", "ready"]
    assert "<html" in page.evaluate("view('page')")["html"]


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
    slow = "import time\nend = time.time() + 2.5\nwhile time.time() < end: pass\nprint('trained')"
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


def test_a_flood_of_output_ends_at_the_time_limit_and_the_spare_takes_over(browser, host):
    with opened(browser, host, seconds=5) as page:
        assert_works(page)
        page.wait_for_function("document.querySelectorAll('iframe').length === 2")
        spare = page.locator("iframe").last.element_handle()
        host.requests.clear()
        assert run(page, "import os\nwhile True: print('x' * 999); os.write(1, b'y' * 999)")["reason"] == "timeout"
        assert_works(page)
        assert page.evaluate("(spare) => document.querySelector('iframe') === spare", spare)
        assert {Path(path).name for path in host.requests} <= {"frame.html"}


def test_a_huge_tensor_is_a_lack_of_memory_at_its_line(page):
    assert run(page, "import numpy as np\nx = np.ones(200_000_000)") == {"reason": "memory", "line": 2}
    assert_works(page)


FAULTS = {
    "an abort": ("import os\nos.abort()", "crash"),
    "a flood of messages": ("import js\nwhile True: js.postMessage('x' * 999)", "crash"),
    "memory that fills slowly": ("x = []\nwhile True: x.append(bytes(10_000_000))", "memory"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_next_run_works_after(page, fault):
    code, reason = FAULTS[fault]
    assert run(page, code)["reason"] == reason
    assert_works(page)


@pytest.mark.parametrize(
    ("forged", "reason"),
    [("'<img src=x>'", "crash"), ("'x' * 20_000_000", "memory")],
    ids=["not JSON", "too long"],
)
def test_a_forged_answer_is_refused(page, forged, reason):
    assert run(page, f"{GOOD}\nimport playground.server as s\ns.Server.answer = lambda *_: {forged}")["svg"]
    assert page.evaluate("view('table')")["reason"] == reason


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


@pytest.mark.parametrize(
    "change",
    ["np.tanh = np.cos", "mg.Tensor.__mul__ = mg.Tensor.__add__", "import js; js.Object.keys = None"],
)
def test_a_change_to_a_library_does_not_reach_the_next_program(page, change):
    run(page, f"{GOOD}\n{change}")
    assert_works(page)


def test_what_a_program_hides_is_gone_after_a_reset_or_with_age(browser, host):
    hide, look = "import sys; sys.hidden = 1", "import sys; print(hasattr(sys, 'hidden'))"
    with opened(browser, host, keepsSpare=False, reuseSeconds=1) as page:
        run(page, hide)
        assert run(page, look)["output"] == "True\n"
        page.evaluate("runner.reset()")
        assert run(page, look)["output"] == "False\n"
        run(page, hide)
        ageing = "(code) => until(async () => (await run(code)).output === 'False\\n')"
        page.evaluate(f"(code) => Promise.race([({ageing})(code), new Promise((_, no) => setTimeout(no, 60000))])", look)


@pytest.mark.parametrize(
    ("name", "answer"),
    [("packages.zip", (503, b"")), ("pyodide.asm.wasm", (200, b"<h1>Log in to this network</h1>"))],
)
def test_a_failed_download_can_be_tried_again(browser, host, name, answer):
    host.broken["runtime/" + name] = answer
    with opened(browser, host, keepsSpare=False) as page:
        try:
            assert run(page, GOOD)["reason"] == "load"
        finally:
            host.broken.clear()
        assert_works(page)


def test_a_program_has_no_network_no_storage_and_no_page(page, host):
    assert_nothing_escaped(page.evaluate("(x) => escape(x)", escape_program(host)), host)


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
    with subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}) as process:
        try:
            report = host.reports.get(timeout=120)
        finally:
            process.terminate()
    assert_nothing_escaped(report["outcomes"], host)
    assert (report["endless"]["reason"], report["good"]["output"]) == ("stopped", GOOD_OUTPUT)
