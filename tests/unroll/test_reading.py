import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.timeline.model import Timeline
from minigrad.unroll.reading import how_it_was_read

T, B, D, H = 6, 4, 3, 5


@pytest.fixture(autouse=True)
def seeded():
    mg.manual_seed(0)


def read(loss):
    return how_it_was_read(Timeline(loss))


def scored(features):
    logits = nn.Linear(features.shape[-1], 7)(features).reshape(-1, 7)
    return F.cross_entropy(logits, mg.randint(0, 7, (len(logits),)))


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_layer_has_its_steps_and_its_batch(kind, batch_first):
    out, _ = getattr(nn, kind)(D, H, batch_first=batch_first)(mg.randn(8, 20, D))
    steps, batch = (20, 8) if batch_first else (8, 20)
    assert read(scored(out)) == f"{kind}: {steps} steps, a batch of {batch}, a loss at every step"


@pytest.mark.parametrize(
    ("loss_of", "where"),
    [
        (lambda out: out.sum(), "at every step"),
        (lambda out: (out**2).mean().sqrt(), "at every step"),
        (lambda out: (out**2).sum(0).mean(), "at every step"),
        (lambda out: sum(scored(h) for h in out), "at every step"),
        (lambda out: scored(out[-1]), "at the last step"),
        (lambda out: (nn.Linear(H, 2)(out)[-1] ** 2).mean(), "at the last step"),
        (lambda out: scored(out[:, -1]), "at every step"),
        (lambda out: scored(nn.BatchNorm1d(H)(out.reshape(-1, H))), "at every step"),
        (lambda out: scored(mg.cat([out[0], out[-1]], 1)), "at 2 of the steps"),
        (lambda out: (nn.Linear(H, 1)(out).mean() - 1) ** 2, "on pooled steps"),
        (lambda out: scored(out[0]), "at step 1"),
        (lambda out: scored(out[2:]), "at 4 of the steps"),
        (lambda out: scored(out.mean(0)), "on pooled steps"),
        (lambda out: scored(out.amax(0)), "on pooled steps"),
        (lambda out: (out.mean(0) ** 2).sum(), "on pooled steps"),
        (lambda out: scored((nn.Linear(H, 1)(out).softmax(0) * out).sum(0)), "on pooled steps"),
    ],
)
def test_it_says_where_the_loss_is(loss_of, where):
    out, _ = nn.GRU(D, H)(mg.randn(T, B, D))
    assert read(loss_of(out)) == f"GRU: 6 steps, a batch of 4, a loss {where}"


def test_layers_and_directions_are_one_module():
    out, (h, _) = nn.LSTM(D, H, 2, bidirectional=True)(mg.randn(T, B, D))
    start = "LSTM, 2 layers, both directions: 6 steps, a batch of 4, a loss"
    assert read(scored(out)) == f"{start} at every step"
    assert read(scored(mg.cat([h[-2], h[-1]], 1))) == f"{start} at the last step of each direction"


def test_an_encoder_has_no_loss_of_its_own():
    encoder, decoder = nn.GRU(D, H), nn.GRU(D, H)
    _, h = encoder(mg.randn(T, B, D))
    out, _ = decoder(mg.randn(3, B, D), h)
    expected = "encoder (GRU): 6 steps, a batch of 4; decoder (GRU): 3 steps, a batch of 4, a loss at every step"
    assert read(scored(out)) == expected


def test_an_unbatched_cell():
    cell, h = nn.GRUCell(D, H), None
    for x in mg.randn(T, D):
        h = cell(x, h)
    assert read(scored(h)) == "GRU: 6 steps, no batch axis, a loss at the last step"


def test_a_layer_runs_an_unbatched_sequence_as_a_batch_of_one():
    out, _ = nn.LSTM(D, H)(mg.randn(T, D))
    assert read(scored(out)) == "LSTM: 6 steps, a batch of 1, a loss at every step"


def test_a_cell_by_hand_with_a_column_for_each_sequence():
    w, u = mg.randn(H, H, requires_grad=True), mg.randn(H, D, requires_grad=True)
    h, loss = mg.zeros(H, B), 0
    for x in mg.randn(T, D, B):
        h = mg.tanh(w @ h + u @ x)
        loss = loss + (h**2).sum()
    assert read(loss) == "RNN: 6 steps, a batch of 4, a loss at every step"


def test_a_batch_that_no_weight_shows_is_left_out():
    w, h = mg.randn(H, requires_grad=True), mg.ones(B, H)
    for _ in range(T):
        h = w * h
    assert read(h.sum()) == "loop: 6 steps, a loss at the last step"


def test_a_sequence_of_one_step():
    out, _ = nn.LSTM(D, H)(mg.randn(1, 20, D))
    assert read(scored(out)) == "LSTM: 1 step, a batch of 20, a loss at that step"


def test_nan_hides_where_the_loss_is():
    out, _ = nn.LSTM(D, H)(mg.full((T, B, D), float("nan")))
    assert read((out**2)[-1].sum()) == "LSTM: 6 steps, a batch of 4"


def test_without_a_loss_or_without_steps():
    assert read(nn.RNN(D, H)(mg.randn(T, B, D))[0]) == "RNN: 6 steps, a batch of 4"
    assert read(scored(mg.randn(B, H))) == "No time steps were found"
