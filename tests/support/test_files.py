"""A checkpoint, a picture or a page replaces the old file whole, or leaves it alone."""

import errno
import os
import signal
import stat
import sys
from pathlib import Path

import pytest

import minigrad as mg
from minigrad.support import files
from tests import processes

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links and signals")


@pytest.fixture(params=["a.safetensors", "a.pt", "a.dot"])
def path(request, tmp_path):
    (tmp_path / request.param).write_bytes(b"old")
    return tmp_path / request.param


@pytest.fixture(params=["unnamed", "named"])
def either_temporary_file(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(files, "_open_unnamed", lambda folder: None)


def write(path):
    w = mg.ones(1, requires_grad=True)
    if path.suffix == ".dot":
        mg.draw(w.tanh()).save(path)
    else:
        mg.save({"w": w}, path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")], ids=["ctrl-c", "full"])
def test_failed_write_leaves_the_old_file_and_nothing_else(error, path, either_temporary_file, monkeypatch):
    def fail(descriptor):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        write(path)
    assert contents(path.parent) == {path.name: b"old"}


def test_killed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    unnamed = files._open_unnamed(tmp_path)
    if unnamed is None:
        pytest.skip("this system has no unnamed files")
    unnamed.close()
    (tmp_path / "a.pt").write_bytes(b"old")
    code = "import os, sys, minigrad; os.fsync = lambda _: os.kill(os.getpid(), 9); minigrad.save({}, sys.argv[1])"
    result = processes.run([sys.executable, "-c", code, tmp_path / "a.pt"], cwd=Path(__file__).parents[2])
    assert (result.returncode, contents(tmp_path)) == (-signal.SIGKILL, {"a.pt": b"old"})


@posix_only
def test_link_and_mode_stay(path, either_temporary_file):
    path.chmod(0o640)
    link = path.with_stem("link")
    link.symlink_to(path.name)
    write(link)
    assert (link.is_symlink(), stat.S_IMODE(path.stat().st_mode)) == (True, 0o640)
    assert path.read_bytes() != b"old"


@posix_only
def test_new_file_gets_the_usual_mode(path, either_temporary_file):
    write(path.with_stem("new"))
    assert path.with_stem("new").stat().st_mode == path.stat().st_mode


@posix_only
def test_read_only_file_is_refused(path, monkeypatch):
    path.chmod(0o444)
    if os.geteuid() == 0:  # root may write to any file, so answer as the system would answer a user
        real_open = os.open

        def open_as_a_user(name, flags, *arguments):
            if flags & os.O_WRONLY and not os.stat(name).st_mode & stat.S_IWUSR:
                raise PermissionError(errno.EACCES, "Permission denied", name)
            return real_open(name, flags, *arguments)

        monkeypatch.setattr(os, "open", open_as_a_user)
    with pytest.raises(PermissionError, match=path.name):
        write(path)
    assert contents(path.parent) == {path.name: b"old"}
