"""Feed-forward layers: those with no recurrent state."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

from minigrad.api import Device, Tensor, ones, require_tensor, shape_of, zeros
from minigrad.engine import no_grad, shape_error
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module, Parameter, UninitializedParameter, describe_settings


class Linear(Module):
    """y = x Wᵀ + b, from (..., in_features) to (..., out_features). W and b start uniform in ±1/√in_features."""

    bias: Parameter | None

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Device = None, dtype: Any = None
    ) -> None:
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(zeros(out_features, in_features, device=device, dtype=dtype))
        if bias:
            self.bias = Parameter(zeros(out_features, dtype=dtype))
        else:
            self.register_parameter("bias", None)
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
        if bias:
            self.bias = UninitializedParameter(zeros(0, dtype=dtype))
        else:
            self.register_parameter("bias", None)

    def has_uninitialized_params(self) -> bool:
        """Whether W or b still has no size."""
        return any(isinstance(parameter, UninitializedParameter) for parameter in (self.weight, self.bias))

    def reset_parameters(self) -> None:
        """Draw W and b anew, once they have their sizes."""
        if self.in_features and not self.has_uninitialized_params():
            Linear.reset_parameters(self)

    def __call__(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._size_for(input)  # before the call starts, so that pictures name even the first call Linear
        return Module.__call__(self, input, *args, **kwargs)

    def forward(self, input: Tensor) -> Tensor:
        """Make W as wide as the input, and then compute x Wᵀ + b."""
        self._size_for(input)
        return Linear.forward(self, input)

    def _size_for(self, input: Tensor) -> None:
        """Draw the parameters that have no value yet. One that was assigned or loaded is kept."""
        if self.in_features:
            return
        unset = []
        if isinstance(self.weight, UninitializedParameter):
            self.in_features = require_tensor(input).size(-1)
            unset.append(self.weight)
            self.weight.data = zeros(self.out_features, self.in_features, dtype=self.weight.dtype)
        else:
            self.in_features = require_tensor(self.weight).size(-1)
        if isinstance(self.bias, UninitializedParameter):
            unset.append(self.bias)
            self.bias.data = zeros(self.out_features, dtype=self.bias.dtype)

        parameter_count = 1 if self.bias is None else 2
        if len(unset) == parameter_count:
            self.reset_parameters()  # a subclass may override it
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


class Embedding(Module):
    """A table of vectors, from indices (...) to (..., embedding_dim). The row `padding_idx` is 0, and untrained."""

    max_norm = None
    norm_type = 2.0
    scale_grad_by_freq = False
    sparse = False

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        if max_norm is not None or scale_grad_by_freq or sparse:
            raise NotImplementedError("Embedding does not support max_norm, scale_grad_by_freq or sparse: leave it out")
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise IndexError(f"padding_idx is {padding_idx}, but the table has {num_embeddings} rows")
            padding_idx = padding_idx % num_embeddings
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        self.weight = Parameter(zeros(num_embeddings, embedding_dim, device=device, dtype=dtype))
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
        table.weight._own_info().training.is_pretrained = True
        return table

    def forward(self, input: Tensor) -> Tensor:
        """Look up each index's vector: from integers (...) to (..., embedding_dim)."""
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        """The table's shape and its padding row, for `repr`."""
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class LayerNorm(Module):
    """Bring the last axes to mean 0 and variance 1, then scale and shift them."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = shape_of([normalized_shape])
        self.eps = eps
        scale = ones(self.normalized_shape, device=device, dtype=dtype)
        shift = zeros(self.normalized_shape, dtype=dtype)
        has_bias = elementwise_affine and bias
        self.register_parameter("weight", Parameter(scale) if elementwise_affine else None)
        self.register_parameter("bias", Parameter(shift) if has_bias else None)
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


class _BatchNorm(Module):
    _input_axes: tuple[int, ...]  # how many the input may have
    _layout: str  # of the axes after the features
    weight: Parameter | None
    bias: Parameter | None
    # These three are None without `track_running_stats`.
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: Any = None,
    ) -> None:
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        scale = ones(num_features, device=device, dtype=dtype)
        shift = zeros(num_features, dtype=dtype)
        self.register_parameter("weight", Parameter(scale) if affine else None)
        self.register_parameter("bias", Parameter(shift) if affine else None)
        statistics = {
            "running_mean": zeros(num_features, dtype=dtype),
            "running_var": ones(num_features, dtype=dtype),
            "num_batches_tracked": zeros(()).long(),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)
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
        if require_tensor(input).ndim not in self._input_axes or input.shape[1] != self.num_features:
            expected = f"(N, C = {self.num_features}{self._layout})"
            raise shape_error(type(self).__name__, f"expected {expected}, not shape {input.shape}")
        x = input.transpose(1, -1)  # features last
        mean, variance = self._statistics(x)
        y: Tensor = (x - mean) / (variance + self.eps).sqrt()
        if self.weight is not None:
            y = y * self.weight + require_tensor(self.bias)
        return y.transpose(1, -1)

    def _statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance to normalize x by."""
        has_running_stats = self.running_mean is not None
        if has_running_stats and not self.training:
            return self.running_mean, self.running_var
        rows = x.flatten(0, -2)
        if len(rows) < 2:
            raise ValueError(
                f"{type(self).__name__} needs more than 1 value of each feature to train: call eval() first"
            )
        if has_running_stats and self.track_running_stats:
            self._track(rows)
        return rows.mean(0), rows.var(0, unbiased=False)

    @no_grad()
    def _track(self, rows: Tensor) -> None:
        count = self.num_batches_tracked.add_(1)
        momentum = 1 / count.item() if self.momentum is None else self.momentum
        self.running_mean.add_(momentum * (rows.mean(0) - self.running_mean))
        self.running_var.add_(momentum * (rows.var(0) - self.running_var))


class BatchNorm1d(_BatchNorm):
    """Bring each feature of (N, C) or (N, C, L) to mean 0 and variance 1 over the batch, then scale and shift it."""

    _input_axes = (2, 3)
    _layout = "[, L]"


class BatchNorm2d(_BatchNorm):
    """Bring each channel of (N, C, H, W) to mean 0 and variance 1 over the batch, then scale and shift it."""

    _input_axes = (4,)
    _layout = ", H, W"


class Dropout(Module):
    """`F.dropout` while training, and nothing after `eval()`."""

    inplace = False  # a pickle of release dfbdf0f lacks it

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        F.dropout(zeros(0), p, training=False)  # raises if p is no probability
        self.p = p
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """While training, zero each element with probability p, and scale the rest by 1 / (1 − p)."""
        return F.dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        """The probability, for `repr`."""
        return describe_settings(p=self.p, inplace=self.inplace)


class Dropout1d(Dropout):
    """`F.dropout1d` while training, and nothing after `eval()`."""

    def forward(self, input: Tensor) -> Tensor:
        """While training, zero each channel of a sequence with probability p, and scale the rest by 1 / (1 − p)."""
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`F.dropout2d` while training, and nothing after `eval()`."""

    def forward(self, input: Tensor) -> Tensor:
        """While training, zero each channel with probability p, and scale the rest by 1 / (1 − p)."""
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Identity(Module):
    """The input, unchanged."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """It ignores its arguments, so that it can replace any other layer."""

    def forward(self, input: Tensor) -> Tensor:
        """Return the input itself."""
        return input


class Flatten(Module):
    """Merge the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        """`input.flatten(start_dim, end_dim)`."""
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        """The first and the last merged axis, for `repr`."""
        return describe_settings(start_dim=self.start_dim, end_dim=self.end_dim)


# Activations


class Tanh(Module):
    """`F.tanh` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """tanh(x), for each element."""
        return F.tanh(input)


class Sigmoid(Module):
    """`F.sigmoid` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """σ(x) = 1 / (1 + e⁻ˣ), for each element."""
        return F.sigmoid(input)


class LogSigmoid(Module):
    """`F.logsigmoid` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        """log σ(x), for each element."""
        return F.logsigmoid(input)


class ReLU(Module):
    """`F.relu` as a module."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """max(x, 0), for each element."""
        return F.relu(input, self.inplace)

    def extra_repr(self) -> str:
        """The settings of ReLU, for `repr`."""
        return describe_settings(inplace=self.inplace)


class LeakyReLU(Module):
    """`F.leaky_relu` as a module."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Multiply each negative element by `negative_slope`."""
        return F.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        """The settings of LeakyReLU, for `repr`."""
        return describe_settings(negative_slope=self.negative_slope, inplace=self.inplace)


class ELU(Module):
    """`F.elu` as a module."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """Replace each negative element x by `alpha` · (eˣ − 1)."""
        return F.elu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        """The settings of ELU, for `repr`."""
        return describe_settings(alpha=self.alpha, inplace=self.inplace)


class GELU(Module):
    """`F.gelu` as a module."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        """x · Φ(x), for each element."""
        return F.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        """The settings of GELU, for `repr`."""
        return describe_settings(approximate=self.approximate)


class SiLU(Module):
    """`F.silu` as a module."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """x · σ(x), for each element."""
        return F.silu(input, self.inplace)

    def extra_repr(self) -> str:
        """The settings of SiLU, for `repr`."""
        return describe_settings(inplace=self.inplace)


class SELU(Module):
    """`F.selu` as a module."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """1.0507 · elu(x, 1.6733), for each element."""
        return F.selu(input, self.inplace)

    def extra_repr(self) -> str:
        """The settings of SELU, for `repr`."""
        return describe_settings(inplace=self.inplace)


class Mish(Module):
    """`F.mish` as a module."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        """x · tanh(softplus(x)), for each element."""
        return F.mish(input, self.inplace)

    def extra_repr(self) -> str:
        """The settings of Mish, for `repr`."""
        return describe_settings(inplace=self.inplace)


class PReLU(Module):
    """`F.prelu` as a module: a leaky ReLU that learns its slope."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Device = None, dtype: Any = None) -> None:
        self.num_parameters = num_parameters
        self.weight = Parameter(init * ones(num_parameters, device=device, dtype=dtype))

    def forward(self, input: Tensor) -> Tensor:
        """Multiply each negative element by its channel's slope."""
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        """The number of slopes, for `repr`."""
        return f"num_parameters={self.num_parameters}"


class GLU(Module):
    """`F.glu` as a module."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Gate the first half of the input along `dim` by the second half."""
        return F.glu(input, self.dim)

    def extra_repr(self) -> str:
        """The settings of GLU, for `repr`."""
        return f"dim={self.dim}"


class Softplus(Module):
    """`F.softplus` as a module."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta = beta
        self.threshold = threshold

    def forward(self, input: Tensor) -> Tensor:
        """log(1 + exp(βx)) / β, for each element."""
        return F.softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        """The settings of Softplus, for `repr`."""
        return describe_settings(beta=self.beta, threshold=self.threshold)


class Softmax(Module):
    """`F.softmax` as a module."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Turn scores into probabilities, which add up to 1 along `dim`."""
        return F.softmax(input, self.dim)

    def extra_repr(self) -> str:
        """The settings of Softmax, for `repr`."""
        return describe_settings(dim=self.dim)


class LogSoftmax(Module):
    """`F.log_softmax` as a module."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        """Turn scores into log-probabilities along `dim`."""
        return F.log_softmax(input, self.dim)

    def extra_repr(self) -> str:
        """The settings of LogSoftmax, for `repr`."""
        return describe_settings(dim=self.dim)
