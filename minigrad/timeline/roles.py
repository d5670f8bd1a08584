"""What each input of the graph is to the model. This is decided once, from how the input is used."""

from typing import Literal, TypeAlias

import numpy as np

from minigrad.engine import Node, ops, reachable
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import PRODUCTS, Wiring, is_trainable, picks_one, size

# A "mask" chooses or fills in elements. A "constant" is a number or tensor that is none of the others.
Role: TypeAlias = Literal["weight", "initial", "input", "noise", "target", "mask", "constant"]


class Roles:
    """`of` has the role of every input, and of the ops that are made from weights alone or from masks alone."""

    def __init__(self, wiring: Wiring, rows: list[Row], in_sequence: set[Node], totals: set[Node]) -> None:
        self.of: dict[Node, Role] = {}
        self._wiring = wiring
        self._in_sequence = in_sequence
        self._totals = totals
        self._place = place_of(rows)
        steps = [step for row in rows for step in row.steps]
        self._states = {state for step in steps for state in step.states.values()}
        self._incoming = {user.inputs[position] for step in steps for user, position in step.reads}
        self._initial = {source for node in self._incoming for source in wiring.sources(node)} - self._states
        self._has_trainable = bool(wiring.made_of)

        self._find_weights()
        weighing = [node for node in wiring.ops if self._applies_a_weight(node)]
        self._before_model = reachable([*self._states, *weighing], wiring.parents.__getitem__)
        for node in wiring.nodes:
            if node.op is None and node not in self.of:
                self.of[node] = self._role_of_data(node)
            elif node not in self._states and self._is_made_of(node, "mask"):
                self.of[node] = "mask"

    def _is_made_of(self, node: Node, role: Role) -> bool:
        parents = self._wiring.parents[node]
        return bool(parents) and all(self.of.get(parent) == role for parent in parents)

    def _steps_reading(self, node: Node) -> set[Step]:
        """The steps that read it whole, as it is or rearranged."""
        wiring = self._wiring

        def rearranged(one: Node) -> list[Node]:
            return [user for user in wiring.users[one] if user not in self._place and user in wiring.made_of]

        users = [user for one in reachable([node], rearranged) for user in wiring.users[one]]
        return {self._place[user] for user in users if user in self._place and not picks_one(user)}

    # Weights

    def _find_weights(self) -> None:
        wiring = self._wiring
        for node in wiring.nodes:
            if node.op is None and self._is_weight(node):
                self.of[node] = "weight"

        shared = [node for node in wiring.made_of if node.op is not None and self._is_shared_by_steps(node)]
        leading_to_shared = reachable(shared, wiring.parents.__getitem__)
        for node in wiring.ops:
            if node in self._states or node in self._incoming or node in self._initial or node in wiring.roots:
                continue
            is_outside_steps = node not in self._place and node not in self._totals
            if self._is_made_of(node, "weight"):
                of_parameters = node in wiring.made_of and all(part.is_parameter for part in wiring.made_of[node])
                is_weight = wiring.only_moves(node) or (is_outside_steps and of_parameters)
            else:
                is_weight = False
            has_weight = any(self.of.get(parent) == "weight" for parent in wiring.parents[node])
            if is_weight or (has_weight and is_outside_steps and node in leading_to_shared):
                self.of[node] = "weight"

    def _is_shared_by_steps(self, node: Node) -> bool:
        is_read_by_a_step = any(user in self._place and not picks_one(user) for user in self._wiring.users[node])
        return is_read_by_a_step and node not in self._place and node not in self._incoming

    def _is_weight(self, node: Node) -> bool:
        if node.info is not None and node.info.is_parameter:
            return node not in self._incoming
        if node in self._initial or node in self._in_sequence or node.role == "input":
            return False
        steps = self._steps_reading(node)
        if is_trainable(node):
            is_one_steps_input = len(steps) == 1 and len(next(iter(steps)).row.steps) > 2 and self._is_in_cell(node)
            return bool(self._place) and not is_one_steps_input
        # A fixed matrix, in a graph that trains nothing or as a reservoir's recurrent weight.
        products = [user for user in self._wiring.users[node] if user.op in PRODUCTS]
        if len(steps) < 2 or not products:
            return False
        is_square = len(node.shape) == 2 and node.shape[0] == node.shape[1]
        multiplies_state = all(self._incoming.intersection(self._wiring.parents[user]) for user in products)
        return not self._has_trainable or (is_square and multiplies_state and products[0].op is ops.matmul)

    def _is_in_cell(self, node: Node) -> bool:
        return any(user in self._place and user in self._place[user].cell for user in self._wiring.users[node])

    def _applies_a_weight(self, node: Node) -> bool:
        has_weight = any(self.of.get(parent) == "weight" for parent in self._wiring.parents[node])
        return has_weight and node.op in (ops.matmul, ops.take) and node not in self.of

    # All the others

    def _role_of_data(self, node: Node) -> Role:
        users = self._wiring.users[node]
        if node in self._initial:
            return "initial"
        if node.role == "input" or is_trainable(node):
            return "input"
        if self._is_mask(node):
            return "mask"
        if all(user in self._totals or self.of.get(user) == "weight" for user in users):
            return "constant"
        if self._place and node not in self._before_model:
            return "target"
        if self._is_noise(node):
            return "noise"
        is_shared_number = size(node) == 1 and node.dtype.kind == "f" and len(self._steps_reading(node)) > 1
        return "constant" if is_shared_number else "input"

    def _is_mask(self, node: Node) -> bool:
        wiring = self._wiring
        if node.dtype.kind == "b" or node.role in ("mask", "dropout"):
            return True

        def from_it_alone(one: Node) -> list[Node]:
            return [user for user in wiring.users[one] if wiring.parents[user] == [one]]

        forms = reachable([node], from_it_alone)
        users = [user for form in forms for user in wiring.users[form] if user not in forms]
        if not users or any(self.of.get(parent) == "weight" for user in users for parent in wiring.parents[user]):
            return False
        if node.dtype.kind != "f":  # positions, such as each sequence's last step
            return node in self._before_model and all(user.op is ops.take for user in users)
        value = wiring.values[node]
        if all(user.op in (ops.where, ops.put) for user in users):
            return bool((value == value.flat[0]).all()) if value.size else True
        if not all(user.op is ops.multiply for user in users) or not np.isin(value, (0, 1)).all():
            return False
        is_one_hot = value.ndim > 0 and value.shape[-1] > 1 and (value.sum(-1) == 1).all()
        return not is_one_hot and node not in wiring.numbers

    def _is_noise(self, node: Node) -> bool:
        """Drawn at random, and added or multiplied in as it is. Random numbers that meet a weight are data."""
        wiring = self._wiring
        if not self._place or node in self._in_sequence or not wiring.is_drawn_whole(node):
            return False
        users = wiring.users[node]
        meets_a_weight = any(self.of.get(parent) == "weight" for user in users for parent in wiring.parents[user])
        is_used_once = len(self._steps_reading(node)) <= 1
        return is_used_once and not meets_a_weight and all(user.op and user.op.elementwise for user in users)
