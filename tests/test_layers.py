"""Imports run one way and form no cycle, however they are spelled."""

import ast
import functools
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import those before it. `__init__` is the package's own namespace, as in `import minigrad as mg`.
LAYERS = [
    "support", "compat.missing", "compat.version",
    "engine", "api", "autograd", "scan", "nn", "optim", "utils", "serialization", "timeline", "unroll",
    "diagnose", "watching", "draw", "distributions", "compat",
    "cli.messages", "cli.budget", "cli.linter", "cli.notebook", "__init__", "cli", "__main__",
]  # fmt: skip
PEERS = {"torch", "jax", "onnx", "onnxruntime", "autograd"}
COMPILER = "minigrad.scan.compiler"
FILES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("minigrad/**/*.py"))


def imports(file, tree):
    """The full name of everything that the code imports, with the statement or call that does it."""
    package = ".".join(Path(file).parent.parts)
    importers = {"import_module", "__import__"}
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and node.name in importers and node.asname:
            importers.add(node.asname)

    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name, node
                if alias.name.startswith("minigrad.") and not alias.asname:
                    yield "minigrad", node  # `import minigrad.support` binds the whole package
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{module}.{alias.name}", node
        elif isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in importers:
            given = literal_arguments(node)
            if "name" in given:
                yield resolve_name(given["name"], given.get("package", package)), node


def literal_arguments(call):
    """The arguments of `import_module(name, package)` that are written as literals."""
    arguments = dict(zip(["name", "package"], call.args, strict=False))
    for keyword in call.keywords:
        arguments[keyword.arg] = keyword.value
    return {key: value.value for key, value in arguments.items() if isinstance(value, ast.Constant)}


def layer_of(name):
    parts = name.split(".")
    for layer in (".".join(parts[1:3]), ".".join(parts[1:2])):
        if layer in LAYERS:
            return LAYERS.index(layer)
    return LAYERS.index("__init__")


def forbidden(file, source):
    """The names that this file imports and may not."""
    module = file.removesuffix(".py").replace("/", ".")
    found = []
    is_lazy_import_left = module == "minigrad.scan.dispatch"
    for name, node in imports(file, ast.parse(source)):
        library = name.split(".")[0]
        if library in PEERS or (library == "minigrad" and layer_of(name) > layer_of(module)):
            found.append(name)
        elif f"{name}.".startswith(f"{COMPILER}.") and not module.startswith(f"{COMPILER}."):
            if is_lazy_import_left and isinstance(node, ast.Call):
                is_lazy_import_left = False
            else:
                found.append(name)
    return found


def module_of(file):
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class WithoutTypeChecking(ast.NodeTransformer):
    """An import that serves only annotations never runs, so it closes no cycle. The layers still apply to it."""

    def visit_If(self, node):
        if ast.unparse(node.test).split(".")[-1] == "TYPE_CHECKING":
            node.body = [ast.Pass()]
        return self.generic_visit(node)


@functools.cache
def dependencies(file, source):
    """The modules of the package that this file uses: those it imports from, and the packages that it enters."""
    own_packages = [".".join(folder.parts) for folder in Path(file).parents]
    tree = WithoutTypeChecking().visit(ast.parse(source))
    found = set()
    for name, _ in imports(file, tree):
        on_the_way = [module for module in MODULES if f"{name}.".startswith(f"{module}.")]
        if on_the_way:
            found.add(max(on_the_way, key=len))
            found.update(module for module in on_the_way if module not in own_packages)
    return found - {module_of(file)}


def find_cycle(sources):
    """The modules on one import cycle, or an empty list."""
    graph = {module_of(file): dependencies(file, source) for file, source in sources.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]  # each imports the next
    return []


SOURCES = {file: (ROOT / file).read_text("utf-8") for file in FILES}
MODULES = [module_of(file) for file in FILES]


def test_every_top_level_module_has_a_place_in_the_order():
    assert {Path(file).parts[1].removesuffix(".py") for file in FILES} == {name.split(".")[0] for name in LAYERS}


def test_imports_run_downward_and_never_to_the_compiler_or_a_peer_library():
    for file, source in SOURCES.items():
        assert forbidden(file, source) == [], file


def test_no_module_imports_itself_through_others():
    assert find_cycle(SOURCES) == []


@pytest.mark.parametrize(
    ("file", "planted"),
    [
        ("nn/module.py", "from minigrad.nn.layers import Linear"),
        ("nn/module.py", "from minigrad.nn import layers"),
        ("nn/module.py", "from minigrad.nn import Linear"),
        ("nn/module.py", "from . import rnn"),
        ("nn/module.py", "import minigrad.nn.rnn as rnn"),
        ("nn/module.py", "def late():\n    from .layers import Linear"),
        ("nn/module.py", "def late():\n    importlib.import_module('minigrad.nn.layers')"),
        ("nn/module.py", "import_module('.layers', __package__)"),
        ("nn/module.py", "if TYPE_CHECKING:\n    pass\nelse:\n    from . import layers"),
        ("scan/compiler/plan.py", "from minigrad.scan.dispatch import scan"),
    ],
)
def test_planted_cycle_is_found(file, planted):
    file = f"minigrad/{file}"
    sources = SOURCES | {file: f"{SOURCES[file]}\n{planted}\n"}
    assert module_of(file) in find_cycle(sources)


def test_import_for_annotations_closes_no_cycle():
    file = "minigrad/nn/module.py"
    planted = "if TYPE_CHECKING:\n    from minigrad.nn.layers import Linear"
    assert find_cycle(SOURCES | {file: f"{SOURCES[file]}\n{planted}\n"}) == []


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
