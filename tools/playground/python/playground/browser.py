"""What minigrad needs in a browser, and nowhere else."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from minigrad.draw import render as graphviz
from minigrad.engine import Node
from playground.errors import FormatIsUnavailable


def start(render: Callable[[str, str, str], str] | None = None) -> None:
    """`render(dot, engine, format)` is the browser's Graphviz. Without it, the machine's own is used."""
    if render is not None:
        graphviz.renderer = _as_renderer(render)
    if sys.platform == "emscripten":
        Node.__del__ = _free_without_recursion  # type: ignore[attr-defined]
    for module in ("minigrad.draw.pipeline", "numpy.random"):  # now, so that the first run need not wait for them
        importlib.import_module(module)


def _as_renderer(render: Callable[[str, str, str], str]) -> Callable[[str, str, str], bytes]:
    def renderer(source: str, engine: str, format: str) -> bytes:
        if format in ("png", "pdf"):
            raise FormatIsUnavailable(format)
        try:
            return render(source, engine, format).encode()
        except Exception as error:
            raise graphviz.GraphvizError(f"Graphviz could not make the {format.upper()}: {error}") from None

    return renderer


_to_free: list[Any] = []


def _free_without_recursion(node: Node) -> None:
    """Python frees a node's parents while it frees the node. A long chain of them overflows the browser's stack.

    So a node that dies only puts its inputs on a list, and the first one to die empties that list.
    """
    is_first = not _to_free
    _to_free.append(getattr(node, "inputs", ()))
    node.inputs = ()
    if is_first:
        _to_free.insert(0, None)  # the list is not empty while its last inputs are freed
        while _to_free:
            _to_free.pop()
