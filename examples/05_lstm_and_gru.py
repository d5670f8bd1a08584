# %% [markdown]
# # 5. LSTM and GRU from primitives
#
# A plain RNN rewrites its whole state at every step. A **gate** is a vector between 0 and 1, computed from the input
# and the state, that decides unit by unit how much gets through. Gated cells need nothing new from the engine:
# `concat`, a weighted sum, σ, tanh, + and the elementwise product ⊙. So nobody has to derive their gradients.

# %%
import time

from helpers.lesson import show, show_maths, start

import minigrad as mg
from minigrad import nn

args = start("05_lstm_and_gru")

# %% [markdown]
# ## One LSTM step
#
# The LSTM keeps a second state, the **cell** $c$. The forget gate $f$ says what stays in it, the input gate $i$ how
# much of the candidate $g$ is added, and the output gate $o$ what is shown. Each has its own weighted sum
# $a = W\,[x_t ; h_{t-1}] + b$.
#
# $$f = \sigma(a_f), \quad i = \sigma(a_i), \quad o = \sigma(a_o), \quad g = \tanh(a_g)$$
# $$c_t = f \odot c_{t-1} + i \odot g, \qquad h_t = o \odot \tanh(c_t)$$
#
# Take $c = 0.6$ and the sums $a_f = 2$, $a_i = 0$, $a_o = 1$, $a_g = 0.5$.


# %%
def lstm_update(c, a_i, a_f, a_g, a_o):
    i, f, g, o = mg.sigmoid(a_i), mg.sigmoid(a_f), mg.tanh(a_g), mg.sigmoid(a_o)
    c = f * c + i * g
    return {"f": f, "i": i, "o": o, "g": g, "c": c, "h": o * mg.tanh(c)}


old_c = mg.tensor(0.6, requires_grad=True)
worked = lstm_update(old_c, *mg.tensor([0.0, 2.0, 0.5, 1.0]))
print(", ".join(f"{name} = {value:.6f}" for name, value in worked.items()))

# %% [markdown]
# Here is that step line by line, as step 1 of an LSTM with one unit. With $x_1 = 1$ and $h_0 = 0$, each sum is just the
# gate's weight for $x$.

# %%
w_f, w_i, w_g, w_o = (mg.tensor(value, requires_grad=True) for value in (2.0, 0.0, 0.5, 1.0))
u = mg.tensor(0.5, requires_grad=True)  # to keep it short, all gates have one weight for h
h, c = mg.tensor(0.0), mg.tensor(0.6)
for x in mg.tensor([1.0, 0.5]):
    f, i, o = mg.sigmoid(w_f * x + u * h), mg.sigmoid(w_i * x + u * h), mg.sigmoid(w_o * x + u * h)
    g = mg.tanh(w_g * x + u * h)
    c = f * c + i * g
    h = o * mg.tanh(c)
loss = 0.5 * (h - 1) ** 2
one_unit = mg.unroll(loss)
show_maths(one_unit.equations(step=0))

# %% [markdown]
# ## The cell path
#
# From $c_{t-1}$ to $c_t$ there is no matrix and no tanh, only a product with $f$. Along that path
# $\partial c_t / \partial c_{t-1} = f_t$, a number that the network sets for itself. With $f = 1$ and $i = 0$ the cell
# and its gradient pass unchanged, for as many steps as you like.

# %%
(along_cell_path,) = mg.autograd.grad(worked["c"], old_c, retain_graph=True)
print(f"∂c/∂(old c) = {along_cell_path:.6f}, which is f")

kept = old_c
for _ in range(100):
    kept = lstm_update(kept, *mg.tensor([-30.0, 30.0, 0.5, 1.0]))["c"]
(after_100_steps,) = mg.autograd.grad(kept, old_c)
print(f"after 100 steps with f = 1 and i = 0: c = {kept:.6f}, gradient {after_100_steps:.6f}")

# %% [markdown]
# The backward pass of our two steps has two recursions, one for $h$ and one for $c$. Find the factor $f_2 = 0.775$ in
# $\partial L / \partial c_1$. The two factors that lead back to $h_1$ pass through a gate, and are smaller.

# %%
show_maths(one_unit.derivation(w_f))

# %% [markdown]
# `nn.LSTMCell` is these same lines. It gets all four sums from one matrix, whose rows are stacked as $i, f, g, o$.

# %%
mg.manual_seed(args.seed)
cell, x, h, c = nn.LSTMCell(3, 4), mg.randn(8, 3), mg.randn(8, 4), mg.randn(8, 4)
sums = mg.concat([x, h], dim=1) @ mg.concat([cell.weight_ih, cell.weight_hh], dim=1).T + cell.bias_ih + cell.bias_hh
lstm_gap = (lstm_update(c, *sums.chunk(4, dim=1))["h"] - cell(x, (h, c))[0]).abs().max().item()
print(f"ours against nn.LSTMCell: largest difference {lstm_gap:.1g}")

sequence = mg.randn(2, 1, 3)
show(mg.draw(nn.LSTM(3, 4)(sequence)[0][-1].sum(), detail="gate"), "lstm", args)

# %% [markdown]
# The line along the top is the cell path: in each step it meets one ⊙ and one +, and nothing else. The lower way back,
# by $h$, goes through the weights, a gate's σ or tanh, and more. The grey number in a gate is its mean, and in a new
# layer all three gates are about half open. No colour reaches $f_1$: it multiplies $c_0 = 0$, so it cannot matter.
#
# Nobody wrote a backward pass for this cell. Tutorial 13, *The engine from scratch*, builds an engine that needs none,
# up to this LSTM. In tutorial 14, *BPTT by hand*, you write one, and learn what you were spared.

# %% [markdown]
# ## The GRU, in both its forms
#
# The GRU has one state and two gates. The update gate $z$ does the work of both $f$ and $i$. The reset gate $r$ says
# how much of the old state the candidate may see.
#
# $$h_t = z \odot h_{t-1} + (1 - z) \odot g$$
#
# | | candidate | in minigrad |
# |---|---|---|
# | textbooks | $g = \tanh(W_x x + W_h (r \odot h) + b)$ | `reset_after=False` |
# | PyTorch | $g = \tanh(W_x x + b_x + r \odot (W_h h + b_h))$ | the default |
#
# They learn about equally well, but they are *different functions*: weights trained for one are wrong for the other.


# %%
def gru_step(cell, x, h, textbook):
    (w_xr, w_xz, w_xg), (w_hr, w_hz, w_hg) = cell.weight_ih.T.chunk(3, dim=1), cell.weight_hh.T.chunk(3, dim=1)
    r, z = mg.sigmoid(x @ w_xr + h @ w_hr), mg.sigmoid(x @ w_xz + h @ w_hz)
    g = mg.tanh(x @ w_xg + ((r * h) @ w_hg if textbook else r * (h @ w_hg)))
    return z * h + (1 - z) * g


mg.manual_seed(args.seed)
pytorch_gru, textbook_gru = nn.GRUCell(3, 4, bias=False), nn.GRUCell(3, 4, bias=False, reset_after=False)
textbook_gru.load_state_dict(pytorch_gru.state_dict())
gru_gaps = {
    "ours against PyTorch's form": gru_step(pytorch_gru, x, h, textbook=False) - pytorch_gru(x, h),
    "ours against the textbook's": gru_step(textbook_gru, x, h, textbook=True) - textbook_gru(x, h),
    "one form against the other": pytorch_gru(x, h) - textbook_gru(x, h),
}
for name, gap in gru_gaps.items():
    print(f"{name}: largest difference {gap.abs().max():.1g}")
show(mg.draw(nn.GRU(3, 4, reset_after=False)(sequence)[0][-1].sum(), detail="gate"), "gru", args)

# %% [markdown]
# This is the textbook's form: follow $r$ up to its ⊙ with the old state, and the product down into the candidate's
# `concat`, *before* the weights. There is no $c$. The top line is $h$ itself, again with one ⊙ and one +, and $z$ feeds
# both sides of that +, once through "1 −".

# %% [markdown]
# ## Counting parameters
#
# With 3 inputs and 4 units, one weighted sum has $4 \cdot (3 + 4) + 4 = 32$ parameters. An RNN has one such sum, and
# with an output layer of 5 it comes to $32 + 25 = 57$. A GRU has three, and an LSTM four: 128. PyTorch's layers, and so
# ours, keep two biases for each sum, which makes it 144.


# %%
def parameters_in(module, second_bias=True):
    return sum(p.numel() for name, p in module.named_parameters() if second_bias or "bias_hh" not in name)


mg.manual_seed(args.seed)
counts = {
    "RNN and output layer": parameters_in(nn.RNN(3, 4), second_bias=False) + parameters_in(nn.Linear(4, 5)),
    "GRU": parameters_in(nn.GRU(3, 4), second_bias=False),
    "LSTM": parameters_in(nn.LSTM(3, 4), second_bias=False),
    "LSTM with two biases": parameters_in(nn.LSTM(3, 4)),
}
print(counts)

# %% [markdown]
# ## A cell of your own
#
# Can one gate do it all? This is the *minimal gated unit* (Zhou, Wu, Zhang and Zhou 2016):
#
# $$f = \sigma(W_f [x ; h] + b_f), \qquad g = \tanh(W_g [x ; f \odot h] + b_g), \qquad
# h' = (1 - f) \odot h + f \odot g$$
#
# Write the step, and `nn.Recurrent` gives it layers, directions and lengths. It also gets the speed of the built-in
# layers, since they are made in the same way: `mg.scan` records one step, and compiles the loop and its backward pass.


# %%
class MinimalGatedUnit(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.gate = nn.Linear(input_size + hidden_size, hidden_size)
        self.candidate = nn.Linear(input_size + hidden_size, hidden_size)

    def forward(self, x, h):
        f = mg.sigmoid(self.gate(mg.concat([x, h], dim=-1))).named("f")
        g = mg.tanh(self.candidate(mg.concat([x, f * h], dim=-1))).named("g")
        return ((1 - f) * h + f * g).named("h")


mg.manual_seed(args.seed)
own = nn.Recurrent(MinimalGatedUnit, 3, 4)
own_is_right = mg.gradcheck(lambda *_: own(sequence)[0], tuple(own.parameters()))
print("its gradients agree with finite differences:", own_is_right)
own_loss = own(sequence)[0][-1].sum()
show(mg.draw(own_loss, detail="gate"), "own_cell", args)
show_maths(mg.unroll(own_loss).equations())

# %% [markdown]
# minigrad has never seen this cell. It drew the picture and wrote the equations from the ops that ran, with our names.
# Compare them with the paper's formulas above: that is a quick check of any cell. Three wires leave $f$, one for each
# use in the formulas, and the top line is again a path with only ⊙ and +. Tutorial 15, *From the GRU to Mamba*,
# simplifies further: its gates do not look at the state at all.

# %% [markdown]
# ## What a step costs
#
# Nearly all the work is in the weighted sums. So expect our cell to cost two RNN steps, a GRU three and an LSTM four.
# The clock will not agree exactly, since each call also has a fixed cost. `mg.last_scan()` tells how the last loop ran,
# and its `.source` is the code that was written for it.

# %%
mg.manual_seed(args.seed)
batch = mg.randn(50, 32, 128)


def milliseconds(layer):
    """One forward and backward pass. We take the best of several, as the first one compiles."""
    times = []
    for _ in range(2 if args.quick else 10):
        began = time.perf_counter()
        layer(batch)[0].sum().backward()
        times.append(time.perf_counter() - began)
    return 1000 * min(times)


layers = {
    "RNN": nn.RNN(128, 128),
    "our cell": nn.Recurrent(MinimalGatedUnit, 128, 128),
    "GRU": nn.GRU(128, 128),
    "LSTM": nn.LSTM(128, 128),
}
layers["our cell"](batch)
own_scan = mg.last_scan()
print(f"our cell runs on the {own_scan.backend} back end: {own_scan.reason}")

sizes = {name: parameters_in(layer) / parameters_in(layers["RNN"]) for name, layer in layers.items()}
times = {name: milliseconds(layer) for name, layer in layers.items()}
for name in layers:
    ratio = times[name] / times["RNN"]
    print(f"{name:>8}: {sizes[name]:.1f} × the RNN's parameters, {ratio:.1f} × its time ({times[name]:.1f} ms)")

# %% [markdown]
# ## Things to try
#
# 1. Make `lstm = nn.LSTM(3, 4)`, and unroll 30 steps: `u = mg.unroll(lstm(mg.randn(30, 1, 3))[0][-1].sum())`. Where
#    does a new forget gate, `u.values("f")`, sit, and what does that do to `u.grad_norms("c")`? Add 3 to its bias,
#    `lstm.bias_hh_l0.data[4:8] += 3`, and unroll again.
# 2. Write a *peephole* LSTM, whose gates also see $c$. Its state is a pair: set `self.state_size = (size, size)`.
# 3. Enter your cell in the contest of tutorial 6: give it a rate in `RATES` there, and a branch in `Model`.
