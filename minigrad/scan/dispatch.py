"""`scan`, the choice of how to run it, and the report of that."""

import functools
import importlib
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from minigrad.api import Tensor
from minigrad.engine import Block, Loop, current_scope, escape, ops
from minigrad.scan.forking import no_fork
from minigrad.scan.loop import Pure, ScanStep, iterate, length_of, own_state, tree_map
from minigrad.scan.report import ScanReport

State = TypeVar("State")

_BACKENDS = ("auto", "loop", "numpy", "c")
# Shorter sequences do not repay tracing, and compiling. A cell is traced again after each update of its weights.
_STEPS_FOR_NUMPY, _CALLS_FOR_ONE_NODE, _STEPS_FOR_C = 6, 6, 16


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
    return tree_map(_apart, state), ys


def _apart(part: Tensor) -> Any:
    """A new tensor, as a layer's h_n is: a hook on it sees what comes from outside the loop, whichever back end ran."""
    part._freeze()
    return ops.reshape(part, part.shape)


def run(step: ScanStep | Pure, state: Any, xs: Any, loop: Loop) -> tuple[Any, Any]:
    """`scan`, for a layer that says which of its loops this is."""
    report, state = ScanReport(*_choose(length_of(xs))), tree_map(own_state, state)
    if report.backend == "loop":
        result = iterate(step, state, xs, loop)
    else:
        result = _compiler().run(step, state, xs, loop, report)
    _last.set(report)
    return result


def as_one_node(cell: Callable[[Tensor, Any], Any]) -> Callable[[Tensor, Any], Any]:
    """A pure `cell(x, state)` that is quicker after its first few calls, and gives the same results."""
    calls, steps = dict[Any, int](), dict[Any, Any]()

    def run(x: Tensor, state: Any) -> Any:
        if _choose(_STEPS_FOR_NUMPY)[0] == "loop" or 0 in x.shape:
            return cell(x, state)
        inputs = [*state, x] if type(state) is tuple else [state, x]
        key = x.shape, *[tensor.requires_grad for tensor in inputs]
        calls[key] = calls.get(key, 0) + 1
        if calls[key] < _CALLS_FOR_ONE_NODE:
            return cell(x, state)
        steps[key] = steps.get(key) or _compiler().SingleStep(cell, inputs)
        return steps[key](inputs)

    return run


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
    if (report := _last.get()) is None:
        raise RuntimeError("last_scan: no scan or recurrent layer has run in this thread yet")
    return report


def _choose(steps: int) -> tuple[str, str]:
    """The back end to try, and why. Nothing that ran earlier has a say."""
    asked = _forced.get() or _checked(os.environ.get("MINIGRAD_SCAN") or "auto", "MINIGRAD_SCAN")
    scope = current_scope()
    if scope.observer is not None or scope.float64:
        return "loop", "detect_anomaly, gradcheck or an outer scan must see every op"
    if asked == "loop" or (asked == "auto" and steps < _STEPS_FOR_NUMPY):
        return "loop", "it was asked for" if asked == "loop" else f"there are fewer than {_STEPS_FOR_NUMPY} steps"
    if _compiler() is None:
        return "loop", "minigrad.scan.compiler is not installed"
    if asked != "auto":
        return asked, "it was asked for"
    if steps < _STEPS_FOR_C:
        return "numpy", f"there are fewer than {_STEPS_FOR_C} steps"
    return "c", f"there are {_STEPS_FOR_C} steps or more"


def _checked(name: str, where: str) -> str:
    plain = str(name).strip().lower()
    if plain not in _BACKENDS:
        raise ValueError(f"{where} must be one of {', '.join(_BACKENDS)}, not {name!r}")
    return plain


@functools.cache
def _compiler() -> Any:
    try:
        with no_fork:
            return importlib.import_module("minigrad.scan.compiler")
    except ModuleNotFoundError:
        return None
