"""A replay runs no hooks, and says so wherever they matter."""

import warnings

import pytest

import minigrad as mg
from minigrad import nn
from tests.draw.reading import texts
from tests.draw.test_page import data_of


def doubled(hook):
    """∂h₆/∂w is 6 · 2⁵ = 192. With each ∂L/∂h clamped to 1, it is 1 + 2 + … + 32 = 63."""
    w, h, handles = mg.tensor(2.0, requires_grad=True, name="w"), mg.tensor(1.0), []
    for _ in range(6):
        h = w * h
        handles.append(h.register_hook(hook))
    return h, handles


def everything_shown(loss):
    drawing, u = mg.draw(loss), mg.unroll(loss)
    beside_the_page = data_of(drawing)["note"]
    return [" ".join(text.split()) for text in (str(u), " ".join(texts(drawing)), beside_the_page)]


def clamp_in_place(grad):
    grad.clamp_(-1, 1)


@pytest.mark.parametrize("hook", [lambda grad: grad.clamp(-1, 1), clamp_in_place])
def test_hooks_that_changed_the_gradient_are_told_even_once_removed(hook):
    loss, handles = doubled(hook)
    loss.backward()
    for handle in handles:
        handle.remove()
    for text in everything_shown(loss):
        assert "Hooks on h changed what backward() gave" in text
        assert "w.grad is 63; without hooks, this pass gives 192" in text
    assert "This is the gradient without hooks." in " ".join(str(mg.unroll(loss)).split())


@pytest.mark.parametrize(
    "ask",
    [
        lambda u: u.verdict,
        lambda u: u.reach,
        lambda u: u.grads("h"),
        lambda u: u.grad_norms("h"),
        lambda u: u.contributions("w"),
        lambda u: u.outside("w"),
        lambda u: u.paths("w"),
    ],
)
def test_numbers_come_with_a_warning(ask):
    loss, _ = doubled(lambda grad: grad.clamp(-1, 1))
    u = mg.unroll(loss)
    loss.backward()
    with pytest.warns(UserWarning, match="changed what backward") as caught:
        ask(u)
    assert [warning.filename for warning in caught] == [__file__]


def test_plot_says_it_too():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    loss, _ = doubled(lambda grad: grad.clamp(-1, 1))
    loss.backward()
    figure = mg.unroll(loss).plot()
    assert "changed what backward() gave" in figure.get_suptitle()
    pyplot.close(figure)


@pytest.mark.parametrize("passes", [0, 1])
def test_hook_that_has_not_run_or_only_looked_is_not_blamed_nor_run_again(passes):
    seen = []
    loss, _ = doubled(seen.append)
    for _ in range(passes):
        loss.backward()
    for text in everything_shown(loss):
        assert "may change" in text
        assert "changed" not in text
    with warnings.catch_warnings(action="error"):
        assert mg.unroll(loss).verdict == "exploding"
    assert len(seen) == 6 * passes


@pytest.mark.parametrize("where", ["output", "weight"])
def test_hook_around_a_compiled_layer_is_told(where):
    layer = nn.LSTM(2, 3)
    output, _ = layer(mg.randn(30, 1, 2))
    (output if where == "output" else layer.weight_hh_l0).register_hook(lambda grad: grad / 2)
    loss = output.sum()
    loss.backward()
    assert "changed what backward() gave" in str(mg.unroll(loss))


def test_graph_without_hooks_has_no_word_of_them():
    loss, handles = doubled(print)
    for handle in handles:
        handle.remove()
    assert not any("ooks" in text for text in everything_shown(loss))
