"""What to say about gradient hooks. A replay runs none, so its gradients may not be those that `backward()` gave."""

import numpy as np

from minigrad.engine import Node
from minigrad.timeline.model import Timeline, magnitude

_MOST_NAMES = 3


def changed_by_hooks(timeline: Timeline) -> list[Node]:
    """The nodes whose gradient a hook has changed."""
    changed = [node for node, info in timeline.variables if info.changed_by_hook]
    return _with_gradient(timeline, changed)


def hook_note(timeline: Timeline) -> str:
    """The words to put beside the gradients. Empty if the gradient passes no hook."""
    caution = "The gradients shown are those without hooks."
    changed = changed_by_hooks(timeline)
    if changed:
        return f"Hooks on {_names(timeline, changed)} changed what backward() gave. {caution}{_example(timeline)}"
    hooked = _with_gradient(timeline, [node for node, info in timeline.variables if info.hooks])
    if hooked:
        return f"Hooks on {_names(timeline, hooked)} may change what backward() gives. {caution}"
    return ""


def _with_gradient(timeline: Timeline, nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if timeline.grad(node) is not None]


def _names(timeline: Timeline, nodes: list[Node]) -> str:
    state_names = {}
    for row in timeline.rows:
        for step in row.steps:
            for name, node in step.states.items():
                state_names[node] = name
    names = [state_names.get(node) or node.name or "an unnamed tensor" for node in nodes]
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:_MOST_NAMES])
    if len(distinct) > _MOST_NAMES:
        text += " and more"
    return text


@np.errstate(all="ignore")
def _example(timeline: Timeline) -> str:
    """A sentence on one tensor whose `.grad` differs from the gradient shown: a shared weight, if there is one."""
    weights_first = dict.fromkeys([*timeline.weights, *timeline.inputs_of])
    for variable in weights_first:
        nodes = _with_gradient(timeline, timeline.inputs_of[variable])
        if variable.grad is None or not nodes:
            continue
        total = sum(timeline.grad(node) for node in nodes)
        held = f"{magnitude(variable.grad._read()):.4g}"
        shown = f"{magnitude(total):.4g}"
        if held != shown:
            name = timeline.name_of(variable)
            what = f"{name}.grad" if name else "a leaf's .grad"
            verb = "is" if variable.grad.numel() == 1 else "has norm"
            return f" Now {what} {verb} {held}; without hooks, this pass gives {shown}."
    return ""
