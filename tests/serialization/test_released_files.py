"""What users saved with a release opens, whole. The numbers are those that the release itself gave."""

import pickle
from pathlib import Path

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEXT_LOSSES = [1.940963, 1.919021, 1.896669]


@pytest.fixture(params=["release-1", "release-2"])
def folder(request):
    return FIXTURES / request.param


def objects_in(name):
    path = FIXTURES / name
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else mg.load(path, trusted=True)


def new_model():
    return nn.ModuleList(
        [
            nn.Embedding(5, 3),
            nn.LSTM(3, 4, num_layers=2, bidirectional=True),
            nn.GRU(8, 4, reset_after=False),
            nn.LSTMCell(4, 2),
            nn.Sequential(nn.Dropout(0.0), nn.Linear(2, 5)),
        ]
    )


def loss_of(model):
    embedding, lstm, gru, cell, head = model
    output, _ = gru(lstm(embedding(mg.tensor([[0], [3], [1], [4]])))[0])
    return F.cross_entropy(head(cell(output[-1])[0]), mg.tensor([2]))


def next_losses(model, optimizer):
    losses = []
    for _ in NEXT_LOSSES:
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_weights_give_the_same_loss(folder):
    model = new_model()
    model.load_state_dict(mg.load(folder / "weights.safetensors"))
    assert loss_of(model).item() == pytest.approx(NEXT_LOSSES[0], abs=2e-6)


def test_checkpoint_resumes_training_and_the_random_numbers(folder):
    checkpoint, model = mg.load(folder / "checkpoint.pt"), new_model()
    optimizer = optim.Adam(model.parameters())
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    mg.set_rng_state(checkpoint["rng"])
    assert mg.rand(2).tolist() == pytest.approx([0.821228, 0.067402], abs=1e-6)
    assert checkpoint["step"] == 3
    assert list(checkpoint["model"]) == list(model.state_dict())
    assert next_losses(model, optimizer) == pytest.approx(NEXT_LOSSES, abs=2e-6)


@pytest.mark.parametrize("name", ["release-1/objects.pickle", "release-2/objects.pickle", "release-2/whole.pt"])
def test_pickled_model_optimizer_and_tensor_go_on_working(name):
    objects = objects_in(name)
    assert repr(objects["model"]) == repr(new_model())
    assert next_losses(objects["model"], objects["optimizer"]) == pytest.approx(NEXT_LOSSES, abs=2e-6)
    w = objects["tensor"]
    (w * w).sum().backward()
    assert (w.name, w.tolist(), w.grad.tolist()) == ("w", [1, 2], [2, 4])


@pytest.fixture(params=["objects.pickle", "whole.pt"])
def objects(request):
    return objects_in(f"release-2/{request.param}")


def test_every_object_of_the_second_release_has_a_test(objects):
    assert list(objects) == ["model", "optimizer", "tensor", "schedule", "others", "generator", "device"]
    assert list(objects["others"]) == ["norm", "lazy"]


def test_scheduler_goes_on_with_its_optimizer(objects):
    """StepLR(step_size=2, gamma=0.1), of Adadelta(lr=1)."""
    schedule, rates = objects["schedule"], []
    for _ in range(4):
        schedule.optimizer.step()
        schedule.step()
        rates.append(schedule.optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([1, 0.1, 0.1, 0.01])
    assert schedule.state_dict()["last_epoch"] == 4


def test_batch_norm_normalises_and_tracks_the_mean(objects):
    norm = objects["others"]["norm"]
    features = len(norm.weight)
    output = norm(mg.tensor([[1.0], [3.0]]).expand(2, features))
    assert output[:, 0].tolist() == pytest.approx([-1, 1], abs=1e-4)
    assert norm.running_mean.tolist() == pytest.approx([0.2] * features)


def test_lazy_linear_takes_its_size_from_the_first_input(objects):
    lazy = objects["others"]["lazy"]
    lazy(mg.ones(1, 3)).sum().backward()
    assert lazy.weight.grad.tolist() == [[1, 1, 1], [1, 1, 1]]
    assert 0 < lazy.weight.abs().max().item() <= 3**-0.5


def test_generator_goes_on_and_the_device_is_the_cpu(objects):
    assert mg.rand(2, generator=objects["generator"]).tolist() == pytest.approx([0.473189, 0.511822], abs=1e-6)
    assert objects["device"] == mg.device("cpu")
