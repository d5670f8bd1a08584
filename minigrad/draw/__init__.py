"""From a recorded graph to a picture, in stages. Each reads what the one before returned, and leaves it unchanged.

boxes/      Timeline → Diagram    labelled boxes and the wires between them, with no sizes or positions
layout/     Diagram → Layout      a shape for each box and an arrow for each wire
paint/      Layout → DOT          colours, gradients and margins. For the page, it paints SVG stencils instead
page/       pictures → HTML       the page that steps through both passes

drawing.py    `draw`, the user's call, and the `Drawing` that it returns
options.py    the arguments of `draw`, checked
pipeline.py   the picture as it was asked for, or a plainer one if that fails a check
fitting.py    runs the first three stages until the result fits a slide
checks.py     what must hold of every picture
sample.py     the one sample that is shown, of several that ran one at a time
picture.py    that result: one graph at one detail
render.py     runs Graphviz, which turns DOT into SVG, PNG or PDF
rolled.py     a diagram with one cell for all the steps
frames.py     what each frame of an animation shows
links.py      each box's place and expressions, for an editor beside the picture
text.py       numbers and names as lines of text
wording.py    the Korean for minigrad's own words
"""

from minigrad.draw.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
