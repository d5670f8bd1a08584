"""Documented import paths, and the names in users' pickles, lead to objects that now live elsewhere."""

import pickle
import sys
from pathlib import Path

import pytest

import minigrad as mg
from tests import processes


@pytest.mark.parametrize("name", ["accelerator", "backends", "cuda", "distributions", "linalg"])
def test_documented_module_can_be_a_programs_first_import(name):
    code = f"import minigrad.{name} as imported; import minigrad; print(imported is minigrad.{name})"
    assert processes.output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) == "True\n"


def test_names_can_be_imported_from_a_documented_module():
    from minigrad.backends import cudnn

    assert cudnn is mg.backends.cudnn


def test_error_for_a_missing_name_shows_the_documented_path():
    with pytest.raises(AttributeError, match=r"^minigrad\.cuda has no attribute 'Stream'"):
        mg.cuda.Stream()


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("minigrad.accelerator", "current_accelerator", mg.accelerator.current_accelerator),
        ("minigrad.cuda", "is_available", mg.cuda.is_available),
        ("minigrad.distributions", "Categorical", mg.distributions.Categorical),
        ("minigrad.linalg", "norm", mg.linalg.norm),
        ("minigrad.nn.absent", "Conv2d", mg.nn.Conv2d),
    ],
)
def test_name_in_an_old_pickle_is_found(module, name, expected):
    old_pickle = pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.STOP
    assert pickle.loads(old_pickle) is expected
    assert pickle.loads(pickle.dumps(expected)) is expected
