"""PyTorch cannot look inside its layers, so here it runs its cells by hand, with a copy of the weights per step."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn

torch = pytest.importorskip("torch")

T, BATCH, SIZE = 4, 3, 2
PARTS = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]


def torch_cell(kind, layer, suffix):
    weights = {part: torch.tensor(getattr(layer, part + suffix).tolist(), dtype=torch.float64) for part in PARTS}
    cell = getattr(torch.nn, f"{kind}Cell")(weights["weight_ih"].shape[1], SIZE).double()
    cell.load_state_dict(weights)
    return cell


def torch_layers(kind, layer, x, lengths):
    """The top outputs, and for each row of the grid its suffix, its cells and its h at each step."""
    xs, rows = list(torch.tensor(x.numpy())), {}
    for depth in range(layer.num_layers):
        outputs = []
        for suffix in (f"l{depth}", f"l{depth}_reverse"):
            cells = [torch_cell(kind, layer, f"_{suffix}") for _ in range(T)]
            state, hs = [torch.zeros(BATCH, SIZE).double()] * (2 if kind == "LSTM" else 1), [None] * T
            for t in reversed(range(T)) if "reverse" in suffix else range(T):
                new = cells[t](xs[t], tuple(state)) if kind == "LSTM" else [cells[t](xs[t], state[0])]
                state = [torch.where((t < lengths)[:, None], a, b) for a, b in zip(new, state, strict=True)]
                hs[t] = state[0]
                hs[t].retain_grad()
            rows[suffix] = cells, hs
            outputs.append(hs)
        xs = [torch.cat(pair, dim=1) for pair in zip(*outputs, strict=True)]
    return torch.stack(xs) * (torch.arange(T)[:, None] < lengths)[..., None], rows


@pytest.mark.parametrize("lengths", [None, [4, 1, 3]])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_stacked_bidirectional_layers(kind, lengths):
    layer, x = getattr(nn, kind)(3, SIZE, num_layers=2, bidirectional=True).double(), mg.randn(T, BATCH, 3).double()
    u = mg.unroll((layer(x, lengths=lengths)[0] - 1).square().sum())
    output, rows = torch_layers(kind, layer, x, torch.tensor(lengths or [T] * BATCH))
    losses = (output - 1).square().sum((1, 2))
    for suffix, (cells, hs) in rows.items():
        grads = torch.autograd.grad(losses.sum(), hs, retain_graph=True)
        assert_allclose(u.values(f"{suffix}.h"), torch.stack(hs).detach(), atol=1e-12)
        assert_allclose(u.grads(f"{suffix}.h"), torch.stack(grads), atol=1e-12)
        assert_allclose(u.grad_norms(f"{suffix}.h"), [grad.norm() for grad in grads], atol=1e-12)
        for part in PARTS:
            uses, ours = [getattr(cell, part) for cell in cells], getattr(layer, f"{part}_{suffix}")
            terms = np.array([torch.stack(torch.autograd.grad(loss, uses, retain_graph=True)) for loss in losses])
            assert_allclose(u.paths(ours), terms, atol=1e-12)
            assert_allclose(u.contributions(ours), terms.sum(0), atol=1e-12)


def torch_lstm(lstm, x, lengths):
    """Every named tensor at every step. A row that has ended keeps its state."""
    w = {part: torch.tensor(getattr(lstm, f"{part}_l0").tolist(), dtype=torch.float64) for part in PARTS}
    h = c = torch.zeros(BATCH, SIZE).double()
    steps = []
    for t, x_t in enumerate(torch.tensor(x.numpy(), requires_grad=True)):
        running = (t < lengths)[:, None]
        x_t = x_t * running
        i, f, g, o = (x_t @ w["weight_ih"].T + h @ w["weight_hh"].T + w["bias_ih"] + w["bias_hh"]).chunk(4, dim=1)
        i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
        c = torch.where(running, f * c + i * g, c)
        h = torch.where(running, o * c.tanh(), h)
        steps.append({"x": x_t, "i": i, "f": f, "g": g, "o": o, "c": c, "h": h})
    return steps


@pytest.fixture(params=[None, [4, 1, 3]], ids=["full", "ragged"])
def lstm_pair(request):
    lstm, x = nn.LSTM(3, SIZE).double(), mg.randn(T, BATCH, 3).double()
    h_n = lstm(x, lengths=request.param)[1][0]
    return mg.unroll(h_n.square().sum()), torch_lstm(lstm, x, torch.tensor(request.param or [T] * BATCH))


@pytest.mark.parametrize("name", "xifgoch")
def test_an_lstms_gates_and_their_gradients(lstm_pair, name):
    u, steps = lstm_pair
    tensors = [step[name] for step in steps]
    grads = torch.autograd.grad(steps[-1]["h"].square().sum(), tensors)
    assert_allclose(u.values(name), torch.stack(tensors).detach(), atol=1e-12)
    assert_allclose(u.grads(name), torch.stack(grads), atol=1e-12)


@pytest.mark.parametrize(("name", "t", "k"), [("h", 3, 0), ("h", 2, 1), ("c", 3, 0), ("c", 3, 2), ("f", 2, 0)])
def test_an_lstms_jacobians(lstm_pair, name, t, k):
    u, steps = lstm_pair
    rows = [torch.autograd.grad(y, steps[k][name], retain_graph=True)[0] for y in steps[t][name].flatten()]
    expected = torch.stack(rows).reshape(BATCH, SIZE, BATCH, SIZE)
    assert_allclose(u.jacobian(name, t, k), expected, atol=1e-12)
    assert_allclose(u.jacobian(name, t, k, batch=1), expected[1, :, 1], atol=1e-12)


def test_a_tied_embedding_divides_between_the_steps_and_the_head():
    embedding, gru, tokens = nn.Embedding(5, SIZE).double(), nn.GRU(SIZE, SIZE).double(), [[1], [4], [1], [0]]
    u = mg.unroll((gru(embedding(mg.tensor(tokens)))[0] @ embedding.weight.T).square().sum())

    head = torch.tensor(embedding.weight.tolist(), dtype=torch.float64, requires_grad=True)
    tables, cell, h, loss = [copy.deepcopy(head) for _ in tokens], torch_cell("GRU", gru, "_l0"), None, 0
    for table, token in zip(tables, tokens, strict=True):
        h = cell(table[token], h)
        loss = loss + (h @ head.T).square().sum()
    loss.backward()
    assert_allclose(u.contributions(embedding.weight), [table.grad for table in tables], atol=1e-12)
    assert_allclose(u.outside(embedding.weight), head.grad, atol=1e-12)
