"""Retake docs/pictures/playground.png. It needs Playwright and Chromium.

python tools/playground/screenshot.py
"""

import shutil
import tempfile
import threading
from pathlib import Path

from build import build
from playwright.sync_api import sync_playwright
from programs import ROOT
from serving import LOOPBACK, open_server


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, open_server(Path(folder)) as server, sync_playwright() as driver:
        build(Path(folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(locale="en-US", viewport={"width": 1280, "height": 640})
        tab.goto(f"http://{LOOPBACK}:{server.server_port}/#preset=rnn")
        tab.get_by_role("button", name="0.354").hover(timeout=120_000)  # the second state
        tab.wait_for_selector("#count:not(:empty)")
        tab.screenshot(path=ROOT / "docs/pictures/playground.png")
        server.shutdown()


if __name__ == "__main__":
    main()
