# %% [markdown]
# # 4. Vanishing and exploding gradients
#
# On its way back through $T$ steps, the gradient is multiplied by $T$ Jacobians (tutorial 3). A long product is almost
# never near 1. It shrinks to nothing, and the network cannot learn from the distant past; or it blows up, and one
# update wrecks the weights.

# %%
import matplotlib.pyplot as plt
from helpers.lesson import show, start

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

args = start("04_vanishing_gradients")

# %% [markdown]
# ## The powers
#
# The simplest recurrence shows it: $h_t = w\, h_{t-1}$, so $\partial h_T / \partial h_0 = w^T$.


# %%
def linear_recurrence(weight, steps):
    w = mg.tensor(weight, dtype=mg.float64, requires_grad=True, name="w")
    h = first = mg.tensor(1.0, dtype=mg.float64, requires_grad=True, name="h")
    for _ in range(steps):
        h = (w * h).named("h")
    return first, h


powers = {}
for weight, steps in ((0.5, 10), (0.5, 20), (1.1, 20), (1.5, 20)):
    first, last = linear_recurrence(weight, steps)
    last.backward()
    powers[weight, steps] = first.grad.item()
    print(f"w = {weight}, {steps} steps: the gradient is multiplied by {first.grad:.6g}")

show(mg.draw(linear_recurrence(0.5, 20)[1], detail="cell", title="w = 0.5"), "vanishing", args)
show(mg.draw(linear_recurrence(1.5, 20)[1], detail="cell", title="w = 1.5"), "exploding", args)

# %% [markdown]
# Read both pictures from the right, where ∇ is 1. The dashed box stands for 14 steps that are folded away. With
# $w = 0.5$ each step halves ∇, and the arrows fade from red to yellow. With $w = 1.5$ they swell, and 3,330 arrives at
# $h_0$. Compare the numbers, since each picture has its own colour scale.
#
# Why are the strips level? A step's share is its ∇ times the state before it, and with no input one grows just as the
# other shrinks: every share is $w^{19}$. In a network that keeps reading, the states keep their size, and the shares
# vanish with ∇. You will see that in the table below.

# %% [markdown]
# ## The activation makes it worse
#
# In a real RNN each link is $\mathrm{diag}(f'(a_t))\, W_{hh}$. The slope of tanh is at most 1, and the sigmoid's is at
# most ¼. Both fall to 0 as the unit saturates. So the activation can only ever shrink the gradient.

# %%
steepest = {}
for name, activation in (("sigmoid", mg.sigmoid), ("tanh", mg.tanh)):
    a = mg.linspace(-6, 6, 121).requires_grad_()
    activation(a).sum().backward()
    steepest[name] = a.grad.max().item()
    print(f"{name}: slope {steepest[name]:.2f} at most, and {a.grad[-1]:.1e} at a = 6")

# %% [markdown]
# Here is a freshly made `nn.RNN`, with a loss at step 50. Printing `mg.unroll(loss)` gives the gradient at each step.
# Below the table, it says how far the gradient reaches, and by what factor each step multiplies it. About one half is
# usual before training. Try it on any model of yours that will not learn.

# %%
HIDDEN = 32
mg.manual_seed(args.seed)
inputs = mg.randn(50, 8, 4, dtype=mg.float64)


def last_step_loss(rnn):
    output, _ = rnn(inputs)
    return F.mse_loss(output[-1], mg.ones_like(output[-1]))


plain = nn.RNN(4, HIDDEN).double()
print(mg.unroll(last_step_loss(plain)))

# %% [markdown]
# ## Exploding: clip it
#
# With large recurrent weights the same network explodes. The cure is blunt and it works. If the norm of the whole
# gradient is above a limit $c$, scale it down: $g \leftarrow g \cdot c / \lVert g \rVert$. The direction stays, and the
# step is bounded. Clipping does nothing for a vanishing gradient, since it scales near and far steps alike.

# %%
mg.manual_seed(args.seed)
wild = nn.RNN(4, HIDDEN).double()
nn.init.normal_(wild.weight_hh_l0, std=3 / HIDDEN**0.5)
last_step_loss(wild).backward()


def whole_gradient(module):
    return mg.cat([parameter.grad.flatten() for parameter in module.parameters()])


before = whole_gradient(wild)
nn.utils.clip_grad_norm_(wild.parameters(), max_norm=1.0)
after = whole_gradient(wild)
cosine = (before @ after / (before.norm() * after.norm())).item()
print(f"norm {before.norm():.4g} before clipping and {after.norm():.4g} after; cosine between the two {cosine:.4f}")

# %% [markdown]
# ## Vanishing: make each link the identity
#
# ReLU has slope exactly 1 wherever it is active. Start $W_{hh}$ as the identity matrix, and each step copies the state
# forward and the gradient backward. This is the **IRNN** (Le, Jaitly and Hinton 2015). It has two weak spots, and each
# has its own variant of ReLU:
#
# - A unit that falls below 0 has slope 0, which cuts its path for good. **Leaky ReLU**, $\max(a, 0.1\,a)$, keeps some.
# - Nothing bounds the state, so weights a little above the identity blow it up. **Clipped ReLU**,
#   $\min(\max(a, 0), 6)$, bounds it, at the price of slope 0 at the ceiling.
#
# `nonlinearity=` takes any function.


# %%
def leaky_relu(a):
    return F.leaky_relu(a, 0.1)


def clipped_relu(a):
    return a.clamp(0, 6)


def irnn(nonlinearity, gain=1.0, bias=0.01):
    rnn = nn.RNN(4, HIDDEN, nonlinearity=nonlinearity).double()
    rnn.weight_hh_l0.data.copy_(gain * mg.eye(HIDDEN))
    nn.init.normal_(rnn.weight_ih_l0, std=0.005)
    nn.init.constant_(rnn.bias_ih_l0, bias)
    nn.init.zeros_(rnn.bias_hh_l0)
    return rnn


mg.manual_seed(args.seed)
networks = {"tanh": plain, "tanh, large weights": wild, "IRNN": irnn("relu")}
reach = {}
figure, axes = plt.subplots(figsize=(6, 3.5))
for (name, rnn), style in zip(networks.items(), ("-", "--", "-."), strict=True):
    norms = mg.unroll(last_step_loss(rnn)).grad_norms("h")
    reach[name] = norms[0] / norms[-1]
    axes.semilogy(range(1, 51), norms, style, label=name)
    print(f"{name:>19}: step 1 gets {reach[name]:.2g} times the gradient of step 50")
axes.set(xlabel="step t", ylabel="‖∂L/∂hₜ‖")
axes.legend()
show(figure, "gradient_norms", args)

# %% [markdown]
# The loss is at step 50, so read from right to left. On this log scale, a straight line is a constant factor for each
# step. The plain RNN loses about ten powers of ten on the way to step 1, and with large weights it gains about six. The
# IRNN's line is level: step 1 hears of the loss as loudly as step 50.
#
# Now the two weak spots. A negative bias switches every unit off, and a gain of 1.3 makes the state grow.

# %%
mg.manual_seed(args.seed)
when_off, largest_state = {}, {}
for name, nonlinearity in (("ReLU", "relu"), ("leaky ReLU", leaky_relu), ("clipped ReLU", clipped_relu)):
    switched_off, growing = irnn(nonlinearity, bias=-0.5), irnn(nonlinearity, gain=1.3)
    last_step_loss(switched_off).backward()
    when_off[name], largest_state[name] = whole_gradient(switched_off).norm().item(), growing(inputs)[0].max().item()
    print(f"{name:>12}: gradient when switched off {when_off[name]:.3f}, largest state {largest_state[name]:.0f}")

# %% [markdown]
# None of these lets the network *choose* what to keep. That takes gates, in tutorial 5. To see in code where
# $W_{hh}$ and the slope enter at every step back, write the RNN's backward pass in tutorial 14, *BPTT by hand*.
#
# ## Things to try
#
# 1. Find a standard deviation for `wild` at which the curve is level. Is it still level with another `--seed`?
# 2. Pass `nonlinearity=mg.sigmoid` to the plain RNN. Predict from the ¼ how much steeper its curve gets.
# 3. In place of the norm, clip each element: `nn.utils.clip_grad_value_(wild.parameters(), 1.0)`. What happens to the
#    cosine?
