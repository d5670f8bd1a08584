"""Writes presets.json, and first.json: what the first preset gives, for the site to show while Python loads.

It is a program of its own, because `playground.start` changes the interpreter that it runs in.
"""

import json
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE / "python"), str(HERE.parents[1])]

import playground  # noqa: E402
import playground.presets  # noqa: E402


def main(site: Path) -> None:
    presets = playground.presets.read(HERE / "presets")
    playground.start()
    first = {language: playground.run(presets[0]["code"], language) for language in ("en", "ko")}
    for result in first.values():
        if result["svg"] is None:
            sys.exit(f"The first preset gave no picture: {result['error'] or result['note']}")
    (site / "presets.json").write_text(json.dumps(presets, ensure_ascii=False), "utf-8")
    (site / "first.json").write_text(json.dumps(first, ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
