"""Modules, initialisation, losses' mistakes, clipping and batches."""

import copy
import math

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.utils.data import DataLoader, TensorDataset, random_split


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(3, 2), nn.Linear(2, 3)
        self.head.weight = self.embed.weight
        self.blocks = nn.ModuleList([nn.Dropout(0.1)])
        self.blocks.append(nn.LayerNorm(2))
        self.scale = nn.Parameter(mg.ones(()))
        self.register_buffer("count", mg.zeros(1))


def test_tied_weight_is_one_parameter_under_two_keys():
    model = copy.deepcopy(Tied())
    names = ["scale", "embed.weight", "head.bias", "blocks.1.weight", "blocks.1.bias"]
    assert [name for name, _ in model.named_parameters()] == names
    assert list(model.state_dict()) == ["scale", "count", "embed.weight", "head.weight", *names[2:]]
    assert model.head.weight is model.embed.weight
    assert model.blocks[1].bias.name == "blocks.1.bias"


def test_modes_and_types_reach_every_part():
    model = Tied()
    model.scale.grad = mg.ones(())
    model.eval().double()
    assert not any(module.training for module in model.modules())
    assert {x.dtype for x in [*model.state_dict().values(), model.scale.grad]} == {mg.float64}
    seen = []
    model.apply(lambda module: seen.append(type(module).__name__))
    assert seen == ["Embedding", "Linear", "Dropout", "LayerNorm", "ModuleList", "Tied"]


def test_repr():
    assert repr(nn.Sequential(nn.LSTM(3, 4, 2, batch_first=True), nn.Linear(4, 1))) == (
        "Sequential(\n  (0): LSTM(3, 4, num_layers=2, batch_first=True)\n"
        "  (1): Linear(in_features=4, out_features=1, bias=True)\n)"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.pop("head.bias"), r"missing_keys: \['head.bias'\]"),
        (lambda state: state.update(extra=mg.ones(1)), r"unexpected_keys: \['extra'\]"),
        (lambda state: state.update({"blocks.1.bias": mg.ones(1)}), r"blocks.1.bias has shape \(1,\).*\(2,\)"),
        (lambda state: state.update({"blocks.1.bias": np.ones(2)}), "numpy.ndarray"),
        (lambda state: state.update(model={}), "checkpoint"),
    ],
)
def test_failed_load_names_the_cause_and_changes_nothing(damage, message):
    model, other = Tied(), Tied().state_dict()
    before = [x.tolist() for x in model.parameters()]
    damage(other)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(other)
    assert [x.tolist() for x in model.parameters()] == before


def test_loose_load_reports_what_it_skipped():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": mg.ones(1), "x": mg.ones(1)}, strict=False) == (["weight"], ["x"])
    assert layer.bias.item() == 1


@pytest.mark.parametrize(
    ("start", "std"),
    [
        (lambda w: nn.init.uniform_(w, -2, 2), 2 / 3**0.5),
        (lambda w: nn.init.normal_(w, std=3), 3),
        (lambda w: nn.init.xavier_uniform_(w, nn.init.calculate_gain("tanh")), 5 / 3 * (2 / 400) ** 0.5),
        (nn.init.xavier_normal_, (2 / 400) ** 0.5),
        (nn.init.kaiming_uniform_, (2 / 300) ** 0.5),
        (lambda w: nn.init.kaiming_normal_(w, a=1, mode="fan_out"), (1 / 100) ** 0.5),
        (lambda w: w.data.copy_(nn.Linear(300, 100).weight.data), (1 / 900) ** 0.5),
        (lambda w: w.data.copy_(nn.LSTM(300, 25).weight_ih_l0.data), (1 / 75) ** 0.5),
    ],
)
def test_initial_spread(start, std):
    weight = nn.Parameter(mg.zeros(100, 300))
    start(weight)
    assert weight.std().item() == pytest.approx(std, rel=0.02)
    assert abs(weight.mean().item()) < 0.03 * std


def test_orthogonal_and_identity_starts_fill_one_gate():
    weight = nn.GRU(1, 3).weight_hh_l0
    nn.init.orthogonal_(weight, gain=2)
    assert mg.allclose(weight.T @ weight, 4 * mg.eye(3), atol=1e-5)
    wide = nn.init.orthogonal_(mg.zeros(2, 5))
    assert mg.allclose(wide @ wide.T, mg.eye(2), atol=1e-5)
    nn.init.eye_(weight[3:6])
    assert mg.equal(weight[3:6], mg.eye(3))


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        ("F.cross_entropy(mg.zeros(2, 5, 7), mg.zeros(2, 5).long())", RuntimeError, r"input\.reshape\(-1, 7\)"),
        ("F.nll_loss(mg.zeros(2, 7), mg.zeros(2, 1).long())", RuntimeError, r"\(2, 7\).*\(2, 1\)"),
        ("F.cross_entropy(mg.zeros(1, 3), mg.tensor([-1]))", IndexError, "index -1"),
        ("F.cross_entropy(mg.zeros(1, 3), mg.tensor([3]))", IndexError, "index 3 is outside 0 to 2"),
        ("F.cross_entropy(mg.zeros(1, 3), mg.tensor([1.0]))", TypeError, r"\.long\(\)"),
        ("nn.MSELoss()(mg.zeros(4, 1), mg.zeros(4))", RuntimeError, r"\(4, 1\).*\(4,\).*squeeze"),
        ("F.l1_loss(mg.zeros(4), mg.zeros(4, 1))", RuntimeError, "every target"),
        ("nn.BCEWithLogitsLoss()(mg.zeros(4, 1), mg.zeros(4))", RuntimeError, "squeeze"),
        ("nn.BCELoss()(mg.tensor([2.0]), mg.ones(1))", RuntimeError, "sigmoid"),
        ("nn.MSELoss(reduction='avg')(mg.ones(1), mg.ones(1))", ValueError, "avg"),
        ("nn.Embedding(3, 2)(mg.tensor([-1]))", IndexError, "in Embedding: index -1"),
        ("nn.Embedding(3, 2)(mg.ones(1))", TypeError, r"\.long\(\)"),
        ("nn.Linear(3, 2)(np.ones(3))", TypeError, r"mg\.tensor"),
        ("nn.Linear(3, 2).weight = mg.ones(2, 3)", TypeError, "nn.Parameter"),
        ("nn.Module()(1)", NotImplementedError, "forward"),
        ("nn.Sequential(nn.Tanh)", TypeError, "modules"),
        ("nn.Dropout(1.5)", ValueError, "between 0 and 1"),
        ("nn.Softmax()(mg.ones(1, 2, 3))", RuntimeError, "dim=-1"),
    ],
)
def test_mistake_says_what_to_change(program, error, message):
    with pytest.raises(error, match=message):
        exec(program, {"mg": mg, "nn": nn, "F": F, "np": np})


def test_logits_with_as_many_steps_as_classes_warn():
    with pytest.warns(UserWarning, match="If the classes are last"):
        F.cross_entropy(mg.zeros(2, 3, 3), mg.zeros(2, 3).long())


def with_gradient(values):
    layer = nn.Linear(2, 1)
    layer.weight.grad = mg.tensor([values])
    return layer


@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_clipping_a_non_finite_gradient_names_the_parameter(bad):
    layer = with_gradient([bad, 4])
    before = layer.weight.tolist()
    assert not nn.utils.clip_grad_norm_(layer.parameters(), 1).isfinite()
    with pytest.raises(RuntimeError, match="gradient of weight"):
        mg.optim.SGD(layer.parameters()).step()
    assert layer.weight.tolist() == before


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_refuses_a_negative_limit_and_a_spent_generator(clip):
    parameters = with_gradient([3.0, 4.0]).parameters()
    with pytest.raises(ValueError, match="at least 0"):
        clip(parameters, -1)
    clip(parameters, 1)
    with pytest.raises(ValueError, match="generator"):
        clip(parameters, 1)


def test_gradient_whose_square_overflows_is_still_clipped():
    layer = with_gradient([3e30, 4e30])
    assert nn.utils.clip_grad_norm_(layer.parameters(), 1).item() == pytest.approx(5e30)
    assert layer.weight.grad[0].tolist() == pytest.approx([0.6, 0.8])


def test_loader_shuffles_anew_and_drops_the_rest():
    loader = DataLoader(TensorDataset(mg.arange(10), mg.arange(10) * 2), 4, shuffle=True, drop_last=True)
    first, second = ([(x.tolist(), y.tolist()) for x, y in loader] for _ in range(2))
    assert (len(loader), len({i for x, _ in first for i in x})) == (2, 8)
    assert all(y == [2 * i for i in x] for x, y in first)
    assert first != second


def test_loader_collates_nested_items_and_explains_ragged_ones():
    (batch,) = DataLoader([{"x": np.ones(2), "pair": (i, "text")} for i in range(3)], 3)
    assert (batch["x"].shape, batch["pair"][0].tolist(), batch["pair"][1]) == ((3, 2), [0, 1, 2], ("text",) * 3)
    with pytest.raises(RuntimeError, match="pad_sequence"):
        list(DataLoader([mg.ones(1), mg.ones(2)], 2))


@pytest.mark.parametrize("lengths", [[4, 3], [0.5, 0.5]])
def test_random_split_deals_every_item_once(lengths):
    first, second = random_split("abcdefg", lengths)
    assert (len(first), sorted([*first, *second])) == (4, list("abcdefg"))
