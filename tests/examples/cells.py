"""A tutorial as the cells that a notebook makes of it."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def script_of(number):
    (script,) = EXAMPLES.glob(f"{number:02}_*.py")
    return script


def sources_of(script):
    """{first line: source} of the code cells."""
    text = script.read_text("utf-8")
    cells = re.finditer(r"^# %%\n.*?(?=^# %%|\Z)", text, re.MULTILINE | re.DOTALL)
    return {text.count("\n", 0, cell.start()) + 1: cell[0] for cell in cells}


def cells_of(script):
    """The same, compiled. Lines keep their numbers, since pictures read names from the source."""
    return {line: compile("\n" * (line - 1) + cell, script, "exec") for line, cell in sources_of(script).items()}


def code_in(number, exercise):
    """What an exercise has in backticks."""
    exercises = script_of(number).read_text("utf-8").split("## Things to try")[1]
    return re.findall(r"`(.+?)`", re.split(r"\n# \d\. ", exercises)[exercise])
