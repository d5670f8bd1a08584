"""The built site, a server for it, and a browser.

PLAYGROUND_SITE names a site that is already built. With it, a missing browser is a failure and not a skip.
"""

import importlib.util
import json
import os
import runpy
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import processes
from tests.playground.bare_runner import hosting
from tests.playground.reader import PATIENCE_MS

SOURCE = Path(__file__).resolve().parents[2] / "tools/playground"
PREBUILT = os.environ.get("PLAYGROUND_SITE")
SUBFOLDER = "/courses/deep%20learning/"


def lacking(what):
    (pytest.fail if PREBUILT else pytest.skip)(f"no {what}")


@pytest.fixture(scope="session")
def chromium_path():
    if importlib.util.find_spec("playwright") is None:
        lacking("Playwright")
    return shutil.which("chromium") or shutil.which("google-chrome") or lacking("Chromium")


@pytest.fixture(scope="session")
def site(chromium_path, tmp_path_factory):
    """The folder of the built site. Where no browser can test it, it is not built."""
    if PREBUILT:
        return Path(PREBUILT).resolve()
    programs = SimpleNamespace(**runpy.run_path(str(SOURCE / "programs.py")))
    try:
        programs.check_node()
    except programs.BuildError as error:
        pytest.skip(str(error))
    fcntl = pytest.importorskip("fcntl", reason="build the site first, and set PLAYGROUND_SITE")
    # The processes of pytest-xdist share one build, in the folder above their own.
    own_folder = tmp_path_factory.getbasetemp()
    shared = own_folder.parent if "PYTEST_XDIST_WORKER" in os.environ else own_folder
    with (shared / "site.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "site").exists():
            processes.run([sys.executable, SOURCE / "build.py", "--out", shared / "site"], timeout=500, check=True)
    return shared / "site"


@pytest.fixture(scope="session")
def server(site):
    """Serves the site from a subfolder. It has `.url`, `.origin`, and `.requests`: each path that was asked for."""
    serving, requests = SimpleNamespace(**runpy.run_path(str(SOURCE / "serving.py"))), []

    class FromSubfolder(serving.Handler):
        def parse_request(self):
            understood = super().parse_request()
            if understood:
                requests.append(self.path)
            return understood

        def translate_path(self, path):
            inside = path.removeprefix(SUBFOLDER) if path.startswith(SUBFOLDER) else "outside-the-subfolder"
            return super().translate_path("/" + inside)

    with serving.open_server(site, handler=FromSubfolder) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{running.server_port}"
        yield SimpleNamespace(origin=origin, url=origin + SUBFOLDER, requests=requests)
        running.shutdown()


@pytest.fixture(scope="module")
def presets(site):
    return json.loads((site / "presets.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def host(site):
    """Serves the runtime alone, without the interface."""
    with hosting(site) as host:
        yield host


@pytest.fixture(scope="module")
def patient():
    """Makes `expect` wait long enough for Python to start."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    yield
    expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def browser(chromium_path):
    """One for each file, because a process can run only one Playwright at a time, and other tests start their own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium_path)
