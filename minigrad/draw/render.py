"""Run Graphviz: the system's if there is one, or else the one inside the pygraphviz wheel."""

from __future__ import annotations

import shutil
import subprocess
import sys

# Some graphs crash the bundled library, so it gets a process of its own.
_BUNDLED = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""

_ADVICE = (
    "Install Graphviz (apt install graphviz, brew install graphviz, or winget install graphviz), "
    "or save as .dot, which needs none."
)


class GraphvizError(RuntimeError):
    """Graphviz is missing, or failed."""


def run_graphviz(source: str, engine: str, format: str) -> bytes:
    """The engine "dot" lays a graph out, and "nop2" paints one whose positions are all given."""
    system = shutil.which("dot")
    if system:
        command = [system, f"-K{engine}", f"-T{format}"]
    else:
        command = [sys.executable, "-P", "-c", _BUNDLED, engine, format]
    result = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if result.returncode == 0 and result.stdout:
        return result.stdout
    reason = (result.stderr.decode(errors="replace").strip() or f"exit code {result.returncode}").splitlines()[-1]
    if system:
        raise GraphvizError(f"Graphviz ({system}) could not make the {format.upper()}: {reason}")
    raise GraphvizError(f"there is no `dot` on the PATH, and pygraphviz's own Graphviz failed ({reason}). {_ADVICE}")
