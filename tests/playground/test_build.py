"""The build of the playground, and the server that shows it."""

import gzip
import hashlib
import io
import json
import os
import re
import signal
import socket
import sys
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests import processes

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "tools/playground"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a shell script or a signal")


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def entries_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as entries:
        return {name: entries.read(name) for name in entries.namelist()}


@pytest.fixture(scope="module")
def files(site):
    return files_in(site)


@pytest.fixture(scope="module")
def packages(files):
    return entries_of(files["runtime/packages.zip"])


def test_every_download_is_pinned_by_version_and_hash():
    wanted = json.loads((SOURCE / "package.json").read_bytes())["dependencies"]
    locked = json.loads((SOURCE / "package-lock.json").read_bytes())["packages"]
    assert locked.pop("")["dependencies"] == wanted
    assert all(locked[f"node_modules/{name}"]["version"] == version for name, version in wanted.items())
    for name, package in locked.items():
        assert package["integrity"].startswith("sha512-") and "resolved" not in package, name
    requirements = re.findall(r"^[^#\n].*", (SOURCE / "requirements.txt").read_text("utf-8"), re.M)
    assert requirements and all(re.fullmatch(r"\w+==\S+ --hash=sha256:\w{64}", line) for line in requirements)


@posix_only
@pytest.mark.parametrize(
    ("version", "cause"),
    [(None, "node was not found"), ("v18.19.0", "v18.19.0, which is too old"), ("v22.1.0", "npm was not found")],
)
def test_a_missing_or_old_node_is_named(version, cause, tmp_path):
    if version:
        (tmp_path / "node").write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / "node").chmod(0o755)
    command = [sys.executable, SOURCE / "build.py", "--out", tmp_path / "site"]
    result = processes.run(command, env=os.environ | {"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1 and cause in result.stderr and "Node.js 20 or newer" in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "site").exists()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def publish(files, out):
    """Returns the error's text."""
    with tempfile.TemporaryDirectory() as folder:
        code = "import sys, pathlib, publishing; publishing.publish(*map(pathlib.Path, sys.argv[1:]))"
        command = [sys.executable, "-c", code, write(Path(folder), files), out]
        return processes.run(command, cwd=SOURCE, capture_output=True, text=True).stderr


def test_a_new_build_replaces_the_old_one_and_keeps_the_users_files(tmp_path):
    own = {"CNAME": b"mine", ".git/HEAD": b"mine", "runtime/notes.txt": b"mine"}
    out = write(tmp_path, own)
    assert publish({"index.html": b"1", "runtime/old.js": b"1"}, out) == ""
    assert publish({"index.html": b"2", "runtime/new.js": b"2"}, out) == ""
    found = files_in(out)
    del found[".playground-files"]
    assert found == own | {"index.html": b"2", "runtime/new.js": b"2"}


@pytest.mark.parametrize("own", ["index.html", "runtime", "main.js/notes.txt"])
def test_a_users_file_in_the_way_stops_the_build_before_it_writes(own, tmp_path):
    error = publish({"index.html": b"", "main.js": b"", "runtime/worker.js": b""}, write(tmp_path, {own: b"mine"}))
    assert f"overwrite your file {tmp_path / Path(own).parts[0]}." in error
    assert files_in(tmp_path) == {own: b"mine"}


def test_a_built_file_that_the_user_has_edited_is_kept(tmp_path):
    assert publish({"index.html": b"1", "old.js": b"1"}, tmp_path) == ""
    before = files_in(write(tmp_path, {"index.html": b"mine", "old.js": b"mine"}))
    assert f"overwrite your file {tmp_path / 'index.html'}." in publish({"index.html": b"2"}, tmp_path)
    assert publish({"main.js": b"2"}, tmp_path) == ""
    assert all((tmp_path / name).read_bytes() == before[name] for name in ("index.html", "old.js"))


def test_an_edited_record_deletes_nothing_outside_the_folder(tmp_path):
    digest = hashlib.sha256(b"mine").hexdigest()
    record = f"{digest} ../thesis.tex\n{digest} {tmp_path}/thesis.tex"
    write(tmp_path, {"thesis.tex": b"mine", "out/.playground-files": record.encode()})
    assert publish({"index.html": b""}, tmp_path / "out") == ""
    assert (tmp_path / "thesis.tex").exists()


@posix_only
def test_the_server_avoids_a_busy_port_gives_the_right_types_and_ends_on_ctrl_c(tmp_path):
    types = {"a.js": "text/javascript", "a.mjs": "text/javascript", "a.wasm": "application/wasm", "a.css": "text/css"}
    write(tmp_path, dict.fromkeys(types, b""))
    code = (
        "import signal, sys, serving; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "serving.serve(sys.argv[1], int(sys.argv[2]))"
    )
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        command = [sys.executable, "-c", code, tmp_path, str(port)]
        with processes.started(command, cwd=SOURCE, stdout=processes.PIPE, stderr=processes.PIPE, text=True) as server:
            assert f"Port {port} is not available" in server.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            for name, expected in types.items():
                with without_proxy.open(address + name, timeout=30) as response:
                    assert response.headers.get_content_type() == expected
            server.send_signal(signal.SIGINT)
            assert server.communicate(timeout=30) == ("", "") and server.returncode == 0


def test_the_site_has_the_minigrad_of_this_checkout(packages):
    def sources(files):
        return {name: text for name, text in files.items() if name.endswith((".py", ".js", ".css", ".html"))}

    checkout = {f"minigrad/{name}": text for name, text in files_in(ROOT / "minigrad").items()}
    shipped = {name: text for name, text in packages.items() if name.startswith("minigrad/")}
    assert sources(shipped) == sources(checkout)
    assert any(re.fullmatch(r"minigrad-.*\.dist-info/WHEEL", name) for name in packages)


def test_every_package_is_compiled_and_has_no_tests(packages):
    for source in (Path(name) for name in packages if name.endswith(".py")):
        assert f"{source.parent.as_posix()}/__pycache__/{source.stem}.cpython-314.pyc" in packages
    assert "numpy/__init__.pyc" in packages
    assert not [name for name in packages if "/tests/" in name]


def test_the_site_is_under_14_mb_compressed(files):
    assert sum(len(gzip.compress(content, 6)) for content in files.values()) < 14e6


def test_no_path_of_this_machine_is_in_the_site(files, packages):
    everything = files | packages | entries_of(files["runtime/python_stdlib.zip"])
    folders = [ROOT / "minigrad", ROOT / "tools", Path(np.__file__).parent]
    temporary = re.escape(os.path.join(tempfile.gettempdir(), "tmp")) + r"\w{8}[/\\]"
    paths = re.compile("|".join([temporary, *(re.escape(str(folder)) for folder in folders)]).encode())
    assert not [name for name, content in everything.items() if paths.search(content)]


def test_the_notices_cover_what_the_site_includes(files):
    notices = files["NOTICES.txt"].decode()
    titles = re.findall(r"^={80}\n(.*)", notices, re.M)
    assert {"minigrad", "katex", "@codemirror/view", "@lezer/python", "numpy (Python): LICENSE.txt"} <= set(titles)
    for text in ("Mozilla Public License", "Eclipse Public License", "PYTHON SOFTWARE FOUNDATION", "OPEN FONT LICENSE"):
        assert text in notices


def test_the_javascript_has_no_type_error(site):
    compiler = SOURCE / "node_modules/typescript/bin/tsc"  # the build installed it
    result = processes.run(["node", compiler, "--project", SOURCE], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
