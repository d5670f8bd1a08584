"""One self-contained HTML page that steps through the forward and the backward pass.

story.py      every op with its numbers
tensors.py    the values and gradients, packed
naming.py     what each tensor is called
overview.py   what is said of whole steps, for the timeline
fault.py      the first NaN or infinity
sums.py       each weight's gradient as a sum over the steps
views.py      the picture at each detail
code.py       the author's code, if it is asked for

These run in the browser, joined into one script:
words.js      the script's words, in the reader's language
tensors.js    unpacks a tensor
names.js      numbers, names and formulas as text
panel.js      the current op's numbers, and the weights' sums
stage.js      the picture
timeline.js   the steps
code.js       the author's code, linked to the picture
player.js     moves through the two passes
controls.js   the buttons, the keys and the address
"""

import base64
import gzip
import html
import json
import re
from dataclasses import replace
from pathlib import Path

from minigrad.draw.options import DETAILS, Options
from minigrad.draw.page.code import Code
from minigrad.draw.page.overview import overview_of
from minigrad.draw.page.story import Json, Story
from minigrad.draw.page.sums import sums_of
from minigrad.draw.page.views import view_of
from minigrad.draw.picture import Picture
from minigrad.draw.pipeline import picture_of
from minigrad.draw.sample import Sample
from minigrad.support.collector import collector_paused
from minigrad.support.words import say, translations
from minigrad.timeline.model import Timeline

_MOST_STEPS = 500
_MOST_OPS = 100_000
_FEW_OPS = 10_000  # a page of up to this many ops may have any number of steps, or none
_NO_SCRIPTS = 'Scripts may not run here. To step through this, trust the notebook, or use drawing.save("page.html").'
_HIDDEN_BY_JUPYTERLAB = "jp-FileSize-hidden"  # in its style sheet, this class is only `display: none`


class Page:
    """What `Drawing.page()` returns. A notebook shows it, and `html` is its text."""

    def __init__(self, _timeline: Timeline, _options: Options, _sample: Sample, _still: Picture) -> None:
        language = _options.language
        self._no_scripts = html.escape(say(_NO_SCRIPTS, language), quote=False)
        data = packed_data(_timeline, _options, _sample, _still)
        self._image = _still.as_html()
        title = html.escape(_options.title or say("Backpropagation, step by step", language))
        parts = {"language": language, "title": title, "still": self._image, "data": data}
        self.html = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _template(language))

    def _repr_html_(self) -> str:
        """An untrusted notebook drops the frame and the style, and so shows the note and the still picture.

        JupyterLab's HTML export turns both into their source text. It also drops `style=`, so a class hides that text.
        """
        look = 'class="minigrad" title="minigrad" style="width:100%;height:600px;border:1px solid #8793a3"'
        frame = f'<iframe {look} sandbox="allow-scripts" allow="fullscreen" srcdoc="{html.escape(self.html)}"></iframe>'
        style = "<style>iframe.minigrad + div, div:has(+ div > iframe.minigrad) { display: none }</style>"
        content = f'<div class="{_HIDDEN_BY_JUPYTERLAB}" style="display:block">{style}{frame}{self._image}</div>'
        return f"<div>{self._no_scripts}</div>{content}"


@collector_paused()
def packed_data(timeline: Timeline, options: Options, sample: Sample, still: Picture, edited: str | None = None) -> str:
    """All that the page's script reads. `edited` names a file that an editor shows beside the page."""
    story = Story(timeline, options, still)
    _check_length(len(story.columns), len(story.played))
    code = Code(story, edited) if options.source or edited else None
    data = overview_of(story) | story.data()
    data |= {"weights": sums_of(story), "views": _views(story, sample, code), "detail": still.options.detail}
    data |= {"words": translations(options.language), "note": still.layout.diagram.note}
    if code:
        data["code"] = code.data()
    return _packed(data)


def _check_length(steps: int, ops: int) -> None:
    most_ops = _MOST_OPS if 0 < steps <= _MOST_STEPS else _FEW_OPS
    if ops <= most_ops:
        return
    if steps:
        limit = f"{_MOST_STEPS} steps and {_MOST_OPS:,} ops"
        advice = f"Choose some, as in mg.draw(loss, steps=range({min(steps // 2, 100)}))"
    else:
        limit = f"{_FEW_OPS:,} ops without time steps"
        advice = "Save it as .svg"
    raise ValueError(f"this page would have {steps:,} steps and {ops:,} ops, and holds at most {limit}. {advice}.")


def _views(story: Story, sample: Sample, code: Code | None) -> Json:
    """The picture at each detail. Unless the user chose some steps, it has them all."""
    options = replace(story.options, rolled=False, is_page=True)
    if options.steps is None and story.columns:
        options = replace(options, steps=slice(None))
    views = {}
    for detail in DETAILS:  # a long picture is large, so each is freed before the next is made
        views[detail] = view_of(picture_of(story.timeline, replace(options, detail=detail), sample), story, code)
    return views


def _packed(data: Json) -> str:
    """JSON, gzipped, in Base64."""
    text = json.dumps(data, allow_nan=False, check_circular=False, separators=(",", ":"))
    compressed = gzip.compress(text.encode(), compresslevel=1, mtime=0)
    return base64.b64encode(compressed).decode()


def _template(language: str) -> str:
    """In page.html, our words stand in [[double brackets]], and {{a.file}} stands for its text."""
    worded = re.sub(r"\[\[(.+?)\]\]", lambda match: html.escape(say(match[1], language)), _file("page.html"))
    return re.sub(r"\{\{(\w+\.\w+)\}\}", lambda match: _file(match[1]), worded)


def _file(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
