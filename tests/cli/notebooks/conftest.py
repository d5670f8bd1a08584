"""A real JupyterLab, with real kernels, in Chromium. It lives in a temporary folder and talks to no other host."""

import json
import os
import secrets
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

from tests import processes

ROOT = Path(__file__).parents[3]
PATIENCE = 90  # seconds, for a busy machine

SETTINGS = {
    "ServerApp": {
        "ip": "127.0.0.1",
        "port_retries": 0,
        "allow_root": True,
        "terminals_enabled": False,
        "jpserver_extensions": {"jupyter_lsp": False},
    },
    "LabApp": {
        "open_browser": False,
        "expose_app_in_browser": True,
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
}
DISABLED = ["@jupyterlab/apputils-extension:announcements", "@jupyterlab/extensionmanager-extension"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """(its address, its token, its folder of notebooks)"""
    pytest.importorskip("jupyterlab")
    home, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    for folder in ("notebooks", "config/labconfig"):
        (home / folder).mkdir(parents=True)
    (home / "config/jupyter_server_config.json").write_text(json.dumps(SETTINGS))
    (home / "config/labconfig/page_config.json").write_text(
        json.dumps({"buildCheck": False, "disabledExtensions": dict.fromkeys(DISABLED, True)})
    )
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JUPYTER", "MPLBACKEND"))}
    environment |= {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
    environment |= {
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")]),
    }
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        f"--port={port}",
        f"--config={home}/config/jupyter_server_config.json",
    ]
    with (
        open(home / "log", "w") as log,
        processes.started(command, cwd=home / "notebooks", env=environment, stdout=log, stderr=log) as process,
    ):
        give_up = time.monotonic() + PATIENCE
        while b"is running at" not in (said := (home / "log").read_bytes()):
            assert process.poll() is None and time.monotonic() < give_up, said.decode(errors="replace")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", token, home / "notebooks"
        process.terminate()  # it shuts its kernels down, which are in process groups of their own
        process.wait(PATIENCE)


class Lab:
    """JupyterLab's window, with one notebook open at a time."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def open(self, cells):
        """Opens a file that this JupyterLab has never seen, so it does not trust the outputs in it."""
        name = f"{len(list(self.folder.glob('*.ipynb')))}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells}
        (self.folder / name).write_text(json.dumps(notebook))
        self.page.evaluate(
            """async path => {
                window.panel?.dispose();
                window.panel = await jupyterapp.commands.execute("docmanager:open", {path});
                await panel.revealed;
                await panel.sessionContext.ready;
            }""",
            name,
        )

    def run(self, *sources):
        """Runs the sources in a new notebook. Returns its cells, as they would be saved."""
        blank = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
        self.open([{**blank, "id": f"cell{i}", "source": source} for i, source in enumerate(sources)])
        self.page.wait_for_function("panel.sessionContext.kernelDisplayStatus == 'idle'")
        self.command("notebook:run-all-cells")
        cells = self.page.evaluate("panel.model.toJSON().cells")
        errors = [output for cell in cells for output in cell["outputs"] if output["output_type"] == "error"]
        assert errors == []
        return cells

    def command(self, name):
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)

    def output(self, index):
        """Scrolls to a cell, selects it, and returns its output area."""
        self.page.evaluate(
            "async i => { panel.content.activeCellIndex = i; await panel.content.scrollToItem(i, 'start') }", index
        )
        return self.page.locator(".jp-Cell.jp-mod-active .jp-OutputArea")


@pytest.fixture(scope="module")
def lab(server):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    address, token, folder = server
    asked_for = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: asked_for.append(request.url))
        page.goto(f"{address}/lab?token={token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("async () => { await jupyterapp.restored }")
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        yield Lab(page, folder)
    assert [url for url in asked_for if not url.startswith((f"{address}/", "data:", "blob:"))] == []
