"""A variable's name as a mathematical symbol: `W_xh` is W with the subscript xh, and `phi` is φ."""

import re
from typing import NamedTuple

# `xi` is left out: in a program it is nearly always x with the index i, as in `W_xi`.
GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ε", "zeta": "ζ", "eta": "η", "theta": "θ",
    "iota": "ι", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "pi": "π", "rho": "ρ", "sigma": "σ",
    "tau": "τ", "upsilon": "υ", "phi": "φ", "chi": "χ", "psi": "ψ", "omega": "ω",
    "Gamma": "Γ", "Delta": "Δ", "Theta": "Θ", "Lambda": "Λ", "Pi": "Π", "Sigma": "Σ", "Phi": "Φ", "Psi": "Ψ",
    "Omega": "Ω",
}  # fmt: skip
_BASE_AND_SUBSCRIPT = re.compile(r"([^\W\d_]+)(?:_([^\W_]+))?")


class Parts(NamedTuple):
    base: str
    subscript: str = ""


def parts_of(name: str) -> Parts:
    """Only a letter takes a subscript. A name of words, such as `forget_gate`, stays as it was typed."""
    match = _BASE_AND_SUBSCRIPT.fullmatch("lambda" if name == "lambda_" else name)  # it avoids a keyword
    if match is None:
        return Parts(name)
    base, subscript = match[1], match[2] or ""
    if len(base) > 1 and base not in GREEK:
        return Parts(name)
    if subscript != "pi":  # `W_pi` is the peephole of the input gate
        subscript = GREEK.get(subscript, subscript)
    return Parts(GREEK.get(base, base), subscript)
