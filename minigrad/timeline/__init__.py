"""The one model of what ran. `unroll`, `draw` and the page read it, and decide none of this themselves.

Start with model.py, which builds a `Timeline` in these stages:

the graph    replay runs it again; numbers and views mend its inputs; wiring says who uses and who holds what
its steps    paths and rounds/ give each op's round of its loop; rows/ finds the states; steps holds the result
its roles    roles: weight, input, initial state, target, mask or noise
its names    call_tree, syntax, signatures and source read the user's code; names and labels choose from that
its code     expressions finds the user's expression for each node; edits says whether the file has changed since
its cells    cells recognises the textbook's RNN, LSTM and GRU

Pictures also need to know where each element goes: flow and columns answer that. From those, calls, attention, pooling
and padding find the larger parts of an architecture.
"""
