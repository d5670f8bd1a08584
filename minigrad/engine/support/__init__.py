"""What makes the engine fast, or serves views and tools. Backpropagation can be understood without it."""
