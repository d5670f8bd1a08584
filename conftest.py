"""Shared by the tests and the docstrings' examples."""

import pytest

import minigrad as mg


@pytest.fixture(autouse=True)
def _seeded(doctest_namespace):
    mg.manual_seed(0)
    doctest_namespace.update(mg=mg, nn=mg.nn, optim=mg.optim, F=mg.nn.functional)
