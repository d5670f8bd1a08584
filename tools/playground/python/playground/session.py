"""`run` and `view`: all that the site asks of Python."""

from typing import Any, TypedDict

from minigrad.draw.links import located_boxes
from playground import views, words
from playground.centring import centred
from playground.console import Console
from playground.errors import FILENAME, Error, described
from playground.program import NothingToDraw, Program
from playground.settings import fresh_settings


class Result(TypedDict):
    svg: str | None
    boxes: list[Any]
    output: str
    note: str
    error: Error | None


_shown: Program | None = None  # the latest that gave a picture


def run(code: str, language: str = "en") -> Result:
    """Run the code and draw it. Whatever the code raises is part of the result."""
    global _shown
    result = Result(svg=None, boxes=[], output="", note="", error=None)
    program = Program(code, language)
    console = Console(language)
    notes = []
    try:
        with console.capturing(), fresh_settings():
            program.run()
            svg = centred(program.drawing._picture.svg(), program.drawing.source)
            result["boxes"] = located_boxes(program.drawing, svg, FILENAME)
            result["svg"] = svg
        _shown = program
    except NothingToDraw as reason:
        notes.append(str(reason))
    except BaseException as error:
        result["error"] = described(error, language)
    result["output"] = console.text()
    result["note"] = "\n".join(notes + console.warnings)
    return result


def view(name: str, language: str = "en") -> dict[str, Any]:
    """The "page", "table", "findings" or "maths" of the latest picture. "maths:w" derives the gradient of w."""
    if _shown is None:
        return {"error": words.NO_PICTURE_YET.say(language)}
    _shown.publish_source()  # a later run may have failed
    try:
        with Console(language).capturing(), fresh_settings():
            return views.named(name, _shown, language)
    except ValueError as refusal:
        return {"error": str(refusal)}
    except BaseException as error:
        return {"error": described(error, language)["message"]}
