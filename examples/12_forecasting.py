# %% [markdown]
# # 12. Forecasting a time series
#
# Given the last values of a series, what is the next? The network reads a window and forecasts at every step, and the
# loss is the squared error:
#
# $$\hat y_{t+1} = w \cdot h_t + b, \qquad L = \frac{1}{T} \sum_t (\hat y_{t+1} - y_{t+1})^2$$
#
# Simple forecasts are hard to beat, so half of this lesson is about the baselines. The other half is about a trend,
# which defeats a network that is given the series as it comes.
#
# **Data.** A made-up series, and then by default Seattle's daily maximum temperature (NOAA, through `vega_datasets`).
# `--data FILE` takes a table with a header, and with a column of years or dates. `--column NAME` picks among several
# columns of values. The yearly sunspot numbers of 1700 to 2008 (NOAA, public domain) are
# `statsmodels/datasets/sunspots/sunspots.csv` in github.com/statsmodels/statsmodels, and the weekly CO₂ at Mauna Loa
# (Keeling and Whorf 2004) is its data set `co2`. In a notebook, set `args.data` after the first cell.

# %%
from copy import deepcopy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from helpers.lesson import count, show, significant, start
from helpers.series import read_series
from helpers.tables import DataError
from helpers.training import batches, progress, show_loss, update
from vega_datasets import local_data

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

args = start(
    "12_forecasting",
    data=(Path, "a table with a column of years or dates"),
    column=(str, "the column to forecast, if there are several"),
    time=(str, "the column of times, if its name does not show it"),
    where=(str, "the rows to take, as in Source=north, if the table holds several series"),
    epochs=(count, "the most passes over the training set (60)"),
)

# %% [markdown]
# ## Never train on the future
#
# The held-out part is the *last* fifth, not a random one: neighbouring values are too much alike. For the same reason
# the mean and the scale come from the training part alone, and a gap is filled with the value before it, never by
# interpolation, which would look ahead. Filled values serve as inputs, and no forecast is scored against one.

# %%
WINDOW = 20

path = args.data or local_data.seattle_weather.filepath
column = args.column or (None if args.data else "temp_max")
series = read_series(path, column, args.encoding, args.time, args.where)
if args.quick and len(series) > 2000:
    series = series.loc[: series.last_valid_index()].iloc[-2000:]
    print(f"--quick takes the last {len(series):,} values")
if series.count() < 3 * WINDOW:
    raise DataError(path, f"it has {series.count()} values, and at least {3 * WINDOW} are needed")


class Windows:
    def __init__(self, series):
        self.series = series = series.loc[series.first_valid_index() : series.last_valid_index()]
        self.values, split = series.ffill().to_numpy(), len(series) * 4 // 5
        self.mean, self.scale = self.values[:split].mean(), self.values[:split].std() or 1.0
        ends = np.flatnonzero(series.notna())  # each window ends with the value to forecast
        self.train_ends, self.held_out_ends = ends[(ends >= WINDOW) & (ends < split)], ends[ends >= split]
        self.train, self.held_out = self.ending_at(self.train_ends), self.ending_at(self.held_out_ends)
        print(f"{series.name}: {len(self.train_ends)} windows to train on, {len(self.held_out_ends)} held out")

    def ending_at(self, ends):
        """(WINDOW + 1, batch), standardised. The last row is the one to forecast."""
        return (self.values[np.arange(-WINDOW, 1)[:, None] + ends] - self.mean) / self.scale


data = Windows(series)

# %% [markdown]
# We will come back to that series at the end. First we make one up, with a shape that is common in monthly figures:
# twenty years of sales that grow, with a yearly swing that grows along with them, and 2% of noise.

# %%
SEASON = np.array([0.85, 0.8, 0.95, 1.0, 1.05, 1.15, 1.25, 1.2, 1.0, 0.9, 0.8, 1.05])
months = np.arange(240)
noise = np.random.default_rng(0).normal(1, 0.02, len(months))
sales = Windows(pd.Series(100 * 1.007**months * SEASON[months % 12] * noise, 2000 + months / 12, name="sales"))

# %% [markdown]
# ## Two baselines
#
# **Persistence** says that nothing will change. The **linear model** is a weighted sum of the values so far, fitted by
# least squares, with a fit of its own for each step of the window. The network is only worth its cost where the series
# does something that a weighted sum cannot.
#
# Each forecaster is a function from windows, (time, batch), to a forecast at every step. Only the last step's is
# scored, by the root mean squared error (RMSE), in the series' own unit.


# %%
def persistence(past):
    return past


def with_constant(past):
    return np.column_stack([past.T, np.ones(past.shape[1])])


def fit_linear(data):
    fits = [np.linalg.lstsq(with_constant(data.train[:t]), data.train[t])[0] for t in range(1, WINDOW + 1)]
    return lambda past: np.stack([with_constant(past[: t + 1]) @ fits[t] for t in range(len(past))])


def rmse(forecast, windows):
    return np.sqrt(np.mean((forecast(windows[:-1])[-1] - windows[-1]) ** 2))


def score(data, forecasters):
    """Print and return each forecaster's held-out RMSE."""
    scores = {}
    for name, forecast in forecasters.items():
        scores[name] = data.scale * rmse(forecast, data.held_out)
        print(f"{name:>14}: held-out RMSE {significant(scores[name])}")
    return scores


baselines = {"persistence": persistence, "linear": fit_linear(sales)}
sales_scores = score(sales, baselines)

# %% [markdown]
# ## The LSTM
#
# It helps to start from a baseline, and let the network learn a *correction*. Our first try reads the values
# themselves, the **levels**, and corrects persistence: $\hat y_{t+1} = y_t + w \cdot h_t + b$. With $w$ and $b$ at
# zero it begins as the baseline.


# %%
class Forecaster(nn.Module):
    """The baseline's forecast plus a correction. The network reads `inputs(past)`, and counts in units of `unit`."""

    def __init__(self, inputs, baseline, unit):
        super().__init__()
        self.inputs, self.baseline, self.unit = inputs, baseline, unit
        self.lstm, self.head = nn.LSTM(1, 32), nn.Linear(32, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, past):  # (time, batch)
        x = mg.tensor(self.inputs(past)[..., None] / self.unit, dtype=mg.float32)
        return self.head(self.lstm(x)[0]).squeeze(-1)

    @mg.no_grad()
    def forecast(self, past):
        return self.baseline(past) + self.unit * self(past).numpy().astype(float)


def loss_of(model, windows):
    missed = (windows[1:] - model.baseline(windows[:-1])) / model.unit
    return F.mse_loss(model(windows[:-1]), mg.tensor(missed, dtype=mg.float32))


# %% [markdown]
# A series is a small data set, and the network soon learns its noise by heart. So we keep the latest training windows
# back, try the network on them after each pass, and keep the weights that did best. This is **early stopping**. The
# best of 60 tries looks a little better by luck alone, so unless it gains 3% on the baseline, we keep the baseline.


# %%
def train(data, inputs, baseline, unit):
    mg.manual_seed(args.seed)
    model = Forecaster(inputs, baseline, unit)
    fitted_ends, watched_ends = np.split(data.train_ends, [len(data.train_ends) * 17 // 20])
    optimizer, snapshots = optim.Adam(model.parameters(), lr=0.005), [deepcopy(model)]
    for _ in (bar := progress(range(args.epochs or (4 if args.quick else 60)), "training")):
        epoch = [data.ending_at(ends) for ends in batches(fitted_ends, 32, epochs=1)]
        show_loss(bar, np.mean([update(model, optimizer, loss_of(model, windows)) for windows in epoch]))
        snapshots.append(deepcopy(model))
    watched = data.ending_at(watched_ends)
    errors = [rmse(snapshot.forecast, watched) for snapshot in snapshots]
    best = np.argmin(errors) if min(errors) < 0.97 * errors[0] else 0
    print(f"the weights after {best} of {len(snapshots) - 1} passes are kept")
    return snapshots[best]


def levels(past):
    return past


on_levels = train(sales, levels, persistence, unit=1.0)
sales_scores |= score(sales, {"LSTM on levels": on_levels.forecast})
show(mg.draw(loss_of(on_levels, sales.train[:5, :1]), detail="cell"), "graph", args)

# %% [markdown]
# The picture has the first four steps of one window. Every step makes a forecast and has a loss of its own, so each
# state gets gradient from above as well as from the next step. The baseline has nothing to learn, and is not in it.
#
# ## A trend defeats it
#
# The network's error is several times the linear model's. Look at what it was asked to do.


# %%
def plot_forecasts(axes, data, forecasters, scores):
    ends, past = data.held_out_ends[-90:], data.held_out[:-1, -90:]
    axes.plot(data.series.index[ends], data.values[ends], "k.-", linewidth=0.8, label="observed")
    for name, forecast in forecasters.items():
        style = {"linear": "C0--", "LSTM on levels": "C3:"}.get(name, "C1-")
        label = f"{name}, RMSE {significant(scores[name])}"
        axes.plot(data.series.index[ends], forecast(past)[-1] * data.scale + data.mean, style, label=label)
    axes.set(ylabel=data.series.name, title="Held-out forecasts, one step ahead")
    axes.legend()


figure, (whole, end) = plt.subplots(1, 2, figsize=(10, 3.5), width_ratios=(2, 3))
whole.plot(sales.series, "k", linewidth=0.8)
whole.axvspan(*sales.series.index[sales.held_out_ends[[0, -1]]], color="C3", alpha=0.15, label="held out")
whole.axhline(sales.values[: sales.held_out_ends[0]].max(), color="grey", linestyle=":", label="highest in training")
whole.set(ylabel="sales", title="The whole series")
whole.legend()
plot_forecasts(end, sales, {"LSTM on levels": on_levels.forecast}, sales_scores)
show(figure, "failure", args)

# %% [markdown]
# On the left, the held-out peaks lie above everything in training. A weighted sum does not mind: double its
# inputs and it doubles. But gates and tanh saturate, and a state lies between −1 and 1, so the network's correction
# cannot grow with the series. On the right it falls short of every summer, and misses the jump of every December.
#
# ## The remedy
#
# Give the network only what stays in a familiar range.
#
# 1. **Let it read changes**, $y_t - y_{t-1}$, which are the same however high the series has climbed. This is called
#    *differencing*. We count them in units of the typical change in training, since the changes of a smooth series are
#    tiny beside its range.
# 2. **Let it correct the linear model**, not persistence. Differencing does not stop the swings from growing. The
#    weighted sum carries the trend and the swings, at any size, and the network gets what is left over.
#
# $$\hat y_{t+1} = \text{linear}(y_1, \dots, y_t) + \text{unit} \cdot (w \cdot h_t + b)$$


# %%
def changes(past):
    return np.diff(past, axis=0, prepend=past[:1])


def train_on_changes(data):
    typical_change = np.sqrt(np.mean(np.diff(data.train, axis=0) ** 2)) or 1.0
    return train(data, changes, fit_linear(data), unit=typical_change)


cured = train_on_changes(sales)
sales_scores |= score(sales, {"LSTM": cured.forecast})

figure, axes = plt.subplots(figsize=(7, 3.5))
plot_forecasts(axes, sales, {"LSTM on levels": on_levels.forecast, "LSTM": cured.forecast}, sales_scores)
show(figure, "remedy", args)

# %% [markdown]
# The solid curve follows the peaks and the troughs that the dotted one missed, with the linear model's error. In fact
# it *is* the linear model, if the weights after 0 passes were kept, as in our run. "A little more than a year ago" is a
# weighted sum, what it leaves over is mostly noise, and early stopping found nothing to add. So the network can stand
# aside where a weighted sum is enough, and help where it is not.
#
# ## A real series
#
# Now all four, on the series that we read at the start.

# %%
model = train_on_changes(data)
forecasters = {
    "persistence": persistence,
    "linear": fit_linear(data),
    "LSTM on levels": train(data, levels, persistence, unit=1.0).forecast,
    "LSTM": model.forecast,
}
scores = score(data, forecasters)

figure, axes = plt.subplots(figsize=(7, 3.5))
plot_forecasts(axes, data, {name: forecasters[name] for name in ("LSTM", "linear")}, scores)
figure.autofmt_xdate()
show(figure, "forecast", args)

# %% [markdown]
# Each forecast is one step ahead, from real past values. A curve that only *looks* close proves little: persistence
# looks close too, and is the truth one step late. On Seattle's weather the two curves lie on each other and lag in
# just that way. On the sunspots and on CO₂ the network does find something to add, and beats both baselines.
#
# The network also inherits its baseline's faults. With only a few dozen windows, the linear model's 21 coefficients fit
# the noise, and both can lose to persistence. Then shorten `WINDOW`.
#
# ## Things to try
#
# 1. Which half of the remedy does the work on `sales`? Score `train(sales, changes, persistence, cured.unit)`, and then
#    `train(sales, levels, fit_linear(sales), 1.0)`.
# 2. Forecast ten steps ahead by feeding each forecast back in. How fast does the error grow, for each of the four?
# 3. On the sunspots, train on the absolute error, $\sum_t |\hat y_t - y_t|$, with `F.l1_loss`. Which loss pulls harder
#    on a large miss? Does the RMSE show it?
# 4. Run the sunspots with `--seed 1` and `--seed 2`. Is the gap to the linear model larger than the gap between seeds?
