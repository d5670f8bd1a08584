"""Checks of the updates."""

from minigrad.diagnose.finding import Finding
from minigrad.optim import Optimizer
from minigrad.timeline.model import Timeline


def findings_in_updates(timeline: Timeline, optimizer: Optimizer | None) -> list[Finding]:
    return []
