"""What each mechanism for speed gains: the benchmark turns it off in a process of its own."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

from whole_programs import PROGRAMS, Run, decoder, research_cell

import minigrad as mg
from minigrad.engine import backward
from minigrad.engine.support import formulas, kernels, total
from minigrad.nn import rnn, step_cache
from minigrad.scan import dispatch
from minigrad.scan.compiler import c_code, c_loop, numpy_code, toolchain

NEVER = 2**62


class _ProductAtOnce:
    def __new__(cls, left: Any, right: Any, shape: Any, by_columns: bool) -> Any:
        return kernels.product(right.T, left.T).T if by_columns else kernels.product(left, right)


def _uncached_step(module: Any, equations: Any, weights: Any, settings: Any, suffix: str = "") -> Any:
    return equations(weights, *settings)


_NO_RIVAL = SimpleNamespace(**vars(toolchain) | {"rivals_blas": lambda: False})

# For each mechanism, the attribute whose replacement turns it off.
SWITCHES: dict[str, tuple[object, str, object]] = {
    "compiled formulas": (formulas, "LARGE", NEVER),
    "single steps in C": (dispatch, "_STATE_FOR_C", NEVER),
    "single steps in NumPy": (dispatch, "_CALLS_FOR_ONE_NODE", NEVER),
    "the cache of a cell's weights": (step_cache.CachesSteps, "_cached_step", _uncached_step),
    "the cache of a layer's trace": (rnn, "Pure", lambda make, weights, key: make(*weights)),
    "buffers in NumPy loops": (numpy_code, "_in_place", lambda *_: []),
    "outer products by BLAS": (numpy_code, "_large_outer_product", lambda _: None),
    "input products inside the C loop": (c_code, "toolchain", _NO_RIVAL),
    "weight gradients in C": (c_loop, "toolchain", _NO_RIVAL),
    "deferred products": (total, "Product", _ProductAtOnce),
    "deferred slices and lookups": (total, "Patch", lambda op, operands, shape: op.forward(*operands)),
    "the shortcut past transposes": (backward, "past_transposes", lambda shares: shares),
    "keeping freed memory": (backward, "keep_freed_memory", lambda: None),
    "loops on our threads": (toolchain, "_WORK_FOR_A_THREAD", NEVER),
    "products on our threads": (kernels, "_LARGEST_BATCH", NEVER),
}


def _layer(contestant: str, size: tuple[int, int, int, int]) -> Run:
    from contestants import CONTESTANTS, Problem

    return CONTESTANTS[contestant](Problem("LSTM", *size))


def _loop_over_embeddings() -> Run:
    """A hand-written loop that takes each step's slice of a sequence that has a gradient."""
    embedding = mg.nn.Embedding(100, 64)
    tokens = mg.randint(100, (500, 16))

    def run() -> Sequence[Any]:
        h = mg.zeros(16, 64)
        for x in embedding(tokens):
            h = mg.tanh(h + x)
        return mg.autograd.grad(h.sum(), embedding.weight)

    return run


def workloads(sizes: dict[str, tuple[int, int, int, int]]) -> dict[str, Callable[[], Run]]:
    found: dict[str, Callable[[], Run]] = {name: partial(make, mg) for name, make in PROGRAMS.items()}
    found["decoder, batch 1"] = partial(decoder, mg, steps=30, batch=1)
    found["loop over embeddings"] = _loop_over_embeddings
    for cell in ("selective state space", "linear attention"):
        found[cell] = partial(research_cell, mg, cell, sizes["small"])
    for contestant in ("C", "NumPy", "eager"):
        for size in ("tiny", "small", "charlm", "long"):
            found[f"LSTM, {contestant}, {size}"] = partial(_layer, contestant, sizes[size])
    return found


def turn_off(mechanism: str | None) -> None:
    """For the rest of this process."""
    if mechanism is not None:
        mock.patch.object(*SWITCHES[mechanism]).start()
