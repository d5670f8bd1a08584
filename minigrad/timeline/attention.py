"""Attention, known by what it does: it adds up the steps of a sequence, weighted by numbers that sum to 1."""

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.timeline.columns import Columns
from minigrad.timeline.masks import masking
from minigrad.timeline.wiring import in_order

_PRODUCTS = (ops.matmul, ops.multiply)
_REARRANGING = (ops.reshape, ops.permute, ops.expand, ops.index, ops.cast)


def attentions(columns: Columns) -> list[tuple[Node, list[Node]]]:
    """For each attention, its weights, and its ops from the query's projection to the weighted sum."""
    flow = columns.flow
    taken: set[Node] = set()
    found = []
    for node in reversed(flow.nodes):
        if node.op not in (ops.exp, ops.divide) or node not in columns.later or node in taken:
            continue
        products = _weighing(node, columns)
        if _read_a_sequence(products, columns) and distributions(flow.timeline.values[node]).size:
            nodes = (_leading_to(products, columns) | _adding_up(products, columns)) - taken
            taken |= nodes
            found.append((node, in_order(nodes)))
    return found


def distributions(array: Array) -> Array:
    """The array as rows that each sum to 1. No rows, if it has no axis along which it does."""
    for axis in reversed(range(array.ndim)):
        length = array.shape[axis]
        if length > 1 and np.allclose(array.sum(axis), 1, atol=1e-3):
            return np.moveaxis(array, axis, -1).reshape(-1, length)
    return np.empty((0, 0))


def _weighing(weights: Node, columns: Columns) -> set[Node]:
    """The products of the weights with other values. A reshape, dropout or a mask may come first."""
    flow = columns.flow

    def still_weights(node: Node) -> list[Node]:
        users = flow.users(node)
        return [x for x in users if x.op in _REARRANGING or _is_dropout(x) or masking(flow.timeline, x)]

    forms = reachable([weights], still_weights)
    users = {user for form in forms for user in flow.users(form)} - forms
    products = {user for user in users if user.op in _PRODUCTS}
    return {x for x in products if x not in columns.of or columns.where(x) == columns.where(weights)}


def _is_dropout(node: Node) -> bool:
    return any(parent.role == "dropout" for parent in node.parents)


def _read_a_sequence(products: set[Node], columns: Columns) -> bool:
    """Whether they read columns other than their own: one product for all the steps, or one product for each."""
    read = set()
    for product in products:
        if product in columns.read_whole:
            return True
        for link in columns.flow.links[product]:
            read |= columns.leaving(link.source, link.positions).difference(columns.spanned(product))
    return len(read) > 1


def _leading_to(products: set[Node], columns: Columns) -> set[Node]:
    """The ops from the first that reads the sequence to the products, and the ops that only those read."""
    flow = columns.flow

    def sources(node: Node) -> list[Node]:
        computed = [x for x in flow.sources(node) if x.op is not None and x in columns.later and x not in flow.states]
        return [x for x in computed if columns.where(x) == columns.where(node)]

    before = reachable(products, sources)
    readers = products | (before & columns.read_whole.keys())
    inside = reachable(readers, lambda node: flow.users(node) & before)
    for node in reversed(in_order(before)):
        if flow.users(node) <= inside:
            inside.add(node)
    return inside - flow.states.keys()


def _adding_up(products: set[Node], columns: Columns) -> set[Node]:
    """The ops that sum the weighted steps, and that reshape the sum. A matrix product has summed them already."""
    flow = columns.flow
    finishing = {ops.reshape, ops.index}
    if len(products) > 1:
        finishing.add(ops.add)
    elif all(product.op is ops.multiply for product in products):
        finishing.add(ops.sum_)

    inside = set(products)
    for node in in_order(products):
        while len(flow.users(node)) == 1:
            (user,) = flow.users(node)
            reads_only_these = inside.issuperset(x for x in flow.sources(user) if x in columns.later)
            is_alongside = columns.where(user) == columns.where(node) and user not in flow.states
            if user.op not in finishing or not reads_only_these or not is_alongside:
                break
            if user.op is ops.sum_:
                finishing.remove(ops.sum_)
            inside.add(user)
            node = user
    return inside - flow.states.keys()
