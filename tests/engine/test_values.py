"""Small inputs on which other engines went wrong, with the right values."""

import math
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests import processes

INF, NAN = math.inf, math.nan


def gradients(function, *values):
    inputs = [mg.tensor(value, mg.float64, requires_grad=True) for value in values]
    with warnings.catch_warnings(action="error"):
        function(*inputs).sum().backward()
    assert [x.grad.shape for x in inputs] == [x.shape for x in inputs]
    return [x.grad.tolist() for x in inputs]


@pytest.mark.parametrize(
    ("function", "values", "right"),
    [
        (lambda a, b: a * b, [[[1], [2]], [10, 20, 30]], [[[60], [60]], [3, 3, 3]]),
        (lambda v, m: v @ m, [[1, 2], [[1, 2, 3], [4, 5, 6]]], [[6, 15], [[1, 1, 1], [2, 2, 2]]]),
        (lambda a: a * mg.tensor([1, 2, 3]), [2], [6]),
        (lambda x: x[[2, 0, 2, 2]], [[0, 0, 0]], [[1, 0, 3]]),
        (lambda a, b: (a + b) * a, [2, 3], [7, 2]),
        (lambda a, b, c, d: a**0 + b**1 + c**2 + d**0.5, [0, 0, 0, 0], [0, 1, 0, INF]),
        (lambda a, b: a**b, [[0, -2], [2, 2]], [[0, -4], [0, NAN]]),
        (lambda a, b, c: a.max() + b.amax(0) + c.max(0).values, [[5, 5, 1]] * 3, [[0.5, 0.5, 0]] * 2 + [[1, 0, 0]]),
        (mg.maximum, [4, 4], [0.5, 0.5]),
        (lambda x: mg.maximum(x, x), [4], [1]),
        (lambda x: mg.where(x > 0, x.log(), 0), [[0, 4]], [[NAN, 0.25]]),
        (lambda x: mg.where(x > 0, mg.where(x > 0, x, 1).log(), 0), [[0, 4]], [[0, 0.25]]),
        (mg.sigmoid, [[-1000, 1000]], [[0, 0]]),
        (mg.tanh, [[-1000, 1000]], [[0, 0]]),
        (
            lambda x: F.binary_cross_entropy_with_logits(x, mg.tensor([1.0, 0]), reduction="none"),
            [[-1e3, 1e3]],
            [[-1, 1]],
        ),
        (lambda x: F.cross_entropy(x, mg.tensor([-100])), [[[1, 2]]], [[[0, 0]]]),
    ],
)
def test_gradient(function, values, right):
    np.testing.assert_equal(gradients(function, *values), right)


@pytest.mark.parametrize("dtype", [mg.float16, mg.float32, mg.float64])
def test_extremes_give_exact_values_and_no_warning(dtype):
    x = mg.tensor([-1000, 1000], dtype)
    with warnings.catch_warnings(action="error"):
        assert mg.sigmoid(x).tolist() == [0, 1]
        assert x.log_softmax(0).tolist() == [-2000, 0]
        assert F.binary_cross_entropy_with_logits(x, mg.tensor([1, 0], dtype), reduction="none").tolist() == [1000] * 2
        assert math.isnan(F.cross_entropy(x[None], mg.tensor([-100])))


def test_numpy_on_the_left_is_recorded():
    x = mg.tensor([1.0, 2.0], requires_grad=True)
    y = np.float64(3) * x
    assert (y.tolist(), y.dtype, y.requires_grad) == ([3, 6], mg.float32, True)
    (np.array([1, 2]) * x + np.array([[1.0, 0], [0, 10]]) @ x).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([2, 12], mg.float32)


def test_float32_stays_float32():
    x = mg.ones(2, requires_grad=True)
    results = [x / np.array([1, 2]), x * np.sqrt(2), x * mg.tensor(2.0, mg.float64), x + mg.arange(2), x.mean(), x**2]
    assert {y.dtype for y in results} == {mg.float32}


def test_gradients_share_no_memory_with_each_other_or_the_seed():
    a, b, seed = mg.ones(2, requires_grad=True), mg.ones(2, requires_grad=True), mg.ones(2)
    (a + b).backward(seed)
    a.grad *= 5
    a.grad[0] = 9
    seed.mul_(2)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([9, 5], [1, 1], [2, 2])


@pytest.mark.parametrize("edit", ["u[0] = 10", "u.data[0] = 10", "u.detach().fill_(10)", "u += 7", "x.data.mul_(9)"])
def test_saved_value_survives_a_later_write(edit):
    x = mg.tensor([3.0], requires_grad=True)
    u = 1 * x
    y = u * u
    exec(edit, {"u": u, "x": x})
    y.backward()
    assert x.grad.item() == 6


def test_write_between_two_uses_reaches_only_the_second():
    w, x = mg.tensor(1.0, requires_grad=True), mg.zeros(2)
    x[0] = 3  # x now owns its memory, and may write to it in place
    first = w * x[:1]
    x[0] = 5
    second = w * x
    x[0] = 100
    (first.sum() + 10 * second.sum()).backward()
    assert w.grad.item() == 53


@pytest.mark.parametrize("make", [mg.from_numpy, mg.as_tensor, mg.tensor, mg.Tensor, lambda array: mg.ones(1) * array])
def test_recorded_op_keeps_what_it_read_from_an_array(make):
    array = np.array([3.0])
    x = make(array).requires_grad_()
    y = x * x
    array[0] = 10
    y.backward()
    assert x.grad.item() == 6


@pytest.mark.parametrize("make", [list, np.array, mg.tensor])
def test_indices_are_copied(make):
    x, i = mg.zeros(2, requires_grad=True), make([0])
    y = x[i]
    i[0] = 1
    y.backward()
    assert x.grad.tolist() == [1, 0]


def test_views_and_data_share_one_storage():
    bias = nn.Parameter(mg.zeros(2, 4))
    row = bias.data[1]
    bias.data.view(-1)[4:6].fill_(1)
    bias.data.T[3] += 2
    assert (bias.tolist(), row.tolist()) == ([[0, 0, 0, 2], [1, 1, 0, 2]], [1, 1, 0, 2])


def test_write_through_a_view_of_a_transpose_lands():
    x = mg.zeros(2, 3)
    x.T.view(-1)[1] = 7
    x.T.view(-1)[2:4] += 1
    assert x.tolist() == [[0, 1, 0], [7, 1, 0]]


@pytest.mark.parametrize(("sign", "right"), [("**", 9), ("%", 1), ("//", 1), ("+", 5), ("-", 1), ("*", 6), ("/", 1.5)])
def test_augmented_assignment_updates_a_weight(sign, right):
    w = mg.tensor(3.0, requires_grad=True)
    with mg.no_grad():
        exec(f"for p in [w]: p {sign}= 2", {"w": w})
    assert w.item() == right


@pytest.mark.parametrize("dtype", [mg.int64, mg.float32])
@pytest.mark.parametrize(
    "expression",
    [
        "x.round()",
        "x.floor()",
        "x ** 1",
        "x.sum(())",
        "x.abs()",
        "mg.cat([x])",
        "x.repeat(1)",
        "x.flip(0)",
        "x[[0, 1]]",
    ],
)
def test_result_does_not_follow_its_input(expression, dtype):
    x = mg.zeros(2, dtype=dtype)
    x[0] = 1  # x now owns its memory, and may write to it in place
    y = eval(expression, {"x": x, "mg": mg})
    before = y.tolist()
    x[1] = 9
    assert y.tolist() == before


@pytest.mark.parametrize("create_graph", [False, True])
def test_hook_that_edits_in_place_changes_its_own_gradient_alone(create_graph):
    a, b = mg.ones(2, requires_grad=True), mg.ones(2, requires_grad=True)
    a.register_hook(lambda grad: (grad.clamp_(-1, 1), None)[1])
    (5 * (a + b)).sum().backward(create_graph=create_graph)
    assert (a.grad.tolist(), b.grad.tolist()) == ([1, 1], [5, 5])


@pytest.mark.parametrize("row", [[-INF, -INF], [NAN, 0], [INF, 0]])
def test_ignored_row_gets_no_gradient_whatever_it_holds(row):
    assert gradients(lambda x: F.cross_entropy(x, mg.tensor([0, -100])), [[0, 0], row]) == [[[-0.5, 0.5], [0, 0]]]


@pytest.mark.parametrize("dtype", [mg.float16, mg.float32, mg.float64])
@pytest.mark.parametrize(("shape", "dim"), [((10**6, 2), 0), ((2, 10**6), 1), ((999, 2, 1001), (0, 2))])
def test_long_mean_is_accurate(shape, dim, dtype):
    x = mg.full(shape, 0.1, dtype=dtype)
    np.testing.assert_allclose(x.mean(dim).numpy(), [dtype.type(0.1)] * 2, rtol=4 * np.finfo(dtype).eps, strict=True)


def test_long_sums_inside_other_ops_are_accurate():
    bias = mg.zeros(2, requires_grad=True)
    (mg.zeros(10**6, 2) + bias).mean().backward()
    assert bias.grad.tolist() == pytest.approx([0.5, 0.5], rel=1e-6)
    x = mg.ones(5000, 2).half()
    assert x.sum(0).tolist() == [5000, 5000]
    assert x.logsumexp(0).tolist() == pytest.approx([1 + math.log(5000)] * 2, rel=1e-3)
    assert x.log_softmax(0)[0].tolist() == pytest.approx([-math.log(5000)] * 2, rel=1e-3)
    assert (x * 10).norm().item() == 1000
    assert (x * mg.tensor([-300, 300]).half()).std(unbiased=False).item() == 300


def test_unrecorded_writes_copy_once():
    table = mg.zeros(5)
    table[0] = 1
    memory = table._read()
    for i in range(1, 5):
        table[i] = table[i - 1] * 2
    assert table._read() is memory
    assert table.tolist() == [1, 2, 4, 8, 16]


def test_gradient_of_a_weight_updated_between_uses_is_the_sum():
    w = mg.tensor(2.0, requires_grad=True)
    first = w * w
    with mg.no_grad():
        w -= 1
    (first + w * w).backward()
    assert w.grad.item() == 4 + 2


def test_retain_grad_follows_an_update_in_place():
    u = mg.tensor(1.0, requires_grad=True) * 1
    u.retain_grad()
    u *= 3
    (u * u).backward()
    assert u.grad.item() == 6


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        ("w += 1", RuntimeError, "no_grad"),
        ("w.unsqueeze_(0)", RuntimeError, r"x = x\.unsqueeze"),
        ("w **= 2", RuntimeError, "no_grad"),
        ("with mg.no_grad(): w @= mg.eye(2)", RuntimeError, r"w\.copy_"),
        ("2 ** -mg.arange(2)", RuntimeError, r"negative power.*\.float\(\)"),
        ("mg.arange(2) // 0", ZeroDivisionError, "integer"),
        ("3 % mg.arange(2)", ZeroDivisionError, "integer"),
        ("u = w * 1; u.register_hook(lambda g: 1.0); u.sum().backward()", TypeError, "a tensor or None"),
        ("mg.zeros(2).expand(2, 2).view(-1).add_(1)", RuntimeError, "clone"),
        ("w[0] = 1", RuntimeError, "no_grad"),
        ("w.view(-1).zero_()", RuntimeError, "no_grad"),
        ("mg.zeros(2)[[0, 0]] = w", RuntimeError, "twice"),
        ("mg.zeros(1).expand(2).add_(1)", RuntimeError, "clone"),
        ("mg.arange(2).mul_(0.5)", RuntimeError, r"\.float\(\)"),
        ("mg.zeros(1).add_(w)", RuntimeError, r"\(2,\).*\(1,\)"),
        ("mg.zeros(2, 3)[0] = w", RuntimeError, r"\(2,\).*\(3,\)"),
        ("w + mg.ones(3)", RuntimeError, r"add: shapes \(2,\) and \(3,\)"),
        ("mg.ones(2, 3) @ mg.ones(2, 4)", RuntimeError, r"matmul: shapes \(2, 3\) and \(2, 4\)"),
        ("mg.ones(5, 2, 3) @ mg.ones(2, 4)", RuntimeError, r"matmul: shapes \(5, 2, 3\) and \(2, 4\)"),
        ("mg.cat([mg.ones(2, 3), mg.ones(1, 4)], 1)", RuntimeError, r"concat: shapes \(2, 3\) and \(1, 4\)"),
        ("mg.stack([w, mg.ones(3)])", RuntimeError, r"stack: shapes \(2,\) and \(3,\)"),
        ("mg.hadamard(w, mg.ones(1))", RuntimeError, r"hadamard: shapes \(2,\) and \(1,\)"),
        ("w.view(3)", RuntimeError, r"reshape: .*\(3,\).*\(2,\)"),
        ("w.split([1, 2])", RuntimeError, r"split: .*\(1, 2\).*\(2,\)"),
        ("w.bmm(w)", RuntimeError, "3-d"),
        ("w @ w.double()", RuntimeError, "float32 and float64"),
        ("mg.zeros(0).max()", RuntimeError, r"\(0,\)"),
        ("bool(w)", RuntimeError, r"\.any\(\)"),
        ("w[2]", IndexError, r"shape \(2,\)"),
        ("w[0, 0]", IndexError, "too many"),
        ("w.sum().data[0]", IndexError, r"\.item\(\)"),
        ("w[mg.ones(1)]", IndexError, r"\.long\(\)"),
        ("w[mg.tensor([True])]", IndexError, "mask"),
        ("w.sum(1)", IndexError, "dim 1"),
        ("w.gather(0, mg.tensor([-1]))", IndexError, "-1"),
        ("w[::-1]", ValueError, "flip"),
        ("mg.tensor([[1], [2, 3]])", ValueError, "pad_sequence"),
        ("mg.tensor('abc')", TypeError, "numbers"),
        ("mg.tanh([1.0])", TypeError, r"mg\.tensor"),
        ("mg.sum([1.0])", TypeError, r"mg\.tensor"),
        ("w + [1, 2]", TypeError, "list"),
        ("w.masked_fill(w, 0)", TypeError, "boolean"),
        ("w.sum(axis=0, out=None)", TypeError, "unexpected keyword"),
        ("w.to('cuda')", RuntimeError, "CPU only"),
        ("mg.zeros(1, device='cuda')", RuntimeError, "CPU only"),
        *(
            (name, AttributeError, "minigrad does not support it")
            for name in (
                "mg.fft",
                "w.cummax",
                "nn.Conv3d",
                "F.conv3d",
                "mg.optim.Rprop",
                "nn.init.dirac_",
                "nn.Tanh().cuda",
            )
        ),
    ],
)
def test_bad_input_names_the_cause(program, error, message):
    w = mg.ones(2, requires_grad=True)
    with pytest.raises(error, match=message):
        exec(program, {"mg": mg, "nn": nn, "F": F, "w": w})
    assert w.tolist() == [1, 1]


def test_scalar_behaves_as_a_number():
    loss = mg.tensor(1.23456, requires_grad=True)
    assert (f"{loss:.3f}", int(loss), ["a", "b"][mg.tensor([1])], 2 in mg.arange(3)) == ("1.235", 1, "b", True)


def test_seed_repeats_every_kind_of_draw():
    def draws():
        mg.manual_seed(3)
        tensors = mg.randn(2), mg.rand(2), mg.randint(9, (2,)), mg.randperm(5), mg.multinomial(mg.ones(9), 2)
        return [x.tolist() for x in (*tensors, F.dropout(mg.ones(9)), nn.Linear(1, 1).weight)]

    assert draws() == draws()


def test_multinomial_follows_its_weights():
    draws = mg.multinomial(mg.tensor([[1.0, 0, 3], [0, 1, 0]]), 4000, replacement=True)
    assert np.bincount(draws[0].numpy()) / 4000 == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert set(draws[1].tolist()) == {1}
    assert sorted(mg.multinomial(mg.tensor([1.0, 0, 99]), 2).tolist()) == [0, 2]


def test_initial_seed_is_the_last_seed_whatever_was_drawn():
    mg.manual_seed(-1)
    mg.rand(2)
    assert mg.initial_seed() == 2**64 - 1
    assert mg.Generator().manual_seed(5).initial_seed() == 5


def test_initial_seed_of_an_unseeded_process_reproduces_its_stream():
    program = "import minigrad as mg; print(*mg.randint(10**9, (4,)).tolist(), mg.initial_seed())"
    printed = processes.output([sys.executable, "-c", program], cwd=Path(mg.__file__).parents[1])
    *drawn, seed = map(int, printed.split())
    mg.manual_seed(seed)
    assert mg.randint(10**9, (4,)).tolist() == drawn
