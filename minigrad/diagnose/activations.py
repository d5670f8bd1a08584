"""Checks of the activations."""

from collections.abc import Callable, Iterator

from minigrad.diagnose.finding import Finding
from minigrad.timeline.model import Timeline

CHECKS: list[Callable[[Timeline], Iterator[Finding]]] = []
