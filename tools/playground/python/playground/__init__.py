"""The playground's Python. It runs in the browser, and natively too. Every result is ready for `json.dumps`.

session.py    `run` and `view`, which the site calls
program.py    runs the user's code, and finds what to draw
settings.py   gives every run the same start
console.py    what a run prints, and its warnings
errors.py     an exception as a line of the user's code and a message
views.py      the page, the table, the maths and the findings
browser.py    what only a browser needs: its Graphviz, and freeing a deep graph
centring.py   centres the picture's labels
words.py      the playground's own sentences, in English and Korean
presets.py    reads the presets, for the build
"""

from playground.browser import start
from playground.session import run, view

__all__ = ["run", "start", "view"]
