"""What is saved comes back: classes, values, ties, shared memory and `requires_grad`."""

import io
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.numpy

import minigrad as mg
from minigrad import nn, optim
from minigrad.nn.utils.rnn import pack_sequence
from tests.nests import LEVELS, Nests, described

each_format = pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])


def saved(value, name):
    file = io.BytesIO()
    file.name = name
    mg.save(value, file)
    return file.getvalue()


def round_trip(value, name, **options):
    return mg.load(io.BytesIO(saved(value, name)), **options)


@each_format
@pytest.mark.parametrize("level", LEVELS)
def test_generated_nests_come_back(level, name):
    for seed in range(100):
        nest = Nests(mg, seed, level).nest()
        assert described(round_trip(nest, name, trusted=level == "objects")) == described(nest), seed


@each_format
def test_generated_flat_dicts_come_back(name):
    for seed in range(100):
        tensors = Nests(mg, seed, "portable").flat()
        assert described(round_trip(tensors, name)) == described(tensors), seed


def test_generated_flat_dicts_are_plain_safetensors():
    for seed in range(50):
        tensors = Nests(mg, seed, "portable").flat()
        arrays = safetensors.numpy.load(saved(tensors, "a"))
        assert {key: array.tolist() for key, array in arrays.items()} == {k: v.tolist() for k, v in tensors.items()}


@each_format
def test_loaded_parameter_trains_and_its_view_follows(name):
    h0 = nn.Parameter(mg.ones(2, 2))
    loaded = round_trip({"h0": h0, "row": h0.detach()[1]}, name)
    optimizer = optim.SGD([loaded["h0"]], lr=0.25)
    for _ in range(2):
        optimizer.zero_grad()
        loaded["h0"].square().sum().backward()
        optimizer.step()
    assert (loaded["h0"].tolist(), loaded["row"].tolist()) == ([[0.25, 0.25], [0.25, 0.25]], [0.25, 0.25])


@each_format
@pytest.mark.parametrize("extra", [{}, {"step": 1}], ids=["flat", "nested"])
def test_names_are_kept_and_as_in_pytorch_gradients_and_histories_are_not(extra, name):
    w = mg.tensor([1.0, 2.0], requires_grad=True, name="가중치")
    w.sum().backward()
    loaded = round_trip({"w": w, "h": (w * 2).named("h")} | extra, name)
    assert (loaded["w"].name, loaded["w"].grad) == ("가중치", None)
    assert (loaded["h"].name, loaded["h"].requires_grad, loaded["h"].is_leaf) == ("h", True, True)


@each_format
def test_packed_sequence_is_an_object(name):
    packed = pack_sequence([mg.ones(2, 1), mg.zeros(1, 1)])
    with pytest.raises(ValueError, match=r"PackedSequence.*trusted=True"):
        round_trip(packed, name)
    assert described(round_trip(packed, name, trusted=True)) == described(packed)


@each_format
def test_module_and_its_state_dict_still_share_memory(name):
    model = nn.Linear(1, 1)
    model, state = round_trip([model, model.state_dict()], name, trusted=True)
    nn.init.constant_(model.weight, 5)
    assert state["weight"].item() == 5


@each_format
def test_attribute_of_an_ordered_dict_and_a_list_that_holds_itself_come_back(name):
    state = OrderedDict(w=mg.ones(1))
    state.epoch = 3
    assert round_trip(state, name).epoch == 3
    loop = []
    loop.append(loop)
    loaded = round_trip(loop, name)
    assert loaded[0] is loaded


@each_format
def test_random_states_come_back_without_trust(name):
    states = round_trip({"ours": mg.get_rng_state(), "numpy": np.random.RandomState(1).get_state()}, name)
    expected = mg.rand(2).tolist()
    mg.set_rng_state(states["ours"])
    assert mg.rand(2).tolist() == expected
    restored = np.random.RandomState()
    restored.set_state(states["numpy"])
    assert restored.rand() == np.random.RandomState(1).rand()


@each_format
def test_slice_is_saved_without_the_rest_of_its_base(name):
    assert len(saved([mg.zeros(10**5)[:2]], name)) < 2000


@pytest.mark.parametrize(("name", "extra"), [("flat", {}), ("nested", {"step": 1}), ("a.pt", {})])
def test_flipped_bit_is_refused_or_in_a_zip_files_unused_fields(name, extra):
    value = {"w": mg.tensor([1.0, 2.0], requires_grad=True, name="w")} | extra
    data = saved(value, name)
    for position in range(len(data)):
        flipped = bytearray(data)
        flipped[position] ^= 1 << position % 8
        try:
            loaded = mg.load(io.BytesIO(flipped))
        except ValueError:
            continue
        assert (name, repr(loaded)) == ("a.pt", repr(value)), position
