"""A compiled dependency is asked for only where it has a wheel."""

import platform
import runpy
import sys
import sysconfig
from pathlib import Path

import pytest
from packaging.requirements import Requirement

setuptools = pytest.importorskip("setuptools")

BOTH, GLIBC, NONE = {"pygraphviz", "safetensors"}, ("glibc", "2.36"), ("", "")


@pytest.mark.parametrize(
    ("system", "machine", "differences", "compiled"),
    [
        ("linux", "x86_64", {}, BOTH),
        ("linux", "aarch64", {}, BOTH),
        ("win32", "AMD64", {"libc": NONE}, BOTH),
        ("darwin", "arm64", {"libc": NONE, "mac": "14.5"}, BOTH),
        ("darwin", "x86_64", {"libc": NONE, "mac": "10.15.7"}, {"safetensors"}),
        ("win32", "ARM64", {"libc": NONE}, {"safetensors"}),
        ("win32", "AMD64", {"libc": NONE, "bits": 32}, {"safetensors"}),
        ("linux", "x86_64", {"libc": NONE}, {"safetensors"}),
        ("linux", "x86_64", {"libc": ("musl", "1.2.5")}, {"safetensors"}),
        ("linux", "x86_64", {"libc": ("glibc", "2.17")}, {"safetensors"}),
        ("linux", "ppc64le", {}, {"safetensors"}),
        ("linux", "x86_64", {"free_threaded": 1}, set()),
        ("emscripten", "wasm32", {"libc": NONE}, set()),
    ],
)
def test_requirements_of_each_platform(system, machine, differences, compiled, monkeypatch):
    given = {}
    with monkeypatch.context() as patch:
        patch.chdir(Path(__file__).parents[1])
        patch.setattr(setuptools, "setup", given.update)
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "maxsize", 2 ** (differences.get("bits", 64) - 1) - 1)
        patch.setattr(platform, "libc_ver", lambda: differences.get("libc", GLIBC))
        patch.setattr(platform, "mac_ver", lambda: (differences.get("mac", ""),))
        patch.setattr(sysconfig, "get_config_var", lambda name: differences.get("free_threaded"))
        runpy.run_path("setup.py")
    environment = {"sys_platform": system, "platform_machine": machine}
    requirements = map(Requirement, given["install_requires"])
    needed = {one.name for one in requirements if one.marker is None or one.marker.evaluate(environment)}
    has_threads = system != "emscripten"
    assert needed == {"numpy", "graphviz", "tqdm", *compiled, *["threadpoolctl"] * has_threads}
