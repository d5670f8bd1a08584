"""A shortcut for the walk, which changes no gradient."""

from minigrad.engine import ops
from minigrad.engine.graph import Shares
from minigrad.engine.support.total import Patch


def past_transposes(shares: Shares) -> Shares:
    """A Linear in a loop makes a new Wᵀ at each step. Sent straight to W, the steps' patches become one product."""
    *others, (weight, share) = shares
    if type(share) is not Patch or weight.op is not ops.permute or weight.inputs[1] != (1, 0) or weight.info:
        return shares
    a, b = share.operands
    return [*others, (weight.inputs[0], Patch(share.op, (b.T, a.T), share.shape[::-1], not share.by_columns))]
