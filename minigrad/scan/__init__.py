"""The loop over time."""

from minigrad.scan.loop import scan, step

__all__ = ["scan", "step"]
