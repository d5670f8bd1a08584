"""Views and writes. A tensor, its views and its `.data` share a storage, which is copy-on-write for the graph.

So a write never changes a value that was recorded, and the gradient is always that of the computation which ran.
"""

import contextlib
from typing import Any

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import Node, TensorInfo
from minigrad.engine.op import Array, Axes, Op, Shape
from minigrad.engine.recording import TensorBase, wrap
from minigrad.engine.scope import current_scope, scoped
from minigrad.engine.support.origins import origin_of
from minigrad.engine.support.storage import Path, Storage, follow, positions_in
from minigrad.engine.support.tools import escape, wants_every_op


class View:
    """How a tensor looks at a storage."""

    __slots__ = ("_base", "_base_path", "path", "storage", "version")

    def __init__(self, storage: Storage, path: Path = None, base: TensorBase | None = None) -> None:
        self.storage = storage
        self.path = path
        self.version = storage.version
        self._base = base
        self._base_path: Path = None if base is None else base._view.path

    def base(self, tensor: TensorBase) -> TensorBase:
        """The tensor whose history this view follows: its own, unless it was made from another."""
        base = self._base
        if base is None:
            return tensor
        # Assigning to the base's `.data` points it elsewhere.
        is_linked = base._view.storage is self.storage and base._view.path is self._base_path
        return base if is_linked else tensor

    def inherited_info(self, tensor: TensorBase) -> TensorInfo | None:
        """An unrecorded `x[t]` is still a piece of x: it has x's name, and was cut where x was."""
        base = self.base(tensor)
        return None if base._requires_grad else base._info

    def catch_up(self, tensor: TensorBase) -> None:
        """The storage was written to. Give the tensor its new value, with a history that leads to it."""
        version = self.storage.version
        tensor._array = follow(self.path, self.storage.array)
        base = self.base(tensor)
        if base is not tensor:
            base._catch_up()
        is_recorded = _was_made_in_record(base)
        if base is not tensor and (base._requires_grad or is_recorded):
            with scoped(grad_enabled=True, records_all=is_recorded):
                new_view = follow(self.path, base, base._view.path)
                _continue_from(tensor, new_view._current_node())
        else:
            _note_edit(tensor)
        self.version = version  # last, or another thread could take the old value for the new


def _view_of(tensor: TensorBase) -> View:
    if tensor._view is None:
        tensor._view = View(Storage(tensor._array))
    return tensor._view  # type: ignore[no-any-return]


def record_view(op: Op, source: TensorBase, argument: Any) -> Any:
    """Run an op whose result shares its input's memory."""
    view = source._view or _view_of(source)
    path = (op, argument, view.path)
    if view.storage.shared is None:
        result = source._record(op, (source, argument))
    else:
        result = _record_part(op, (source, argument), path, ...)
    base = None
    scope = current_scope()
    if scope.grad_enabled or (scope.records_all and not source._requires_grad):
        base = source if view._base is None else view.base(source)
    result._view = View(view.storage, path, base)
    return result


def record_reshape(source: TensorBase, shape: Shape) -> Any:
    """A view if the layout in memory allows one, and otherwise a copy."""
    result = record_view(ops.reshape, source, shape)
    if not np.may_share_memory(memory_of(result), memory_of(source)):
        if result._view.storage.shared is not None:
            result._freeze()
        result._view = None
    return result


def record_take(source: TensorBase, axes: Axes, *indices: Any) -> Any:
    """`ops.take`, at the cost of the elements that it takes even if the source shares memory with NumPy."""
    view = source._view
    if view is None or view.storage.shared is None:
        return ops.take(source, axes, *indices)
    arrays = tuple(index._latest() if isinstance(index, TensorBase) else index for index in indices)
    return _record_part(ops.take, (source, axes, *indices), view.path, ops.array_key(axes, arrays))


def _record_part(op: Op, operands: tuple[Any, ...], path: Path, key: Any) -> Any:
    """Run an op that reads only this part of memory that is shared with NumPy."""
    source = operands[0]
    storage = source._view.storage
    is_recorded = source._requires_grad or wants_every_op(current_scope())
    if is_recorded or op is ops.take:  # any other result is a view, which is compared when it is read
        with contextlib.suppress(IndexError, ValueError):  # the op explains a bad argument
            storage.take_in_edits(path, key)
    with storage.already_compared():
        return source._record(op, operands)


def memory_of(tensor: TensorBase) -> Any:
    """An array with the tensor's layout as the user can observe it. Its values may be old."""
    view = tensor._view
    if view is None or view.storage.shared is None:
        return tensor._array
    return follow(view.path, view.storage.shared)


def borrow(tensor: TensorBase, array: Array) -> None:
    """Make a new tensor share the memory of a user's array."""
    shared = array.view(np.ndarray)
    tensor._array = shared.copy(order="K")
    tensor._view = View(Storage(tensor._array, shared))


def lend(tensor: TensorBase) -> Any:
    """An array for the user that shares the tensor's memory."""
    escape("reads a tensor's value")
    view = _view_of(tensor)
    return view.storage.lend(view.path)


def detached(tensor: TensorBase) -> Any:
    """The same memory with no history."""
    tensor._catch_up()
    view = _view_of(tensor)
    result = wrap(tensor._array)
    result._view = View(view.storage, view.path)
    result._origin = origin_of(tensor)
    node = tensor._node
    if node is not None and node.op is not None:
        info = result._own_info()
        info.name = node.name
        info.cut_from = node.serial
    return result


def share_memory(tensor: TensorBase, source: TensorBase) -> None:
    """`tensor.data = source`"""
    escape("writes to a tensor in place")
    alias = detached(source)
    tensor._array = alias._array
    tensor._view = alias._view
    _note_edit(tensor)


def is_intermediate(tensor: TensorBase) -> bool:
    return tensor._requires_grad and tensor._node is not None and tensor._node.op is not None


def _was_made_in_record(tensor: TensorBase) -> bool:
    return tensor._node is not None and tensor._node.scope.records_all


def _note_edit(tensor: TensorBase) -> None:
    """The value changed, unrecorded."""
    tensor._origin = None
    if is_intermediate(tensor):
        scope = current_scope().but(grad_enabled=True)
        tensor._view.storage.frozen = True
        edit = Node(ops.overwrite, (tensor._node, tensor._array), tensor._array, True, scope)
        _continue_from(tensor, edit)
    else:
        tensor._node = None


def _continue_from(tensor: TensorBase, node: Node) -> None:
    """Make it the result of `node`. As in PyTorch, `retain_grad` moves along and hooks stay with the old value."""
    before = tensor._info
    tensor._info = None
    tensor._origin = None
    tensor._node = node
    tensor._requires_grad = node.requires_grad
    if before is not None and before.keeps_grad:
        tensor._info = node.info = TensorInfo()
        tensor._info.keeps_grad = True
        before.keeps_grad = False


def replace(tensor: TensorBase, array: Any) -> None:
    """Give it a whole new value of the same shape and type, unrecorded. Nobody may change `array` afterwards."""
    escape("writes to a tensor in place")
    view = _view_of(tensor)
    if view.path is None:
        view.storage.replace(np.asarray(array))
    else:
        view.storage.write(view.path, ..., array)


def write(target: TensorBase, key: Any, source: TensorBase, disposable: bool = False) -> None:
    """`target[key] = source`, for a NumPy key. It is recorded if a gradient may pass through either side.

    Nobody else holds a `disposable` source, so its node can simply be taken over.
    """
    escape("writes to a tensor in place")
    target._catch_up()
    view = _view_of(target)
    values = source._latest()
    shape = target._array[key].shape
    if values.shape != shape and not broadcasts(values.shape, shape):
        raise shape_error("assignment", f"a value of shape {values.shape} does not fit into shape {shape}")
    replaces_all = key is ... and values.shape == shape and values.dtype == target._array.dtype
    has_gradient = (target._requires_grad or source._requires_grad) and target._array.dtype.kind == "f"
    if (has_gradient and current_scope().grad_enabled) or _is_wanted_by_record(target, key, source):
        _write_recorded(target, key, source, replaces_all and disposable)
    elif replaces_all:
        replace(target, source._freeze())
    else:
        view.storage.write(view.path, key, values)


def _is_wanted_by_record(target: TensorBase, key: Any, source: TensorBase) -> bool:
    """Inside `record`, `outputs[t] = h` keeps the history of both. An update of a weight stays unrecorded."""
    if not current_scope().records_all:
        return False
    base = target._view.base(target)
    has_history = _was_made_in_record(base) or _was_made_in_record(source)
    if base._requires_grad or not has_history:
        return False
    positions = positions_in(base._latest(), target._view.path, base._view.path)[key]
    return bool(np.unique(positions).size == positions.size)


def _write_recorded(target: TensorBase, key: Any, source: TensorBase, take_over: bool) -> None:
    """The base tensor becomes the result of an op that puts the source into its old value."""
    base = target._view.base(target)
    array = base._latest()
    if base._requires_grad and not is_intermediate(base):
        raise RuntimeError(
            "a leaf tensor that requires grad, or a view of one, cannot be changed in place while recording: "
            "do it under `with no_grad():` or through `.data`, or write `x = x + ...`"
        )
    if take_over and base is target:
        result = source
    else:
        positions = positions_in(array, target._view.path, base._view.path)[key]
        if np.unique(positions).size != positions.size:
            raise RuntimeError("this assignment writes one element twice, so it has no gradient: use distinct indices")
        result = ops.put(base, source, np.array(positions))
    node = result._current_node()
    replace(base, result._freeze())
    base._view.version = base._view.storage.version
    base._array = result._array
    _continue_from(base, node)


def broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether an array of this shape can be repeated to fill the target."""
    if len(shape) > len(target):
        return False
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return all(size in (1, wanted) for size, wanted in pairs)
