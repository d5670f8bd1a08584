"""Tutorial 12 on series that trend."""

import numpy as np
from pytest import approx

from tests.examples.cells import code_in


def table_of(values, folder):
    path = folder / "series.csv"
    path.write_text("step,value\n" + "".join(f"{t},{value:.12f}\n" for t, value in enumerate(values)))
    return str(path)


def test_a_trend_defeats_the_levels_and_not_the_remedy(notebook, tmp_path):
    t = np.arange(144)
    values = (100 + 2 * t) * (1 + 0.25 * np.sin(t * np.pi / 6)) * np.random.default_rng(0).normal(1, 0.02, len(t))
    names = notebook(12, "--data", table_of(values, tmp_path), "--epochs", "15")
    for scores in (names["sales_scores"], names["scores"]):
        assert scores["LSTM"] <= scores["linear"] < scores["LSTM on levels"] / 2
    on_changes = eval(code_in(12, 1)[1], names)
    assert names["score"](names["sales"], {"": on_changes.forecast})[""] > names["sales_scores"]["LSTM"]


def test_the_network_learns_on_a_trend_what_no_weighted_sum_can(notebook, tmp_path, capsys):
    """Each rise is the logistic map of the one before. The unit is tiny, and the errors must still show."""
    rises = [0.3]
    for _ in range(399):
        rises.append(3.9 * rises[-1] * (1 - rises[-1]))
    scores = notebook(12, "--data", table_of(np.cumsum(rises) / 1000, tmp_path), "--epochs", "25")["scores"]
    assert scores["LSTM"] < min(scores["linear"], scores["LSTM on levels"]) / 2
    assert scores["persistence"] == approx(np.sqrt(np.mean(np.square(rises[320:]))) / 1000)
    printed = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "RMSE" in line]
    assert printed[-4:] == approx(list(scores.values()), rel=1e-3)
