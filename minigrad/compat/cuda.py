"""Enough of `torch.cuda` for a script's usual first lines. minigrad runs on the CPU."""

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def empty_cache() -> None:
    """Does nothing, as no GPU memory is held."""


def manual_seed(seed: int) -> None:
    """With no GPU there is nothing to seed, here as in PyTorch."""


def manual_seed_all(seed: int) -> None:
    """Does nothing, as there are no GPUs to seed. Use `mg.manual_seed`."""
