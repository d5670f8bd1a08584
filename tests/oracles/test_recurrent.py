"""Recurrent layers against PyTorch over the grid of options, and the textbook GRU against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import minigrad as mg
from tests.oracles.transfer import assert_close, copy_weights

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

STEPS, FEATURES, HIDDEN = 5, 3, 4
LENGTHS = [2, 5, 1]
KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("LSTM", {}), ("LSTM", {"proj_size": 2}), ("GRU", {})]
GRID = [
    pytest.param(kind, options, id=f"{kind}-{options}")
    for kind, extra in KINDS
    for values in itertools.product([1, 3], [False, True], [False, True], [False, True])
    for options in [dict(zip(["num_layers", "bidirectional", "batch_first", "bias"], values, strict=True)) | extra]
]


def twins(kind, **options):
    torch.manual_seed(0)
    theirs, ours = (getattr(L.nn, kind)(FEATURES, HIDDEN, **options).double() for L in (torch, mg))
    assert [(n, p.shape) for n, p in ours.named_parameters()] == [(n, p.shape) for n, p in theirs.named_parameters()]
    copy_weights(theirs, ours)
    return ours, theirs


def results_and_gradients(library, results, inputs):
    random = np.random.default_rng(1)
    loss = sum((y * library.tensor(random.normal(size=tuple(y.shape)))).sum() for y in results)
    return [*results, *library.autograd.grad(loss, inputs)]


def run_layer(library, layer, form, give_state):
    random = np.random.default_rng(0)
    batch = {"unbatched": (), "empty": (0,)}.get(form, (len(LENGTHS),))
    shape = (*batch, STEPS, FEATURES) if layer.batch_first else (STEPS, *batch, FEATURES)
    x = library.tensor(random.normal(size=shape), requires_grad=True)
    is_lstm, rows = isinstance(layer, library.nn.LSTM), layer.num_layers * (1 + layer.bidirectional)
    sizes = [layer.proj_size or HIDDEN, HIDDEN][: 1 + is_lstm] if give_state else []
    parts = [library.tensor(random.normal(size=(rows, *batch, size)), requires_grad=True) for size in sizes]
    state = (tuple(parts) if is_lstm else parts[0]) if parts else None

    packing = library.nn.utils.rnn
    if form == "lengths" and library is mg:
        output, final = layer(x, state, lengths=LENGTHS)
    elif form in ("packed", "sorted", "lengths"):
        lengths = sorted(LENGTHS, reverse=True) if form == "sorted" else LENGTHS
        packed, final = layer(packing.pack_padded_sequence(x, lengths, layer.batch_first, form == "sorted"), state)
        output = packed.data if form == "sorted" else packing.pad_packed_sequence(packed, layer.batch_first)[0]
    else:
        output, final = layer(x, state)
    return results_and_gradients(library, [output, *(final if is_lstm else [final])], [x, *parts, *layer.parameters()])


@pytest.mark.parametrize(("kind", "options"), GRID)
def test_layer_agrees(kind, options):
    ours, theirs = twins(kind, **options)
    for form in ("batched", "unbatched", "empty", "packed", "sorted", "lengths"):
        for give_state in (False, True):
            assert_close(run_layer(mg, ours, form, give_state), run_layer(torch, theirs, form, give_state))


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize(("dropout", "training"), [(0.5, False), (1.0, True)])
def test_dropout_agrees_where_it_is_not_random(kind, dropout, training):
    ours, theirs = (layer.train(training) for layer in twins(kind, num_layers=2, dropout=dropout))
    assert_close(run_layer(mg, ours, "batched", True), run_layer(torch, theirs, "batched", True))


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_long_sequence_agrees_to_second_order(kind):
    def run(library, layer):
        x = library.tensor(np.random.default_rng(0).normal(size=(80, 2, FEATURES)), requires_grad=True)
        output = layer(x, None)[0]
        first = results_and_gradients(library, [output], [x, *layer.parameters()])
        (slope,) = library.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)
        return first + results_and_gradients(library, [slope], list(layer.parameters()))

    ours, theirs = twins(kind, bidirectional=True)
    assert_close(run(mg, ours), run(torch, theirs))


@pytest.mark.parametrize("kind", ["RNNCell", "LSTMCell", "GRUCell"])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_cell_agrees(kind, bias, batch):
    def run(library, cell):
        xs = library.tensor(np.random.default_rng(0).normal(size=(STEPS, *batch, FEATURES)), requires_grad=True)
        state = None
        for x in xs:
            state = cell(x, state)
        return results_and_gradients(library, state if kind == "LSTMCell" else [state], [xs, *cell.parameters()])

    ours, theirs = twins(kind, bias=bias)
    assert_close(run(mg, ours), run(torch, theirs))


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru_agrees_with_onnx_runtime(reset_after):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    gru = mg.nn.GRU(FEATURES, HIDDEN, bidirectional=True, reset_after=reset_after)
    x, h_0 = mg.randn(STEPS, 3, FEATURES), mg.randn(2, 3, HIDDEN)

    def both_directions(name):
        """ONNX orders the gates z, r, g."""
        blocks = [gru.state_dict()[f"{name}_l0{suffix}"].chunk(3) for suffix in ("", "_reverse")]
        return mg.stack([mg.cat([z, r, g]) for r, z, g in blocks])

    feed = {
        "X": x,
        "W": both_directions("weight_ih"),
        "R": both_directions("weight_hh"),
        "B": mg.cat([both_directions("bias_ih"), both_directions("bias_hh")], 1),
        "lengths": mg.tensor(LENGTHS).int(),
        "h_0": h_0,
    }
    make = onnx.helper
    options = {"hidden_size": HIDDEN, "direction": "bidirectional", "linear_before_reset": int(reset_after)}
    graph = make.make_graph(
        [make.make_node("GRU", list(feed), ["Y", "h_n"], **options)],
        "gru",
        [make.make_tensor_value_info(k, make.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feed.items()],
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("Y", "h_n")],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 14)], ir_version=8)
    y, h_n = runtime.InferenceSession(model.SerializeToString()).run(None, {k: np.array(v) for k, v in feed.items()})

    with mg.no_grad():
        output, state = gru(x, h_0, lengths=LENGTHS)
    # ONNX Runtime's GRU is float32 only.
    np.testing.assert_allclose(output, y.transpose(0, 2, 1, 3).reshape(output.shape), atol=1e-6)
    np.testing.assert_allclose(state, h_n, atol=1e-6)
