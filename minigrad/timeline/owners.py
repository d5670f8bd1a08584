"""What rows and weights are called: after the module that owns them, or the variable that holds it."""

import re
from collections import Counter

from minigrad import nn
from minigrad.engine import Node, Scope, TensorInfo
from minigrad.support.grouping import gathered
from minigrad.timeline.source import Source, callee
from minigrad.timeline.steps import Row, unused
from minigrad.timeline.wiring import Wiring


def name_rows(wiring: Wiring, source: Source, rows: list[Row]) -> dict[Row, str]:
    """Give each row its name. Returns the names that the rows would have without the source."""
    for row in rows:
        scope = _scopes_of(row)[0]
        row.module = scope.module
        row.kind = scope.kind
    _fill_in_names(rows)
    defaults = {row: row.name for row in rows}

    taken = {row.name.partition(".")[0] for row in rows}
    for row in rows:
        variable = _variable_of(wiring, source, row)
        is_recurrent_module = row.is_declared or re.match("RNN|LSTM|GRU", row.kind)
        if variable and variable not in taken:
            row.name = ""
            row.module = variable
        elif row.kind in nn.__all__ and not is_recurrent_module:  # a loop is not named after a Linear that it calls
            scope = next((scope for scope in _scopes_of(row) if scope.kind not in nn.__all__), Scope())
            row.name = ""
            row.module = scope.module
            row.kind = scope.kind
    alike = gathered(((row.module, row.kind, row.layer, _is_reverse_direction(row)), row) for row in rows if row.kind)
    for namesakes in alike.values():
        _tell_apart([row for row in namesakes if not row.is_sample])
    _fill_in_names(rows)
    return defaults


def _tell_apart(rows: list[Row]) -> None:
    """Rows of one name are passes of one layer, or else are called after the models that they are part of."""
    if len(rows) < 2 or not all(row.recurrent for row in rows):
        return
    layers = gathered((frozenset(row.recurrent), row) for row in rows)
    owners = [_owner_of(passes[0]) for passes in layers.values()]
    owners_differ = len(layers) > 1 and all(owners) and len(set(owners)) == len(owners)
    for owner, passes in zip(owners, layers.values(), strict=True):
        passes.sort(key=lambda row: row.as_run()[0].nodes[0].serial)
        for number, row in enumerate(passes, 1):
            if owners_differ and row.module:
                row.name = ""
                row.module = f"{owner}.{row.module}"
            if len(passes) > 1:
                row.name = ""
                row.pass_number = number


def _owner_of(row: Row) -> str | None:
    """The variable that held the outermost module in which a row ran."""
    owner = None
    step = row.steps[0]
    call = (step.cell or step.nodes)[-1].call
    while call is not None:
        if call.code is nn.Module.__call__.__code__:
            owner = callee(call)
        call = call.caller
    return owner


def _fill_in_names(rows: list[Row]) -> None:
    layered = {(row.module, row.kind) for row in rows if row.layer or _is_reverse_direction(row)}
    taken = {row.name for row in rows}
    for row in rows:
        if row.name:
            continue
        name = row.module or row.kind.lower() or "loop"
        if (row.module, row.kind) in layered:
            name += f".l{row.layer}_reverse" if _is_reverse_direction(row) else f".l{row.layer}"
        if row.pass_number > 1:
            name += f" pass {row.pass_number}"
        row.name = unused(name, taken)
        taken.add(row.name)


def _is_reverse_direction(row: Row) -> bool:
    """Whether the layer itself runs backwards. A layer on a flipped input does not."""
    return row.is_declared and row.reverse != row.is_mirrored


def _scopes_of(row: Row) -> list[Scope]:
    """The layer that ran a row or, in a plain loop, the modules that read or make its state, outermost first."""
    steps = row.as_run()
    step = next((step for step in reversed(steps) if step.states), steps[-1])
    scanned = [node.scope for node in step.nodes if node.scope.loop is not None]
    if scanned:
        return scanned
    old_states = set(step.incoming.values())
    touching = [node for node in step.nodes if old_states.intersection(node.parents)]
    touching += step.states.values()
    scopes = [node.scope for node in touching or step.nodes[:1]]
    return sorted(scopes, key=lambda scope: (scope.role != "cell", len(scope.module)))


def _variable_of(wiring: Wiring, source: Source, row: Row) -> str | None:
    """The variable that held the row's layer or cell. Its weights were joined in the same call."""
    nodes = [node for node in row.steps[0].nodes if node.scope.role == "cell" or node.scope.loop]
    weights = [parent for node in nodes for parent in wiring.parents[node] if parent in wiring.made_of]
    for node in nodes + weights:
        variable = source.module_variable(node)
        if variable and node.scope.kind == row.kind:
            return variable
    return None


def weight_names(wiring: Wiring, source: Source, initial: set[Node], innermost: bool = False) -> dict[TensorInfo, str]:
    """A weight has its own name, or else its outermost variable's. Several of one name are `W (1)`, `W (2)`."""
    candidates: dict[TensorInfo, list[str]] = {}
    for node, (info, *_) in wiring.made_of.items():
        if node.op is not None or info in candidates:
            continue
        if info.name:
            modules = filter(None, map(source.module_variable, wiring.users[node]))
            module = next(modules, None) if info.is_parameter else None
            candidates[info] = [f"{module}.{info.name}" if module else info.name]
        elif node not in initial and source.bindings[node]:
            candidates[info] = source.names(node)[:: -1 if innermost else 1]

    claims = Counter(name for names in candidates.values() for name in names)
    chosen = {}
    for info, names in candidates.items():
        unique = [name for name in names if claims[name] == 1]
        chosen[info] = unique[0] if unique and not innermost else names[0]
    return _numbered(chosen)


def _numbered(names: dict[TensorInfo, str]) -> dict[TensorInfo, str]:
    counts = Counter(names.values())
    seen: Counter[str] = Counter()
    numbered = {}
    for info, name in names.items():
        seen[name] += 1
        numbered[info] = name if counts[name] == 1 else f"{name} ({seen[name]})"
    return numbered
