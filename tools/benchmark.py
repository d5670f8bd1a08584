"""Measure minigrad beside PyTorch, JAX and HIPS autograd, and print the tables of docs/performance.md.

    python tools/benchmark.py [PART ...] [--threads 1] [--seconds 6] [--sizes tiny small ...]

It needs Linux, PyTorch, Chromium and the `dev` extra. Contestants take turns in one process, after their gradients
have been checked against each other, and each gets its best time.
"""

from __future__ import annotations

import argparse
import ctypes
import faulthandler
import gc
import importlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # no library may load before `limit_threads`
    from contestants import Run

Result = TypeVar("Result")

SIZES = {  # batch, steps, input, hidden
    "tiny": (1, 50, 16, 32),
    "small": (32, 35, 28, 128),
    "charlm": (32, 64, 64, 256),
    "large": (64, 100, 256, 512),
    "long": (8, 2000, 8, 64),
}
PATIENCE = 900  # seconds, for a process that we start
SPEED_UPS = [("C", "PyTorch"), ("C", "JAX"), ("NumPy", "PyTorch loop"), ("eager", "PyTorch loop")]


def limit_threads(count: int) -> None:
    """Before any library loads. XLA obeys no setting fully, so the process is also kept to that many cores."""
    os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(count)))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-count:])


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(runs: dict[str, Run], seconds: float, unchecked: dict[str, Run] | None = None) -> dict[str, float]:
    """Each contestant's best time in ms, over at least five turns. The `unchecked` ones solve another problem."""
    import numpy as np

    results = {name: [np.asarray(part) for part in run()] for name, run in runs.items()}
    for name, parts in results.items():
        for ours, theirs in zip(parts, next(iter(results.values())), strict=True):
            if not np.abs(ours - theirs).max() <= 2e-3 * np.abs(theirs).max():
                raise SystemExit(f"{name} disagrees with {next(iter(results))}")
    runs = runs | (unchecked or {})
    gc.collect()
    gc.freeze()  # the libraries' own objects, which no contestant should pay to have searched
    best, turns, end = dict.fromkeys(runs, float("inf")), 0, time.perf_counter() + seconds
    while turns < 5 or time.perf_counter() < end:
        for name, run in runs.items():
            if len(os.sched_getaffinity(0)) > 1:
                time.sleep(0.15)  # until the last contestant's idle threads have stopped spinning
            spent = 0.0
            while spent <= min(0.05, seconds):  # a quick one runs several times in its turn, to warm its caches
                spent += (once := timed(run))
                best[name] = min(best[name], 1000 * once)
        turns += 1
    return best


def table(corner: str, columns: Sequence[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| {corner} | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def rounded(number: float) -> str:
    return f"{number:.3g}" if number < 1000 else f"{number:.0f}"


def layers(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS, Problem

    names = [name for name in CONTESTANTS if name in (args.only or CONTESTANTS)]
    for cell in args.cells:
        problems = [Problem(cell, *SIZES[size]) for size in args.sizes]
        times = [race({name: CONTESTANTS[name](problem) for name in names}, args.seconds) for problem in problems]
        rows = {f"{name}, ms": [rounded(best[name]) for best in times] for name in names}
        for ours, theirs in SPEED_UPS:
            if ours in names and theirs in names:
                rows[f"**{ours} against {theirs}**"] = [f"{best[theirs] / best[ours]:.2f}×" for best in times]
        table(cell, args.sizes, rows)


def cells(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS, Problem

    rows: dict[str, list[str]] = {}
    for cell in ("peephole LSTM", "minimal gated unit"):
        for size in args.sizes:
            problem, ours = Problem(cell, *SIZES[size]), CONTESTANTS["C"](Problem("LSTM", *SIZES[size]))
            runs = {name: CONTESTANTS[name](problem) for name in ("C", "PyTorch loop")}
            best = race(runs, args.seconds, unchecked={"LSTM": ours})
            rows.setdefault(f"{cell}, ms", []).append(rounded(best["C"]))
            rows.setdefault(f"{cell}: time ÷ our LSTM's", []).append(f"{best['C'] / best['LSTM']:.2f}")
            rows.setdefault(f"**{cell} against PyTorch**", []).append(f"{best['PyTorch loop'] / best['C']:.2f}×")
    table("Own cells, on C", args.sizes, rows)


def _both(make: Callable[[Any], Run], seconds: float) -> list[float]:
    """Our time in ms, and PyTorch's."""
    return list(race({name: make(importlib.import_module(name)) for name in ("minigrad", "torch")}, seconds).values())


def programs(args: argparse.Namespace) -> None:
    from whole_programs import PROGRAMS

    rows = {}
    for name in filter(lambda name: name in (args.programs or PROGRAMS), PROGRAMS):
        ours, theirs = _both(PROGRAMS[name], args.seconds)
        rows[name] = [rounded(ours), rounded(theirs), f"**{theirs / ours:.2f}×**"]
    table("Whole programs", ["minigrad, ms", "PyTorch, ms", "speed-up"], rows)


def research(args: argparse.Namespace) -> None:
    from whole_programs import RESEARCH_CELLS, research_cell

    rows: dict[str, list[str]] = {name: [] for name in RESEARCH_CELLS if name in (args.programs or RESEARCH_CELLS)}
    sizes = [size for size in args.sizes if size != "large"]  # its matrix states would take gigabytes
    for name, size in itertools.product(rows, sizes):
        ours, theirs = _both(partial(research_cell, name=name, size=SIZES[size]), args.seconds)
        rows[name].append(f"{theirs / ours:.2f}×")
    table("Against the same loop in PyTorch", sizes, rows)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    end_if_hung = partial(faulthandler.dump_traceback_later, PATIENCE, exit=True)
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=end_if_hung) as pool:
        return pool.submit(function, *arguments).result()


def peak_of(run: Callable[[], object]) -> float:
    """The peak of extra resident memory in MB."""

    def megabytes(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text("utf-8"))[0]) * 1024 / 1e6

    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse, unseen, memory that was freed before it
    Path("/proc/self/clear_refs").write_text("5", "utf-8")  # resets the peak
    before = megabytes("VmRSS")
    run()
    return megabytes("VmHWM") - before


def program_memory(library: str, name: str) -> float:
    """Of three runs of a new model, with its gradients and Adam's state. Another has loaded the code."""
    from whole_programs import PROGRAMS

    PROGRAMS[name](importlib.import_module(library))()
    run = PROGRAMS[name](importlib.import_module(library))
    return peak_of(lambda: [run() for _ in range(3)])


def cost(name: str, cell: str, size: tuple[int, int, int, int], seconds: float = 0) -> tuple[float, float]:
    """The peak of extra memory in MB during one run, and the best time in ms."""
    from contestants import CONTESTANTS, Problem

    CONTESTANTS[name](Problem(cell, size[0], 2, *size[2:]))()  # loads the code, and starts BLAS
    run = CONTESTANTS[name](Problem(cell, *size))
    peak = peak_of(run)
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(timed(run))
    return peak, 1000 * min(times)


def footprint(args: argparse.Namespace) -> None:
    from whole_programs import PROGRAMS

    names = [name for name in PROGRAMS if name in (args.programs or PROGRAMS)]
    rows = {name: [f"{in_new_process(program_memory, x, name):.1f}" for x in ("minigrad", "torch")] for name in names}
    table("Peak extra MB", ["minigrad", "PyTorch"], rows)


def memory(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS

    names = [name for name in CONTESTANTS if name in (args.only or CONTESTANTS)]
    rows = {
        cell: [f"{in_new_process(cost, name, cell, SIZES['charlm'])[0]:.0f}" for name in names] for cell in args.cells
    }
    table("Peak extra MB at charlm", names, rows)


def length(args: argparse.Namespace) -> None:
    lengths, rows = (100, 1_000, 10_000, 100_000), {}
    for name in ("C", "NumPy", "eager"):
        costs = [in_new_process(cost, name, "LSTM", (1, steps, 16, 32), args.seconds) for steps in lengths]
        rows[name] = [f"{rounded(ms)} ms, {megabytes:.0f} MB" for megabytes, ms in costs]
    table("LSTM, with the widths of tiny", [f"{steps:,} steps" for steps in lengths], rows)


def drawing(args: argparse.Namespace) -> None:
    import minigrad as mg

    def seconds(length: int, layers: int, **options: Any) -> list[str]:
        loss = mg.nn.LSTM(16, 32, layers)(mg.randn(length, 1, 16))[0].sum()
        with tempfile.TemporaryDirectory() as folder:
            return [f"{min(timed(lambda: mg.draw(loss, **options).save(f'{folder}/a.svg')) for _ in range(3)):.2f}"]

    rows = {
        "50 steps": seconds(50, 1),
        "1,000 steps, two layers": seconds(1000, 2),
        "250 steps, every op: 5,000 nodes": seconds(250, 1, detail="op", steps=slice(None)),
    }
    table("Drawing an LSTM as SVG", ["s"], rows)


def page(args: argparse.Namespace) -> None:
    """A key is answered when the next frame has been painted. The slowest of 60 counts, at step 40, in each detail."""
    from playwright.sync_api import sync_playwright

    import minigrad as mg

    press = """async (key) => {
        const start = performance.now();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() - start;
    }"""
    rows = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser, path = driver.chromium.launch(executable_path=shutil.which("chromium")), Path(folder, "page.html")
        for steps in (50, 500):
            loss = mg.nn.GRU(8, 16, 2, bidirectional=True)(mg.randn(steps, 4, 8))[0][-1].sum()
            making, tab = timed(partial(mg.draw(loss).save, path)), browser.new_page()
            start = time.perf_counter()
            tab.goto(f"{path.as_uri()}#pass=backward&step=40")
            tab.wait_for_selector("#stage .node.lit")
            opening = time.perf_counter() - start
            details, keys = [], []
            for detail in "123":
                details.append(tab.evaluate(press, detail))
                keys += [tab.evaluate(press, "ArrowRight") for _ in range(20)]
            numbers = [making, path.stat().st_size / 1e6, opening, max(keys), max(details)]
            rows[f"{steps} steps"] = list(map(rounded, numbers))
    table("The page of a two-layer bidirectional GRU", ["making, s", "MB", "opening, s", "→, ms", "detail, ms"], rows)


def start(args: argparse.Namespace) -> None:
    code = "import numpy, time; start = time.perf_counter(); import minigrad; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as folder:  # with its bytecode cached, as after pip has installed it
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        command = [sys.executable, "-c", code]
        times = [float(subprocess.check_output(command, env=cached, timeout=PATIENCE)) for _ in range(10)]
    table("Starting", ["ms"], {"`import minigrad`, after NumPy": [f"{1000 * min(times):.0f}"]})


PARTS = {
    part.__name__: part for part in (programs, footprint, layers, cells, research, memory, length, drawing, page, start)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (all)")
    parser.add_argument("--threads", type=int, default=1, help="for every library (1)")
    parser.add_argument("--seconds", type=float, default=6, help="for each race (6)")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cells", nargs="+", choices=["LSTM", "GRU", "RNN"], default=["LSTM", "GRU", "RNN"])
    parser.add_argument("--programs", nargs="+", metavar="NAME", help="of the programs or the researchers' cells")
    parser.add_argument("--only", nargs="+", metavar="CONTESTANT", help="as the tables name them, such as C PyTorch")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    limit_threads(args.threads)
    for name in args.parts or PARTS:
        PARTS[name](args)


if __name__ == "__main__":
    main()
