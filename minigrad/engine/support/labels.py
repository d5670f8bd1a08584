"""What tools and pictures need to know of a tensor. No gradient depends on it."""

from typing import Any, Literal, TypeAlias

from minigrad.engine.support.rehearsal import Protected

Role: TypeAlias = Literal["input", "mask", "dropout"]  # what a layer used a tensor for; its name is the user's


def _copy_of_grad(grad: Any) -> Any:
    return None if grad is None else grad.detach().clone()


class TensorLabels:
    """The base class of `TensorInfo`."""

    name: str | None = None
    is_parameter = False
    changed_by_hook = False
    cut_from: int | None = None  # the serial of the node that `detach()` was called on

    grad: Protected[Any] = Protected(_copy_of_grad)  # so that drawing a graph changes no `.grad`
