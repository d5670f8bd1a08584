# %% [markdown]
# # 13. The engine from scratch
#
# What happens inside `loss.backward()`? Here we write all of it, in about a hundred lines of NumPy: a tensor, ten ops,
# the backward pass, a gradient checker, a picture of the graph, and an LSTM. Each stage runs before the next begins.
# You need the chain rule and a little NumPy. minigrad computes nothing until stage 7, where it marks our work.

# %%
import itertools

import graphviz
import numpy as np
from helpers.lesson import show, start

import minigrad as mg
from minigrad.draw.render import run_graphviz

args = start("13_engine_from_scratch")

# %% [markdown]
# ## Stage 1. A tensor remembers where it came from
#
# NumPy computes `w * x` and forgets `w` and `x`. To go backward we must not forget. So a **tensor** is an array that
# keeps the tensors it was made from. Those links are the whole **graph**. Each tensor also takes a serial number, like
# a ticket in a queue, which stage 2 will need.

# %%
serials = itertools.count()


class Tensor:
    def __init__(self, value, name="", symbol="", inputs=(), rules=()):
        self.value = np.array(value, dtype=float)
        self.inputs, self.rules = inputs, rules
        self.serial = next(serials)
        self.grad = None  # ∂L/∂self, once backward() has run
        self.name, self.symbol = name, symbol  # only for pictures

    def named(self, name):
        self.name = name
        return self


# %% [markdown]
# An **op** is a function $y = f(a, b)$ of arrays, with one **rule** for each input. A rule is told `grad`, which is
# $\partial L / \partial y$, and says what that means for its input. If $y = ab$, a nudge to $a$ moves $y$ by $b$ times
# as much, so the rule for $a$ is `grad * b`. A rule knows nothing of the rest of the network, nor what $L$ is.


# %%
def op(symbol, forward, *rules):
    def run(*operands):
        inputs = [x if isinstance(x, Tensor) else Tensor(x) for x in operands]
        return Tensor(forward(*(x.value for x in inputs)), "", symbol, inputs, rules)

    return run


Tensor.__add__ = op("+", np.add, lambda grad, y, a, b: grad, lambda grad, y, a, b: grad)
Tensor.__sub__ = op("−", np.subtract, lambda grad, y, a, b: grad, lambda grad, y, a, b: -grad)
Tensor.__mul__ = op("×", np.multiply, lambda grad, y, a, b: grad * b, lambda grad, y, a, b: grad * a)
square = op("( )²", np.square, lambda grad, y, x: grad * 2 * x)
tanh = op("tanh", np.tanh, lambda grad, y, x: grad * (1 - y**2))
sigmoid = op("σ", lambda x: 1 / (1 + np.exp(-x)), lambda grad, y, x: grad * y * (1 - y))

# %% [markdown]
# Python turns `a + b` into `a.__add__(b)`, so ordinary arithmetic now leaves a trail. (Keep a tensor on the left:
# `y * 2`, not `2 * y`.) Here is tutorial 1's neuron, $L = (\tanh(wx + b) - 1)^2$, and the trail back from its loss.

# %%
w, x, b = Tensor(0.5, "w"), Tensor(2.0, "x"), Tensor(-0.3, "b")


def neuron():
    return square(tanh(w * x + b) - 1).named("L")


trail = [neuron()]
while trail[-1].inputs:
    trail.append(trail[-1].inputs[0])
for tensor in trail:
    print(f"{tensor.value:6.3f} came from {tensor.symbol or 'us: it is ' + tensor.name}")

# %% [markdown]
# ## Stage 2. The walk back
#
# Start from $\partial L / \partial L = 1$, and let each tensor hand its inputs their **shares**, by its rules. Two
# things need care.
#
# - A tensor that was used several times gets a share from each use, and the shares **add up**.
# - So it must wait for all its users before it hands anything on. A user is always made *after* what it uses. If we
#   go from the youngest tensor to the oldest, no share comes late. That is what the serial numbers are for.


# %%
def history(loss):
    """The loss and all that it came from, oldest first."""
    found, unvisited = set(), [loss]
    while unvisited:
        tensor = unvisited.pop()
        if tensor not in found:
            found.add(tensor)
            unvisited.extend(tensor.inputs)
    return sorted(found, key=lambda tensor: tensor.serial)


def chain_rule(y):
    """Each input's share of the gradient that has reached y."""
    return [rule(y.grad, y.value, *(x.value for x in y.inputs)) for rule in y.rules]


def backward(loss):
    tensors = history(loss)
    for tensor in tensors:
        tensor.grad = np.zeros_like(tensor.value)
    loss.grad = np.ones_like(loss.value)
    for y in reversed(tensors):
        for x, share in zip(y.inputs, chain_rule(y), strict=True):
            x.grad += share


# %% [markdown]
# That is backpropagation, and `backward` will not change again. Try it where the waiting matters: $u = 3v$ and
# $z = u \cdot u + u$. On paper $z = 9v^2 + 3v$, so at $v = 2$ the derivative is $18 \cdot 2 + 3 = 39$.

# %%
v = Tensor(2.0, "v")
u = (v * 3).named("u")
z = (u * u + u).named("z")
backward(z)
print(f"dz/du = {u.grad:g}, dz/dv = {v.grad:g}")

# %% [markdown]
# ## Stage 3. See it
#
# `history` already lists the boxes of a picture, and `inputs` its arrows. The `graphviz` package writes them down, and
# the Graphviz program finds a place for each. A box shows a value (or an array's shape) and, after ∇, its gradient (or
# that gradient's norm). `ends` is for later: given each time step's last tensor, it puts a frame around each step.


# %%
def label(tensor):
    title = ": ".join(part for part in (tensor.name, tensor.symbol) if part) or "constant"
    if tensor.value.ndim:
        return f"{title} {list(tensor.value.shape)}\n∇ {np.linalg.norm(tensor.grad):.3g}"
    return f"{title}\n{tensor.value:.3g}\n∇ {tensor.grad:.3g}"


def draw(loss, ends=()):
    graph = Graph()
    graph.attr(rankdir="TB" if ends else "LR", ranksep="0.25", size="8,1000", fontname="Helvetica")
    graph.attr("node", shape="box", style="rounded,filled", fontname="Helvetica", fontsize="12", margin="0.08")
    ids = {tensor: str(number) for number, tensor in enumerate(history(loss))}
    step = {tensor: 1 + sum(end.serial < tensor.serial for end in ends) for tensor in ids}
    for y in ids:
        graph.node(ids[y], label(y), fillcolor="#dbeafe" if not y.inputs else "#fef3c7" if y.name else "white")
        if y.inputs and step[y] <= len(ends):
            with graph.subgraph(name=f"cluster{step[y]}") as frame:
                frame.attr(label=f"step {step[y]}", labeljust="l")
                frame.node(ids[y])
        for x in y.inputs:
            leaves_a_step = x.inputs and step[x] < step[y] <= len(ends)
            graph.edge(ids[x], ids[y], color="red" if leaves_a_step else "black")
    return graph


# %% [markdown]
# One piece of plumbing. With Graphviz installed, a plain `graphviz.Digraph` and its `render()` would do. This one also
# works without, since `run_graphviz` can use the copy that came with minigrad.


# %%
class Graph(graphviz.Digraph):
    def save(self, path):
        path.write_bytes(run_graphviz(self.source, "dot", path.suffix[1:]))

    def _repr_mimebundle_(self, **_):  # what a notebook shows
        return {"image/svg+xml": run_graphviz(self.source, "dot", "svg").decode()}


show(draw(z), "three_uses", args)

# %% [markdown]
# Blue boxes were given, and the others computed; yellow ones have a name. Read the ∇ from right to left. The `+` hands
# its 1 to both inputs. Three arrows leave $u$, so three shares come back: 1 from the `+`, and 6 along each arrow into
# the `×`. Only when they have made 13 does $u$ take its turn, and $v$ gets $13 \cdot 3 = 39$.
#
# ## Stage 4. Check it
#
# A wrong rule does not crash. It just trains badly. So before we add more, we need a judge that uses no rules: nudge
# each element of each input, and watch the loss.
#
# $$\frac{\partial L}{\partial w} \approx \frac{L(w + \varepsilon) - L(w - \varepsilon)}{2 \varepsilon}$$
#
# The two will differ by $10^{-10}$ or so even when all is right, so take anything above $10^{-6}$ as a fault.


# %%
def check(compute_loss, *tensors, nudge=1e-5):
    """The largest gap between backward() and finite differences."""
    backward(compute_loss())
    gaps = []
    for tensor in tensors:
        for place, original in np.ndenumerate(tensor.value):
            tensor.value[place] = original + nudge
            above = compute_loss().value
            tensor.value[place] = original - nudge
            below = compute_loss().value
            tensor.value[place] = original
            gaps.append(abs((above - below) / (2 * nudge) - tensor.grad[place]))
    return np.max(gaps)


# %% [markdown]
# A judge must be able to say no. So we also give it a tanh whose rule forgets to multiply by `grad`.

# %%
forgetful_tanh = op("tanh", np.tanh, lambda grad, y, x: 1 - y**2)
neuron_gap = check(neuron, w, x, b)
forgetful_gap = check(lambda: square(forgetful_tanh(w * x + b) - 1), w, x, b)
print(f"the neuron: gap {neuron_gap:.0e}; with the forgetful tanh: gap {forgetful_gap:.1f}")

# %% [markdown]
# ## Stage 5. From numbers to arrays
#
# Our rules work element by element, so they hold for arrays already, with one catch. Add a bias of shape (3,) to a
# batch of shape (4, 3), and NumPy **broadcasts**: it uses the bias once for each row. The rule of `+` then returns a
# share of shape (4, 3), which does not fit the bias.
#
# We know the cure: the shares of many uses add up. So sum over each axis that NumPy put in front, or stretched from
# size 1. Doing that in `chain_rule` mends every op at once.


# %%
def unbroadcast(share, shape):
    share = share.sum(axis=tuple(range(share.ndim - len(shape))))
    return share.sum(axis=tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def chain_rule(y):  # noqa: F811 (it replaces stage 2's)
    shares = [rule(y.grad, y.value, *(x.value for x in y.inputs)) for rule in y.rules]
    return [unbroadcast(share, x.value.shape) for share, x in zip(shares, y.inputs, strict=True)]


bias = Tensor([0.1, 0.2, 0.3])
backward(Tensor(np.zeros((4, 3))) + bias)  # of an array, backward() differentiates the sum
print("a bias that 4 rows use gets", bias.grad)

# %% [markdown]
# A recurrent network needs four more ops, which mix or move elements.
#
# | Op | Forward | Backward |
# |---|---|---|
# | `a @ b` | $y_{ik} = \sum_j a_{ij} b_{jk}$ | $a_{ij}$ reached each $y_{ik}$ through $b_{jk}$: `grad @ b.T` |
# | `total(x)` | adds all elements | each gets the same `grad` |
# | `concat(a, b)` | joins columns | each part takes its own columns of `grad` |
# | `x[key]` | picks elements | `grad` goes back to where they were, and the rest get 0 |
#
# No rule builds a Jacobian, the table of every output's derivative by every input. For a product of 100 × 100
# matrices that is $10^8$ numbers for each input. A rule gives just the table's product with `grad`, the
# **vector-Jacobian product**, and so costs about as much as the op itself.


# %%
def matrix_product(a, b):
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("the rules of @ are for matrices: give a vector the shape (1, n)")
    return a @ b


def pick(x, key):
    def put_back(grad, y, x):
        share = np.zeros_like(x)
        np.add.at(share, key, grad)
        return share

    return op("slice", lambda x: x[key], put_back)(x)


Tensor.__matmul__ = op("@", matrix_product, lambda grad, y, a, b: grad @ b.T, lambda grad, y, a, b: a.T @ grad)
Tensor.__getitem__ = pick
total = op("Σ", np.sum, lambda grad, y, x: grad * np.ones_like(x))
concat = op(
    "concat",
    lambda a, b: np.concatenate([a, b], axis=1),
    lambda grad, y, a, b: grad[:, : a.shape[1]],
    lambda grad, y, a, b: grad[:, a.shape[1] :],
)

# %% [markdown]
# Each goes before the judge. We put a tanh after it, because a bare sum would hand it a `grad` of all ones, and a rule
# that forgot `grad` could pass.

# %%
random = np.random.default_rng(args.seed)
A, B, row, column = (Tensor(random.normal(size=shape)) for shape in [(4, 3), (3, 2), (3,), (4, 1)])
op_gaps = {
    "broadcasting": check(lambda: total(tanh(sigmoid(A + row) * column - row)), A, row, column),
    "@": check(lambda: total(tanh(A @ B)), A, B),
    "total": check(lambda: tanh(total(A) * 0.1), A),
    "concat": check(lambda: total(tanh(concat(A, column))), A, column),
    "slice": check(lambda: total(tanh(A[:, 1:])), A),
    "rows 0, 2, 0": check(lambda: total(tanh(A[[0, 2, 0]])), A),
}
for name, gap in op_gaps.items():
    print(f"{name:>12}: gap {gap:.0e}")

# %% [markdown]
# ## Stage 6. Through time
#
# The engine is finished, and it has not a word about time. Now write a loop: $h_t = \tanh(w_{xh} x_t + w_{hh} h_{t-1})$
# with $L = \tfrac12 (h_3 - 1)^2$. Every round adds new tensors to the graph, but uses the *same* two weights, so their
# shares add up. That is **backpropagation through time**. Tutorial 3 finds $\partial L / \partial w_{hh} = -0.133798$.

# %%
w_xh, w_hh = Tensor(0.5, "w_xh"), Tensor(0.8, "w_hh")
states = [Tensor(0.0)]
for value in [1.0, 0.0, 1.0]:
    states.append(tanh(w_xh * value + w_hh * states[-1]))
backward(square(states[-1] - 1) * 0.5)
print("∂L/∂h at each step:", *(f"{h.grad:.6f}" for h in states[1:]), f"  ∂L/∂w_hh = {w_hh.grad:.6f}")

# %% [markdown]
# ## Stage 7. An LSTM
#
# An LSTM has two states, $h$ and the cell $c$. One weighted sum of $[x; h]$ is cut into four parts: the input gate
# $i$, the forget gate $f$, the candidate $g$ and the output gate $o$. Tutorial 5 says why. We write only the forward
# pass:
#
# $$c_t = f \odot c_{t-1} + i \odot g, \qquad h_t = o \odot \tanh c_t$$


# %%
def lstm(inputs, W, b):
    """h at each step. `inputs` is an array of shape (time, batch, features)."""
    n = len(b.value) // 4
    zeros = np.zeros((inputs.shape[1], n))
    h, c, states = Tensor(zeros, "h0"), Tensor(zeros, "c0"), []
    for t, x in enumerate(inputs, start=1):
        sums = concat(Tensor(x, f"x{t}"), h) @ W + b
        i, f, g, o = (sums[:, k * n : (k + 1) * n] for k in range(4))
        i, f, g, o = sigmoid(i).named("i"), sigmoid(f).named("f"), tanh(g).named("g"), sigmoid(o).named("o")
        c = (f * c + i * g).named(f"c{t}")
        h = (o * tanh(c)).named(f"h{t}")
        states.append(h)
    return states


# %% [markdown]
# Two judges this time: finite differences, and minigrad's `nn.LSTM` with the same weights. It stores them as PyTorch
# does: transposed, in one matrix for $x$ and one for $h$, and with a second bias, which we set to 0.

# %%
random = np.random.default_rng(args.seed)
inputs = random.normal(size=(6, 2, 3))  # 6 steps, 2 sequences, 3 features
W, b_gates = Tensor(random.normal(size=(3 + 4, 4 * 4)) / 2, "W"), Tensor(random.normal(size=4 * 4) / 2, "b")
lstm_gap = check(lambda: total(square(lstm(inputs, W, b_gates)[-1])), W, b_gates)

mg.manual_seed(args.seed)
layer = mg.nn.LSTM(3, 4, dtype=mg.float64)
weights = {"weight_ih": W.value[:3].T, "weight_hh": W.value[3:].T, "bias_ih": b_gates.value, "bias_hh": np.zeros(16)}
layer.load_state_dict({f"{name}_l0": mg.tensor(value) for name, value in weights.items()})
layer(mg.tensor(inputs))[0][-1].square().sum().backward()
theirs = mg.cat([layer.weight_ih_l0.grad.T, layer.weight_hh_l0.grad.T, layer.bias_ih_l0.grad[None]]).numpy()
minigrad_gap = np.abs(np.vstack([W.grad, b_gates.grad]) - theirs).max()
print(f"{theirs.size} gradients: gap {lstm_gap:.0e} to finite differences, and {minigrad_gap:.0e} to minigrad")

# %% [markdown]
# The gap to minigrad is in a float's last digits. Here is the graph of the first two steps.

# %%
two_steps = lstm(inputs[:2], W, b_gates)
loss = total(square(two_steps[-1])).named("L")
backward(loss)
show(draw(loss, ends=two_steps), "lstm", args)

# %% [markdown]
# Each frame is one round of the loop. The values were computed from the top down, and `backward` starts at the bottom.
# Three things to find:
#
# - **One `W` and one `b`**, with an arrow into each step. Each arrow brings back that step's share.
# - **Two red arrows**, the only links between the steps. From `c2` back to `h1`, the gradient must pass a gate's σ or
#   tanh and then `@ W`, which can shrink it at every step. On its way to `c1` it meets only a `+` and a `×` by $f$.
#   Compare the ∇ of the two. While $f$ is near 1, the gradient of $c$ arrives whole: this is the LSTM's long memory.
# - **Step 1's forget gate has no gradient.** It multiplies `c0`, which is 0, so there was nothing to forget.
#
# ## Stage 8. It learns
#
# Show the LSTM eight random numbers, and then ask for the *first*. Training is three lines: forward, backward, and a
# small step against each gradient. Every batch is new, so there is nothing to learn by heart. A model with no memory
# can do no better than to answer 0, for a mean squared error of 1.

# %%
random = np.random.default_rng(args.seed)
forget_gate_open = np.repeat([0.0, 2.0, 0.0, 0.0], 8)  # the biases of i, f, g and o
parameters = [Tensor(random.normal(size=(1 + 8, 4 * 8)) / 3), Tensor(forget_gate_open), Tensor(np.zeros((8, 1)))]
W_cell, b_cell, W_out = parameters
errors = []
for update in range(1, 301 if args.quick else 1001):
    numbers = random.normal(size=(8, 32, 1))
    error = total(square(lstm(numbers, W_cell, b_cell)[-1] @ W_out - numbers[0])) * (1 / 32)
    backward(error)
    for parameter in parameters:
        parameter.value -= 0.2 * parameter.grad
    errors.append(float(error.value))
    if update in (20, 100, 300, 1000):
        print(f"update {update:>4}: mean squared error of the last 20 batches {np.mean(errors[-20:]):.3f}")

# %% [markdown]
# ## Where each part lives in minigrad
#
# You can now read the real engine. It has the same design, down to the rules' arguments, `grad, y, a, b`.
#
# | Ours | In `minigrad/` | Look for | What it adds |
# |---|---|---|---|
# | `Tensor` | `engine/graph.py` | `Node` | the record is apart from the array, so unneeded values are freed |
# | `Tensor.__add__` | `api/tensor.py` | `Tensor` | PyTorch's operators and methods |
# | `op` | `engine/op.py` | `Op`, `primitive` | rules run on tensors too, for gradients of gradients |
# | `run`, in `op` | `engine/recording.py` | `_record` | `requires_grad` and `no_grad`: data gets no gradient |
# | `tanh`, `concat`, `pick` | `engine/ops/basic.py` | `tanh`, `concat`, `index` | `@` for vectors and batches |
# | `chain_rule`, `unbroadcast` | `engine/graph.py` | `chain_rule`, `unbroadcast` | skips inputs that need no share |
# | `history`, `backward` | `engine/graph.py` | `backpropagate` | youngest first by a queue, with no sorting pass |
# | `x.grad += share` | `engine/support/total.py` | `add_up`, `Patch` | a slice's share needs no array of zeros |
# | `.grad` | `engine/backward.py` | `backward` | hooks; `.grad` adds up over calls, so you must zero it |
# | `check` | `autograd/checks.py` | `gradcheck` | names the op whose rule is wrong |
# | `draw` | `draw/drawing.py` | `draw` | finds the steps and the names by itself |
# | `lstm` | `nn/cells.py` | `LSTMCell` | the same equations, and no backward pass either |
# | its `for` loop | `scan/loop.py` | `iterate` | `scan` can compile the loop, forward and backward |
#
# ## Things to try
#
# 1. In `backward`, change `x.grad += share` to `x.grad = share`, and run all the cells again. The neuron still passes
#    its check, and the LSTM fails. Why? Which step's share is left in `w_hh.grad`?
# 2. Add an op, `relu = op("relu", lambda x: np.maximum(x, 0), ...)`, and write its rule. Test it with
#    `check(lambda: total(tanh(relu(A))), A)`. Then set `A.value[0, 0] = 0`. Why does no slope but ½ pass now?
# 3. In `pick`, change `np.add.at(share, key, grad)` to `share[key] = grad`. Just one of the checks fails. An embedding
#    picks a row for each word: which sentences would get a wrong gradient?
# 4. Do without the waiting: write a recursive `backward` that hands each share on the moment it arrives. It still
#    gets 39. Now count the rules that each version calls after `for _ in range(15): v = v + v`. (30 against 65,534.)
# 5. Write a GRU with these ops: $r$ and $z$ are gates, $g = \tanh([x; r \odot h]\, W_g)$, and the new state is
#    $g + z \odot (h - g)$. Does it pass `check`? How many rules did you have to write?
