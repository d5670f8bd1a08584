"""Files: exact round trips, exact resumption, and nothing lost when something goes wrong."""

import io
import math
import os
import pickle
import random
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import minigrad as mg
from minigrad import nn, optim


def test_nested_checkpoint_round_trips(tmp_path):
    plain = {"a": [1, 2.5, math.inf, None, True, "한글"], 3: (0.9, ("x",)), (1, 2): {}, "dict": {"tensor": 2**80}}
    tensors = [mg.tensor(1.5), mg.zeros(0, 2), mg.arange(6).view(2, 3).T, mg.tensor([True]), mg.ones(1).expand(3)]
    mg.save({"plain": plain, "tensors": tensors, "array": np.eye(2), "best": np.float32(0.5)}, tmp_path / "c")
    loaded = mg.load(tmp_path / "c")
    assert (loaded["plain"], loaded["best"]) == (plain, 0.5)
    assert [(x.tolist(), x.shape, x.dtype) for x in loaded["tensors"]] == [
        (x.tolist(), x.shape, x.dtype) for x in tensors
    ]
    np.testing.assert_array_equal(loaded["array"], np.eye(2), strict=True)


def test_state_dict_is_a_plain_safetensors_file(tmp_path):
    layer = nn.Linear(2, 3)
    mg.save(layer.state_dict(), str(tmp_path / "w"))
    stored = safetensors.numpy.load_file(tmp_path / "w")
    assert {name: array.tolist() for name, array in stored.items()} == {
        n: p.tolist() for n, p in layer.named_parameters()
    }


class Run:
    def __init__(self, kind):
        self.model = nn.GRU(2, 3, num_layers=2, dropout=0.3)
        self.optimizer = kind(self.model.parameters())
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2)
        self.parts = {"model": self.model, "optimizer": self.optimizer, "schedule": self.schedule}

    def train(self, updates):
        for _ in range(updates):
            self.optimizer.zero_grad()
            self.model(mg.randn(30, 2, 2))[0].square().sum().backward()
            self.optimizer.step()
            self.schedule.step()
        return [p.tolist() for p in self.model.parameters()]


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, optim.RMSprop, lambda p: optim.SGD(p, momentum=0.9)])
def test_training_resumes_bit_for_bit(kind, tmp_path):
    first = Run(kind)
    first.train(3)
    mg.save(
        {name: part.state_dict() for name, part in first.parts.items()} | {"rng": mg.get_rng_state()}, tmp_path / "c"
    )
    uninterrupted = first.train(3)
    second, checkpoint = Run(kind), mg.load(tmp_path / "c")
    for name, part in second.parts.items():
        part.load_state_dict(checkpoint[name])
    mg.set_rng_state(checkpoint["rng"])
    assert second.train(3) == uninterrupted


def test_format_1_checkpoint_still_opens():
    """Saved after one Adam step at lr 0.1, from weight [[1, 2]] with gradient [[3, -4]], and after manual_seed(7)."""
    checkpoint = mg.load(Path(__file__).parents[1] / "fixtures" / "checkpoint-1.safetensors")
    model = nn.Linear(2, 1, bias=False)
    optimizer = optim.Adam(model.parameters())
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    mg.set_rng_state(checkpoint["rng"])
    assert checkpoint["step"] == 1
    assert model.weight[0].tolist() == pytest.approx([0.9, 2.1])
    assert optimizer.state_dict()["state"][0]["exp_avg"][0].tolist() == pytest.approx([0.3, -0.4])
    assert mg.rand(2, dtype=mg.float64).tolist() == np.random.default_rng(7).random(2).tolist()
    model.weight.grad = mg.tensor([[3.0, -4.0]])
    optimizer.step()
    assert model.weight[0].tolist() == pytest.approx([0.8, 2.2])


def test_every_truncation_is_named():
    mg.save(nn.Linear(2, 2).state_dict(), file := io.BytesIO())
    for length in range(1, len(file.getvalue())):
        with pytest.raises(ValueError, match="truncated"):
            mg.load(io.BytesIO(file.getvalue()[:length]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (pickle.dumps({"w": [1.0, 2.0]}), "pickle"),
        (b"<html>Not found</html>", "not a safetensors file"),
        (safetensors.numpy.save({"w": np.ones(1)}, {"minigrad.version": "4"}), "format 4.*Upgrade"),
        (safetensors.numpy.save({"w": np.ones(1)}, {"minigrad.structure": '{"tensor": "0"}'}), "damaged"),
    ],
    ids=["empty", "pickle", "text", "later", "damaged"],
)
def test_bad_file_is_named_with_its_cause(data, message, tmp_path):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=f"bad.*{message}"):
        mg.load(tmp_path / "bad")


def test_what_cannot_be_saved_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(TypeError, match=r"lambda.*state_dict\(\)"):
        mg.save({"model": nn.RNN(1, 1, nonlinearity=lambda x: x)}, tmp_path / "c")
    with pytest.raises(FileNotFoundError, match="folder"):
        mg.save({}, tmp_path / "missing" / "c")
    with pytest.raises(IsADirectoryError, match="file name"):
        mg.save({}, tmp_path)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("nested", [False, True])
def test_keys_keep_their_order_and_the_same_data_gives_the_same_bytes(nested):
    weights = {"z": mg.ones(1), "가": mg.arange(3), "a": mg.ones(2).half(), "10": mg.ones(1).double(), "2": mg.ones(0)}
    files = [io.BytesIO() for _ in range(12)]
    for file in files:
        mg.save({"step": 1, "model": weights} if nested else weights, file)
    (data,) = {file.getvalue() for file in files}
    loaded = mg.load(io.BytesIO(data))
    assert [(k, v.tolist()) for k, v in (loaded["model"] if nested else loaded).items()] == [
        (k, v.tolist()) for k, v in weights.items()
    ]


class Slow(io.RawIOBase):
    """Takes 7 bytes at a time until it is full, and then answers with `when_full`."""

    def __init__(self, room, when_full=0):
        self.data, self.room, self.when_full = b"", room, when_full

    def write(self, data):
        part = bytes(data[: min(7, self.room - len(self.data))])
        self.data += part
        return len(part) or self.when_full


def test_short_writes_are_continued():
    mg.save({"w": mg.arange(50)}, file := Slow(10**6))
    assert mg.load(io.BytesIO(file.data))["w"].tolist() == list(range(50))


@pytest.mark.parametrize("when_full", [0, None])
def test_file_that_fills_up_raises(when_full):
    with pytest.raises(OSError, match="took 100 of"):
        mg.save({"w": mg.arange(50)}, Slow(100, when_full))


def test_writer_that_returns_nothing_gets_everything_once():
    class Writer(list):
        write = list.append

    mg.save({"w": mg.ones(1)}, parts := Writer())
    assert mg.load(io.BytesIO(b"".join(parts)))["w"].tolist() == [1]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipe_is_written_into_and_stays(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        mg.save({"w": mg.ones(2)}, path)
        assert stat.S_ISFIFO(path.stat().st_mode)
        assert mg.load(reader)["w"].tolist() == [1, 1]


def test_without_safetensors_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match="pip install safetensors"):
        mg.save({}, io.BytesIO())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm, self.cell = nn.Embedding(5, 3), nn.LSTM(3, 3), nn.GRUCell(3, 3)
        self.head = nn.Linear(3, 5)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        output, self.hidden = self.lstm(self.embedding(tokens))
        return self.head(self.cell(output[-1]))


def saved(obj, name="a"):
    file = io.BytesIO()
    file.name = name
    mg.save(obj, file)
    return file.getvalue()


def test_whole_model_that_has_just_trained_goes_on_training_with_its_weights_tied():
    def train(model, optimizer):
        optimizer.zero_grad()
        model(mg.arange(40).view(40, 1) % 5).square().sum().backward()
        optimizer.step()
        return [p.tolist() for p in model.parameters()]

    model = Tied()
    train(model, optimizer := optim.Adam(model.parameters()))
    copy, its_optimizer = mg.load(io.BytesIO(saved([model, optimizer])), trusted=True)
    assert copy.head.weight is copy.embedding.weight
    assert copy.hidden[0].tolist() == model.hidden[0].tolist()
    assert copy.head.bias.grad.tolist() == model.head.bias.grad.tolist()
    assert (model.hidden[0].is_leaf, copy.hidden[0].requires_grad) == (False, False)
    assert train(copy, its_optimizer) == train(model, optimizer)


@pytest.mark.parametrize("weights_only", [True, False, None])
@pytest.mark.parametrize("name", ["a", "a.pt"])
def test_objects_run_no_code_unless_trusted(name, weights_only, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    data = saved(MakesFolder(), name)
    with pytest.raises(ValueError, match="trusted=True"):
        mg.load(io.BytesIO(data), weights_only=weights_only)
    assert os.listdir(tmp_path) == []
    mg.load(io.BytesIO(data), trusted=True)
    assert os.listdir(tmp_path) == ["ran"]


@pytest.mark.parametrize(("obj", "version"), [({"w": mg.ones(1)}, "1"), ([np.eye(2), (None,)], "3"), (range(2), "3")])
def test_only_a_flat_dict_gets_format_1(obj, version, tmp_path):
    mg.save(obj, tmp_path / "c")
    assert safetensors.safe_open(tmp_path / "c", "numpy").metadata()["minigrad.version"] == version


def test_format_2_module_still_opens():
    """A Linear with weight [[1, 2]] and bias [3], twice in a list, beside a set."""
    loaded = mg.load(Path(__file__).parents[1] / "fixtures" / "objects-2.safetensors", trusted=True)
    first, second = loaded["layers"]
    assert first is second
    assert (first(mg.tensor([10.0, 100.0])).tolist(), loaded["letters"]) == ([213], {"a"})


def test_format_2_needs_trust_and_its_checksum():
    data = (Path(__file__).parents[1] / "fixtures" / "objects-2.safetensors").read_bytes()
    with pytest.raises(ValueError, match="trusted=True"):
        mg.load(io.BytesIO(data))
    with pytest.raises(ValueError, match="damaged"):
        mg.load(io.BytesIO(data[:-1] + b"?"), trusted=True)


@pytest.mark.parametrize("name", ["tensors-1.safetensors", "checkpoint-3.safetensors", "checkpoint.pt"])
def test_files_that_keep_ties_still_open(name):
    """A Parameter [[1, 2], [3, 4]] named w, under two keys, and its second column. Checkpoints also have an array."""
    loaded = mg.load(Path(__file__).parents[1] / "fixtures" / name)
    w = loaded["w"]
    assert (type(w), w.name, w.requires_grad, w.tolist()) == (nn.Parameter, "w", True, [[1, 2], [3, 4]])
    assert loaded["again"] is w
    w.data.mul_(10)
    assert loaded["column"].tolist() == [20, 40]
    if name.startswith("checkpoint"):
        np.testing.assert_array_equal(loaded["array"], np.array([0.5, 1.5]), strict=True)


def test_format_3_module_still_opens():
    """A Linear with weight [[1, 2]] and bias [3], after a backward pass at [10, 100]."""
    layer = mg.load(Path(__file__).parents[1] / "fixtures" / "objects-3.safetensors", trusted=True)
    assert (layer(mg.tensor([10.0, 100.0])).tolist(), layer.weight.grad.tolist()) == ([213], [[10, 100]])


def test_pytorchs_options_are_accepted(tmp_path):
    mg.save([1], tmp_path / "a.pt", pickle_protocol=4, _use_new_zipfile_serialization=False)
    assert mg.load(tmp_path / "a.pt", mmap=True) == [1]


def test_damaged_objects_are_never_unpickled():
    data, rng = saved(nn.Linear(2, 2)), random.Random(0)
    for position in rng.sample(range(data.index(b"}}") + 2, len(data)), 100):
        flipped = bytearray(data)
        flipped[position] ^= 0x80
        with pytest.raises(ValueError, match="damaged"):
            mg.load(io.BytesIO(flipped), trusted=True)


@pytest.mark.parametrize("name", ["deep.pt", "deep.safetensors"])
def test_a_value_nested_too_deeply_is_refused_and_the_old_file_stays(tmp_path, name):
    mg.save({"step": 1}, tmp_path / name)
    nested = [mg.ones(1)]
    for _ in range(sys.getrecursionlimit()):
        nested = [nested]
    with pytest.raises(ValueError, match="nested too deeply"):
        mg.save(nested, tmp_path / name)
    assert mg.load(tmp_path / name) == {"step": 1}
