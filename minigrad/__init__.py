"""minigrad: a tiny reverse-mode tensor engine that draws backpropagation through time."""

import sys as _sys
import typing as _typing
from math import inf, nan, pi

from numpy import dtype, iinfo, newaxis

from minigrad import autograd, distributions, nn, optim, utils
from minigrad.api import linalg
from minigrad.cli.notebook import load_ipython_extension  # noqa: F401
from minigrad.compat import absent as _absent, accelerator, backends, cuda, moved as _moved
from minigrad.autograd import gradcheck, gradgradcheck
from minigrad.diagnose import Finding, diagnose
from minigrad.draw import Drawing, draw
from minigrad.api.creation import (
    BoolTensor, ByteTensor, DoubleTensor, FloatTensor, IntTensor, LongTensor, arange, as_tensor, empty, empty_like, eye,
    from_numpy, full, full_like, linspace, normal, ones, ones_like, rand, rand_like, randint, randn, randn_like,
    randperm, tensor, zeros, zeros_like,
)  # fmt: skip
from minigrad.api.dtypes import bool_ as bool, get_default_dtype, set_default_dtype
from minigrad.api.dtypes import device, finfo, float16, float32, float64, int32, int64, uint8
from minigrad.api.einsum import einsum
from minigrad.compat.missing import explain_missing as _explain_missing
from minigrad.api.functions import FROM_METHODS as _FROM_METHODS
from minigrad.api.functions import cat, concat, hstack, is_tensor, meshgrid, sigmoid, stack, tanh, vstack
from minigrad.api.random import Generator, initial_seed, manual_seed
from minigrad.api.settings import get_default_device, get_num_threads, set_default_device, set_num_threads
from minigrad.api.settings import set_printoptions, use_deterministic_algorithms
from minigrad.engine.scope import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from minigrad.engine.support.tools import record
from minigrad.api.tensor import Tensor, where
from minigrad.scan import last_scan, scan, scan_backend, step
from minigrad.serialization import get_rng_state, load, save, set_rng_state
from minigrad.unroll import Unrolled, unroll
from minigrad.watching import Watch, watch

__version__ = "0.1.0"

half = float16
float = float32
double = float64
int = int32
long = int64
Size = tuple  # type: ignore[type-arg]  # isinstance cannot take tuple[int, ...]
inference_mode = no_grad

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "Drawing", "Finding", "FloatTensor", "Generator", "IntTensor",
    "LongTensor", "Size", "Tensor", "Unrolled", "Watch", "accelerator", "arange", "as_tensor", "autograd", "backends",
    "bool", "cat", "concat", "cuda", "device", "diagnose", "distributions", "double", "draw", "dtype", "einsum",
    "empty", "empty_like", "enable_grad", "eye", "finfo", "float", "float16", "float32", "float64", "from_numpy",
    "full", "full_like", "get_default_device", "get_default_dtype", "get_num_threads", "get_rng_state", "gradcheck",
    "gradgradcheck", "half", "hstack", "iinfo", "inf", "inference_mode", "initial_seed", "int", "int32", "int64",
    "is_grad_enabled", "is_tensor", "last_scan", "linalg", "linspace", "load", "long", "manual_seed", "meshgrid", "nan",
    "newaxis", "nn", "no_grad", "normal", "ones", "ones_like", "optim", "pi", "rand", "rand_like", "randint", "randn",
    "randn_like", "randperm", "record", "save", "scan", "scan_backend", "set_default_device", "set_default_dtype",
    "set_grad_enabled", "set_num_threads", "set_printoptions", "set_rng_state", "sigmoid", "stack", "step", "tanh",
    "tensor", "uint8", "unroll", "use_deterministic_algorithms", "utils", "vstack", "watch", "where", "zeros",
    "zeros_like",
]  # fmt: skip

# `sum`, `matmul` and the other functions that are made from Tensor's methods.
globals().update(_FROM_METHODS)
__all__ += _FROM_METHODS
if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


# For PyTorch's programs and for old pickles.
_absent.add_layers_to(nn)
_moved.register_modules()
_explain_missing(_sys.modules[__name__], __name__)
