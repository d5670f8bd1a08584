"""Enough of `torch.cuda` for the usual `device = ...` line. minigrad runs on the CPU."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Always False."""
    return False
