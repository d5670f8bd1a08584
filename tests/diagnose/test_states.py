"""Each program plants one mistake on its line that ends in `# here`, or is correct and has no such line."""

import inspect

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from minigrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

KINDS = ("state-not-carried", "one-row", "reads-padding")
B, T, D, H = 4, 6, 3, 5
LENGTHS = [6, 4, 3, 2]
CASES = []


def case(kind, *variants):
    def add(program):
        for variant in variants or [None]:
            arguments = () if variant is None else (variant,)
            CASES.append(pytest.param(program, arguments, kind, id=f"{program.__name__}-{len(CASES)}"))
        return program

    return add


def loss_of(*outputs):
    return sum(((output - 1) ** 2).mean() for output in outputs)


def tokens(filler=0):
    rows = [[3, 1, 4, 1, 5, 2], [2, 6, 5, 3], [5, 8, 7], [7, 3]]
    return mg.tensor([row + [filler] * (T - len(row)) for row in rows])


def first(state):
    return state[0] if isinstance(state, tuple) else state


# state-not-carried


@case("state-not-carried", nn.RNNCell, nn.GRUCell, nn.LSTMCell)
def cell_with_no_state(kind):
    cell, outputs = kind(D, H), []
    for x in mg.randn(T, B, D):
        outputs.append(first(cell(x)))  # here
    return loss_of(mg.stack(outputs))


@case("state-not-carried", lambda: None, lambda: mg.zeros(2, B, H), lambda: mg.randn(2, B, H))
def layer_with_a_new_state(new_state):
    layer, x, loss = nn.GRU(D, H, 2, batch_first=True), mg.randn(B, T, D), 0
    for t in range(T):
        out, _ = layer(x[:, t : t + 1], new_state())  # here
        loss = loss + loss_of(out)
    return loss


@case("state-not-carried", True, False)
def embedded_tokens(every_step):
    embed, layer, x, outputs = nn.Embedding(9, D), nn.LSTM(D, H), mg.randint(9, (T,)), []
    for token in x:
        outputs.append(layer(embed(token).view(1, 1, -1))[0])  # here
    return loss_of(*outputs) if every_step else loss_of(outputs[-1])


@case("state-not-carried", lambda x: x, nn.Linear(D, D))
def last_output_only(before):
    cell, x, h = nn.GRUCell(D, H), before(mg.randn(B, T, D)), mg.zeros(B, H)
    for t in range(T):
        new = cell(x[:, t], h)  # here
    return loss_of(new)


@case("state-not-carried", True, False)
def decoder_keeps_the_encoders_state(by_argmax):
    encoder, decoder, embed, head = nn.GRU(D, H), nn.GRUCell(D, H), nn.Embedding(D, D), nn.Linear(H, D)
    h, x, outputs = encoder(mg.randn(T, B, D))[1][0], mg.zeros(B, D), []
    for _ in range(T):
        new = decoder(x, h)  # here
        outputs.append(head(new))
        x = embed(outputs[-1].argmax(-1)) if by_argmax else outputs[-1]
    return loss_of(*outputs)


@case("state-not-carried", True, False)
def hand_written(every_step):
    wx, wh, outputs = nn.Linear(D, H), nn.Linear(H, H), []
    for x in mg.randn(T, B, D):
        outputs.append(mg.tanh(wx(x) + wh(mg.zeros(B, H))))  # here
    return loss_of(*outputs) if every_step else loss_of(outputs[-1])


@case("state-not-carried", True, False)
def hand_written_with_cat(every_step):
    linear, h, outputs = nn.Linear(D + H, H), mg.zeros(1, H), []
    for x in mg.randn(T, 1, D):
        outputs.append(mg.tanh(linear(mg.cat([x, h], 1))))  # here
    return loss_of(*outputs) if every_step else loss_of(outputs[-1])


@case("state-not-carried")
def scan_returns_the_old_state():
    cell = nn.GRUCell(D, H)
    _, outputs = mg.scan(lambda h, x: (h, cell(x, h)), mg.zeros(B, H), mg.randn(T, B, D))  # here
    return loss_of(outputs)


@case("state-not-carried")
def upper_cell_only():
    lower, upper, h, outputs = nn.GRUCell(D, H), nn.GRUCell(H, H), None, []
    for x in mg.randn(T, B, D):
        h = lower(x, h)
        outputs.append(upper(h))  # here
    return loss_of(*outputs)


@case(None, lambda h: h, lambda h: h.detach(), lambda h: mg.tensor(h.tolist()), lambda h: h * mg.zeros(1, B, 1))
def state_handed_on(change):
    layer, h, outputs = nn.GRU(D, H), None, []
    for x in mg.randn(T, 1, B, D):
        out, h = layer(x, h)
        h = change(h)
        outputs.append(out)
    return loss_of(*outputs)


@case(None, 1, T)
def separate_samples(steps):
    layer, x = nn.LSTM(D, H, batch_first=True), mg.randn(B, steps, D)
    return loss_of(*[layer(x[i : i + 1])[0] for i in range(B)])


@case(None, 1, T)
def separate_samples_after_a_linear(steps):
    layer, x = nn.LSTM(D, H, batch_first=True), nn.Linear(D, D)(mg.randn(B, steps, D))
    return loss_of(*[layer(x[i : i + 1])[0] for i in range(B)])


@case(None)
def separate_samples_time_first():
    layer, x = nn.LSTM(D, H), mg.randn(1, B, D)
    return loss_of(*[layer(x[:, i : i + 1])[0] for i in range(B)])


@case(None)
def two_directions_by_hand():
    forward, backward, x, h, g, later = nn.GRUCell(D, H), nn.GRUCell(D, H), mg.randn(T, B, D), None, None, []
    for t in range(T):
        h = forward(x[t], h)
        g = backward(x[T - 1 - t], g)
        later.append(g)
    return loss_of(h, later[0])


@case(None)
def one_step_in_a_loop_over_layers():
    x = mg.randn(B, 1, D)
    for layer in [nn.GRU(D, H, batch_first=True), nn.GRU(H, H, batch_first=True)]:
        x, _ = layer(x)
    return loss_of(x)


@case(None)
def no_cell_at_all():
    linear = nn.Linear(D + 2, H)
    return loss_of(*[linear(x).tanh() for x in F.one_hot(mg.zeros(T, B).long(), D + 2).float()])


# one-row


@case("one-row", lambda out: out, nn.Linear(H, 2), lambda out: out.reshape(-1, H))
def last_of_batch_first(before):
    out, _ = nn.LSTM(D, H, 2, batch_first=True)(mg.randn(B, T, D))
    return loss_of(before(out)[-1])  # here


@case("one-row", B, T)
def last_of_time_first(batch):
    out, _ = nn.GRU(D, H, bidirectional=True)(mg.randn(T, batch, D))
    last = out[:, -1, :]  # here
    return loss_of(last[:, :2].relu(), last)


@case("one-row")
def last_of_a_cells_state():
    linear, h = nn.Linear(D + H, H), mg.zeros(B, H)
    for x in mg.randn(T, B, D):
        h = linear(mg.cat([x, h], 1)).tanh()
    return loss_of(h[-1])  # here


@case(None, 1, B, T)
def last_step(batch):
    out, _ = nn.GRU(D, H, batch_first=True)(mg.randn(batch, T, D))
    return loss_of(out[:, -1])


@case(None, lambda out, keep: out[:, -1][keep], lambda out, keep: (out * keep[:, None, None])[:, -1])
def mask_leaves_one_sequence(select):
    out, _ = nn.GRU(D, H, batch_first=True)(mg.randn(T, T, D))
    return loss_of(select(out, mg.arange(T) == 2))


@case(None)
def ignore_index_leaves_one_sequence():
    out, _ = nn.GRU(D, H)(mg.randn(T, B, D))
    return F.cross_entropy(out[-1], mg.tensor([-100, 1, -100, -100]))


# reads-padding


@case(
    "reads-padding",
    lambda: nn.Embedding(9, H, padding_idx=0)(tokens()),
    lambda: nn.Embedding(10, H)(tokens(9)),
    lambda: F.dropout(nn.Embedding(9, H)(tokens()), 0.5),
    lambda: nn.Embedding(9, H, padding_idx=0)(mg.tensor([[1, 2, 3], [4, 5, 0]])),
    lambda: nn.Embedding(2, H)(pad_sequence([mg.tensor([0, 1, 0]), mg.tensor([1, 0])], batch_first=True)),
    lambda: pad_sequence([mg.randn(3, D), mg.randn(2, D)]).transpose(0, 1),
    lambda: nn.Linear(H, D)(nn.Embedding(9, H)(tokens())).relu(),
    lambda: F.one_hot(tokens(), 9).float(),
    lambda: pad_sequence([mg.randn(n, D) for n in LENGTHS], batch_first=True),
)
def last_output_of_padded(data):
    x = data()
    out, _ = nn.LSTM(x.shape[-1], H, 2, batch_first=True)(x)
    return loss_of(out[:, -1])  # here


@case("reads-padding", True, False)
def last_state_of_padded(bidirectional):
    _, h = nn.GRU(D, H, 2, bidirectional=bidirectional)(nn.Embedding(9, D)(tokens().T))  # here
    return loss_of(h[-2:])


@case("reads-padding", None, T + 2)
def last_output_after_packing(total_length=None):
    packed = pack_padded_sequence(mg.randn(B, T, D), LENGTHS, batch_first=True)
    out, _ = pad_packed_sequence(nn.LSTM(D, H)(packed)[0], batch_first=True, total_length=total_length)
    return loss_of(out[:, -1])  # here


@case("reads-padding")
def inputs_weighted_before_the_loop():
    xs, wh, h = nn.Linear(D, H)(nn.Embedding(9, D)(tokens())), nn.Linear(H, H), mg.zeros(B, H)
    for t in range(T):
        h = (xs[:, t] + wh(h)).tanh()  # here
    return loss_of(h)


@case("reads-padding")
def cell_runs_over_padding():
    embed, cell, h = nn.Embedding(9, D), nn.GRUCell(D, H), None
    for column in tokens().T:
        h = cell(embed(column), h)  # here
    return loss_of(h)


@case(
    None,
    lambda out: out[mg.arange(B), mg.tensor(LENGTHS) - 1],
    lambda out: mg.stack([out[i, n - 1] for i, n in enumerate(LENGTHS)]),
    lambda out: (out * (tokens() != 0)[..., None]).sum(1),
    lambda out: F.cross_entropy(out.reshape(-1, H), tokens().clamp(max=4).reshape(-1), ignore_index=0),
)
def real_steps_are_read(read):
    out, _ = nn.GRU(D, H, batch_first=True)(nn.Embedding(9, D, padding_idx=0)(tokens()))
    return loss_of(read(out))


@case(None)
def last_state_after_packing():
    packed = pack_padded_sequence(nn.Embedding(9, D, padding_idx=0)(tokens()), LENGTHS, batch_first=True)
    _, (h, _) = nn.LSTM(D, H, 2)(packed)
    return loss_of(h[-1])


@case(None, lambda keep, new, h: mg.where(keep, new, h), lambda keep, new, h: keep * new + ~keep * h)
def mask_keeps_the_state(choose):
    embed, cell, h = nn.Embedding(9, D, padding_idx=0), nn.GRUCell(D, H), mg.zeros(B, H)
    for column in tokens().T:
        h = choose((column != 0)[:, None], cell(embed(column), h), h)
    return loss_of(h)


@case(
    None,
    lambda: tokens().flip(1),  # left padding
    lambda: pad_sequence([mg.arange(1, n + 1) for n in LENGTHS], batch_first=True).flip(1),
    lambda: pad_sequence([mg.arange(1, n + 1) for n in LENGTHS], batch_first=True)[:, :2],
    lambda: mg.tensor([[1, 0, 2, 0, 0], [2, 1, 0, 0, 0], [0, 1, 2, 2, 1]]),  # 0 is real
    lambda: mg.tensor([[3, 1, 0, 0, 0], [2, 5, 0, 0, 0]]),  # a fixed delay
    lambda: mg.tensor([[3, 2, 1, 0, 0], [2, 1, 0, 0, 0]]),  # a countdown
    lambda: mg.tensor([[3, 1, 4, 2, 0], [2, 5, 6, 1, 3]]),  # chance
)
def no_right_padding(data):
    out, _ = nn.GRU(1, H, batch_first=True)(data().float()[..., None])
    return loss_of(out[:, -1])


@pytest.mark.parametrize(("program", "arguments", "kind"), CASES)
def test_a_mistake_is_found_on_its_line_and_a_correct_program_gives_nothing(program, arguments, kind):
    mg.manual_seed(0)
    found = [(one.kind, one.line) for one in mg.diagnose(program(*arguments)) if one.kind in KINDS]
    lines, start = inspect.getsourcelines(program)
    marked = start + np.flatnonzero([line.endswith("# here\n") for line in lines])
    assert len(marked) == (kind is not None)
    assert found == [(kind, line) for line in marked]
