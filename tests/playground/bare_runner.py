"""The Runner in a page of its own, with no interface."""

import contextlib
import json
import runpy
import threading
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

SOURCE = Path(__file__).resolve().parents[2] / "tools/playground"

GOOD = """
import minigrad as mg
import numpy as np
w = mg.tensor(3.0, requires_grad=True)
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
window.running = () => until(() => ["running", "slow"].includes(statuses.at(-1)));
window.escape = async (code) => {
  const result = await run(code);
  if (result.error !== null) return result;
  let outcomes;
  await until(async () => !Object.values(outcomes = JSON.parse((await view("table")).text)).includes("waiting"));
  return outcomes;
};
if (location.search) await import("./scenario.js");
</script>"""


@contextlib.contextmanager
def hosting(site):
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


def run(page, code):
    return page.evaluate("(x) => run(x)", code)


def assert_works(page):
    assert run(page, GOOD)["output"] == GOOD_OUTPUT
