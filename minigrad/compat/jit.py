"""Enough of `torch.jit` for a scripted model to run as plain Python. Nothing is compiled, so no result changes."""

from typing import Any, Final, TypeVar

from minigrad.nn import Module

__all__ = ["Final", "ScriptModule", "annotate", "export", "ignore", "is_scripting", "script", "script_method", "unused"]

_T = TypeVar("_T")


class ScriptModule(Module):
    """An ordinary module."""


def script(obj: _T) -> _T:
    """Return the function, class or module itself."""
    return obj


script_method = script
export = script
unused = script


def ignore(drop: Any = False) -> Any:
    """A decorator that changes nothing, as `@ignore` or as `@ignore(drop=True)`."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: _T) -> _T:
    """Return the value. The type is a hint for PyTorch's compiler."""
    return the_value


def is_scripting() -> bool:
    """Always False."""
    return False
