"""What a constant remembers of where it came from."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad.autograd import Variable
from minigrad.distributions import Categorical
from minigrad.engine import Node, Origin, origin_of
from minigrad.nn import functional as F


def input_origin(tensor):
    """The origin that the graph holds once an op has read the tensor."""
    product = mg.ones((), requires_grad=True) * tensor.float()
    return product._node.inputs[1].origin


def base_and_positions(origin):
    """The base, and for each element its flat position there."""
    if origin.source is None:
        return origin, np.arange(np.prod(origin.shape, dtype=int)).reshape(origin.shape)
    base, positions = base_and_positions(origin.source)
    return base, positions if origin.op is None else origin.op(positions, origin.argument)


NOISE = {
    "rand": lambda: mg.rand(2, 3),
    "randn": lambda: mg.randn(2, 3),
    "rand_like": lambda: mg.rand_like(mg.ones(2, 3)),
    "randn_like": lambda: mg.randn_like(mg.ones(2, 3)),
    "normal": lambda: mg.normal(0, 1, (2, 3)),
    "normal of a tensor": lambda: mg.normal(mg.ones(2, 3)),
    "bernoulli": lambda: mg.bernoulli(mg.full((2, 3), 0.5)),
    "normal_": lambda: mg.empty(2, 3).normal_(),
    "uniform_": lambda: mg.empty(2, 3).uniform_(),
    "bernoulli_": lambda: mg.empty(2, 3).bernoulli_(0.5),
}


@pytest.mark.parametrize("name", NOISE)
def test_noise_is_known_to_be_random_also_when_scaled_or_sliced(name):
    assert input_origin(NOISE[name]()).is_random
    assert input_origin(0.1 * NOISE[name]()[1]).is_random


def test_other_constants_are_not_random():
    for constant in (mg.zeros(3), mg.tensor([1.0]), mg.randn(3).zero_(), mg.ones(3) + mg.randn(3)):
        assert not input_origin(constant).is_random


FEEDBACK = {
    "argmax": lambda y: y.argmax(1),
    "max": lambda y: y.max(1).indices,
    "topk": lambda y: y.topk(1)[1].squeeze().detach(),
    "topk of data": lambda y: y.data.topk(1)[1][0][0],
    "multinomial": lambda y: mg.multinomial(F.softmax(y / 0.8, 1), 1),
    "multinomial of data": lambda y: mg.multinomial(y.data.view(-1).div(0.8).exp(), 1)[0],
    "bernoulli": lambda y: y.sigmoid().bernoulli().detach(),
    "bernoulli_": lambda y: mg.empty(1, 4).bernoulli_(y.sigmoid()),
    "normal": lambda y: mg.normal(y, 0.1),
    "Categorical of logits": lambda y: Categorical(logits=y).sample(),
    "Categorical of probs": lambda y: Categorical(F.softmax(y[-1] / 2, -1)).sample(),
    "one_hot": lambda y: F.one_hot(y.argmax(1), 4),
    "scatter_": lambda y: mg.zeros(1, 4).scatter_(1, y.argmax(1, keepdim=True), 1),
    "data": lambda y: y.data,
    "detach_": lambda y: (y + 0).detach_(),
    "unsqueeze_": lambda y: y.detach().unsqueeze_(0),
    "tensor": mg.tensor,
    "tensor of a list": lambda y: mg.tensor([[y.argmax()]]),
    "LongTensor of a list": lambda y: mg.LongTensor([[y.argmax()]]),
    "Tensor": lambda y: mg.Tensor(y.data),
    "new_tensor": lambda y: y.new_tensor(y.data),
    "Variable": Variable,
    "long": lambda y: y.long().view(-1),
    "threshold": lambda y: (y > 0).view(-1),
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, mg.no_grad])
@pytest.mark.parametrize("name", FEEDBACK)
def test_a_fed_back_output_knows_the_node_that_it_was_made_from(name, mode):
    y = mg.ones(1, 3) @ mg.randn(3, 4, requires_grad=True)
    with mode():
        fed_back = FEEDBACK[name](y)
    assert y._node.serial in origin_of(fed_back.float()).made_from


def test_a_row_that_an_output_chose_knows_that_output():
    y = mg.randn(1, 4, requires_grad=True) * 2
    assert y._node.serial in origin_of(mg.eye(4)[y.argmax(1)]).made_from


def test_of_two_outputs_the_later_one_counts():
    w = mg.ones(2, requires_grad=True)
    earlier = w * 2
    later = w * 3
    assert origin_of(earlier.detach() + later.detach()).made_from == (later._node.serial,)


PIECES = {
    "index": lambda xs: xs[2],
    "iteration": lambda xs: list(xs)[2],
    "unbind": lambda xs: xs.unbind(1)[1],
    "chunk": lambda xs: xs.chunk(2)[1],
    "flip": lambda xs: xs.flip(0)[0],
    "transpose": lambda xs: xs.transpose(0, 1).contiguous()[:, 3],
    "view": lambda xs: xs[1].view(1, -1).float(),
    "copy": lambda xs: mg.tensor(xs[1]),
    "Variable": lambda xs: Variable(xs[1]),
    "unsqueeze_": lambda xs: xs[1].unsqueeze_(0),
}


@pytest.mark.parametrize("make", [mg.tensor, mg.from_numpy])
@pytest.mark.parametrize("name", PIECES)
def test_a_piece_knows_its_positions_in_the_base(name, make):
    xs = make(np.arange(24).reshape(4, 2, 3))  # each element is its own position
    piece = PIECES[name](xs)
    base, positions = base_and_positions(input_origin(piece))
    assert base is origin_of(xs)
    assert positions.tolist() == piece.tolist()


@pytest.mark.parametrize("shape", [(6,), (3, 2)])
def test_one_hot_rows_keep_the_positions_of_their_tokens(shape):
    tokens = mg.arange(6).view(shape)
    for rows in (F.one_hot(tokens[2], 6), F.one_hot(tokens, 6).float()[2]):
        base, positions = base_and_positions(input_origin(rows))
        assert base is base_and_positions(origin_of(tokens))[0]
        assert positions[..., 0].tolist() == tokens[2].tolist()


@pytest.mark.parametrize(
    "write",
    [lambda xs, x: x.add_(1), lambda xs, x: xs.zero_(), lambda xs, x: xs.numpy().fill(7), lambda xs, x: x.data.mul_(2)],
)
def test_a_write_in_place_drops_the_origin(write):
    xs = mg.randn(4, 3)
    x = xs[1]
    before = input_origin(x)
    write(xs, x)
    after = input_origin(x)
    assert before.source is not None
    assert after.source is None
    assert not after.is_random


def test_an_origin_keeps_no_array_or_node_alive():
    xs = mg.randn(4, 3)
    y = xs[1] * mg.ones(3, requires_grad=True)
    origins = [origin_of(xs[mg.tensor(1)] * 2), origin_of(xs[[0, 1]].T), origin_of(y.detach()[1:])]
    array = weakref.ref(xs._array)
    del xs, y
    assert array() is None
    while origins:
        held = gc.get_referents(origins.pop())
        assert not any(isinstance(item, Node | np.ndarray | mg.Tensor) for item in held)
        origins += [item for item in held if isinstance(item, Origin | tuple)]


def test_a_constant_that_is_updated_for_ever_has_a_short_chain():
    x = mg.zeros(2)
    for _ in range(1000):
        x = x + 1
    length = 0
    origin = origin_of(x)
    while origin is not None:
        origin = origin.source
        length += 1
    assert length < 20
