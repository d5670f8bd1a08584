"""The Korean for all that minigrad itself writes. A translation has the same `{fields}` as its English."""

KOREAN: dict[str, str] = {}
