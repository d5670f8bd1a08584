"""The engine: ops, the graph that they leave, and the walk back through it.

All of backpropagation through time is in api/tensor.py and five files here. Read them in this order:

op           what an op is
ops/basic    arithmetic, tanh, sigmoid, matmul, sum, concat and slice, each beside its derivative
graph        nodes, the chain rule at one node, and the walk
recording    the forward pass: running an op on tensors, and leaving a node
backward     the backward pass: from the loss to `.grad`

Beside them are ops/others (the remaining ops), scope (`no_grad`, and the current module and time step) and errors.
The folder support/ makes the engine fast, and serves views and tools.

The rest of minigrad imports what it commonly needs from here.
"""

from minigrad.engine import ops
from minigrad.engine.support.blocks import Block
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import Node, Shares, TensorInfo, backpropagate, chain_rule, history, reachable
from minigrad.engine.op import PRIMITIVES, Array, Axes, Key, Op, Shape, elementwise, primitive
from minigrad.engine.recording import wrap
from minigrad.engine.scope import SCOPE, Loop, Scope, current_scope, enable_grad, no_grad, scoped
from minigrad.engine.support.calls import Call
from minigrad.engine.support.origins import Origin, note_copy, note_made_from, origin_of
from minigrad.engine.support.labels import Role
from minigrad.engine.support.tools import Fused, Observer, confined_to, escape, gradients_at
from minigrad.engine.support import layouts, tools, views
