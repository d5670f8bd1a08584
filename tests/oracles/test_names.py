"""A name of PyTorch's gives PyTorch's result: layers, schedules, padding and workers."""

import itertools
import math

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
