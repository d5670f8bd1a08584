"""What `last_scan` tells."""

from __future__ import annotations

from collections.abc import Sequence


class ScanReport:
    """How a scan ran: its `backend` ("loop", "numpy" or "c"), the `reason` for that, and the generated `source`."""

    def __init__(self, backend: str, reason: str, sources: Sequence[str] = ()) -> None:
        self.backend, self.reason, self._sources = backend, reason, sources

    @property
    def source(self) -> str:
        """Empty for the loop. The backward pass is written when it first runs."""
        return "\n".join(self._sources)

    def __repr__(self) -> str:
        return f"ScanReport(backend={self.backend!r}, reason={self.reason!r})"
