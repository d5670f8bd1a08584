# %% [markdown]
# # 2. An RNN by hand
#
# A recurrent network reads a sequence one step at a time and keeps a summary of it, the **state** $h$. Every step does
# the same three things, with the same weights: join the input to the old state, take a weighted sum, and squash it.
#
# $$h_t = \tanh(W\,[x_t ; h_{t-1}] + b)$$
#
# Steps count from 1 in formulas and pictures, where $h_0$ is the initial state, and from 0 in arrays.

# %%
from helpers.lesson import show, show_maths, start

import minigrad as mg
from minigrad import nn

args = start("02_rnn_by_hand")

# %% [markdown]
# ## One step
#
# With $W = [0.5, 0.8]$, $x = 1$, $h = 0.4$ and no bias, the sum is $0.5 + 0.32 = 0.82$. Some books write two matrices,
# $W_{xh}\, x + W_{hh}\, h$. That is the same sum: they are the left and the right part of $W$.
#
# `concat` has no parameters. Going backward it cuts the gradient in two, and hands each input its part.

# %%
W = mg.tensor([0.5, 0.8], requires_grad=True, name="W")
x = mg.tensor([1.0], requires_grad=True, name="x")
h = mg.tensor([0.4], requires_grad=True, name="h")

joined_form = mg.tanh(W @ mg.concat([x, h])).named("new h")
two_matrix_form = mg.tanh(0.5 * x + 0.8 * h)
print(f"joined: {joined_form.item():.5f}, two matrices: {two_matrix_form.item():.5f}")

joined_form.backward()
concat_gradients = [x.grad.item(), h.grad.item()]
print(f"gradient to x: {x.grad.item():.5f}, to the old h: {h.grad.item():.5f}")
show(mg.draw(joined_form), "one_step", args)

# %% [markdown]
# Follow the values to the right: `concat` makes $[1, 0.4]$, `@` the sum 0.82, and tanh 0.675. Coming back, the sum has
# ∇ 0.544, of which $x$ gets 0.5 times and $h$ 0.8 times: their weights. A vector shows its shape in brackets, and its ∇
# is the *norm* of its gradient. So the 0.513 at `concat` is the length of $[0.272, 0.435]$.

# %% [markdown]
# ## Memory
#
# Now a loop, over $x = (1, 0, 1)$. The first and the third input are equal, yet their states differ, and the second
# state is not 0 although its input is. That is memory. Reset the state at every step, and it is gone. With
# $x = (1, 0.5, 0)$ you see the other side: once the input stops, the state fades.


# %%
def run(inputs, remember=True):
    h, states = mg.zeros(1), []
    for value in inputs:
        x = mg.tensor([value], name="x")
        h = mg.tanh(mg.concat([x, h if remember else mg.zeros(1)]) @ W.unsqueeze(1)).named("h")
        states.append(h)
    return mg.cat(states)


states = {
    "x = (1, 0, 1)": run([1.0, 0.0, 1.0]),
    "the same, state reset": run([1.0, 0.0, 1.0], remember=False),
    "x = (1, 0.5, 0)": run([1.0, 0.5, 0.0]),
}
for name, values in states.items():
    print(f"{name:>22}:", *(f"{value:.6f}" for value in values.tolist()))

# %% [markdown]
# The graph has no loop in it. Running the loop *unrolled* it into a chain, with one copy of the step for each input.

# %%
show(mg.draw(states["x = (1, 0, 1)"], detail="op"), "unrolled", args)

# %% [markdown]
# Each green panel is one step, with the same three ops. $W$ is drawn in each, but it is one tensor. The wire from one
# step's tanh to the next step's `concat` is the memory: $x_2$ is 0, so all of step 2's sum, $0.8 \times 0.462 = 0.37$,
# came along it. The box on top only collects the states. There is no loss yet, and so no ∇.
#
# `mg.unroll` sorts the graph by time step, and `equations` writes down what a step computed. With `step=1`, it puts in
# the numbers of step 2. Our loop multiplies a row by a column, so $W$ stands on the right.

# %%
unrolled = mg.unroll(states["x = (1, 0, 1)"])
show_maths(unrolled.equations())
show_maths(unrolled.equations(step=1))

# %% [markdown]
# ## `nn.RNN`
#
# The layer is that loop, for vectors and for a batch of sequences at once. Given our weights, it gives our numbers.

# %%
mg.manual_seed(args.seed)  # a layer starts from random weights: with a seed, a cell gives the same at every run
rnn = nn.RNN(input_size=1, hidden_size=1, bias=False)
rnn.load_state_dict({"weight_ih_l0": mg.tensor([[0.5]]), "weight_hh_l0": mg.tensor([[0.8]])})
layer_states, _ = rnn(mg.tensor([[1.0], [0.0], [1.0]]))
print("nn.RNN:", *(f"{value:.6f}" for value in layer_states.flatten().tolist()))

# %% [markdown]
# ## Shapes
#
# | | shape |
# |---|---|
# | input | (time, batch, input size), or (batch, time, input size) with `batch_first=True` |
# | `output`: the state at *every* step | like the input, with the hidden size last |
# | `h_n`: the state at the *last* step | (layers, batch, hidden size), even with `batch_first` |

# %%
mg.manual_seed(args.seed)
output, h_n = nn.RNN(10, 20, batch_first=True)(mg.randn(32, 15, 10))
shapes = {"one layer": (output.shape, h_n.shape)}
print(f"32 sequences of 15 steps: output {output.shape}, h_n {h_n.shape}")

# %% [markdown]
# ## Stacking
#
# In a deep RNN, each layer reads the states of the layer below as its inputs. Picture a grid, with time across and the
# layers upward. `output` is its top row, and `h_n` is its last column. They meet in one corner.

# %%
mg.manual_seed(args.seed)
deep = nn.RNN(3, 5, num_layers=2, batch_first=True)
output, h_n = deep(mg.randn(2, 4, 3))
shapes["two layers"] = (output.shape, h_n.shape)
corners_agree = mg.allclose(output[:, -1, :], h_n[-1])
print(f"two layers: output {output.shape}, h_n {h_n.shape}; output[:, -1, :] equals h_n[-1]: {corners_agree}")
show(mg.draw(output, detail="cell"), "stacked", args)

# %% [markdown]
# Here each step of a layer is closed into one green box. Arrows to the right carry a layer's own state, and arrows
# upward hand it to the layer above. The purple circles are `output`, and the two boxes at $t = 4$ are `h_n`. Beside
# each row is the shape of one step's value: 2 sequences, with 3 inputs or 5 units. Each layer has its own weights.

# %% [markdown]
# ## Things to try
#
# 1. Run a 1 and then twenty zeros. How long does the 1 last? Now raise the 0.8 in `W` to 1.5.
# 2. Print the shapes of `deep.named_parameters()`. Why is `weight_ih_l1` wider than `weight_ih_l0`? Does any shape
#    depend on the number of steps?
# 3. Predict the shapes of `output` and `h_n` with a second direction, and then run it:
#    `output, h_n = nn.RNN(3, 5, num_layers=2, batch_first=True, bidirectional=True)(mg.randn(2, 4, 3))`.
#    The reverse direction ends at the *first* step. Where in `output` is `h_n[-1]` now?
