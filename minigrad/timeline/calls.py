"""The ops that one call into the library ran, such as all those of a `layer_norm`."""

import dis
import functools
import itertools
import re
from collections.abc import Iterable
from types import CodeType
from typing import NamedTuple

from minigrad import nn
from minigrad.engine import Node, Op, ops

_USUAL_NAMES = {
    "mse": "squared error", "cross entropy": "cross-entropy", "nll": "NLL", "l1": "absolute error",
    "bce": "binary cross-entropy", "binary cross entropy": "binary cross-entropy",
}  # fmt: skip


class Call(NamedTuple):
    """The ops of one call share one of these: compare by `is`."""

    name: str


def calls_among(nodes: Iterable[Node], moves: Iterable[Op]) -> dict[Node, Call]:
    """For each op of a library call, that call. Its ops follow each other, and share a place in the user's code.

    A weighted sum, and so a whole cell, is left to be drawn by its parts. A mean is left to a formula.
    """
    calls: dict[Node, Call] = {}
    computed = (node for node in nodes if node.op is not None and node.code is not None)
    for _, group in itertools.groupby(computed, lambda node: (id(node.code), node.offset, node.scope)):
        run = list(group)
        used = [node.op for node in run]
        computing = set(used).difference(moves)
        if run[0].scope.role or ops.matmul in computing or len(computing) < 2 or computing == {ops.sum_, ops.divide}:
            continue
        # A loop may make the same call again at once.
        period = next(n for n in range(1, len(run) + 1) if used[:n] * (len(run) // n) == used)
        if name := _name(run[-1]):
            for start in range(0, len(run), period):
                calls |= dict.fromkeys(run[start : start + period], Call(name))
    return calls


def _name(node: Node) -> str:
    """Such as "layer norm", for `F.layer_norm` and `nn.LayerNorm` alike."""
    is_module = node.scope.kind in nn.__all__ and not re.match("RNN|LSTM|GRU|Recurrent", node.scope.kind)
    word = node.scope.kind if is_module else _callee(node.code, node.offset)
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z1])(?=[A-Z][a-z])|_", " ", word.replace("ReLU", "Relu"))
    name = words.lower().strip().removesuffix(" loss").removesuffix(" with logits")
    return _USUAL_NAMES.get(name, name)


@functools.lru_cache(256)
def _callee(code: CodeType, offset: int) -> str:
    """The last word of what the instruction at `offset` calls: a call's text begins with that of its function."""
    *before, call = (x for x in dis.get_instructions(code) if x.offset <= offset and x.positions)
    loads = [x for x in before if x.opname.startswith("LOAD_") and isinstance(x.argval, str)]
    names = [x.argval for x in loads if x.positions and call.positions and x.positions[::2] == call.positions[::2]]
    return names[-1] if names and "CALL" in call.opname else ""
