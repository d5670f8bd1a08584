"""Tensors and NumPy's arrays share memory, and a recorded op still keeps the value that it read."""

import copy

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine.support import storage


def borrowed(values):
    array = np.array(values, np.float32)
    return mg.from_numpy(array), array


def lent(values):
    tensor = mg.tensor(values, mg.float32)
    return tensor, tensor.numpy()


both_ways = pytest.mark.parametrize("pair", [borrowed, lent])


@pytest.mark.parametrize("make", [mg.from_numpy, mg.as_tensor, mg.Tensor, mg.FloatTensor])
def test_window_follows_its_buffer(make):
    buffer = np.array([1, 2, 3], np.float32)
    window, sums = make(buffer), []
    for _ in range(3):
        sums.append(window.sum().item())
        buffer[:] = [*buffer[1:], sums[-1]]
    assert sums == [6, 11, 20]
    window[:] = 5
    assert buffer.tolist() == [5, 5, 5]


def test_copies_are_not_shared():
    x, array = borrowed([1, 2])
    tensors = [mg.tensor(array), mg.as_tensor(array, mg.float64), x.clone(), x[[0, 1]], copy.deepcopy(x), x + 0]
    arrays = [np.array(x), x.numpy().copy()]
    array[0] = 9
    x[1] = 9
    assert [item.tolist() for item in tensors + arrays] == [[1, 2]] * 8


@pytest.mark.parametrize("convert", [mg.Tensor.numpy, np.asarray])
def test_slice_of_a_lent_array_stays_shared_through_updates(convert):
    w = mg.zeros(3)
    tail = convert(w)[1:]
    for _ in range(2):
        w += 1
    tail[0] = 7
    assert (w.tolist(), tail.tolist()) == ([2, 7, 2], [7, 2])


def test_sharing_ends_with_the_last_array_and_keeps_its_edit():
    w = mg.zeros(2)
    w.numpy()[0] = 3
    assert w.tolist() == [3, 0]
    assert w._view.storage.shared is None


def test_read_only_array_is_followed_and_never_written():
    array = np.zeros(2)
    x = mg.from_numpy(np.broadcast_to(array, (2,)))
    array[0] = 1
    x[1] = 2
    assert (x.tolist(), array.tolist()) == ([1, 2], [1, 0])


@both_ways
def test_each_use_keeps_its_own_value_for_backward_and_for_a_replay(pair):
    x, array = pair([1, 2])
    w, h = mg.tensor(1.0, requires_grad=True), mg.zeros(2)
    for t in range(3):
        with mg.step(t):
            h = (h + w * x).named("h")
        array *= 10
    loss = h.sum()
    assert np.array(mg.unroll(loss).values("h")).tolist() == [[1, 2], [11, 22], [111, 222]]
    loss.backward()
    assert w.grad.item() == 333


@both_ways
@pytest.mark.parametrize("backend", ["loop", "numpy"])
def test_scan_sees_an_edit_at_its_next_call(pair, backend):
    xs, inputs = pair([[1], [2], [3]])
    scale, factor = pair([1])
    w, losses = mg.ones(1, requires_grad=True), []
    for _ in range(2):
        with mg.scan_backend(backend):
            losses.append(mg.scan(lambda h, x: (h + w * scale * x, None), mg.zeros(1), xs)[0])
        assert mg.last_scan().backend == backend
        inputs *= 10
        factor *= 2
    assert [mg.autograd.grad(loss, w)[0].item() for loss in losses] == [6, 120]


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.LSTMCell, nn.GRUCell])
def test_cell_sees_an_edit_of_its_weights(kind):
    cell, x = kind(2, 3), mg.ones(1, 2)
    weight = cell.weight_ih.detach().numpy()
    for _ in range(100):
        cell(x)
    weight += 1
    assert mg.allclose(cell(x)[0], copy.deepcopy(cell)(x)[0])


@both_ways
def test_reading_a_part_compares_only_that_part(pair, monkeypatch):
    data, _ = pair(np.zeros((1000, 2)))
    sizes, same_bits = [], storage._same_bits
    monkeypatch.setattr(storage, "_same_bits", lambda a, b: sizes.append(a.size) or same_bits(a, b))
    data[3] = 1
    for part in (data[3], data[[3, 4]], data.T[:, 3], data.detach().reshape(-1)[6:8], data.contiguous()[3]):
        assert part.sum().item() == 2
    with mg.step(0):
        assert data[3].sum().item() == 2
    assert max(sizes) == 4
