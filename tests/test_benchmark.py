import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_every_contestant_runs_and_agrees():
    for peer in ("torch", "jax", "autograd"):
        pytest.importorskip(peer)
    script = Path(__file__).parents[1] / "tools" / "benchmark.py"
    names = [
        "NumPy",
        "eager",
        "PyTorch",
        "PyTorch loop",
        "JAX",
        "autograd",
    ]  # C is tested where its compiler may be slow
    command = [sys.executable, script, "layers", "update", "--sizes", "tiny", "--seconds", "0", "--only", *names]
    tables = subprocess.check_output(command, text=True)
    assert [tables.count(f"| {name}, ms | ") for name in names] == [3, 3, 4, 3, 3, 3]
