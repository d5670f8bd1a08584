"""`mg.watch`: the loss, the gradient norm, the reach and the gates' means, against the updates."""

from minigrad.watching.history import Watch, watch

__all__ = ["Watch", "watch"]
