"""Imports run one way, however they are spelled."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import those before it. `__init__` is the package's own namespace, as in `import minigrad as mg`.
LAYERS = [
    "support", "compat.missing", "compat.version",
    "engine", "api", "autograd", "scan", "nn", "optim", "utils", "serialization", "unroll", "draw",
    "distributions", "compat", "cli.notebook", "__init__", "cli", "__main__",
]  # fmt: skip
PEERS = {"torch", "jax", "onnx", "onnxruntime", "autograd"}
COMPILER = "minigrad.scan.compiler"
FILES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("minigrad/**/*.py"))


def imports(file, source):
    """The full name of everything that the source imports, with the statement or call that does it."""
    package, nodes = ".".join(Path(file).parent.parts), list(ast.walk(ast.parse(source)))
    importers = {"import_module", "__import__"}
    importers |= {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in importers} - {None}
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node) for alias in node.names)
            if any(alias.name.startswith("minigrad.") and not alias.asname for alias in node.names):
                yield "minigrad", node  # `import minigrad.support` binds the whole package
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in importers:
            given = dict(zip(["name", "package"], node.args, strict=False)) | {k.arg: k.value for k in node.keywords}
            literal = {key: value.value for key, value in given.items() if isinstance(value, ast.Constant)}
            if "name" in literal:
                yield resolve_name(literal["name"], literal.get("package", package)), node


def layer_of(name):
    parts = name.split(".")
    for layer in (".".join(parts[1:3]), ".".join(parts[1:2])):
        if layer in LAYERS:
            return LAYERS.index(layer)
    return LAYERS.index("__init__")


def forbidden(file, source):
    """The names that this file imports and may not."""
    module, found = file.removesuffix(".py").replace("/", "."), []
    is_lazy_import_left = module == "minigrad.scan.dispatch"
    for name, node in imports(file, source):
        library = name.split(".")[0]
        if library in PEERS or (library == "minigrad" and layer_of(name) > layer_of(module)):
            found.append(name)
        elif f"{name}.".startswith(f"{COMPILER}.") and not module.startswith(f"{COMPILER}."):
            if is_lazy_import_left and isinstance(node, ast.Call):
                is_lazy_import_left = False
            else:
                found.append(name)
    return found


def test_every_top_level_module_has_a_place_in_the_order():
    assert {Path(file).parts[1].removesuffix(".py") for file in FILES} == {name.split(".")[0] for name in LAYERS}


def test_imports_run_downward_and_never_to_the_compiler_or_a_peer_library():
    assert {file: names for file in FILES if (names := forbidden(file, (ROOT / file).read_text("utf-8")))} == {}


@pytest.mark.parametrize(
    ("file", "planted"),
    [
        ("engine/graph.py", "from minigrad import draw"),
        ("engine/graph.py", "from minigrad import support, nn as layers"),
        ("engine/graph.py", "from minigrad import Tensor"),
        ("engine/graph.py", "from minigrad import *"),
        ("engine/graph.py", "from minigrad.api.tensor import Tensor"),
        ("engine/graph.py", "import minigrad as mg"),
        ("engine/graph.py", "import minigrad.support"),
        ("engine/graph.py", "import os, minigrad.draw.text as text"),
        ("engine/graph.py", "from .. import draw"),
        ("engine/__init__.py", "from ..nn import Module"),
        ("draw/page/__init__.py", "from ... import cli"),
        ("engine/graph.py", "def late():\n    from minigrad import unroll"),
        ("engine/graph.py", "if TYPE_CHECKING:\n    from minigrad.api import tensor"),
        ("engine/graph.py", "importlib.import_module('minigrad.draw')"),
        ("engine/graph.py", "import_module('..draw', __package__)"),
        ("engine/graph.py", "import_module(name='.draw', package='minigrad')"),
        ("engine/graph.py", "from importlib import import_module as fetch\nfetch('minigrad.draw')"),
        ("engine/graph.py", "__import__('minigrad.draw')"),
        ("support/console.py", "from .. import engine"),
        ("cli/demo.py", "import os, torch.nn"),
        ("scan/loop.py", "from . import compiler"),
        ("scan/loop.py", "importlib.import_module('minigrad.scan.compiler')"),
        ("scan/__init__.py", "from .compiler.plan import Plan"),
        ("scan/dispatch.py", "from minigrad.scan import compiler"),
        ("scan/dispatch.py", "importlib.import_module('minigrad.scan.compiler')"),
        ("nn/rnn.py", "from minigrad.scan.compiler import run"),
    ],
)
def test_planted_import_is_found(file, planted):
    source = (ROOT / "minigrad" / file).read_text("utf-8")
    assert not forbidden(f"minigrad/{file}", source)
    assert forbidden(f"minigrad/{file}", f"{source}\n{planted}\n")


@pytest.mark.parametrize("line", ["from .. import autograd", "from . import init", "'from minigrad import draw'"])
def test_downward_import_or_mere_text_is_allowed(line):
    assert not forbidden("minigrad/nn/rnn.py", line)
