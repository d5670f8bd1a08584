"""The playground's Python in this process. Each result goes through JSON, as it does in the browser."""

import importlib
import json
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "tools/playground"
sys.path.insert(0, str(SOURCE / "python"))
playground = importlib.import_module("playground")
PRESETS = {preset["id"]: preset for preset in importlib.import_module("playground.presets").read(SOURCE / "presets")}


def run(code, language="en"):
    return json.loads(json.dumps(playground.run(code, language), allow_nan=False))


def view(name, language="en"):
    return json.loads(json.dumps(playground.view(name, language), allow_nan=False))


def texts(result):
    """The lines of text in a result's picture."""
    assert result["svg"], result
    return ["".join(text.itertext()) for text in ElementTree.fromstring(result["svg"]).iterfind(".//{*}text")]
