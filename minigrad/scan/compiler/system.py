"""Find the system's C compiler, and have it turn a source into a loaded library."""

import contextlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from minigrad.support.forking import no_fork

with contextlib.suppress(ImportError):  # an optional part of Python
    import ctypes

# In seconds. Only a hung compiler may reach it. Otherwise the back end, and so the rounding, would depend on the load.
PATIENCE = 60
_FLAGS = ["-O2", "-fopenmp-simd", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast", "-fwrapv", "-pipe"]
# 64-bit ARM needs none: the vectors and fused multiply-add that products.c uses are part of its baseline.
_TUNING = dict.fromkeys(["x86_64", "amd64"], ("-march=native", "-mprefer-vector-width=512"))
_APPLE_STUBS = Path("/usr/bin")


def find_compiler(setting: str) -> list[str] | None:
    """The command that `setting`, a value of CC, names. If that is empty, the first of the usual ones that exists."""
    if not sys.modules.get("ctypes") or sys.platform in ("emscripten", "wasi"):  # these two have no processes
        return None
    candidates = [_words(setting)] if setting else [["cc"], ["gcc"], ["clang"]]
    for name, *arguments in candidates:
        program = shutil.which(name)
        if program and not _opens_apples_installer(program):
            return [program, *arguments]
    return None


def _words(command: str) -> list[str]:
    if shutil.which(command):  # a path, which may hold spaces
        return [command]
    if platform.system() == "Windows":  # a backslash separates folders there, and escapes nothing
        command = command.replace("\\", "\\\\")
    return shlex.split(command)


def _opens_apples_installer(program: str) -> bool:
    """Without the developer tools, macOS's `cc` opens an installer. `xcode-select` finds the tools and opens none."""
    if platform.system() != "Darwin" or Path(program).resolve().parent != _APPLE_STUBS:
        return False
    with _temporary_folder() as folder:
        try:
            _run([str(_APPLE_STUBS / "xcode-select"), "--print-path"], folder / "answer")
        except ChildProcessError:
            return True
        tools = (folder / "answer").read_text("utf-8").strip()
    return not Path(tools, "usr", "bin").is_dir()


def command_line(compiler: list[str], source: Path, system: str, machine: str) -> tuple[list[str], Path]:
    """How to compile for a system and a machine, as `platform` names them; and the library that this makes."""
    if system == "Windows":
        library = source.with_suffix(".dll")
        linking = ["-shared"]
    else:
        library = source.with_suffix(".so")
        linking = ["-shared", "-fPIC", "-lm"]
    tuning = _TUNING.get(machine.lower(), ())
    command = [*compiler, *_FLAGS, *tuning, "-o", str(library), str(source), *linking]
    return command, library


def build(compiler: list[str], source: str) -> Any:
    """Compile the source, and load the library. Raises an OSError if either fails."""
    with _temporary_folder() as folder:
        (folder / "loop.c").write_text(source, "utf-8")
        command, library = command_line(compiler, folder / "loop.c", platform.system(), platform.machine())
        _run(command, folder / "errors")
        return ctypes.CDLL(str(library))


@contextlib.contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Not a TemporaryDirectory, which a forked child would delete too soon."""
    with no_fork:  # or a child would find tempfile's lock held
        folder = Path(tempfile.mkdtemp(prefix="minigrad-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if platform.system() == "Windows":
            _delete_unloaded_libraries(folder.parent)


def _delete_unloaded_libraries(temporary: Path) -> None:
    """Windows cannot delete a loaded DLL, so a later process does. A DLL beside its source is still being built."""
    for library in list(temporary.glob("minigrad-*/loop.dll")):
        if not os.path.exists(library.with_suffix(".c")):
            shutil.rmtree(library.parent, ignore_errors=True)


def _run(command: list[str], log: Path) -> None:
    environment = os.environ | {"TMPDIR": str(log.parent)}  # its temporary files are then deleted with our folder
    with no_fork, log.open("wb") as output:  # a forked child would keep Popen's pipes open
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            # In its own session or console, the compiler does not get Ctrl-C, which would look like its failure.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    try:
        status = process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"it did not finish in {PATIENCE} s") from None
    finally:
        if process.returncode is None:
            _stop(process)
    if status:
        message = log.read_text(errors="replace").strip()
        raise ChildProcessError(message[:500] or f"exit status {status}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # it may have just ended, or be stuck in the kernel
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # with the programs that it started
        process.wait(1)
