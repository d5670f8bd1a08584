"""Answers the requests of the worker (src/runtime/worker.js) with JSON."""

import json
from collections.abc import Callable

import playground
from playground.tampering import Libraries


class Server:
    def __init__(self, render: Callable[[str, str, str], str]) -> None:
        playground.start(render)
        self.libraries = Libraries()

    def answer(self, action: str, subject: str, language: str) -> str:
        """`subject` is the code to run, or the name of the view."""
        dumps = json.dumps  # the program may replace it
        value = playground.run(subject, language) if action == "run" else playground.view(subject, language)
        return dumps({"value": value, "spoiled": self.libraries.have_changed()})
