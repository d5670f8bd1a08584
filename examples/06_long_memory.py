# %% [markdown]
# # 6. Long memory
#
# A plain RNN is said to lose what it read 10 to 20 steps ago, and gated cells to keep it. Tutorials 4 and 5 showed why
# that could be. Here we test it: four cells, two tasks, growing gaps and several seeds, since one run proves little.
#
# **Data.** Both tasks are generated, afresh for every batch, so there is nothing to memorise.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
from helpers.lesson import count, show, start
from helpers.training import progress, show_loss, update

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

args = start(
    "06_long_memory",
    seeds=(count, "runs of each cell at each gap (3)"),
    updates=(count, "the most updates that a run may take"),
)

# %% [markdown]
# ## Two tasks
#
# **Adding.** Each step brings a number between 0 and 1, and a marker. Two steps are marked, one in each half, and the
# answer is the sum of their numbers. A network that remembers nothing does best to answer 1, for a mean squared error
# of $1/6 \approx 0.167$.
#
# **Agreement.** "The *key* near the doors behind the old cabinets … *is*". The subject comes first, then a gap of other
# words, among them nouns of either number. Is the verb singular or plural? Guessing is wrong half of the time.

# %%
WORDS = ["key", "door", "cabinet", "keys", "doors", "cabinets", "near", "behind", "of", "the", "old", "red"]


def adding(steps, batch):
    numbers, markers, rows = mg.rand(steps, batch).numpy(), np.zeros((steps, batch), "float32"), np.arange(batch)
    markers[mg.randint(0, steps // 2, (batch,)).numpy(), rows] = 1
    markers[mg.randint(steps // 2, steps, (batch,)).numpy(), rows] = 1
    return mg.tensor(np.stack([numbers, markers], axis=-1)), mg.tensor((numbers * markers).sum(axis=0))


def agreement(gap, batch):
    place = np.arange(1 + gap)[:, None] % 3  # noun, preposition, article or adjective, noun, …
    choice = mg.randint(0, 6, (1 + gap, batch)).numpy()
    words = np.where(place == 0, choice, 3 + 3 * place + choice % 3)
    return F.one_hot(mg.tensor(words), len(WORDS)).float(), mg.tensor(words[0] >= 3).float()


mg.manual_seed(args.seed)
x, is_plural = agreement(9, 1)
print("the", *(WORDS[word] for word in x.argmax(dim=-1).flatten().tolist()), "→", "are" if is_plural.item() else "is")

# %% [markdown]
# ## Four cells
#
# The IRNN is tutorial 4's ReLU network that starts from the identity. A gated cell also remembers only if it *starts*
# by remembering: with zero biases its keep gate is near ½, and $0.5^{100}$ is nothing. So we add 3 to the bias of that
# gate (the LSTM's $f$, the GRU's $z$), which opens it to $\sigma(3) = 0.95$. The GRU then lets in only $1 - z$ of
# what is new. The LSTM's input gate is separate, so we close it as far, or its cell would fill up with noise.

# %%
HIDDEN = 32
RATES = {"RNN": 0.003, "IRNN": 0.003, "GRU": 0.01, "LSTM": 0.01}


class Model(nn.Module):
    def __init__(self, cell, inputs):
        super().__init__()
        if cell == "IRNN":
            self.layer = nn.RNN(inputs, HIDDEN, nonlinearity="relu")
            nn.init.eye_(self.layer.weight_hh_l0)
            nn.init.normal_(self.layer.weight_ih_l0, std=0.01)
            nn.init.zeros_(self.layer.bias_ih_l0)
            nn.init.zeros_(self.layer.bias_hh_l0)
        else:
            self.layer = getattr(nn, cell)(inputs, HIDDEN)
        if cell in ("GRU", "LSTM"):
            self.layer.bias_hh_l0.data[HIDDEN : 2 * HIDDEN] += 3  # in both, the keep gate is the second block
        if cell == "LSTM":
            self.layer.bias_hh_l0.data[:HIDDEN] -= 3
        self.head = nn.Linear(HIDDEN, 1)

    def forward(self, x):
        output, _ = self.layer(x)
        return self.head(output[-1]).squeeze(-1)


# %% [markdown]
# Before any training, how much gradient gets from the answer back to each step? A step that gets none cannot learn what
# to store.

# %%
mg.manual_seed(args.seed)
x, y = adding(100, 8)
figure, axes = plt.subplots(figsize=(6, 3.5))
reach = {}
for cell in RATES:
    norms = mg.unroll(F.mse_loss(Model(cell, 2).double()(x.double()), y.double())).grad_norms("h")
    reach[cell] = norms[0] / norms[-1]
    axes.semilogy(range(1, 101), norms / norms[-1], label=cell)
axes.set(xlabel="step t", ylabel="‖∂L/∂hₜ‖, relative to the last step", title="The adding problem, before training")
axes.legend()
show(figure, "gradients", args)
show(mg.draw(F.mse_loss(Model("RNN", 2)(x), y), detail="cell"), "graph", args)

# %% [markdown]
# Read the curves from the right, where the loss is. The plain RNN's falls by more than twenty powers of ten, and the
# IRNN's is level. The GRU's and the LSTM's sink slowly, by about their keep gate's 0.95 a step. The LSTM's first drops
# at once, since its gradient travels along $c$, and only a little of it branches off into the $h$ that is plotted.
#
# The graph shows such a plain RNN step by step. Its strip looks like a gentle slope, but read the legend: the scale is
# logarithmic, and nearly all of the weight's gradient comes from the last ten steps. The first marked number is at
# least 50 steps away.

# %% [markdown]
# ## The experiment
#
# Each run gets the same budget of updates, and stops early once its training loss shows that it has solved the task.
# It is then scored on 1,000 new sequences.


# %%
def squared_error(output, y):
    return F.mse_loss(output, y).item()


def share_wrong(output, y):
    return ((output > 0).float() != y).float().mean().item()


def run(task, cell, gap, seed, bar=None):
    make, loss_function, error, solved, budget = TASKS[task]
    mg.manual_seed(seed)
    model = Model(cell, make(gap, 1)[0].shape[-1])
    optimizer, recent = optim.Adam(model.parameters(), lr=RATES[cell]), []
    for _ in range(args.updates or budget):
        x, y = make(gap, 32)
        recent = [*recent[-19:], update(model, optimizer, loss_function(model(x), y))]
        if np.mean(recent) < solved:
            break
    if bar is not None:
        show_loss(bar, np.mean(recent), f"({task}, {cell}, {gap})")
    x, y = make(gap, 1000)
    with mg.no_grad():
        return error(model(x), y)


TASKS = {
    "adding": (adding, F.mse_loss, squared_error, 0.008, 300 if args.quick else 1000),
    "agreement": (agreement, F.binary_cross_entropy_with_logits, share_wrong, 0.02, 60 if args.quick else 1000),
}
GAPS = (4, 30) if args.quick else (10, 30, 100)
seeds = range(args.seed, args.seed + (args.seeds or (1 if args.quick else 3)))

settings = [(task, cell, gap) for task in TASKS for cell in RATES for gap in GAPS]
errors = {}
for setting in (bar := progress(settings, "experiments")):
    errors[setting] = [run(*setting, seed, bar) for seed in seeds]

# %%
figure, panels = plt.subplots(1, 2, figsize=(8, 3.5))
for axes, task, measure, trivial in zip(
    panels, TASKS, ("mean squared error", "share wrong"), (1 / 6, 0.5), strict=True
):
    print(f"\n{task}: {measure}, median (best to worst seed); with no memory {trivial:.3f}")
    print("steps" + "".join(f"{cell:>22}" for cell in RATES))
    for gap in GAPS:
        runs = [errors[task, cell, gap] for cell in RATES]
        print(f"{gap:5}" + "".join(f"   {np.median(e):.3f} ({min(e):.3f}–{max(e):.3f})" for e in runs))
    for cell, marker in zip(RATES, itertools.cycle("os^Dv")):
        runs = np.array([errors[task, cell, gap] for gap in GAPS])
        (line,) = axes.plot(GAPS, np.median(runs, axis=1), marker=marker, label=cell)
        axes.plot(GAPS, runs, marker, color=line.get_color(), alpha=0.3, markersize=4)
    axes.axhline(trivial, color="grey", linestyle="--", label="no memory")
    axes.set(title=task, xlabel="steps", ylabel=measure, xticks=GAPS)
figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
show(figure, "errors", args)

# %% [markdown]
# ## What happened
#
# In both panels lower is better, and a cell on the dashed line has learned nothing. A line joins the medians, and the
# faint marks are single seeds. Where marks hide each other, see the tables. Your numbers will differ a little from
# these, which are of one run with the default options.
#
# - **Adding** fits the saying. The plain RNN manages 10 steps and is no better than a guess at 30. The IRNN lasts
#   to 30. Both gated cells solve 100 steps, with every seed.
# - **Agreement** does not. At 100 steps only the GRU solves it reliably. The LSTM fails within this budget, while the
#   plain RNN, with one lucky seed, gets every sentence right. One bit can be parked in a saturated tanh for ever. The
#   trouble is to *learn* to put it there, from a gradient that has all but vanished.
#
# So "10 to 20 steps" is where plain RNNs stop learning *reliably*. It is no limit on what they can hold, and gates
# improve the odds without guaranteeing anything.
#
# ## Things to try
#
# 1. Take away the `+= 3`. How far do the GRU and the LSTM get now?
# 2. Give the failures more time, with `--updates 5000 --seeds 1`. Which were only slow?
# 3. Start the plain RNN from `nn.init.orthogonal_(self.layer.weight_hh_l0)`, and look at the first picture again.
