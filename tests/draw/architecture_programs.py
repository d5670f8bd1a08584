"""Architectures that nobody wrote with `draw` in mind, generated from a seed.

Given a `Truth`, a program reports to it. Each layer is then replaced by its equations, so that every step can be seen.
"""

import random

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from tests.unroll.truth import Run, truth_of

SIZE = 4
JOINS = ["state", "bridge", "context", "attention before", "attention after", "attention at once"]


def by_equations(kind, weights, x, old, alive):
    """One step of a layer, as PyTorch documents it. A sequence that has ended keeps its states."""
    w_ih, w_hh, b_ih, b_hh = weights
    from_x = x @ w_ih.T + b_ih
    from_h = old["h"] @ w_hh.T + b_hh
    if kind == "RNN":
        return {"h": mg.where(alive, (from_x + from_h).tanh(), old["h"])}
    if kind == "GRU":
        r, z, _ = (from_x + from_h).sigmoid().chunk(3, 1)
        g = (from_x.chunk(3, 1)[2] + r * from_h.chunk(3, 1)[2]).tanh()
        return {"h": mg.where(alive, (1 - z) * g + z * old["h"], old["h"])}
    i, f, g, o = (from_x + from_h).chunk(4, 1)
    c = mg.where(alive, f.sigmoid() * old["c"] + i.sigmoid() * g.tanh(), old["c"])
    return {"h": mg.where(alive, o.sigmoid() * c.tanh(), old["h"]), "c": c}


class Architecture:
    def __init__(self, seed, truth=None):
        self.rng = random.Random(seed)
        self.truth = truth
        self.batch = self.rng.choice([1, 2, 3])
        self.start = 0  # the column at which the current sequence starts
        self.is_flipped = False  # whether the current sequence is held in reverse order
        self.described = []
        mg.manual_seed(seed)

    def choose(self, what, *options):
        choice = self.rng.choice(options)
        self.described.append(f"{what}: {choice}")
        return choice

    def zeros(self):
        return mg.zeros(self.batch, SIZE)

    def new_run(self, length, is_backward=False):
        name = f"row {len({fact.run for fact in self.truth.of_kind('state')}) + 1}"
        return Run(name, length, self.start, is_backward != self.is_flipped)

    def inputs(self):
        length = self.choose("length", 2, 3, 3, 4, 4, 7)
        kind = self.choose("inputs", "plain", "plain", "tokens", "tokens, dropout", "linear")
        if "tokens" in kind:
            values = mg.randint(5, (length, self.batch))
            xs = nn.Embedding(5, SIZE)(values)
        else:
            xs = values = mg.randn(length, self.batch, SIZE)
        if self.truth:
            run = Run("the inputs", length, self.start)
            xs = mg.stack([self.truth.input(run, t, xs[t], values[t]) for t in range(length)])
        if kind == "linear":
            return nn.Linear(SIZE, SIZE)(xs).tanh()
        return F.dropout(xs, 0.05) if "dropout" in kind else xs

    def reported(self, length, is_backward, state, advance, alive=None):
        """The outputs and the last h of a loop in which `advance(index, state)` gives the next state."""
        run, outputs = self.new_run(length, is_backward), {}
        for index in range(length)[:: -1 if is_backward else 1]:
            t = length - 1 - index if self.is_flipped else index
            state = advance(index, state, {name: self.truth.receive(run, t, name, state[name]) for name in state})
            is_running = alive is None or alive[index].numpy()
            state = {name: self.truth.state(run, t, name, state[name], is_running) for name in state}
            outputs[index] = state["h"]
        return mg.stack([outputs[index] for index in range(length)]), state["h"]

    def first_state(self, kind, h):
        return {"h": h, "c": self.zeros()} if kind == "LSTM" else {"h": h}

    def whole_layer(self, kind, xs, h):
        layers = self.choose("layers", 1, 1, 2)
        directions = self.choose("directions", 1, 1, 2)
        lengths = self.choose("lengths", None, None, [len(xs), 1, 1][: self.batch])
        batch_first = self.choose("batch first", False, True)
        layer = getattr(nn, kind)(xs.shape[-1], SIZE, layers, bidirectional=directions == 2, batch_first=batch_first)
        if self.truth:
            outputs, h = self.layer_by_equations(kind, layer, xs, h, lengths or [len(xs)] * self.batch)
        else:
            h = h.repeat(layers * directions, 1, 1)
            state = (h, mg.zeros(*h.shape)) if kind == "LSTM" else h
            outputs, state = layer(xs.transpose(0, 1) if batch_first else xs, state, lengths=lengths)
            outputs = outputs.transpose(0, 1) if batch_first else outputs
            h = state[0][-1] if kind == "LSTM" else state[-1]
        return nn.Linear(2 * SIZE, SIZE)(outputs) if directions == 2 else outputs, h

    def layer_by_equations(self, kind, layer, xs, h, lengths):
        alive = mg.arange(len(xs)).view(-1, 1, 1) < mg.tensor(lengths).view(-1, 1)
        for number in range(layer.num_layers):
            sides = []
            for suffix in ["", "_reverse"][: 1 + layer.bidirectional]:
                names = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
                weights = [getattr(layer, f"{name}_l{number}{suffix}") for name in names]

                def advance(index, _, old, weights=weights, xs=xs):
                    return by_equations(kind, weights, xs[index], old, alive[index])

                outputs, last = self.reported(len(xs), bool(suffix), self.first_state(kind, h), advance, alive)
                sides.append(outputs * alive)
            xs = mg.cat(sides, -1)
        return xs, last

    def stepwise(self, kind, spelling, xs, h, attend):
        width = xs.shape[-1] + (SIZE if attend else 0)
        layer = getattr(nn, kind)(width, SIZE)
        cell = getattr(nn, kind + "Cell")(width, SIZE)
        sums = nn.Linear(width + SIZE, SIZE)
        is_backward = spelling == "backward cell"

        def fed(t, h):
            return mg.cat([xs[t], attend(h)], 1) if attend else xs[t]

        def advance(t, state, old):
            x = fed(t, state["h"])
            if spelling == "by hand":
                return {"h": sums(mg.cat([x, old["h"]], 1)).tanh()}
            weights = list((layer if spelling == "one step at a time" else cell).parameters())
            return by_equations(kind, weights, x, old, mg.tensor(True))

        if self.truth:
            return self.reported(len(xs), is_backward, self.first_state(kind, h), advance)

        c, outputs = self.zeros(), {}
        for t in range(len(xs))[:: -1 if is_backward else 1]:
            x = fed(t, h)
            if spelling == "by hand":
                h = sums(mg.cat([x, h], 1)).tanh()
            elif spelling == "one step at a time" and kind == "LSTM":
                _, (h, c) = layer(x[None], (h[None], c[None]))
                h, c = h[0], c[0]
            elif spelling == "one step at a time":
                h = layer(x[None], h[None])[1][0]
            elif kind == "LSTM":
                h, c = cell(x, (h, c))
            else:
                h = cell(x, h)
            outputs[t] = h
        return mg.stack([outputs[t] for t in range(len(xs))]), h

    def recurrence(self, xs, h, attend=None):
        """The outputs, and the last h."""
        spelling = self.choose("row", "layer", "layer", "one step at a time", "cell", "backward cell", "by hand")
        kind = "RNN" if spelling == "by hand" else self.choose("kind", "RNN", "GRU", "LSTM")
        if spelling == "layer" and not attend:
            return self.whole_layer(kind, xs, h)
        return self.stepwise(kind, spelling, xs, h, attend)

    def stacked(self, below):
        self.is_flipped = self.choose("stacked, flipped", False, False, True)
        outputs, h = self.recurrence(below.flip(0) if self.is_flipped else below, self.zeros())
        outputs = outputs.flip(0) if self.is_flipped else outputs
        self.is_flipped = False
        return outputs + below if self.choose("residual", False, True) else outputs, h

    def attention(self, memory):
        query, key, score = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, SIZE), nn.Linear(SIZE, 1)
        keys = key(memory)
        energies = {
            "dot": lambda h: (memory * h).sum(-1, keepdim=True),
            "keys before": lambda h: score((query(h) + keys).tanh()),
            "keys each time": lambda h: score((query(h) + key(memory)).tanh()),
        }
        energy = energies[self.choose("energy", *energies)]
        sums = {
            "product": lambda h: (energy(h).softmax(0) * memory).sum(0),
            "bmm": lambda h: mg.bmm(energy(h).softmax(0).permute(1, 2, 0), memory.transpose(0, 1))[:, 0],
            "mean": lambda h: memory.mean(0),
        }
        return sums[self.choose("weighted sum", *sums)]

    def decoded(self, memory, h):
        self.start = len(memory)
        join = self.choose("decoder", *JOINS)
        xs = self.inputs()
        attend = self.attention(memory) if join in ("attention before", "attention after") else None
        if join == "context":
            contexts = {"h": h, "last": memory[-1], "mean": memory.mean(0)}
            context = contexts[self.choose("context", *contexts)]
            xs = mg.cat([xs, context.repeat(len(xs), 1, 1)], -1)
        if join == "bridge":
            h = nn.Linear(SIZE, SIZE)(h).tanh()
        if join in ("context", "attention before") and self.choose("starts from zeros", False, True):
            h = self.zeros()

        outputs, h = self.recurrence(xs, h, attend if join == "attention before" else None)
        if join == "attention after":
            outputs = mg.stack([output + attend(output) for output in outputs])
        if join == "attention at once":
            weights = mg.bmm(outputs.transpose(0, 1), memory.permute(1, 2, 0)).softmax(-1)
            outputs = outputs + mg.bmm(weights, memory.transpose(0, 1)).transpose(0, 1)
        return outputs, h

    def terms(self, head, outputs):
        terms = [F.cross_entropy(head(y), mg.randint(3, (self.batch,))) for y in outputs]
        for t, term in enumerate(terms if self.truth else []):
            self.truth.result(Run("the loss", len(outputs), self.start), t, "term", term)
        return terms

    def loss(self):
        first = self.zeros().requires_grad_(self.choose("trained start", False, False, False, True))
        outputs, h = self.recurrence(self.inputs(), first)
        if self.rng.random() < 0.3:
            outputs, h = self.stacked(outputs)
        if self.rng.random() < 0.5:
            outputs, h = self.decoded(outputs, h)
        head, length = nn.Linear(SIZE, 3), len(outputs)
        losses = {
            "all at once": lambda: F.cross_entropy(head(outputs).view(-1, 3), mg.randint(3, (length * self.batch,))),
            "step by step": lambda: sum(self.terms(head, outputs)),
            "by sample": lambda: sum(
                F.cross_entropy(y, mg.randint(3, (length,))) for y in head(outputs).transpose(0, 1)
            ),
            "differences": lambda: F.mse_loss(outputs[1:], outputs[:-1]),
            "mean, penalty": lambda: head(outputs.mean(0)).square().mean() + 0.1 * head.weight.square().sum(),
            "attention": lambda: head(self.attention(outputs)(h)).square().sum(),
            "last output": lambda: head(outputs[-1]).square().sum(),
            "last state": lambda: head(h).square().sum(),
        }
        return losses[self.choose("loss", *losses)]()


def architecture(seed, truth=None, described=None):
    """The loss. It is computed in float64, so that a layer and its equations agree closely."""
    program, dtype = Architecture(seed, truth), mg.get_default_dtype()
    mg.set_default_dtype(mg.float64)
    try:
        return program.loss()
    finally:
        mg.set_default_dtype(dtype)
        if described is not None:
            described += program.described


def truth_of_architecture(seed):
    return truth_of(lambda truth: architecture(seed, truth))
