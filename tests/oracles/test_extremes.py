"""Every elementwise function and reduction gives PyTorch's values and gradients, also at the extremes."""

import itertools
import math

import numpy as np
import pytest

import minigrad as mg

torch = pytest.importorskip("torch")

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered"),
]

OF_ONE = [
    *(f"a.{name}()" for name in (
        "abs", "cos", "cosh", "exp", "expm1", "floor", "isfinite", "isinf", "isnan", "log", "log1p", "log2",
        "logical_not", "neg", "relu", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "tanh",
    )),
    "a ** 0", "a ** 1", "a ** 3", "a ** -1", "a ** -2", "a.abs() ** 0.5", "a.abs() ** -0.5",
    "a ** 1.5", "2 ** a", "0 ** a", "1 / a", "a / 3", "a % 2",
    "a.clamp(-1, 1)", "a.clamp(min=0)", "a.clamp(max=0)", "a.clamp(1, -1)", "a.clamp(max=math.nan)",
]  # fmt: skip
OF_TWO = [
    "a + b", "a - b", "a * b", "a / b", "a % b", "a.detach() // b.detach()", "a ** b", "a.maximum(b)", "a.minimum(b)",
    "a.logaddexp(b)", "a < b", "a <= b", "a == b", "a != b", "a.logical_and(b)", "a.logical_or(b)", "a.clamp(min=b)",
    "a.clamp(max=b)", "a.where(a > 0, b)",
]  # fmt: skip
OF_ROWS = [
    *(f"a.{name}(1)" for name in (
        "all", "amax", "amin", "any", "argmax", "argmin", "cumsum", "log_softmax", "logsumexp", "mean", "softmax",
        "sum",
    )),
    "a.max(1).values", "a.min(1).values", "a.sort(dim=1, stable=True).values", "a.topk(1).values.detach()",
    "a.norm(1, 1)", "a.norm(2, 1)", "a.norm(3, 1)",
]  # fmt: skip
# Where one of these is infinite or NaN, so is a part of its gradient, but not always the same part as in PyTorch.
OF_FINITE_ROWS = [
    "a.prod(1)", "a.cumprod(1)", "a.norm(0.5, 1)", "a.norm(math.inf, 1)",
    "L.stack([row.max() for row in a])", "L.stack([row.min() for row in a])",
]  # fmt: skip
# In either library these gradients are differences, such as 1 − y, whose error does not shrink with them.
CANCELLING = ["sigmoid", "tanh", "expm1", "softmax"]


def extremes(dtype):
    limits = np.finfo(dtype)
    exp_overflows = math.log(limits.max) + 0.3
    sizes = [0, limits.tiny * 4, 1e-20, 1e-8, 1e-3, 0.5, 1, 2, 2.5, 20, exp_overflows, 2**15, 1e20, limits.max / 4]
    return np.array([*sizes, *(-float(size) for size in sizes), math.inf, -math.inf, math.nan], dtype)


def rows(dtype):
    limits = np.finfo(dtype)
    special = [0, limits.tiny * 4, -limits.max / 4, 1000, math.inf, -math.inf, math.nan]
    pairs = [[x, 2, y] for x, y in itertools.combinations_with_replacement(special, 2)]
    offsets = [[x - 1, x, x + 2] for x in (0, 1e4, 1e7, -1e7)]
    return np.array([*pairs, *offsets, *([x] * 3 for x in [*special, 1000.1])], dtype)


def results(library, expression, arrays):
    """The value, and then each input's gradient."""
    # On elements that are not contiguous, PyTorch runs no vector code, whose extremes depend on the processor.
    inputs = [library.tensor(array.repeat(2, -1))[..., ::2].requires_grad_() for array in arrays]
    y = eval(expression, {"L": library, "math": math} | dict(zip("ab", inputs, strict=False)))
    if not y.requires_grad:
        return [y.numpy()]
    seed = np.ones(y.shape) * ([1, 2, 4] if y.ndim == 2 else 1)
    y.backward(library.tensor(seed, dtype=y.dtype))
    return [y.detach().numpy(), *(x.grad.numpy() for x in inputs)]


def check(expression, *arrays):
    limits = np.finfo(arrays[0].dtype)
    value, *gradients = results(mg, expression, arrays)
    right_value, *right_gradients = results(torch, expression, arrays)
    np.testing.assert_allclose(value, right_value, 64 * limits.eps, limits.tiny, strict=True)
    cancels = any(name in expression for name in CANCELLING)
    absolute = 16 * limits.eps if cancels else limits.tiny
    for gradient, right in zip(gradients, right_gradients, strict=True):
        np.testing.assert_allclose(gradient, right, 64 * limits.eps, absolute, strict=True)


@pytest.mark.parametrize("expression", OF_ONE)
def test_function_of_one_element(expression, dtype):
    check(expression, extremes(dtype))


@pytest.mark.parametrize("expression", OF_TWO)
def test_function_of_two_elements(expression, dtype):
    a, b = np.meshgrid(extremes(dtype), extremes(dtype))
    check(expression, a.ravel(), b.ravel())


@pytest.mark.parametrize("expression", OF_ROWS)
def test_reduction(expression, dtype):
    check(expression, rows(dtype))


@pytest.mark.parametrize("expression", OF_FINITE_ROWS)
def test_reduction_and_its_gradient_where_it_is_finite(expression, dtype):
    every_row = rows(dtype)
    check(f"{expression}.detach()", every_row)
    value = results(torch, expression, [every_row])[0]
    is_finite = np.isfinite(value.reshape(len(value), -1)).all(1)
    underflows = (every_row == np.finfo(dtype).tiny * 4).sum(1) > 1  # PyTorch's cumprod then loses a gradient
    check(expression, every_row[is_finite & ~underflows])


@pytest.mark.parametrize("expression", ["a.std(1)", "a.var(1)"])
@pytest.mark.parametrize("offset", [0, 1000, 1e7, -1e7])
def test_spread_does_not_depend_on_an_offset(expression, offset, dtype):
    """PyTorch loses digits at a large offset, so it gets the rows without one."""
    near_zero = np.array([[-1, 0, 2], [0, 0, 0], [5, 5, -7]], dtype)
    ours = results(mg, expression, [near_zero + offset])
    for mine, right in zip(ours, results(torch, expression, [near_zero]), strict=True):
        np.testing.assert_allclose(mine, right, 64 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("expression", ["a.std(1)", "a.var(1)"])
def test_spread_of_values_that_are_not_finite_is_nan(expression, dtype):
    check(f"{expression}.detach()", np.array([[0, 2, x] for x in (math.inf, -math.inf, math.nan)], dtype))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_std_of_values_whose_squares_leave_float32(scale, dtype):
    check("a.std(1)", np.array([[-1, 0, 2]], dtype) * scale)


@pytest.mark.parametrize("expression", ["a.byte().any(1)", "a.byte().all(1)"])
def test_truth_of_bytes_is_in_bytes(expression, dtype):
    check(expression, np.array([[0, 0], [0, 2], [1, 2]], dtype))


def test_long_constant_has_no_spread(dtype):
    assert mg.full((10**5, 2), 1000.1, dtype=dtype).std(0).tolist() == [0, 0]


def test_log2_of_a_power_of_two_is_whole(dtype):
    exponents = np.arange(-126, 128)
    assert mg.tensor(2.0**exponents, dtype).log2().tolist() == exponents.tolist()


@pytest.mark.parametrize("name", ["bits", "dtype", "eps", "max", "min", "resolution", "smallest_normal", "tiny"])
def test_finfo_gives_python_numbers(name, dtype):
    ours = getattr(mg.finfo(dtype), name)
    right = getattr(torch.finfo(getattr(torch, dtype.__name__)), name)
    assert (ours, type(ours)) == (right, type(right))
