"""Convolutions and poolings give PyTorch's values and gradients, and refuse what PyTorch refuses."""

import itertools
import random

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def results(library, layer, x):
    x = library.tensor(x, requires_grad=True)
    y = layer(x)
    seed = np.random.default_rng(1).normal(size=tuple(y.shape))
    y.view(-1).backward(library.tensor(seed).view(-1))
    return [t.detach().numpy() for t in (y, x.grad, *(p.grad for p in layer.parameters()), *layer.buffers())]


def agree(kind, settings, x):
    """False if both libraries refuse."""
    try:
        theirs = getattr(torch.nn, kind)(**settings).double()
        expected = results(torch, theirs, x)
    except (RuntimeError, ValueError):
        with pytest.raises((RuntimeError, ValueError)):
            results(mg, getattr(nn, kind)(**settings).double(), x)
        return False
    ours = getattr(nn, kind)(**settings).double()
    ours.load_state_dict({name: mg.tensor(value.numpy()) for name, value in theirs.state_dict().items()})
    for found, wanted in zip(results(mg, ours, x), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11, strict=True, err_msg=f"{settings} {x.shape}")
    return True


def random_settings(kind, choose, axes):
    def sizes(*options):
        return choose([choose(options), tuple(choose(options) for _ in range(axes))])

    if kind.startswith("Adaptive"):
        return {"output_size": sizes(1, 2, 3, 5, 11)}
    settings = {"kernel_size": sizes(1, 2, 3, 4), "stride": sizes(1, 1, 2, 3), "padding": sizes(0, 0, 1, 2)}
    if kind == "AvgPool":
        settings["count_include_pad"] = choose([False, True])
    else:
        settings["dilation"] = sizes(1, 1, 2)
    if kind.endswith("Pool"):
        return settings | {"ceil_mode": choose([False, True])}
    settings |= {"in_channels": 4, "out_channels": 8, "groups": choose([1, 2, 4]), "bias": choose([False, True])}
    if kind == "ConvTranspose":
        return settings | {"output_padding": sizes(0, 0, 1)}
    settings["padding"] = choose([settings["padding"], settings["padding"], "same", "valid"])
    return settings | {"padding_mode": choose(["zeros", "reflect", "replicate", "circular"])}


KINDS = ["Conv", "ConvTranspose", "MaxPool", "AvgPool", "AdaptiveMaxPool", "AdaptiveAvgPool"]


@pytest.mark.parametrize(("kind", "axes"), list(itertools.product(KINDS, [1, 2])))
def test_layers_agree_with_pytorch(kind, axes):
    choose = random.Random(0).choice
    numbers = np.random.default_rng(0)
    compared = 0
    for _ in range(80):
        shape = (*choose([(), (1,), (2,)]), 4, *(choose(range(4, 10)) for _ in range(axes)))
        x = numbers.integers(-2, 2, shape).astype(float)  # with many ties
        compared += agree(f"{kind}{axes}d", random_settings(kind, choose, axes), x)
    assert compared > 30


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("AvgPool2d", {"kernel_size": 2, "divisor_override": 3}), ("AdaptiveAvgPool2d", {"output_size": (None, 2)})],
)
def test_rare_settings_agree_with_pytorch(kind, settings):
    assert agree(kind, settings, np.random.default_rng(0).normal(size=(2, 3, 5, 5)))


def test_batch_norm_of_images_agrees_with_pytorch():
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    ours, theirs = (results(library, library.nn.BatchNorm2d(3).double(), x) for library in (mg, torch))
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11)


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("conv", (None, 2, 1, 2, 2)),
        ("conv_transpose", (None, 2, 1, 1, 2, 3)),
        ("max_pool", (3, 2, 1, 2, True)),
        ("avg_pool", (3, 2, 1, True, False)),
        ("adaptive_max_pool", (4,)),
        ("adaptive_avg_pool", (4,)),
    ],
)
def test_functions_agree_with_pytorch_and_finite_differences(name, arguments, axes):
    numbers = np.random.default_rng(0)
    arrays = [numbers.normal(size=(1, 2) + (6,) * axes)]
    if name.startswith("conv"):
        arrays.append(numbers.normal(size=(2, 1) + (2,) * axes))

    def apply(functions, *tensors):
        return getattr(functions, f"{name}{axes}d")(*tensors, *arguments)

    ours = [mg.tensor(array, requires_grad=True) for array in arrays]
    expected = apply(torch.nn.functional, *map(torch.tensor, arrays))
    np.testing.assert_allclose(apply(F, *ours).detach().numpy(), expected.numpy(), atol=1e-12)
    assert mg.gradcheck(lambda *tensors: apply(F, *tensors), ours)


@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
def test_kernels_start_in_pytorchs_range(kind):
    mg.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (getattr(library.nn, kind)(8, 400, 3, groups=2) for library in (mg, torch))
    for found, wanted in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert found.abs().max().item() == pytest.approx(wanted.abs().max().item(), rel=0.03)


def test_dropout2d_drops_whole_channels():
    mg.manual_seed(0)
    channels = nn.Dropout2d()(mg.ones(4, 8, 2, 2)).reshape(32, 4).tolist()
    assert set(map(tuple, channels)) == {(0, 0, 0, 0), (2, 2, 2, 2)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.Conv1d(5, 2, 1)(x), "has 3 channels, expected 5"),
        (lambda x: nn.Conv1d(3, 2, 6)(x), r"spans \(6,\), but .* only \(5,\)"),
        (lambda x: nn.Conv2d(3, 2, 1)(x[0]), r"expected \(batch, channels, height, width\)"),
        (lambda x: nn.Conv1d(3, 2, 1)(x.double()), "float64 and float32 differ"),
        (lambda x: nn.Conv1d(3, 2, 1, stride=0), "stride must be an integer of at least 1"),
        (lambda x: nn.Conv1d(3, 2, 3, padding=1.5), "padding must be an integer"),
        (lambda x: F.max_pool1d(x, 2, return_indices=True), "does not support return_indices"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call(mg.ones(2, 3, 5))


def test_a_transposed_convolution_gives_the_size_that_is_asked_for():
    layer = nn.ConvTranspose2d(1, 1, 3, stride=2, padding=1)
    assert layer(mg.ones(1, 1, 3, 3), output_size=(5, 6)).shape == (1, 1, 5, 6)
    with pytest.raises(ValueError, match="from 5 to 6"):
        layer(mg.ones(1, 1, 3, 3), output_size=(5, 7))
