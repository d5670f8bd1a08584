"""PyTorch's layers that minigrad leaves out. A program may import, subclass or test for them, but not make one."""

from types import ModuleType

from minigrad.nn import Module

_NAMES = [
    "DataParallel", "LazyConv2d", "MultiheadAttention", "Transformer", "TransformerDecoder", "TransformerDecoderLayer",
    "TransformerEncoder", "TransformerEncoderLayer",
]  # fmt: skip


def add_layers_to(nn: ModuleType) -> None:
    for name in _NAMES:
        setattr(nn, name, _absent_layer(name, nn.__name__))


def _absent_layer(name: str, module_name: str) -> type:
    def refuse(self: Module, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(f"minigrad does not support nn.{name}: docs/pytorch.md lists what is supported")

    members = {"__init__": refuse, "__module__": module_name, "__doc__": f"PyTorch's {name}, which minigrad lacks."}
    return type(name, (Module,), members)
