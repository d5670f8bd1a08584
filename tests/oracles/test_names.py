"""A name of PyTorch's gives PyTorch's result: layers, schedules, padding and workers."""

import itertools
import math
import random

import numpy as np
import pytest

import minigrad as mg

torch = pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["StepLR", "ExponentialLR", "CosineAnnealingLR"])
@pytest.mark.parametrize("stop", range(6))
def test_schedule_resumes_from_last_epoch(kind, stop):
    def run(library):
        optimizer = library.optim.SGD([library.ones(1)], 1.0)
        make = getattr(library.optim.lr_scheduler, kind)
        schedule = make(optimizer, 2)
        for epoch in range(8):
            if epoch == stop:
                schedule = make(optimizer, 2, last_epoch=epoch - 1)
            yield from schedule.get_last_lr()
            schedule.step()

    assert list(run(mg)) == pytest.approx(list(run(torch)))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_with_negative_sizes(mode):
    for sizes in itertools.product(range(-2, 3), repeat=2):
        ours, theirs = (L.nn.functional.pad(L.arange(6.0).view(1, 6), sizes, mode) for L in (mg, torch))
        assert ours.tolist() == theirs.tolist()


def test_elu_near_zero_and_huber_at_infinity():
    assert mg.nn.functional.elu(mg.tensor(-1e-8)).item() / -1e-8 == pytest.approx(1)
    x = mg.tensor(math.inf, requires_grad=True)
    mg.nn.functional.huber_loss(x, mg.tensor(0.0)).backward()
    assert x.grad.item() == 1


@pytest.mark.parametrize("library", [mg, torch])
def test_layers_reset_keep_their_order_and_guard_lazy_weights(library):
    nn = library.nn
    model = nn.Module()
    model.b = None
    model.a = nn.LayerNorm(1)
    model.b = nn.BatchNorm1d(1)
    assert [name for name, _ in model.named_children()] == ["a", "b"]
    for layer in model.children():
        nn.init.zeros_(layer.weight)
        layer.reset_parameters()
        assert layer.weight.item() == 1
    with pytest.raises(ValueError):
        nn.init.zeros_(nn.LazyLinear(2).bias)
    with pytest.raises(ValueError):
        library.distributions.Categorical(library.zeros(2))


@pytest.mark.parametrize("make", [np.ones, mg.ones])
def test_workers_change_only_their_copy(make):
    class Doubling:
        rows = None

        def __len__(self):
            return 2

        def __getitem__(self, index):
            self.rows[index] *= 2
            return self.rows[index]

    data = Doubling()
    data.rows = make((2, 1))
    loader = mg.utils.data.DataLoader(data, num_workers=2)
    assert [batch.item() for _ in range(3) for batch in loader] == [2] * 6
    assert data.rows.tolist() == [[1], [1]]


def test_workers_share_out_a_stream():
    class Stream(mg.utils.data.IterableDataset):
        def __iter__(self):
            worker = mg.utils.data.get_worker_info()
            return iter(range(worker.id, 5, worker.num_workers))

    loader = mg.utils.data.DataLoader(Stream(), 2, num_workers=2)
    assert [batch.tolist() for batch in loader] == [[0, 2], [1, 3], [4]]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_refuses_the_amounts_that_pytorch_refuses(mode):
    def padded(library, sizes):
        try:
            return library.nn.functional.pad(library.arange(3.0).view(1, 3), sizes, mode).tolist()
        except RuntimeError:
            return "refused"

    for sizes in itertools.product(range(-4, 5), repeat=2):
        wraps_more_than_remains = mode == "circular" and min(sizes) < 0 and max(sizes) > 3 + min(sizes)
        expected = "refused" if wraps_more_than_remains else padded(torch, sizes)  # PyTorch may read unset memory
        assert padded(mg, sizes) == expected, sizes


def test_submodules_own_state_and_mode_are_used():
    def run(library):
        class Counting(library.nn.Linear):
            count = 0

            def get_extra_state(self):
                return {"count": self.count}

            def set_extra_state(self, state):
                self.count = state["count"]

            def state_dict(self, *, destination, prefix, keep_vars):
                super().state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
                del destination[prefix + "bias"]

            def train(self, mode=True):
                return super().train(False)

        model = library.nn.Sequential(Counting(1, 1), library.nn.Linear(1, 1))
        model[0].count = 7
        state = model.state_dict()
        model[0].count = 0
        keys = model.load_state_dict(state, strict=False)
        absent = model.load_state_dict({"1._extra_state": 1}, strict=False)
        return list(state), tuple(keys), tuple(absent), model[0].count, [m.training for m in model.train()]

    assert run(mg) == run(torch)


def test_a_submodules_own_loader_is_refused():
    class Renaming(mg.nn.Module):
        def _load_from_state_dict(self, *args):
            pass

    with pytest.raises(NotImplementedError, match="Renaming defines _load_from_state_dict"):
        mg.nn.Sequential(Renaming()).load_state_dict({})


@pytest.mark.parametrize("kind", ["ModuleList", "Sequential"])
@pytest.mark.parametrize("index", range(-3, 3))
def test_insert_and_pop_number_the_modules_anew(kind, index):
    def run(nn):
        layers = getattr(nn, kind)().extend([nn.Linear(size, 1) for size in (1, 2, 3)])
        layers.insert(index % 4 if kind == "ModuleList" else index, nn.Linear(4, 1))
        yield [(name, tuple(p.shape)) for name, p in layers.named_parameters()]
        yield layers.pop(index).in_features
        yield len(layers.pop(slice(1)))
        yield [(name, tuple(p.shape)) for name, p in layers.named_parameters()]

    assert list(run(mg.nn)) == list(run(torch.nn))


class Decay:
    calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 1 / (epoch + self.calls)


SCHEDULES = {
    "StepLR": lambda: (2, 0.5),
    "ExponentialLR": lambda: (0.5,),
    "MultiStepLR": lambda: ([0, 2, 2, 5], 0.5),
    "CosineAnnealingLR": lambda: (3, 0.1),
    "LambdaLR": lambda: (Decay(),),
    "ReduceLROnPlateau": lambda: ("min", 0.5, 1),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("optimizer_kind", ["SGD", "Adam"])
@pytest.mark.parametrize(
    "code",
    [
        "OneCycleLR(optimizer, 0.1, 20)",
        "OneCycleLR(optimizer, [0.1, 0.3], epochs=4, steps_per_epoch=5, three_phase=True, anneal_strategy='linear')",
        "OneCycleLR(optimizer, 0.1, 30, pct_start=0.25, cycle_momentum=False, div_factor=5, final_div_factor=10)",
        "CosineAnnealingWarmRestarts(optimizer, 3)",
        "CosineAnnealingWarmRestarts(optimizer, 2, 2, 0.1)",
    ],
)
def test_cyclic_schedules_agree_also_after_a_checkpoint(optimizer_kind, code):
    def start(library):
        groups = [{"params": library.ones(1)}, {"params": library.ones(1), "lr": 0.5}]
        optimizer = getattr(library.optim, optimizer_kind)(groups, 1.0)
        return optimizer, eval(code, vars(library.optim.lr_scheduler) | {"optimizer": optimizer})

    def run(library, has_fractions):
        optimizer, schedule = start(library)
        for t in range(20):
            if t == 9:
                optimizer_state, schedule_state = optimizer.state_dict(), schedule.state_dict()
                optimizer, schedule = start(library)
                optimizer.load_state_dict(optimizer_state)
                schedule.load_state_dict(schedule_state)
            schedule.step(0.7 * t if has_fractions else None)
            for group in optimizer.param_groups:
                yield from (group["lr"], group.get("momentum", 0), *group.get("betas", ()))

    for has_fractions in (False, True):
        assert list(run(mg, has_fractions)) == pytest.approx(list(run(torch, has_fractions)), rel=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "how"),
    [
        *itertools.product(list(SCHEDULES)[:-1], ["last_epoch", "state_dict", "jump"]),
        ("ReduceLROnPlateau", "state_dict"),
    ],
)
def test_every_schedule_resumes_at_every_point(kind, how):
    def run(library, stop):
        make = getattr(library.optim.lr_scheduler, kind)
        optimizer = library.optim.SGD([library.ones(1)], 1.0)
        schedule = make(optimizer, *SCHEDULES[kind]())
        metrics = [1.0] if kind == "ReduceLROnPlateau" else []
        for epoch in range(9):
            if epoch == stop and how == "last_epoch":
                schedule = make(optimizer, *SCHEDULES[kind](), last_epoch=epoch - 1)
            elif epoch == stop and how == "jump":
                schedule.step(7 - epoch)
            elif epoch == stop:
                optimizer_state = optimizer.state_dict()
                schedule_state = schedule.state_dict()
                optimizer = library.optim.SGD([library.ones(1)], 3.0)
                schedule = make(optimizer, *SCHEDULES[kind]())
                optimizer.load_state_dict(optimizer_state)
                schedule.load_state_dict(schedule_state)
            yield optimizer.param_groups[0]["lr"]
            yield from schedule.get_last_lr()
            schedule.step(*metrics)

    for stop in range(8):
        assert list(run(mg, stop)) == pytest.approx(list(run(torch, stop))), stop


@pytest.mark.parametrize("library", [mg, torch])
def test_lazy_weights_that_were_set_are_kept(library):
    nn = library.nn
    assigned = nn.LazyLinear(1)
    assigned.weight = nn.Parameter(library.ones(1, 2))
    assigned.bias = nn.Parameter(library.ones(1))
    assert assigned(library.ones(2)).item() == 3
    with pytest.raises(ValueError):
        nn.init.constant_(nn.LazyLinear(1).weight, 1)


@pytest.mark.parametrize("library", [mg, torch])
def test_reset_forgets_training_and_log_prob_needs_a_class(library):
    table = library.nn.Embedding(3, 2, padding_idx=1)
    library.nn.init.constant_(table.weight, 99)
    table.reset_parameters()
    assert table.weight[1].tolist() == [0, 0]
    assert 0 < table.weight.abs().max().item() < 99
    norm = library.nn.BatchNorm1d(1)
    norm(library.tensor([[1.0], [5.0]]))
    norm.reset_parameters()
    assert [buffer.item() for buffer in norm.buffers()] == [0, 1, 0]
    with pytest.raises(ValueError):
        library.distributions.Categorical(library.ones(2)).log_prob(library.tensor(0.7))


def test_parameters_keep_pytorchs_order_after_any_reassignments():
    def order(library, kinds):
        nn = library.nn
        values = {"none": lambda: None, "module": lambda: nn.Linear(1, 1)}
        values["parameter"] = lambda: nn.Parameter(library.ones(1))
        model = nn.Module()
        for position, kind in enumerate(kinds):
            if kind == "delete":
                del model.x
            else:
                model.x = values[kind]()
            setattr(model, f"p{position}", values["parameter"]())
            setattr(model, f"m{position}", values["module"]())
        return [name for name, _ in model.named_parameters()]

    for kinds in itertools.product(["none", "module", "parameter", "delete"], repeat=3):
        try:
            expected = order(torch, kinds)
        except (TypeError, AttributeError):
            continue
        assert order(mg, kinds) == expected, kinds


class Noise:
    """Each item is its worker's count of items so far, its seed, and a number from each library's generator."""

    count = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.count += 1
        return self.count, mg.initial_seed(), (mg.rand(1).item(), np.random.rand(), random.random())


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_have_their_own_seeds_and_may_persist(persistent):
    def seed_worker(worker_id):
        seed = mg.initial_seed() % 2**32
        np.random.seed(seed)
        random.seed(seed)

    def two_epochs():
        mg.manual_seed(0)
        options = {"worker_init_fn": seed_worker, "persistent_workers": persistent}
        loader = mg.utils.data.DataLoader(Noise(), num_workers=2, collate_fn=lambda batch: batch[0], **options)
        return [*loader, *loader]

    python_state = random.getstate()
    numpy_state = np.random.get_state()[1].tolist()
    counts, seeds, draws = zip(*two_epochs(), strict=True)
    assert counts == ((1, 1, 2, 2, 3, 3, 4, 4) if persistent else (1, 1, 2, 2) * 2)
    assert seeds[1] == seeds[0] + 1
    assert len(set(seeds)) == (2 if persistent else 4)
    assert len(set(itertools.chain(*draws))) == 24
    assert draws[0][2] == random.Random(seeds[0] % 2**32).random()
    assert draws == tuple(item[2] for item in two_epochs())
    assert random.getstate() == python_state
    assert np.random.get_state()[1].tolist() == numpy_state
    assert mg.initial_seed() == 0


def test_workers_copy_a_list_once_however_many_names_it_has():
    class Growing:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.rows.append(index)
            self.nested[0][1].append(index)
            return len(self.alias) + len(self.nested[0][1])

    data = Growing()
    data.rows = data.alias = [(1, "a")]
    data.nested = [(1, [])]
    assert [batch.item() for batch in mg.utils.data.DataLoader(data, num_workers=2)] == [3, 3, 5, 5]
    assert (data.rows, data.nested) == ([(1, "a")], [(1, [])])


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize(
    "code",
    [
        "L.arange(3).type(L.Tensor)",
        "x.double().type(L.Tensor)",
        "np.exp(x)",
        "np.maximum(x, 0)",
        "np.float32(2) * x",
        "L.nn.functional.selu(x)",
        "x.repeat(2, 1).T.apply_(lambda value: 0 if value < 0.5 else value + 1)",
        "L.distributions.Normal(0, 1).log_prob(x)",
        "L.nan_to_num(L.tensor([np.nan, np.inf, -np.inf, 2]), posinf=7)",
        "L.arange(3).ceil()",
        "L.tensor([1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6, 1e7]).log10().floor()",
        "L.nn.Dropout1d()(L.ones(9, 9, 4)).std(2)",
        "L.tensor(L.nn.init._calculate_fan_in_and_fan_out(L.ones(2, 3, 5)))",
        "L.tensor([isinstance(layer(1, 1), L.nn.RNNBase) for layer in (L.nn.GRU, L.nn.GRUCell)])",
        "L.tensor([[w.numel() for w in ws] for ws in L.nn.LSTM(2, 3, 2, bidirectional=True).all_weights])",
    ],
)
def test_small_names_give_pytorchs_tensor(code):
    ours, theirs = (eval(code, {"L": L, "np": np, "x": L.tensor([-1.0, 2.0])}) for L in (mg, torch))
    assert isinstance(ours, mg.Tensor)
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-6, strict=True)


def test_numpy_keeps_a_gradient_or_refuses():
    w = mg.ones(2, requires_grad=True)
    (np.array([2.0, 3.0], np.float32) * w).sum().backward()
    assert w.grad.tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="would lose its gradient"):
        np.exp(w)


def test_backward_of_several_tensors_is_one_pass():
    def run(library):
        x = library.tensor([1.0, 2.0], requires_grad=True)
        y = x * x
        seen = []
        y.register_hook(lambda grad: seen.append(grad.tolist()))
        library.autograd.backward([y.sum(), 3 * y], [None, library.tensor([1.0, 5.0])])
        library.autograd.backward(x.sum())
        return seen, x.grad.tolist()

    assert run(mg) == run(torch)
