"""A program that changes a library is noticed."""

import importlib
import sys

import numpy as np
import pytest

import minigrad as mg
from tests.playground import native


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(np, "tanh", np.cos),
        lambda patch: patch.setattr(mg.Tensor, "__mul__", mg.Tensor.__add__),
        lambda patch: patch.delattr(mg, "tanh"),
        lambda patch: patch.setitem(sys.modules, "random", np.random),
        lambda patch: patch.setitem(sys.modules, "js", sys),
    ],
    ids=["a function", "a method", "a deletion", "a module", "JavaScript"],
)
def test_a_change_is_seen(change):
    libraries = importlib.import_module(".tampering", native.playground.__name__).Libraries()
    assert not libraries.have_changed()
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        has_changed = libraries.have_changed()
    assert has_changed
