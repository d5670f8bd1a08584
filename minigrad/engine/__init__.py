"""The engine: ops, the graph they leave, and the Tensor. It knows nothing of layers or pictures.

Read in this order: op, ops, graph, recording, tensor. The folder is internal; `minigrad` exports its public names.
"""

__all__: list[str] = []
