import linecache
import pkgutil
import re
from pathlib import Path

import pytest

import minigrad as mg

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"])
WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]


def name(page):
    return page.relative_to(ROOT).as_posix()


def is_shown(printed, shown):
    """A line of three dots stands for any number of whole lines."""
    lines = [r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in shown.splitlines(keepends=True)]
    return re.fullmatch("".join(lines), printed) is not None


def test_an_excerpt_must_have_whole_lines_in_their_order():
    assert is_shown("a\nb\nc\n", "...\nb\n...\n")
    assert not any(is_shown("a\nbb\nc\n", shown) for shown in ("...\nb\n...\n", "c\n...\na\n", "a\nbb\n"))


@pytest.mark.parametrize("page", WITH_CODE, ids=name)
def test_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    blocks = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text("utf-8"), re.S)
    for number, (code, shown) in enumerate(blocks):
        own_name = re.match(r"# (\w+\.py)\n", code)  # a finding prints it
        file = own_name[1] if own_name else f"{name(page)}, block {number}"
        # As a notebook does, since names are read from the source.
        monkeypatch.setitem(linecache.cache, file, (len(code), None, code.splitlines(keepends=True), file))
        exec(compile(code, file, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or is_shown(printed, shown), printed


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link


def test_readme_lists_every_page_and_both_syllabuses_every_tutorial():
    assert all(f"docs/{page.name}" in (ROOT / "README.md").read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for syllabus in ("README.ko.md", "examples/README.md"):
        text = (ROOT / syllabus).read_text("utf-8")
        listed = re.findall(r"^\| \[.*?(\d\d_\w+\.py)\)", text, re.M)  # the links that begin a table's rows
        assert listed == sorted(script.name for script in ROOT.glob("examples/[0-9]*.py"))


def test_api_reference_has_every_public_name_and_no_other():
    sections = re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## )", (ROOT / "docs/api.md").read_text("utf-8"), re.M | re.S)
    listed = {owner: set(re.findall(r"`(\w+)[`(]", text)) for owner, text in sections}
    for owner, names in listed.items():
        item = pkgutil.resolve_name(owner)
        if isinstance(item, type):
            public = {name for name in dir(item) if name[0] != "_"}
            assert public - (listed["minigrad"] if item is mg.Tensor else set()) <= names, owner
            assert names - public <= {"len", "unroll", "param_groups"}, owner
        else:
            assert names == set(item.__all__), owner
            modules = {f"{owner}.{name}" for name in names if isinstance(getattr(item, name), type(mg))}
            assert modules - {"minigrad.utils"} <= listed.keys()
