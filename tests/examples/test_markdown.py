"""A tutorial's prose means the same once a notebook renders it as Markdown."""

import itertools
import re

import pytest

from tests.examples.cells import EXAMPLES

LIST_ITEM = re.compile(r"# +(\d+[.)]|[-+*])( |$)")


def accidental_items(text):
    """Lines that only the wrapping made start like a list item: the line before stops within a sentence."""
    found = []
    for cell in re.findall(r"^# %% \[markdown\]\n(.*?)(?=^# %%|\Z)", text, re.MULTILINE | re.DOTALL):
        prose = re.sub(r"\$\$.*?\$\$", "formula.", cell, flags=re.DOTALL)
        for before, line in itertools.pairwise(prose.splitlines()):
            ends_a_thought = before == "#" or before.startswith("# #") or re.search(r"([.:;?!][*)\"]*|`)$", before)
            if LIST_ITEM.match(line) and not ends_a_thought:
                found.append(line)
    return found


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("[0-9]*.py")), ids=lambda script: script.stem)
def test_no_line_becomes_a_list_item_by_accident(script):
    assert accidental_items(script.read_text("utf-8")) == []


@pytest.mark.parametrize("line", ["#    39. Why?", "# 2) and more", "# - b", "# 7."])
def test_a_planted_line_is_found(line):
    assert accidental_items(f"# %% [markdown]\n# Try:\n# 1. The answer is\n{line}\n# %%\n") == [line]
