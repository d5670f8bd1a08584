"""`minigrad run`: run a PyTorch script or notebook on minigrad, check it, and show one of its backward passes."""

import atexit
import functools
import importlib.util
import os
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from minigrad.api import Tensor
from minigrad.cli.budget import require_memory_for, size_of
from minigrad.cli.cells import NotANotebook, code_cells, run_cells
from minigrad.cli.heap import in_own_heap
from minigrad.cli.linter import Linter
from minigrad.cli.messages import or_say_why_not, say
from minigrad.compat.swap import NeedsPyTorch, swap_here_and_in_workers
from minigrad.draw.drawing import Drawing
from minigrad.draw.options import Options
from minigrad.engine import enable_grad
from minigrad.support.collector import collector_paused
from minigrad.support.console import printable
from minigrad.support.files import numbered, write_file
from minigrad.timeline.model import Timeline
from minigrad.unroll.reading import how_it_was_read
from minigrad.unroll.unrolled import Unrolled
from minigrad.watching import Watch, watch


def run(script: str, arguments: list[str], out: Path, update: int, stop: bool, page: bool, every: int | None) -> int:
    """The script becomes `__main__`, and what it raises ends the process as it would under `python`."""
    path = Path(script).absolute()
    if not path.is_file():
        say(f"there is no script {script}")
        return 2
    if every is not None and importlib.util.find_spec("matplotlib") is None:
        say("--every needs Matplotlib for its plot: run `pip install matplotlib`")
        return 2
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        cells = code_cells(path) if is_notebook else []
    except NotANotebook as error:
        say(str(error))
        return 2

    swap_here_and_in_workers()
    follower = _Follower(out.absolute() / path.stem, update, stop, page, every)
    follower.start()
    atexit.register(follower.report_too_few)

    def excepthook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(follower.report_too_few)
        if isinstance(error, NeedsPyTorch):
            say(str(error))
            return
        trace = _without_our_frames(trace, path)
        print_error = traceback.print_exception if is_notebook else sys.__excepthook__  # which reads only real files
        print_error(kind, error.with_traceback(trace), trace)

    sys.excepthook = excepthook
    sys.argv = [script, *arguments]
    namespace = _new_main(path)
    try:
        if is_notebook:
            os.chdir(path.parent)  # as Jupyter does
            os.environ.setdefault(
                "MPLBACKEND", "agg"
            )  # in a notebook, `plt.show()` does not wait for a window to close
            run_cells(cells, path, namespace, say)
        else:
            namespace["__file__"] = str(path)
            code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
            exec(code, namespace)
    finally:  # also after an error or Ctrl-C
        follower.write_plot()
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


class _Follower:
    """What `run` does after each `backward()`. At number `update` it shows the pass, and starts the checks."""

    def __init__(self, stem: Path, update: int, stop: bool, page: bool, every: int | None) -> None:
        self._stem = stem
        self._update = update
        self._stop = stop
        self._page = page
        self._watch = None if every is None else watch(every)
        self._can_measure = True
        self._linter = Linter()
        self._count = 0

    def start(self) -> None:
        backward = Tensor.backward

        @functools.wraps(backward)
        def followed(output: Tensor, gradient: Any = None, *args: Any, **kwargs: Any) -> None:
            backward(output, gradient, *args, **kwargs)
            self._after_backward(output, gradient)

        Tensor.backward = followed  # type: ignore[method-assign, assignment]

    def _after_backward(self, output: Tensor, gradient: Any) -> None:
        self._count += 1
        is_shown = self._count == self._update
        if is_shown or self._watch is not None:
            with enable_grad():
                loss = output if gradient is None else (output * gradient).sum()
                if is_shown:
                    in_own_heap(functools.partial(self._show, loss))
                if self._watch is not None:
                    self._add_to_plot(self._watch, loss)
        if self._count >= self._update:
            self._linter.check_updates(output)
        if is_shown and self._stop:
            sys.exit(0)

    def _show(self, loss: Tensor) -> None:
        with collector_paused(), or_say_why_not("table, checks or picture"):
            size = size_of(loss)
            require_memory_for(size)
            timeline = Timeline(loss, "draw")
            with or_say_why_not("summary"):
                print(printable(how_it_was_read(timeline)))
            with or_say_why_not("table"):
                print(Unrolled(timeline))
            self._linter.check_pass(timeline)
            with or_say_why_not("picture"):
                _draw(timeline, self._stem, with_page=self._page or size.has_quick_page)

    def _add_to_plot(self, training: Watch, loss: Tensor) -> None:
        """Once a measurement has failed, the plot gets only the losses."""
        if not (training.is_due and self._can_measure):
            training.add(loss, measure=False)
            return
        self._can_measure = False
        with or_say_why_not("more measurements for the plot"):
            try:
                require_memory_for(size_of(loss))
            except MemoryError:
                training.add(loss, measure=False)
                raise
            training.add(loss)
            self._can_measure = True

    def write_plot(self) -> None:
        if self._watch is not None and self._count > 0:
            with or_say_why_not("plot of the training"):
                self._stem.parent.mkdir(parents=True, exist_ok=True)
                _write_signed(Path(f"{self._stem}-training.svg"), self._watch.svg())

    def report_too_few(self) -> None:
        if self._count == 0:
            say("the script never called backward(), so nothing was drawn")
        elif self._count < self._update:
            say(f"the script called backward() only {self._count} of {self._update} times, so nothing was drawn")


def _draw(timeline: Timeline, stem: Path, with_page: bool) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    drawing = Drawing(timeline, Options())
    _publish(Path(f"{stem}.svg"), drawing._encoded(".svg"))
    if with_page:
        with or_say_why_not("page"):
            _publish(Path(f"{stem}.html"), drawing._encoded(".html"))
    else:
        say("this graph's step-by-step page takes longer to make: to get it, use `minigrad run --page`")


def _publish(wanted: Path, content: bytes) -> None:
    """Write a picture or a page. If the script later writes to the same name, write it again beside that."""
    path = _write_signed(wanted, content)

    def write_again_if_replaced() -> None:
        with or_say_why_not(wanted.name):
            if path.exists() and not _is_signed(path):
                _write_signed(wanted, content)

    atexit.register(write_again_if_replaced)


def _write_signed(wanted: Path, content: bytes) -> Path:
    """Take the first name that is free, or that holds an earlier run's picture."""
    for path in numbered(wanted):
        if not os.path.lexists(path) or _is_signed(path):
            break
    write_file(path, content + _signature(content))
    say(f"wrote {path}")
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
