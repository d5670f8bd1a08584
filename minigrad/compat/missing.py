"""What to say of a name that a PyTorch program uses and minigrad lacks, and of PyTorch's own tensors."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any


def missing_name(owner: str, name: str, list_names: Callable[[], Iterable[str]]) -> AttributeError:
    """The error for a name that a PyTorch program may use, and that minigrad lacks."""
    if name.startswith("_"):  # be quick: NumPy asks for two such names for each tensor in a list
        return AttributeError(f"{owner} has no attribute {name!r}")
    import difflib  # not at the top, to keep `import minigrad` quick

    public = [other for other in list_names() if not other.startswith("_")]
    close = difflib.get_close_matches(name, public, n=1, cutoff=0.8)
    nearest = f" (the nearest is {close[0]!r})" if close else ""
    fix = "If PyTorch has it, minigrad does not support it: docs/pytorch.md lists what is supported."
    return AttributeError(f"{owner} has no attribute {name!r}{nearest}. {fix}")


def explain_missing(module: ModuleType, public_name: str) -> None:
    """Make a public module, and those that it exports, say so when asked for a name that they lack."""

    def __getattr__(name: str) -> Any:
        raise missing_name(public_name, name, lambda: module.__all__)

    vars(module).setdefault("__getattr__", __getattr__)
    for name in module.__all__:
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            explain_missing(member, f"{public_name}.{name}")


def is_from_pytorch(value: object) -> bool:
    """Whether this is a real `torch.Tensor`, found without importing PyTorch."""
    return any((cls.__module__, cls.__name__) == ("torch", "Tensor") for cls in type(value).__mro__)


def refuse_pytorch(value: object) -> None:
    if is_from_pytorch(value):
        fix = "convert it with mg.tensor(x.detach().numpy()), or make `torch` mean minigrad, by `minigrad run SCRIPT`"
        raise TypeError(f"this is a tensor of the real PyTorch, not of minigrad: {fix}")
