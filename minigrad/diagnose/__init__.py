"""`mg.diagnose`: the mistakes in a recurrent network that train without an error.

Each check is a function of the timeline. It reads the graph, the origins and the gradients, and never a name or the
source. A false alarm is worse than silence, so a check that is in doubt finds nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from minigrad.api import Tensor
from minigrad.diagnose import activations, states, targets, updates
from minigrad.diagnose.finding import Finding
from minigrad.optim import Optimizer
from minigrad.timeline.given import roots_from
from minigrad.timeline.model import Timeline

__all__ = ["Finding", "diagnose"]

_CHECKS_OF_ONE_PASS = [*targets.CHECKS, *states.CHECKS, *activations.CHECKS]


def diagnose(
    loss: Tensor | Sequence[Tensor] | Mapping[Any, Any] | None = None, optimizer: Optimizer | None = None
) -> list[Finding]:
    """The mistakes that the graph behind `loss` shows. It changes no tensor and no `.grad`."""
    timeline = Timeline(roots_from(loss, "diagnose"), "diagnose")
    timeline.require_loss("diagnose")
    return findings_in(timeline) + updates.findings_in_updates(timeline, optimizer)


def findings_in(timeline: Timeline) -> list[Finding]:
    """Those that one forward and backward pass shows. A mistake that a loop repeats is reported once."""
    findings: dict[tuple[str, str, int], Finding] = {}
    for check in _CHECKS_OF_ONE_PASS:
        for finding in check(timeline):
            findings.setdefault((finding.kind, finding.file, finding.line), finding)
    return list(findings.values())
