"""The one model of what ran. `unroll`, `draw` and the page read it, and decide none of this themselves."""
