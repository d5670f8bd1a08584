"""`mg.diagnose`: the mistakes in a recurrent network that train without an error.

Each check is a function of the timeline. It reads the graph, the origins and the gradients, and never a name or the
source. A false alarm is worse than silence, so a check that is in doubt finds nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from minigrad.api import Tensor
from minigrad.diagnose import logits, saturation, states, targets, updates
from minigrad.diagnose.finding import Finding
from minigrad.optim import Optimizer
from minigrad.timeline.given import roots_from
from minigrad.timeline.model import Timeline

__all__ = ["Finding", "diagnose"]

_CHECKS_OF_ONE_PASS = [
    targets.check_targets,
    states.state_not_carried,
    states.one_row,
    states.reads_padding,
    saturation.saturated,
    logits.probabilities_as_logits,
    logits.missing_log_softmax,
]


def diagnose(
    loss: Tensor | Sequence[Tensor] | Mapping[Any, Any] | None = None, optimizer: Optimizer | None = None
) -> list[Finding]:
    """Find the mistakes in a recurrent network that train without an error. Returns a list of findings.

    Each finding has a `kind`, the `file` and `line` to look at, what was `measured`, `why` it matters, and the `fix`.
    An empty list means that no check found anything. It does not prove that the model is right.

    Call it before or after `backward()` and `step()`. It changes no tensor and no `.grad`. Most checks need one pass.
    `not-trained` and `stale-gradient` need two or three updates, which minigrad counts as you train. So one call after
    a few updates is enough. If you pass the `optimizer`, its parameters are checked even if they are plain tensors.
    In a notebook, after `%load_ext minigrad`, `loss` is by default that of the latest `backward()`.

    >>> rnn = nn.GRU(3, 4)
    >>> optimizer = mg.optim.SGD(rnn.parameters(), lr=0.1)
    >>> for _ in range(3):  # this loop lacks optimizer.zero_grad()
    ...     outputs, _ = rnn(mg.randn(5, 2, 3))
    ...     loss = (outputs - 1).square().mean()
    ...     loss.backward()
    ...     optimizer.step()
    >>> [finding.kind for finding in mg.diagnose(loss, optimizer)]
    ['stale-gradient']
    """
    if optimizer is not None and not isinstance(optimizer, Optimizer):
        kind = type(optimizer).__name__
        raise TypeError(f"diagnose takes a loss and an optimizer, not {kind}: write diagnose(loss, optimizer)")
    roots = roots_from(loss, "diagnose")
    timeline = Timeline(roots, "diagnose")
    timeline.require_loss("diagnose")
    leaves = updates.Leaves(_first_of(roots), updates.weights_in(timeline), optimizer)
    return findings_in(timeline) + updates.findings_in_updates(leaves)


def _first_of(roots: Any) -> Any:
    """The loss: the first tensor, in lists at any depth."""
    if not isinstance(roots, list):
        return roots
    found = (_first_of(part) for part in roots)
    return next((tensor for tensor in found if tensor is not None), None)


def findings_in(timeline: Timeline) -> list[Finding]:
    """Those that one forward and backward pass shows. A mistake that a loop repeats is reported once."""
    findings: dict[tuple[str, str, int], Finding] = {}
    for check in _CHECKS_OF_ONE_PASS:
        for finding in check(timeline):
            findings.setdefault((finding.kind, finding.file, finding.line), finding)

    # With the axes swapped, `out[:, -1]` takes one sequence. That is a result of the mistake, and not another one.
    has_swapped_axes = any(finding.kind == "batch-as-time" for finding in findings.values())
    return [finding for finding in findings.values() if not (has_swapped_axes and finding.kind == "one-row")]
