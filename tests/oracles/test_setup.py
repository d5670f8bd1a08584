"""Generators, defaults and the other things that a script sets up, and PyTorch's own tensors handed to us."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.api.settings import PRINT_OPTIONS

torch = pytest.importorskip("torch")

DRAWS = [
    "L.rand(9, generator=g)", "L.randn(9, generator=g)", "L.randint(99, (9,), generator=g)",
    "L.randperm(9, generator=g)", "L.normal(0, 1, (9,), generator=g)", "L.normal(L.ones(9), 2.0, generator=g)",
    "L.multinomial(L.ones(99), 9, generator=g)", "L.bernoulli(L.ones(99) / 2, generator=g)",
    "L.empty(9).uniform_(generator=g)", "L.empty(9).normal_(generator=g)", "L.empty(99).bernoulli_(0.5, generator=g)",
    "L.empty(9).random_(99, generator=g)", "L.empty(9).long().random_(5, 99, generator=g)",
]  # fmt: skip


@pytest.mark.parametrize("draw", DRAWS)
def test_generator_decides_the_draw_and_leaves_the_default_one_alone(draw):
    def run(library, seed):
        return eval(draw, {"L": library, "g": library.Generator(device="cpu").manual_seed(seed)}).numpy()

    before = mg.get_rng_state()
    assert run(mg, 1).tolist() == run(mg, 1).tolist() != run(mg, 2).tolist()
    assert mg.equal(before, mg.get_rng_state())
    assert (run(mg, 1).shape, run(mg, 1).dtype) == (run(torch, 1).shape, run(torch, 1).dtype)


def test_draws_have_the_frequencies_asked_for():
    mg.manual_seed(0)
    probs = mg.tensor([[0.1, 0.9, 0], [0.5, 0.2, 0.3]])
    draws = mg.distributions.Categorical(logits=probs.log()).sample((4000,))
    np.testing.assert_allclose(mg.nn.functional.one_hot(draws, 3).float().mean(0), probs, atol=0.03)
    np.testing.assert_allclose(mg.empty(4000, 2, 3).bernoulli_(probs).mean(0), probs, atol=0.03)


@pytest.mark.parametrize("library", [mg, torch])
def test_normal_draws_have_their_mean_and_spread_and_only_rsample_has_a_gradient(library):
    library.manual_seed(0)
    loc = library.tensor([1.0, -2.0], requires_grad=True)
    normal = library.distributions.Normal(loc, library.tensor([[0.1], [0.5]]))
    plain, reparameterized = normal.sample((4000,)), normal.rsample((4000,))
    for draws in (plain.numpy(), reparameterized.detach().numpy()):
        assert (draws.shape, draws.dtype) == ((4000, 2, 2), np.float32)
        np.testing.assert_allclose(draws.mean(0), [[1, -2], [1, -2]], atol=0.03)
        np.testing.assert_allclose(draws.std(0), [[0.1, 0.1], [0.5, 0.5]], atol=0.03)
    reparameterized.sum().backward()
    assert (plain.requires_grad, loc.grad.tolist()) == (False, [8000, 8000])
    assert tuple(library.distributions.Normal(0, 1).sample().shape) == ()
    with pytest.raises(ValueError, match="scale"):
        library.distributions.Normal(loc, loc)
    with pytest.raises(RuntimeError, match="apply_"):
        loc.apply_(abs)


@pytest.mark.parametrize(
    "expression",
    [
        "L.ones(1).type(), L.arange(2).type(), L.BoolTensor([1, 0]).tolist(), L.ByteTensor([2]).type()",
        "isinstance(L.ones(1), L.FloatTensor), isinstance(L.ones(1), L.LongTensor), isinstance(L.int, L.dtype)",
        "L.Tensor([[1]], device='cpu').tolist(), L.LongTensor([1], device=L.get_default_device()).tolist()",
        "L.ones(2, 3).T.is_contiguous(), tuple(L.ones(2).new_empty(3)[L.newaxis].shape), L.finfo(L.float).eps",
        "L.ones(1).to('cpu', non_blocking=True).item(), L.ones(2).add_(-0.5, L.ones(2)).tolist()",
        "L.tensor([True, True]).cumsum(0).tolist(), L.ones(2).sum(dtype=L.int).type()",
        "L.rand(2, generator=L.manual_seed(1)).equal(L.rand(2, generator=L.Generator().manual_seed(1)))",
    ],
)
@pytest.mark.filterwarnings("ignore:This overload")
def test_fact_agrees(expression):
    assert eval(expression, {"L": mg}) == eval(expression, {"L": torch})


@pytest.mark.parametrize("name", ["log1p", "expm1", "sinh", "cosh"])
def test_tiny_and_huge_arguments_keep_their_accuracy(name):
    values = [1e-20, -1e-9, 1e-4, -0.9, 30, np.inf]
    np.testing.assert_allclose(*(getattr(L, name)(L.tensor(values)).numpy() for L in (mg, torch)), rtol=1e-6)


@pytest.mark.parametrize("library", [mg, torch])
def test_default_dtype_reaches_new_tensors_and_layers(library):
    library.set_default_dtype(library.float64)
    try:
        made = [library.tensor(1.0), library.randn(1), library.arange(2) / 2, library.nn.GRU(1, 1).weight_hh_l0]
    finally:
        library.set_default_dtype(library.float32)
    assert {x.dtype for x in made} == {library.float64}


def test_print_options_are_honoured(monkeypatch):
    monkeypatch.setitem(PRINT_OPTIONS, "precision", 4)  # restored afterwards
    mg.set_printoptions(precision=2)
    assert repr(mg.tensor([1 / 3])) == "tensor([0.33])"


def test_no_accelerator_is_found_or_accepted():
    assert not any(x.is_available() for x in (mg.accelerator, mg.backends.mps, mg.backends.cudnn))
    assert (mg.cuda.device_count(), mg.accelerator.current_accelerator()) == (0, None)
    with pytest.raises(RuntimeError, match="CPU only"):
        mg.set_default_device("cuda")


@pytest.mark.parametrize("equation", ["ij,jk->ix", "ij->i", "i,jk", "ii,jk", "ij,jk->ii", "i1,1k"])
def test_einsum_refuses_letters_that_do_not_fit(equation):
    with pytest.raises(RuntimeError, match="does not fit"):
        mg.einsum(equation, mg.ones(2, 2), mg.ones(2, 2))


@pytest.mark.parametrize(
    "use",
    ["x + t", "x == t", "x @ t", "x.mm(t)", "mg.tanh(t)", "mg.sum(t)", "mg.cat([x, t])", "mg.nn.Linear(2, 2)(t)",
     "mg.nn.LSTM(2, 2)(t)", "mg.nn.GRUCell(2, 2)(x, t)", "mg.nn.MSELoss()(x, t)", "mg.nn.Embedding(2, 2)(t.long())",
     "mg.nn.CrossEntropyLoss()(x, t[0].long())", "mg.draw(t)", "mg.unroll(t)", "mg.nn.RNN(2, 2)(x, t[:1])"],
)  # fmt: skip
def test_pytorch_tensor_is_named_as_that(use):
    with pytest.raises(TypeError, match="the real PyTorch"):
        eval(use, {"mg": mg, "x": mg.ones(2, 2), "t": torch.ones(2, 2, requires_grad=True)})


def test_spectral_norm_is_refused_and_not_taken_for_another():
    with pytest.raises(ValueError, match="only 'fro'"):
        mg.linalg.norm(mg.eye(2), 2)
