"""Recurrent layers, where PyTorch has no answer or a poor one. tests/oracles compares the rest."""

import copy
import math
import pickle

import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.nn.utils import rnn as packing


class MinimalGated(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.hidden_size, self.mix = hidden_size, nn.Linear(input_size + hidden_size, 2 * hidden_size)

    def forward(self, x, h):
        f, g = self.mix(mg.cat([x, h], -1)).chunk(2, -1)
        return h + f.sigmoid() * (g.tanh() - h)


def test_reverse_direction_starts_at_each_rows_own_end():
    rnn = nn.RNN(1, 1, nonlinearity="relu", bidirectional=True)
    for parameter in rnn.parameters():
        nn.init.ones_(parameter)
    x = mg.tensor([1.0, 2, 0]).view(3, 1, 1)
    output, h_n = rnn(x, lengths=[2])
    assert (output[:, 0].T.tolist(), h_n.flatten().tolist()) == ([[3, 7, 0], [7, 4, 0]], [7, 7])
    output, h_n = rnn(x)
    assert (output[:, 0].T.tolist(), h_n.flatten().tolist()) == ([[3, 7, 9], [9, 6, 2]], [9, 9])


def test_row_of_length_zero_keeps_its_initial_state():
    h_0 = mg.randn(2, 2, 4)
    output, h_n = nn.GRU(2, 4, bidirectional=True)(mg.randn(3, 2, 2), h_0, lengths=[3, 0])
    assert not output[:, 1].any()
    assert mg.equal(h_n[:, 1], h_0[:, 1])


def test_nan_in_the_padding_reaches_nothing():
    lstm, x = nn.LSTM(2, 3, num_layers=2, bidirectional=True), mg.randn(3, 2, 2)
    x[1:, 1] = math.nan
    lstm(x, lengths=mg.tensor([3, 1]))[0].sum().backward()
    assert all(p.grad.isfinite().all() for p in lstm.parameters())


def test_own_cell_gets_layers_directions_and_lengths():
    layer = nn.Recurrent(MinimalGated, 2, 3, num_layers=2, bidirectional=True, batch_first=True).double()
    x, lengths = mg.randn(2, 4, 2).double(), [4, 2]
    output, h_n = layer(x, lengths=lengths)
    for row, length in enumerate(lengths):
        sequence, finals = list(x[row, :length]), []
        for cells in (layer.cells[:2], layer.cells[2:]):
            runs = []
            for cell, inputs in zip(cells, (sequence, sequence[::-1]), strict=True):
                h = mg.zeros(3).double()
                runs.append([h := cell(x_t, h) for x_t in inputs])
                finals.append(h)
            sequence = [mg.cat(pair) for pair in zip(runs[0], runs[1][::-1], strict=True)]
        assert mg.allclose(output[row, :length], mg.stack(sequence), atol=1e-12)
        assert mg.allclose(h_n[:, row], mg.stack(finals), atol=1e-12)
    assert mg.gradcheck(lambda x: layer(x, lengths=lengths)[1], (x.requires_grad_(), layer.cells[1]))


def test_ready_cell_is_copied_for_the_other_direction():
    cell = nn.LSTMCell(2, 3)
    layer = nn.Recurrent(cell, bidirectional=True)
    output, (h_n, c_n) = layer(mg.randn(4, 1, 2))
    assert (output.shape, h_n.shape, c_n.shape, len(list(layer.parameters()))) == ((4, 1, 6), (2, 1, 3), (2, 1, 3), 8)
    assert layer.cells[0] is cell
    with pytest.raises(ValueError, match="pass its class"):
        nn.Recurrent(cell, num_layers=2)


def test_any_callable_is_a_nonlinearity():
    rnn = nn.RNN(1, 1, bias=False, nonlinearity=lambda x: x.clamp(0, 2.5))
    for parameter in rnn.parameters():
        nn.init.ones_(parameter)
    assert rnn(mg.ones(4, 1))[0].flatten().tolist() == [1, 2, 2.5, 2.5]


def test_dropout_acts_between_layers_with_a_new_mask_at_each_step():
    rnn = nn.RNN(1, 1, num_layers=2, nonlinearity="relu", bias=False, dropout=0.75)
    for name, parameter in rnn.named_parameters():
        nn.init.constant_(parameter, "ih" in name)
    output, h_n = rnn(mg.ones(400, 2, 1))
    assert set(output[:, 0].flatten().tolist()) == {0, 4}
    assert output.mean().item() == pytest.approx(1, abs=0.2)
    assert h_n[0].tolist() == [[1], [1]]
    assert (rnn.eval()(mg.ones(400, 2, 1))[0] == 1).all()
    with pytest.warns(UserWarning, match="num_layers=1"):
        nn.GRU(1, 1, dropout=0.5)


def test_cell_follows_every_change_of_its_weights():
    cell, x = nn.RNNCell(1, 1, bias=False, nonlinearity="relu"), mg.ones(1)
    cell.weight_ih.data.fill_(2)
    with mg.no_grad():
        assert cell(x).item() == 2
    for _ in range(2):
        cell(x).backward()
    assert cell.weight_ih.grad.item() == 2
    optim.SGD(cell.parameters(), lr=0.5).step()
    assert cell(x).item() == 1
    cell.weight_ih = nn.Parameter(mg.full((1, 1), -5.0))
    cell.nonlinearity = mg.abs
    assert cell(x).item() == 5
    assert not cell.requires_grad_(False)(x).requires_grad


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
@pytest.mark.parametrize("make", [nn.LSTM, nn.LSTMCell, lambda *sizes: nn.Recurrent(nn.LSTMCell, *sizes)])
def test_used_module_can_be_copied_and_the_copy_is_its_own(duplicate, make):
    module, x = make(2, 3), mg.randn(4, 2)
    before = module(x)[0]
    twin = duplicate(module)
    twin(x)[0].sum().backward()
    assert mg.equal(twin(x)[0], before)
    optim.SGD(twin.parameters(), lr=1).step()
    assert mg.equal(module(x)[0], before)
    assert not mg.equal(twin(x)[0], before)
    assert all(p.grad is None for p in module.parameters())


def test_packing_layout():
    packed = packing.pack_sequence([mg.tensor([1, 2]), mg.tensor([3, 4, 5]), mg.tensor([6])], enforce_sorted=False)
    assert [part.tolist() for part in packed[:3]] == [[3, 1, 6, 4, 2, 5], [3, 2, 1], [1, 0, 2]]
    padded, lengths = packing.pad_packed_sequence(packed, batch_first=True, padding_value=-1, total_length=4)
    assert (padded.tolist(), lengths.tolist()) == ([[1, 2, -1, -1], [3, 4, 5, -1], [6, -1, -1, -1]], [2, 3, 1])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("nn.GRU(2, 3, batch_first=True)(x, mg.zeros(5, 1, 3))", r"\(5, 1, 3\), expected \(1, 5, 3\).*batch_first"),
        ("nn.GRU(2, 3)(x, mg.zeros(1, 1, 3))", r"\(1, 1, 3\), expected \(1, 4, 3\)"),
        ("nn.GRU(2, 3)(x[0], mg.zeros(1, 1, 3))", r"expected \(1, 3\).*2-d"),
        ("nn.LSTM(2, 3)(x, (mg.zeros(1, 4, 3), mg.zeros(4, 3)))", r"c_0 has shape \(4, 3\)"),
        ("nn.LSTM(2, 3)(x, mg.zeros(1, 4, 3))", r"pair \(h, c\)"),
        ("nn.LSTM(2, 3, 2)(x, mg.zeros(2, 4, 3))", r"pair \(h, c\)"),
        ("nn.LSTMCell(2, 3)(x[0], mg.zeros(4, 3))", r"pair \(h, c\)"),
        ("nn.GRU(2, 3)(x, (mg.zeros(1, 4, 3),) * 2)", "not a tuple"),
        ("nn.GRUCell(2, 3)(x[0], mg.zeros(1, 3))", r"\(1, 3\), expected \(4, 3\)"),
        ("nn.GRUCell(2, 3)(x)", "one step"),
        ("nn.LSTM(5, 3)(x)", r"\(5, 4, 2\).*input_size = 5"),
        ("nn.LSTM(2, 3)(x[:0])", "no time steps"),
        ("nn.LSTM(2, 3)(x.double())", "float64 and float32"),
        ("nn.LSTM(2, 3)(x.long())", "Embedding"),
        ("nn.LSTM(2, 3)(x, lengths=[1, 2, 3, 4, 5])", "batch_first"),
        ("nn.LSTM(2, 3)(x, lengths=[1, 2, 3, 6])", "0 to the 5 steps"),
        ("nn.LSTM(2, 3)(x, lengths=[1, 2, 3, 1.5])", "whole numbers"),
        ("nn.LSTM(2, 3, proj_size=3)", "smaller"),
        ("nn.LSTM(2, 0)", "hidden_size"),
        ("nn.RNN(2, 3, nonlinearity='gelu')", "gelu"),
        ("nn.GRU(2, 3, proj_size=1)", "proj_size"),
        ("packing.pack_padded_sequence(x, [1, 2, 2, 1])", "enforce_sorted=False"),
        ("packing.pack_padded_sequence(x, [3, 2, 1, 0])", "lengths= to the layer"),
        (
            "nn.Sequential(nn.Recurrent(Own(3, 3)))(x)",
            r"linear in 0.cells.0.mix \(Linear\) at step 1.*\(4, 5\).*\(6, 6\)",
        ),
    ],
)
def test_mistake_says_what_to_change(program, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        exec(program, {"mg": mg, "nn": nn, "packing": packing, "Own": MinimalGated, "x": mg.randn(5, 4, 2)})
