"""The CTC loss against PyTorch, and against a sum over all paths."""

import itertools
import math

import numpy as np
import pytest

import minigrad as mg
from minigrad.nn import functional as F

torch = pytest.importorskip("torch")


def loss_and_gradient(library, logits, targets, *lengths, **settings):
    logits = library.tensor(logits, requires_grad=True)
    loss = library.nn.CTCLoss(**settings)(logits.log_softmax(-1), library.tensor(targets).long(), *lengths)
    loss.sum().backward()
    return loss.detach().numpy(), logits.grad.numpy()


def assert_agrees(*arguments, rtol=1e-9, **settings):
    ours, theirs = (loss_and_gradient(library, *arguments, **settings) for library in (mg, torch))
    for mine, right in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, right, rtol=rtol, atol=rtol, strict=True)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("seed", range(12))
def test_random_batches_agree_with_repeats_empty_targets_and_targets_that_do_not_fit(seed, reduction):
    random = np.random.default_rng(seed)
    blank = seed % 3
    logits = random.normal(size=(6, 4, 3))
    input_lengths = random.integers(0, 7, 4).tolist()
    target_lengths = random.integers(0, 5, 4).tolist()
    padded = (blank + random.integers(1, 3, (4, 4))) % 3
    is_label = np.arange(4) < np.array(target_lengths)[:, None]
    for targets in (np.where(is_label, padded, -1), padded[is_label]):
        settings = {"blank": blank, "reduction": reduction, "zero_infinity": True}
        assert_agrees(logits, targets, input_lengths, target_lengths, **settings)


def test_one_sequence_without_a_batch_axis_agrees():
    logits = np.random.default_rng(0).normal(size=(5, 3))
    assert_agrees(logits, [1, 1, 2], (5,), (3,), reduction="none")


def test_a_long_sequence_agrees_in_float32():
    random = np.random.default_rng(0)
    logits = random.normal(size=(200, 2, 20)).astype(np.float32)
    assert_agrees(logits, random.integers(1, 20, (2, 30)), [200, 150], [30, 12], rtol=1e-4)


def test_the_loss_and_its_gradient_are_those_of_a_sum_over_all_paths():
    log_probs = mg.tensor(np.random.default_rng(0).normal(size=(4, 3)), requires_grad=True)  # not normalized
    total = 0
    for path in itertools.product(range(3), repeat=4):
        if [label for label, _ in itertools.groupby(path) if label != 0] == [2, 2]:
            total += log_probs[range(4), path].sum().exp()
    right = -total.log()
    loss = F.ctc_loss(log_probs, mg.tensor([2, 2]), mg.tensor(4), mg.tensor(2), reduction="sum")
    assert loss.item() == pytest.approx(right.item(), rel=1e-12)
    np.testing.assert_allclose(*(mg.autograd.grad(y, log_probs)[0].numpy() for y in (loss, right)), atol=1e-12)


def test_a_target_that_does_not_fit_has_an_infinite_loss():
    assert F.ctc_loss(mg.zeros(2, 1, 2).log_softmax(2), mg.tensor([[1, 1]]), [2], [2]).item() == math.inf


def test_a_probability_of_zero_and_a_nan_in_the_padding_leave_the_gradient_finite():
    log_probs = mg.tensor([[-math.inf, 0], [0, -math.inf], [math.nan, math.nan]], requires_grad=True)
    loss = F.ctc_loss(log_probs, mg.tensor([1]), [2], [1])
    loss.backward()
    assert (loss.item(), log_probs.grad.tolist()) == (0, [[0, -1], [-1, 0], [0, 0]])


@pytest.mark.parametrize(
    ("targets", "input_lengths", "target_lengths", "message"),
    [
        ([[1], [1]], [4, 5], [1, 1], "input_lengths must be 2 integers from 0 to 4"),
        ([[1], [1]], [4], [1, 1], "input_lengths must be 2 integers"),
        ([[1], [1]], [4, 4], [1, 2], "target_lengths must be 2 integers from 0 to 1"),
        ([1, 1, 1], [4, 4], [1, 1], r"targets of shape \(2, S\) or \(2,\)"),
        ([[1], [0]], [4, 4], [1, 1], "target 1 holds the blank"),
        ([[1], [3]], [4, 4], [1, 1], "ctc_loss.*3"),
    ],
)
def test_bad_arguments_are_named(targets, input_lengths, target_lengths, message):
    with pytest.raises((ValueError, RuntimeError, IndexError), match=message):
        F.ctc_loss(mg.zeros(4, 2, 3), mg.tensor(targets), input_lengths, target_lengths)
