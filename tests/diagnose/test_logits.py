"""Probabilities in a loss that wants logits, and the reverse."""

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.distributions import Categorical
from minigrad.nn import functional as F

STEPS, BATCH, CLASSES = 6, 4, 5


def findings(loss_of):
    """`loss_of` gets logits of shape (steps × batch, classes), and a class for each row."""
    mg.manual_seed(0)
    outputs, _ = nn.GRU(3, 8)(mg.randn(STEPS, BATCH, 3))
    logits = nn.Linear(8, CLASSES)(outputs).reshape(-1, CLASSES)
    return mg.diagnose(loss_of(logits, mg.randint(CLASSES, (STEPS * BATCH,))))


def hot(y):
    return F.one_hot(y, CLASSES).float()


def ctc(scores):
    return F.ctc_loss(scores.view(STEPS, BATCH, CLASSES), mg.randint(1, CLASSES, (BATCH, 2)), [6] * 4, [2] * 4)


MISTAKES = [
    lambda z, y: F.cross_entropy(z.softmax(1), y),
    lambda z, y: nn.CrossEntropyLoss()(nn.Softmax(dim=-1)(z), y),
    lambda z, y: F.cross_entropy(z.softmax(1), hot(y)),
    lambda z, y: F.cross_entropy(F.dropout(z.softmax(1)), y, label_smoothing=0.1),
    lambda z, y: F.cross_entropy(z.exp() / z.exp().sum(1, keepdim=True), y),
    lambda z, y: F.cross_entropy(mg.stack([row.softmax(0) for row in z]), y),
    lambda z, y: sum(F.cross_entropy(z[i : i + 1].softmax(1), y[i : i + 1]) for i in range(len(y))),
    lambda z, y: F.cross_entropy(z.sigmoid(), y),
    lambda z, y: F.nll_loss(z.softmax(1).log_softmax(1), y),
    lambda z, y: -Categorical(logits=z.softmax(1)).log_prob(y).mean(),
    lambda z, y: F.binary_cross_entropy_with_logits(z.sigmoid(), hot(y)),
    lambda z, y: nn.BCEWithLogitsLoss()(z.sigmoid()[:, 0], hot(y)[:, 0]),
    lambda z, y: F.binary_cross_entropy(z.sigmoid().sigmoid(), hot(y)),
    lambda z, y: F.nll_loss(z, y),
    lambda z, y: nn.NLLLoss(ignore_index=0)(z, y),
    lambda z, y: F.nll_loss(z, y, reduction="none").sum(),
    lambda z, y: F.nll_loss(z, y, weight=mg.rand(CLASSES)),
    lambda z, y: nn.NLLLoss()(z.softmax(1), y),
    lambda z, y: ctc(z),
    lambda z, y: ctc(z.softmax(1)),
]
CORRECT = [
    lambda z, y: F.cross_entropy(z, y),
    lambda z, y: F.cross_entropy(z.log_softmax(1), y),  # a second log_softmax changes nothing
    lambda z, y: F.cross_entropy(z.softmax(1).log(), y),
    lambda z, y: F.cross_entropy(30 * z.sigmoid(), y),
    lambda z, y: F.cross_entropy(z, (2 * z).softmax(1)),
    lambda z, y: F.cross_entropy(nn.Linear(CLASSES, CLASSES)(z.softmax(1)), y),
    lambda z, y: F.cross_entropy(nn.Linear(CLASSES, CLASSES)(z.sigmoid().log_softmax(1)), y),
    lambda z, y: F.nll_loss(z.log_softmax(1), y),
    lambda z, y: F.nll_loss((z.softmax(1) + 1e-8).log(), y),
    lambda z, y: F.nll_loss(z, y) + z.logsumexp(1).mean(),
    lambda z, y: F.binary_cross_entropy(z.sigmoid(), hot(y)),
    lambda z, y: F.binary_cross_entropy_with_logits(z, hot(y)),
    lambda z, y: F.mse_loss(z.softmax(1), hot(y)),
    lambda z, y: F.mse_loss(F.softplus(z.sigmoid()), hot(y)),
    lambda z, y: (z.sigmoid().softmax(0) * z).sum(),  # attention with bounded scores
    lambda z, y: -Categorical(z.softmax(1)).log_prob(y).mean(),
    lambda z, y: ctc(z.log_softmax(1)),
]


@pytest.mark.parametrize("loss_of", MISTAKES)
def test_the_mistake_is_found_once_at_its_line(loss_of):
    (finding,) = findings(loss_of)
    assert (finding.kind, finding.file) == ("double-softmax", __file__)
    assert finding.line == loss_of.__code__.co_firstlineno or "ctc_loss" in finding.measured


@pytest.mark.parametrize("loss_of", CORRECT)
def test_a_correct_loss_gives_nothing(loss_of):
    assert findings(loss_of) == []


def test_the_finding_points_at_the_softmax_and_reads_like_a_linters():
    def loss_of(z, y):
        probabilities = (0 * z).softmax(1)
        return F.cross_entropy(probabilities, y)

    (finding,) = findings(loss_of)
    first, second, *_ = str(finding).splitlines()
    assert first.endswith(f"test_logits.py:{loss_of.__code__.co_firstlineno + 1}: [double-softmax]")
    assert second.endswith("between 0.2 and 0.2.")


def test_a_softmax_in_each_step_that_is_written_into_a_buffer():
    cell, head = nn.GRUCell(3, 8), nn.Sequential(nn.Linear(8, CLASSES), nn.Softmax(1))
    h, outputs = None, mg.zeros(STEPS, BATCH, CLASSES)
    for t, x in enumerate(mg.randn(STEPS, BATCH, 3)):
        h = cell(x, h)
        outputs[t] = head(h)
    loss = F.cross_entropy(outputs.permute(1, 2, 0), mg.randint(CLASSES, (BATCH, STEPS)))
    assert [finding.kind for finding in mg.diagnose(loss)] == ["double-softmax"]
