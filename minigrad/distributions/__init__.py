"""Drawing the next token, or an action, and the log-probability of what was drawn."""

from minigrad.distributions.categorical import Categorical

__all__ = ["Categorical"]
