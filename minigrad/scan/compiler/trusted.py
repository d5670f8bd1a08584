"""The library code that a compiled step may use. A step that can reach any other library code runs as a loop.

Each part listed here depends on its arguments alone, and changes nothing but its arguments.
"""

import functools
import sys
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "minigrad"}

_WHOLE_MODULES = "abc cmath collections.abc copy dataclasses enum fractions functools itertools math numbers operator"

# Where one of these has an effect, such as a backward pass or a new seed, it tells the tracer.
_PARTS_OF_MINIGRAD = "engine api autograd scan nn distributions compat"

_PARTS_OF_MODULES = {
    "argparse": "Namespace _AttributeHolder",
    "array": "array",
    "builtins": """
        abs all any ascii bin callable chr delattr divmod enumerate filter format getattr hasattr hex isinstance
        issubclass iter len map max min next oct ord pow range repr reversed round setattr sorted sum super vars zip
        bool bytearray bytes complex dict float frozenset int list object set slice str tuple type
        NoneType NotImplementedType ellipsis dict_items dict_keys dict_values mappingproxy module
        function method builtin_function_or_method method-wrapper classmethod staticmethod property
        classmethod_descriptor getset_descriptor member_descriptor method_descriptor wrapper_descriptor
    """,
    "collections": "Counter OrderedDict defaultdict deque namedtuple _tuplegetter",
    "contextlib": "AbstractContextManager ContextDecorator contextmanager nullcontext suppress",
    "reprlib": "recursive_repr",
    "types": "DynamicClassAttribute GenericAlias SimpleNamespace UnionType",
    "typing": """
        Any Generic Literal NamedTuple Optional Protocol TypeVar Union cast
        _AnyMeta _BaseGenericAlias _GenericAlias _ProtocolMeta _SpecialForm _SpecialGenericAlias _TupleType
    """,
}

# Beside these, NumPy's own ufuncs, dtypes and types of numbers.
_NUMPY_FUNCTIONS = """
    ndarray dtype finfo iinfo result_type issubdtype isscalar ndim shape size
    array asarray ascontiguousarray copy arange linspace logspace geomspace eye identity indices meshgrid
    zeros ones full zeros_like ones_like full_like diag diagonal tri tril triu tril_indices triu_indices
    reshape ravel squeeze expand_dims transpose permute_dims swapaxes moveaxis broadcast_to broadcast_shapes
    atleast_1d atleast_2d concatenate stack hstack vstack split array_split append insert delete
    flip fliplr flipud roll rot90 repeat tile pad take take_along_axis where select nonzero argwhere
    sum prod cumsum cumprod mean average median quantile std var min max amin amax argmin argmax all any count_nonzero
    sort argsort searchsorted unique bincount diff interp convolve clip round around nan_to_num real imag angle sinc
    dot vdot inner outer cross kron tensordot einsum trace isclose allclose array_equal isin isneginf isposinf
"""
_LINALG_FUNCTIONS = "cholesky det eig eigh eigvals eigvalsh inv matrix_power matrix_rank norm pinv qr slogdet solve svd"

_ARRAY_METHODS = """
    all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy cumprod cumsum diagonal
    dot fill flatten item max mean min nonzero partition prod put ravel repeat reshape round searchsorted sort squeeze
    std sum swapaxes take tobytes tolist to_device trace transpose var view
    T mT base data device dtype flat imag itemsize nbytes ndim real shape size strides
"""

# Beside the methods of numbers and containers. Others, such as `__globals__`, lead to objects that we do not watch.
_SPECIAL_NAMES = """
    __call__ __dict__ __enter__ __exit__ __getattr__ __matmul__ __rmatmul__ __next__ __post_init__
    __annotations__ __module__ __name__ __qualname__ __slots__
"""

_numpy_parts = [getattr(np, name) for name in _NUMPY_FUNCTIONS.split()]
_numpy_parts += [getattr(np.linalg, name) for name in _LINALG_FUNCTIONS.split()]
_numpy_parts += [value for value in vars(np).values() if isinstance(value, np.ufunc)]
_numpy_ids = {id(part) for part in _numpy_parts}
_NUMPY_TYPES = (np.dtype, np.number, np.bool_, np.str_, np.finfo, np.iinfo)

_special_names = {*_SPECIAL_NAMES.split(), *dir(int), *dir(float), *dir(list), *dir(dict)}

UNTRUSTED_ARRAY_ATTRIBUTES = {name for name in dir(np.ndarray) if name[0] != "_"} - set(_ARRAY_METHODS.split())


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_trusted_attribute(name: str) -> bool:
    return name in _special_names or not is_special(name)


def is_trusted_in_numpy(item: Any) -> bool:
    """NumPy's parts are known by identity, since their modules differ between its versions."""
    if isinstance(item, type) and issubclass(item, _NUMPY_TYPES):
        return item.__module__.startswith("numpy")
    return id(item) in _numpy_ids


@functools.cache
def is_trusted(module: str, qualified_name: str) -> bool:
    """Whether a library's function or class is on the lists. A listed class includes its methods."""
    package, _, inner = module.partition(".")
    if package == "minigrad":
        return inner.partition(".")[0] in _PARTS_OF_MINIGRAD.split()
    module = module.lstrip("_")  # `_operator` is the half of `operator` that is written in C
    if module in _WHOLE_MODULES.split():
        return True
    outermost = qualified_name.partition(".")[0]
    return outermost in _PARTS_OF_MODULES.get(module, "").split()
