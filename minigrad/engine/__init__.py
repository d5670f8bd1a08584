"""The engine: ops, the graph they leave, and the walk back through it. It knows nothing of layers or pictures.

All of backpropagation through time is in five files. Read them in this order:

op           what an op is
ops/basic    arithmetic, tanh, sigmoid, matmul, sum, concat and slice, each beside its derivative
graph        nodes, the chain rule at one node, and the walk
recording    running an op on tensors, and leaving a node
backward     seeds, hooks and `.grad`

The others can wait: ops/others (the remaining primitives), total (fast and accurate addition), views and storage
(writes), layouts (shared memory in files), scope and blocks (grad mode), tools (what pictures and the compiler need),
errors, and three that only save time: allocator, pieces and shortcut.

The rest of minigrad imports what it commonly needs from here.
"""

from minigrad.engine import ops
from minigrad.engine.support.blocks import Block
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import Node, Role, Shares, TensorInfo, backpropagate, chain_rule, history, reachable
from minigrad.engine.op import PRIMITIVES, Array, Axes, Key, Op, Shape, elementwise, primitive
from minigrad.engine.recording import wrap
from minigrad.engine.scope import SCOPE, Loop, Scope, current_scope, enable_grad, no_grad, scoped
from minigrad.engine.support.tools import Fused, Observer, confined_to, escape, gradients_at
from minigrad.engine.support import layouts, tools, views
