import shutil

import pytest

from minigrad.scan.compiler import toolchain


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy machine must not turn a test of the C back end into one of its fallback."""
    monkeypatch.setattr(toolchain, "PATIENCE", 60)
    monkeypatch.setattr(toolchain, "_too_slow", set())


@pytest.fixture
def needs_compiler():
    if not shutil.which(toolchain.compiler()):
        pytest.skip("no C compiler")


@pytest.fixture(params=["numpy", "c"])
def backend(request):
    if request.param == "c":
        request.getfixturevalue("needs_compiler")
    return request.param
