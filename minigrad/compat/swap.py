"""Make `torch` and its submodules mean minigrad, for `minigrad run` and `%load_ext minigrad`."""

import importlib
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from minigrad.api import Tensor
from minigrad.api.einsum import einsum
from minigrad.api.functions import meshgrid
from minigrad.compat import jit, saving
from minigrad.compat.version import Version
from minigrad.nn import functional

_PYTORCH_VERSION = Version("2.13.0+minigrad")  # the one that the tests compare with; scripts branch on it
_NEED_PYTORCH = ("torchvision", "torchtext", "torchaudio")
# PyTorch defines the names of these in submodules, such as torch.nn.modules.rnn, which scripts import too.
_FLAT = ("torch.nn.", "torch.optim.", "torch.utils.data.", "torch.autograd.", "torch.distributions.", "torch.random")
# Submodules that scripts reach without importing them.
_PRESENT = (
    "amp", "distributed", "functional", "hub", "jit", "multiprocessing", "onnx", "random", "serialization",
    "nn.modules", "nn.parallel", "nn.parameter", "optim.optimizer", "utils.data.dataloader", "utils.data.dataset",
    "utils.data.sampler",
)  # fmt: skip
_SYNONYMS = {"concatenate": "cat", "divide": "div", "multiply": "mul", "subtract": "sub", "true_divide": "div"}
# Names whose meaning under `torch` differs from their meaning under `minigrad`.
_OVERRIDES: dict[str, dict[str, Any]] = {
    "torch": {"__version__": _PYTORCH_VERSION, "load": saving.load, "save": saving.save},
    # Programs often import this module by mistake for torch.nn.functional, which it holds as F.
    "torch.functional": {"F": functional, "Tensor": Tensor, "einsum": einsum, "meshgrid": meshgrid},
    "torch.jit": {name: getattr(jit, name) for name in jit.__all__},
    "torch.serialization": {
        "load": saving.load,
        "save": saving.save,
        "safe_globals": saving.safe_globals,
        "add_safe_globals": saving.add_safe_globals,
        "get_safe_globals": saving.get_safe_globals,
        "clear_safe_globals": saving.clear_safe_globals,
    },
}


def swap() -> None:
    """From now on, `import torch` gives minigrad. Names that were imported before keep their meaning."""
    for name in list(sys.modules):
        if _package_of(name) == "torch":
            del sys.modules[name]
    sys.meta_path.insert(0, _Importer())


def swap_here_and_in_workers() -> None:
    """Swap also in each process that `multiprocessing` starts without a fork, before that imports the script."""
    import multiprocessing.spawn

    swap()
    spawn = multiprocessing.spawn
    get_preparation_data = spawn.get_preparation_data
    path_to_minigrad = [os.path.abspath(folder) for folder in sys.path]

    def with_swap(name: str) -> dict[str, Any]:
        """A worker unpickles this data first of all."""
        find_minigrad = _CalledWhenUnpickled(spawn.prepare, {"sys_path": path_to_minigrad})
        calls = [find_minigrad, _CalledWhenUnpickled(swap_here_and_in_workers)]
        return {**get_preparation_data(name), "minigrad": calls}

    spawn.get_preparation_data = with_swap
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would import the script, with no swap


class _CalledWhenUnpickled:
    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        self._function = function
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


class NeedsPyTorch(ImportError):
    """A package is built on PyTorch's compiled code."""

    @classmethod
    def because_of(cls, package: str) -> "NeedsPyTorch":
        return cls(f"{package} needs the real PyTorch: run this script with python, or do without it")


class _Importer:
    """Python asks this first for every import. It answers for `torch` and the packages that need PyTorch."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = _package_of(name)
        is_inside_stand_in = isinstance(sys.modules.get(package), _Lacking)
        needs_pytorch = name in _NEED_PYTORCH and not _is_the_users_own(name)
        if package == "torch" or is_inside_stand_in or needs_pytorch:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        # Only the script itself is refused at once. A library, such as d2l, may import a package and never use it.
        if spec.name in _NEED_PYTORCH and _importing_module() == "__main__":
            raise NeedsPyTorch.because_of(spec.name)
        ours = _counterpart(spec.name)
        if ours is None:
            return _Lacking(spec.name)
        return _Alias(spec.name, ours)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_OVERRIDES.get(module.__name__, {}))


class _Alias(ModuleType):
    """One of our modules, under PyTorch's name. A script may change it without changing ours."""

    def __init__(self, name: str, ours: ModuleType) -> None:
        super().__init__(name, ours.__doc__)
        self._ours = ours
        self.__all__ = ours.__all__
        for key in ours.__all__:
            value = getattr(ours, key)
            if not isinstance(value, ModuleType):  # a submodule gets its own alias, in __getattr__
                setattr(self, key, value)

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        is_submodule = name in self.__all__ or path.removeprefix("torch.") in _PRESENT
        if is_submodule:
            return importlib.import_module(path)

        # In torch.nn.modules, a name in lower case is a file, and any other is a layer that we lack.
        if path.startswith("torch.nn.modules.") and not name.startswith("_"):
            return importlib.import_module(path) if name.islower() else _Lacking(path)

        # Older courses write `clip_grad_norm` for `clip_grad_norm_`, and PyTorch still accepts that.
        underscore_is_optional = self.__name__.startswith(("torch.nn.init", "torch.nn.utils"))
        if underscore_is_optional and f"{name}_" in self.__all__:
            name += "_"
        return getattr(self._ours, _SYNONYMS.get(name, name))


class _Lacking(ModuleType):
    """The stand-in for a name that minigrad lacks. A script can import or subclass it. A call raises an error."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Lacking(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__name__.startswith("torch.utils.tensorboard"):  # no result depends on a log
            warnings.warn("minigrad writes no TensorBoard logs", stacklevel=1)
            return self
        package = _package_of(self.__name__)
        if package in _NEED_PYTORCH:
            raise NeedsPyTorch.because_of(package)
        raise NotImplementedError(f"minigrad has no {self.__name__}: docs/pytorch.md lists what is supported")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        """Python calls this for `class Mine(stand_in)`. Making an instance of `Mine` then calls the stand-in."""
        class_name = self.__name__.rpartition(".")[2]
        base = type(class_name, (), {"__new__": self})
        return (base,)


def _package_of(module: str) -> str:
    return module.partition(".")[0]


def _counterpart(name: str) -> ModuleType | None:
    """Our public module for one of PyTorch's: minigrad.nn for torch.nn, and for torch.nn.modules.rnn too."""
    if _package_of(name) != "torch":
        return None
    inner_path = name.partition(".")[2]
    try:
        found = pkgutil.resolve_name(f"minigrad:{inner_path}")
    except AttributeError:
        found = None
    if isinstance(found, ModuleType) and hasattr(found, "__all__"):
        return found
    if name.startswith(_FLAT):
        parent = name.rpartition(".")[0]
        return _counterpart(parent)
    return None


def _is_the_users_own(package: str) -> bool:
    """Whether it lies outside site-packages, as does a user's own small `torchtext` with one data set."""
    spec = PathFinder.find_spec(package)
    return spec is not None and "-packages" not in str(spec.origin)


def _importing_module() -> str:
    """The name of the module whose `import` statement is running."""
    frame = sys._getframe(2)  # the caller of create_module
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))
