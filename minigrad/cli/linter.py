"""Print the findings of a training as it runs, each once, and then leave it alone."""

import dataclasses
from collections.abc import Callable

from minigrad.api import Tensor
from minigrad.cli.messages import or_say_why_not
from minigrad.diagnose import Finding, findings_in
from minigrad.diagnose.updates import Leaves, findings_in_updates, weights_in
from minigrad.engine import TensorInfo
from minigrad.timeline.model import Timeline

# An update may take many passes. These are checked, until there have been enough updates.
_CHECKED_PASSES = frozenset({*range(1, 17), 32, 64, 128, 256, 512, 1024})
_FIRST_ROUND = 2  # the checks need two updates
_LAST_ROUND = 3  # one more, for a program that updates two networks in turn


class Linter:
    def __init__(self, name_of_file: Callable[[str], str] = str) -> None:
        self._name_of_file = name_of_file
        self._printed: set[tuple[str, str, int]] = set()
        self._weights: set[TensorInfo] = set()
        self._passes = 0
        self._earlier_rounds: int | None = 0
        self._is_done = False

    def start_again(self) -> None:
        """Wait for new updates. The earlier ones were made by code that may have been fixed since."""
        self._weights = set()
        self._passes = 0
        self._earlier_rounds = None
        self._is_done = False

    def check_pass(self, timeline: Timeline) -> None:
        with or_say_why_not("checks of this pass"):
            self._weights = weights_in(timeline)
            self._print(findings_in(timeline))

    def check_updates(self, loss: Tensor) -> None:
        """Call it after each `backward()`. It walks the graph of a few early passes, and replays none."""
        self._passes += 1
        if self._is_done or self._passes not in _CHECKED_PASSES:
            return
        self._is_done = True  # a check that fails is not tried again
        with or_say_why_not("checks of the updates"):
            leaves = Leaves(loss, self._weights)
            if self._earlier_rounds is None:
                self._earlier_rounds = leaves.rounds
            rounds = leaves.rounds - self._earlier_rounds
            if rounds >= _FIRST_ROUND:
                self._print(findings_in_updates(leaves))
            self._is_done = rounds >= _LAST_ROUND

    def _print(self, findings: list[Finding]) -> None:
        for finding in findings:
            key = (finding.kind, finding.file, finding.line)
            if key not in self._printed:
                self._printed.add(key)
                print(dataclasses.replace(finding, file=self._name_of_file(finding.file)), flush=True)
