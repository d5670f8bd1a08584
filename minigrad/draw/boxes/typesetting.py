"""Which of a diagram's names are set as symbols. The user's words for steps and outputs, and titles, stay as typed."""

from collections.abc import Sequence

from minigrad.draw.boxes.numbers import BLUE
from minigrad.draw.boxes.parts import Diagram
from minigrad.draw.symbols import symbols_in
from minigrad.draw.text import Line


def typeset(diagram: Diagram) -> None:
    """Every line keeps its text as typed. It only learns which of its names are symbols."""
    boxes = list(diagram.boxes)
    for box in diagram.boxes:
        if box.inside is not None:
            boxes += box.inside.boxes
    weights = [line for lines in diagram.row_labels.values() for line in lines if line.colour == BLUE]

    texts = {line.text for box in boxes for line in box.lines[bool(box.word) :]}
    texts.update(line.text for line in weights)
    texts.update(strip.name for strip in diagram.strips)
    texts.update(wire.state for wire in diagram.wires if wire.state)
    symbols = diagram.symbols = symbols_in(texts)

    def with_symbols(lines: Sequence[Line]) -> list[Line]:
        return [line if line.symbols == symbols else line._replace(symbols=symbols) for line in lines]

    for box in boxes:
        first = 1 if box.word else 0
        box.lines[first:] = with_symbols(box.lines[first:])
    for wire in diagram.wires:
        wire.factor = with_symbols(wire.factor)
    for lines in diagram.row_labels.values():
        lines[:] = [line._replace(symbols=symbols) if line.colour == BLUE else line for line in lines]
