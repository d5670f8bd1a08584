"""A canvas for an exercise. Everything takes the room that it has in the key, but no answer is written down."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from minigrad.draw.layout.shapes import Point, Shape
from minigrad.draw.options import Options
from minigrad.draw.paint.dot import Dot, table
from minigrad.draw.paint.scale import Scale
from minigrad.draw.text import ALARM, GREY, RED, Line, extent

_BLANK_WIDTH = 42  # outside a shape. It is the same for every answer, so it does not tell the sign or the digits
_LEAST_WIDTH = 14
_LARGE_TYPE = 14


class Exercise(Dot):
    def __init__(self, scale: Scale, options: Options) -> None:
        super().__init__(scale, options.language)
        self.tells_gradients = not options.blanks_grads
        self._tells_values = not options.blanks_values

    @contextmanager
    def telling_gradients(self) -> Iterator[None]:
        marks, halos, count = len(self._marks), len(self._halos), self._count
        yield
        if not self.tells_gradients:
            del self._marks[marks:], self._halos[halos:]
            self._count = count  # a gap in the names would tell which shares are 0

    def _is_asked(self, line: Line) -> bool:
        is_told = self.tells_gradients if line.is_gradient else self._tells_values
        return bool(line.answer) and not is_told

    def _question(self, line: Line) -> Line:
        """The words before the answer, in a colour that does not tell a NaN."""
        if not self._is_asked(line):
            return line
        usual_colour = RED if line.is_gradient else GREY
        colour = usual_colour if line.colour == ALARM else line.colour
        return line._replace(text=line.text.rpartition(line.answer)[0], colour=colour)

    def _write_shape(self, shape: Shape, lines: Sequence[Line]) -> None:
        super()._write_shape(shape, [self._question(line) for line in lines])

    def _write_text(self, name: str, centre: Point, width: float, height: float, lines: Sequence[Line]) -> None:
        questions = [self._question(line) for line in lines]
        if [line.text for line in questions] == [""]:  # it stands alone, so there is room for a taller one
            questions = [questions[0]._replace(size=_LARGE_TYPE)]
        blanks = [line.width + _BLANK_WIDTH for line in questions if self._is_asked(line)]
        super()._write_text(name, centre, max([extent(questions).width, *blanks]), height, questions)

    def _markup(self, line: Line, shape: Shape | None) -> str:
        """In a shape, the empty box takes all the width that is left."""
        if not self._is_asked(line):
            return line.markup
        width: float = _BLANK_WIDTH
        if shape is not None:
            room = 0.65 * shape.width if shape.round else shape.width - 12
            width = max(room - line.width, _LEAST_WIDTH)
        size = f'FIXEDSIZE="TRUE" WIDTH="{width:.0f}" HEIGHT="{line.height:.0f}"'
        blank = f'<TD {size} BORDER="1" COLOR="{line.colour}" BGCOLOR="white"></TD>'
        words = f'<TD ALIGN="RIGHT">{line.markup}</TD>' if line.text else ""
        return table([words + blank])
