"""A shortcut for the walk, which changes no gradient."""

from minigrad.engine import ops
from minigrad.engine.graph import Node, Shares
from minigrad.engine.support.total import Product


def past_transposes(shares: list[tuple[Node, object]]) -> Shares:
    """A Linear in a loop makes a new Wᵀ at each step. Sent straight to W, the steps' shares become one product."""
    if not shares:
        return shares
    node, share = shares[-1]
    if node.op is not ops.permute or type(share) is not Product:
        return shares
    weight, axes = node.inputs
    is_watched = node.info is not None  # by a hook or `retain_grad`, which must see its gradient
    if axes != (1, 0) or is_watched:
        return shares
    transposed = Product(share.right.T, share.left.T, weight.shape, not share.by_columns)
    return [*shares[:-1], (weight, transposed)]
