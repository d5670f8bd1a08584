"""Graphs of many shapes, beyond the gallery's. Each function returns what to draw."""

import numpy as np

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

GRAPHS = {}


def graph(function):
    GRAPHS[function.__name__] = function
    return function


class Peephole(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.sums, self.state_size = nn.Linear(input_size + hidden_size, 4 * hidden_size), (hidden_size, hidden_size)
        self.peep = nn.Parameter(mg.randn(hidden_size))

    def forward(self, x, state):
        h, c = state
        i, f, g, o = self.sums(mg.cat([x, h], dim=-1)).chunk(4, dim=-1)
        c = mg.sigmoid(f + self.peep * c) * c + mg.sigmoid(i) * mg.tanh(g)
        return mg.sigmoid(o) * mg.tanh(c), c


@graph
def deep_bidirectional():
    return nn.LSTM(3, 4, num_layers=2, bidirectional=True, dropout=0.2)(mg.randn(3, 2, 3))[0].square().mean()


@graph
def ragged_classifier():
    embedding, gru, head = nn.Embedding(9, 3), nn.GRU(3, 4, bidirectional=True, batch_first=True), nn.Linear(8, 2)
    _, h_n = gru(F.dropout(embedding(mg.randint(9, (2, 4)))), lengths=[4, 2])
    return F.cross_entropy(head(mg.cat([h_n[0], h_n[1]], dim=-1)), mg.tensor([0, 1]))


@graph
def packed():
    output, _ = nn.LSTM(3, 4)(pack_padded_sequence(mg.randn(4, 2, 3), [2, 4], enforce_sorted=False))
    return pad_packed_sequence(output)[0].sum()


@graph
def projected():
    return nn.LSTM(3, 4, proj_size=2)(mg.randn(3, 1, 3))[1][0].sum()


@graph
def peephole():
    return nn.Recurrent(Peephole, 3, 4)(mg.randn(3, 1, 3))[0].sum()


@graph
def one_step():
    return nn.LSTM(3, 4)(mg.randn(1, 1, 3))[0].sum()


@graph
def no_loss():
    return nn.RNN(3, 4, num_layers=2)(mg.randn(4, 2, 3))[0]


@graph
def two_cells():
    lower, upper, head = nn.LSTMCell(1, 4), nn.LSTMCell(4, 4), nn.Linear(4, 1)
    a, b, outputs, x = None, None, [], mg.randn(2, 4)
    for value in x.split(1, dim=1):
        a = lower(value, a)
        b = upper(a[0], b)
        outputs.append(head(b[0]))
    return F.mse_loss(mg.cat(outputs, dim=1), x)


@graph
def fed_back():
    cell, head, h, y, loss = nn.GRUCell(2, 4), nn.Linear(4, 2), None, mg.randn(1, 2), 0
    for _ in range(4):
        h = cell(y, h)
        y = head(h)
        loss += y.square().sum()
    return loss


@graph
def attention_in_the_loop():
    encoder, decoder, head = nn.GRU(3, 4), nn.GRUCell(7, 4), nn.Linear(4, 5)
    states, h = encoder(mg.randn(3, 3))
    h, loss = h[0], 0
    for x in mg.randn(3, 3):
        context = F.softmax(states @ h, dim=0) @ states
        h = decoder(mg.cat([x, context]), h)
        loss += F.cross_entropy(head(h)[None], mg.tensor([1]))
    return loss


@graph
def context_at_every_step():
    encoder, decoder, bridge = nn.LSTM(3, 4, bidirectional=True), nn.LSTM(11, 8), nn.Linear(8, 8)
    _, (h, _) = encoder(mg.randn(3, 1, 3))
    context = mg.cat([h[0], h[1]], dim=-1)[None]
    x = mg.cat([mg.randn(3, 1, 3), context.expand(3, 1, 8)], dim=-1)
    return decoder(x, (bridge(context).tanh(), mg.zeros(1, 1, 8)))[0].sum()


@graph
def context_in_the_output():
    (_, h), head = nn.GRU(3, 4)(mg.randn(2, 1, 3)), nn.Linear(8, 2)
    output, _ = nn.GRU(3, 4)(mg.randn(3, 1, 3), h)
    return (head(mg.cat([output, h.expand(3, 1, 4)], dim=-1)) * h[0, 0, :2]).sum()


@graph
def pooled_with_a_penalty():
    rnn, head = nn.RNN(3, 4), nn.Linear(4, 1)
    return head(rnn(mg.randn(4, 2, 3))[0].mean(0)).square().mean() + 0.1 * rnn.weight_hh_l0.square().sum()


@graph
def residual():
    words, shapes, lstm = nn.Embedding(5, 4), nn.Embedding(5, 4), nn.LSTM(4, 4)
    x = words(mg.randint(5, (4, 1))) + shapes(mg.randint(5, (4, 1)))
    return (x + lstm(x)[0]).square().sum()


@graph
def marked_steps():
    head, loss = nn.Linear(3, 1), 0
    for t, x in enumerate(mg.randn(3, 3)):
        with mg.step(t):
            loss += head(x).square().sum()
    return loss


@graph
def no_input():
    w, h = mg.tensor(0.5, requires_grad=True, name="w"), mg.tensor(1.0, requires_grad=True)
    for _ in range(20):
        h = w * h
    return h


@graph
@np.errstate(over="ignore")
def overflow():
    w, h = mg.tensor(1e4, requires_grad=True, name="w"), mg.tensor(1.0)
    for _ in range(14):
        h = (w * h).relu() ** 1.01
    return h


@graph
def carried_over():
    lstm = nn.LSTM(3, 4)
    _, (h, c) = lstm(mg.randn(3, 1, 3))
    return lstm(mg.randn(4, 1, 3), (h.detach(), c.detach()))[0].sum()


@graph
def long_translation():
    encoder, decoder = nn.LSTM(3, 4), nn.LSTM(3, 4)
    return decoder(mg.randn(15, 1, 3), encoder(mg.randn(12, 1, 3))[1])[0].square().sum()


@graph
def running_sum():
    return mg.scan(lambda total, x: (total + x, None), mg.tensor(0.0), mg.randn(4, requires_grad=True))[0]


@graph
def three_sequences():
    h = None
    for _ in range(3):
        output, h = nn.RNN(3, 4)(mg.randn(2, 1, 3), h)
    return output.sum()


@graph
def residual_perceptron():
    x = nn.Linear(3, 4)(mg.randn(2, 3)).square()
    return (x + nn.Linear(4, 4)(x)).sum()


@graph
def perceptron():
    model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
    return F.cross_entropy(model(mg.randn(4, 3)), mg.tensor([0, 1, 1, 0]))


def course_rnn(xs=(1.0, 0.0, 1.0)):
    """The course's scalar RNN, with a loss at every step."""
    w_xh = mg.tensor(0.5, requires_grad=True)
    w_hh = mg.tensor(0.8, requires_grad=True)
    h, loss = mg.tensor(0.0), 0
    for x in mg.tensor(xs):
        h = mg.tanh(w_xh * x + w_hh * h)
        loss += 0.5 * (h - 1) ** 2
    return loss
