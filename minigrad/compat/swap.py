"""Make `torch` and its submodules mean minigrad, for `minigrad run` and `%load_ext minigrad`."""

import hashlib
import importlib
import pkgutil
import sys
import warnings
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from minigrad import serialization
from minigrad.compat.version import Version
from minigrad.engine.support.blocks import Block
from minigrad.serialization.unpickling import NeedsTrust

_PYTORCH_VERSION = Version("2.13.0+minigrad")  # the one that the tests compare with; scripts branch on it
_NEED_PYTORCH = ("torchvision", "torchtext", "torchaudio")
# PyTorch defines their names in submodules, such as torch.nn.modules.rnn, which scripts import too.
_FLAT = ("torch.nn.", "torch.optim.", "torch.utils.data.", "torch.autograd.", "torch.distributions.", "torch.random")
# Submodules that scripts reach without importing them.
_PRESENT = (
    "amp", "distributed", "hub", "jit", "multiprocessing", "onnx", "random", "serialization", "nn.modules",
    "nn.parallel", "nn.parameter", "optim.optimizer", "utils.data.dataloader", "utils.data.dataset",
    "utils.data.sampler",
)  # fmt: skip
_SYNONYMS = {"concatenate": "cat", "divide": "div", "multiply": "mul", "subtract": "sub", "true_divide": "div"}

_added_globals: list[Any] = []
_scoped_globals: ContextVar[tuple[Any, ...]] = ContextVar("safe_globals", default=())
_own_files: set[bytes] = set()  # by their SHA-256


class NeedsPyTorch(ImportError):
    """A package is built on PyTorch's compiled code."""


class _Lacking(ModuleType):
    """A name that can be imported and subclassed, and says what is lacking when it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Lacking(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__name__.startswith("torch.utils.tensorboard"):  # no result depends on a log
            warnings.warn("minigrad writes no TensorBoard logs", stacklevel=1)
            return self
        if (package := self.__name__.partition(".")[0]) in _NEED_PYTORCH:
            raise NeedsPyTorch(f"{package} needs the real PyTorch: run this script with python, or do without it")
        raise NotImplementedError(f"minigrad has no {self.__name__}: docs/pytorch.md lists what is supported")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (type(self.__name__.rpartition(".")[2], (), {"__new__": self}),)


class _Alias(ModuleType):
    """One of our modules, under PyTorch's name. A script may change it without changing ours."""

    def __init__(self, name: str, ours: ModuleType) -> None:
        super().__init__(name, ours.__doc__)
        self._ours, self.__all__ = ours, ours.__all__
        public = {key: getattr(ours, key) for key in ours.__all__}
        vars(self).update({key: value for key, value in public.items() if not isinstance(value, ModuleType)})

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if path.removeprefix("torch.") in _PRESENT or name in self.__all__:
            return importlib.import_module(path)
        if path.startswith("torch.nn.modules.") and not name.startswith("_"):
            return importlib.import_module(path) if name.islower() else _Lacking(path)
        if self.__name__.startswith(("torch.nn.init", "torch.nn.utils")) and f"{name}_" in self.__all__:
            name += "_"  # older courses leave it off, and PyTorch still accepts that
        return getattr(self._ours, _SYNONYMS.get(name, name))


class _Importer:
    """Stands first in `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        is_stood_in = isinstance(sys.modules.get(package), _Lacking)
        if package == "torch" or is_stood_in or (name in _NEED_PYTORCH and not _is_the_users_own(name)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        name, ours = spec.name, None
        if name in _NEED_PYTORCH and _importer() == "__main__":  # a library, such as d2l, may never use it
            _Lacking(name)()
        while ours is None and name.partition(".")[0] == "torch":
            ours = _counterpart(name)
            name = name.rpartition(".")[0] if name.startswith(_FLAT) else ""
        return _Lacking(spec.name) if ours is None else _Alias(spec.name, ours)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "torch":
            vars(module).update(__version__=_PYTORCH_VERSION, load=_load, save=_save)
        elif module.__name__ == "torch.serialization":
            vars(module).update(
                load=_load,
                save=_save,
                safe_globals=_safe_globals,
                add_safe_globals=_added_globals.extend,
                get_safe_globals=lambda: [*_added_globals, *_scoped_globals.get()],
                clear_safe_globals=_added_globals.clear,
            )


def _counterpart(name: str) -> ModuleType | None:
    try:
        found = pkgutil.resolve_name(f"minigrad:{name.removeprefix('torch').lstrip('.')}")
    except AttributeError:
        return None
    return found if isinstance(found, ModuleType) and hasattr(found, "__all__") else None


def _is_the_users_own(package: str) -> bool:
    """Such as a stand-in for its data sets."""
    spec = PathFinder.find_spec(package)
    return spec is not None and "-packages" not in str(spec.origin)


def _importer() -> str:
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _save(obj: Any, f: Any, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True) -> None:
    """PyTorch's format, unless the name says otherwise."""
    is_safetensors = serialization.name_of(f).lower().endswith(".safetensors")
    data = serialization.write(obj, f, for_pytorch=not is_safetensors)
    _own_files.add(hashlib.sha256(data).digest())


def _load(f: Any, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None) -> Any:
    """A script trusts a file by `weights_only=False`. With safe globals, it also trusts what it saved itself."""
    data = serialization.read(f, map_location)
    allowed = dict(map(_by_name, [*_added_globals, *_scoped_globals.get()]))
    is_own_file = bool(allowed) and hashlib.sha256(data).digest() in _own_files
    try:
        return serialization.decode(data, serialization.name_of(f), weights_only is False or is_own_file, allowed)
    except NeedsTrust as error:
        raise ValueError(str(error).replace("trusted=True", "weights_only=False")) from None


def _by_name(safe_global: Any) -> tuple[str, Any]:
    """PyTorch takes a class or a function, or a pair of one and its name in the file."""
    if isinstance(safe_global, tuple):
        value, name = safe_global
        return name, value
    name = getattr(safe_global, "__qualname__", "")  # a name that minigrad lacks has none
    return f"{safe_global.__module__}.{name}", safe_global


def _safe_globals(safe_globals: list[Any]) -> Block:
    return Block(_scoped_globals, lambda outer: (*outer, *safe_globals))


def swap() -> None:
    """From now on, `import torch` gives minigrad. Names that were imported before keep their meaning."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "torch"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Importer())
