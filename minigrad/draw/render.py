"""Run Graphviz: the system's if there is one that works, or else the one inside the pygraphviz wheel."""

import shutil
import subprocess
import sys
from collections.abc import Callable

# Some graphs crash the bundled library, so it gets a process of its own.
_BUNDLED = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""

_MOST_SECONDS = 300
_INSTALLERS = "apt install graphviz, brew install graphviz, or winget install graphviz"
_ADVICE = f"Install Graphviz ({_INSTALLERS}), or save as .dot, which needs none."
_NO_PROCESSES = "Python in a browser cannot start Graphviz: save as .dot or read .source, and render that elsewhere."


class GraphvizError(RuntimeError):
    """Graphviz is missing, or failed."""


def run_graphviz(source: str, engine: str, format: str) -> bytes:
    """The engine "dot" lays a graph out, and "nop2" paints one whose positions are all given."""
    return renderer(source, engine, format)


def _in_a_process(source: str, engine: str, format: str) -> bytes:
    system = shutil.which("dot")
    commands = {}
    failures = []
    if system:
        commands[system] = [system, f"-K{engine}", f"-T{format}"]
    else:
        failures.append("there is no `dot` on the PATH")
    commands["pygraphviz's copy"] = [sys.executable or "", "-P", "-c", _BUNDLED, engine, format]

    for name, command in commands.items():
        try:
            return _output(command, source)
        except (OSError, subprocess.TimeoutExpired, GraphvizError) as error:
            failures.append(f"{name} failed ({error})")
    advice = _NO_PROCESSES if sys.platform in ("emscripten", "wasi") else _ADVICE
    raise GraphvizError(f"Graphviz could not make the {format.upper()}: {', and '.join(failures)}. {advice}")


def _output(command: list[str], source: str) -> bytes:
    result = subprocess.run(command, input=source.encode(), capture_output=True, check=False, timeout=_MOST_SECONDS)
    if result.returncode == 0 and result.stdout:
        return result.stdout
    reason = result.stderr.decode(errors="replace").strip() or f"exit code {result.returncode}"
    raise GraphvizError(reason.splitlines()[-1])


# The playground replaces this, because a browser cannot start a process. A renderer that fails raises GraphvizError.
renderer: Callable[[str, str, str], bytes] = _in_a_process
