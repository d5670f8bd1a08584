"""Read the presets: a .py file for each, and presets.toml with their order, titles and what to look at."""

import tomllib
from pathlib import Path
from typing import Any


def read(folder: Path) -> list[dict[str, Any]]:
    """The content of the site's presets.json."""
    presets = []
    for name, texts in tomllib.loads((folder / "presets.toml").read_text("utf-8")).items():
        code = (folder / f"{name}.py").read_text("utf-8")
        presets.append({"id": name, "title": texts["title"], "look": texts["look"], "code": code})
    return presets
