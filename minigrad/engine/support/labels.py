"""What tools and pictures need to know of a tensor. No gradient depends on it."""

from functools import cached_property
from typing import Any, Literal, TypeAlias

from minigrad.engine.support.calls import current_call
from minigrad.engine.support.rehearsal import Protected
from minigrad.engine.support.training import Training, now

Role: TypeAlias = Literal["input", "mask", "dropout"]  # what a layer used a tensor for; its name is the user's


def _copy_of_grad(grad: Any) -> Any:
    return None if grad is None else grad.detach().clone()


class TensorLabels:
    """The base class of `TensorInfo`."""

    name: str | None = None
    _is_parameter = False
    changed_by_hook = False
    cut_from: int | None = None  # the serial of the node that `detach()` was called on

    grad: Protected[Any] = Protected(_copy_of_grad)  # so that drawing a graph changes no `.grad`

    @cached_property
    def training(self) -> Training:
        return Training()

    @property
    def is_parameter(self) -> bool:
        return self._is_parameter

    @is_parameter.setter
    def is_parameter(self, is_parameter: bool) -> None:
        """It is set once, when the tensor is made."""
        self._is_parameter = is_parameter
        if is_parameter:
            self.training.made_by = current_call()
            self.training.made_at = now()
