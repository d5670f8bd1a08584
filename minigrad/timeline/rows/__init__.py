"""From the rounds of loops to rows of time steps.

recurrence     what the rounds of one loop hand to each other, and which of that is a state
dividing       a loop's ops, divided among its rows and steps
incoming       where each step reads its states
single_steps   a cell that is called once
reading        where in a sequence each step reads
arranging      where each row stands, and which way it runs

This file chooses, among nested loops, the one that is time.
"""

from collections import Counter
from collections.abc import Iterator

from minigrad.engine import Node, ops
from minigrad.timeline.cells import lone_cell
from minigrad.timeline.rounds.declared import declared_runs
from minigrad.timeline.rounds.hidden_turns import inputs_by_round, regrouped, rounds_with_new_input
from minigrad.timeline.rounds.python_loops import python_runs
from minigrad.timeline.rounds.run import Run
from minigrad.timeline.rounds.sites import places_of
from minigrad.timeline.rounds.written_out import written_out_runs
from minigrad.timeline.rows.arranging import arranged
from minigrad.timeline.rows.dividing import rows_of
from minigrad.timeline.rows.recurrence import Recurrence
from minigrad.timeline.rows.single_steps import calls_of_built_in_cells, complete_single_step, other_calls_of_own_cells
from minigrad.timeline.steps import Row
from minigrad.support.grouping import gathered
from minigrad.timeline.wiring import Wiring


class Rows:
    """Finds the `rows` of a graph, each op's `site`, the running `totals`, and the inputs that are `in_sequence`."""

    def __init__(self, wiring: Wiring) -> None:
        self.rows: list[Row] = []
        self.totals: set[Node] = set()
        self.doubt = ""  # why the steps may be wrong, if they may
        self._wiring = wiring
        self._in_steps: dict[Node, int] = {}  # with each op's site

        for run in declared_runs(wiring):
            self._take(self._analyse(run))
        self._take_undeclared_loops()
        self.rows += calls_of_built_in_cells(wiring, self._in_steps)
        self.rows += other_calls_of_own_cells(wiring, self.rows)
        lone = None if self.rows else lone_cell(wiring)
        if lone is not None:
            complete_single_step(wiring, lone.steps[0])
            self.rows = [lone]

        self.rows, self.in_sequence = arranged(wiring, self.rows)
        self.site: dict[Node, int] = {}
        for nodes in gathered((node.call, node) for node in wiring.ops if node not in self._in_steps).values():
            self.site |= places_of(wiring, nodes)
        self.site |= self._in_steps

    def _take_undeclared_loops(self) -> None:
        """Of nested recurrences, time is the innermost that keeps reading new input. With none, the outermost."""
        without_input = []
        for run in self._runs_from_the_inside_out():
            recurrence = self._analyse(run)
            if recurrence.groups and self._reads_new_inputs(run):
                self._take(recurrence)
            elif recurrence.groups:
                without_input.append(run)

        # A loop is a surer sign than a repetition. One layer that is written out twice is no recurrence at all.
        loops = [run for run in reversed(without_input) if run.kind == "python"]
        written_out = [run for run in without_input if run.kind == "written out" and len(run.rounds) > 2]
        for run in filter(self._has_free_ops, loops + written_out):
            recurrence = self._analyse(run)
            if recurrence.groups:
                self._take(recurrence)

    def _runs_from_the_inside_out(self) -> Iterator[Run]:
        loops = python_runs(self._wiring.ops)
        for loop in filter(self._has_free_ops, reversed(loops)):
            yield from regrouped(self._wiring, loop)
        in_loops = {node for run in loops for nodes in run.rounds for node in nodes}
        yield from written_out_runs(self._wiring, self._in_steps, in_loops)

    def _has_free_ops(self, run: Run) -> bool:
        return any(node not in self._in_steps for nodes in run.rounds for node in nodes)

    def _reads_new_inputs(self, run: Run) -> bool:
        later_rounds = len(run.rounds) - 1
        with_new_input = [i for i in rounds_with_new_input(inputs_by_round(self._wiring, run)) if i > 0]
        return 2 * len(with_new_input) > later_rounds

    def _analyse(self, run: Run) -> Recurrence:
        recurrence = Recurrence(self._wiring, run, self._in_steps)
        self.totals.update(node for node in recurrence.totals if node not in self._in_steps)
        return recurrence

    def _take(self, recurrence: Recurrence) -> None:
        rows = rows_of(recurrence)
        for row in rows:
            for step in row.steps:
                self._in_steps |= {node: recurrence.site[node] for node in step.nodes}
                self.totals.difference_update(step.nodes)  # a sum within one step, by an inner loop
            if len(row.steps) == 1 and not row.steps[0].states:
                complete_single_step(self._wiring, row.steps[0])
            if not recurrence.run.is_declared:
                self.doubt = self.doubt or next(self._doubts(recurrence, row), "")
        self.rows += rows

    def _doubts(self, recurrence: Recurrence, row: Row) -> Iterator[str]:
        """Each completes "the time steps found may be wrong: ..."."""
        wiring = self._wiring
        if self._is_a_tree(recurrence, row):
            yield "the recurrence branches"
        if recurrence.run.kind != "written out":
            return

        if len({frozenset(step.states) for step in row.steps[:-1]}) > 1 or not row.steps[-1].states:
            yield "they do not all hand on the same states"
        uses: set[tuple[int | None, int]] = set()
        for step in row.steps:
            uses |= Counter(wiring.weight_of(node) for node in step.nodes if node.op is ops.matmul).items()
        if len(uses) > len(dict(uses)):
            yield "some may hold several rounds"

    def _is_a_tree(self, recurrence: Recurrence, row: Row) -> bool:
        """A round reads several values of one state, and yet no value is read by two rounds."""
        paths = self._wiring.paths
        making_states = {paths.of(state.call) for step in row.steps for state in step.states.values()}
        inside = {node for step in row.steps for node in step.nodes}
        handed = set()
        for source, user, _ in recurrence.carries:
            if source in inside and paths.of(source.call) in making_states:
                handed.add((source, recurrence.round_of[user]))
        received = Counter(reader for _, reader in handed)
        is_read_once = len(handed) == len(dict(handed))
        return is_read_once and max(received.values(), default=0) > max(len(step.states) for step in row.steps)
