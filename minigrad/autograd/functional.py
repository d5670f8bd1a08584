"""Whole matrices of derivatives, one backward pass per row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf, stack
from minigrad.autograd.gradients import as_tuple, grad
from minigrad.engine import enable_grad, shape_error

__all__ = ["hessian", "jacobian"]


@enable_grad()
def jacobian(func: Callable[..., Any], inputs: Tensor | Sequence[Tensor], create_graph: bool = False) -> Any:
    """∂func/∂inputs, of shape (*output.shape, *input.shape). Tuples of outputs and inputs give [output][input].

    >>> mg.autograd.functional.jacobian(lambda x: x * x, mg.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    xs = [_differentiable(x, create_graph) for x in as_tuple(inputs)]
    outputs = func(*xs)
    rows = []
    for y in as_tuple(outputs):
        blocks = jacobians_of(y, xs, create_graph)
        rows.append(blocks[0] if isinstance(inputs, Tensor) else blocks)
    return rows[0] if isinstance(outputs, Tensor) else tuple(rows)


def _differentiable(x: Tensor, create_graph: bool) -> Tensor:
    """A new tensor of the same value that requires grad. With `create_graph`, it keeps the history of x."""
    if create_graph and x.requires_grad:
        return x.clone()
    return x.detach().requires_grad_()


def jacobians_of(y: Tensor, xs: Sequence[Tensor], create_graph: bool) -> tuple[Tensor, ...]:
    """∂y/∂x for each x."""
    if not y.requires_grad or y.numel() == 0:
        return tuple(x.new_zeros(y.shape + x.shape) for x in xs)

    # A backward pass from one element of y gives one row of every Jacobian.
    passes = []
    for position in np.ndindex(y.shape):
        seed = np.zeros(y.shape, y.dtype)
        seed[position] = 1
        gradients = grad(y, xs, leaf(seed), retain_graph=True, create_graph=create_graph, materialize_grads=True)
        passes.append(gradients)

    jacobians = []
    for index, x in enumerate(xs):
        rows = [gradients[index] for gradients in passes]
        jacobians.append(stack(rows).reshape(y.shape + x.shape))
    return tuple(jacobians)


def hessian(func: Callable[..., Tensor], inputs: Tensor | Sequence[Tensor], create_graph: bool = False) -> Any:
    """The second derivatives of a function that gives one number: the Jacobian of its gradient."""

    def scalar(*xs: Tensor) -> Tensor:
        y = func(*xs)
        if y.numel() != 1:
            raise shape_error("hessian", f"the function must give one number, not shape {y.shape}")
        return y.reshape(())

    def gradient(*xs: Tensor) -> Any:
        return jacobian(scalar, xs[0] if isinstance(inputs, Tensor) else xs, create_graph=True)

    return jacobian(gradient, inputs, create_graph)
