"""Units at the ends of their range."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


def last_output(layer, x, **options):
    outputs, _ = layer(x, **options)
    return outputs[-1].square().mean()


def by_hand(x, std):
    w, u = (std * mg.randn(n, 64) for n in (x.size(-1), 64))
    w.requires_grad_(), u.requires_grad_()
    h = mg.zeros(x.size(1), 64)
    for x_t in x:
        h = mg.tanh(x_t @ w + h @ u)
    return h.square().mean()


@pytest.fixture(autouse=True)
def seed():
    mg.manual_seed(0)


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True}])
def test_raw_prices_saturate_a_layer_and_standardized_ones_do_not(kind, options):
    layer = kind(1, 16, **options)
    prices = 300 + 50 * mg.randn(10, 4, 1)
    (finding,) = mg.diagnose(last_output(layer, prices))
    assert (finding.kind, finding.line) == ("saturated", last_output.__code__.co_firstlineno + 1)
    assert f"{prices.square().mean().sqrt():.3g}" in finding.measured
    assert "Standardize" in finding.fix
    assert mg.diagnose(last_output(layer, (prices - 300) / 50)) == []


def test_the_share_is_that_of_the_units_with_almost_no_slope():
    layer = nn.RNN(2, 16)
    outputs, _ = layer(100 * mg.randn(10, 4, 2))
    share = np.mean(1 - outputs.detach().numpy() ** 2 < 0.08)
    (finding,) = mg.diagnose(outputs.sum())
    assert finding.measured.startswith(f"{share:.0%} of")


def test_large_initial_weights_are_the_cause_if_the_inputs_are_small():
    (finding,) = mg.diagnose(by_hand(mg.randn(10, 4, 8), std=2))
    assert "smaller weights" in finding.fix
    assert mg.diagnose(by_hand(mg.randn(10, 4, 8), std=0.1)) == []


def test_large_inputs_with_weights_to_match_give_nothing():
    assert mg.diagnose(by_hand(100 * mg.randn(10, 4, 8), std=0.001)) == []


def test_padding_that_the_layer_skips_does_not_count():
    x = mg.full((40, 4, 1), -999.0)
    x[:3] = mg.randn(3, 4, 1)
    x[:, 0] = mg.randn(40, 1)
    _, h_n = nn.GRU(1, 16)(x, lengths=[40, 3, 3, 3])
    assert mg.diagnose(h_n.sum()) == []


def test_units_that_training_pushed_to_their_ends_give_nothing():
    layer = nn.RNN(1, 16)
    optimizer = mg.optim.Adam(layer.parameters(), lr=0.3)
    for _ in range(20):
        outputs, _ = layer(mg.randn(10, 4, 1))
        loss = -outputs.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < -0.95
    assert mg.diagnose(loss) == []
