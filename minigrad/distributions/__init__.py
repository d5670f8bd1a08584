"""Drawing the next token, an action or a number, and the log-probability of what was drawn."""

from minigrad.distributions.categorical import Categorical
from minigrad.distributions.normal import Normal

__all__ = ["Categorical", "Normal"]
