"""A flat dict of tensors, such as a `state_dict`, is saved as plain arrays that any safetensors reader opens.

A description in JSON holds the rest: names, `requires_grad`, and which tensors share memory.
"""

from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array, layouts
from minigrad.nn import Parameter
from minigrad.serialization.pickling import is_plain_tensor


def is_flat(value: Any) -> bool:
    if type(value) not in (dict, OrderedDict):
        return False
    attributes = set(getattr(value, "__dict__", {}))
    attributes.discard("_metadata")  # PyTorch gives it to every state_dict
    if attributes:
        return False
    has_plain_keys = all(type(key) is str and key != "__metadata__" for key in value)
    return has_plain_keys and all(map(is_plain_tensor, value.values()))


def describe(tensors: dict[str, Tensor]) -> dict[str, Any]:
    places = layouts.shared_places(tensors.values())
    first_keys: dict[int, str] = {}  # by the id of a tensor or a storage
    entries = {}
    for key, tensor in tensors.items():
        if id(tensor) in first_keys:
            entries[key] = {"same_as": first_keys[id(tensor)]}
            continue
        first_keys[id(tensor)] = key
        entry: dict[str, Any] = {
            "parameter": type(tensor) is Parameter,
            "requires_grad": tensor.requires_grad,
            "name": tensor.name,
        }
        if id(tensor) in places:
            storage, layout = places[id(tensor)]
            entry["storage"] = first_keys.setdefault(id(storage), key)
            entry["offset"] = layout.offset
            entry["strides"] = layout.strides
        entries[key] = entry
    return {
        "ordered": type(tensors) is OrderedDict,
        "metadata": getattr(tensors, "_metadata", None),
        "keys": entries,
    }


def rebuild(arrays: dict[str, Array], description: dict[str, Any]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = OrderedDict() if description["ordered"] else {}
    if description["metadata"] is not None:
        vars(tensors)["_metadata"] = description["metadata"]
    sharing = defaultdict(list)
    for key, array in arrays.items():
        entry = description["keys"][key]
        if "same_as" in entry:
            tensors[key] = tensors[entry["same_as"]]
            continue
        tensor = _tensor_of(array, entry)
        tensors[key] = tensor
        if "storage" in entry:
            layout = layouts.Layout(entry["offset"], array.shape, tuple(entry["strides"]))
            sharing[entry["storage"]].append((tensor, layout))
    for members in sharing.values():
        layouts.share(_storage_of(members), members)
    return tensors


def _tensor_of(array: Array, entry: dict[str, Any]) -> Tensor:
    tensor = leaf(array)
    if entry["parameter"]:
        tensor = Parameter(tensor, requires_grad=False)
    tensor.requires_grad_(entry["requires_grad"])
    if entry["name"] is not None:
        tensor.named(entry["name"])
    return tensor


def _storage_of(members: list[tuple[Tensor, layouts.Layout]]) -> Array:
    """The file holds each tensor's values separately. Rebuild the one array that the tensors were views of."""
    size = max(layout.end for _, layout in members)
    first_tensor, _ = members[0]
    storage = np.zeros(size, first_tensor.dtype)
    for tensor, layout in members:
        layouts.window(storage, layout)[...] = tensor._read()
    return storage
