"""The symbol of each tensor in one step's equations. No two tensors share one."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from minigrad.engine import Node, ops
from minigrad.support.symbols import parts_of
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.maths.notation import Symbol

_SAYS_EARLIER = re.compile(r"^prev_|_?(prev|old|tm1|0)$")


class Vocabulary:
    """What all steps agree on. A name that several rows use gets the row's number as a superscript."""

    def __init__(self, timeline: Timeline, rows: list[Row]) -> None:
        self.timeline = timeline
        self.numbers = {row: str(number) if len(rows) > 1 else "" for number, row in enumerate(rows, start=1)}
        self.readers: defaultdict[tuple[Row, int], dict[Step, None]] = defaultdict(dict)
        self._first_readers: dict[tuple[Row, int, str], Step] = {}
        # For each place in the loop that reads an earlier step's tensor: its name, and the steps from here to there.
        self.looks_back: dict[tuple[Row, int, int], tuple[str, int]] = {}
        self.reads_own_step: set[tuple[Row, int, int]] = set()  # the places that read what their own step computed
        self.keys: defaultdict[int, set[str]] = defaultdict(set)  # what each place in the loop puts into x[...]
        self._rows_with: Counter[str] = Counter()
        self.labels = {timeline.names.label(node) for node in timeline.nodes} | set(timeline.names.weights.values())
        for row in rows:
            for step in row.as_run():
                for node in step.nodes:
                    for read in (node, *node.parents):
                        self.readers[row, timeline.identity[read]][step] = None
                        self._first_readers.setdefault((row, timeline.identity[read], timeline.names.label(read)), step)
                    self._note_operands(node, step)
                    if node.op is ops.index:
                        self.keys[timeline.site[node]].add(str(node.inputs[1]))
            self._rows_with.update({timeline.names.label(node) for step in row.steps for node in step.nodes})

    def _note_operands(self, node: Node, step: Step) -> None:
        for position, operand in enumerate(node.inputs):
            earlier = self.timeline.place.get(operand) if type(operand) is Node else None
            place = (step.row, self.timeline.site[node], position)
            if earlier is step:
                self.reads_own_step.add(place)
            elif earlier and earlier.row is step.row and self.timeline.names.label(operand):
                self.looks_back.setdefault(place, (self.timeline.names.label(operand), earlier.t - step.t))

    def first_reader(self, node: Node, step: Step) -> Step:
        """An input that several steps read under one name belongs to the first of them."""
        key = (step.row, self.timeline.identity[node], self.timeline.names.label(node))
        return self._first_readers.get(key, step) if key[2] else step

    def layer(self, label: str, row: Row) -> str:
        is_unique = bool(label) and self._rows_with[label] == 1
        return "" if is_unique else self.numbers.get(row, "")

    def is_shared(self, node: Node, row: Row) -> bool:
        """Whether it is the same tensor at every step, and so has no time index."""
        if len(row.steps) == 1:
            return self.timeline.roles.get(node) in ("weight", "constant")
        count = len(self.readers[row, self.timeline.identity[node]])
        return count >= max(len(row.steps) - 1, min(len(row.steps), 3))


class Symbols:
    def __init__(self, vocabulary: Vocabulary, step: Step, is_numbered: bool) -> None:
        self._vocabulary = vocabulary
        self._step = step
        self._is_numbered = is_numbered
        self._owners: dict[str, Hashable] = {}

    def time(self, t: int) -> int | str:
        """The subscript of the step with the index t."""
        if self._is_numbered:
            return t + 1
        return "t" if t == self._step.t else f"t{t - self._step.t:+}"

    def claim(self, symbol: Symbol, owner: Hashable) -> Symbol:
        """The symbol, with primes if another tensor has it."""
        while self._owners.setdefault(symbol.text, owner) != owner:
            symbol = replace(symbol, name=f"{symbol.name}′")
        return symbol

    def invent(self, letters: str, like: Symbol, owner: Hashable) -> Symbol:
        """A symbol for a tensor that has no name: the first of the letters that the author does not use."""
        numbered = (f"{letters[0]}_{count}" for count in itertools.count(2))
        for name in itertools.chain(letters, numbered):
            symbol = replace(like, name=name)
            if name not in self._vocabulary.labels and self._owners.setdefault(symbol.text, owner) == owner:
                break
        return symbol


def updated_inputs(timeline: Timeline, nodes: list[Node]) -> dict[Node, str]:
    """A lone step shows no recurrence. But in `c = f * c + i * g`, the old c is a state, and so is a c_prev."""
    names = timeline.names
    computed = {names.variable(node) for node in nodes} - {""}
    inputs = {parent for node in nodes for parent in node.parents if parent.op is None}
    states = {node: _SAYS_EARLIER.sub("", node.name or names.variable(node)) for node in inputs}
    return {node: name for node, name in states.items() if name in computed}


def textbook_name(parameter: str, is_matrix: bool) -> str:
    """A layer's `forget.weight` is W_forget, and its bias is b_forget. A layer called `U_f` has U_f and b_Uf."""
    path, _, kind = parameter.rpartition(".")
    layer = path.rpartition(".")[2]
    letters = layer.replace("_", "")
    if kind not in ("weight", "bias") or (path and not letters.isalnum()):
        return parameter
    base, subscript = parts_of(layer)
    is_matrix_name = len(base) == 1 and base.isupper()
    if kind == "weight" and is_matrix_name:
        return layer
    letter = "b" if kind == "bias" else "W" if is_matrix else "w"
    return f"{letter}_{subscript if base == 'W' else letters}".removesuffix("_")


def block_name(weight: str, gate: str) -> str:
    """The part of W that makes the gate f is W_f, and that of W_x is W_xf."""
    base, subscript = parts_of(weight)
    gate = gate.replace("_", "").rstrip("′")
    if len(base) > 1:
        return f"{weight}_{gate}"
    is_list_of_gates = subscript == "rz"  # the built-in GRU's
    return f"{base}_{'' if is_list_of_gates else subscript}{gate}"
