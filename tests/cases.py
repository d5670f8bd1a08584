"""One table of ops and one of cells. Finite differences and PyTorch both check every row.

A case is an expression in `L` (the library), `F` (its nn.functional) and the tensors a, b and c, with their shapes.
"""

import zlib
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad import nn
from minigrad.engine import ops


class Case(NamedTuple):
    expression: str
    shapes: tuple

    def __str__(self):
        return f"{self.expression} on {' '.join(map(str, self.shapes))}"

    def arrays(self):
        random = np.random.default_rng(zlib.crc32(str(self).encode()))
        return [np.asarray(random.normal(size=shape)) for shape in self.shapes]

    def function(self, library=mg):
        names = {"L": library, "F": library.nn.functional, "ops": ops, "np": np, "Square": SquareAndCube}
        return lambda *tensors: eval(self.expression, names | dict(zip("abc", tensors, strict=False)))

    def tensors(self, library=mg):
        return tuple(library.tensor(array, requires_grad=True) for array in self.arrays())


class SquareAndCube(mg.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        square = a * a
        ctx.save_for_backward(a, square)
        return square, (square * a + b)

    @staticmethod
    def backward(ctx, of_square, of_sum):
        a, square = ctx.saved_tensors
        return 2 * a * of_square + 3 * square * of_sum, of_sum


def cases(expressions, *shape_sets):
    return [Case(expression, shapes) for expression in expressions.split(";") for shapes in shape_sets]


ONE = [((),), ((3,),), ((2, 3),), ((0, 2),)]
TWO = [((), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((), (2,)), ((2, 3), ()), ((0, 3), (1, 3)), ((1, 2, 1), (2, 1, 3))]
CUBE = ((2, 3, 4),)

OPS = [
    *cases(
        "-a;L.tanh(a);L.sigmoid(a);L.relu(a);L.exp(a);L.log(a * a + 1);L.sqrt(a * a + 1);L.sin(a);L.cos(a);L.abs(a);"
        "F.gelu(a);"
        "F.softplus(a);F.leaky_relu(a, 0.2);a ** 3;a ** 0;2 ** a;a.square();1 - a;3 / (a * a + 1);a % 0.7;a.clone();"
        "a.clamp(-0.5, 0.5);a.clamp(min=0);a.clamp(max=0);a.masked_fill(a > 0, 2.0);a.sum();a.sum(0);a.sum(-1, True);"
        "a.softmax(0);a.log_softmax(-1);a.logsumexp(-1);a.norm();a.reshape(-1);a.flatten();a.unsqueeze(-1);"
        "a.squeeze();a.t();a[None];a[...];a[a > 0];a.repeat(2, 1, 2);L.stack([a, a * a], -1);a.contiguous()",
        *ONE,
    ),
    *cases(
        "a.mean();a.max();a.min();a.amax(0);a.amin(-1, True);a.max(0);a.min(-1, keepdim=True);a.sort(0);a.topk(1);"
        "a.expand(2, *a.shape);a.flip([0]);a.transpose(0, -1);a.norm(1);a.norm(float('inf'));a.norm(3)",
        *ONE[:3],
    ),
    *cases(
        "a + b;a - b;a * b;a / (b * b + 1);(a * a + 1) ** b;L.maximum(a, b);L.minimum(a, b);L.where(a > b, a, b * b);"
        "a % (b * b + 0.3);"
        "L.max(a, b);a.add(b, alpha=2);L.sub(a, b, alpha=-0.5);a * ((a < b) | (a >= 1)) + b * (~(a <= b) & (a != b))",
        *TWO,
    ),
    *cases(
        "a @ b",
        ((3,), (3,)), ((3,), (3, 2)), ((2, 3), (3,)), ((2, 3), (3, 4)), ((1, 3), (3, 1)), ((2, 1), (1, 2)),
        ((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 2)), ((2, 2, 3), (3,)), ((3,), (2, 3, 2)), ((2, 1, 2, 3), (2, 3, 1)),
        ((0, 3), (3, 2)), ((2, 0), (0, 2)), ((0, 2, 3), (3, 2)),
    ),
    *cases(
        "L.sinh(a);L.cosh(a);L.expm1(a);L.log1p(a * a);L.log2(a * a + 1);L.rsqrt(a * a + 1);L.cumsum(a, 0);a.prod();"
        "a.cumprod(-1);L.prod(a, 0, True);a.round();a.floor();a.sign();L.roll(a, 1);a.tile(2);L.hstack([a, a]);"
        "L.vstack([a, a]);L.masked_select(a, a > 0);a.clone().exp_();a.exp().clone().sqrt_();"
        "a.clone().relu_();a.clone().pow_(2);a.sum(dtype=L.float64);L.einsum('...->...', a)",
        *ONE,
    ),
    *cases(
        "L.logaddexp(a, b);a * ((a > 0) ^ (b > 0));a * L.logical_and(a.relu(), b) + b * L.logical_not(a.relu());"
        "a * L.logical_or(a > 0, b > 0);(a + b).addcmul_(a, b, value=2);(a + b).addcdiv_(a, b * b + 1, value=-1);"
        "L.einsum('...,...', a, b);a * L.div(a.detach(), b.detach(), rounding_mode='floor')",
        *TWO,
    ),
    *cases("L.logcumsumexp(a, 0);(300 * a).logcumsumexp(-1);L.lerp(a, a * a, 0.3)", *ONE[:3]),
    *cases(
        "L.lerp(a, b, a.sigmoid());L.distributions.Normal(a, b.exp()).log_prob(a * b);"
        "L.distributions.Normal(a, b.exp()).entropy();L.distributions.Normal(a, 2).log_prob(b);"
        "L.distributions.Normal(0, a.exp()).variance",
        *TWO[:4],
    ),
    *cases(
        "L.log10(a * a + 1);L.reciprocal(a);L.ceil(a);a.clamp_min(0.1);L.clamp_max(a, 0.1);F.mish(a);L.nn.SELU()(a);"
        "L.nn.Mish()(a);L.nn.PReLU(dtype=a.dtype)(a);a.masked_fill(a > 0, np.nan).nan_to_num(2.0)",
        *ONE[:3],
    ),
    *cases(
        "a.unfold(1, 2, 1);a.unfold(-1, 3, 2);a.unfold(0, 2, 1);L.diff(a);a.diff(2, dim=1);L.mv(a[0], a[1, 0]);"
        "L.baddbmm(a[0, 0, :3], a, a.mT);F.glu(a);L.nn.GLU(0)(a);F.prelu(a, a[0, :, 0])",
        CUBE,
    ),
    *cases("L.outer(a, b);L.meshgrid(a, b, indexing='ij');L.meshgrid([a, b], indexing='xy');L.diag(a)", ((2,), (3,))),
    *cases(
        "L.tril(a);L.triu(a, 1);a.tril(diagonal=-1);a.swapaxes(0, 2);a.cumsum(axis=1);a.flatten().cumsum(0);a.prod(1);"
        "a.roll((1, -2), (0, 2));L.tile(a, dims=(2, 1));a.select(1, -1);L.diag(a[0]);L.diag(a[0].T);a[L.where(a > 0)];"
        "a.sum() * L.nonzero(a > 0);a.clone().index_fill_(1, L.tensor([2, 0]), 3);L.addmm(a[0, 0], a[0, :, :3], a[1]);"
        "L.scatter(a, 2, L.tensor([[[3]]]), a[:1, :1, :1]);a.scatter(1, L.tensor([[[2]]]), value=5);"
        "L.linalg.norm(a);L.linalg.norm(a, 1, -1, True);L.linalg.norm(a[0], 'fro');a * (a > 0).byte();"
        "a.view(size=(6, 4));"
        "L.permute(input=a, dims=(2, 0, 1));L.reshape(a, shape=(4, 6));a.expand(size=(1, 2, 3, 4));a.unsqueeze(axis=1);"
        "a.softmax(1, dtype=L.float64);a.sort(dim=1, stable=True);a * (a > 0).mean(0, dtype=L.float64).sum();"
        "L.einsum('bij,bkj->bik', a, a);L.einsum('bij->jb', a);L.einsum('ij,kj', a[0], a[1]);L.einsum('bij->', a);"
        "L.einsum('...j, ...j -> ...', [a, a[0]]);L.einsum('bi,ij,bkj->k', a[..., 0], a[0], a);L.einsum('j...B', a);"
        "L.einsum('bij,bij->bj', a, a[:1, :1]);L.einsum('i,j->ij', a[0, 0], a[1, :, 0]);"
        "L.distributions.Categorical(logits=a).log_prob(L.tensor([3, 0, 1]));"
        "L.distributions.Categorical(a * a).log_prob(L.tensor(1));L.distributions.Categorical(a.exp()).entropy()",
        CUBE,
    ),
    *cases("L.bmm(a, b)", ((2, 2, 3), (2, 3, 1))),
    *cases("L.mm(a, b) @ b.T @ b + a @ b + b[0]", ((2, 3), (3, 2))),
    *cases("L.dot(a, b)", ((3,), (3,))),
    *cases("L.cat([a, b, a], -1);L.concat((a, b), 1)", ((2, 1), (2, 3)), ((2, 0), (2, 3)), ((0, 1), (0, 2))),
    *cases(
        "a.sum((0, 2));a.sum(());a.mean(-2);a.mean((0, -1), keepdim=True);a.var();a.var(1);a.var(1, False);"
        "a.var(-1, correction=2, keepdim=True);a.std();a.std((0, 2));a.std(unbiased=False);a.amax((0, 2));a.max(-2);"
        "a.topk(2, 1);a.topk(3, largest=False);a.sort(1, True);a.norm(dim=1);a.norm(2, (0, 2), True);"
        "a.logsumexp((0, 1));a.softmax(-2);a.permute(2, 0, 1);a.permute(-1, 0, 1).reshape(4, 6);a.mT;a.view(-1, 4);"
        "a.flatten(1);a.flatten(0, -2);a[:1].squeeze(0);a.squeeze(1);a[:, :1].expand(-1, 2, -1);a.flip((0, -1));"
        "a.split(3, -1);a.split([1, 0, 2], 1);a.chunk(3, 2);a.chunk(2, -2);a.unbind(1);a.narrow(2, -3, 2);list(a);"
        "a.chunk(4, -1)[1];[*a.chunk(2, -1), *a.chunk(2, 0), a];a.chunk(2, -1)[0] * a.chunk(2, -1)[1];"
        "a.chunk(2, 0)[0].sum() * a.chunk(2, -1)[1];L.cat(a.chunk(4, -1)[::-1], -1) * a;"
        "a[1];a[-1, 2];a[0, 1, 2];a[:, 1:];a[..., ::2];a[None, :, None, -1];a[5:];a[[1, 1, 0]];a[:, [2, 0, 2]];"
        "a[0, :, [0, 1]];a[[0, 1], :, [3, 3]];a[:, [[0], [2]], [1, -1]];a[L.tensor([[0, -1], [1, 1]])];a[L.tensor(1)];"
        "a[..., L.tensor([True, False, True, True])];a[a[..., 0] > 0];a[:, L.tensor([0, 1]), None];a[[]];a[True];"
        "a[np.array([1, 0]), 1:, np.int64(2)];a[range(2), range(2)];a[:, L.tensor(1) : L.tensor(3)];"
        "a.gather(1, L.tensor([[[2, 0], [2, 2]]]));a.gather(-1, a.argsort(-1));a.index_select(1, L.tensor([2, 2, 0]));"
        "a.argmax() * a;a.argmin(1, True) * a;a.argmax(-1)[..., None] * a;a.long() * a;(a.detach() // 0.5) * a;"
        "a.clone().mul_(a).add_(a, alpha=2).div_(a * a + 1);a.clone().clamp_(-1, 1);a.clone().masked_fill_(a < 0, 1);"
        "a.clone().scatter_(2, L.tensor([[[3, 0]]]), a[:1, :1, :2] ** 2);a.new_zeros(2, 3, 4).copy_(a[0]);"
        "F.layer_norm(a, (3, 4));F.layer_norm(a, (4,), a[0, 0], a[1, 1]);F.linear(a, a[0], a[1, :, 0]);"
        "a.round() * a;a.floor() * a;a.sign() * a;a.repeat_interleave(2);a.repeat_interleave(L.tensor([2, 0, 1]), 1);"
        "a.sum(axis=1, keepdims=True);a.max(axis=0);L.cat([a, a], axis=2);L.stack([a], axis=1);"
        "a * a.long().unsqueeze_(0).type(L.DoubleTensor)[:, :1].squeeze_(1);"
        "F.embedding(L.tensor([[2, 0], [2, 2]]), a[0]);F.embedding(L.tensor([2, 0]), a[0], padding_idx=1)",
        CUBE,
    ),
    *cases(
        ";".join(
            f"{loss}, reduction='{reduction}')"
            for reduction in ("mean", "sum", "none")
            for loss in (
                "F.mse_loss(a, b",
                "F.l1_loss(a, b",
                "F.cross_entropy(a, L.tensor([2, 0, 2])",
                "F.cross_entropy(a[0], L.tensor(3)",
                "F.cross_entropy(a, L.tensor([2, -100, 1]), label_smoothing=0.2",
                "F.cross_entropy(a, L.tensor([2, 0, 1]), L.arange(1., 5).double(), ignore_index=0, label_smoothing=0.1",
                "F.cross_entropy(a.view(2, 3, 2), L.tensor([[2, -100], [0, 1]]), L.arange(1., 4).double()",
                "F.cross_entropy(a, b.softmax(1), L.arange(1., 5).double(), label_smoothing=0.3",
                "F.nll_loss(a, L.tensor([3, 1, 1]), L.arange(1., 5).double(), ignore_index=3",
                "F.binary_cross_entropy(a.sigmoid(), b.sigmoid()",
                "F.binary_cross_entropy_with_logits(a, b.sigmoid()",
                "F.binary_cross_entropy_with_logits(a, b.sigmoid(), L.arange(4.).double(), pos_weight=L.ones(4) * 3",
            )
        ),
        ((3, 4), (3, 4)),
    ),
]  # fmt: skip

# PyTorch has no twin of these.
OUR_OPS = [
    *cases("L.hadamard(a, b);Square.apply(a, b)", ((2, 3), (2, 3)), ((), ()), ((0,), (0,))),
    *cases("ops.unindex(a, (4, 3), (slice(1, 3), ...));ops.untake(a, (4, 3), (0,), np.array([1, 1]))", ((2, 3),)),
    *cases("ops.untake(a, (2, 4), (1,), np.array([1, 1, 3]));(lambda u: (u.data.add_(0), u * u)[1])(a * 2)", ((2, 3),)),
]

CELLS = {
    "RNNCell": lambda: nn.RNNCell(2, 3),
    "RNNCell, relu": lambda: nn.RNNCell(2, 3, nonlinearity="relu"),
    "LSTMCell": lambda: nn.LSTMCell(2, 3),
    "LSTMCell, no bias": lambda: nn.LSTMCell(2, 3, bias=False),
    "GRUCell": lambda: nn.GRUCell(2, 3),
    "GRUCell, textbook": lambda: nn.GRUCell(2, 3, reset_after=False),
}


def cell_problem(name):
    """A function of four steps through a cell, and all its inputs: the sequence, the first state and the weights."""
    mg.manual_seed(1)
    cell = CELLS[name]()
    xs, h, c = (mg.randn(shape, requires_grad=True) for shape in [(4, 2, 2), (2, 3), (2, 3)])

    def run(xs, state):
        for x in xs:
            state = cell(x, state)
        return state

    return run, (xs, (h, c) if isinstance(cell, nn.LSTMCell) else h, cell)
