"""From a recorded graph to a picture.

flow, columns   which op feeds which, seen through slicing and stacking; and the step of each element
scene, groups   boxes and wires for every step (inside: within a cell; folding: fewer steps)
labels          what each box says
grid, routes    positions for the boxes and the wires (classic and layered: within a cell)
picture         all of that, and the margins, painted on a canvas as DOT
drawing         `mg.draw`, and saving (render runs Graphviz; page makes the page that steps through the graph)
"""

from minigrad.draw.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
