"""Feed-forward layers: those with no recurrent state."""

import math
from collections.abc import Iterable
from typing import Any, Self

from minigrad.api import Device, Tensor, ones, require_tensor, shape_of, zeros
from minigrad.engine import no_grad, shape_error
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module, Parameter, UninitializedParameter
from minigrad.nn.settings import REQUIRED, Configured, Wrapper


class Linear(Module):
    """y = x Wᵀ + b, from (..., in_features) to (..., out_features). W and b start uniform in ±1/√in_features."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Device = None, dtype: Any = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(zeros(out_features, in_features, device=device, dtype=dtype))
        self.bias: Parameter | None
        self.register_parameter("bias", Parameter(zeros(out_features, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw W and b anew, uniform in ±1/√in_features."""
        reset_uniformly([self.weight, self.bias], self.weight.size(-1))

    def forward(self, input: Tensor) -> Tensor:
        """x Wᵀ + b, from (..., in_features) to (..., out_features)."""
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        """The sizes, and whether there is a bias, for `repr`."""
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class LazyLinear(Linear):
    """A `Linear` that takes in_features from its first input. An optimizer made before that still trains it."""

    def __init__(self, out_features: int, bias: bool = True, device: Device = None, dtype: Any = None) -> None:
        self.in_features = 0
        self.out_features = out_features
        self.weight = UninitializedParameter(zeros(out_features, 0, device=device, dtype=dtype))
        self.register_parameter("bias", UninitializedParameter(zeros(0, dtype=dtype)) if bias else None)

    def has_uninitialized_params(self) -> bool:
        """Whether W or b still has no size."""
        return any(isinstance(parameter, UninitializedParameter) for parameter in (self.weight, self.bias))

    def reset_parameters(self) -> None:
        """Draw W and b anew, once they have their sizes."""
        if self.in_features and not self.has_uninitialized_params():
            Linear.reset_parameters(self)

    def __call__(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._size_for(input)  # first, so that every call is a Linear's
        return Module.__call__(self, input, *args, **kwargs)

    def forward(self, input: Tensor) -> Tensor:
        """Make W as wide as the input, and then compute x Wᵀ + b."""
        self._size_for(input)
        return Linear.forward(self, input)

    def _size_for(self, input: Tensor) -> None:
        """Draw the parameters that have no value yet. One that was assigned or loaded is kept."""
        if self.in_features:
            return
        unset = [p for p in (self.weight, self.bias) if isinstance(p, UninitializedParameter)]
        is_all_unset = len(unset) == (1 if self.bias is None else 2)
        sized = input if isinstance(self.weight, UninitializedParameter) else self.weight
        self.in_features = require_tensor(sized).size(-1)
        for parameter in unset:
            shape = (self.out_features, self.in_features) if parameter is self.weight else (self.out_features,)
            parameter.data = zeros(shape, dtype=parameter.dtype)
        if is_all_unset:
            self.reset_parameters()
        else:
            reset_uniformly(unset, self.in_features)
        if type(self) is LazyLinear:
            self.__class__ = Linear  # type: ignore[assignment]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Release be6ff30 saved a layer that had no size with plain parameters: an empty weight, and a bias of zeros.
        if type(self.weight) is Parameter and not self.weight.numel():
            self.weight.__class__ = UninitializedParameter
            if type(self.bias) is Parameter and not self.bias.any():
                self.bias.data = self.bias.new_zeros(0)
                self.bias.__class__ = UninitializedParameter


def reset_uniformly(parameters: Iterable[Parameter | None], size: int) -> None:
    """PyTorch's initialization of linear and recurrent layers: uniform in ±1/√size."""
    bound = 1 / math.sqrt(size) if size else 0
    for parameter in parameters:
        if parameter is not None:
            init.uniform_(parameter, -bound, bound)


def _reset_to_identity(scale: Parameter | None, shift: Parameter | None) -> None:
    if scale is not None:
        init.ones_(scale)
    if shift is not None:
        init.zeros_(shift)


class Embedding(
    Configured, Module, num_embeddings=REQUIRED, embedding_dim=REQUIRED, padding_idx=None, max_norm=None, norm_type=2.0,
    scale_grad_by_freq=False, sparse=False, device=None, dtype=None,
):  # fmt: skip
    """A table of vectors, from indices (...) to (..., embedding_dim). The row `padding_idx` starts at 0 and stays."""

    max_norm = None
    norm_type = 2.0
    scale_grad_by_freq = False
    sparse = False

    def _configure(self, settings: dict[str, Any]) -> None:
        if settings["max_norm"] is not None or settings["scale_grad_by_freq"] or settings["sparse"]:
            raise NotImplementedError("Embedding does not support max_norm, scale_grad_by_freq or sparse: leave it out")
        self.num_embeddings, self.embedding_dim = shape = settings["num_embeddings"], settings["embedding_dim"]
        self.weight = Parameter(zeros(*shape, device=settings["device"], dtype=settings["dtype"]))
        padding_idx = settings["padding_idx"]
        if padding_idx is not None and not -self.num_embeddings <= padding_idx < self.num_embeddings:
            raise IndexError(f"padding_idx is {padding_idx}, but the table has {self.num_embeddings} rows")
        self.padding_idx = None if padding_idx is None else padding_idx % self.num_embeddings
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table anew from the standard normal distribution, with zeros in the row `padding_idx`."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None) -> Self:
        """An embedding with the given (num_embeddings, embedding_dim) table, trained only if `freeze=False`."""
        table = cls(embeddings.shape[0], embeddings.shape[1], padding_idx)
        table.weight = Parameter(embeddings, requires_grad=not freeze)
        return table

    def forward(self, input: Tensor) -> Tensor:
        """Look up each index's vector: from integers (...) to (..., embedding_dim)."""
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        """The table's shape and its padding row, for `repr`."""
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class LayerNorm(
    Configured, Module, normalized_shape=REQUIRED, eps=1e-5, elementwise_affine=True, bias=True, device=None, dtype=None
):
    """Bring the last axes to mean 0 and variance 1, then scale and shift them."""

    def _configure(self, settings: dict[str, Any]) -> None:
        self.normalized_shape, self.eps = shape_of([settings["normalized_shape"]]), settings["eps"]
        scale = ones(self.normalized_shape, device=settings["device"], dtype=settings["dtype"])
        has_bias = settings["elementwise_affine"] and settings["bias"]
        self.register_parameter("weight", Parameter(scale) if settings["elementwise_affine"] else None)
        self.register_parameter("bias", Parameter(scale * 0) if has_bias else None)
        self.reset_parameters()

    @property
    def elementwise_affine(self) -> bool:
        """Whether the layer has a weight."""
        return self.weight is not None

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        _reset_to_identity(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        """(x − mean) / √(variance + eps) · weight + bias, over the axes of `normalized_shape`."""
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        """The normalized shape and eps, for `repr`."""
        return f"{self.normalized_shape}, eps={self.eps}"


class BatchNorm1d(
    Configured, Module, num_features=REQUIRED, eps=1e-5, momentum=0.1, affine=True, track_running_stats=True,
    device=None, dtype=None,
):  # fmt: skip
    """Bring each feature of (N, C) or (N, C, L) to mean 0 and variance 1 over the batch, then scale and shift it."""

    def _configure(self, settings: dict[str, Any]) -> None:
        one = ones(settings["num_features"], device=settings.pop("device"), dtype=settings.pop("dtype"))
        vars(self).update(settings)
        self.register_parameter("weight", Parameter(one.clone()) if self.affine else None)
        self.register_parameter("bias", Parameter(one * 0) if self.affine else None)
        statistics = {"running_mean": one * 0, "running_var": one, "num_batches_tracked": zeros(()).long()}
        for name, start in statistics.items():
            self.register_buffer(name, start if self.track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0, and forget the batches seen so far."""
        self.reset_running_stats()
        _reset_to_identity(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        """Normalize by the batch's statistics while training, and by their running means after `eval()`."""
        if require_tensor(input).ndim not in (2, 3) or input.shape[1] != self.num_features:
            raise shape_error("BatchNorm1d", f"expected (N, C = {self.num_features}[, L]), not shape {input.shape}")
        x, mean, var = input.transpose(1, -1), self.running_mean, self.running_var
        if self.training or mean is None:
            if len(rows := x.flatten(0, -2)) < 2:
                raise ValueError("BatchNorm1d needs more than 1 value of each feature to train: call eval() first")
            if mean is not None and self.track_running_stats:
                self._track(rows)
            mean, var = rows.mean(0), rows.var(0, unbiased=False)
        y: Tensor = (x - mean) / (var + self.eps).sqrt()
        return (y if self.weight is None else y * self.weight + require_tensor(self.bias)).transpose(1, -1)

    @no_grad()
    def _track(self, rows: Tensor) -> None:
        count = self.num_batches_tracked.add_(1)
        momentum = 1 / count.item() if self.momentum is None else self.momentum
        self.running_mean.add_(momentum * (rows.mean(0) - self.running_mean))
        self.running_var.add_(momentum * (rows.var(0) - self.running_var))


class Dropout(Wrapper, of=F.dropout):
    """`F.dropout` while training, and nothing after `eval()`."""

    inplace = False

    def _configure(self, settings: dict[str, Any]) -> None:
        F.dropout(zeros(0), settings["p"], training=False)  # checks p
        vars(self).update(settings)


class Identity(Wrapper, of=lambda input: input):
    """The input, unchanged."""


class Flatten(Wrapper, of=lambda input, start_dim=1, end_dim=-1: input.flatten(start_dim, end_dim)):
    """Merge the axes from `start_dim` to `end_dim`: by default, all but the batch's."""


class Tanh(Wrapper, of=F.tanh):
    """`F.tanh` as a module."""


class Sigmoid(Wrapper, of=F.sigmoid):
    """`F.sigmoid` as a module."""


class LogSigmoid(Wrapper, of=F.logsigmoid):
    """`F.logsigmoid` as a module."""


class ReLU(Wrapper, of=F.relu):
    """`F.relu` as a module."""


class LeakyReLU(Wrapper, of=F.leaky_relu):
    """`F.leaky_relu` as a module."""


class ELU(Wrapper, of=F.elu):
    """`F.elu` as a module."""


class GELU(Wrapper, of=F.gelu):
    """`F.gelu` as a module."""


class SiLU(Wrapper, of=F.silu):
    """`F.silu` as a module."""


class Softplus(Wrapper, of=F.softplus):
    """`F.softplus` as a module."""


class Softmax(Wrapper, of=F.softmax):
    """`F.softmax` as a module."""


class LogSoftmax(Wrapper, of=F.log_softmax):
    """`F.log_softmax` as a module."""
