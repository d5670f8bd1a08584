import ast
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import minigrad as mg
from tests import processes

ROOT = Path(__file__).parents[1]


def test_import_loads_nothing_but_numpy():
    code = "import sys, numpy; before = set(sys.modules); import minigrad; print(*set(sys.modules) - before)"
    loaded = processes.output([sys.executable, "-c", code], cwd=ROOT).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names <= {"minigrad", "numpy"}
    assert "minigrad.scan.compiler" not in loaded


def test_without_the_compiler_folder_scan_is_a_loop(tmp_path):
    shutil.copytree(ROOT / "minigrad", tmp_path / "minigrad", ignore=shutil.ignore_patterns("compiler"))
    code = "import minigrad as mg; mg.nn.GRU(1, 2)(mg.ones(30, 1))[0].sum().backward(); print(mg.last_scan().backend)"
    assert processes.output([sys.executable, "-c", code], cwd=tmp_path) == "loop\n"


def test_meaning_of_scan_holds_without_the_compiler_folder(tmp_path):
    shutil.copytree(ROOT / "minigrad", tmp_path / "minigrad", ignore=shutil.ignore_patterns("compiler"))
    (tmp_path / "tests/scan").mkdir(parents=True)
    for name in ("setup.cfg", "conftest.py", "tests/scan/conftest.py", "tests/scan/test_meaning.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    command = [sys.executable, "-m", "pytest", "-v", "tests/scan/test_meaning.py"]
    only_the_copy = os.environ | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = processes.run(command, cwd=tmp_path, env=only_the_copy, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[auto] PASSED" in result.stdout  # the one back end that it tries where it finds no compiler
    assert "SKIPPED" not in result.stdout


def test_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    pytest.importorskip("build")
    shutil.copytree(ROOT / "minigrad", tmp_path / "minigrad", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("minigrad/**/*") if path.is_file()}
    processes.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files


def test_tensors_private_members_are_used_only_as_the_manual_states():
    manual = (ROOT / "docs/architecture.md").read_text("utf-8")
    stated = set(re.findall(r"`(_\w+)", manual.partition("| Member |")[2]))
    private = {name for name in dir(mg.Tensor) if re.match("_[a-z]", name)} - stated
    for file in ROOT.glob("minigrad/**/*.py"):
        if not {"engine", "api"} & set(file.relative_to(ROOT).parts):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.Attribute) and node.attr in private:
                    assert ast.unparse(node.value) == "self", f"{file}:{node.lineno} uses {node.attr}"
