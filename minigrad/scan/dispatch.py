"""`scan`, the choice of how to run it, and the report of that."""

import functools
import importlib
import os
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

from minigrad.api import Tensor
from minigrad.engine import Block, Loop, current_scope, escape, ops
from minigrad.engine.support import formulas
from minigrad.scan.loop import Pure, ScanStep, iterate, length_of, own_state, tree_map
from minigrad.scan.report import ScanReport
from minigrad.support.forking import no_fork

State = TypeVar("State")

_BACKENDS = ("auto", "loop", "numpy", "c")
# Below these counts, tracing and compiling cost more than they save.
_STEPS_FOR_NUMPY = 6
_STEPS_FOR_C = 16
_STATE_FOR_C = 512  # elements, in one call of a cell
_CALLS_FOR_ONE_NODE = 6  # a cell is traced again after each update of its weights


_forced: ContextVar[str | None] = ContextVar("scan_backend", default=None)
_last: ContextVar[ScanReport | None] = ContextVar("last_scan", default=None)


def scan(
    step: Callable[[State, Any], tuple[State, Any]], state: State, xs: Any, *, reverse: bool = False
) -> tuple[State, Any]:
    """Run `state, y = step(state, x)` for each x along the first axis of `xs`. Returns the last state and the ys.

    The state, x and y are tensors or tuples of them, and y may be None. `step` may close over parameters.
    With `reverse`, time runs from the end, and `ys[t]` still belongs to `xs[t]`.

    A step that only computes with tensors is called once, and then runs as generated code: see `last_scan`.

    >>> mg.scan(lambda total, x: (total + x, total + x), mg.tensor(0.0), mg.tensor([1.0, 2.0, 3.0]))
    (tensor(6.), tensor([1., 3., 6.]))
    """
    state, ys = run(step, state, xs, Loop(reverse=reverse))
    return tree_map(_new_tensor, state), ys


def _new_tensor(part: Tensor) -> Any:
    """Like a layer's h_n, the last state gets its own node. Its hooks then see the same gradient on all back ends."""
    part._freeze()
    return ops.reshape(part, part.shape)


def run(step: ScanStep | Pure, state: Any, xs: Any, loop: Loop) -> tuple[Any, Any]:
    """`scan`, for the recurrent layers. `loop` says which layer and direction this is."""
    loop.outer = current_scope()
    backend, reason = _choose(length_of(xs))
    report = ScanReport(backend, reason)
    state = tree_map(own_state, state)
    if backend == "loop":
        result = iterate(step, state, xs, loop)
    else:
        compiler = _compiler()
        result = compiler.run(step, state, xs, loop, report)
    _last.set(report)
    return result


def as_one_node(cell: Callable[[Tensor, Any], Any]) -> Callable[[Tensor, Any], Any]:
    """Wrap a pure `cell(x, state)`, so that a call is compiled and records one node.

    NumPy code gives the bits of the plain ops, so it can wait until there have been a few calls. C rounds differently,
    so the shapes alone choose it.
    """
    calls: dict[Hashable, int] = {}
    compiled: dict[Hashable, Any] = {}

    def run(x: Tensor, state: Any) -> Any:
        backend, _ = _choose(_STEPS_FOR_C)
        if backend == "loop" or 0 in x.shape:
            return cell(x, state)
        inputs = [*state, x] if type(state) is tuple else [state, x]
        requires_grad = [tensor.requires_grad for tensor in inputs]
        key = (backend, x.shape, *requires_grad)
        if key not in compiled:
            if inputs[0].numel() < _STATE_FOR_C:
                backend = "numpy"
            calls[key] = calls.get(key, 0) + 1
            if backend == "numpy" and calls[key] < _CALLS_FOR_ONE_NODE:
                return cell(x, state)
            compiled[key] = _compiler().SingleStep(cell, inputs, backend)
        return compiled[key](inputs)

    return run


def _run_formula(function: Callable[..., Any], *arguments: Any) -> Any:
    """A formula on large arrays runs as C, unless another back end was asked for."""
    if _asked() in ("auto", "c") and _compiler() is not None:
        return _compiler().run_formula(function, *arguments)
    return function(*arguments)


formulas.Compiler.run = _run_formula


def scan_backend(name: str) -> Block:
    """In this block, run scans and recurrent layers with "loop", "numpy" or "c" wherever they can, or choose: "auto".

    It holds in this thread, and outranks the environment variable MINIGRAD_SCAN.

    >>> with mg.scan_backend("numpy"):
    ...     output, h_n = nn.GRU(3, 4)(mg.randn(5, 2, 3))
    >>> mg.last_scan().backend
    'numpy'
    """
    backend = _checked(name, "scan_backend")
    return Block(_forced, lambda _: backend)


def last_scan() -> ScanReport:
    """How this thread's latest scan or recurrent layer ran: `.backend`, `.reason` and the generated `.source`.

    >>> _ = mg.scan(lambda h, x: (h + x if x > 0 else h, None), mg.tensor(0.0), mg.randn(20))
    >>> mg.last_scan()
    ScanReport(backend='loop', reason="the step reads a tensor's value")
    """
    escape("calls last_scan")
    report = _last.get()
    if report is None:
        raise RuntimeError("last_scan: no scan or recurrent layer has run in this thread yet")
    return report


def _choose(steps: int) -> tuple[str, str]:
    """The back end to try, and why. The choice does not depend on earlier calls."""
    asked = _asked()
    scope = current_scope()
    if scope.observer is not None or scope.float64:
        return "loop", "detect_anomaly, gradcheck or an outer scan must see every op"
    if scope.records_all:
        return "loop", "mg.record() must see every op"
    if asked == "loop":
        return "loop", "it was asked for"
    if asked == "auto" and steps < _STEPS_FOR_NUMPY:
        return "loop", f"there are fewer than {_STEPS_FOR_NUMPY} steps"
    if _compiler() is None:
        return "loop", "minigrad.scan.compiler is not installed"
    if asked != "auto":
        return asked, "it was asked for"
    if steps < _STEPS_FOR_C:
        return "numpy", f"there are fewer than {_STEPS_FOR_C} steps"
    return "c", f"there are {_STEPS_FOR_C} steps or more"


def _asked() -> str:
    forced = _forced.get()
    if forced is not None:
        return forced
    setting = os.environ.get("MINIGRAD_SCAN")
    return _checked(setting, "MINIGRAD_SCAN") if setting else "auto"


def _checked(name: str, where: str) -> str:
    plain = str(name).strip().lower()
    if plain not in _BACKENDS:
        raise ValueError(f"{where} must be one of {', '.join(_BACKENDS)}, not {name!r}")
    return plain


@functools.cache
def _compiler() -> Any:
    """The compiler, imported at its first use, or None if its folder has been deleted."""
    try:
        with no_fork:
            return importlib.import_module("minigrad.scan.compiler")
    except ModuleNotFoundError:
        return None
