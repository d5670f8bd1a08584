"""Differentiate several outputs at once: `grad` returns the gradients, and `backward` adds them to `.grad`."""

from collections.abc import Sequence
from typing import Any

from minigrad.api import Tensor, cat, require_tensor
from minigrad.engine import shape_error
from minigrad.engine.backward import gradients_of
from minigrad.engine.scope import enable_grad


def as_tuple(tensors: Any) -> tuple[Any, ...]:
    if isinstance(tensors, Tensor):
        return (tensors,)
    return tuple(tensors)


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """A new leaf with the same value. Older PyTorch programs wrap their tensors in this."""
    return require_tensor(data).detach().requires_grad_(requires_grad)


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """`Tensor.backward` for several tensors in one pass, each with its gradient in `grad_tensors`."""
    outputs = [require_tensor(y) for y in as_tuple(tensors)]
    seeds = (None,) * len(outputs) if grad_tensors is None else as_tuple(grad_tensors)
    if len(seeds) != len(outputs):
        raise ValueError(f"backward got {len(outputs)} tensors but {len(seeds)} grad_tensors")
    if len(outputs) == 1:
        outputs[0].backward(seeds[0], retain_graph, create_graph)
        return

    # Join them end to end, so that the pass has one root, which a picture can show.
    flat_seeds = []
    with enable_grad():
        for position, (output, seed) in enumerate(zip(outputs, seeds, strict=True)):
            if not output.requires_grad:
                raise RuntimeError(f"tensor {position} does not require grad, so there is nothing to differentiate")
            if seed is None and output.numel() == 1:
                seed = output.new_ones(output.shape)
            if seed is None or seed.shape != output.shape:
                raise shape_error("backward", f"tensor {position} needs a gradient of its own shape, {output.shape}")
            flat_seeds.append(seed.reshape(-1))
        joined = cat([output.reshape(-1) for output in outputs])
    joined.backward(cat(flat_seeds), retain_graph, create_graph)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Σ grad_output · ∂output/∂input, for each input. With `create_graph`, the results can be differentiated again.

    An input that no output depends on is an error; `allow_unused` gives None for it, `materialize_grads` zeros.

    >>> x = mg.tensor(3.0, requires_grad=True)
    >>> (slope,) = mg.autograd.grad(x**3, x, create_graph=True)
    >>> slope.item(), mg.autograd.grad(slope, x)[0].item()
    (27.0, 18.0)
    """
    outputs = [require_tensor(y) for y in as_tuple(outputs)]
    inputs = [require_tensor(x) for x in as_tuple(inputs)]
    if grad_outputs is None:
        grad_outputs = [None] * len(outputs)
    seeds = as_tuple(grad_outputs)
    _check_arguments(outputs, inputs, seeds)
    if retain_graph is None:
        retain_graph = create_graph

    roots = list(zip(outputs, seeds, strict=True))
    results = gradients_of(inputs, roots, retain_graph, create_graph)

    for position, x in enumerate(inputs):
        if results[position] is not None:
            continue
        if materialize_grads:
            results[position] = x.new_zeros(x.shape)
        elif not allow_unused:
            raise RuntimeError(f"the outputs don't depend on input {position}: pass allow_unused=True to get None")
    return tuple(results)


def _check_arguments(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Any]) -> None:
    if len(seeds) != len(outputs):
        raise ValueError(f"grad got {len(outputs)} outputs but {len(seeds)} grad_outputs")
    for position, x in enumerate(inputs):
        if not x.requires_grad:
            raise RuntimeError(f"input {position} does not require grad: set requires_grad=True before using it")
