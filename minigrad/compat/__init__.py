"""Stand-ins for PyTorch, and the names in old pickles. Nothing here is needed to understand the engine."""
