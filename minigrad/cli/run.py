"""`minigrad run`: run a PyTorch script or notebook on minigrad, and show one of its backward passes."""

import atexit
import contextlib
import functools
import os
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from minigrad.api import Tensor
from minigrad.cli.budget import available_bytes, in_own_heap, size_of
from minigrad.cli.cells import NotANotebook, code_cells, run_cells
from minigrad.compat.swap import NeedsPyTorch, swap_here_and_in_workers
from minigrad.draw.drawing import Drawing
from minigrad.draw.options import Options
from minigrad.engine import enable_grad
from minigrad.support.collector import collector_paused
from minigrad.support.console import printable
from minigrad.support.files import numbered, write_file
from minigrad.timeline.model import Timeline
from minigrad.unroll.unrolled import Unrolled


def run(script: str, arguments: list[str], out: Path, update: int, stop: bool, page: bool) -> int:
    """The script becomes `__main__`, and what it raises ends the process as it would under `python`."""
    path = Path(script).absolute()
    if not path.is_file():
        _say(f"there is no script {script}")
        return 2
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        cells = code_cells(path) if is_notebook else []
    except NotANotebook as error:
        _say(str(error))
        return 2

    swap_here_and_in_workers()
    show = functools.partial(_show, out.absolute() / path.stem, stop, page)
    report_too_few = _watch_backward(update, show)
    atexit.register(report_too_few)

    def excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(report_too_few)
        if isinstance(error, NeedsPyTorch):
            _say(str(error))
            return
        trace = _without_our_frames(trace, path)
        print_error = traceback.print_exception if is_notebook else sys.__excepthook__  # which reads only real files
        print_error(kind, error.with_traceback(trace), trace)

    sys.excepthook = excepthook
    sys.argv = [script, *arguments]
    namespace = _new_main(path)
    if is_notebook:
        os.chdir(path.parent)  # as Jupyter does
        os.environ.setdefault("MPLBACKEND", "agg")  # in a notebook, `plt.show()` does not wait for a window to close
        run_cells(cells, path, namespace, _say)
    else:
        namespace["__file__"] = str(path)
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
        exec(code, namespace)
    return 0


def _new_main(path: Path) -> dict[str, Any]:
    """The namespace of a new `__main__`."""
    main = ModuleType("__main__")
    sys.modules["__main__"] = main

    # Python puts the script's folder first, where it had put the folder that minigrad was started from.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.insert(0, str(path.resolve().parent))
    return vars(main)


def _without_our_frames(trace: TracebackType | None, script: Path) -> TracebackType | None:
    while trace is not None and not trace.tb_frame.f_code.co_filename.startswith(str(script)):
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


def _show(stem: Path, stop: bool, page: bool, loss: Tensor) -> None:
    @collector_paused()
    def show() -> None:
        with _or_say_why_not("table or picture"):
            _replay_and_show(stem, page, loss)

    in_own_heap(show)
    if stop:
        sys.exit(0)


def _replay_and_show(stem: Path, page: bool, loss: Tensor) -> None:
    # Linux may kill a process that takes too much memory, and the training with it. So do not wait for an error.
    size = size_of(loss)
    available = available_bytes()
    if size.replay_bytes > available:
        problem = f"they need about {size.replay_bytes / 1e6:,.0f} MB, and {available / 1e6:,.0f} MB are available"
        raise MemoryError(f"{problem}. Use a smaller batch or fewer steps")

    timeline = Timeline(loss, "draw")
    with _or_say_why_not("table"):
        print(Unrolled(timeline))
    with _or_say_why_not("picture"):
        stem.parent.mkdir(parents=True, exist_ok=True)
        drawing = Drawing(timeline, Options())
        _publish(Path(f"{stem}.svg"), drawing._encoded(".svg"))
        if page or size.has_quick_page:
            with _or_say_why_not("page"):
                _publish(Path(f"{stem}.html"), drawing._encoded(".html"))
        else:
            _say("this graph's step-by-step page takes longer to make: to get it, use `minigrad run --page`")


@contextlib.contextmanager
def _or_say_why_not(what: str) -> Iterator[None]:
    """The user's training goes on, whatever is wrong with a picture."""
    try:
        yield
    except Exception as error:
        _say(f"no {what}: {str(error) or type(error).__name__}")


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
