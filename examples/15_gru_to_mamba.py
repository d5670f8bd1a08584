# %% [markdown]
# # 15. From the GRU to Mamba
#
# Read this after tutorials 5 and 6. What made the LSTM remember was its cell path, where the state meets no matrix and
# no tanh. Several recent models keep that path and nothing else:
#
# $$h_t = a_t \odot h_{t-1} + b_t$$
#
# What is kept, $a_t$, and what is written, $b_t$, depend on the input $x_t$ but *not on the state*. So the recurrence
# is linear in $h$, and it can be written out as a sum in which no step waits for another:
#
# $$h_t = \sum_{s \le t} a_{s+1} \odot \dots \odot a_t \odot b_s$$
#
# That is why these models train well on a GPU. Here it gives us a second way to compute each, and so a check. We write
# three of them over `mg.scan(step, state, xs)`, which calls `state, y = step(state, x)` for each step and returns the
# last state and all the ys. They are recipes to copy and change: the recurrence at the heart of each model, without
# the blocks that the papers build around it.
#
# **Data.** Both tasks are generated, afresh for every batch.

# %%
import matplotlib.pyplot as plt
import numpy as np
from helpers.lesson import count, show, start
from helpers.training import progress, show_loss, update

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

args = start(
    "15_gru_to_mamba",
    seeds=(count, "runs of each layer on each task (3)"),
    steps=(count, "the length of a sequence (100)"),
    updates=(count, "the most updates that a run may take (600)"),
)

# %% [markdown]
# ## A minimal GRU
#
# Take tutorial 5's GRU, and hide the state from the gate and from the candidate. The reset gate then has nothing to
# reset, and the tanh can go too (Feng, Tung, Ahmed, Bengio and Hajimirsadeghi 2024, *Were RNNs All We Needed?*). As in
# tutorial 5, our $z$ is the share that is kept.
#
# $$z_t = \sigma(W_z x_t + b_z), \qquad g_t = W_g x_t + b_g, \qquad h_t = z_t \odot h_{t-1} + (1 - z_t) \odot g_t$$


# %%
class MinimalGRU(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.gate, self.candidate = nn.Linear(size, size), nn.Linear(size, size)
        self.gate.bias.data += 3  # start by remembering, as in tutorial 6

    def step(self, h, x):
        z, g = mg.sigmoid(self.gate(x)), self.candidate(x)
        h = z * h + (1 - z) * g
        return h, h

    def forward(self, xs):  # (time, batch, size)
        return mg.scan(self.step, mg.zeros_like(xs[0]), xs)[1]


# %% [markdown]
# Two checks, since they catch different slips. `gradcheck` says that the gradient is that of the function we wrote. The
# sum above, in NumPy and with no loop over time, says that we wrote the function we meant. Its products are taken as
# sums of logarithms: $a_{s+1} \cdots a_t = \exp(\ell_t - \ell_s)$, where $\ell$ is the running sum of $\log a$.


# %%
def written_out(log_a, b):
    """Every h_t at once, from log a and b of shape (time, ...)."""
    running, (t, s) = np.cumsum(log_a, axis=0), np.tril_indices(len(b))
    left = np.zeros((len(b), *log_a.shape))  # left[t, s] is what is left at step t of what step s wrote
    left[t, s] = np.exp(running[t] - running[s])
    return (left * b).sum(axis=1)


def affine(linear, x):
    return x @ linear.weight.detach().numpy().T + linear.bias.detach().numpy()


def check(recipe, all_at_once):
    mg.manual_seed(args.seed)
    layer, xs = recipe(3).double(), mg.randn(12, 2, 3).double().requires_grad_()
    gap = np.abs(layer(xs).detach().numpy() - all_at_once(layer, xs.detach().numpy())).max()
    print(f"the loop against all steps at once: largest difference {gap:.1g}")
    agree = mg.gradcheck(lambda xs, *_: layer(xs), (xs, *layer.parameters()))
    print("its gradients agree with finite differences:", agree)
    return gap, agree


def drawing(recipe):
    mg.manual_seed(args.seed)
    return mg.draw(recipe(3)(mg.randn(2, 1, 3))[-1].sum(), detail="gate")


def gru_at_once(layer, xs):
    z = 1 / (1 + np.exp(-affine(layer.gate, xs)))
    return written_out(np.log(z), (1 - z) * affine(layer.candidate, xs))


checks = {"minimal GRU": check(MinimalGRU, gru_at_once)}
show(drawing(MinimalGRU), "minimal_gru", args)

# %% [markdown]
# Set this picture beside tutorial 5's GRU. No wire goes down from the state into a weighted sum: `gate` and `candidate`
# see only $x$. The state runs straight along the top, through one ⊙ and one +, and so its gradient comes back
# multiplied by $z$ alone, about 0.95 at each step.
#
# ## Linear attention
#
# Attention (tutorial 11) answers a query $q_t$ with an average of the values $v_s$, each weighted by how well its key
# $k_s$ fits the query. It has to keep every key and value. But let the weight be a plain product $q_t \cdot k_s$ of
# positive vectors, with no softmax, and the query moves out of the sum (Katharopoulos, Vyas, Pappas and Fleuret 2020,
# *Transformers are RNNs*):
#
# $$y_t = \frac{\sum_{s \le t} (q_t \cdot k_s)\, v_s}{\sum_{s \le t} q_t \cdot k_s}
# = \frac{q_t^\top S_t}{q_t \cdot n_t}, \qquad S_t = S_{t-1} + k_t v_t^\top, \qquad n_t = n_{t-1} + k_t$$
#
# The whole past is now a matrix $S$ and a vector $n$, which do not grow. This is our recurrence with $a_t = 1$. We
# make $q$ and $k$ positive with exp, where the paper has ELU plus 1. The check is the left-hand side: a table of
# weights for every pair of steps, with the future masked out.


# %%
class LinearAttention(nn.Module):
    def __init__(self, size, keys=4):
        super().__init__()
        self.query, self.key, self.value = nn.Linear(size, keys), nn.Linear(size, keys), nn.Linear(size, size)

    def step(self, state, x):
        n, S = state
        q, k, v = mg.exp(self.query(x)), mg.exp(self.key(x)), self.value(x)
        n = n + k
        S = S + k[:, :, None] * v[:, None, :]
        y = (q[:, :, None] * S).sum(dim=1) / (q * n).sum(dim=1, keepdim=True)
        return (n, S), y

    def forward(self, xs):
        (_, batch, size), keys = xs.shape, self.key.out_features
        return mg.scan(self.step, (xs.new_zeros(batch, keys), xs.new_zeros(batch, keys, size)), xs)[1]


def attention_at_once(layer, xs):
    q, k, v = np.exp(affine(layer.query, xs)), np.exp(affine(layer.key, xs)), affine(layer.value, xs)
    weights = np.tril(np.einsum("tbk,sbk->bts", q, k))
    return np.einsum("bts,sbv->tbv", weights / weights.sum(axis=-1, keepdims=True), v)


checks["linear attention"] = check(LinearAttention, attention_at_once)
show(drawing(LinearAttention), "linear_attention", args)

# %% [markdown]
# Each of the two states meets nothing but a +, so ∇S and ∇n come back through the first step unchanged: the gradient
# cannot vanish along the way. The query, the `linear` box under the cell, goes around it to the box that reads the
# states. It stores nothing, so only the step whose answer is used has a share in its gradient.
#
# ## A selective state space
#
# A state space model lets a state decay in continuous time, $\dot h = A h + B x$ with $A < 0$, and reads $y = C h$.
# Over a time $\Delta$ the state shrinks by $e^{\Delta A}$, and takes in about $\Delta B x$. Mamba (Gu and Dao 2023,
# *Mamba: Linear-Time Sequence Modeling with Selective State Spaces*) computes $\Delta$, $B$ and $C$ from the input,
# which is what **selective** means:
#
# $$\Delta_t = \mathrm{softplus}(W x_t + b), \qquad h_t = e^{\Delta_t A} \odot h_{t-1} + \Delta_t B_t x_t, \qquad
# y_t = C_t \cdot h_t$$
#
# Each channel of $x$ has its own $\Delta$, and a few states that decay at different rates. With $\Delta$ near 0 a step
# is skipped, and with a large one it replaces the past. So $\Delta$ is the GRU's gate again, and $B$ and $C$ are
# attention's key and query.


# %%
class SelectiveStateSpace(nn.Module):
    def __init__(self, size, states=4):
        super().__init__()
        self.delta, self.write, self.read = nn.Linear(size, size), nn.Linear(size, states), nn.Linear(size, states)
        self.log_rate = nn.Parameter(mg.arange(1.0, states + 1).log().repeat(size, 1))  # A = −rate stays negative
        self.delta.bias.data -= 4  # short steps at first: start by remembering

    def step(self, h, x):
        delta, B, C = F.softplus(self.delta(x))[:, :, None], self.write(x)[:, None, :], self.read(x)[:, None, :]
        a = mg.exp(-delta * self.log_rate.exp())
        h = a * h + delta * B * x[:, :, None]
        y = (C * h).sum(dim=-1)
        return h, y

    def forward(self, xs):
        return mg.scan(self.step, xs.new_zeros(xs.shape[1], *self.log_rate.shape), xs)[1]


def state_space_at_once(layer, xs):
    delta, A = np.logaddexp(0, affine(layer.delta, xs)), -np.exp(layer.log_rate.detach().numpy())
    B, C = affine(layer.write, xs), affine(layer.read, xs)
    h = written_out(np.einsum("tbc,cn->tbcn", delta, A), np.einsum("tbc,tbn->tbcn", delta * xs, B))
    return np.einsum("tbcn,tbn->tbc", h, C)


checks["state space"] = check(SelectiveStateSpace, state_space_at_once)
show(drawing(SelectiveStateSpace), "state_space", args)

# %% [markdown]
# Along the top is the minimal GRU's path again, one ⊙ and one +. The left column makes $a$, from Δ (the softplus) and
# the rates (the lower exp), and the right one makes what is written. $C$, the `linear` box, goes around the cell as the
# query did.
#
# ## Long memory, beside the LSTM
#
# Each step brings a number between 0 and 1, and a marker. Two steps are marked, one in each half. **Adding**, from
# tutorial 6, asks for the sum of their numbers. **Order** asks for the first minus the second, so it matters which came
# first. On both, a network that remembers nothing has a mean squared error of $1/6 \approx 0.167$.
#
# A linear recurrence needs its nonlinearity from outside, so every layer gets its input through a small ReLU layer. The
# LSTM starts with its forget gate open and its input gate closed, as in tutorial 6.

# %%
SIZE, STEPS = 16, max(2, args.steps or (10 if args.quick else 100))
TASKS = {"adding": 1, "order": -1}  # the sign of the second number


def examples(task, batch, steps=STEPS):
    numbers, markers, rows = mg.rand(steps, batch).numpy(), np.zeros((steps, batch), "float32"), np.arange(batch)
    first, second = mg.randint(0, steps // 2, (batch,)).numpy(), mg.randint(steps // 2, steps, (batch,)).numpy()
    markers[first, rows] = markers[second, rows] = 1
    answers = numbers[first, rows] + TASKS[task] * numbers[second, rows]
    return mg.tensor(np.stack([numbers, markers], axis=-1)), mg.tensor(answers)


class LSTM(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.lstm = nn.LSTM(size, size)
        self.lstm.bias_hh_l0.data[:size] -= 3
        self.lstm.bias_hh_l0.data[size : 2 * size] += 3

    def forward(self, xs):
        return self.lstm(xs)[0]


LAYERS = {
    "LSTM": LSTM,
    "minimal GRU": MinimalGRU,
    "linear attention": LinearAttention,
    "state space": SelectiveStateSpace,
}


class Model(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.embed, self.layer, self.head = nn.Linear(2, SIZE), LAYERS[name](SIZE), nn.Linear(SIZE, 1)

    def forward(self, x):
        return self.head(self.layer(F.relu(self.embed(x)))[-1]).squeeze(-1)


@mg.no_grad()
def error_of(model, task, steps=STEPS):
    x, y = examples(task, 1000, steps)
    return F.mse_loss(model(x), y).item()


def run(task, name, seed):
    """Train until the task is solved or the budget is spent. Returns the model, its losses and its error."""
    mg.manual_seed(seed)
    model, losses = Model(name), []
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    for _ in range(args.updates or (150 if args.quick else 600)):
        x, y = examples(task, 32)
        losses.append(update(model, optimizer, F.mse_loss(model(x), y)))
        if np.mean(losses[-20:]) < 0.008:
            break
    return model, losses, error_of(model, task)


seeds = range(args.seed, args.seed + (args.seeds or (1 if args.quick else 3)))
models, curves, errors = {}, {}, {}
for setting in (bar := progress([(task, name) for task in TASKS for name in LAYERS], "experiments")):
    models[setting], curves[setting], errors[setting] = zip(*(run(*setting, seed) for seed in seeds), strict=True)
    show_loss(bar, curves[setting][-1][-1], f"({', '.join(setting)})")

# %%
figure, panels = plt.subplots(1, 2, figsize=(8, 3.5), sharey=True)
for axes, task in zip(panels, TASKS, strict=True):
    print(f"\n{task}, {STEPS} steps: mean squared error on 1,000 new sequences, median (best to worst seed)")
    for colour, name in enumerate(LAYERS):
        e, updates = errors[task, name], ", ".join(str(len(losses)) for losses in curves[task, name])
        print(f"{name:>17}: {np.median(e):.3f} ({min(e):.3f}–{max(e):.3f}) after {updates} updates")
        for losses in curves[task, name]:
            recent = [np.mean(losses[max(0, end - 20) : end]) for end in range(1, len(losses) + 1)]
            (line,) = axes.semilogy(recent, color=f"C{colour}", linewidth=1)
        line.set_label(name)
    axes.axhline(1 / 6, color="grey", linestyle="--", label="no memory")
    axes.set(title=f"{task}, {STEPS} steps", xlabel="updates")
panels[0].set(ylabel="training loss, mean of 20 updates")
figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
show(figure, "learning", args)

# %% [markdown]
# ## What happened
#
# Each curve is one seed. A run sits near the dashed line until it finds the markers, then drops, and is stopped once it
# is below 0.008. So compare *when* the curves drop, not where they end. Your numbers will differ a little from these,
# which are of one run with the default options. A `--quick` run may stop before a curve has dropped.
#
# - **Adding.** All four solve 100 steps with every seed. The three recipes take 80 to 200 updates, and the LSTM
#   300 to 500.
# - **Order.** The LSTM, the minimal GRU and the state space solve it, and their seeds overlap. Linear attention never
#   leaves the line, and more training would not help: $S$ and $n$ are plain sums, the same in whatever order the steps
#   came. A Transformer is told each step's position for this reason. In the other three a later step scales down what
#   came before, so the order leaves a trace.
#
# So on these tasks a gate need not see the state. That is two toy tasks, one small layer and one learning rate, tuned
# for none of the four. It says nothing of which is the better language model, or the faster: we ran them all as loops.
#
# ## Things to try
#
# 1. Plant two slips in `MinimalGRU`, one at a time: `z * g` for `(1 - z) * g`, and `z * h.detach()` for `z * h`. Which
#    check catches which?
# 2. Try the trained models on longer sequences: `error_of(models["adding", "LSTM"][0], "adding", 400)`, and likewise
#    the others. Who keeps the skill? Look at all three seeds before you credit the layer.
# 3. Tell the layers the position: in `examples`, stack a third input that is 0 in the first half and 1 in the second,
#    and widen `embed` to match. Can linear attention learn the order now?
# 4. Take away the two lines that say "start by remembering". Do the minimal GRU and the state space still learn?
