"""The loop over time. loop.py is its meaning, and compiler/ makes it fast."""

from minigrad.scan.dispatch import last_scan, scan, scan_backend
from minigrad.scan.loop import step
from minigrad.scan.report import ScanReport

__all__ = ["ScanReport", "last_scan", "scan", "scan_backend", "step"]
