"""The layers, optimizers, schedules and samplers that course programs use, against PyTorch."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = np.random.default_rng(0).normal(0, 2, (2, 4, 3, 5))


def agree(run):
    for ours, theirs in zip(run(mg), run(torch), strict=True):
        ours, theirs = (x.detach().numpy() if hasattr(x, "detach") else np.asarray(x) for x in (ours, theirs))
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def filled(module, library):
    """The same weights under either library."""
    for i, parameter in enumerate(module.double().parameters()):
        parameter.data.copy_(library.tensor(np.random.default_rng(i).normal(size=tuple(parameter.shape))))
    return module


@pytest.mark.parametrize(
    "call",
    [
        *(f"nn.{name}()(x)" for name in ("ELU", "GELU", "SiLU", "LogSigmoid", "Softplus", "Flatten", "Identity")),
        *(f"F.pad(x, (2, 1, 0, 2), {mode!r})" for mode in ("constant", "reflect", "replicate", "circular")),
        "F.pad(x, (-1, 2, 1, -2, 0, 1), value=3)",
        "F.pad(x, (-1, 2), 'replicate')",
        "nn.ELU(0.5, True)(x * 1)",
        "nn.SiLU(inplace=True)(x * 1)",
        "nn.GELU('tanh')(x)",
        "nn.Softplus(2, 1)(x)",
        "nn.Flatten(0, 1)(input=x)",
        "nn.Dropout(1, inplace=True)(z := x * 1) + z + x",
        "F.logsigmoid(1000 * x)",
        "F.softmax(x, dim=1, dtype=x.dtype)",
        "F.normalize(x) + F.normalize(x, 1, -1, 9)",
        "F.cosine_similarity(x, y[:1], 0)",
        "nn.SmoothL1Loss(beta=2)(x, y) + F.smooth_l1_loss(x, y, beta=0) + nn.HuberLoss('sum', 2)(x, y)",
        "nn.MSELoss(size_average=False)(x, y) + nn.L1Loss(None, False)(x, y) + F.mse_loss(x, y, False)",
        "nn.CrossEntropyLoss(y[0, :, 0].abs(), False, 1)(x, y.argmax(1))",
        "F.nll_loss(x, y.argmax(1), reduce=False)",
        "nn.BCEWithLogitsLoss(size_average=False, pos_weight=y[0, 0].abs())(x, y.sigmoid())",
        "F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), None, False)",
    ],
)
def test_value_and_gradient_agree(call):
    def run(library):
        x, y = library.tensor(X, requires_grad=True), library.tensor(Y)
        result = eval(call, {"nn": library.nn, "F": library.nn.functional, "x": x, "y": y})
        (result + 1).square().sum().backward()
        return result, x.grad

    agree(run)


@pytest.mark.parametrize("options", [{}, {"momentum": None, "affine": False}, {"track_running_stats": False}])
@pytest.mark.parametrize("data", [X, X[..., 0]])
def test_batch_norm_agrees_in_training_and_after(options, data):
    def run(library):
        norm, x = filled(library.nn.BatchNorm1d(3, **options), library), library.tensor(data, requires_grad=True)
        outputs = [norm(x), norm(x * x), norm.eval()(x)]
        sum(output.sin().sum() for output in outputs).backward()
        return *outputs, x.grad, *norm.state_dict().values(), *(p.grad for p in norm.parameters())

    agree(run)


def test_optimizer_made_before_a_lazy_layers_first_call_trains_it():
    def run(library):
        layer, x = library.nn.LazyLinear(2, dtype=library.float64), library.tensor(X)
        optimizer = library.optim.Adam(layer.parameters(), 0.1)
        assert type(layer) is not library.nn.Linear
        layer(x)
        assert type(layer) is library.nn.Linear
        assert 0 < layer.weight.abs().max() <= 5**-0.5
        filled(layer, library)(x).square().sum().backward()
        optimizer.step()
        return layer.weight, layer.bias

    agree(run)


def test_lazy_layer_takes_its_size_from_saved_weights():
    saved, model = nn.Sequential(nn.Linear(5, 2)), nn.Sequential(nn.LazyLinear(2))
    with pytest.raises(RuntimeError, match="shape"):
        model.load_state_dict(nn.Sequential(nn.Linear(4, 3)).state_dict())
    model.load_state_dict(saved.state_dict())
    assert model(mg.ones(5)).tolist() == saved(mg.ones(5)).tolist()


def test_containers_and_insides_have_pytorchs_names():
    def names(library):
        nn, model = library.nn, library.nn.Module()
        model.parts = nn.ModuleDict({"z": nn.LSTM(2, 3, 2, bidirectional=True, proj_size=1), "a": nn.BatchNorm1d(2)})
        model.parts._modules["b"] = nn.RNN(1, 1, nonlinearity="relu", bias=False)
        model.list = nn.ParameterList([nn.Parameter(library.ones(1)), library.ones(2)])
        model.dict = nn.ParameterDict({key: nn.Parameter(library.ones(1)) for key in "zab"})
        del model.dict["b"]
        layers = [model.get_submodule("parts.z"), model.parts["b"]]
        return (
            [list(model.state_dict()), list(dict(model.named_buffers())), list(model._modules), list(model.parts)],
            [(m.mode, m._flat_weights_names, list(m._parameters)) for m in layers],
            [[tuple(w.shape) for w in weights] for m in layers for weights in m.all_weights],
            ["a" in model.parts, len(model.list), len({model.dict, model.parts}), len(copy.deepcopy(model).dict)],
        )

    assert names(mg) == names(torch)


def test_hooks_change_input_and_output_until_removed():
    def run(library):
        layer, other, x = library.nn.Tanh(), library.nn.Tanh(), library.tensor(X)
        before = layer.register_forward_pre_hook(lambda module, args: args[0] * 2)
        after = layer.register_forward_hook(lambda module, args, output: output + args[0])
        outputs = [layer(x), other(x)]
        before.remove()
        outputs.append(layer(x))
        after.remove()
        return *outputs, layer(x)

    agree(run)


def test_a_loss_reads_its_reduction_and_not_an_older_flag_set_later():
    def run(library):
        loss = library.nn.MSELoss()
        loss.size_average, loss.reduction = False, "none"
        return [loss(library.tensor(X), library.tensor(Y))]

    agree(run)


def test_hook_runs_at_every_step_of_a_scan():
    cell, seen = nn.Linear(2, 2), []
    cell.register_forward_hook(lambda module, args, output: seen.append(output))
    _, ys = mg.scan(lambda h, x: (h := cell(h + x), h), mg.zeros(1, 2), mg.rand(200, 1, 2))
    assert mg.stack(seen).tolist() == ys.tolist()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Adagrad", {}),
        ("Adagrad", {"lr": 0.5, "lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 2}),
        ("Adadelta", {}),
        ("Adadelta", {"rho": 0.5, "weight_decay": 0.1, "maximize": True}),
        ("SGD", {"maximize": True, "foreach": False}),
        ("Adam", {"weight_decay": 0.5, "decoupled_weight_decay": True}),
        ("LBFGS", {"lr": 0.8}),
        ("LBFGS", {"lr": 0.3, "max_iter": 4, "history_size": 2}),
        ("LBFGS", {"lr": 0.3, "max_eval": 3}),
    ],
)
def test_optimizer_agrees_across_a_checkpoint(kind, options):
    def run(library):
        model, losses = filled(library.nn.Linear(5, 5), library), []

        def closure():
            model.zero_grad()
            losses.append((model(library.tensor(X)) - library.tensor(Y)).square().mean() + model.weight.cos().mean())
            losses[-1].backward()
            return losses[-1]

        first, second = (getattr(library.optim, kind)(model.parameters(), **options) for _ in range(2))
        first.step(closure)
        library.save(first.state_dict(), file := io.BytesIO())
        second.load_state_dict(library.load(io.BytesIO(file.getvalue())))
        return second.step(closure), second.step(closure), model.weight, *losses

    agree(run)


@pytest.mark.parametrize(
    "schedule",
    [
        "s.StepLR(o, 3, 0.5)",
        "s.MultiStepLR(o, [0, 2, 2, 9])",
        "s.ExponentialLR(o, 0.9)",
        "s.LambdaLR(o, lambda t: 1 / (2 + t))",
        "s.LambdaLR(o, [lambda t: t, lambda t: 2])",
        "s.CosineAnnealingLR(o, 4, 0.01)",
        "s.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=[0.02, 0])",
        "s.ReduceLROnPlateau(o, 'max', 0.5, 0, 0.3, 'abs')",
        "type('Own', (s._LRScheduler,), {'get_lr': lambda me: [lr * me.last_epoch for lr in me.base_lrs]})(o)",
    ],
)
def test_schedule_agrees_across_a_checkpoint(schedule):
    def run(library):
        def made():
            groups = [{"params": [library.ones(1, requires_grad=True)], "lr": lr} for lr in (1.0, 0.3)]
            return eval(schedule, {"s": library.optim.lr_scheduler, "o": library.optim.SGD(groups)})

        current = made()
        for t in range(14):
            yield [group["lr"] for group in current.optimizer.param_groups]
            current.step(*[2 + np.cos(t)] if "Plateau" in schedule else [])
            if t == 5:
                library.save([current.state_dict(), current.optimizer.state_dict()], file := io.BytesIO())
                own, optimizers = library.load(io.BytesIO(file.getvalue()), weights_only=library is mg)
                current = made()
                current.load_state_dict(own)
                current.optimizer.load_state_dict(optimizers)

    agree(run)


@pytest.mark.parametrize(
    "loader",
    [
        "d.DataLoader(items, 3, False, d.SequentialSampler(items), pin_memory=True)",
        "d.DataLoader(items, 2, sampler=[4, 0, 2], drop_last=True)",
        "d.DataLoader(items, batch_sampler=d.BatchSampler(range(5), 2, False))",
        "d.DataLoader(type('S', (d.IterableDataset,), {'__iter__': items.__iter__, '__len__': lambda _: 7})(), 3)",
    ],
)
def test_loader_gives_the_same_batches(loader):
    def run(library):
        batches = eval(loader, {"d": library.utils.data, "items": list(range(10, 17))})
        return len(batches), *batches

    agree(run)


def test_random_samplers_draw_what_pytorchs_draw():
    for library in (mg, torch):
        data, seeded = library.utils.data, lambda library=library: library.Generator().manual_seed(1)
        drawn = list(data.RandomSampler(range(5), num_samples=12))
        assert (len(drawn), sorted(drawn[:5]), sorted(drawn[5:10])) == (12, [*range(5)], [*range(5)])
        endless = data.RandomSampler(range(50), True, 10**10, seeded())
        assert 20 < len(set(itertools.islice(endless, 50))) < 45
        assert sorted(data.SubsetRandomSampler([7, 3, 9])) == [3, 7, 9]
        one, two = (next(iter(data.DataLoader(range(50), 50, True, generator=seeded()))).tolist() for _ in range(2))
        assert one == two != sorted(one)
        one, two = (data.random_split(range(50), [0.5, 0.5], seeded())[0].indices for _ in range(2))
        assert one == two


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        ("type('Mine', (nn.Transformer,), {})(4)", NotImplementedError, "does not support nn.Transformer"),
        ("nn.Embedding(3, 2, sparse=True)", NotImplementedError, "sparse"),
        ("nn.Embedding(3, 2, None, 1.0)", NotImplementedError, "max_norm"),
        ("nn.MSELoss('sum')", TypeError, "reduction='sum'"),
        ("nn.ReLU(slope=1)", TypeError, "ReLU.*slope"),
        ("nn.ModuleDict({'train': nn.Tanh()})", KeyError, "already an attribute"),
        ("nn.BatchNorm1d(3)(mg.ones(1, 3))", ValueError, "more than 1 value"),
        ("nn.BatchNorm1d(3)(mg.ones(2, 1))", RuntimeError, "expected"),
        ("mg.optim.LBFGS([mg.ones(1)], line_search_fn='strong_wolfe').step(print)", ValueError, "line_search_fn"),
        ("mg.optim.SGD([mg.ones(1)], differentiable=True)", ValueError, "differentiable"),
        ("mg.utils.data.DataLoader([1], shuffle=True, sampler=[0])", ValueError, "only one"),
    ],
)
def test_what_cannot_be_honoured_is_refused(program, error, message):
    with pytest.raises(error, match=message):
        exec(program, {"mg": mg, "nn": nn})


def test_objects_pickled_without_the_newer_attributes_work():
    def older(thing, *names):
        thing = pickle.loads(pickle.dumps(thing))
        thing.__dict__ = {name: vars(thing)[name] for name in names}
        return thing

    assert older(nn.Dropout(1), "p")(mg.ones(1)).tolist() == [0]
    loader = older(mg.utils.data.DataLoader([1, 2], 2), "dataset", "batch_size", "shuffle", "drop_last", "collate_fn")
    assert [batch.tolist() for batch in loader] == [[1, 2]]
    schedule = mg.optim.lr_scheduler.StepLR(mg.optim.SGD([mg.ones(1)], 1.0), 1, 0.5)
    (schedule := older(schedule, "optimizer", "step_size", "gamma", "last_epoch")).step()
    assert schedule.get_last_lr() == [0.5]
