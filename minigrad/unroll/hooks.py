"""What to say about gradient hooks. A replay runs none, so its gradients may not be those that `backward()` gave."""

import numpy as np

from minigrad.engine import Node
from minigrad.support.words import say
from minigrad.timeline.model import Timeline, magnitude

_MOST_NAMES = 3
_NOW_IS = "Now {grad} is {held}; without hooks, this pass gives {shown}."
_NOW_HAS_NORM = "Now {grad} has norm {held}; without hooks, this pass gives {shown}."


def changed_by_hooks(timeline: Timeline) -> list[Node]:
    """The nodes whose gradient a hook has changed."""
    changed = [node for node, info in timeline.variables if info.changed_by_hook]
    return _with_gradient(timeline, changed)


def hook_note(timeline: Timeline, language: str = "en") -> str:
    """The words to put beside the gradients. Empty if the gradient passes no hook."""
    caution = say("The gradients shown are those without hooks.", language)
    changed = changed_by_hooks(timeline)
    if changed:
        names = _names(timeline, changed, language)
        fact = say("Hooks on {names} changed what backward() gave.", language, names=names)
        return f"{fact} {caution} {_example(timeline, language)}".rstrip()
    hooked = _with_gradient(timeline, [node for node, info in timeline.variables if info.hooks])
    if hooked:
        names = _names(timeline, hooked, language)
        fact = say("Hooks on {names} may change what backward() gives.", language, names=names)
        return f"{fact} {caution}"
    return ""


def _with_gradient(timeline: Timeline, nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if timeline.grad(node) is not None]


def _names(timeline: Timeline, nodes: list[Node], language: str) -> str:
    state_names = {}
    for row in timeline.rows:
        for step in row.steps:
            for name, node in step.states.items():
                state_names[node] = name
    names = [state_names.get(node) or node.name or say("an unnamed tensor", language) for node in nodes]
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:_MOST_NAMES])
    if len(distinct) > _MOST_NAMES:
        text += " " + say("and more", language)
    return text


@np.errstate(all="ignore")
def _example(timeline: Timeline, language: str) -> str:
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
            grad = f"{name}.grad" if name else say("a leaf's .grad", language)
            return say(
                _NOW_IS if variable.grad.numel() == 1 else _NOW_HAS_NORM, language, grad=grad, held=held, shown=shown
            )
    return ""
