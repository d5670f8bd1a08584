"""Enough of `torch.accelerator` for a script to find that there is none."""

from minigrad.compat.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    """Always None, which as a device means the CPU."""
