"""The bar charts under the grid. Each is a strip, and shows each step's share of one weight's gradient."""

import math
from collections import Counter

from minigrad.draw.boxes.strips import Strip
from minigrad.draw.frames import Frame
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import LEFT, RIGHT
from minigrad.draw.layout.slots import Slot
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import GREY, RED, Line, gradient_line, number
from minigrad.draw.wording import translated

_HEIGHT = 26
_BETWEEN_STRIPS = 24
_MOST_BARS = 120
_MOST_TICKS = 8


def paint_strips(canvas: Canvas, grid: Grid, strips: list[Strip], frame: Frame) -> None:
    """The strips of one sequence stand one under another. Those of different sequences stand side by side."""
    ceiling = canvas.bottom - 8
    step_slots = [slot for slot in grid.slots if slot.span]
    unreached = {grid.slot[box] for box in grid.boxes if box.step and not frame.has_gradient(box)}
    painted = Counter[Slot]()  # how many lines of strips are taken under each slot
    for strip in strips:
        slots = [slot for slot in step_slots if not strip.shares.keys().isdisjoint(slot.span)]
        line = max(painted[slot] for slot in slots)
        for slot in slots:
            painted[slot] = line + 1
        base = ceiling - _HEIGHT - (_HEIGHT + _BETWEEN_STRIPS) * line
        left = slots[0].edge(LEFT)
        right = slots[-1].edge(RIGHT)

        with canvas.only_if(frame.is_backward):
            caption = _caption(strip, canvas.language, canvas.symbols)
            if slots[0] is step_slots[0]:
                canvas.text(complex(left - 8, base + 5), *caption, align=LEFT)
            else:
                canvas.text(complex(right + 8, base + 5), *caption, align=RIGHT)
        canvas.bar(complex((left + right) / 2, base), right - left, 0.8, "#c3ccd8")  # the axis

        has_folds = any(len(slot.span) > 1 for slot in slots)
        if has_folds:
            _paint_evenly(canvas, left, right, base, _shares_so_far(strip, slots, unreached))
        else:
            _paint_under_steps(canvas, strip, slots, base, unreached)


def _caption(strip: Strip, language: str, symbols: frozenset[str]) -> list[Line]:
    total = translated(strip.total, language)
    return [
        Line(translated("each step's share of", language), 10, GREY),
        Line(f"∂L/∂{strip.name}", 11, symbols=symbols),
        Line(total, 10, RED, is_gradient=True, answer=total.split()[-1]),
    ]


def _paint_under_steps(canvas: Canvas, strip: Strip, slots: list[Slot], base: float, unreached: set[Slot]) -> None:
    for slot in slots:
        share = strip.shares.get(slot.span.start, 0)
        label = gradient_line(share)._replace(text=number(share))
        with canvas.only_if(slot not in unreached):
            _paint_bar(canvas, slot.middle, base, 30, share)
            canvas.text(complex(slot.middle, base - 9), label)


def _shares_so_far(strip: Strip, slots: list[Slot], unreached: set[Slot]) -> list[float]:
    """Every step's share, with 0 where the backward pass has not arrived in this frame."""
    reached: set[int] = set()
    for slot in slots:
        if slot not in unreached:
            reached.update(slot.span)
    return [strip.shares[column] if column in reached else 0 for column in sorted(strip.shares)]


def _paint_evenly(canvas: Canvas, left: float, right: float, base: float, shares: list[float]) -> None:
    """Bars on an axis of their own. If the steps are too many for a bar each, a bar shows the largest of a few."""
    count = len(shares)
    steps_per_bar = math.ceil(count / _MOST_BARS)
    step_width = (right - left) / count
    for start in range(0, count, steps_per_bar):
        group = shares[start : start + steps_per_bar]
        x = left + (start + len(group) / 2) * step_width
        _paint_bar(canvas, x, base, 0.8 * len(group) * step_width, max(group, key=_prominence))

    stride = _tick_stride(count)
    for t in sorted({1, *range(stride, count + 1, stride)}):
        x = left + (t - 0.5) * step_width
        canvas.text(complex(x, base - 9), Line(str(t), 9, GREY))


def _prominence(share: float) -> float:
    return math.inf if math.isnan(share) else abs(share)


def _tick_stride(count: int) -> int:
    """The first of 1, 2, 5, 10, 20, 50, ... that gives few enough ticks."""
    power = 1
    while True:
        for stride in (power, 2 * power, 5 * power):
            if stride * _MOST_TICKS >= count:
                return stride
        power *= 10


def _paint_bar(canvas: Canvas, x: float, base: float, width: float, share: float) -> None:
    if share:
        height = 6 + (_HEIGHT - 6) * canvas.scale.fraction(share)
        with canvas.telling_gradients():
            canvas.bar(complex(x, base + height / 2), width, height, canvas.scale.colour(share))
