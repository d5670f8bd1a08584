"""`minigrad run`: run a PyTorch script on minigrad, and show one of its backward passes."""

import atexit
import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from minigrad.api import Tensor
from minigrad.compat.swap import NeedsPyTorch, swap
from minigrad.draw import draw
from minigrad.engine import enable_grad
from minigrad.support.console import printable
from minigrad.support.files import numbered, write_file
from minigrad.unroll import unroll


def run(script: str, arguments: list[str], out: Path, update: int, stop: bool) -> int:
    """The script becomes `__main__`, and what it raises ends the process as it would under `python`."""
    path = Path(script).absolute()
    if path.suffix == ".ipynb":
        _say("in a notebook, run `%load_ext minigrad` first")
        return 2
    if not path.is_file():
        _say(f"there is no script {script}")
        return 2

    swap()
    show = functools.partial(_show, out.absolute() / path.stem, stop)
    report_too_few = _watch_backward(update, show)
    atexit.register(report_too_few)

    def excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(report_too_few)
        if isinstance(error, NeedsPyTorch):
            _say(str(error))
            return
        trace = _without_our_frames(trace, path)
        sys.__excepthook__(kind, error.with_traceback(trace), trace)

    sys.excepthook = excepthook
    sys.argv = [script, *arguments]
    _run_as_main(path)
    return 0


def _run_as_main(path: Path) -> None:
    main = ModuleType("__main__")
    main.__file__ = str(path)
    sys.modules["__main__"] = main

    # Python puts the script's folder first, where it had put the folder that minigrad was started from.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.insert(0, str(path.resolve().parent))

    code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _without_our_frames(trace: TracebackType | None, script: Path) -> TracebackType | None:
    while trace is not None and trace.tb_frame.f_code.co_filename != str(script):
        trace = trace.tb_next
    return trace


def _watch_backward(update: int, show: Callable[[Tensor], None]) -> Callable[[], None]:
    """Show the loss of call number `update`. Returns a function that tells the user if that call never came."""
    backward = Tensor.backward
    count = 0

    @functools.wraps(backward)
    def watched(self: Tensor, gradient: Any = None, *args: Any, **kwargs: Any) -> None:
        nonlocal count
        backward(self, gradient, *args, **kwargs)
        count += 1
        if count == update:
            with enable_grad():
                loss = self if gradient is None else (self * gradient).sum()
                show(loss)

    def report_too_few() -> None:
        if count == 0:
            _say("the script never called backward(), so nothing was drawn")
        elif count < update:
            _say(f"the script called backward() only {count} of {update} times, so nothing was drawn")

    Tensor.backward = watched  # type: ignore[method-assign]
    return report_too_few


def _show(stem: Path, stop: bool, loss: Tensor) -> None:
    with _or_say_why_not("table"):
        print(unroll(loss))
    drawing = None
    with _or_say_why_not("picture"):
        stem.parent.mkdir(parents=True, exist_ok=True)
        drawing = draw(loss)
        _publish(Path(f"{stem}.svg"), drawing._encoded(".svg"))
    if drawing is not None:
        with _or_say_why_not("page"):
            _publish(Path(f"{stem}.html"), drawing._encoded(".html"))
    if stop:
        sys.exit(0)


@contextlib.contextmanager
def _or_say_why_not(what: str) -> Iterator[None]:
    """The user's training goes on, whatever is wrong with a picture."""
    try:
        yield
    except Exception as error:
        _say(f"no {what}: {error}")


def _publish(wanted: Path, content: bytes) -> None:
    """Write a picture or a page. If the script later writes to the same name, write it again beside that."""
    path = _write_signed(wanted, content)

    def write_again_if_replaced() -> None:
        with _or_say_why_not(wanted.name):
            if path.exists() and not _is_signed(path):
                _write_signed(wanted, content)

    atexit.register(write_again_if_replaced)


def _write_signed(wanted: Path, content: bytes) -> Path:
    """Take the first name that is free, or that holds an earlier run's picture."""
    for path in numbered(wanted):
        if not os.path.lexists(path) or _is_signed(path):
            break
    write_file(path, content + _signature(content))
    _say(f"wrote {path}")
    return path


def _signature(content: bytes) -> bytes:
    """A comment, in SVG and in HTML, with a checksum. It shows that we wrote a file, and that nobody edited it."""
    return f"<!-- minigrad run {zlib.crc32(content):08x} -->\n".encode()


def _is_signed(path: Path) -> bool:
    if not path.is_file():
        return False
    data = path.read_bytes()
    signature_length = len(_signature(b""))
    content = data[:-signature_length]
    return data.endswith(_signature(content))


def _say(line: str) -> None:
    print(printable(f"minigrad: {line}"), file=sys.stderr)
