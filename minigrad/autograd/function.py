"""An op of your own, written as PyTorch's `autograd.Function`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import Array, Op, current_scope, escape, ops, scoped, shape_error, views, wrap


class Context:
    """Carries what `backward` needs from `forward`: tensors by `save_for_backward`, anything else as an attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which finds them in `ctx.saved_tensors`."""
        self.saved_tensors = tensors


class Function:
    """Subclass it with static `forward(ctx, *inputs)` and `backward(ctx, *grads)`, and call `.apply(*inputs)`.

    >>> class Cube(mg.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x**3
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         (x,) = ctx.saved_tensors
    ...         return grad * 3 * x**2
    >>> mg.gradcheck(Cube.apply, mg.randn(3, requires_grad=True))
    True
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Override this to compute the outputs from the inputs. Keep what `backward` needs in `ctx`."""
        raise NotImplementedError("a Function needs a static method forward(ctx, *inputs)")

    @staticmethod
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Override this with the vector-Jacobian product: from a gradient per output, one (or None) per input."""
        raise NotImplementedError("a Function needs a static method backward(ctx, *grads)")

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Run `forward`, and record it in the graph as one op whose derivative is `backward`."""
        escape("calls an autograd.Function")
        needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in inputs)
        ctx = Context(needs_input_grad)
        with scoped(grad_enabled=False, observer=None, records_all=False):
            result = cls.forward(ctx, *inputs)

        outputs = result if isinstance(result, tuple) else (result,)
        for output in outputs:
            if not isinstance(output, Tensor):
                raise TypeError(f"{cls.__name__}.forward must return a tensor or a tuple of tensors")

        results = _record(_Call(cls, ctx, inputs, outputs), inputs, outputs)
        return results if isinstance(result, tuple) else results[0]


class _Saved(NamedTuple):
    """A tensor that `forward` saved. If it was an input or an output, second derivatives must pass through that."""

    array: Array
    input_position: int | None
    output_position: int | None

    def restore(self, inputs: Sequence[Any], outputs: Any) -> Any:
        is_recording = isinstance(outputs, Tensor)
        if is_recording and self.input_position is not None:
            return inputs[self.input_position]
        if is_recording and self.output_position is not None:
            return ops.pick(outputs, self.output_position)
        return wrap(self.array)


class _Call:
    """One use of a Function, as an op. It keeps its outputs and saved values, so replay never runs `forward` again."""

    def __init__(self, function: type[Function], ctx: Context, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.function = function
        self.ctx = ctx
        self.outputs = ops.Bundle(enumerate(y._freeze() for y in outputs))

        input_positions = {id(x): position for position, x in enumerate(inputs)}
        output_positions = {id(y): position for position, y in enumerate(outputs)}
        self.saved: list[_Saved | None] = []
        for tensor in ctx.saved_tensors:
            if tensor is None:
                self.saved.append(None)
                continue
            key = id(tensor)
            self.saved.append(_Saved(tensor._freeze(), input_positions.get(key), output_positions.get(key)))
        ctx.saved_tensors = ()

        # A tensor kept as an attribute must keep its present value, even if the user writes to it later.
        for name, value in vars(ctx).items():
            if isinstance(value, Tensor):
                setattr(ctx, name, value._alias())

    def forward(self, *inputs: Any) -> ops.Bundle:
        return self.outputs

    def rule(self, grads: ops.Bundle, outputs: Any, *inputs: Any) -> list[Any]:
        """Call the user's `backward`. The engine passes arrays, or tensors if it records the backward pass."""
        is_recording = isinstance(outputs, Tensor)
        seeds = self._seeds(grads)
        ctx = self._restored_context(inputs, outputs)
        observer = current_scope().observer if is_recording else None
        with scoped(grad_enabled=is_recording, observer=observer):
            result = self.function.backward(ctx, *seeds)
            gradients = self._one_for_each_input(result, inputs)
        if is_recording:
            return gradients
        return [None if grad is None else grad._freeze() for grad in gradients]

    def _seeds(self, grads: ops.Bundle) -> list[Tensor]:
        """The gradient of each output, as a tensor. An output that was not used gets zeros."""
        seeds = []
        for position, output in self.outputs.items():
            seed = grads[position] if position in grads else np.zeros_like(output)
            if not isinstance(seed, Tensor):
                seed = wrap(np.asarray(seed))
            seeds.append(seed)
        return seeds

    def _restored_context(self, inputs: Sequence[Any], outputs: Any) -> Context:
        """A copy of the context, because `backward` may run more than once."""
        tensors = []
        for saved in self.saved:
            tensors.append(None if saved is None else saved.restore(inputs, outputs))
        ctx = Context(())
        vars(ctx).update(vars(self.ctx))
        ctx.saved_tensors = tuple(tensors)
        return ctx

    def _one_for_each_input(self, result: Any, inputs: Sequence[Any]) -> list[Tensor | None]:
        gradients = result if isinstance(result, tuple) else (result,)
        has_extra = any(extra is not None for extra in gradients[len(inputs) :])
        if len(gradients) < len(inputs) or has_extra:
            wanted = f"one gradient or None for each of its {len(inputs)} inputs"
            raise RuntimeError(f"{self.function.__name__}.backward must return {wanted}, not {len(gradients)}")
        return [self._checked(position, gradients[position], x) for position, x in enumerate(inputs)]

    def _checked(self, position: int, grad: Any, x: Any) -> Tensor | None:
        if grad is None or x is None:
            return None
        name = f"{self.function.__name__}.backward"
        if not isinstance(grad, Tensor):
            raise TypeError(f"{name} must return tensors or None, not {type(grad).__name__}")
        if not views.broadcasts(x.shape, grad.shape):
            raise shape_error(name, f"gradient {position} has shape {grad.shape}, but that input {x.shape}")
        return grad.to(x.dtype)


def _record(call: _Call, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Add the call to the graph as one op, and return its outputs with that history."""
    name = call.function.__name__
    op = Op(name, name, call.forward, joint_rule=call.rule, keeps="both")
    operands = [x if isinstance(x, Tensor) else None for x in inputs]
    bundle = op(*operands)

    results = []
    for position, output in enumerate(outputs):
        if isinstance(bundle, Tensor) and output.is_floating_point():
            results.append(ops.pick(bundle, position))
        else:
            results.append(wrap(output._freeze()))
    return tuple(results)
