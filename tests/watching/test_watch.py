"""`mg.watch` against PyTorch and against numbers that follow from the maths."""

import gc
import math
import pickle
import weakref

import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

import minigrad as mg
from minigrad import nn
from minigrad.engine import Node
from minigrad.watching import history


@pytest.fixture(autouse=True)
def seeded_and_without_figures():
    mg.manual_seed(0)
    yield
    pyplot.close("all")


def once(loss):
    watch = mg.watch()
    watch.add(loss)
    return watch


def only(curves):
    (curve,) = curves.values()
    return curve


def means(gates):
    return {name: curve.item() for name, curve in gates.items()}


def train(model, updates, watch=None):
    optimizer = mg.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(updates):
        loss = model(mg.randn(5, 2, 3))[0].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if watch:
            watch.add(loss)
    return watch


def test_a_training_has_pytorchs_losses_norms_and_gates():
    torch = pytest.importorskip("torch")
    ours, theirs = nn.LSTM(3, 4).double(), torch.nn.LSTMCell(3, 4).double()
    theirs.load_state_dict(
        {key[:-3]: torch.tensor(value.tolist(), dtype=float) for key, value in ours.state_dict().items()}
    )
    optimizers = mg.optim.SGD(ours.parameters(), lr=1), torch.optim.SGD(theirs.parameters(), lr=1)
    watch, losses, norms, gates = mg.watch(every=3), [], [], []
    for xs in np.random.default_rng(0).normal(size=(7, 5, 2, 3)):
        loss = (ours(mg.tensor(xs))[0][-1] - 1).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(ours.parameters(), 0.1)

        h = c = torch.zeros(2, 4, dtype=float)
        sums = []
        for x in torch.tensor(xs):
            sums.append(x @ theirs.weight_ih.T + theirs.bias_ih + h @ theirs.weight_hh.T + theirs.bias_hh)
            h, c = theirs(x, (h, c))
        their_loss = (h - 1).square().mean()
        their_loss.backward()
        losses.append(their_loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.1).item())
        gates.append([part.sigmoid().mean().item() for part in torch.stack(sums).chunk(4, -1)])

        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        watch.add(loss)  # the weights have changed by now, and the gradients are gone

    assert watch.updates.tolist() == [1, 3, 6]
    assert watch.losses == approx(losses)
    assert watch.grad_norms == approx(np.array(norms)[[0, 2, 5]])
    i, f, _, o = np.array(gates)[[0, 2, 5]].T
    assert only(watch.gates) == {"i": approx(i), "f": approx(f), "o": approx(o)}


def test_reach_follows_the_powers_of_the_weight():
    watch = mg.watch(every=1)
    for weight in (0.05, 0.5, 0.9, math.nan):
        w, h = mg.tensor(weight, requires_grad=True), mg.tensor(1.0)
        for _ in range(12):
            h = w * h
        watch.add(h)
    assert only(watch.reach) == approx([2, 7, 12, math.nan], nan_ok=True)  # 0.5 ** 6 > 0.01 > 0.5 ** 7
    assert only(watch.steps).tolist() == [12] * 4
    assert watch.grad_norms[:3] == approx([12 * weight**11 for weight in (0.05, 0.5, 0.9)], rel=1e-5)
    assert watch.gates == {}


def test_each_layer_and_direction_has_its_own_gates():
    gru = nn.GRU(3, 2, num_layers=2, bidirectional=True)
    expected = {}
    for parameter in gru.parameters():
        nn.init.zeros_(parameter)
    for name, r, z in [("l0", 0.1, 0.2), ("l0_reverse", 0.3, 0.4), ("l1", 0.6, 0.7), ("l1_reverse", 0.8, 0.9)]:
        getattr(gru, f"bias_ih_{name}").data[:4] = mg.tensor([math.log(p / (1 - p)) for p in (r, r, z, z)])
        expected[f"gru.{name}"] = approx({"r": r, "z": z})
    watch = once(gru(mg.randn(4, 2, 3))[0].sum())
    assert {name: means(gates) for name, gates in watch.gates.items()} == expected


def lstm_in_one_product(sums, h, c):
    keep, write, show = mg.sigmoid(sums[:, :6]).chunk(3, 1)
    c = keep * c + write * mg.tanh(sums[:, 6:])
    return show * mg.tanh(c), c, {"keep": keep, "write": write, "show": show}


def one_gate(sums, h, c):
    keep = mg.sigmoid(sums[:, :2])
    return keep * h + (1 - keep) * sums[:, 6:], c, {"keep": keep}


def two_gates_in_one_sigmoid(sums, h, c):
    keep, write = mg.sigmoid(sums[:, :4]).chunk(2, 1)
    return keep * h + write * sums[:, 6:], c, {"keep": keep, "write": write}


def sigmoid_as_activation(sums, h, c):
    return 0.9 * h + 0.1 * mg.sigmoid(sums[:, :2]), c, {}


@pytest.mark.parametrize("cell", [lstm_in_one_product, one_gate, two_gates_in_one_sigmoid, sigmoid_as_activation])
def test_gates_of_a_cell_written_by_hand(cell):
    weight = mg.randn(5, 8, requires_grad=True)
    h, c, seen = mg.zeros(3, 2), mg.zeros(3, 2), []
    for x in mg.randn(4, 3, 3):
        h, c, gates = cell(mg.cat([h, x], 1) @ weight, h, c)
        seen.append(gates)
    h.sum().backward()
    watch = once(h.sum())
    expected = {name: np.mean([step[name].tolist() for step in seen]) for name in gates}
    assert [means(found) for found in watch.gates.values()] == ([approx(expected)] if expected else [])
    assert watch.grad_norms == approx([weight.grad.norm().item()])


def test_padding_is_in_no_mean():
    gru, x = nn.GRU(3, 4), mg.randn(6, 2, 3)
    x[2:, 1] = 50
    together = once(gru(nn.utils.rnn.pack_padded_sequence(x, [6, 2]))[1].sum())
    long, short = (means(only(once(gru(part)[1].sum()).gates)) for part in (x[:, :1], x[:2, 1:]))
    assert means(only(together.gates)) == approx({gate: (6 * long[gate] + 2 * short[gate]) / 8 for gate in "rz"})


def test_the_norm_leaves_out_inputs_and_frozen_weights():
    rnn, x = nn.RNN(3, 4), mg.randn(5, 2, 3, requires_grad=True)
    rnn.weight_hh_l0.requires_grad_(False)
    loss = rnn(x)[0].sum()
    loss.backward()
    trained = [rnn.weight_ih_l0, rnn.bias_ih_l0, rnn.bias_hh_l0]
    assert once(loss).grad_norms == approx([math.hypot(*(weight.grad.norm().item() for weight in trained))])


def test_a_layer_that_did_not_run_has_nan():
    watch = once(nn.Linear(3, 1)(mg.randn(3)).sum())
    for _ in range(9):
        watch.add(nn.GRU(3, 2)(mg.randn(4, 1, 3))[0].sum())
    assert np.isnan([only(watch.reach), only(watch.gates)["z"]]).tolist() == [[True, False]] * 2


def test_it_changes_no_result_and_no_random_number():
    def outcome(watch):
        mg.manual_seed(1)
        model = nn.LSTM(3, 4, num_layers=2, dropout=0.5)
        train(model, 4, watch)
        return [(weight.tolist(), weight.grad.tolist()) for weight in model.parameters()], mg.rand(3).tolist()

    assert outcome(mg.watch(every=1)) == outcome(None)


def test_it_replays_only_when_due_and_keeps_no_graph(monkeypatch):
    replays, whole = [], history.Timeline

    def noted(*arguments):
        timeline = whole(*arguments)
        replays.append(weakref.ref(timeline))
        return timeline

    def nodes_alive():
        gc.collect()
        return sum(type(item) is Node for item in gc.get_objects())

    monkeypatch.setattr(history, "Timeline", noted)
    model = nn.GRU(3, 4)
    watch = train(model, 11, mg.watch(every=4))
    before = nodes_alive()
    train(model, 8, watch)
    assert nodes_alive() <= before
    assert [replay() for replay in replays] == [None] * 5
    assert watch.is_due
    watch.add(model(mg.randn(5, 2, 3))[0].sum(), measure=False)
    assert (len(watch.losses), watch.updates.tolist()) == (20, [1, 4, 8, 12, 16])
    assert pickle.loads(pickle.dumps(watch)).grad_norms.tolist() == watch.grad_norms.tolist()


def test_the_plot_shows_the_arrays():
    watch = train(nn.GRU(3, 4), 6, mg.watch(every=2))
    loss, norm, reach, gates = watch.plot().axes
    assert loss.lines[0].get_xydata().T.tolist() == [[1, 2, 3, 4, 5, 6], watch.losses.tolist()]
    assert norm.lines[0].get_xydata().T.tolist() == [[1, 2, 4, 6], watch.grad_norms.tolist()]
    assert reach.lines[0].get_ydata().tolist() == only(watch.reach).tolist()
    shown = {line.get_label(): line.get_ydata().tolist() for line in gates.lines}
    assert shown == {gate: curve.tolist() for gate, curve in only(watch.gates).items()}


def test_the_plot_has_only_the_panels_that_apply():
    assert len(train(nn.RNN(3, 4), 1, mg.watch()).plot().axes) == 3
    assert len(train(nn.Linear(3, 4), 1, mg.watch()).plot().axes) == 2


def test_a_loss_that_is_nan_is_marked_and_svg_opens_no_figure():
    watch = once(nn.GRU(3, 4)(mg.randn(5, 1, 3))[0].sum() * math.nan)
    assert b"inf or NaN" in watch.svg()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: mg.watch(every=0), ValueError, "at least 1"),
        (lambda: mg.watch(nn.GRU(3, 4)), TypeError, "not GRU"),
        (lambda: once(0.5), TypeError, r"before \.item"),
        (lambda: once(mg.ones(2, requires_grad=True)), ValueError, "one number"),
        (lambda: once(mg.ones(1)), ValueError, "no_grad"),
        (lambda: mg.watch().plot(), ValueError, "nothing to plot"),
    ],
)
def test_bad_input_gets_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


class CellWithAGateOfThreeAxes(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.linear = nn.Linear(input_size, hidden_size * 5)

    def forward(self, x, h):
        keep = mg.sigmoid(self.linear(x).reshape(len(x), -1, 5))
        return (keep * h[:, :, None]).mean(-1) + 1


def test_padding_is_left_out_of_a_gate_of_any_shape():
    layer, x = nn.Recurrent(CellWithAGateOfThreeAxes, 3, 4), mg.randn(6, 2, 3)
    x[2:, 1] = 50
    watch = once(layer(nn.utils.rnn.pack_padded_sequence(x, [6, 2]))[1].sum())
    (linear,) = (module for module in layer.modules() if isinstance(module, nn.Linear))
    expected = mg.sigmoid(linear(mg.cat([x[:, 0], x[:2, 1]]))).mean().item()
    assert means(only(watch.gates)) == {"keep": approx(expected)}


@pytest.mark.parametrize("with_scan", [False, True])
def test_gates_that_are_computed_before_the_loop(with_scan):
    xs = mg.randn(6, 2, 3)
    keeps = mg.sigmoid(nn.Linear(3, 3)(xs))
    h = mg.ones(2, 3)
    if with_scan:
        h, _ = mg.scan(lambda h, keep: (keep * h + 1,) * 2, h, keeps)
    else:
        for t in range(6):
            h = keeps[t] * h + xs[t]
    assert list(means(only(once(h.sum()).gates)).values()) == approx([keeps.mean().item()])


def test_a_gate_without_a_name_keeps_its_number_when_the_first_step_lacks_another():
    weight, h = mg.zeros(3, 3, requires_grad=True), None
    for x in mg.randn(5, 2, 3):
        kept = 0 if h is None else mg.sigmoid(x @ weight + math.log(9)) * h
        h = kept + mg.sigmoid(x @ weight - math.log(4)) * x
    assert sorted(means(only(once(h.sum()).gates)).values()) == approx([0.2, 0.9])
