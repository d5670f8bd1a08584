"""The views of a program that has run. All read its drawing's one `Timeline`."""

import dataclasses
import itertools
from typing import Any

import minigrad as mg
from minigrad.diagnose import findings_in
from minigrad.draw.links import page_data
from minigrad.engine import TensorInfo
from minigrad.support.words import Language
from minigrad.timeline.model import Timeline
from minigrad.unroll.maths.derivation import derivation
from minigrad.unroll.maths.document import Document, Heading, Sentence
from minigrad.unroll.maths.equations import with_a_lone_step
from minigrad.unroll.series import Shares
from playground import words
from playground.errors import FILENAME
from playground.program import Program


def named(name: str, program: Program, language: str) -> dict[str, Any]:
    spoken: Language = "ko" if language == "ko" else "en"
    timeline = program.drawing._timeline
    kind, _, weight = name.partition(":")
    match kind:
        case "page":
            return _page(program, spoken)
        case "table":
            return {"text": repr(mg.Unrolled(timeline, spoken))}
        case "findings":
            return _findings(program, spoken)
        case "maths":
            return _maths(timeline, weight, spoken)
    raise ValueError(f'the views are "page", "table", "findings" and "maths", not {name!r}')


def _page(program: Program, language: Language) -> dict[str, Any]:
    """Only the page's data. The site has the rest, because it cannot trust markup from here."""
    drawing = program.drawing
    if language != program.language:
        drawing = mg.Drawing(drawing._timeline, dataclasses.replace(drawing._options, language=language))
    return {"html": page_data(drawing, FILENAME)}


def _findings(program: Program, language: Language) -> dict[str, Any]:
    timeline = program.drawing._timeline
    timeline.require_loss("diagnose")
    findings = findings_in(timeline) + program.findings_in_updates
    listed = []
    for finding in findings:
        fields = dataclasses.asdict(finding)
        if fields.pop("file") != FILENAME:
            fields["line"] = None
        listed.append(fields)
    return {"findings": listed, "text": "\n\n".join(map(repr, findings)) or words.NO_FINDINGS.say(language)}


def _maths(timeline: Timeline, weight: str, language: Language) -> dict[str, Any]:
    """The equations, and the derivation for one weight: by default a recurrent one, if its name tells."""
    if not with_a_lone_step(timeline).rows:
        raise ValueError(words.NO_STEPS.say(language))
    blocks = _blocks(Document([Heading(words.EQUATIONS.say(language))]))
    blocks += _blocks(mg.Unrolled(timeline, language).equations())
    weights = _weights(timeline)
    if not weights:
        return {"blocks": blocks, "weights": [], "weight": ""}

    if weight not in weights:
        weight = next(iter(weights))
    try:
        document = derivation(Shares(timeline, weights[weight]), digits=3, blank=None, batch=0, language=language)
    except ValueError as refusal:  # the equations and the other weights are still of use
        document = Document([Sentence("{refusal}", {"refusal": refusal})])
    return {"blocks": blocks + _blocks(document), "weights": list(weights), "weight": weight}


def _weights(timeline: Timeline) -> dict[str, TensorInfo]:
    if not timeline.rows or not timeline.has_grads:
        return {}
    trained = [(name, weight) for weight, name in timeline.names.weights.items() if weight.keeps_grad]
    recurrent_first = sorted(trained, key=lambda pair: "hh" not in pair[0] or "bias" in pair[0])
    return dict(recurrent_first)


def _blocks(document: Document) -> list[dict[str, Any]]:
    """Lines of maths that follow each other are aligned in one block."""
    blocks = []
    for is_prose, group in itertools.groupby(document.blocks, lambda block: isinstance(block, Sentence)):
        if is_prose:
            blocks += [_prose(block) for block in group if isinstance(block, Sentence)]
        else:
            latex = Document(group).markdown.strip().removeprefix("$$").removesuffix("$$")
            blocks.append({"kind": "math", "text": latex.strip()})
    return blocks


def _prose(sentence: Sentence) -> dict[str, Any]:
    """`parts` has the words and the formulas apart. `text` has them together, with formulas between dollar signs."""
    parts = []

    def add(kind: str, text: str) -> str:
        if text:
            parts.append({"kind": kind, "text": text})
        return f"${text}$" if kind == "math" else text.replace("$", r"\$")

    text = sentence.written(lambda text: add("text", text), lambda formula: add("math", formula.latex.strip()))
    return {"kind": "heading" if isinstance(sentence, Heading) else "text", "text": text, "parts": parts}
