"""The figures show the numbers that `Unrolled` gives."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn

pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture
def u():
    pyplot.switch_backend("agg")
    yield mg.unroll(nn.LSTM(3, 4)(mg.randn(5, 2, 3))[0].square().sum())
    pyplot.close("all")


def test_gradient_norms_are_on_a_log_scale(u):
    (axes,) = u.plot("gradients", "c").axes
    assert axes.get_yscale() == "log"
    assert_allclose(axes.lines[0].get_xydata(), np.c_[1:6, u.grad_norms("c")])


def test_a_heat_map_has_units_down_and_time_across(u):
    assert_allclose(u.plot("gates", "f").axes[0].images[0].get_array(), u.values("f")[:, 0].T)


def test_the_triangle_has_the_norms_of_the_paths(u):
    shown = u.plot("paths", "weight_ih_l0").axes[0].images[0].get_array()
    assert_allclose(shown.filled(0), u.paths("weight_ih_l0", norms=True))
    assert (shown.mask == np.triu(np.ones((5, 5)), 1)).all()


def test_the_default_figure_has_all_three(u):
    titles = {axes.get_title() for axes in u.plot().axes}
    assert {"Paths to weight_hh_l0", *"ifgo"} <= titles
    assert any(title.startswith("Gradient through time\nlstm: reaches 5 of 5 steps") for title in titles)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("w", [0.0, 1e20, float("nan")])
def test_zero_and_broken_gradients_and_odd_names_are_painted(u, w):
    w, h = mg.tensor(w, requires_grad=True, name="$w^$"), mg.tensor(1.0)
    for _ in range(4):
        h = (w * h).named(r"$\oops$")
    figure = mg.unroll(h).plot()
    figure.savefig(io.BytesIO())
    assert {"zero", "inf or NaN"} & set(figure.axes[0].get_legend_handles_labels()[1])


def test_an_unknown_kind_lists_the_kinds(u):
    with pytest.raises(ValueError, match='"gradients", "gates", "paths" or "text"'):
        u.plot("f")


def test_outside_a_notebook_pyplot_keeps_the_figure_to_show(u, monkeypatch):
    figure, shown = u.plot("gradients"), []
    figure._repr_mimebundle_()  # as IPython does in a terminal, where the figure has a window
    monkeypatch.setattr(figure.canvas.manager, "show", lambda: shown.append(figure))
    pyplot.show()
    assert shown == [figure]


def test_paths_lead_to_the_recurrent_weight_whatever_it_is_called(u):
    first, second, h = nn.Parameter(mg.randn(3, 4)).named("U"), nn.Parameter(mg.randn(4, 4)).named("W"), mg.zeros(1, 4)
    for x in mg.randn(4, 1, 3):
        h = mg.tanh(x @ first + h @ second)
    assert mg.unroll(h.sum()).plot("paths").axes[0].get_title() == "Paths to W"


def test_a_plot_that_fails_to_save_leaves_the_old_file(u, tmp_path, monkeypatch):
    def full_disk(file, data):
        raise OSError("No space left on device")

    figure, path = u.plot("gradients"), tmp_path / "plot.svg"
    figure.savefig(path)
    old = path.read_bytes()
    assert b"</svg>" in old
    monkeypatch.setattr("minigrad.support.files.write_all", full_disk)
    with pytest.raises(OSError, match="No space"):
        figure.savefig(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]
