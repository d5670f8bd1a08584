# %% [markdown]
# # 3. Backpropagation through time is a walk over the graph
#
# Textbooks give BPTT a name and a page of sums of its own. minigrad has no code for it. The unrolled network is an
# ordinary graph, and tutorial 1's two rules (multiply along an edge, add over uses) produce every one of those sums.
# We take a network small enough to check on paper:
#
# $$h_t = \tanh(w_{xh}\, x_t + w_{hh}\, h_{t-1}), \qquad L_t = \tfrac12 (h_t - 1)^2$$
#
# with $w_{xh} = 0.5$, $w_{hh} = 0.8$, $h_0 = 0$ and $x = (1, 0, 1)$.

# %%
import numpy as np
from helpers.lesson import IN_NOTEBOOK, show, show_maths, start

import minigrad as mg

args = start("03_bptt")
np.set_printoptions(precision=6, suppress=True)

w_xh = mg.tensor(0.5, dtype=mg.float64, requires_grad=True, name="w_xh")
w_hh = mg.tensor(0.8, dtype=mg.float64, requires_grad=True, name="w_hh")


def run(inputs, cut_every=None):
    """The state at each step. `cut_every` is for the last section."""
    h, states = mg.tensor(0.0, dtype=mg.float64, name="h"), []
    for t, value in enumerate(inputs):
        if cut_every and t and t % cut_every == 0:
            h = h.detach()
        x = mg.tensor(value, dtype=mg.float64, name="x")
        h = mg.tanh(w_xh * x + w_hh * h).named("h")
        states.append(h)
    return states


def error(h):
    return (0.5 * (h - 1) ** 2).named("L")


def report(loss):
    unrolled = mg.unroll(loss)
    print(f"L = {loss:.6f}")
    print("∂L/∂h at each step        ", unrolled.grads("h"))
    for weight in (w_xh, w_hh):
        shares = unrolled.contributions(weight)
        print(f"each step's share for {weight.name}", shares, f"sum {shares.sum():.6f}")
    return unrolled


# %% [markdown]
# ## One loss, at the end
#
# Many to one: $L = L_3$. The gradient enters at $h_3$ and flows back along the states. Each step used $w_{hh}$ once, so
# each adds a **share** to its gradient:
#
# $$\frac{\partial L}{\partial w_{hh}} = \sum_k \frac{\partial L}{\partial h_k}\,(1 - h_k^2)\, h_{k-1}$$
#
# `mg.unroll` sorts the graph by time step and shows the shares that `backward()` adds up. Step 1 has none in $w_{hh}$,
# because $h_0 = 0$. Step 2 has none in $w_{xh}$, because $x_2 = 0$.

# %%
loss = error(run([1.0, 0.0, 1.0])[-1])
many_to_one = report(loss)
w_xh.grad = w_hh.grad = None  # backward() adds to what an earlier run of this cell left
loss.backward()
print(f"backward() gives w_xh {w_xh.grad:.6f} and w_hh {w_hh.grad:.6f}")
show(mg.draw(loss), "many_to_one", args)

# %% [markdown]
# Start at the loss and follow the coloured arrows to the left. ∇ shrinks at each state: $-0.346$, $-0.158$, $-0.111$.
# The two **strips** below have a bar for each step's share, with a gap at each of the two zeros. Their sums, on the
# left, are what `backward()` gave.
#
# ## On paper
#
# `derivation` writes the same backward pass as you would on paper, with every number. Watch the two kinds of
# derivative. The **immediate** one, $\partial^+ h_k / \partial w_{hh}$, holds $h_{k-1}$ fixed. The **total** one also
# counts how $w_{hh}$ changed $h_{k-1}$. The sum over steps needs the immediate one, or it would count paths twice.

# %%
show_maths(many_to_one.derivation(w_hh))

# %% [markdown]
# ## A loss at every step
#
# Many to many: $L = L_1 + L_2 + L_3$. Now two edges leave each state, one to its own loss and one to the next step, and
# their gradients add:
#
# $$\frac{\partial L}{\partial h_t} = (h_t - 1) +
# \frac{\partial L}{\partial h_{t+1}} \frac{\partial h_{t+1}}{\partial h_t}$$

# %%
total = sum(error(h) for h in run([1.0, 0.0, 1.0]))
many_to_many = report(total)
show(mg.draw(total), "many_to_many", args)

# %% [markdown]
# Two coloured arrows now arrive at $h_2$. Its own loss sends $0.354 - 1 = -0.646$ from above, and step 3 sends the
# $-0.158$ that is written under the arrow from the right. Together they are its ∇, $-0.804$. This time ∇ *grows* to the
# left, because an early state answers for more losses.
#
# ## Step through it
#
# The same drawing is also a page that plays both passes, op by op. A notebook shows it below. A script saves it, and
# prints which file to open in your browser.

# %%
drawing = mg.draw(total)
if IN_NOTEBOOK:
    from IPython.display import display

    display(drawing.page())
else:
    print(f"page: {drawing.save(args.out / 'bptt.html')}")

# %% [markdown]
# - Click in the page, and press → and ← to go one op on or back. With Shift they go by a whole time step.
# - The **timeline** has a tick for each step. Choose the backward pass, and click tick 2 to go straight to step 2.
# - A tick's bar is the size of ∇ at that step's state, on a log scale. Its dark part came from the last step alone, so
#   here it is the ∇ of the first picture. The bars grow to the left while their dark parts shrink: near losses hide how
#   little arrives from far away.
# - Going backward, the panel writes out the chain rule for the current op, and each weight's gradient as it adds up.
#   Watch that of `w_hh` reach $-0.395$.

# %% [markdown]
# ## The double sum
#
# Expand that recursion and you get the textbook's formula. It has one term for each *path*: from the loss at step $t$
# back to the use of the weight at step $k \le t$.
#
# $$\frac{\partial L}{\partial w_{hh}} = \sum_t \sum_{k \le t} \frac{\partial L_t}{\partial h_t}\,
# \frac{\partial h_t}{\partial h_k}\, \frac{\partial^+ h_k}{\partial w_{hh}}$$
#
# Rows are $t$ and columns are $k$. The columns add up to the shares above, and the last row is the many-to-one case.
# There are $T(T+1)/2$ terms, yet `backward()` takes only $T$ steps: it adds at each state *before* it goes further.

# %%
paths = many_to_many.paths(w_hh)
print(paths)
print("column sums", paths.sum(axis=0), f"total {paths.sum():.6f}")

# %% [markdown]
# ## Products of Jacobians
#
# The factor in the middle is itself a chain, with one link for each step in between:
#
# $$\frac{\partial h_t}{\partial h_k} = \prod_{j=k+1}^{t} \frac{\partial h_j}{\partial h_{j-1}}
# = \prod_{j=k+1}^{t} (1 - h_j^2)\, w_{hh}$$
#
# `jacobians=True` writes each link on its edge. From right to left, ∇ is multiplied by 0.457 and then by 0.700. Both
# links are below 1, so their product is smaller still. Tutorial 4 is about where that leads.

# %%
show(mg.draw(loss, jacobians=True, weights=False), "jacobians", args)
across_both = many_to_one.jacobian("h", 2, 0).item()  # array indices, which count from 0
print(f"∂h₃/∂h₁ = {across_both:.6f}")

# %% [markdown]
# ## Your turn
#
# Here is the same network with $x = (1, 0.5, 0)$. `blank=` leaves the computed numbers out. Fill them in on paper, to
# three decimals. Then put your $\partial L / \partial h_t$ into `on_paper`. With `digits=3`, `compare` allows for your
# rounding. The answer that is there now has a common mistake.

# %%
exercise = error(run([1.0, 0.5, 0.0])[-1])
show(mg.draw(exercise, jacobians=True, weights=False, blank="both"), "exercise", args)
on_paper = [-0.375, -0.469, -0.586]
marked = mg.unroll(exercise).compare("h", on_paper, digits=3)
print(marked)

# %% [markdown]
# ## Truncation
#
# A book is too long to unroll. **Truncated BPTT** cuts the graph every few steps, here 5, with `detach()`. The *value*
# of the state flows on, so the loss is the same. The *gradient* stops at the cut, so the steps before it get no share.
# We trade a little of the gradient for a graph of fixed size.

# %%
inputs = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
full, cut = run(inputs), run(inputs, cut_every=5)
truncation = {}
for name, states in (("full", full), ("truncated", cut)):
    last_loss = error(states[-1])
    shares = mg.unroll(last_loss).contributions(w_hh)
    truncation[name] = last_loss.item(), shares
    print(f"{name:>9}: L = {last_loss:.6f}, ∂L/∂w_hh = {shares.sum():.6f}, from {len(shares)} steps")
show(mg.draw([error(cut[-1]), *cut], detail="cell", steps=range(10)), "truncated", args)

# %% [markdown]
# Look at the scissors between steps 5 and 6. The grey values run on through them, 0.172 and then 0.137, but the
# coloured arrows end there. To their left every ∇ is 0, and the strips are empty.
#
# You have now seen all of BPTT. To write it yourself, take tutorial 14, *BPTT by hand*, where minigrad checks your
# backward pass step by step. Tutorial 13, *The engine from scratch*, builds the walk that makes this needless.

# %% [markdown]
# ## Things to try
#
# 1. Print `mg.unroll(exercise).derivation(w_xh, blank="both")`, and fill it in. Without `blank` you get the key.
#    Then read `many_to_many.derivation(w_hh)`: which lines change when every step has a loss?
# 2. In the truncated run, the only input that is not 0 lies before the cut. What is the gradient of `w_xh`? What can a
#    network trained like this never learn?
# 3. Set $w_{hh} = 2$, predict the Jacobians, and run the cells again. The first link grows, yet the product
#    $\partial h_3 / \partial h_1$ is *smaller* than before. What happened to the second link?
