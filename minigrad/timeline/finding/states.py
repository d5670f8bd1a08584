"""What each step hands to the next."""

from collections.abc import Collection
from itertools import islice, pairwise

from minigrad.engine import Node, TensorInfo, ops, reachable
from minigrad.timeline.finding.twins import same_weights, twins
from minigrad.timeline.steps import Row, Step, unused
from minigrad.timeline.wiring import PRODUCTS, Wiring, gathered, in_order, name_of, picks_one, site


def find_states(wiring: Wiring, row: Row) -> None:
    """Fill in each step's `states` and `incoming`."""
    run = row.as_run()
    handed = _handed_by_each(wiring, row)
    model = max(handed, key=lambda step: len(handed[step]), default=None)
    names = _state_names(list(handed[model]) if model else [], {node.name for node in run[0].nodes})
    for step, after in pairwise(run):
        if model is not None and len(handed[step]) == len(names):
            # Steps make their states in one order, even where a branch reads them in another.
            twin = dict(zip(in_order(handed[model]), in_order(handed[step]), strict=True))
            step.states = dict(zip(names, map(twin.__getitem__, handed[model]), strict=True))
            after.incoming = {name: handed[step][state] for name, state in step.states.items()}

    # The last step hands nothing on and the first gets nothing from a step. They do as the others do.
    models = list({tuple(map(site, _cell_of(step))): step for step in run if step.states}.values())[::-1]
    receiver = next((step for step in run if step.incoming), None)
    for step in run:
        if not step.states:
            found = [_states_like(wiring, step, model) for model in models] or [_evident_states(_cell_of(step))]
            step.states = max(found, key=lambda states: (len(states), sum(x.serial for x in states.values())))
        if not step.incoming:
            step.incoming = _incoming_like(wiring, step, receiver)
    row.recurrent = _recurrent_weights(wiring, run[-1] if receiver is None else receiver)


def _handed_by_each(wiring: Wiring, row: Row) -> dict[Step, dict[Node, Node]]:
    """An output that is fed back as the next input is no state, unless it is the only one."""
    handed = {step: _handed_on(wiring, step, after) for step, after in pairwise(row.as_run())}
    if not row.is_declared or len(set(map(len, handed.values()))) > 1:
        for step, states in handed.items():
            handed[step] = {x: read for x, read in states.items() if not _is_output(wiring, x, states, step)}
    return handed


def _is_output(wiring: Wiring, node: Node, handed: Collection[Node], step: Step) -> bool:
    """Whether it is computed from another state alone, through a weight."""
    others, inside = set(handed) - {node}, set(_cell_of(step))
    behind = reachable([node], lambda x: () if x in others or x not in inside else x.parents)
    sources = [x for x in behind - inside if x not in wiring.made_of]
    has_weight = any(x.op is ops.matmul and wiring.weight_of(x) is not None for x in behind - others)
    return has_weight and not sources and not others.isdisjoint(behind) and not node.name


def _recurrent_weights(wiring: Wiring, step: Step) -> list[TensorInfo]:
    """Those of the first products on the ways from the incoming states. Of a joined [W_ih, W_hh], the second half."""
    inside = set(step.nodes)

    def weights(node: Node) -> list[TensorInfo]:
        factors = [x for x in node.parents if x in wiring.made_of and x not in step.incoming.values()]
        return [wiring.made_of[x][-1] for x in factors if node in inside and node.op in PRODUCTS and not picks_one(x)]

    ways = reachable(step.incoming.values(), lambda x: () if weights(x) else inside.intersection(wiring.users[x]))
    first = sorted(ways, key=lambda node: (node.op is not ops.matmul, node.scope.step is None, node.serial))
    return list(dict.fromkeys(weight for node in first for weight in weights(node)))


def _cell_of(step: Step) -> list[Node]:
    """A layer that is called one step at a time has other ops around its own."""
    return [node for node in step.nodes if node.scope.step is not None] or step.nodes


def _handed_on(wiring: Wiring, step: Step, after: Step) -> dict[Node, Node]:
    """The states, in the order of their use, each with the node that the next step reads it from."""
    following = [] if after.is_reset else _cell_of(after)
    made, inside = set(_cell_of(step)), set(following)
    found: dict[Node, Node] = {}
    for node in following:
        for parent in wiring.parents[node]:
            start = node if picks_one(node) and parent.op is ops.stack else parent
            if parent not in inside and (source := _origin(wiring, start, made)):
                found.setdefault(source, parent)
    return found


def _origin(wiring: Wiring, node: Node | None, among: set[Node]) -> Node | None:
    """Follow a value back through `detach()`, and through the stack in which a layer returns its states."""
    row = None
    while node is not None and (node not in among or node.op is ops.stack):
        if node in wiring.cuts:
            node = wiring.cuts[node]
        elif node.op is ops.put:  # a buffer that the loop both fills and reads
            node = node.inputs[1] if type(node.inputs[1]) is Node else None
        elif node.op is ops.stack:
            if row is None or node.inputs[0] != 0:
                return node if node in among else None
            node, row = node.inputs[1:][row], None
        elif node.op is ops.index and type(node.inputs[1][0]) is int:
            node, row = node.inputs[0], node.inputs[1][0]
        else:
            node = node.inputs[0] if node.op in (ops.reshape, ops.index) else None
    return node


def _state_names(states: list[Node], in_use: set[str | None]) -> list[str]:
    if [state.name for state in states] == [None] and "h" not in in_use:
        return ["h"]
    names: list[str] = []
    for position, state in enumerate(states):
        names.append(unused(state.name or f"state{position}", names))
    return names


def _twins(wiring: Wiring, model: Step, step: Step) -> dict[Node, Node]:
    """Start from the ops that use one weight or, with no weights, from the same op."""
    theirs, ours = _cell_of(model), _cell_of(step)
    known = [(model.incoming[name], node) for name, node in step.incoming.items() if name in model.incoming]
    if model.result and step.result and step.result.op is not ops.matmul:
        known.append((model.result, step.result))
    starts = ((a, b) for a in theirs for b in ours if site(a) == site(b))
    return twins(wiring, theirs, set(ours), known + same_weights(wiring, theirs, ours) or islice(starts, 1))


def _states_like(wiring: Wiring, step: Step, model: Step) -> dict[str, Node]:
    by_name, found = {node.name: node for node in _cell_of(step) if node.name}, {}
    known = _twins(wiring, model, step)
    for name, state in model.states.items():
        twin = known.get(state)
        if state.name is not None and (twin is None or twin.name != state.name):
            twin = by_name.get(state.name)
        if twin is not None:
            found[name] = twin
    return found


def _evident_states(nodes: list[Node]) -> dict[str, Node]:
    """With no second step to show what is carried, only the usual names tell."""
    return {name: node for name in ("h", "c") for node in nodes if node.name == name}


def _incoming_like(wiring: Wiring, step: Step, model: Step | None) -> dict[str, Node]:
    inside = set(_cell_of(step))
    if model is None:
        found: dict[str, Node] = {}
        read = [x for node in _cell_of(step) if not picks_one(node) for x in node.parents if x not in inside]
        unnamed = [x for x in dict.fromkeys(read) if name_of(x) in ("", *step.states)]
        for name, state in step.states.items():
            if fits := [x for x in unnamed if x.shape == state.shape and x not in found.values()]:
                found[name] = fits[0]
        return found
    pairs = [x for a, b in _twins(wiring, model, step).items() for x in zip(a.inputs, b.inputs, strict=False)]
    ours = gathered((a, b) for a, b in pairs if type(a) is type(b) is Node and b not in inside)
    return {name: ours[state][0] for name, state in model.incoming.items() if state in ours}
