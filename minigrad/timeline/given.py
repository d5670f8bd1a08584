"""What a user gives to `draw` or `unroll`, as tensors: a loss, tensors in containers, or nothing at all."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import enable_grad, wrap
from minigrad.nn import Module
from minigrad.nn.utils.rnn import PackedSequence


class LatestBackward:
    """The loss of the latest `backward()`. Only `%load_ext minigrad` keeps it, because it holds its graph alive."""

    def __init__(self) -> None:
        self.is_kept = False
        self.loss: Tensor | None = None

    def keep(self, output: Tensor, gradient: Any) -> None:
        if gradient is None:
            self.loss = wrap(output._freeze(), output._current_node())  # a later `loss /= n` must not change it
            return
        with enable_grad():
            self.loss = (output * gradient).sum()  # this loss has the same gradients


LATEST = LatestBackward()


def roots_from(given: Any, verb: str) -> Any:
    """Tensors in lists, as `Timeline` takes them. `verb` is what the user called, for errors."""
    if given is not None:
        return _as_lists(given, verb)
    if LATEST.loss is not None:
        return LATEST.loss
    if LATEST.is_kept:
        cause = "no backward() has run since `%load_ext minigrad`"
        raise ValueError(f"there is nothing to {verb}: {cause}. Run your training cell, or write {verb}(loss)")
    raise TypeError(f"{verb}() needs a tensor, as in {verb}(loss). {_without_argument(verb)}")


def _as_lists(given: Any, verb: str) -> Any:
    if isinstance(given, Module):
        cause = f"{verb} takes a tensor, not a model ({type(given).__name__}): only a forward pass makes a graph"
        raise TypeError(f"{cause}. Write {verb}(model(x)), or {verb}(loss) for gradients. {_without_argument(verb)}")
    if isinstance(given, Number | np.ndarray):
        cause = f"{verb} takes a Tensor, not {type(given).__name__}: a plain number has no graph"
        fix = f"Write {verb}(loss) with the loss itself, before .item(), float() or .numpy()"
        raise TypeError(f"{cause}. {fix}. {_without_argument(verb)}")
    if isinstance(given, Mapping):
        given = _loss_first(given)
    if isinstance(given, list | tuple) and not isinstance(given, PackedSequence):
        return [_as_lists(part, verb) for part in given]
    return given


def _loss_first(results: Mapping[Any, Any]) -> list[Any]:
    """The values that can hold a graph. Gradients are the first tensor's, so "loss" leads, and then other scalars."""

    def rank(key: Any) -> int:
        value = results[key]
        is_loss = isinstance(value, Tensor) and value.requires_grad and value.numel() == 1
        if not is_loss:
            return 2
        return 0 if key == "loss" else 1

    values = [results[key] for key in sorted(results, key=rank)]
    return [value for value in values if _holds_tensors(value)]


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_holds_tensors, value))
    return isinstance(value, Tensor)


def _without_argument(verb: str) -> str:
    condition = "" if LATEST.is_kept else "In a notebook, after `%load_ext minigrad`, "
    return f"{condition}minigrad.{verb}() with no argument shows the latest backward()."
