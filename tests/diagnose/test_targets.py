"""`batch-as-time`, `target-is-input` and `sees-future`: each mistake in several spellings, and its correct twins."""

import linecache

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from minigrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from minigrad.utils.data import DataLoader, TensorDataset

KINDS = ("batch-as-time", "target-is-input", "sees-future")
B, T, V, H = 5, 9, 11, 6


@pytest.fixture(autouse=True)
def seeded():
    mg.manual_seed(0)


def found(loss):
    return [finding for finding in mg.diagnose(loss) if finding.kind in KINDS]


def kinds(loss):
    return [finding.kind for finding in found(loss)]


def line_of(loss):
    (finding,) = found(loss)
    return linecache.getline(finding.file, finding.line)


def tokens(batch=B, steps=T + 1):
    return mg.randint(V, (batch, steps))


def class_loss(out, y):
    logits = nn.Linear(out.shape[-1], V)(out)
    return F.cross_entropy(logits.reshape(-1, V), y.reshape(-1))


# Models of tokens. Each takes inputs and targets of shape (batch, time).


def layer(x, y, **options):
    rnn = nn.LSTM(4, H, **{"batch_first": True, **options})
    out, _ = rnn(nn.Embedding(V, 4)(x))
    return class_loss(out, y)


def stacked(x, y):
    return layer(x, y, num_layers=2, dropout=0.3)


def one_hot_time_first(x, y):
    out, _ = nn.GRU(V, H)(F.one_hot(x.T, V).float())
    return nn.CrossEntropyLoss()(nn.Linear(H, V)(out).permute(1, 2, 0), y)


def cell_loop(x, y):
    embed, cell, head = nn.Embedding(V, 4), nn.GRUCell(4, H), nn.Linear(H, V)
    h, loss = None, 0
    for t in range(x.shape[1]):
        h = cell(embed(x[:, t]), h)
        loss = loss + F.nll_loss(head(h).log_softmax(-1), y[:, t])
    return loss


def by_hand(x, y):
    w, u = nn.Parameter(mg.randn(H + V, H) / 3), nn.Parameter(mg.randn(H, V))
    h, loss = mg.zeros(len(x), H), 0
    for t in range(x.shape[1]):
        h = mg.tanh(mg.cat([h, mg.tensor(np.eye(V, dtype=np.float32)[x[:, t].numpy()])], 1) @ w)
        loss = loss - (F.one_hot(y[:, t], V) * (h @ u).softmax(-1).log()).sum()
    return loss


def scanned(x, y):
    wx, wh = nn.Parameter(mg.randn(V, H)), nn.Parameter(mg.randn(H, H) / 3)

    def step(h, x_t):
        h = mg.tanh(x_t @ wx + h @ wh)
        return h, h

    _, out = mg.scan(step, mg.zeros(len(x), H), F.one_hot(x.T, V).float())
    return -nn.Linear(H, V)(out).log_softmax(-1).gather(2, y.T.unsqueeze(-1)).mean()


def floats(x, y):
    x, y = (mg.tensor(np.sin(data.numpy() + 0.5), dtype=mg.float32) for data in (x, y))
    out, _ = nn.RNN(1, H, batch_first=True)(x.unsqueeze(-1))
    return ((nn.Linear(H, 1)(out).squeeze(-1) - y) ** 2).mean()


def vectors(x, y):
    table = mg.randn(V, 3)
    out, _ = nn.GRU(3, H, batch_first=True)(table[x])
    return F.mse_loss(nn.Linear(H, 3)(out), table[y])


def column_vectors(x, y):
    wx, wh, wy = (nn.Parameter(mg.randn(*shape) / 3) for shape in [(H, V), (H, H), (V, H)])
    h, loss = mg.zeros(H, 1), 0
    for token, target in zip(x[0].tolist(), y[0].tolist(), strict=True):
        h = mg.tanh(wx @ mg.eye(V)[:, token : token + 1] + wh @ h)
        e = (wy @ h).exp()
        loss = loss - (e / e.sum())[target, 0].log()
    return loss


def packed(x, y, **options):
    lengths = [x.shape[1] - i % 3 for i in range(len(x))]
    data = pack_padded_sequence(nn.Embedding(V, 4)(x), lengths, batch_first=True, enforce_sorted=False)
    out, _ = pad_packed_sequence(nn.LSTM(4, H, **options)(data)[0], batch_first=True)
    return class_loss(out, y.masked_fill(mg.arange(x.shape[1]) >= mg.tensor(lengths)[:, None], -100))


def attention(x, y, is_causal=True):
    out, _ = nn.GRU(4, H, batch_first=True)(nn.Embedding(V, 4)(x))
    scores = out @ out.transpose(1, 2)
    if is_causal:
        scores = scores.masked_fill(mg.ones(x.shape[1], x.shape[1]).triu(1).bool(), -1e9)
    return class_loss(scores.softmax(-1) @ out, y)


def decoder(x, y):
    """Its encoder reads the targets, as an autoencoder's does."""
    embed = nn.Embedding(V, 4)
    memory, h = nn.GRU(4, H, batch_first=True)(embed(y))
    out, _ = nn.GRU(4, H, batch_first=True)(embed(x), h)
    context = (out @ memory.transpose(1, 2)).softmax(-1) @ memory
    return class_loss(mg.cat([context, out], -1), y)


def batch_norm(x, y):
    out, _ = nn.GRU(4, H, batch_first=True)(nn.Embedding(V, 4)(x))
    return class_loss((out - out.mean((0, 1))) / out.std((0, 1)), y)


def frozen(x, y, **options):
    embedding = nn.Embedding(V, 4).requires_grad_(False)
    return class_loss(nn.GRU(4, H, batch_first=True, **options)(embedding(x))[0], y)


def python_ints(x, y):
    table, w, u = (nn.Parameter(mg.randn(*shape) / 3) for shape in [(V, H), (H, H), (V, H)])
    h, loss = mg.zeros(H), 0
    for token, target in zip(x[0].tolist(), y[0].tolist(), strict=True):
        h = mg.tanh(table[token] + w @ h)
        loss = loss - (u @ h).log_softmax(0)[target]
    return loss


BATCHED = [layer, stacked, one_hot_time_first, cell_loop, by_hand, scanned, floats, vectors, attention, batch_norm]
MODELS = [*BATCHED, column_vectors, python_ints, packed, decoder]


@pytest.mark.parametrize("model", MODELS)
def test_next_token_models_and_taggers_are_correct(model):
    data = tokens()
    assert kinds(model(data[:, :-1], data[:, 1:])) == []
    assert kinds(model(data, tokens())) == []


@pytest.mark.parametrize("model", MODELS)
def test_unshifted_targets(model):
    data = tokens()
    assert kinds(model(data, mg.tensor(data.tolist()))) == ["target-is-input"]


@pytest.mark.parametrize("model", BATCHED)
def test_steps_across_the_shift(model):
    data = tokens()
    assert kinds(model(data[:, :-1].T, data[:, 1:].T)) == ["batch-as-time"]


def test_frozen_embedding():
    data = tokens()
    assert kinds(frozen(data, data)) == ["target-is-input"]
    assert kinds(frozen(data[:, :-1], data[:, 1:], bidirectional=True)) == ["sees-future"]
    assert kinds(frozen(data[:, :-1], data[:, 1:])) == []
    assert kinds(frozen(data.masked_fill(mg.rand(data.shape) < 0.2, 0), data, bidirectional=True)) == []


def test_one_short_sequence():
    hihell = mg.tensor([[0, 1, 0, 2, 3, 3]])
    assert kinds(layer(hihell, hihell)) == ["target-is-input"]
    words, tags = mg.tensor([[0, 1, 2, 3, 4]]), mg.tensor([[0, 1, 2, 3, 4]])  # both numbered as they appear
    assert kinds(layer(words, tags)) == []


def test_an_output_that_is_made_before_the_step_reads_its_target():
    x, embed, cell, head = tokens(), nn.Embedding(V, 4), nn.GRUCell(4, H), nn.Linear(H, V)
    h, loss = mg.zeros(B, H), 0
    for t in range(T):
        loss = loss + F.cross_entropy(head(h), x[:, t])
        h = cell(embed(x[:, t]), h)
    assert kinds(loss) == []


def test_lines():
    data = tokens()
    assert "F.cross_entropy" in line_of(layer(data, data))
    assert "= rnn(" in line_of(layer(data[:, :-1], data[:, 1:], batch_first=False, num_layers=2))
    assert "= rnn(" in line_of(layer(data[:, :-1], data[:, 1:], bidirectional=True))
    assert "scores = out @" in line_of(attention(data[:, :-1], data[:, 1:], is_causal=False))


@pytest.mark.parametrize("shift", [1, 3])
@pytest.mark.parametrize("batch", [1, B])
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("model", [layer, packed])
def test_bidirectional_language_model(model, layers, batch, shift):
    data = tokens(batch, 14)
    assert kinds(model(data[:, :-shift], data[:, shift:], bidirectional=True, num_layers=layers)) == ["sees-future"]


def test_bidirectional_by_hand():
    data = tokens()
    x = nn.Embedding(V, 4)(data[:, :-1])
    ahead, _ = nn.GRU(4, H, batch_first=True)(x)
    behind = nn.GRU(4, H, batch_first=True)(x.flip(1))[0].flip(1)
    assert kinds(class_loss(mg.cat([ahead, behind], -1), data[:, 1:])) == ["sees-future"]
    from_both_sides = mg.cat([ahead[:, :-2], behind[:, 2:]], -1)
    assert kinds(class_loss(from_both_sides, data[:, 1:-2])) == []
    assert kinds(class_loss(ahead, data[:, 1:]) + class_loss(behind[:, 1:], data[:, :-2])) == []


def test_bidirectional_look_alikes():
    data = tokens()
    is_masked = mg.rand(data.shape) < 0.2
    masked = data.masked_fill(is_masked, 0)
    blanks = mg.zeros_like(data)
    for x, y in [
        (data, tokens()),
        (masked, data),
        (masked, data.masked_fill(~is_masked, -100)),
        (data, data.flip(1)),
        (data[:, 2:], data[:, :-2]),
        (mg.cat([data[:, :4], blanks, blanks, blanks], 1), mg.cat([blanks, blanks, blanks, data[:, :4]], 1)),
        (blanks, blanks),
        (data[:, :1].expand(B, T), data[:, :1].expand(B, T)),
    ]:
        assert kinds(layer(x, y, bidirectional=True)) == []


def test_autoencoders():
    x = mg.randn(B, T, 8)

    def reconstructed(inputs, width):
        return nn.Linear(width, 8)(nn.LSTM(inputs.shape[-1], width, batch_first=True)(inputs)[0])

    code = nn.GRU(8, 12, batch_first=True)(x)[1][0]
    assert kinds(F.mse_loss(reconstructed(code[:, None].expand(B, T, 12), 12), x)) == []
    assert kinds(F.mse_loss(reconstructed(x, 3), x)) == []
    assert kinds(F.mse_loss(reconstructed(x + 0.1 * mg.randn_like(x), 12), x)) == []
    assert kinds(F.mse_loss(reconstructed(F.dropout(x, 0.2), 12), x)) == []
    assert kinds(F.mse_loss(x - reconstructed(x, 12), mg.randn_like(x))) == []
    assert kinds(((x - reconstructed(x, 12)) * mg.randn_like(x)).sum()) == []
    assert kinds(F.mse_loss(reconstructed(reconstructed(reconstructed(x, 20), 10), 20), x)) == []
    mean = reconstructed(x, 12)
    assert kinds(F.mse_loss(nn.Linear(8, 8)(mean + mean.exp() * mg.randn_like(mean)), x)) == []
    assert kinds(F.mse_loss(reconstructed(x, 12), x)) == ["target-is-input"]


def last_step_loss(x, y, **options):
    out, _ = nn.LSTM(x.shape[-1], H, **options)(x)
    return F.mse_loss(nn.Linear(out.shape[-1], 1)(out[:, -1]), y)


def test_windows_of_a_series():
    series = mg.sin(mg.arange(100.0) / 7)[:, None]
    windows = mg.stack([series[i : i + T] for i in range(20)])
    assert kinds(last_step_loss(windows, series[T : T + 20], batch_first=True, bidirectional=True)) == []
    assert kinds(last_step_loss(windows, series[T - 1 : T + 19], batch_first=True)) == ["target-is-input"]
    for pieces in windows, series.reshape(10, 10, 1):
        out, _ = nn.GRU(1, H, batch_first=True)(pieces[:-1])
        assert kinds(F.mse_loss(nn.Linear(H, 1)(out), pieces[1:])) == []


def first_batch(*tensors, size=B, **options):
    return next(iter(DataLoader(TensorDataset(*tensors), size, **options)))


@pytest.mark.parametrize("size", [B, T])
def test_loader_of_floats(size):
    x, y = first_batch(mg.randn(20, T, 3).double(), mg.randn(20, 1), size=size)
    x = x.float()[:, :, :2] / 2
    assert "nn.LSTM" in line_of(last_step_loss(x, y))
    assert kinds(last_step_loss(x, y, batch_first=True)) == []
    assert kinds(nn.GRU(2, H)(x.transpose(0, 1))[0].sum()) == []
    assert kinds(nn.GRU(2, H)(x.reshape(T, size, 2))[0].sum()) == ["batch-as-time"]


@pytest.mark.parametrize("model", [layer, stacked, one_hot_time_first, cell_loop, scanned, vectors])
def test_loader_of_tokens(model):
    x, y = first_batch(tokens(20), tokens(20), shuffle=True)
    assert kinds(model(x, y)) == []
    assert kinds(model(x.T, y.T)) == ["batch-as-time"]


@pytest.mark.parametrize("batch_first", [False, True])
def test_loader_with_a_collate_fn(batch_first):
    items = [mg.randn(T - i, 3) for i in range(B)]
    (batch,) = DataLoader(items, B, collate_fn=lambda rows: {"x": pad_sequence(rows, batch_first)})
    assert kinds(nn.GRU(3, H, batch_first=batch_first)(batch["x"])[0].sum()) == []
    assert kinds(nn.GRU(3, H, batch_first=not batch_first)(batch["x"])[0].sum()) == ["batch-as-time"]


def test_a_collate_fn_that_keeps_a_list():
    (batch,) = DataLoader(np.ones((B, B, 3), np.float32), B, True, collate_fn=lambda rows: list(map(mg.tensor, rows)))
    gru = nn.GRU(3, H)
    assert kinds(sum(gru(sequence)[0].sum() for sequence in batch)) == []  # each is as long as the batch is large


def test_a_loader_whose_items_are_steps():
    data = tokens(30, 4)
    assert kinds(layer(*first_batch(data[:-1], data[1:], size=T), batch_first=False)) == []
    (x,) = first_batch(mg.randn(30, 3))
    assert kinds(nn.GRU(3, H)(x)[0].sum()) == []


def test_odd_graphs():
    w = nn.Parameter(mg.tensor(0.5))
    h = mg.tensor(0.0)
    for x in [1.0, float("nan"), 3.0]:
        h = mg.tanh(w * h + x)
    assert kinds((h - mg.tensor(1.0)) ** 2) == []
    assert kinds(w * 2) == []
    assert kinds(layer(tokens(1, 1), tokens(1, 1))) == []
    assert kinds(layer(tokens(), mg.full((B, T + 1), -100))) == []
