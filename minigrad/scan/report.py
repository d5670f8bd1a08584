"""What `last_scan` returns."""

from collections.abc import Sequence

from minigrad.support.console import printable


class ScanReport:
    """How a scan ran: its `backend` ("loop", "numpy" or "c"), the `reason` for that, and the generated `source`.

    If the backward pass has had to use a slower back end, the report names that one.
    """

    def __init__(self, backend: str, reason: str) -> None:
        self.backend = backend
        self.reason = reason
        self._sources: Sequence[str] = ()

    @property
    def source(self) -> str:
        """Empty for the loop. The backward pass is written when it first runs."""
        return "\n".join(self._sources)

    def _fall_back(self, backend: str, reason: str) -> None:
        self.backend = backend
        self.reason = reason

    def __repr__(self) -> str:
        return printable(f"ScanReport(backend={self.backend!r}, reason={self.reason!r})")
