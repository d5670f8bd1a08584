"""What `draw` and `unroll` take."""

import gc
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

both = pytest.mark.parametrize("show", [mg.draw, mg.unroll])


@both
def test_without_the_extension_no_graph_is_kept_and_no_argument_is_an_error(show):
    x = mg.ones(2)
    array = weakref.ref(x._freeze())
    (x * mg.ones(2, requires_grad=True)).sum().backward()
    del x
    gc.collect()
    assert array() is None
    with pytest.raises(TypeError, match=r"needs a tensor.*after `%load_ext minigrad`"):
        show()


@both
def test_the_advice_for_a_model_works(show):
    model, x = nn.LSTM(3, 4), mg.randn(5, 1, 3)
    with pytest.raises(TypeError, match=rf"not a model \(LSTM\).*Write {show.__name__}\(model\(x\)\)"):
        show(model)
    assert isinstance(show(model(x)), mg.Drawing | mg.Unrolled)


@both
@pytest.mark.parametrize("number", [0.5, np.float32(0.5), np.array(0.5), [0.7, 0.5]])
def test_a_number_is_told_to_be_the_loss_itself(show, number):
    with pytest.raises(TypeError, match=r"has no graph.*before \.item\(\)"):
        show(number)


def test_a_dict_shows_its_tensors_and_the_gradients_of_its_loss():
    w, h = mg.tensor(0.5, requires_grad=True), mg.ones(2)
    for _ in range(3):
        h = w * h
    penalty, loss = w * w, h.sum()
    results = {"more": {"h": h}, "penalty": penalty, "accuracy": 0.5, "words": ["a"], "loss": loss}
    assert mg.unroll(results).grads("h")[:, 0].tolist() == [0.25, 0.5, 1.0]
    assert mg.draw(results).source == mg.draw([loss, penalty, h]).source
