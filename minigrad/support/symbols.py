"""A variable's name as a mathematical symbol: `W_xh` is W with the subscript xh, and `phi` is φ."""

import re
from typing import NamedTuple

GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ε", "zeta": "ζ", "eta": "η", "theta": "θ",
    "iota": "ι", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "xi": "ξ", "pi": "π", "rho": "ρ", "sigma": "σ",
    "tau": "τ", "upsilon": "υ", "phi": "φ", "chi": "χ", "psi": "ψ", "omega": "ω",
    "Gamma": "Γ", "Delta": "Δ", "Theta": "Θ", "Lambda": "Λ", "Xi": "Ξ", "Pi": "Π", "Sigma": "Σ", "Phi": "Φ", "Psi": "Ψ",
    "Omega": "Ω",
}  # fmt: skip
_BASE_AND_SUBSCRIPT = re.compile(r"([^\W\d_]+)(?:_([^\W_]+))?_?")  # `lambda_` avoids a keyword


class Parts(NamedTuple):
    base: str
    subscript: str = ""


def parts_of(name: str) -> Parts:
    """Only a letter takes a subscript. A name of words, such as `forget_gate`, stays as it was typed."""
    match = _BASE_AND_SUBSCRIPT.fullmatch(name)
    if match is None:
        return Parts(name)
    base, subscript = match[1], match[2] or ""
    if len(base) > 1 and base not in GREEK:
        return Parts(name)
    return Parts(GREEK.get(base, base), GREEK.get(subscript, subscript))
