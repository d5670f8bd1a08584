"""Finding a compiler, living without one, and building for other machines."""

import errno
import functools
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine.support import threads
from minigrad.scan.compiler import plan, system, toolchain
from tests import processes

ZIG = [sys.executable, "-m", "ziglang", "cc"]
posix = pytest.mark.skipif(os.name != "posix", reason="the stand-ins for compilers are shell scripts")


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(plan, "_plans", {})
    monkeypatch.setattr(toolchain, "_failures", {})
    monkeypatch.setattr(toolchain, "_compiled", functools.cache(toolchain._compiled.__wrapped__))


def need(compiler):
    if not (importlib.util.find_spec("ziglang") if compiler == ZIG else shutil.which(compiler[0])):
        pytest.skip(f"no {' '.join(compiler)}")


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def train_two_kinds_of_step():
    """The back ends that ran, and the warnings."""
    backends, w = [], mg.tensor(2.0, requires_grad=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step, right in [(lambda h, x: (h * w * x, None), 20 * 2**19), (lambda h, x: (h + w * x, None), 20)]:
            w.grad = None
            mg.scan(step, mg.tensor(1.0), mg.ones(20))[0].backward()
            assert w.grad.item() == right
            backends.append(mg.last_scan().backend)
    return backends, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(("variable", "value"), [("CC", "no-such-compiler -O3"), ("PATH", "no-such-folder")])
def test_missing_compiler_means_numpy_quietly(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    assert train_two_kinds_of_step() == (["numpy", "numpy"], [])
    assert "was not found" in mg.last_scan().reason


def test_system_without_processes_means_numpy_quietly(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOTSUP, "no processes here")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    assert train_two_kinds_of_step() == (["numpy", "numpy"], [])


@posix
@pytest.mark.parametrize(
    ("body", "cause"),
    [("printf 'no stdio.h \\377' >&2; exit 1", "no stdio.h"), ("exit 3", "status 3"), ("exit 0", "loop.so")],
)
def test_failing_compiler_is_tried_once_and_warned_of_once(body, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(script(tmp_path / "cc", f'echo call >> "{tmp_path}/calls"; {body}')))
    backends, (warning,) = train_two_kinds_of_step()
    assert backends == ["numpy", "numpy"]
    assert cause in warning and "Set CC" in warning and cause in mg.last_scan().reason
    assert (tmp_path / "calls").read_text() == "call\n"


@posix
def test_compilers_own_temporary_files_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CC", str(script(tmp_path / "cc", f'mktemp "$TMPDIR/XXXXXX" > "{tmp_path}/made"; exit 1')))
    train_two_kinds_of_step()
    assert not Path((tmp_path / "made").read_text().strip()).exists()


def test_unreadable_setting_is_warned_of_once(monkeypatch):
    monkeypatch.setenv("CC", "'")
    backends, (warning,) = train_two_kinds_of_step()
    assert backends == ["numpy", "numpy"] and "No closing quotation" in warning


@pytest.fixture
def hanging_compiler(monkeypatch):
    """Each wait for it, as the process and the time limit."""
    waits, wait = [], subprocess.Popen.wait  # noqa: TID251  (it starts nothing)

    def hang(error):
        def impatient(process, timeout=None):
            if any(process is seen for seen, _ in waits):
                return wait(process)
            waits.append((process, timeout))
            raise error

        monkeypatch.setenv("CC", f'"{sys.executable}" -c "import time; time.sleep(100)"')
        monkeypatch.setattr(subprocess.Popen, "wait", impatient)  # noqa: TID251
        return waits

    return hang


def test_hung_compiler_gets_one_minute_once_and_is_stopped(hanging_compiler):
    waits = hanging_compiler(subprocess.TimeoutExpired("cc", 60))
    backends, (warning,) = train_two_kinds_of_step()
    assert backends == ["numpy", "numpy"] and "did not finish in 60 s" in warning
    ((process, limit),) = waits
    assert limit == 60 and process.returncode not in (None, 0)


def test_ctrl_c_stops_the_compiler_and_is_not_held_against_it(hanging_compiler, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    waits = hanging_compiler(KeyboardInterrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_two_kinds_of_step()
    assert [process.returncode not in (None, 0) for process, _ in waits] == [True, True]
    assert not list(tmp_path.iterdir())


@posix
def test_gcc_or_clang_is_found_where_there_is_no_cc(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("clang", "gcc", "cc"):
        program = script(tmp_path / name, "")
        assert system.find_compiler("") == [str(program)]


@posix
def test_setting_may_hold_spaces_arguments_and_on_windows_backslashes(tmp_path, monkeypatch):
    program = str(script(tmp_path / "Program Files" / "gcc", ""))
    assert system.find_compiler(program) == [program]
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert system.find_compiler(rf'"{program}" -IC:\new\include') == [program, r"-IC:\new\include"]


@posix
@pytest.mark.parametrize("setting", ["", "clang -g"])
@pytest.mark.parametrize("answer", ["exit 2", "echo /tools/that/were/deleted"])
def test_apples_stub_is_not_run_without_the_developer_tools(setting, answer, tmp_path, monkeypatch):
    stubs = tmp_path.resolve() / "usr" / "bin"
    stubs.mkdir(parents=True)
    for name in ("cc", "gcc", "clang"):
        script(stubs / name, f'echo > "{tmp_path}/installer"')
    script(stubs / "xcode-select", answer)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(system, "_APPLE_STUBS", stubs)
    monkeypatch.setenv("PATH", str(stubs))
    monkeypatch.setenv("CC", setting)
    assert train_two_kinds_of_step() == (["numpy", "numpy"], [])
    assert not (tmp_path / "installer").exists()
    script(stubs / "xcode-select", f'echo "{tmp_path}"')
    assert Path(system.find_compiler(setting)[0]).parent == stubs


def test_libraries_that_earlier_processes_left_on_windows_are_deleted(tmp_path):
    for name in ("minigrad-old/loop.dll", "minigrad-busy/loop.dll", "minigrad-busy/loop.c", "other/loop.dll"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    system._delete_unloaded_libraries(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["minigrad-busy", "other"]


@pytest.mark.parametrize("machine", ["x86_64", "AMD64", "amd64"])
def test_every_name_of_x86_gets_the_processors_own_vectors(machine):
    assert "-march=native" in system.command_line(["cc"], Path("loop.c"), "Windows", machine)[0]


@pytest.mark.parametrize("compiler", [["clang"], ZIG], ids=["clang", "zig"])
def test_other_compilers_agree_with_the_loop_whatever_the_threads(compiler, monkeypatch):
    need(compiler)
    monkeypatch.setenv("CC", " ".join(f'"{word}"' for word in compiler))
    monkeypatch.setattr(toolchain, "_WORK_FOR_A_THREAD", 1)
    monkeypatch.setattr(toolchain, "rivals_blas", lambda: True)
    lstm, x, results = nn.LSTM(5, 37), mg.randn(16, 22, 5), []
    for backend, count in [("loop", 1), ("c", 1), ("c", 3)]:
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        monkeypatch.setattr(plan, "_plans", {})
        with mg.scan_backend(backend):
            output = lstm(x)[0]
        results.append([output, *mg.autograd.grad(output.square().mean(0).sum(), list(lstm.parameters()))])
        assert mg.last_scan().backend == backend and not toolchain._failures
    for right, alone, shared in zip(*results, strict=True):
        assert mg.allclose(alone, right, atol=1e-5, rtol=1e-4) and mg.equal(alone, shared)


@pytest.fixture
def cross_compile(needs_compiler, tmp_path, monkeypatch):
    """Build the products and an LSTM's backward pass for another machine, with the command that would be used there."""
    sources, build = [], system.build
    monkeypatch.setattr(system, "build", lambda compiler, source: sources.append(source) or build(compiler, source))

    def build_for(compiler, target, source, path):
        assert not re.search(r"\blong\b(?! has)", source.replace("long long", ""))  # it has 32 bits on Windows
        path.write_text(source, "utf-8")
        command, library = system.command_line(compiler, path, *target)
        command = [word.replace("=native", "=skylake-avx512") for word in command]
        processes.run([*command, "-Werror=implicit-function-declaration"], check=True, timeout=300)
        return library

    def run(compiler, target, dtype):
        nn.LSTM(3, 20, dtype=dtype)(mg.randn(16, 2, 3, dtype=dtype))[0].sum().backward()
        products, _, backward = sources
        return {
            "sum_of_products": build_for(compiler, target, products, tmp_path / "products.c"),
            "loop": build_for(compiler, target, backward, tmp_path / "loop.c"),
        }

    return run


@pytest.mark.parametrize("dtype", [mg.float32, mg.float64], ids=str)
def test_mingw_builds_a_dll_that_exports_the_loop_and_assumes_no_aligned_stack(dtype, cross_compile):
    need(["x86_64-w64-mingw32-gcc"])
    for function, library in cross_compile(["x86_64-w64-mingw32-gcc"], ("Windows", "AMD64"), dtype).items():
        listing = processes.output(["x86_64-w64-mingw32-objdump", "-p", "-d", library])
        assert f"] {function}\n" in listing and "] receive_products\n" in listing
        assert set(re.findall(r"DLL Name: (\S+)", listing)) == {"KERNEL32.dll", "msvcrt.dll"}
        assert "%zmm" in listing and not re.search(r"vmov(ap[sd]|dqa).*%[yz]mm", listing)


@pytest.mark.parametrize(
    ("triple", "target", "start"),
    [
        ("aarch64-linux-gnu", ("Linux", "aarch64"), rb"\x7fELF.{14}\xb7\x00"),  # ELF, with the machine EM_AARCH64
        ("aarch64-macos", ("Darwin", "arm64"), rb"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"),  # Mach-O, with CPU_TYPE_ARM64
    ],
    ids=["linux", "macos"],
)
def test_loop_builds_for_arm(triple, target, start, cross_compile):
    need(ZIG)
    for library in cross_compile([*ZIG, "-target", triple], target, mg.float32).values():
        assert re.match(start, library.read_bytes(), re.DOTALL)
