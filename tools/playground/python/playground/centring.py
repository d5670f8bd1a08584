"""Centre a picture's labels. The browser's Graphviz knows no font, so it guesses where each line must start."""

import functools
import re

_LEFT_EDGE = re.compile(r'\bbb="([^,]*),')
_NODE_IN_DOT = re.compile(r'^\t\w+ \[id=(\w+) pos="([^,]*),', re.MULTILINE)
_NODE_IN_SVG = re.compile(r'<g id="(\w+)" class="node.*?</g>', re.DOTALL)
# In an exercise, a line may be followed by the empty box for its answer.
_LINE = re.compile(
    r'text-anchor="start" x="[^"]*"(?P<rest>.*</text>\n)(?=<polygon fill="white" [^>]*points="(?P<box>[^,]*),|)'
)


def centred(svg: str, dot: str) -> str:
    """Anchor each line at its node's centre. The browser then centres it, whatever font it has."""
    left_edge = float(_LEFT_EDGE.findall(dot)[0])
    centres = {name: float(x) - left_edge for name, x in _NODE_IN_DOT.findall(dot)}

    def centred_node(node: re.Match[str]) -> str:
        if node[1] not in centres:  # the user added it to `Drawing.graph`
            return node[0]
        return _LINE.sub(functools.partial(_anchored, centres[node[1]]), node[0])

    return _NODE_IN_SVG.sub(centred_node, svg)


def _anchored(centre: float, line: re.Match[str]) -> str:
    if line["box"]:
        return f'text-anchor="end" x="{line["box"]}"{line["rest"]}'
    return f'text-anchor="middle" x="{centre:.2f}"{line["rest"]}'
