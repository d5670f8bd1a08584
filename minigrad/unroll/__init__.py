"""A graph regrouped by step, layer and direction, and the numbers of backpropagation through time."""
