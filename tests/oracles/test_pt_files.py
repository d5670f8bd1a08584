"""PyTorch's files: written so that it reads them, read exactly with no code run, and refused when damaged."""

import argparse
import io
import operator
import os
import pickle
import random
import tracemalloc
import zipfile
from collections import Counter, OrderedDict

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compat.version import Version
from tests.nests import Nests, described

torch = pytest.importorskip("torch")


def saved(obj, **options):
    torch.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def load(data, **options):
    return mg.load(io.BytesIO(data), **options)


def edited(data, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.partition("/")[2], bytes)(old.read(name)))
    return file.getvalue()


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_views_of_one_storage_have_pytorchs_values(dtype):
    x = (torch.arange(24) * 1.5).view(2, 3, 4).to(getattr(torch, dtype))
    views = [x, x.permute(2, 0, 1), x[1, 1:, ::2], x[1, 2, 3], x[0, :1].expand(50, 4), x[:0], x.new_zeros(0, 3)]
    loaded = load(saved(views))
    assert [(v.tolist(), v.shape) for v in loaded] == [(v.tolist(), v.shape) for v in views]
    assert {str(v.dtype) for v in loaded} == {dtype.replace("bfloat16", "float32")}


@pytest.mark.parametrize("protocol", [2, 4])
def test_containers_and_parameters_come_back(protocol):
    plain = {"set": {1}, "count": Counter("aab"), (1, 2): [None, 2**70, "한글", b"\xff"], "size": torch.Size([2, 3])}
    weight, state = torch.nn.Parameter(torch.ones(2)), torch.nn.Linear(1, 1).state_dict()
    data = saved([plain, weight, weight, state, torch.device("cuda", 1), torch.float16], pickle_protocol=protocol)
    ours, first, second, our_state, device, dtype = load(data)
    assert (ours, our_state._metadata, device, dtype) == (plain, state._metadata, mg.device("cpu"), mg.float16)
    assert (first is second, type(first), first.requires_grad) == (True, nn.Parameter, True)


@pytest.mark.parametrize("where", [None, "cpu", mg.device("cpu"), lambda storage, _: storage, {"cuda:0": "cpu"}])
def test_compressed_big_endian_file_from_a_gpu_loads(where):
    changes = {
        "data.pkl": lambda old: old.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"),
        "byteorder": lambda old: b"big",
        "data/0": lambda old: np.array([1.5, -2], ">f4").tobytes(),
    }
    loaded = load(edited(saved(torch.zeros(2)), changes, zipfile.ZIP_DEFLATED), map_location=where)
    assert (loaded.tolist(), loaded.dtype) == ([1.5, -2], mg.float32)


@pytest.mark.parametrize(
    ("kind", "options"), [("Adam", {}), ("AdamW", {}), ("RMSprop", {}), ("SGD", {"momentum": 0.9})]
)
def test_training_resumes_from_pytorchs_checkpoint(kind, options):
    def train(library, model, optimizer):
        for _ in range(2):
            optimizer.zero_grad()
            model(library.ones(3, 1, 2))[0].sum().backward()
            optimizer.step()
        return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])

    torch.manual_seed(0)
    theirs, ours = torch.nn.LSTM(2, 3), nn.LSTM(2, 3)
    train(torch, theirs, their_optimizer := getattr(torch.optim, kind)(theirs.parameters(), lr=0.05, **options))
    weights, state = load(saved([theirs.state_dict(), their_optimizer.state_dict()]))
    ours.load_state_dict(weights)
    (optimizer := getattr(optim, kind)(ours.parameters(), lr=1)).load_state_dict(state)
    np.testing.assert_allclose(train(mg, ours, optimizer), train(torch, theirs, their_optimizer), atol=1e-5)


def test_objects_are_refused_by_name_unless_trusted(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"mkdir.*trusted=True"):
        load(saved(MakesFolder()), weights_only=False)
    assert os.listdir(tmp_path) == []
    loaded = load(saved(argparse.Namespace(best=np.float64(0.5), w=torch.ones(1))), trusted=True)
    assert (loaded.best, loaded.w.tolist()) == (0.5, [1])


class Net(torch.nn.Module):
    pass


@pytest.mark.parametrize("base", [torch.nn.Module, nn.Module])
def test_users_module_is_refused_whichever_library_its_class_now_uses(base, monkeypatch):
    data = saved(Net())
    monkeypatch.setitem(globals(), "Net", type("Net", (base,), {}))
    with pytest.raises(ValueError, match=r"Net needs PyTorch.*state_dict"):
        load(data, trusted=True)


def test_what_only_pytorch_has_is_refused_by_name():
    for name, obj in {
        "GRU": torch.nn.GRU(1, 1),
        "sparse": torch.eye(2).to_sparse(),
        "Complex": torch.ones(1) * 1j,
    }.items():
        with pytest.raises(ValueError, match=f"{name}.*needs PyTorch"):
            load(saved(obj), trusted=True)
    with pytest.raises(ValueError, match=r"before 1\.6.*torch\.save it again"):
        load(saved(torch.ones(1), _use_new_zipfile_serialization=False))


def test_truncated_or_flipped_file_is_refused_or_unchanged():
    data, rng = saved({"w": torch.arange(4.0)}), random.Random(0)
    for length in range(0, len(data), 7):
        with pytest.raises(ValueError, match=r"truncated|empty"):
            load(data[:length])
    outcomes = set()
    for _ in range(500):
        flipped = bytearray(data)
        flipped[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        try:
            outcomes.add(str(load(flipped)["w"].tolist()))
        except ValueError as error:
            outcomes.add(str(error)[:11])
    assert outcomes == {"cannot load", "[0.0, 1.0, 2.0, 3.0]"}


class View:
    def __init__(self, *layout):
        self.layout = layout

    def __reduce__(self):
        rebuild, (storage, *_) = torch.ones(4).__reduce_ex__(2)
        return rebuild, (storage, *self.layout, False, OrderedDict())


def with_pickle(program):
    return edited(saved(None), {"data.pkl": lambda old: b"\x80\x04" + program + pickle.STOP})


def test_tuple_that_doubles_sixty_times_is_refused():
    with pytest.raises(ValueError, match="repeats without end"):
        load(with_pickle(pickle.NONE + b"q\0h\0\x86" * 60))


class Listed:
    def __reduce__(self):
        return list, (torch.ones(1).expand(10**7),)


OVERCLAIMS = {
    "size": lambda: saved(View(0, (5,), (1,))),
    "offset": lambda: saved(View(1, (4,), (1,))),
    "stride": lambda: saved(View(0, (2,), (2**62,))),
    "backwards": lambda: saved(View(0, (2,), (-1,))),
    "lists an expanded tensor": lambda: saved(Listed()),
    "short storage": lambda: edited(saved(torch.ones(4)), {"data/0": lambda old: old[:8]}),
    "inflates": lambda: edited(saved(torch.ones(4)), {"data/0": lambda old: bytes(10**7)}, zipfile.ZIP_DEFLATED),
    "nests": lambda: with_pickle(b"})" + pickle.TUPLE1 * 10**5 + b"Ns"),
    "long bytes": lambda: with_pickle(pickle.BINBYTES8 + (2**33).to_bytes(8, "little")),
    "long bytearray": lambda: with_pickle(pickle.BYTEARRAY8 + (2**28).to_bytes(8, "little")),
    "sets attributes": lambda: with_pickle(b"ccollections\nCounter\n}b"),
}


@pytest.mark.parametrize("name", OVERCLAIMS)
def test_file_that_claims_more_than_it_holds_is_refused_in_little_memory(name):
    data = OVERCLAIMS[name]()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            load(data)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_views_far_larger_than_their_storage_load():
    windows, expanded = load(saved([torch.arange(10**5).unfold(0, 1000, 1), torch.ones(1).expand(10**6, 10**6)]))
    assert (windows.shape, windows[5000, 7].item()) == ((99001, 1000), 5007)
    assert (expanded.shape, expanded[-1, -1].item()) == ((10**6, 10**6), 1)


@pytest.mark.parametrize("shared", [dict.fromkeys(range(2000)), tuple(range(2000))], ids=["dict", "tuple"])
def test_records_that_share_a_container_load(shared):
    records = load(saved([(i, shared) for i in range(1500)]))
    assert records[-1] == (1499, shared)
    assert records[0][1] is records[-1][1]


def test_file_without_checksums_loads():
    torch.serialization.set_crc32_options(False)
    try:
        data = saved(torch.arange(3))
    finally:
        torch.serialization.set_crc32_options(True)
    assert load(data).tolist() == [0, 1, 2]


def test_generated_nests_go_both_ways_as_they_go_through_pytorch(tmp_path):
    path = tmp_path / "a.pth"
    for seed in range(100):
        theirs = Nests(torch, seed, "portable").nest()
        expected = described(theirs)
        assert described(load(saved(theirs))) == expected, seed
        mg.save(Nests(mg, seed, "portable").nest(), path)
        assert described(torch.load(path, weights_only=True)) == expected, seed


@pytest.mark.parametrize("mmap", [False, True])
def test_pytorch_resumes_from_our_checkpoint(mmap, tmp_path):
    def train(library, model, optimizer):
        optimizer.zero_grad()
        model(library.ones(3, 1, 2))[0].sum().backward()
        optimizer.step()
        return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])

    ours, theirs = nn.LSTM(2, 3), torch.nn.LSTM(2, 3)
    our_optimizer, their_optimizer = optim.Adam(ours.parameters(), lr=0.05), torch.optim.Adam(theirs.parameters())
    train(mg, ours, our_optimizer)
    mg.save([ours.state_dict(), our_optimizer.state_dict(), mg.ones(1).named("h")], tmp_path / "a.pt")
    weights, state, _ = torch.load(tmp_path / "a.pt", weights_only=True, mmap=mmap)
    assert all(weight.data_ptr() % 64 == 0 for weight in weights.values())
    theirs.load_state_dict(weights)
    their_optimizer.load_state_dict(state)
    np.testing.assert_allclose(train(torch, theirs, their_optimizer), train(mg, ours, our_optimizer), atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint16", "uint32", "uint64"])
def test_rarer_integer_types_go_both_ways(dtype, tmp_path):
    mg.save(mg.tensor(np.array([1, 100], dtype)), tmp_path / "a.pt")
    theirs = torch.load(tmp_path / "a.pt", weights_only=True)
    ours = load(saved(theirs))
    assert (theirs.dtype, ours.dtype, ours.tolist()) == (getattr(torch, dtype), dtype, [1, 100])


def test_pytorch_reads_numpy_values_and_objects_as_it_does_its_own(tmp_path):
    mg.save([np.eye(2), np.float32(0.5), argparse.Namespace(w=mg.ones(1))], tmp_path / "a.pt")
    array, number, options = torch.load(tmp_path / "a.pt", weights_only=False)
    np.testing.assert_array_equal(array, np.eye(2), strict=True)
    assert (type(number), number, type(options.w)) == (np.float32, 0.5, torch.Tensor)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(
    ("name", "value"), [("a.pt", nn.Linear(1, 1)), ("a.pt", [np.eye(2)]), ("a.bin", {"w": mg.ones(1)})]
)
def test_pytorchs_file_is_kept_once_beside_one_that_it_cannot_read(name, value, is_zip, tmp_path):
    path = tmp_path / name
    earlier = path.with_stem("a.pytorch")
    earlier.write_bytes(b"earlier")
    original = saved(torch.ones(2), _use_new_zipfile_serialization=is_zip)
    path.write_bytes(original)
    with pytest.warns(UserWarning, match=r"kept as .*a\.pytorch-2"):
        mg.save(value, path)
    mg.save(value, path)
    assert type(mg.load(path, trusted=True)) is type(value)
    others = {file.stem: file.read_bytes() for file in tmp_path.iterdir() if file != path}
    assert others == {"a.pytorch": b"earlier", "a.pytorch-2": original}


def test_pytorchs_file_is_simply_replaced_by_one_that_it_reads(tmp_path):
    torch.save(torch.ones(1), tmp_path / "a.pt")
    mg.save(mg.zeros(1), tmp_path / "a.pt")
    assert (os.listdir(tmp_path), torch.load(tmp_path / "a.pt").tolist()) == (["a.pt"], [0])
    with pytest.warns(UserWarning, match="kept as"):
        mg.save(nn.Linear(1, 1), tmp_path / "a.pt")
    assert torch.load(tmp_path / "a.pytorch.pt").tolist() == [0]


def test_our_own_file_is_replaced_by_anything(tmp_path):
    mg.save(mg.zeros(1), tmp_path / "a.pt")
    mg.save(nn.Linear(1, 1), tmp_path / "a.pt")
    assert os.listdir(tmp_path) == ["a.pt"]


@pytest.mark.parametrize("other", ["2.6", "2.13", "2.13.0", "2.13.0rc1", "2.13.1", "10", (2, 6), (2, 14), "main"])
def test_versions_compare_as_pytorchs_do(other):
    ours, theirs = Version("2.13.0+minigrad"), torch.torch_version.TorchVersion("2.13.0+cpu")
    for compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq):
        assert (compare(ours, other), compare(other, ours)) == (compare(theirs, other), compare(other, theirs))
