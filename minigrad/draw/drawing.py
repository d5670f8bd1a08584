"""`mg.draw`, and what it returns."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from minigrad.api import Tensor
from minigrad.support.collector import collector_paused
from minigrad.support.files import write_file
from minigrad.timeline.given import roots_from
from minigrad.timeline.model import Roots, Timeline

if TYPE_CHECKING:
    from minigrad.draw.page import Page

_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")


def draw(
    root: Roots | Mapping[Any, Any] | None = None,
    *,
    detail: Literal["cell", "gate", "op"] | None = None,
    steps: Iterable[int] | slice | None = None,
    values: bool | None = None,
    grads: bool | None = None,
    labels: Iterable[object] | None = None,
    outputs: Iterable[object] | None = None,
    title: str | None = None,
    sample: int = 0,
    weights: Iterable[Tensor | str] | Tensor | str | bool | None = None,
    shapes: bool | None = None,
    legend: bool | None = None,
    scale: tuple[float, float] | None = None,
    language: Literal["en", "ko"] = "en",
    rolled: bool = False,
    jacobians: bool = False,
    blank: Literal["values", "grads", "both"] | None = None,
    source: bool = False,
) -> Drawing:
    """Draw the graph behind `root`, with time from left to right and the gradient on every edge.

    It works before or after `backward()`, and changes no `.grad`. Given several tensors, in tuples, lists or dicts,
    it shows the graph behind them all, and the gradients of the first if that is a scalar. In a dict, the loss counts
    as the first. After `%load_ext minigrad`, `draw()` with no tensor shows the latest `backward()`. For each option,
    None is the choice that reads best on a slide.

    detail: a box for each "cell", "gate" or "op".
    steps: the steps to show, counted as a list's indices are. The rest fold.
    values: whether boxes show their values.
    grads: whether gradients show. True needs a loss: one number that requires grad.
    labels: a word for each step, shown under its column.
    outputs: a word for each step's output, such as its tag, shown in the box of its prediction.
    title: a line above the picture.
    sample: which one to show, of a batch that ran one sample at a time.
    weights: the weights, or their names, that get a strip of each step's share. False shows no strip.
    shapes, legend: False hides them.
    scale: the gradients (low, high) at the two ends of the colour scale, to compare pictures.
    language: "en" or "ko", for every word that is not your own.
    rolled: one cell for each row, with its state looping back, and no numbers.
    jacobians: each step's factor ∂hₜ/∂hₜ₋₁ on its state's edge. For a vector, the spectral norm in the first sequence.
    blank: an exercise, with empty boxes for the computed "values", the "grads" or "both". Without it, you get the key.
    source: True puts your code in the page, linked to the picture. Without it, the page has none of your code.

    Returns a `Drawing`, which a notebook shows and `.save()` writes. Raises ValueError if `root` has no history, or if
    the picture would have more than 10,000 nodes.

    >>> output, _ = nn.LSTM(3, 4)(mg.randn(5, 1, 3))
    >>> "t = 5" in mg.draw(output.sum()).source
    True
    """
    from minigrad.draw.options import Options, checked

    as_typed: dict[str, Any] = {
        "detail": detail,
        "steps": steps,
        "values": values,
        "grads": grads,
        "labels": labels,
        "outputs": outputs,
        "title": title,
        "sample": sample,
        "weights": weights,
        "shapes": shapes,
        "legend": legend,
        "scale": scale,
        "language": language,
        "rolled": rolled,
        "jacobians": jacobians,
        "blank": blank,
        "source": source,
    }
    return Drawing(roots_from(root, "draw"), checked(Options(**as_typed)))


class Drawing:
    """The picture of a graph, as `mg.draw` returns it. A notebook shows it.

    `save` writes it to a file, `page` and `frames` step through it, and `graph` and `source` are its Graphviz graph
    and DOT text.

    >>> w = mg.tensor(0.5, requires_grad=True, name="w")
    >>> mg.draw(mg.tanh(w))
    <Drawing of 2 nodes: write it with .save("graph.svg")>
    """

    def __init__(self, _root: Roots | Timeline, _options: Any) -> None:
        from minigrad.draw.pipeline import picture_of  # here, so that `import minigrad` loads only NumPy
        from minigrad.draw.sample import chosen_sample

        self._timeline = _root if isinstance(_root, Timeline) else Timeline(_root, "draw")
        self._options = _options
        self._sample = chosen_sample(self._timeline, _options.sample)
        with collector_paused():
            self._picture = picture_of(self._timeline, _options, self._sample)

    @property
    def graph(self) -> Any:
        """A `graphviz.Digraph` with every position fixed. What you restyle in it shows in the saved picture."""
        return self._picture.graph

    @property
    def source(self) -> str:
        """The picture as DOT text, with your changes to `graph`. Reading it needs no Graphviz."""
        return str(self.graph.source)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture to `path`, and return that as a `Path`.

        The suffix chooses the format: .svg, .png, .pdf, .dot, or .html for the page that steps through the graph.
        The folder must exist. Every format but .dot needs Graphviz: the system's, or else pygraphviz's copy.
        An existing file is replaced only once the new one is complete.
        """
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(f"cannot save {path.name!r}: the name must end in one of {', '.join(_SUFFIXES)}")
        write_file(path, self._encoded(suffix))
        return path

    def _encoded(self, suffix: str) -> bytes:
        if suffix == ".dot":
            return self.source.encode()
        if suffix == ".svg":
            return self._picture.svg().encode()
        if suffix == ".html":
            return self.page().html.encode()
        return self._picture.rendered(suffix[1:])

    def page(self) -> Page:
        """The page that steps through the forward and the backward pass, op by op, at all three details.

        A notebook shows it, and its `.html` is one file that needs no network. It holds at most 500 steps: choose
        some of a longer sequence with `steps=`.
        """
        from minigrad.draw.page import Page

        if self._options.blank:
            raise ValueError("the page shows every number: leave out blank=, or save as .svg, .png or .pdf")
        return Page(self._timeline, self._options, self._sample, self._picture)

    def frames(self) -> list[Drawing]:
        """A drawing for each time step of the forward pass, and then of the backward pass, for overlays or a GIF.

        All have this drawing's size and layout, and the last shows all of it. A run of folded steps is one frame.

        >>> len(mg.draw(nn.RNN(3, 4)(mg.randn(5, 1, 3))[0].sum()).frames())
        10
        """
        drawings = []
        for picture in self._picture.frames():
            drawing = copy.copy(self)
            drawing._picture = picture
            drawings.append(drawing)
        return drawings

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._picture.for_notebooks()

    def __repr__(self) -> str:
        return f'<Drawing of {len(self._picture.layout.shapes)} nodes: write it with .save("graph.svg")>'
