"""Maze routing: each wire takes the cheapest right-angled path between placed boxes, found by A* search."""

import functools
import heapq
import itertools
from collections import defaultdict
from typing import NamedTuple

from minigrad.draw.layout.shapes import Point, Shape, is_in_rectangle

# Each penalty costs as much as a wire of this length.
_BEND = 24
_CROSSING = 14
_OFF_CENTRE = 20
_OVERLAP = 2000
_SHARED = 0.6  # the cost of a unit of length where wires from one box run together


class Footprint(NamedTuple):
    """All that routing reads of a shape."""

    at: Point
    width: float
    height: float
    round: bool

    @staticmethod
    def of(shape: Shape) -> "Footprint":
        return Footprint(shape.at, shape.width, shape.height, shape.round)

    def covers(self, point: Point, margin: float) -> bool:
        return is_in_rectangle(point - self.at, self.width, self.height, margin)


class FloorPlan(NamedTuple):
    """The grid lines `xs` and `ys` run through the centre of every box, and between the boxes."""

    boxes: tuple[Footprint, ...]
    xs: frozenset[float]
    ys: frozenset[float]


@functools.lru_cache(32)  # fitting a picture lays the same cell out several times, and so does the next picture
def routes(floor: FloorPlan, wires: tuple[tuple[Footprint, Footprint], ...]) -> list[list[Point]]:
    """The path of each wire from its source to its target. An earlier wire has the first choice."""
    maze = _Maze(floor)
    return [maze.route(source, target) for source, target in wires]


class _Candidate(NamedTuple):
    """A path so far. The heap orders these by `estimate`, and then by `serial`."""

    estimate: float  # of the cost of the whole path
    serial: int
    cost: float
    path: list[Point]
    heading: complex  # the direction of the last move, or 0


class _Maze:
    def __init__(self, floor: FloorPlan) -> None:
        self.neighbours = _grid_graph(sorted(floor.xs), sorted(floor.ys))
        self.box_at: dict[Point, Footprint] = {}
        for box in floor.boxes:
            for point in self.neighbours:
                if box.covers(point, 3):
                    self.box_at[point] = box
        # For the points and segments that wires have taken, the source of the wire.
        self.point_owners: dict[Point, Footprint] = {}
        self.segment_owners: dict[frozenset[Point], Footprint] = {}

    def route(self, source: Footprint, target: Footprint) -> list[Point]:
        """The ends and the corners of a new wire. It starts inside the source and ends inside the target."""
        path = self._cheapest_path(source, target)
        for point in path[1:-1]:
            self.point_owners[point] = source
        for segment in itertools.pairwise(path):
            self.segment_owners[frozenset(segment)] = source

        corners = []
        for before, point, after in zip(path, path[1:], path[2:], strict=False):
            if before.real != after.real and before.imag != after.imag:
                corners.append(point)
        return [path[0], *corners, path[-1]]

    def _cheapest_path(self, source: Footprint, target: Footprint) -> list[Point]:
        ends = self._terminals(target)
        serials = itertools.count()
        waiting: list[_Candidate] = []
        for point, cost in self._terminals(source).items():
            heapq.heappush(waiting, _Candidate(cost, next(serials), cost, [point], 0j))

        seen = set()
        while True:
            best = heapq.heappop(waiting)
            here = best.path[-1]
            if here in ends:
                return best.path
            if (here, best.heading) in seen:
                continue
            seen.add((here, best.heading))
            for there in self.neighbours[here]:
                heading = (there - here) / abs(there - here)
                cost = best.cost + self._segment_cost(here, there, source) + ends.get(there, 0)
                if best.heading and heading != best.heading:
                    cost += _BEND
                if self.box_at.get(there) not in (None, source, target):
                    cost += _OVERLAP
                estimate = cost + _SHARED * _manhattan(target.at - there)
                heapq.heappush(waiting, _Candidate(estimate, next(serials), cost, [*best.path, there], heading))

    def _segment_cost(self, here: Point, there: Point, source: Footprint) -> float:
        length = abs(there - here)
        owner = self.segment_owners.get(frozenset((here, there)))
        if owner == source:
            return _SHARED * length
        cost = length
        if self.point_owners.get(there) not in (None, source):
            cost += _CROSSING
        if owner is not None:
            cost += _OVERLAP
        return cost

    def _terminals(self, box: Footprint) -> dict[Point, float]:
        """Where a wire may end, and at what cost: at the centre or, in a wide box, beside it."""
        terminals: dict[Point, float] = {}
        if not box.round:
            for point in self.neighbours:
                if point.imag == box.at.imag and box.covers(point, -6):
                    terminals[point] = _OFF_CENTRE
        terminals[box.at] = 0
        return terminals


def _grid_graph(xs: list[float], ys: list[float]) -> dict[Point, list[Point]]:
    """The neighbours of each crossing. No wire runs along the outermost lines, which are the cell's outline."""
    lines = []
    for y in ys[1:-1]:
        lines.append([complex(x, y) for x in xs])
    for x in xs[1:-1]:
        lines.append([complex(x, y) for y in ys])

    neighbours = defaultdict(list)
    for line in lines:
        for first, second in itertools.pairwise(line):
            neighbours[first].append(second)
            neighbours[second].append(first)
    return neighbours


def _manhattan(offset: Point) -> float:
    return abs(offset.real) + abs(offset.imag)
