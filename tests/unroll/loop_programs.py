"""Loops as students write them, generated from a seed.

A line that starts with `#: ` is a comment in the program that is drawn. It runs when the program reports its truth.
"""

import linecache
import random
import re
import textwrap
from dataclasses import dataclass

import minigrad as mg
from minigrad import nn
from tests.unroll.truth import Run, truth_of

PRELUDE = """
def squash(a):
    return a.tanh()

def soften(a):
    return (a / 2).sigmoid()

def times(v, weight):
    return v @ weight

def error(y, target):
    return ((y - target) ** 2).sum()
"""

# SUM stands for the sum of the input's and the state's products, and ACT for the activation.
CELLS = {
    "plain": ("h", "h = ACT(SUM)"),
    "leaky": ("h", "h = 0.7 * h + 0.3 * ACT(SUM)"),
    "residual": ("h", "a = SUM\nh = h + ACT(a)"),
    "gated": ("h", "z = (x @ U2 + h @ W2).sigmoid()\nh = z * h + (1 - z) * ACT(SUM)"),
    "two layers deep": ("h", "h = ACT(mg.tanh(SUM) @ W2 + 0.1)"),
    "no recurrent weight": ("h", "z = (x @ U2).sigmoid()\nh = (1 - z) * h + z * ACT(x @ U)"),
    "alternating weights": ("h", "if t % 2:\n    a = h @ W\nelse:\n    a = h @ W2\nh = ACT(x @ U + a)"),
    "inner updates": ("h", "for _ in range(3):\n    h = h + 0.2 * (ACT(SUM) - h)"),
    "midpoint rule": ("h", "k = ACT(SUM)\nh = h + 0.5 * ACT(x @ U + (h + 0.25 * k) @ W)"),
    "noisy": ("h", "h = ACT(SUM + 0.1 * mg.randn_like(h))"),
    "named noise": ("h", "noise = mg.randn(2, 3).double()\nh = ACT(SUM) + 0.1 * noise"),
    "masked by floats": ("h", "m = alive[t].double()\nh = m * ACT(SUM) + (1 - m) * h"),
    "masked by where": ("h", "h = mg.where(alive[t], ACT(SUM), h)"),
    "memory": ("h, c", "c = (h @ W2).sigmoid() * c + ACT(SUM)\nh = (x @ U2).sigmoid() * c.tanh()"),
    "coupled": ("h, c", "h, c = ACT(SUM + c @ W2), 0.5 * c + h @ W3"),
    "three states": ("h, c, n", "a = SUM\nc = 0.5 * c + ACT(a)\nn = 0.9 * n + a.sigmoid()\nh = c / (1 + n)"),
    "built-in": ("h", "h = gru(x, h)"),
    "built-in pair": ("h, c", "h, c = lstm(x, (h, c))"),
}
SUMS = [
    "x @ U + h @ W + b", "h @ W + b + x @ U", "times(x, U) + times(h, W)", "read(x) + recur(h)", "recur(h) + read(x)",
    "mg.cat([x, h], 1) @ J + b", "mg.cat([h, x], 1) @ mg.cat([W, U])", "(W @ h.T + U @ x.T).T", "x @ U.T + h @ W.T",
]  # fmt: skip
ACTIVATIONS = [
    "mg.tanh",
    "mg.tanh",
    "squash",
    "nn_tanh",
    "(mg.tanh if coin[t] else mg.sigmoid)",
    "(squash if coin[t] else soften)",
]
RESETS = [
    *[""] * 6,
    "h = h * keep[t]",
    "if t == 2: h = h * 0",
    "if t == 2: h = h.detach()",
    "if t == 2: STATES = fresh()",
]
FEEDS = {
    "index": "x = xs[t]",
    "batch first": "x = batch[:, t]",
    "list": "x = rows[t]",
    "flipped": "x = flipped[T - 1 - t]",
    "iterated": "",
    "tokens": "x = embed(tokens[t])",
    "numbers": "x = numbers[t]",
    "sometimes the output": "x = xs[t] if coin[t] or t == FIRST else y",
    "the best word": "word = tokens[t] if t == FIRST else y.argmax(1)\nx = embed(word)",
}
HEADS = ["y = TOP @ V", "y = head(TOP)", "y = times(TOP, V)"]
TERMS = ["error(y, wanted[t])", "(y * y).sum()", "y.square().mean()", "F.cross_entropy(y, classes[t])"]
TOTALS = ["loss = loss + TERM", "loss += TERM", "parts.append(TERM)"]
LOOPS = [*["for"] * 6, "while", "while", "comprehension", "marked", "written out", "cells", "one cell again"]
AROUND = [*[""] * 4, "function", "function", "epochs", "chunks", "samples"]


def indented(text):
    return textwrap.indent(text, "    ")


def joined(*parts):
    return "\n".join(part for part in parts if part)


@dataclass
class Choices:
    """All that differs between two programs. To reduce a failing one, change a field."""

    seed: int
    steps: int
    cell: str
    sum: str
    activation: str
    form: str  # where the cell's lines stand
    feed: str
    reset: str
    head: str
    term: str
    total: str
    loss: str  # when it is computed
    above: str  # a second layer
    loop: str
    around: str
    lag: int
    reverse: bool
    is_packed: bool  # the states are carried in one tensor
    start: str

    @property
    def states(self):
        return CELLS[self.cell][0]


def choices_of(seed):
    rng = random.Random(seed)
    choices = Choices(
        seed=seed,
        steps=rng.choice([4, 4, 5, 6]),
        cell=rng.choice(list(CELLS)),
        sum=rng.choice(SUMS),
        activation=rng.choice(ACTIVATIONS),
        form=rng.choice(["inline", "inline", "inline", "function", "module", "branches"]),
        feed=rng.choice(["index", "iterated", *FEEDS]),
        reset=rng.choice(RESETS),
        head=rng.choice(HEADS),
        term=rng.choice(TERMS),
        total=rng.choice(TOTALS),
        loss=rng.choice(["after", "after", "before", "at the end", "at the end", "on the stack"]),
        above=rng.choice([*[""] * 6, "by hand", "inner loop"]),
        loop=rng.choice(LOOPS),
        around=rng.choice(AROUND),
        lag=rng.choice([*[1] * 5, 2]),
        reverse=rng.random() < 0.25,
        is_packed=rng.random() < 0.35,
        start=rng.choice(["zeros", "zeros", "random", "trained"]),
    )
    settle(choices)
    return choices


def settle(choices):
    """Undo the choices that do not go together."""
    has_loop = choices.loop in ("for", "while", "comprehension", "marked")
    is_fed_back = "FIRST" in FEEDS[choices.feed]
    if choices.above == "inner loop":
        choices.cell = "plain"
        choices.form = "inline"
        choices.reset = ""
    if choices.feed == "numbers" and not has_loop:
        choices.feed = "index"  # outside a loop, a number is a constant
    if choices.feed == "numbers":
        choices.sum = "x @ U + h @ W"
        choices.above = choices.above.replace("inner loop", "")
        choices.cell = "plain" if "built-in" in choices.cell else choices.cell
    if choices.feed == "iterated" and choices.loop not in ("for", "marked"):
        choices.feed = "index"
    if choices.feed == "numbers" or is_fed_back:
        choices.reverse = False  # nothing tells which end is the start
    if choices.feed == "flipped":
        choices.reverse = True
    if choices.states != "h" or choices.above or choices.reset or not has_loop:
        choices.lag = 1
    if choices.states == "h" or choices.above or choices.reset:
        choices.is_packed = False
    if not has_loop:
        choices.around = ""
    if is_fed_back or choices.reset or choices.lag > 1:
        choices.loss = "on the stack" if choices.loss == "on the stack" else "after"  # or else some steps go unused


def cell_lines(choices):
    """What to define before the loop, and the lines that update the states."""
    states, lines = CELLS[choices.cell]
    lines = lines.replace("SUM", choices.sum).replace("ACT", choices.activation)
    if choices.feed == "numbers":
        lines = re.sub(r"x @ (U2?)", r"x * \1[0]" if choices.seed % 2 else r"\1[0] * x", lines)
    body = indented(f"{lines}\nreturn {states}")
    call = f"{states} = cell(x, t, {states})"
    if choices.form == "function":
        return f"def cell(x, t, {states}):\n{body}", call
    if choices.form == "module":
        method = indented(f"def forward(self, x, t, {states}):\n{body}")
        return f"class Cell(nn.Module):\n{method}\ncell = Cell()", call
    if choices.form == "branches":
        return "", f"if coin[t]:\n{indented(lines)}\nelse:\n{indented(lines)}"
    return "", lines


def reported(verb, states, run="run"):
    return "\n".join(f"#: {name} = truth.{verb}({run}, t, '{name}', {name})" for name in states.split(", "))


def feed_lines(choices):
    report = {
        "tokens": "#: x = truth.input(run, t, x, tokens[t])",
        "numbers": "#: x = truth.input(run, t, mg.tensor(x, dtype=mg.float64))",
        "sometimes the output": "#: if coin[t] or t == FIRST: x = truth.input(run, t, x)",
        "the best word": "#: x = truth.input(run, t, x, word)\n#: if t != FIRST: truth.fed_back(t)",
    }
    return joined(FEEDS[choices.feed], report.get(choices.feed, "#: x = truth.input(run, t, x)")).replace("FIRST", "0")


def update_lines(choices):
    states = choices.states
    if choices.above == "inner loop":
        layer = joined(
            "#: hs[i] = truth.receive(runs[i], t, 'h', hs[i])",
            "hs[i] = layers[i](below, hs[i])" if choices.seed % 2 else "hs[i] = mg.tanh(below @ Us[i] + hs[i] @ Ws[i])",
            "#: hs[i] = truth.state(runs[i], t, 'h', hs[i])",
            "below = hs[i]",
        )
        return f"below = x\nfor i in range(2):\n{indented(layer)}"

    reset = choices.reset.replace("STATES", states)
    receive = (
        joined(reset, reported("receive", states)) if "fresh" in reset else joined(reported("receive", states), reset)
    )
    lines = joined(receive, cell_lines(choices)[1], reported("state", states))
    if choices.lag > 1:
        lines = f"h = hs[-{choices.lag}]\n{lines}\nhs.append(h)"
    if choices.is_packed:
        lines = f"{states} = state.chunk({len(states.split())}, 1)\n{lines}\nstate = mg.cat([{states}], 1)"
    if choices.above:
        lines = joined(lines, reported("receive", "g", "runs[1]"), "g = mg.tanh(h @ U3 + g @ W4)")
        lines = joined(lines, reported("state", "g", "runs[1]"))
    return lines


def top(choices):
    return {"by hand": "g", "inner loop": "hs[1]"}.get(choices.above, "h")


def round_lines(choices):
    head = joined(choices.head.replace("TOP", top(choices)), "#: truth.result(run, t, 'y', y)")
    term = joined(f"#: truth.result(run, t, 'term', {choices.term})", choices.total.replace("TERM", choices.term))
    before = joined(head, term) if choices.loss == "before" else ""
    after = {"after": joined(head, term), "on the stack": joined(head, "ys.append(y)")}.get(choices.loss, "")
    weights = "#: globals().update(U=truth.use(t, 'U', weights['U']), W=truth.use(t, 'W', weights['W']))"
    lines = joined(weights, feed_lines(choices), before, update_lines(choices), after)
    if choices.loop == "marked":
        return f"with mg.step(t):\n{indented(lines)}"
    return lines


def starting_lines(choices):
    return joined(
        f"{choices.states} = fresh()",
        f"state = mg.cat([{choices.states}], 1)" if choices.is_packed else "",
        "hs = [h, fresh()]" if choices.lag > 1 or choices.above == "inner loop" else "",
        "g = mg.zeros(2, 3).double()",
    )


def ending_lines(choices):
    if choices.loss == "on the stack":
        return "loss = mg.stack(ys).square().mean()"
    last = f"{top(choices)}.square().sum()"
    if choices.loss == "at the end":
        return f"loss = {last}"
    total = "sum(parts)" if "parts" in choices.total else "loss"
    return f"loss = {total} + {last}" if choices.loss == "before" else f"loss = {total}"


def loop_lines(choices):
    body = round_lines(choices)
    order = "reversed(range(T))" if choices.reverse else "range(T)"
    if choices.feed == "iterated":
        header = f"for t, x in zip({order}, xs.flip(0)):" if choices.reverse else "for t, x in enumerate(xs):"
        return f"{header}\n{indented(body)}"
    if choices.loop == "while":
        first, advance = ("T - 1", "t -= 1") if choices.reverse else ("0", "t += 1")
        return f"t = {first}\nwhile 0 <= t < T:\n{indented(joined(body, advance))}"
    if choices.loop == "comprehension":
        shared = "nonlocal" if choices.around == "function" else "global"
        carried = "state" if choices.is_packed else choices.states
        names = dict.fromkeys([*carried.split(", "), "h", "g", "y", "loss"])
        return (
            f"def advance(t):\n{indented(joined(f'{shared} ' + ', '.join(names), body))}\n[advance(t) for t in {order}]"
        )
    return f"for t in {order}:\n{indented(body)}"


def cells_of(choices):
    """The program, as the cells of a notebook. Most programs are one cell."""
    definitions = joined(PRELUDE, cell_lines(choices)[0])
    start, ending = starting_lines(choices), ending_lines(choices)
    empty = "y, loss, parts, ys = None, 0, [], []"
    order = range(choices.steps)[:: -1 if choices.reverse else 1]
    if choices.loop == "one cell again":
        opening = joined(definitions, start, empty, f"order = iter({list(order)})")
        return [opening, *[f"t = next(order)\n{round_lines(choices)}"] * choices.steps, ending]
    if choices.loop in ("written out", "cells"):
        cells = [joined(definitions, start, empty), *(f"t = {t}\n{round_lines(choices)}" for t in order), ending]
        return cells if choices.loop == "cells" else [joined(*cells)]

    forward = joined(empty, loop_lines(choices), ending)
    load = "xs, batch, rows, flipped, tokens, numbers = data[number]"
    learn = "if number == 0:\n    loss.backward()\n    optimizer.step()\n    optimizer.zero_grad()"
    each = (
        f"for number in range(2):\n    {load}\n    #: truth.is_listening = number == {int(choices.around != 'samples')}"
    )
    if choices.around == "function":
        return [joined(definitions, "def main():", indented(joined(start, forward, "return loss")), "loss = main()")]
    if choices.around == "epochs":
        return [joined(definitions, each, indented(joined(start, forward, learn)))]
    if choices.around == "chunks":
        carried = ["state"] if choices.is_packed else [*choices.states.split(", "), "g"]
        detach = [f"{name} = {name}.detach()" for name in dict.fromkeys(carried)]
        detach += ["hs = [h.detach() for h in hs[-2:]]"] if "hs =" in start else []
        return [joined(definitions, start, each, indented(joined(forward, learn, *detach)))]
    if choices.around == "samples":
        return [
            joined(definitions, "total = 0", each, indented(joined(start, forward, "total += loss")), "loss = total")
        ]
    return [joined(definitions, start, forward)]


def source(choices):
    """For people to read."""
    lines = joined(*cells_of(choices)).removeprefix(PRELUDE).splitlines()
    return joined(*(line for line in lines if "#: " not in line))


def sequence(steps):
    """One sequence, in each of the forms that a loop may read."""
    xs = mg.randn(steps, 2, 3).double()
    numbers = [round(number, 3) for number in mg.randn(steps).tolist()]
    return xs, xs.transpose(0, 1).contiguous(), list(xs), xs.flip(0), mg.randint(9, (steps, 2)), numbers


def variables(choices):
    rng, steps = random.Random(choices.seed), choices.steps
    mg.manual_seed(choices.seed)
    shapes = {"b": (3,), "J": (6, 3)} | dict.fromkeys(["U", "W", "V", "U2", "W2", "U3", "W3", "W4"], (3, 3))
    weights = {name: (mg.randn(shape) / 2).double().requires_grad_() for name, shape in shapes.items()}
    layers = {name: nn.Linear(3, 3) for name in ("read", "recur", "head")}
    layers |= {"gru": nn.GRUCell(3, 3), "lstm": nn.LSTMCell(3, 3), "embed": nn.Embedding(9, 3), "nn_tanh": nn.Tanh()}
    layers["layers"] = nn.ModuleList([nn.GRUCell(3, 3), nn.RNNCell(3, 3)])
    parameters = [parameter for layer in layers.values() for parameter in layer.double().parameters()]

    def fresh():
        make = mg.zeros if choices.start == "zeros" else mg.rand
        parts = [make(2, 3).double().requires_grad_(choices.start == "trained") for _ in choices.states.split()]
        return parts[0] if len(parts) == 1 else parts

    data = [sequence(steps), sequence(steps)]
    names = weights | layers | dict(zip(["xs", "batch", "rows", "flipped", "tokens", "numbers"], data[0], strict=True))
    names |= {"mg": mg, "nn": nn, "F": nn.functional, "T": steps, "data": data, "fresh": fresh}
    names["Us"] = [weights["U2"], weights["U3"]]
    names["Ws"] = [weights["W2"], weights["W3"]]
    names["optimizer"] = mg.optim.SGD([*weights.values(), *parameters], lr=0.01)
    names["coin"] = [rng.random() < 0.5 for _ in range(steps)]
    names["keep"] = mg.rand(steps, 2, 1).double()
    names["alive"] = mg.arange(steps).view(-1, 1, 1) < mg.tensor([[steps], [2]])
    names["wanted"] = mg.randn(steps, 2, 3).double()
    names["classes"] = mg.randint(3, (steps, 2))
    return names, weights


def run_program(choices, truth=None):
    """The program's variables after it has run."""
    names, weights = variables(choices)
    if truth:
        runs = [Run(f"layer {i + 1}", choices.steps, reverse=choices.reverse, lag=choices.lag) for i in range(2)]
        names |= {"truth": truth, "runs": runs, "run": runs[0], "weights": weights}
    for number, text in enumerate(cells_of(choices)):
        text = (text.replace("#: ", "") if truth else text) + "\n"
        filename = f"<program {choices.seed}, cell {number}{', reporting' if truth else ''}>"
        linecache.cache[filename] = len(text), None, text.splitlines(True), filename
        exec(compile(text, filename, "exec"), names)
    return names


def truth_of_program(choices):
    return truth_of(lambda truth: run_program(choices, truth)["loss"])
