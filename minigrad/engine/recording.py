"""The forward pass: running an op on tensors, and leaving a node in the graph."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from minigrad.engine.errors import explained
from minigrad.engine.graph import Node, TensorInfo
from minigrad.engine.op import Op
from minigrad.engine.scope import OUTERMOST, current_scope
from minigrad.engine.support import tools
from minigrad.engine.support.calls import current_call
from minigrad.engine.support.memory import TensorMemory
from minigrad.engine.support.origins import follows_graph, origin_of, origin_of_result


class TensorBase(TensorMemory):
    """An array, and the node that made it. `Tensor` adds the operators and PyTorch's methods.

    `TensorMemory` holds the array. `_latest()` gives it, and `_freeze()` gives it so that no later write changes it.
    """

    __slots__ = ("__weakref__", "_info", "_node", "_requires_grad")

    _node: Node | None  # an input of the graph gets one when it is first used
    _requires_grad: bool
    _info: TensorInfo | None

    _result_class: ClassVar[type["TensorBase"]]  # Tensor, which says so once it is defined

    @staticmethod
    def _record(op: Op, operands: Sequence[Any]) -> Any:
        """Run the op on the operands' arrays, and add a node to the graph if a gradient may come back this way."""
        scope = current_scope()

        # 1. Take the arrays out of the tensors. Other operands, such as a number or an axis, stay as they are.
        arrays = []
        requires_grad = False
        for operand in operands:
            if isinstance(operand, TensorBase):
                if operand._view is not None:  # its memory may have been written to
                    operand._latest()
                arrays.append(operand._array)
                if operand._requires_grad:
                    requires_grad = scope.grad_enabled  # false inside `no_grad`
            else:
                arrays.append(operand)
        if scope.float64:  # gradcheck asks for more precision
            arrays = tools.in_float64(arrays)

        # 2. Compute the value.
        try:
            value = op.forward(*arrays)
        except (ValueError, IndexError) as error:
            raise explained(error, op, arrays) from None
        if type(value) is not np.ndarray and isinstance(value, np.generic):
            value = np.asarray(value)  # NumPy gave a scalar, and a tensor holds an array
        if not requires_grad and not tools.wants_every_op(scope):
            constant = wrap(value)
            if scope.grad_enabled or follows_graph(operands):
                constant._origin = origin_of_result(op, operands, value)  # for pictures
            return constant

        # 3. Leave a node, which points to the operands' nodes.
        inputs = []
        for operand in operands:
            if isinstance(operand, TensorBase):
                inputs.append(operand._node or operand._current_node())
            else:
                inputs.append(operand)
        node = Node(op, tuple(inputs), value, requires_grad and op.differentiable, scope)
        if op.keeps_inputs:
            node.saved = tuple(arrays)
        node.call = current_call()  # for pictures and error messages
        if scope.observer is not None:
            scope.observer.computed(node, arrays, value)
        return wrap(value, node)

    def _current_node(self) -> Node:
        """The node of its present value. If no op made that value, it is an input of the graph."""
        if self._view is not None:  # its memory may have been written to, which gives it another node
            self._latest()
        node = self._node
        if node is None:
            if self._view is not None:
                self._view.storage.frozen = True  # the node keeps the array, so the next write must go to a copy
            node = Node(None, (), self._array, self._requires_grad, OUTERMOST)
            node.origin = self._origin or origin_of(self)
            node.info = self._info
            if node.info is None and self._view is not None:  # a slice of the data has the data's name
                node.info = self._view.inherited_info(self)
            if node.info is not None:
                node.name = node.info.name
            self._node = node  # only now, so that no other thread sees it without its info
        return node

    def _own_info(self) -> TensorInfo:
        """The place of its `.grad`. Most tensors never need one, so it is made on demand."""
        self._catch_up()  # a write in place gives it another node
        if self._info is None:
            self._info = TensorInfo()
            if self._node is not None:
                self._node.info = self._info
        return self._info


def wrap(array: Any, node: Node | None = None) -> Any:
    """A tensor around an array that nobody will change."""
    tensor = _new_object(TensorBase._result_class)
    tensor._array = array
    tensor._node = node
    tensor._requires_grad = node is not None and node.requires_grad
    tensor._info = None
    tensor._origin = None
    tensor._view = None  # no other tensor shares its memory
    return tensor


_new_object = object.__new__  # it skips `__init__`, which would copy the data
