"""Whole programs and researchers' cells for the benchmark, each written once for minigrad and PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Tensor: TypeAlias = Any  # of either library
Run: TypeAlias = Callable[[], Sequence[Tensor]]
Step: TypeAlias = Callable[[Any, Any], tuple[Any, Tensor]]


def _same_weights(L: ModuleType, modules: Iterable[Any]) -> list[Tensor]:
    """The modules' weights, filled with the same numbers in either library."""
    weights = []
    for module in modules:
        weights += module.parameters()
    random = np.random.default_rng(0)
    for weight in weights:
        values = random.uniform(-0.1, 0.1, tuple(weight.shape))
        weight.data.copy_(L.tensor(values))
    return weights


def _tokens(L: ModuleType, vocabulary: int, *shape: int) -> Tensor:
    random = np.random.default_rng(vocabulary)
    return L.tensor(random.integers(vocabulary, size=shape))


def _noise(L: ModuleType, *shape: int) -> Tensor:
    random = np.random.default_rng(0)
    return L.tensor(random.standard_normal(shape, np.float32))


def _update(L: ModuleType, modules: Sequence[Any], loss_of: Callable[[], Tensor]) -> Run:
    """One update, with clipping and Adam. The first has no dropout, so that its numbers can be compared."""
    for module in modules:
        module.eval()
    weights = _same_weights(L, modules)
    optimizer = L.optim.Adam(weights, lr=0.001)

    def run() -> Sequence[Tensor]:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        norm = L.nn.utils.clip_grad_norm_(weights, 0.25)
        optimizer.step()
        if not modules[0].training:
            for module in modules:
                module.train()
        return [loss.item(), norm.item()]

    return run


def _language_model(L: ModuleType, text: Tensor, embedding: Any, lstm: Any, head: Any) -> Run:
    dropout = L.nn.Dropout(lstm.dropout)

    def loss_of() -> Tensor:
        embedded = dropout(embedding(text[:-1]))
        output, _ = lstm(embedded)
        logits = head(dropout(output))
        targets = text[1:]
        return L.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    return _update(L, [embedding, lstm, head, dropout], loss_of)


def characters(L: ModuleType) -> Run:
    embedding = L.nn.Embedding(100, 32)
    lstm = L.nn.LSTM(32, 128)
    head = L.nn.Linear(128, 100)
    text = _tokens(L, 100, 65, 32)
    return _language_model(L, text, embedding, lstm, head)


def words(L: ModuleType) -> Run:
    embedding = L.nn.Embedding(10_000, 200)
    lstm = L.nn.LSTM(200, 200, 2, dropout=0.2)
    head = L.nn.Linear(200, 10_000)
    text = _tokens(L, 10_000, 36, 20)
    return _language_model(L, text, embedding, lstm, head)


def two_layers(L: ModuleType, vocabulary: int, units: int, steps: int, batch: int) -> Run:
    embedding = L.nn.Embedding(vocabulary, units)
    lstm = L.nn.LSTM(units, units, 2)
    head = L.nn.Linear(units, vocabulary)
    text = _tokens(L, vocabulary, steps + 1, batch)
    return _language_model(L, text, embedding, lstm, head)


def classifier(L: ModuleType) -> Run:
    nn = L.nn
    embedding = nn.Embedding(20_000, 128)
    lstm = nn.LSTM(128, 128, bidirectional=True)
    head = nn.Linear(256, 2)
    lengths = np.random.default_rng(0).integers(10, 61, 32).tolist()
    text = _tokens(L, 20_000, max(lengths), 32)
    labels = _tokens(L, 2, 32)

    def loss_of() -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(embedding(text), lengths, enforce_sorted=False)
        _, (h, _) = lstm(packed)
        both_directions = L.cat([h[0], h[1]], 1)
        return nn.functional.cross_entropy(head(both_directions), labels)

    return _update(L, [embedding, lstm, head], loss_of)


def decoder(L: ModuleType, vocabulary: int = 3000, units: int = 128, steps: int = 10, batch: int = 32) -> Run:
    nn = L.nn
    embedding = nn.Embedding(vocabulary, units)
    gru = nn.GRU(2 * units, units, batch_first=True)
    head = nn.Linear(units, vocabulary)
    query = nn.Linear(units, units)
    key = nn.Linear(units, units)
    score = nn.Linear(units, 1)
    target = _tokens(L, vocabulary, batch, steps + 1)
    memory = _noise(L, batch, 10, units)

    def attend(h: Tensor) -> Tensor:
        features = L.tanh(query(h.permute(1, 0, 2)) + key(memory))
        scores = score(features).squeeze(2).unsqueeze(1)
        return L.bmm(scores.softmax(-1), memory)

    def loss_of() -> Tensor:
        h = memory[:, -1].unsqueeze(0).contiguous()
        outputs = []
        for t in range(steps):
            context = attend(h)
            word = embedding(target[:, t : t + 1])
            output, h = gru(L.cat([word, context], 2), h)
            outputs.append(head(output))
        logits = L.cat(outputs, 1).flatten(0, 1)
        return nn.functional.cross_entropy(logits, target[:, 1:].flatten())

    return _update(L, [embedding, gru, head, query, key, score], loss_of)


def cell_loop(L: ModuleType) -> Run:
    first = L.nn.LSTMCell(1, 48)
    second = L.nn.LSTMCell(48, 48)
    head = L.nn.Linear(48, 1)
    times = np.arange(101) / 10
    phases = np.arange(16)[:, None]
    waves = L.tensor(np.sin(times + phases).astype(np.float32))

    def loss_of() -> Tensor:
        lower = None
        upper = None
        outputs = []
        for x in waves[:, :-1].split(1, dim=1):
            lower = first(x, lower)
            upper = second(lower[0], upper)
            outputs.append(head(upper[0]))
        return L.nn.functional.mse_loss(L.cat(outputs, 1), waves[:, 1:])

    return _update(L, [first, second, head], loss_of)


def sampling(L: ModuleType) -> Run:
    embedding = L.nn.Embedding(100, 256)
    lstm = L.nn.LSTM(256, 256, 2)
    head = L.nn.Linear(256, 100)
    _same_weights(L, [embedding, lstm, head])

    def run() -> Sequence[Tensor]:
        """Gives only the first token's probabilities, since the libraries draw different tokens from them."""
        token = L.tensor([[0]])
        state = None
        probabilities = []
        with L.no_grad():
            for _ in range(50):
                output, state = lstm(embedding(token), state)
                probabilities.append(head(output[0]).softmax(-1))
                token = L.multinomial(probabilities[-1], 1)
        return probabilities[:1]

    return run


PROGRAMS = {
    "characters": characters,
    "words": words,
    "packed classifier": classifier,
    "decoder with attention": decoder,
    "loop over two cells": cell_loop,
    "sampling": sampling,
}


# Each of these gives its layers, the shapes of its state without the batch, and its step: (state, x) -> state, y.

Cell: TypeAlias = tuple[list[Any], list[tuple[int, ...]], Step]


def zoneout(L: ModuleType, inputs: int, units: int) -> Cell:
    linear = L.nn.Linear(inputs + units, 4 * units)

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        old_h, old_c = state
        i, f, g, o = linear(L.cat([x, old_h], 1)).chunk(4, 1)
        c = f.sigmoid() * old_c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        rate = 0.1 if linear.training else 0.0
        keep_h = (L.rand_like(c) < rate).float()
        keep_c = (L.rand_like(c) < rate).float()
        h = keep_h * old_h + (1 - keep_h) * h
        c = keep_c * old_c + (1 - keep_c) * c
        return (h, c), h

    return [linear], [(units,)] * 2, step


def spiking(L: ModuleType, inputs: int, units: int) -> Cell:
    feed = L.nn.Linear(inputs, units)
    recurrent = L.nn.Linear(units, units, bias=False)

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        voltage, spikes = state
        voltage = 0.9 * voltage * (1 - spikes.detach()) + feed(x) + recurrent(spikes)
        smooth = L.sigmoid(4 * (voltage - 1))
        spikes = (voltage > 1).float() + (smooth - smooth.detach())  # a threshold, with the gradient of a sigmoid
        return (voltage, spikes), spikes

    return [feed, recurrent], [(units,)] * 2, step


def layer_norm_lstm(L: ModuleType, inputs: int, units: int) -> Cell:
    linear = L.nn.Linear(inputs + units, 4 * units)
    gates_norm = L.nn.LayerNorm(4 * units)
    c_norm = L.nn.LayerNorm(units)

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        h, c = state
        gates = gates_norm(linear(L.cat([x, h], 1)))
        i, f, g, o = gates.chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c_norm(c).tanh()
        return (h, c), h

    return [linear, gates_norm, c_norm], [(units,)] * 2, step


def state_space(L: ModuleType, inputs: int, units: int) -> Cell:
    feed = L.nn.Linear(inputs, units)
    pace = L.nn.Linear(inputs, units)
    write = L.nn.Linear(inputs, 16)
    read = L.nn.Linear(inputs, 16)
    rates = L.nn.Embedding(units, 16)

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        delta = L.nn.functional.softplus(pace(x))
        decay = L.exp(delta[:, :, None] * -rates.weight.exp())
        drive = delta * feed(x)
        (h,) = state
        h = decay * h + drive[:, :, None] * write(x)[:, None, :]
        y = (h * read(x)[:, None, :]).sum(2)
        return (h,), y

    return [feed, pace, write, read, rates], [(units, 16)], step


def linear_attention(L: ModuleType, inputs: int, units: int) -> Cell:
    size = units // 4  # one head of four
    query = L.nn.Linear(inputs, size)
    key = L.nn.Linear(inputs, size)
    value = L.nn.Linear(inputs, size)

    def step(state: Any, x: Tensor) -> tuple[Any, Tensor]:
        memory, keys = state
        q = L.nn.functional.elu(query(x)) + 1
        k = L.nn.functional.elu(key(x)) + 1
        memory = memory + k[:, :, None] * value(x)[:, None, :]
        keys = keys + k
        retrieved = (q[:, None, :] @ memory)[:, 0]
        total = (q * keys).sum(1, keepdim=True)
        return (memory, keys), retrieved / total

    return [query, key, value], [(size, size), (size,)], step


RESEARCH_CELLS = {
    "zoneout LSTM": zoneout,
    "spiking neuron": spiking,
    "LayerNorm LSTM": layer_norm_lstm,
    "selective state space": state_space,
    "linear attention": linear_attention,
}


def research_cell(L: ModuleType, name: str, size: tuple[int, int, int, int]) -> Run:
    """Forward and backward: under `scan` where there is one, and else as a loop. The first run has no random masks."""
    batch, steps, inputs, units = size
    modules, shapes, step = RESEARCH_CELLS[name](L, inputs, units)
    for module in modules:
        module.eval()
    weights = _same_weights(L, modules)
    xs = _noise(L, steps, batch, inputs)

    def loop(step: Step, state: Any, xs: Tensor) -> tuple[Any, Tensor]:
        ys = []
        for x in xs:
            state, y = step(state, x)
            ys.append(y)
        return state, L.stack(ys)

    scan = getattr(L, "scan", loop)

    def run() -> Sequence[Tensor]:
        for weight in weights:
            weight.grad = None
        state = tuple(L.zeros(batch, *shape) for shape in shapes)
        _, ys = scan(step, state, xs)
        ys.sum().backward()
        modules[0].train()
        return [weight.grad for weight in weights]

    return run
