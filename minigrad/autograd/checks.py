"""Check gradients against central differences, (f(x + ε) − f(x − ε)) / 2ε, in float64."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from minigrad.api import Tensor, generator, leaf
from minigrad.autograd.blame import Call as Call
from minigrad.autograd.blame import Precision, blame
from minigrad.autograd.functional import jacobians_of
from minigrad.autograd.gradients import grad
from minigrad.engine import Array, Shape, scoped

Fn = Callable[..., Any]
Result = TypeVar("Result")

# The Jacobians of a check are held in memory: 80 MB each at this many entries.
_MAX_ENTRIES = 10_000_000


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


def gradcheck(
    func: Fn, inputs: Any, *, eps: float = 1e-6, atol: float = 1e-5, rtol: float = 1e-3, raise_exception: bool = True
) -> bool:
    """Compare every entry of the Jacobian of `func(*inputs)` with a finite difference. Returns True, or raises.

    `inputs` is a tensor or a tuple; those that require grad are checked. A module or its `parameters()` in the tuple
    are checked too, and are not passed: `func` uses them itself. All arithmetic is in float64, random numbers are
    the same in each call, and everything is left as it was.

    >>> cell, x = nn.GRUCell(2, 3), mg.randn(1, 2, requires_grad=True)
    >>> mg.gradcheck(cell, (x, cell.parameters()))
    True
    """
    precision = Precision(eps, atol, rtol)

    def check(call: Call, checked: dict[str, Tensor]) -> bool:
        return _judge(call, checked, precision, raise_exception, "gradient")

    return _in_float64(func, inputs, check)


def gradgradcheck(
    func: Fn,
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` for second derivatives: check the gradient of `func`'s gradient."""
    precision = Precision(eps, atol, rtol)

    def check(call: Call, checked: dict[str, Tensor]) -> bool:
        gradient, with_seeds = _gradient_of(call, checked, grad_outputs)
        return _judge(gradient, with_seeds, precision, raise_exception, "second derivative")

    return _in_float64(func, inputs, check)


def _in_float64(func: Fn, inputs: Any, check: Callable[[Call, dict[str, Tensor]], Result]) -> Result:
    """Swap a float64 copy into each checked tensor, so that functions that close over it see the copy too."""
    arguments, checked = _sort_inputs(func, inputs)
    random_state = generator().bit_generator.state

    def call() -> list[Tensor]:
        generator().bit_generator.state = random_state
        return [y for y in _flattened(func(*arguments)) if y.is_floating_point()]

    with ExitStack() as undo, scoped(float64=True, grad_enabled=True):
        undo.callback(setattr, generator().bit_generator, "state", random_state)
        for tensor in checked.values():
            other = leaf(tensor._read().astype(np.float64, order="C"), requires_grad=True)
            tensor._swap(other)
            undo.callback(tensor._swap, other)
        return check(call, checked)


def _sort_inputs(func: Fn, inputs: Any) -> tuple[list[Any], dict[str, Tensor]]:
    """The arguments to call `func` with, and the tensors to check, by their labels."""
    if not isinstance(inputs, tuple | list):
        inputs = (inputs,)
    arguments = []
    tensors: list[Tensor] = []
    for item in inputs:
        is_module = not isinstance(item, Tensor) and hasattr(item, "parameters")
        if isinstance(item, Iterator):
            tensors += item
        elif is_module:
            tensors += item.parameters()
        else:
            arguments.append(item)
            tensors += _flattened(item)

    # `(x, *module.parameters())` lists the parameters among the arguments, even if `func` does not take them.
    while arguments and _is_spare(arguments[-1], len(arguments), func):
        arguments.pop()
    return arguments, _labelled(tensors)


def _labelled(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Each distinct tensor that requires grad, under the label that an error gives it."""
    checked = {}
    for position, x in enumerate(dict.fromkeys(tensors)):
        if x.requires_grad:
            name = f" ({x.name})" if x.name else ""
            checked[f"input {position}{name}"] = x
    if not checked:
        raise ValueError("gradcheck has nothing to check: give at least one input requires_grad=True")
    return checked


def _is_spare(argument: Any, count: int, func: Fn) -> bool:
    """Whether the last of `count` arguments is a Parameter that `func` does not require."""
    if not isinstance(argument, Tensor) or not argument._own_info().is_parameter:
        return False
    signature = inspect.signature(getattr(func, "forward", func))
    required = 0
    for place in signature.parameters.values():
        if place.kind is place.VAR_POSITIONAL:
            return False
        is_positional = place.kind in (place.POSITIONAL_ONLY, place.POSITIONAL_OR_KEYWORD)
        if is_positional and place.default is place.empty:
            required += 1
    return count > required


def _flattened(value: Any) -> list[Tensor]:
    """The tensors in nested tuples and lists."""
    if isinstance(value, Tensor):
        return [value]
    tensors = []
    if isinstance(value, tuple | list):
        for item in value:
            tensors += _flattened(item)
    return tensors


def _gradient_of(call: Call, checked: dict[str, Tensor], given: Any) -> tuple[Call, dict[str, Tensor]]:
    """A call that computes the gradient of `call`, and the tensors to check it for: the inputs and the seeds."""
    if given is None:
        random = np.random.default_rng(0)
        arrays = [random.normal(size=y.shape) for y in call()]
    else:
        arrays = [tensor._read() for tensor in _flattened(given)]
    seeds = [leaf(np.array(array, np.float64), requires_grad=True) for array in arrays]
    inputs = list(checked.values())

    def gradient() -> list[Tensor]:
        outputs = []
        their_seeds = []
        for y, seed in zip(call(), seeds, strict=True):
            if y.requires_grad:
                outputs.append(y)
                their_seeds.append(seed)
        return list(grad(outputs, inputs, their_seeds, create_graph=True, materialize_grads=True))

    with_seeds = dict(checked)
    for position, seed in enumerate(seeds):
        with_seeds[f"grad_output {position}"] = seed
    return gradient, with_seeds


def _compare(call: Call, checked: dict[str, Tensor], eps: float) -> Iterator[tuple[Array, Array]]:
    """Each input's Jacobian, by `backward` and by finite differences.

    A Jacobian has a row for each element of all the outputs, and a column for each element of the input.
    """
    outputs = call()
    inputs = list(checked.values())
    if not outputs:
        raise ValueError("gradcheck needs a function that returns at least one floating tensor")
    rows = sum(y.numel() for y in outputs)
    columns = sum(x.numel() for x in inputs)
    if rows * columns > _MAX_ENTRIES:
        problem = f"gradcheck would compare {rows:,} by {columns:,} derivatives, and its limit is {_MAX_ENTRIES:,}"
        raise ValueError(f"{problem}: check a smaller model, or reduce the output to a loss")

    by_output = [jacobians_of(y, inputs, create_graph=False) for y in outputs]
    for position, x in enumerate(inputs):
        blocks = [jacobians[position] for jacobians in by_output]
        analytic = _as_vector(blocks).reshape(rows, x.numel())
        slopes = [_slope(call, x, column, eps, -eps) for column in range(x.numel())]
        numeric = np.reshape(slopes, (x.numel(), rows)).T
        yield analytic, numeric


def _as_vector(tensors: Sequence[Tensor]) -> Array:
    return np.concatenate([tensor._read().ravel() for tensor in tensors])


def _slope(call: Call, x: Tensor, element: int, ahead: float, behind: float) -> Array:
    """The slope of every output as one element of x moves from `behind` to `ahead`, relative to its value."""
    original = x._freeze()
    scale = max(1.0, abs(original.flat[element]))  # rounding would lose a small step from a large element
    values = []
    for step in (ahead, behind):
        moved = original.copy()
        moved.flat[element] += step * scale
        x._replace(moved)
        values.append(_as_vector(call()))
    x._replace(original)

    distance = (ahead - behind) * scale
    with np.errstate(all="ignore"):
        slope: Array = (values[0] - values[1]) / distance
    return slope


def _judge(call: Call, checked: dict[str, Tensor], precision: Precision, raise_exception: bool, what: str) -> bool:
    """True if every Jacobian agrees with finite differences. Otherwise False, or an error that explains one entry."""
    jacobians = _compare(call, checked, precision.eps)
    for label, (analytic, numeric) in zip(checked, jacobians, strict=True):
        agrees = np.isclose(analytic, numeric, precision.rtol, precision.atol) & np.isfinite(numeric)
        if agrees.all():
            continue
        if not raise_exception:
            return False

        x = checked[label]
        row, column = _worst_entry(agrees, analytic, numeric)
        output = _output_labels(call())[row]
        index = _index_in(x.shape, column)
        values = f"backward gives {analytic[row, column]:.6g}, finite differences {numeric[row, column]:.6g}"
        if np.isfinite(numeric[row, column]):
            cause = _kink(call, x, row, column, precision) or blame(call, precision)
        else:
            cause = "The function is not finite near this point: choose other inputs."
        raise GradcheckError(f"wrong {what} of {output} for {label} at index {index}: {values}. {cause}")
    return True


def _worst_entry(agrees: Array, analytic: Array, numeric: Array) -> Shape:
    """The entry to report. A singularity spoils other entries too, so prefer one where neither value is finite."""
    severity = np.zeros(agrees.shape, int)
    severity[~agrees] += 1
    severity[~np.isfinite(analytic)] += 1
    severity[~np.isfinite(numeric)] += 2
    return _index_in(severity.shape, int(severity.argmax()))


def _index_in(shape: Shape, flat_index: int) -> Shape:
    return tuple(map(int, np.unravel_index(flat_index, shape)))


def _output_labels(outputs: Sequence[Tensor]) -> list[str]:
    """A label for each row of a Jacobian, such as "output 0[1, 2]"."""
    labels = []
    for position, y in enumerate(outputs):
        for index in np.ndindex(y.shape):
            subscript = str(list(index)) if index else ""
            labels.append(f"output {position}{subscript}")
    return labels


def _kink(call: Call, x: Tensor, row: int, column: int, precision: Precision) -> str | None:
    """An explanation, if the slopes on the two sides of this point differ."""
    right = _slope(call, x, column, precision.eps, 0)[row]
    left = _slope(call, x, column, 0, -precision.eps)[row]
    if np.isclose(left, right, rtol=0.1, atol=100 * precision.atol):
        return None
    slopes = f"slope {left:.6g} on the left, {right:.6g} on the right"
    return f"The function has a kink here ({slopes}), so it has no derivative: move the input off it."
