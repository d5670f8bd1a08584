"""Serves the built site to this computer alone."""

import contextlib
import functools
import os
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOOPBACK = "127.0.0.1"


class Handler(SimpleHTTPRequestHandler):
    # A browser refuses a module or a wasm file of the wrong type, and the system's own table can be wrong.
    extensions_map = {  # noqa: RUF012  (the base class declares it)
        ".html": "text/html; charset=utf-8",
        ".css": "text/css; charset=utf-8",
        ".js": "text/javascript; charset=utf-8",
        ".mjs": "text/javascript; charset=utf-8",
        ".txt": "text/plain; charset=utf-8",
        ".json": "application/json",
        ".wasm": "application/wasm",
        ".zip": "application/zip",
        ".woff2": "font/woff2",
    }

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the user reloaded or closed the page during a download
            super().handle()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # the next build has the same address
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal quiet."""


class Server(ThreadingHTTPServer):
    allow_reuse_address = os.name != "nt"  # on Windows, this option would take a port that is in use


def open_server(folder: Path, port: int = 0, handler: type[Handler] = Handler) -> Server:
    """With port 0, the system chooses a free port."""
    return Server((LOOPBACK, port), functools.partial(handler, directory=str(folder)))


def serve(site: Path, port: int) -> None:
    try:
        server = open_server(site, port)
    except OSError as error:
        print(f"Port {port} is not available ({error.strerror}), so the playground uses another.")
        server = open_server(site)
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"The playground is at http://{LOOPBACK}:{server.server_port}/  (Ctrl-C ends it)", flush=True)
        server.serve_forever()
