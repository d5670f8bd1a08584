"""What makes the engine fast, or serves views and tools. Backpropagation can be understood without it.

Speed and accuracy
    total        adds up the shares of a gradient
    shortcut     sends a share past a Linear's transpose
    kernels      matrix products
    sums         sums along axes
    formulas     hands a function of large arrays to the compiler
    threads      the user's limits on threads
    workers      the threads that share rows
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
