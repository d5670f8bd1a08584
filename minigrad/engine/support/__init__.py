"""What makes the engine fast, or serves views and tools. Backpropagation can be understood without it.

Speed and accuracy
    total        adds up the shares of a gradient
    shortcut     sends a share past a Linear's transpose
    kernels      matmul and sigmoid
    sums         sums along axes
    pieces       large arrays, a piece at a time
    allocator    keeps freed memory for the next update

Views and writes in place
    memory       a tensor's array after writes
    views        tensors that share a storage
    storage      copy-on-write, and memory that is shared with NumPy
    layouts      shared memory in saved files

Tools
    tools        what pictures, checks and the compiler ask of the engine
    labels       a tensor's name, and other notes for pictures
    training     counts the updates of each leaf, for `diagnose`
    hooks        `register_hook`
    rehearsal    runs a user's code without its effects
    blocks       the `with` blocks that `no_grad` is made of
"""
