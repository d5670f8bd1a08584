"""A step is a round of the user's loop, whatever Python's syntax for it. Each program lists its true states."""

import functools
import itertools

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.timeline.model import Timeline

pytestmark = pytest.mark.filterwarnings("error")
STEPS = 5
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def weight(*shape):
    return (mg.randn(*shape) / 2).requires_grad_()


@program
def while_with_continue(step, xs, h):
    t = -1
    while t < STEPS - 1:
        t += 1
        if t % 2:
            h = step(h, xs[t])
            continue
        h = step(h, xs[t])
    return h


@program
def endless_loop_with_break(step, xs, h):
    t = 0
    while True:
        h = step(h, xs[t])
        t += 1
        if t == STEPS:
            break
    return h


@program
def try_and_with(step, xs, h):
    for x in xs:
        try:
            with mg.enable_grad():
                h = step(h, x)
        except ZeroDivisionError:
            continue
    return h


@program
def reduce(step, xs, h):
    return functools.reduce(step, xs, h)


@program
def accumulate(step, xs, h):
    return list(itertools.accumulate(xs, step, initial=h))[-1]


@program
def generator(step, xs, h):
    def states(h):
        for x in xs:
            h = step(h, x)
            yield h

    return sum(state.sum() for state in states(h))


@program
def recursion(step, xs, h):
    def state(t):
        return step(state(t - 1) if t else h, xs[t])

    return state(STEPS - 1)


@program
def in_a_training_loop(step, xs, h):
    for _ in range(1):
        for x in xs:
            h = step(h, x)
    return h


@program
def in_chunks(step, xs, h):
    for chunk in xs.split(2):
        for x in chunk:
            h = step(h, x)
    return h


@program
def first_step_before_the_loop(step, xs, h):
    h = step(h, xs[0])
    for x in xs[1:]:
        h = step(h, x)
    return h


@program
def a_sum_and_an_inner_loop_in_each_round(step, xs, h):
    total = 0
    for x in xs:
        h = step(h, x)
        total = total + sum([h[0], h[1], h[2]])
        for i in range(3):
            total = total + h[i] * h[i]
    return total


def stepper():
    u, w, states = weight(3, 3), weight(3, 3), []

    def step(h, x):
        new = mg.tanh(x @ u + h @ w)
        states.append(new.tolist())
        return new

    return step, states


def states_of(timeline, row):
    return [[timeline.values[node].tolist() for node in step.states.values()] for step in row.as_run()]


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_round_is_a_step(program):
    for _ in range(12):  # until Python has optimized the code, which moves the offsets
        step, states = stepper()
        root = program(step, mg.randn(STEPS, 3), mg.zeros(3)).sum()
    timeline = Timeline(root)
    (row,) = timeline.rows
    assert states_of(timeline, row) == [[state] for state in states]
    assert [step.t for step in row.steps] == list(range(STEPS))
    assert all(step.incoming for step in row.steps)


@pytest.mark.parametrize("time_is_outside", [True, False])
def test_of_two_nested_loops_time_is_the_one_that_is_not_over_layers(time_is_outside):
    (steps, states), xs = zip(stepper(), stepper(), stepper(), strict=True), list(mg.randn(STEPS, 3))
    hs = [mg.zeros(3) for _ in steps]
    if time_is_outside:
        for t in range(STEPS):
            for layer in range(3):
                xs[t] = hs[layer] = steps[layer](hs[layer], xs[t])
    else:
        for layer in range(3):
            for t in range(STEPS):
                xs[t] = hs[layer] = steps[layer](hs[layer], xs[t])
    timeline = Timeline(xs[-1].sum())
    assert [states_of(timeline, row) for row in timeline.rows] == [[[h] for h in layer] for layer in states]
    assert [row.start for row in timeline.rows] == [0, 0, 0]


def test_sequences_that_one_loop_runs_in_turn_are_samples_and_two_passes_are_not():
    step, _ = stepper()
    batch, lasts = mg.randn(2, STEPS, 3), []
    for xs in batch:
        h = mg.zeros(3)
        for x in xs:
            h = step(h, x)
        lasts.append(h)
    assert [(row.is_sample, row.sample) for row in Timeline(mg.stack(lasts).sum()).rows] == [(True, 0), (True, 1)]

    gru = nn.GRU(3, 3)
    passes = gru(batch[0])[0].sum() + gru(batch[1])[0].sum()
    assert [row.is_sample for row in Timeline(passes).rows] == [False, False]


def test_a_token_that_comes_twice_is_still_two_steps():
    step, _ = stepper()
    table, h = list(mg.eye(3)), mg.zeros(3)
    for _ in range(1):
        for token in [0, 1, 1, 2, 2, 0]:
            h = step(h, table[token])
    (row,) = Timeline(h.sum()).rows
    assert (len(row.steps), row.reverse) == (6, False)


def test_each_input_has_its_role():
    w, v, bias = weight(3, 3), weight(3, 3), weight(3)
    start, xs, wanted, keep = mg.randn(3), mg.randn(4, 3), mg.randn(4, 3), mg.tensor([1.0, 0, 1])
    h, loss, noises = start, 0, []
    for x, y in zip(xs, wanted, strict=True):
        noises.append(mg.randn(3))
        h = keep * mg.tanh(x @ v + h @ w + bias + noises[-1])
        loss = loss + (h - y).square().sum()
    timeline = Timeline(loss)
    roles = {str(timeline.values[node].tolist()): role for node, role in timeline.roles.items()}
    expected = {"weight": [w, v, bias], "initial": [start], "input": xs, "target": wanted, "mask": [keep]}
    for role, tensors in (expected | {"noise": noises}).items():
        assert {roles[str(tensor.tolist())] for tensor in tensors} == {role}


@pytest.mark.parametrize("as_numbers", [False, True])
def test_an_input_that_is_read_in_two_forms_has_its_whole_gradient(as_numbers):
    def loss_of(xs):
        h = mg.zeros(2, 2)
        for x in xs:
            h = mg.tanh(u * x + w * h) * mg.sigmoid(v * (x if isinstance(x, float) else x.T))
        return h.sum()

    u, v, w = weight(2, 2), weight(2, 2), weight(2, 2)
    xs = mg.randn(3) if as_numbers else mg.randn(3, 2, 2)
    trained = xs.clone().requires_grad_()
    loss_of(trained).backward()
    found = mg.unroll(loss_of(xs.tolist() if as_numbers else xs)).grads("x")
    assert found.ravel() == pytest.approx(trained.grad.numpy().ravel(), abs=1e-6)


def test_one_slice_that_is_taken_twice_is_one_input():
    xs = mg.randn(4, 1, 3)
    loss = nn.GRU(3, 4)(xs)[0].sum() + nn.GRUCell(3, 4)(xs[-1], mg.zeros(1, 4)).sum()
    assert not mg.draw(loss)._picture.fallback
