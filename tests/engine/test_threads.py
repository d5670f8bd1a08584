"""Threads may train one model together."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import minigrad as mg
from minigrad import nn


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(interval)


def test_no_gradient_is_lost(pool):
    model, x = nn.Linear(500, 500), mg.ones(1, 500)
    list(pool.map(lambda _: model(x).sum().backward(), range(64)))
    assert all((parameter.grad == 64).all() for parameter in model.parameters())


def test_every_thread_sees_an_update(pool):
    w = mg.zeros(1, requires_grad=True)
    for value in range(1, 200):
        w.data.fill_(value)
        w.grad = None
        list(pool.map(lambda _: (w * w).backward(), range(4)))
        assert w.grad.item() == 4 * 2 * value
