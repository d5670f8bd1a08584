"""Attention, known by what it does: it reads a whole sequence, and weighs the steps by numbers that sum to 1."""

from collections.abc import Iterator

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.timeline.columns import Columns
from minigrad.timeline.wiring import in_order


def attentions(columns: Columns) -> Iterator[tuple[Node, list[Node]]]:
    """For each attention, its weights, and its ops from the query's projection to the weighted sum."""
    flow, done = columns.flow, set[Node]()
    for last in reversed(flow.nodes):
        if last in columns.read_whole and last not in flow.states and last not in done:
            nodes = in_order(_ending_at(last, columns))
            done.update(nodes)
            shares = [x for x in nodes if x.op in (ops.exp, ops.divide) and distributions(flow.timeline.values[x]).size]
            if shares:
                yield shares[0], nodes


def _ending_at(last: Node, columns: Columns) -> set[Node]:
    """The ops between the readers of a sequence, what only those read, and the sum over the steps."""
    flow, where = columns.flow, columns.where(last)

    def sources(node: Node) -> list[Node]:
        linked = (x for x in flow.sources(node) if x.op and x not in flow.states)
        return [x for x in linked if x in columns.later and columns.where(x) == where]

    before = reachable([last], sources)
    inside = reachable(filter(columns.read_whole.__contains__, before), lambda node: flow.users(node) & before)
    for node in reversed(in_order(before)):
        if flow.users(node) <= inside:
            inside.add(node)
    finishing = (ops.reshape, ops.index) if last.op is ops.matmul else (ops.reshape, ops.index, ops.sum_)
    while len(users := flow.users(last)) == 1:
        last = users.pop()
        if last.op not in finishing or last in flow.states or columns.where(last) != where:
            break
        inside.add(last)
    return inside


def distributions(array: Array) -> Array:
    """The array as rows that each sum to 1. No rows, if it has no axis along which it does."""
    for axis in reversed(range(array.ndim)):
        if array.shape[axis] > 1 and np.allclose(array.sum(axis), 1, atol=1e-3):
            return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
    return np.empty((0, 0))
