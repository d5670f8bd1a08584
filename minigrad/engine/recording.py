"""Running an op on tensors, and leaving a node."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from minigrad.engine.errors import explained
from minigrad.engine.graph import Node, TensorInfo
from minigrad.engine.op import Array, Op
from minigrad.engine.scope import OUTERMOST, current_scope
from minigrad.engine.support import tools

_new = object.__new__


class TensorBase:
    """An array, and the node that made it. `Tensor`, in api/, adds the operators and PyTorch's methods."""

    __slots__ = ("__weakref__", "_array", "_info", "_node", "_requires_grad", "_view")

    _result_class: ClassVar[type["TensorBase"]]  # Tensor, which says so once it is defined

    _array: Array
    _node: Node | None  # an input gets one when it is first used
    _requires_grad: bool
    _info: TensorInfo | None
    _view: Any  # None unless its memory is shared or written to: see views.py

    @staticmethod
    def _record(op: Op, operands: Sequence[Any]) -> Any:
        """Run the op on the operands' arrays, and add a node to the graph if a gradient may come back this way."""
        scope, arrays, inputs = current_scope(), [], []
        requires_grad = has_new_input = False
        for operand in operands:
            if isinstance(operand, TensorBase):
                arrays.append(operand._array if operand._view is None else operand._latest())
                inputs.append(parent := operand._node)
                requires_grad = requires_grad or operand._requires_grad
                has_new_input = has_new_input or parent is None
            else:
                arrays.append(operand)
                inputs.append(operand)
        if scope.float64:
            arrays = tools.in_float64(arrays)

        try:
            value = op.forward(*arrays)
        except (ValueError, IndexError) as error:
            raise explained(error, op, arrays) from None
        if type(value) is not np.ndarray and isinstance(value, np.generic):
            value = np.asarray(value)  # NumPy makes scalars of 0-d results

        requires_grad = requires_grad and scope.grad_enabled
        if not requires_grad and not tools.wants_every_op(scope):
            return wrap(value)
        if has_new_input:
            inputs = [x._current_node() if isinstance(x, TensorBase) else x for x in operands]
        node = Node(op, tuple(inputs), value, requires_grad and op.differentiable, scope)
        if op.keeps_inputs:
            node.saved = tuple(arrays)
        tools.report(node, arrays, value)
        return wrap(value, node)

    def _current_node(self) -> Node:
        """The node of its present value. If no op made that, it is an input of the graph."""
        if self._view is not None:
            self._latest()
        node = self._node
        if node is None:
            node = Node(None, (), self._freeze(), self._requires_grad, OUTERMOST)
            node.info = info = self._info or (self._view and self._view.inherited_info(self))
            node.name = info.name if info else None
            self._node = node  # only now, so that no other thread sees it without its info
        return node

    def _own_info(self) -> TensorInfo:
        self._catch_up()
        if self._info is None:
            self._info = TensorInfo()
            if self._node is not None:
                self._node.info = self._info
        return self._info

    def _catch_up(self) -> None:
        """Follow the writes to other tensors that share its memory."""
        view = self._view
        if view is not None and view.version != view.storage.version:
            view.catch_up(self)

    # Three ways to get the array. They differ only for a tensor that is written to, or watched by a tool.

    def _latest(self) -> Array:
        """For the engine itself."""
        view = self._view
        if view is not None:
            storage = view.storage
            if storage.shared is not None:
                storage.take_in_edits(view.path)
            if view.version != storage.version:
                view.catch_up(self)
        return self._array

    def _read(self) -> Array:
        """For use outside the graph."""
        tools.escape("reads a tensor's value")
        return self._latest()

    def _freeze(self) -> Array:
        """To keep: the next write will go to a copy."""
        if self._view is not None:
            self._latest()
            self._view.storage.frozen = True
        return self._array


def wrap(array: Any, node: Node | None = None) -> Any:
    """A tensor around an array that nobody will change."""
    tensor = _new(TensorBase._result_class)
    tensor._array = array
    tensor._node = node
    tensor._requires_grad = node is not None and node.requires_grad
    tensor._info = tensor._view = None
    return tensor
