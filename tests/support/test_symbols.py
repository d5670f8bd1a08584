"""A variable's name as a symbol."""

import pytest

from minigrad.support.symbols import parts_of


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("W_xh", ("W", "xh")),
        ("phi", ("φ", "")),
        ("lambda_", ("λ", "")),
        ("W_mu", ("W", "μ")),
        ("W_xi", ("W", "xi")),
        ("W_pi", ("W", "pi")),
    ],
)
def test_a_letter_takes_a_subscript(name, parts):
    assert parts_of(name) == parts


@pytest.mark.parametrize("name", ["x1", "xi", "h_", "_h", "forget_gate", "W_hh_l0", "cell.W", ""])
def test_any_other_name_stays_as_typed(name):
    assert parts_of(name) == (name, "")
