"""What the playground costs, for the benchmark: its download, its start, and a new picture after an edit."""

import gzip
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import minigrad as mg

SOURCE = Path(__file__).with_name("playground")
PATIENCE = 900  # seconds, for the build
STARTS = 5
EDITS = 15
LSTM = (SOURCE / "presets/lstm.py").read_text("utf-8").replace("steps = 2 ", "steps = 3 ").rstrip()
IS_READY = "#status:not(.busy):has-text('Ready')"

# The time in ms from an edit until the new picture has been painted.
EDIT = """async ([how, turn]) => {
    const loaded = new Promise((done) => document.querySelector("#picture img").addEventListener("load", done));
    const start = performance.now();
    if (how === "slider") {
        const slider = document.querySelector("#sliders input");
        slider.value = 2 + turn / 10;
        slider.dispatchEvent(new Event("input"));
    } else {
        document.execCommand("insertText", false, " + 1");
    }
    await loaded;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def compressed_megabytes(site: Path) -> float:
    return sum(len(gzip.compress(file.read_bytes(), 6)) for file in site.rglob("*") if file.is_file()) / 1e6


def start_seconds(browser: Any, address: str) -> tuple[float, float]:
    """With an empty cache: until the first picture, and until Python has run its code."""
    with browser.new_context(locale="en-US") as profile:
        tab = profile.new_page()
        start = time.perf_counter()
        tab.goto(address)
        tab.wait_for_selector("#picture img[src]")
        first_picture = time.perf_counter() - start
        tab.wait_for_selector(IS_READY, timeout=120_000)
        return first_picture, time.perf_counter() - start


def native_milliseconds(folder: Path) -> float:
    """Run the same code in this process, and save its picture."""
    script = folder / "lstm.py"
    script.write_text(LSTM, "utf-8")
    start = time.perf_counter()
    mg.draw(runpy.run_path(str(script))["loss"]).save(folder / "lstm.svg")
    return 1000 * (time.perf_counter() - start)


def edit_milliseconds(browser: Any, address: str, folder: Path) -> dict[str, float]:
    """The two kinds of edit and the native run take turns, and each gets its best time."""
    tab = browser.new_page(locale="en-US")
    tab.goto(address)
    tab.fill("#editor [contenteditable]", LSTM, timeout=120_000)
    tab.keyboard.press("Control+End")
    tab.keyboard.press("ArrowUp")
    tab.keyboard.press("End")  # typing after `loss = h.sum()` changes the picture
    times: dict[str, list[float]] = {"slider": [], "typing": [], "native": []}
    for turn in range(EDITS):
        for how, found in times.items():
            time.sleep(1)  # the site computes the findings in a pause
            tab.wait_for_selector(IS_READY, timeout=120_000)
            found.append(native_milliseconds(folder) if how == "native" else tab.evaluate(EDIT, [how, turn]))
    return {how: min(found) for how, found in times.items()}


def measure() -> dict[str, str]:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site")
        build = [sys.executable, str(SOURCE / "build.py"), "--out", str(site)]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE)
        size = compressed_megabytes(site)
        with runpy.run_path(str(SOURCE / "serving.py"))["open_server"](site) as server, sync_playwright() as driver:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = f"http://127.0.0.1:{server.server_port}/"
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            starts = [start_seconds(browser, address) for _ in range(STARTS)]
            edit = edit_milliseconds(browser, address, Path(folder))
            server.shutdown()

    first_picture, python = map(min, zip(*starts, strict=True))
    return {
        "the whole site, compressed": f"{size:.1f} MB",
        "opening, until the first picture": f"{first_picture:.1f} s",
        "opening, until Python has run the code": f"{python:.1f} s",
        "a 3-step LSTM: natively": f"{edit['native']:.0f} ms",
        "a 3-step LSTM: after moving a slider": f"{edit['slider']:.0f} ms, {edit['slider'] / edit['native']:.1f}×",
        "a 3-step LSTM: after typing": f"{edit['typing']:.0f} ms, {edit['typing'] / edit['native']:.1f}×",
    }
