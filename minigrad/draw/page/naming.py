"""The model's names with their steps, such as f₂, x₂ and c₀. No two tensors of a row get one name."""

from minigrad.draw.boxes.inside import TITLES
from minigrad.draw.text import shortened, subscripted
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.support.words import say
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Step

_ROLES_AS_NAMES = ("target", "mask", "noise")


def names_of(timeline: Timeline, language: str) -> dict[Node, str]:
    """The picture's name, or else the author's variable, or else the word for its role."""
    labels = _labels(timeline, language)
    names = dict(labels)
    for node in timeline.nodes:
        if node in labels:
            continue
        variable = timeline.names.variable(node).removesuffix("_t")
        if variable:
            names[node] = _with_step(variable, timeline.place.get(node))
        elif timeline.roles.get(node) in _ROLES_AS_NAMES:
            names[node] = _with_step(say(timeline.roles[node], language), _only_step(node, timeline))

    for state in timeline.states:
        names |= _names_around_mask(timeline, state, names.get(state, ""), language)
    return _told_apart(timeline, names, labels)


def state_name(timeline: Timeline, state: Node) -> str:
    return _with_step(timeline.names.label(state), timeline.place.get(state))


def is_read_before_mask(timeline: Timeline, state: Node) -> bool:
    """With `lengths`, an LSTM makes h from the new c, and then masks c. The picture's c stands for both tensors."""
    new = unmasked(state)
    return new is not state and len(timeline.users[new]) > 1


def _labels(timeline: Timeline, language: str) -> dict[Node, str]:
    labels = {}
    for node in timeline.nodes:
        label = timeline.names.label(node)
        is_layers_mask = label == "mask" and any(parent.role == "mask" for parent in node.parents)
        is_unnamed_noise = label == timeline.roles.get(node) == "noise" and not timeline.names.variable(node)
        if is_layers_mask or is_unnamed_noise:
            label = say(label, language)  # the name is not the author's
        if label:
            is_weight = timeline.roles.get(node) == "weight"
            labels[node] = _with_step(label, None if is_weight else _only_step(node, timeline))
    if timeline.has_grads:
        labels.setdefault(timeline.roots[0], "L")

    for step, cell in timeline.cells.items():
        for part, node in cell.parts.items():
            if part in TITLES:
                labels.setdefault(node, _with_step(say(TITLES[part], language), step))
    return labels | _initial_states(timeline, language)


def _with_step(name: str, step: Step | None) -> str:
    return subscripted(shortened(name), step.t + 1 if step else None)


def _only_step(node: Node, timeline: Timeline) -> Step | None:
    """The node's own step, or else the one step that has all its users."""
    if node in timeline.place:
        return timeline.place[node]
    steps = {timeline.place.get(user) for user in timeline.users[node]}
    return steps.pop() if len(steps) == 1 else None


def _initial_states(timeline: Timeline, language: str) -> dict[Node, str]:
    """Such as h₀. After `h = c = zeros`, it is "h₀ = c₀"."""
    states = timeline.states
    claims = []
    for step in dict.fromkeys(timeline.place.values()):
        for key, node in step.incoming.items():
            if node not in states and key in step.states:
                lag = step.lag.get(key, 1)
                t = step.t + lag if step.row.reverse else step.t - lag
                claims.append((node, subscripted(timeline.names.label(step.states[key]), t + 1)))

    names = {}
    for node, claimed in gathered(claims).items():
        name = " = ".join(dict.fromkeys(claimed))
        is_term = node in timeline.remnants  # such as an unrecorded `0.8 * h0`
        names[node] = say("term from {name}", language, name=name) if is_term else name
    return names


def _names_around_mask(timeline: Timeline, state: Node, name: str, language: str) -> dict[Node, str]:
    """The state's plain name goes only to a tensor that has the gradient which the picture shows."""
    new = unmasked(state)
    if new is state or not name:
        return {}
    masked = say("masked {name}", language, name=name) if is_read_before_mask(timeline, state) else name
    return {new: say("new {name}", language, name=name), state: masked}


def _told_apart(timeline: Timeline, names: dict[Node, str], labels: dict[Node, str]) -> dict[Node, str]:
    """Number the tensors that share a name, as in `h = tanh(h)`. The one in the picture keeps the plain name."""
    claims = []
    for node in timeline.nodes:
        if node in names:
            step = _only_step(node, timeline)
            claims.append(((names[node], step.row if step else None), node))

    states = timeline.states
    distinct = {}
    for (name, _), nodes in gathered(claims).items():
        meant = max(nodes, key=lambda node: (node in states, node in labels, node.serial))
        numbers: dict[object, int] = {}
        for node in nodes:
            tensor = timeline.identity.get(node, node)
            if tensor == timeline.identity.get(meant, meant):
                distinct[node] = name
            else:
                number = numbers.setdefault(tensor, len(numbers) + 1)
                distinct[node] = f"{name}#{number}"
    return distinct
