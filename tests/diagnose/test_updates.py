"""`not-trained` and `stale-gradient`: each program is run with `diagnose` called at every place in its loop."""

import copy
import functools
import textwrap

import pytest

import minigrad as mg
from minigrad import nn

SETUP = """
class Net(nn.Module):
    def __init__(self, head):
        super().__init__()
        self.rnn = nn.RNN(2, 3)
        self.head = head

    def forward(self, x, h=None):
        last = self.rnn(x, h)[0][-1]
        return self.finish(last).square().mean()

    def finish(self, last):
        return self.head(last)

def descend(parameters):
    for p in parameters:
        p.data -= 0.1 * p.grad

SGD = functools.partial(mg.optim.SGD, lr=0.1)
net = Net(nn.Linear(3, 1))
x = mg.randn(4, 2, 2)
opt = None
"""
ALL = "opt = SGD(net.parameters())"
TWO = "opt = SGD(net.rnn.parameters()); other = SGD(net.head.parameters())"
PASS = "loss = net(x); look(); loss.backward(); look()"
USUAL = f"opt.zero_grad(); {PASS}; opt.step()"
PLAIN = """
W, U, V = (mg.randn(shape).mul(0.3).requires_grad_() for shape in [(3, 3), (2, 3), (3, 1)])
def net(x, h=mg.zeros(2, 3)):
    for x_t in x:
        h = mg.tanh(h @ W + x_t @ U)
    return (h @ V).square().mean()
"""
GAN = """
critic = Net(nn.Linear(3, 1)); generator = nn.RNN(2, 2)
opt = SGD(critic.parameters()); other = SGD(generator.parameters())
net = lambda x: critic(generator(x)[0])
"""

NOT_TRAINED = {
    "left out": ("opt = SGD(net.rnn.parameters())  # here", USUAL),
    "only the head": ("opt = mg.optim.Adam(net.head.parameters())  # here", USUAL),
    "plain list": (f"net = Net([nn.Linear(3, 1)]); net.finish = lambda h: net.head[0](h)\n{ALL}  # here", USUAL),
    "plain tensor": (f"{PLAIN}\nopt = SGD([U, V])  # here", USUAL),
    "plain head": (f"{PLAIN}\nopt = SGD([W, U])  # here", USUAL),
    "left out by hand": ("", f"net.zero_grad(); {PASS}  # here\ndescend(net.rnn.parameters())"),
    "no step": (ALL, f"opt.zero_grad(); {PASS}  # here"),
    "no step, zeroed in place": (ALL, f"opt.zero_grad(set_to_none=False); {PASS}  # here"),
    "zeroed before the step": (ALL, f"{PASS}  # here\nopt.zero_grad(); opt.step()"),
    "second optimizer idle": (TWO, f"other.zero_grad(); {USUAL}  # here"),
    "another model": (f"{ALL}; net = Net(nn.Linear(3, 1))", f"opt.zero_grad(); {PASS}\nopt.step()  # here"),
    "a copy of the model": (f"{ALL}; net = copy.deepcopy(net)", f"opt.zero_grad(); {PASS}\nopt.step()  # here"),
    "layer made in forward": (f"net.finish = lambda h: nn.Linear(3, 1)(h)  # here\n{ALL}", USUAL),
    "layer replaced": (ALL, f"net.head = nn.Linear(3, 1)  # here\n{USUAL}"),
    "parameter made in forward": (f"net.finish = lambda h: h @ nn.Parameter(mg.randn(3))  # here\n{ALL}", USUAL),
}
STALE = {
    "no zeroing": (ALL, f"{PASS}  # here\nopt.step()"),
    "clipped": (ALL, f"{PASS}  # here\nnn.utils.clip_grad_norm_(net.parameters(), 0.01); opt.step()"),
    "one of two optimizers": (TWO, f"{USUAL}; other.step()  # here"),
    "by hand": ("", f"{PASS}  # here\ndescend(net.parameters())"),
    "plain tensors": (PLAIN, f"{PASS}  # here\nwith mg.no_grad():\n    for p in (W, U, V): p -= 0.1 * p.grad"),
    "accumulating": (ALL, f"for _ in range(2): {PASS}  # here\nopt.step()"),
}
RIGHT = {
    "usual": (ALL, USUAL),
    "zeroed last": (ALL, f"{PASS}; opt.step(); look(); opt.zero_grad()"),
    "zeroed after forward": (ALL, "loss = net(x); look(); opt.zero_grad(False); look(); loss.backward(); opt.step()"),
    "two optimizers": (TWO, f"other.zero_grad(); {USUAL}; look(); other.step()"),
    "two rates of updates": (TWO, f"{USUAL}\nif i % 4 == 3: other.step(); other.zero_grad()"),
    "two optimizers of one weight": (f"{ALL}; other = SGD(net.parameters())", f"{USUAL}; other.step()"),
    "accumulation": (ALL, f"{PASS}\nif i % 5 == 4: opt.step(); opt.zero_grad()"),
    "accumulation with clamping": (
        ALL,
        f"net.head.weight.data.clamp_(-0.1, 0.1); {PASS}\nif i % 5 == 4: opt.step(); opt.zero_grad()",
    ),
    "frozen": (f"net.rnn.requires_grad_(False); {ALL}", USUAL),
    "trained, then left out": (f"{ALL}; net(x).backward(); opt.step(); opt = SGD(net.head.parameters())", USUAL),
    "loaded, then left out": (
        "net.rnn.load_state_dict(nn.RNN(2, 3).state_dict()); opt = SGD(net.head.parameters())",
        USUAL,
    ),
    "warm-up": ("opt = SGD(net.parameters(), lr=0)", USUAL),
    "by hand": ("", f"{PASS}; descend(net.parameters()); look()\nfor p in net.parameters(): p.grad.data.zero_()"),
    "by hand, to None": ("", f"{PASS}\nfor p in net.parameters(): p.data = p.data - 0.1 * p.grad; p.grad = None"),
    "partly by hand": (
        "opt = SGD(net.rnn.parameters())",
        f"net.zero_grad(); {USUAL}; look(); descend(net.head.parameters())",
    ),
    "new leaves": (PLAIN, f"{PASS}; W, U, V = [(p - 0.1 * p.grad).detach().requires_grad_() for p in (W, U, V)]"),
    "input and state": (
        f"{ALL}; x.requires_grad_(); h = mg.randn(1, 2, 3, requires_grad=True)",
        "opt.zero_grad(); loss = net(x, h); loss.backward(); opt.step()",
    ),
    "input and state of a plain loop": (
        f"{PLAIN}\nopt = SGD([W, U, V]); x.requires_grad_(); h = mg.randn(2, 3, requires_grad=True)",
        "opt.zero_grad(); loss = net(x, h); loss.backward(); opt.step()",
    ),
    "target that requires grad": (
        f"{ALL}; y = mg.randn(2, 1, requires_grad=True); net.finish = lambda h: net.head(h) - y",
        USUAL,
    ),
    "features that require grad": (
        "net.side = nn.Linear(5, 3); f = mg.randn(2, 5, requires_grad=True)\n"
        f"net.finish = lambda h: net.head(h + net.side(f)); {ALL}",
        USUAL,
    ),
    "zero state as a parameter": (
        ALL,
        "opt.zero_grad(); loss = net(x, nn.Parameter(mg.zeros(1, 2, 3))); loss.backward(); opt.step()",
    ),
    "optimized input": ("opt = SGD([x.requires_grad_()])", USUAL),
    "only gradients": ("", f"net.zero_grad(); {PASS}"),
    "a model for each experiment": ("", f"net = Net(nn.Linear(3, 1)); {ALL}; {USUAL}"),
    "heads in turn": (
        "net.heads = nn.ModuleList(nn.Linear(3, 1) for _ in range(4)); net.finish = lambda h: net.heads[i % 4](h)",
        f"net.zero_grad(); {PASS}; descend(p for p in net.parameters() if p.grad is not None)",
    ),
    "GAN": (GAN, f"{USUAL}; look(); other.zero_grad(); {PASS}; other.step()"),
    "GAN with five critic updates": (
        GAN,
        f"other.zero_grad(); {USUAL}\nif i % 5 == 4: opt.zero_grad(); other.zero_grad(); {PASS}; other.step()",
    ),
    "LBFGS": (
        "opt = mg.optim.LBFGS(net.parameters(), lr=0.1, max_iter=3)",
        f"def closure():\n    global loss\n    opt.zero_grad(); {PASS}\n    return loss\nopt.step(closure)",
    ),
    "copied optimizer": (f"{ALL}; net, opt = copy.deepcopy((net, opt))", USUAL),
    "target network that follows the model": (
        f"{ALL}; model, target = net, copy.deepcopy(net); net = lambda x: (model(x) - target(x) + 1).square()",
        f"{USUAL}\nfor p, q in zip(target.parameters(), model.parameters()): p.data = 0.9 * p.data + 0.1 * q.data",
    ),
}


def run(setup, update, rounds, with_optimizer):
    """The program's lines, and the findings of each call of `diagnose`."""
    source = f"{SETUP}\n{setup}\nfor i in range({rounds}):\n{textwrap.indent(update, '    ')}\n    look()"
    names = {"mg": mg, "nn": nn, "copy": copy, "functools": functools}
    calls = []

    def look():
        findings = mg.diagnose(names["loss"], names["opt"] if with_optimizer else None)
        calls.append([finding for finding in findings if finding.kind in ("not-trained", "stale-gradient")])

    mg.manual_seed(0)
    names["look"] = look
    exec(compile(source, "train.py", "exec"), names)
    return source.splitlines(), calls


@pytest.mark.parametrize("with_optimizer", [False, True])
@pytest.mark.parametrize(
    ("kind", "program"),
    [pytest.param("not-trained", program, id=name) for name, program in NOT_TRAINED.items()]
    + [pytest.param("stale-gradient", program, id=name) for name, program in STALE.items()],
)
def test_mistake_is_found_at_its_line_throughout_the_third_update(kind, program, with_optimizer):
    lines, calls = run(*program, 3, with_optimizer)
    for findings in calls[-3:]:
        (finding,) = findings
        assert (finding.kind, finding.file) == (kind, "train.py")
        assert lines[finding.line - 1].endswith("# here")


@pytest.mark.parametrize("name", RIGHT)
def test_correct_training_gives_nothing(name):
    _, calls = run(*RIGHT[name], 6, with_optimizer=True)
    assert [finding for findings in calls for finding in findings] == []


def test_one_call_after_training_is_enough_and_changes_no_count():
    rnn = nn.RNN(2, 3)
    optimizer = mg.optim.SGD(rnn.parameters(), lr=0.1)
    for _ in range(4):
        loss = rnn(mg.randn(4, 2, 2))[0].square().mean()
        loss.backward()
        optimizer.step()
    (finding,) = mg.diagnose(loss)
    assert "between 4 updates" in finding.measured
    assert mg.diagnose(loss) == [finding]


def test_a_model_in_place_of_the_optimizer_is_refused():
    rnn = nn.RNN(2, 3)
    with pytest.raises(TypeError, match="not RNN"):
        mg.diagnose(rnn(mg.randn(4, 2, 2))[0].sum(), rnn)
