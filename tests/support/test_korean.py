"""The one table of words: it has all that the package says, and nothing else."""

import ast
import functools
import importlib
import re
import string
from collections import Counter
from pathlib import Path

import pytest

import minigrad as mg
from minigrad.draw.wording import GATES, NOTES, translated
from minigrad.engine.op import PRIMITIVES
from minigrad.support import korean
from minigrad.support.korean import KOREAN
from minigrad.support.words import say
from minigrad.unroll import sentences

PACKAGE = Path(mg.__file__).parent
TABLE = Path(korean.__file__)
FOUND_IN_TEXT = korean.GATES | korean.CAPTIONS | korean.NOTES
FORMULAS = {text for op in PRIMITIVES.values() for text in (op.formula, *op.derivatives)}


@functools.cache
def trees():
    return {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py") if path != TABLE}


@functools.cache
def literals():
    """Every string in the package's code, without the docstrings."""
    nodes = [node for tree in trees().values() for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return {node.value for node in constants if isinstance(node.value, str)}


def texts_of(node, path):
    """The texts that an argument can be, if it is a literal, a module's constant, or a choice among those."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.IfExp():
            return texts_of(node.body, path) + texts_of(node.orelse, path)
        case ast.Subscript():
            return texts_of(node.value, path)
        case ast.Name(id=name) | ast.Attribute(attr=name) if name.isupper():
            module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
            value = eval(ast.unparse(node), vars(importlib.import_module(module)))
            return [value] if isinstance(value, str) else list(value.values() if isinstance(value, dict) else value)
    assert not isinstance(node, ast.JoinedStr), f"{path}:{node.lineno}: an f-string cannot be looked up"
    return []


def takes_english(function):
    """Such as `say`: a function that translates calls its first parameter `english`."""
    arguments = function.args.posonlyargs + function.args.args
    return [argument.arg for argument in arguments if argument.arg != "self"][:1] == ["english"]


def said_by_python():
    functions = [node for tree in trees().values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    translators = {function.name for function in functions if takes_english(function)}
    said = {text for name, text in vars(sentences).items() if name.isupper()}
    for path, tree in trees().items():
        if path.is_relative_to(PACKAGE / "cli"):  # it has a `say` of its own, which prints
            continue
        for node in ast.walk(tree):
            is_call = isinstance(node, ast.Call) and node.args
            if is_call and ast.unparse(node.func).split(".")[-1] in translators:
                said.update(texts_of(node.args[0], path))
    return said


def said_by_the_page():
    folder = PACKAGE / "draw" / "page"
    script = "".join(path.read_text("utf-8") for path in folder.glob("*.js"))
    html = (folder / "page.html").read_text("utf-8")
    return {*re.findall(r'\bsay\(\s*"(.*?)"', script), *re.findall(r"\[\[(.*?)\]\]", html)}


def fields_of(template):
    return {(field, spec) for _, field, spec, _ in string.Formatter().parse(template) if field is not None}


@pytest.mark.parametrize("said", [said_by_python, said_by_the_page])
def test_all_that_is_said_has_a_translation(said):
    texts = said()
    assert len(texts) > 40
    assert texts - KOREAN.keys() == set()


def test_every_formula_with_words_has_a_translation():
    has_words = re.compile(r"\b(the|its|in|at|as|if|and|or|not|for|over|by|with|repeated)\b")
    assert {text for text in FORMULAS if has_words.search(text)} - KOREAN.keys() == set()


def test_no_entry_is_dead():
    assert KOREAN.keys() - FOUND_IN_TEXT.keys() - literals() - said_by_the_page() - FORMULAS == set()


def test_no_phrase_of_a_picture_is_dead():
    code = "\n".join([*literals(), " ".join(dir(mg.nn.functional)).replace("_", " ")])  # as in "layer norm"
    pieces = {words.strip() for phrase in FOUND_IN_TEXT for words, *_ in string.Formatter().parse(phrase)}
    assert {words for words in pieces if words not in code} == set()


def test_no_english_stands_twice():
    tables = [node for node in ast.walk(ast.parse(TABLE.read_text("utf-8"))) if isinstance(node, ast.Dict)]
    counts = Counter(key.value for table in tables for key in table.keys if key)
    assert counts == Counter(KOREAN.keys())


def test_a_translation_has_the_fields_of_its_english():
    assert [english for english, text in KOREAN.items() if fields_of(english) != fields_of(text)] == []


def test_no_particle_depends_on_the_last_sound_of_a_field():
    after_field = re.compile(r"(?<!%)\}(은|는|이|가|을|를|와|과|로|으로|이고|이면|이므로|라는|이라는)(?![가-힣])")
    assert [text for text in KOREAN.values() if after_field.search(text)] == []


def test_fields_stay_as_typed():
    assert say("share of {name}", "ko", name="step {x}") == "step {x}의 기여분"
    assert say("share of {name}", "en", name="가중치") == "share of 가중치"


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        ("norm of the sum, sum", "합의 노름, 합"),
        ("3 of 12 sequences", "시퀀스 12개 중 3개"),
        ("equal on all 9 steps", "9개 시점 모두 같음"),
        ("head.weight shared", "head.weight 공유"),
        ("summary, many times", "summary, many times"),
    ],
)
def test_phrases_are_found_whole_and_the_longest_first(english, expected):
    assert translated(english, "ko") == expected
    assert translated(english, "en") == english


def test_a_note_is_translated_with_the_phrases_inside_it():
    note = "This picture is drawn with closed cells, because an arrow ran against time."
    assert translated(note, "ko", NOTES) == "화살표가 시간을 거슬러서 셀을 닫아서 그렸습니다."
    note = "Now w.grad is -0.5; without hooks, this pass gives 1.5e+10."
    assert translated(note, "ko", NOTES) == "w.grad의 값: 지금은 -0.5, 훅이 없으면 1.5e+10."
    assert translated("forget", "ko", GATES) == "망각"
