"""A step that calls `detach()` or draws random numbers is compiled, and nothing shows that but the speed."""

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

LOGITS = mg.linspace(-1, 1, 4, dtype=mg.float64)


def mixed(keep, old, new):
    return keep * old + (1 - keep) * new


def unused_draw(h, new):
    mg.randn(7)
    return F.dropout(new, 0.3)


def made_early(h, new):
    held, noise, copy = h.detach(), mg.rand_like(h), new.detach()
    return new.sin() * copy + new.cos() * noise + held * h.tanh()


# Each makes the new state from the old one and a candidate.
COMPILED = {
    "straight through": lambda h, new: new + ((new > 0).double() - new).detach(),
    "cut state": lambda h, new: new * (1 - h.detach()),
    "all cut": lambda h, new: new.detach(),
    "cut twice": lambda h, new: new * new.detach().detach().named("held"),
    "data": lambda h, new: new * h.data,
    "rand": lambda h, new: mixed((mg.rand(h.shape, dtype=h.dtype) < 0.3).double(), h, new),
    "rand_like": lambda h, new: mg.where(mg.rand_like(h).named("u") < new.sigmoid(), h, new),
    "randn": lambda h, new: new + mg.randn(4, dtype=h.dtype) * mg.randn_like(h),
    "one number": lambda h, new: new * mg.rand((), dtype=h.dtype),
    "normal": lambda h, new: new + mg.normal(0, 0.1, h.shape, dtype=h.dtype),
    "randint": lambda h, new: mixed(mg.randint(2, h.shape, dtype=h.dtype), h, new),
    "dropout": lambda h, new: F.dropout(new, 0.3) + nn.Dropout(0.5)(h),
    "made early": made_early,
    "unused draw": unused_draw,
    "cut draw": lambda h, new: new * mg.rand_like(h).detach(),
    "bernoulli": lambda h, new: mixed(mg.bernoulli(mg.full_like(h, 0.3)), h, new),
    "computed probabilities": lambda h, new: mixed(mg.bernoulli(LOGITS.sigmoid().expand(h.shape)), h, new),
}


def inner_scan(xs):
    return mg.scan(lambda total, x: (total + x, None), mg.zeros(4).double(), xs)[0]


def cut_in_place(h, new):
    return new * (new * 2).detach_()


def write_through_a_cut(h, new):
    new = new * 1
    new.detach().clamp_(-0.5, 0.5)
    return new


def assign_data(h, new):
    new = new * 1
    new.data = h
    return new


def reseeded(h, new):
    new = F.dropout(new, 0.3)
    mg.manual_seed(5)
    return new


LEFT_TO_THE_LOOP = {
    "read after a draw": lambda h, new: F.dropout(new, 0.3) * new[0, 0].item(),
    "read after a cut": lambda h, new: (new * h.detach() * new.detach()) * new[0, 0].item(),
    "read after two cuts": lambda h, new: made_early(h, new) * new.detach().detach() * new[0, 0].item(),
    "read of a draw": lambda h, new: new * mg.rand(1).item(),
    "changing probabilities": lambda h, new: new * new.sigmoid().bernoulli(),
    "cut probabilities": lambda h, new: new * new.detach().sigmoid().bernoulli(),
    "drawn probabilities": lambda h, new: new * mg.rand_like(h).bernoulli(),
    "state as probabilities": lambda h, new: (new + h.bernoulli()).sigmoid(),
    "loop over a draw": lambda h, new: new * inner_scan(mg.rand_like(h)),
    "loop over a cut": lambda h, new: new * inner_scan(h.detach()),
    "loop from the state, with a read": lambda h, new: mg.scan(lambda s, x: (x[0].item() * s, None), h, new)[0],
    "new generator": lambda h, new: new * mg.rand(4, generator=mg.Generator()),
    "draw with a gradient": lambda h, new: new * mg.rand(4, requires_grad=True),
    "detach_": cut_in_place,
    "write through a cut": write_through_a_cut,
    "assigned data": assign_data,
    "reseeded": reseeded,
}
STEPS = COMPILED | LEFT_TO_THE_LOOP


class Cell(nn.Module):
    def __init__(self, inputs, units, update):
        super().__init__()
        self.linear, self.update = nn.Linear(inputs + units, units), update

    def forward(self, x, h):
        return self.update(h, self.linear(mg.cat([x, h], 1)).tanh()).named("h")


def run(name, backend, reverse=False, poison=False):
    """The loss, the tensors that it depends on, and the report."""
    mg.manual_seed(0)
    cell, xs = Cell(3, 4, STEPS[name]).double(), mg.randn(7, 2, 3, dtype=mg.float64, requires_grad=True)
    start = mg.randn(2, 4, dtype=mg.float64, requires_grad=True)

    def step(h, x):
        h = cell(x, h)
        return h, h * x[:, :1]

    with mg.scan_backend(backend):
        last, ys = mg.scan(step, start.sigmoid().named("start"), xs, reverse=reverse)
    if poison:
        ys = ys * mg.tensor([1, 1, 1, mg.inf, 1, 1, 1])[:, None, None]
    return ys.sin().sum() + last.sum(), [xs, start, *cell.parameters()], mg.last_scan()


def gradients(loss, tensors, **options):
    return list(mg.autograd.grad(loss, tensors, allow_unused=True, **options))


def assert_same(ours, right):
    assert [x is None for x in ours] == [x is None for x in right]
    for a, b in zip(ours, right, strict=True):
        if a is not None:
            np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), 1e-9, 1e-12)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_results_and_the_generator_are_the_loops(name, reverse, backend):
    seen = {}
    for asked in ("loop", backend):
        loss, tensors, report = run(name, asked, reverse)
        seen[asked] = [loss, *gradients(loss, tensors), mg.rand(3)]
    assert_same(seen[backend], seen["loop"])
    assert report.backend == (backend if name in COMPILED else "loop"), report.reason


@pytest.mark.parametrize("name", COMPILED)
def test_second_derivatives_are_the_loops(name):
    seen = {}
    for asked in ("loop", "numpy"):
        loss, tensors, _ = run(name, asked, reverse=True)
        first = gradients(loss, tensors, create_graph=True)
        seen[asked] = [*first, *gradients(first[0].square().sum(), tensors), mg.rand(3)]
    assert_same(seen["numpy"], seen["loop"])


@pytest.mark.parametrize("name", COMPILED)
def test_backward_pass_that_meets_nan_sees_the_same_draws_and_cuts(name):
    seen = {}
    for asked in ("loop", "numpy"):
        with np.errstate(all="ignore"):
            loss, tensors, report = run(name, asked, poison=True)
        seen[asked] = [*gradients(loss, tensors), mg.rand(3)]
    assert "NaN" in report.reason
    assert_same(seen["numpy"], seen["loop"])


@pytest.mark.filterwarnings("error:This picture")
@pytest.mark.parametrize("name", [*COMPILED, *(name for name in STEPS if name.startswith("read after"))])
def test_pictures_are_the_loops(name):
    seen = {}
    for asked in ("loop", "numpy"):
        loss, _, _ = run(name, asked)
        seen[asked] = str(mg.unroll(loss)), mg.draw(loss, detail="op").source, mg.rand(3).tolist()
    assert seen["numpy"] == seen["loop"]


@pytest.mark.parametrize("name", ["straight through", "cut state", "dropout", "rand"])
def test_layer_with_directions_and_lengths_is_as_the_loop(name, backend):
    layer = nn.Recurrent(lambda *sizes: Cell(*sizes, STEPS[name]), 3, 4, 2, bidirectional=True, dropout=0.2).double()
    x, numbers, pictures = mg.randn(5, 2, 3, dtype=mg.float64), {}, {}
    for asked in ("loop", backend):
        mg.manual_seed(1)
        with mg.scan_backend(asked):
            output, last = layer(x, lengths=[3, 5])
        loss = output.sin().sum() + last.sum()
        numbers[asked] = [output, last, *gradients(loss, list(layer.parameters())), mg.rand(3)]
        pictures[asked] = str(mg.unroll(loss)), backend == "numpy" and mg.draw(loss).source
    assert mg.last_scan().backend == backend, mg.last_scan().reason
    assert_same(numbers[backend], numbers["loop"])
    assert pictures[backend] == pictures["loop"]


def test_step_that_changes_a_list_draws_no_more_than_the_loop():
    seen = {}
    for asked in ("loop", "numpy"):
        mg.manual_seed(0)
        draws = []
        with mg.scan_backend(asked):
            mg.scan(lambda h, x, draws=draws: (h, draws.append(mg.rand(2))), mg.zeros(2), mg.zeros(7))
        seen[asked] = [*draws, mg.rand(3)]
    assert_same(seen["numpy"], seen["loop"])


def test_probability_that_leaves_its_range_at_a_later_step_is_refused(backend):
    with mg.scan_backend(backend), pytest.raises(RuntimeError, match="probabilities from 0 to 1"):
        mg.scan(lambda h, p: (h + p.bernoulli(), None), mg.zeros(1), mg.arange(9.0)[:, None] / 4)


def test_draw_is_not_mistaken_for_a_constant_of_its_shape(backend):
    constant = mg.ones(2)
    with mg.scan_backend(backend):
        _, same = mg.scan(lambda h, x: (h, x * constant), mg.zeros(2), mg.ones(7, 2))
        mg.manual_seed(0)
        _, drawn = mg.scan(lambda h, x: (h, x * mg.rand(2)), mg.zeros(2), mg.ones(7, 2))
    mg.manual_seed(0)
    assert (same.tolist(), drawn.tolist()) == ([[1, 1]] * 7, mg.rand(7, 2).tolist())
