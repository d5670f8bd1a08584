"""PyTorch's names, as compositions of the engine's ops. The folder is internal; `minigrad` exports its public names."""

from minigrad.api.creation import ones, randint, randn, randperm, zeros
from minigrad.api.dtypes import Device, DType, common_dtype
from minigrad.api.functions import cat, concat, sigmoid, stack, tanh
from minigrad.api.indexing import Dims, axes_of, check_positions, shape_of
from minigrad.api.random import Generator, draw, generator
from minigrad.api.operands import floating, leaf, promoted, require_same_dtype, require_tensor, to_tensor, where
from minigrad.api.tensor import Tensor
