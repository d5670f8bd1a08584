"""Does each loss get what it expects: logits, or log-probabilities?"""

from collections.abc import Iterator

import numpy as np

from minigrad.diagnose.finding import Finding, place_of_call
from minigrad.engine import Node, ops, reachable
from minigrad.nn.losses import log_loss
from minigrad.timeline.calls import library_name
from minigrad.timeline.model import Timeline

_WANT_LOG_PROBABILITIES = {"NLL": "nll_loss", "ctc": "ctc_loss"}
_ROUNDING = 0.01  # log(p + ε) may be a little above 0


def probabilities_as_logits(timeline: Timeline) -> Iterator[Finding]:
    """A softmax or a sigmoid goes into a loss that applies one itself."""
    for logits in _logits_of_losses(timeline):
        producers = _producers(timeline, logits)
        kind = _kind_of_probabilities(timeline, producers)
        if kind:
            yield Finding(
                "double-softmax",
                *place_of_call(producers[0].call),
                measured=f"The loss takes the output of this {kind} as logits. {_range(timeline, logits)}",
                why="The loss turns logits into probabilities itself. From such a narrow range it can never get a "
                "confident prediction, so the loss stays high and the gradients are small.",
                fix=f"Give the loss the values from before the {kind}. Apply the {kind} only to read predictions.",
            )


def missing_log_softmax(timeline: Timeline) -> Iterator[Finding]:
    """Logits or probabilities go into a loss that wants log-probabilities."""
    for loss_name, take in _losses_of_log_probabilities(timeline):
        given = take.parents[0]
        producers = _producers(timeline, given)
        kind = _kind_of_probabilities(timeline, producers)
        are_logits = np.max(timeline.values[given], initial=0) > _ROUNDING and _only_pushed_up(timeline, producers)
        if kind or are_logits:
            what = f"the output of a {kind}" if kind else "positive numbers"
            yield Finding(
                "double-softmax",
                *place_of_call(take.call),
                measured=f"{loss_name} expects log-probabilities, but it gets {what}. {_range(timeline, given)}",
                why="This loss takes no softmax and no logarithm. So it is not the cross-entropy, and it goes below 0.",
                fix=f"Use log_softmax in place of the {kind}." if kind else "Apply log_softmax before this loss.",
            )


def _logits_of_losses(timeline: Timeline) -> Iterator[Node]:
    """What is turned into log-probabilities after the last weight. A softmax in attention takes no logarithm."""
    for node in _after_the_model(timeline):
        is_log_softmax = node.op is ops.log_softmax and any(user.op is not ops.exp for user in timeline.users[node])
        is_bce_with_logits = node.op is ops.softplus and _is_bce(timeline, node)
        if is_log_softmax or is_bce_with_logits:
            yield node.parents[0]
        elif node.op in (ops.log, log_loss) and type(node.inputs[0]) is Node:
            for producer in _producers(timeline, node.inputs[0]):
                if producer.op is ops.sigmoid:
                    yield producer.parents[0]


def _after_the_model(timeline: Timeline) -> list[Node]:
    """The ops that lead to no state and to no product with a weight."""
    products = [node for node in timeline.ops if node.op is ops.matmul and timeline.weight_of(node) is not None]
    model = reachable([*timeline.states, *products], timeline.parents.__getitem__)
    return [node for node in timeline.ops if node not in model]


def _is_bce(timeline: Timeline, softplus: Node) -> bool:
    """Binary cross-entropy takes softplus(x) and softplus(−x). One softplus alone is an activation."""
    users = timeline.users[softplus.parents[0]]
    negated = [user for user in users if user.op is ops.negate]
    return any(user.op is ops.softplus for node in negated for user in timeline.users[node])


def _losses_of_log_probabilities(timeline: Timeline) -> Iterator[tuple[str, Node]]:
    """Each such loss by its name, with the op in which it takes the targets' log-probabilities."""
    seen = set()
    for node in timeline.ops:
        if node.op is ops.take and node.dtype.kind == "f" and node.call is not None and node.call not in seen:
            seen.add(node.call)
            name = library_name(node.call, node)
            if name in _WANT_LOG_PROBABILITIES:
                yield _WANT_LOG_PROBABILITIES[name], node


def _producers(timeline: Timeline, node: Node) -> list[Node]:
    """The ops that computed a tensor's elements, before any slice, join or dropout."""
    producers = []
    for source in timeline.sources(node):
        is_dropout = source.op is ops.multiply and any(parent.role == "dropout" for parent in source.parents)
        if is_dropout:
            producers += _producers(timeline, source.parents[0])
        elif source.op is not None:
            producers.append(source)
    return producers


def _kind_of_probabilities(timeline: Timeline, producers: list[Node]) -> str:
    """Either "softmax" or "sigmoid", if all of these ops are that. Otherwise it is empty."""
    if not producers:
        return ""
    if all(_is_softmax(timeline, node) for node in producers):
        return "softmax"
    # A state that is a sigmoid is no probability, and the loss cannot be given "the values from before" it.
    states = timeline.states
    return "sigmoid" if all(node.op is ops.sigmoid and node not in states for node in producers) else ""


def _is_softmax(timeline: Timeline, node: Node) -> bool:
    """exp(log_softmax(x)), which is what `softmax` runs, or exp(x) / Σ exp(x)."""
    if node.op is ops.exp:
        return all(source.op is ops.log_softmax for source in timeline.sources(node.parents[0]))
    if node.op is not ops.divide or len(node.parents) < 2:
        return False
    numerator, denominator = node.parents
    total = timeline.sources(denominator)[0]
    return numerator.op is ops.exp and total.op is ops.sum_ and total.parents[0].op is ops.exp


def _only_pushed_up(timeline: Timeline, logits: list[Node]) -> bool:
    """`logsumexp(x) + nll_loss(x, y)` is a right cross-entropy. Its gradient pushes the wrong classes down."""
    grads = [timeline.grad(node) for node in logits]
    return all(np.all(grad <= 0) for grad in grads if grad is not None)


def _range(timeline: Timeline, node: Node) -> str:
    values = timeline.values[node]
    return f"The values lie between {np.min(values, initial=np.inf):.3g} and {np.max(values, initial=-np.inf):.3g}."
