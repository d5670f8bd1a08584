"""Measure minigrad beside PyTorch, JAX and HIPS autograd, and print the manual's tables of speed and size.

    python tools/benchmark.py [PART ...] [--threads 1] [--seconds 6] [--sizes tiny small ...]

It needs Linux, PyTorch, Chromium, Node.js and the `dev` extra. Contestants take turns in one process, after their
gradients have been checked against each other, and each gets its best time.
"""

from __future__ import annotations

import argparse
import ctypes
import faulthandler
import gc
import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
DRAWN_MODELS = [  # the model, and its vocabulary, units, steps and batch
    ("lstm", 10_000, 200, 35, 20),
    ("lstm", 80, 256, 100, 64),
    ("lstm", 20, 48, 1000, 16),
    ("decoder", 3000, 128, 30, 32),
]
PATIENCE = 900  # seconds, for a process that we start
SPEED_UPS = [("C", "PyTorch"), ("C", "JAX"), ("NumPy", "PyTorch loop"), ("eager", "PyTorch loop")]


def limit_threads(count: int) -> None:
    """Call this before any library loads. XLA obeys no setting fully, so it also pins the process to `count` cores."""
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(count)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-count:])


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def require_agreement(runs: dict[str, Run]) -> None:
    """Every contestant must give the numbers of the first."""
    import numpy as np

    results = {}
    for name, run in runs.items():
        results[name] = [np.asarray(part) for part in run()]
    first = next(iter(results))
    for name, parts in results.items():
        for part, right in zip(parts, results[first], strict=True):
            error = np.abs(part - right).max()
            tolerance = 2e-3 * np.abs(right).max()
            if not error <= tolerance:  # `>` would let NaN pass
                raise SystemExit(f"{name} disagrees with {first}")


def best_of_turn(run: Run, seconds: float) -> float:
    """The best time in ms. A quick contestant runs several times in its turn, which warms its caches."""
    if len(os.sched_getaffinity(0)) > 1:
        time.sleep(0.15)  # until the last contestant's idle threads have stopped spinning
    times = [timed(run)]
    while sum(times) <= seconds:
        times.append(timed(run))
    return 1000 * min(times)


def race(runs: dict[str, Run], seconds: float, unchecked: dict[str, Run] | None = None) -> dict[str, float]:
    """Each contestant's best time in ms, over at least five turns. The `unchecked` ones solve another problem."""
    require_agreement(runs)
    runs = runs | (unchecked or {})
    gc.collect()
    gc.freeze()  # so that no contestant pays for the collector's search through the libraries' own objects

    best = dict.fromkeys(runs, float("inf"))
    turns = 0
    end = time.perf_counter() + seconds
    while turns < 5 or time.perf_counter() < end:
        for name, run in runs.items():
            milliseconds = best_of_turn(run, min(0.05, seconds))
            best[name] = min(best[name], milliseconds)
        turns += 1
    return best


def race_with_pytorch(make: Callable[[Any], Run], seconds: float) -> tuple[float, float]:
    """Our time in ms, and PyTorch's. `make` takes the library."""
    runs = {}
    for library in ("minigrad", "torch"):
        runs[library] = make(importlib.import_module(library))
    best = race(runs, seconds)
    return best["minigrad"], best["torch"]


def table(corner: str, columns: Sequence[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| {corner} | {' | '.join(columns)} |")
    print("|---" + "|--:" * len(columns) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def rounded(number: float) -> str:
    return f"{number:.3g}" if number < 1000 else f"{number:.0f}"


def chosen(names: Iterable[str], wanted: list[str] | None) -> list[str]:
    """The names that the command line asks for, or all of them."""
    return [name for name in names if not wanted or name in wanted]


def layers(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS, Problem

    names = chosen(CONTESTANTS, args.only)
    for cell in args.cells:
        rows = defaultdict(list)
        for size in args.sizes:
            problem = Problem(cell, *SIZES[size])
            runs = {name: CONTESTANTS[name](problem) for name in names}
            best = race(runs, args.seconds)
            for name in names:
                rows[f"{name}, ms"].append(rounded(best[name]))
            for ours, theirs in SPEED_UPS:
                if ours in best and theirs in best:
                    speed_up = best[theirs] / best[ours]
                    rows[f"**{ours} against {theirs}**"].append(f"{speed_up:.2f}×")
        table(cell, args.sizes, rows)


def cells(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS, Problem

    rows = defaultdict(list)
    for cell in ("peephole LSTM", "minimal gated unit"):
        for size in args.sizes:
            problem = Problem(cell, *SIZES[size])
            runs = {name: CONTESTANTS[name](problem) for name in ("C", "PyTorch loop")}
            our_lstm = CONTESTANTS["C"](Problem("LSTM", *SIZES[size]))
            best = race(runs, args.seconds, unchecked={"LSTM": our_lstm})
            against_lstm = best["C"] / best["LSTM"]
            speed_up = best["PyTorch loop"] / best["C"]
            rows[f"{cell}, ms"].append(rounded(best["C"]))
            rows[f"{cell}: time ÷ our LSTM's"].append(f"{against_lstm:.2f}")
            rows[f"**{cell} against PyTorch**"].append(f"{speed_up:.2f}×")
    table("Own cells, on C", args.sizes, rows)


def programs(args: argparse.Namespace) -> None:
    from whole_programs import PROGRAMS

    rows = {}
    for name in chosen(PROGRAMS, args.programs):
        ours, theirs = race_with_pytorch(PROGRAMS[name], args.seconds)
        rows[name] = [rounded(ours), rounded(theirs), f"**{theirs / ours:.2f}×**"]
    table("Whole programs", ["minigrad, ms", "PyTorch, ms", "speed-up"], rows)


def research(args: argparse.Namespace) -> None:
    from whole_programs import RESEARCH_CELLS, research_cell

    sizes = [size for size in args.sizes if size != "large"]  # its matrix states would take gigabytes
    rows = defaultdict(list)
    for name in chosen(RESEARCH_CELLS, args.programs):
        for size in sizes:
            make = partial(research_cell, name=name, size=SIZES[size])
            ours, theirs = race_with_pytorch(make, args.seconds)
            rows[name].append(f"{theirs / ours:.2f}×")
    table("Against the same loop in PyTorch", sizes, rows)


_loaded: list[Run] = []  # in a process of `mechanisms`, its workload


def load(name: str) -> None:
    from mechanisms import workloads

    _loaded[:] = [workloads(SIZES)[name]()]
    for _ in range(2):  # the second update of an optimizer compiles too
        _loaded[0]()


def time_loaded(seconds: float) -> float:
    return best_of_turn(_loaded[0], min(0.05, seconds))


def slowdowns(mechanism: str, args: argparse.Namespace) -> dict[str, float]:
    """By workload, the median ratio of the times in two processes that take turns. One lacks the mechanism."""
    from mechanisms import turn_off, workloads

    process = partial(ProcessPoolExecutor, 1, get_context("spawn"), turn_off)
    found = {}
    with process((mechanism,)) as lacking, process((None,)) as whole:
        for name in chosen(workloads(SIZES), args.programs):
            for loading in [pool.submit(load, name) for pool in (lacking, whole)]:
                loading.result(PATIENCE)
            ratios: list[float] = []
            end = time.perf_counter() + args.seconds / 4
            while len(ratios) < 3 or time.perf_counter() < end:
                slow, quick = [pool.submit(time_loaded, args.seconds).result(PATIENCE) for pool in (lacking, whole)]
                ratios.append(slow / quick)
            found[name] = statistics.median(ratios)
    return found


def mechanisms(args: argparse.Namespace) -> None:
    from mechanisms import SWITCHES

    rows = {}
    for mechanism in chosen(SWITCHES, args.only):
        found = slowdowns(mechanism, args)
        most = sorted(found, key=found.__getitem__, reverse=True)[:3]
        rows[mechanism] = ["; ".join(f"{name} {found[name]:.2f}×" for name in most)]
    table("Without", ["the time grows most for"], rows)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    end_if_hung = partial(faulthandler.dump_traceback_later, PATIENCE, exit=True)
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=end_if_hung) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field: str) -> float:
    """One of the figures that Linux keeps of this process's memory."""
    status = Path("/proc/self/status").read_text("utf-8")
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", status)
    return int(kibibytes) * 1024 / 1e6


def peak_of(run: Callable[[], object]) -> float:
    """The peak of extra resident memory in MB."""
    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse freed memory, which would not be counted
    Path("/proc/self/clear_refs").write_text("5", "utf-8")  # resets the peak
    before = megabytes("VmRSS")
    run()
    return megabytes("VmHWM") - before


def program_memory(library_name: str, name: str) -> float:
    """The peak during three runs of a new model, with its gradients and Adam's state."""
    from whole_programs import PROGRAMS

    library = importlib.import_module(library_name)
    PROGRAMS[name](library)()  # loads the code
    run = PROGRAMS[name](library)
    return peak_of(lambda: [run() for _ in range(3)])


def cost(name: str, cell: str, size: tuple[int, int, int, int], seconds: float = 0) -> tuple[float, float]:
    """The peak of extra memory in MB during one run, and the best time in ms."""
    from contestants import CONTESTANTS, Problem

    batch, _steps, inputs, hidden = size
    two_steps = Problem(cell, batch, 2, inputs, hidden)
    CONTESTANTS[name](two_steps)()  # loads the code, and starts BLAS

    run = CONTESTANTS[name](Problem(cell, *size))
    peak = peak_of(run)
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(timed(run))
    return peak, 1000 * min(times)


def footprint(args: argparse.Namespace) -> None:
    from whole_programs import PROGRAMS

    rows = defaultdict(list)
    for name in chosen(PROGRAMS, args.programs):
        for library in ("minigrad", "torch"):
            peak = in_new_process(program_memory, library, name)
            rows[name].append(f"{peak:.1f}")
    table("Peak extra MB", ["minigrad", "PyTorch"], rows)


def memory(args: argparse.Namespace) -> None:
    from contestants import CONTESTANTS

    names = chosen(CONTESTANTS, args.only)
    rows = defaultdict(list)
    for cell in args.cells:
        for name in names:
            peak, _ = in_new_process(cost, name, cell, SIZES["charlm"])
            rows[cell].append(f"{peak:.0f}")
    table("Peak extra MB at charlm", names, rows)


def length(args: argparse.Namespace) -> None:
    lengths = (100, 1_000, 10_000, 100_000)
    rows = defaultdict(list)
    for name in ("C", "NumPy", "eager"):
        for steps in lengths:
            size = (1, steps, 16, 32)
            peak, milliseconds = in_new_process(cost, name, "LSTM", size, args.seconds)
            rows[name].append(f"{rounded(milliseconds)} ms, {peak:.0f} MB")
    columns = [f"{steps:,} steps" for steps in lengths]
    table("LSTM, with the widths of tiny", columns, rows)


def drawing(args: argparse.Namespace) -> None:
    import minigrad as mg

    def seconds(length: int, layers: int, **options: Any) -> list[str]:
        lstm = mg.nn.LSTM(16, 32, layers)
        output, _ = lstm(mg.randn(length, 1, 16))
        loss = output.sum()
        with tempfile.TemporaryDirectory() as folder:

            def draw() -> None:
                mg.draw(loss, **options).save(f"{folder}/a.svg")

            best = min(timed(draw) for _ in range(3))
        return [f"{best:.2f}"]

    rows = {
        "50 steps": seconds(50, 1),
        "1,000 steps, two layers": seconds(1000, 2),
        "250 steps, every op: 5,000 nodes": seconds(250, 1, detail="op", steps=slice(None)),
    }
    table("Drawing an LSTM as SVG", ["s"], rows)


def training_cost(launcher: list[str], model: str, size: Sequence[int]) -> Any:
    """What tools/timed_training.py prints. `launcher` stands between `python` and the script."""
    script = Path(__file__).with_name("timed_training.py")
    command = [sys.executable, *launcher, str(script), model, *map(str, size)]
    printed = subprocess.check_output(command, timeout=PATIENCE, stderr=subprocess.DEVNULL)
    return json.loads(printed.splitlines()[-1])


def cost_of_run(model: str, size: Sequence[int]) -> list[str]:
    """It draws the second update, since the first also compiles the loops."""
    alone = training_cost([], model, size)
    with tempfile.TemporaryDirectory() as folder:
        drawn = training_cost(["-m", "minigrad", "run", "--update", "2", "--out", folder], model, size)
        if not list(Path(folder).glob("*.svg")):
            return ["no picture"] * 8

    update = min(alone["seconds"])
    extra = drawn["seconds"][1] - update
    time_budget = 2 + 5 * update
    memory_budget = 2 * alone["peak"] + 100
    times = [f"{update:.2f}", f"{extra:.1f}", f"{extra / update:.0f}", f"{time_budget:.1f}"]
    peak = f"{drawn['peak']:.0f}, {alone['peak']:.0f}"
    kept = [f"{drawn['resident'][i]:.0f}, {alone['resident'][i]:.0f}" for i in (1, -1)]
    return [*times, peak, f"{memory_budget:.0f}", *kept]


def running(args: argparse.Namespace) -> None:
    columns = ["update, s", "`run`, s", "in updates", "budget, s"]
    columns += ["peak MB: `run`, alone", "budget, MB", "MB after that update", "MB two updates later"]
    for factor in args.longer:
        rows = {}
        for model, vocabulary, units, steps, batch in DRAWN_MODELS:
            size = (vocabulary, units, factor * steps, batch)
            name = f"{model}: {', '.join(map(str, size))}"
            rows[name] = cost_of_run(model, size)
        table("Vocabulary, units, steps, batch", columns, rows)


# The time in ms from pressing a key until the next frame has been painted.
PRESS_KEY = """async (key) => {
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def page(args: argparse.Namespace) -> None:
    from playwright.sync_api import sync_playwright

    rows = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for steps in (50, 500):
            numbers = page_costs(browser, Path(folder, "page.html"), steps)
            rows[f"{steps} steps"] = [rounded(number) for number in numbers]
    columns = ["making, s", "MB", "opening, s", "→, ms", "detail, ms"]
    table("The page of a two-layer bidirectional GRU", columns, rows)


def page_costs(browser: Any, path: Path, steps: int) -> list[float]:
    """Open the page at step 40, and press → 20 times at each level of detail. The slowest key press counts."""
    import minigrad as mg

    gru = mg.nn.GRU(8, 16, 2, bidirectional=True)
    output, _ = gru(mg.randn(steps, 4, 8))
    picture = mg.draw(output[-1].sum())
    making = timed(lambda: picture.save(path))
    size = path.stat().st_size / 1e6

    tab = browser.new_page()
    start = time.perf_counter()
    tab.goto(f"{path.as_uri()}#pass=backward&step=40")
    tab.wait_for_selector("#stage .node.lit")
    opening = time.perf_counter() - start

    detail_times = []
    arrow_times = []
    for detail in "123":
        detail_times.append(tab.evaluate(PRESS_KEY, detail))
        for _ in range(20):
            arrow_times.append(tab.evaluate(PRESS_KEY, "ArrowRight"))
    return [making, size, opening, max(arrow_times), max(detail_times)]


def start(args: argparse.Namespace) -> None:
    code = "import numpy, time; start = time.perf_counter(); import minigrad; print(time.perf_counter() - start)"
    command = [sys.executable, "-c", code]
    times = []
    with tempfile.TemporaryDirectory() as folder:  # with its bytecode cached, as after pip has installed it
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        for _ in range(10):
            printed = subprocess.check_output(command, env=cached, timeout=PATIENCE)
            times.append(1000 * float(printed))
    table("Starting", ["ms"], {"`import minigrad`, after NumPy": [f"{min(times):.0f}"]})


def playground(args: argparse.Namespace) -> None:
    from playground_costs import measure

    table("The playground", ["cost"], {name: [figure] for name, figure in measure().items()})


_TRAINING = (programs, footprint, layers, cells, research, memory, length, mechanisms)
PARTS = {part.__name__: part for part in (*_TRAINING, drawing, running, page, start, playground)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (all)")
    parser.add_argument("--threads", type=int, default=1, help="for every library (1)")
    parser.add_argument("--seconds", type=float, default=6, help="for each race (6)")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cells", nargs="+", choices=["LSTM", "GRU", "RNN"], default=["LSTM", "GRU", "RNN"])
    parser.add_argument("--programs", nargs="+", metavar="NAME", help="of the programs or the researchers' cells")
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="of the contestants, such as C PyTorch, or mechanisms"
    )
    parser.add_argument("--longer", nargs="+", type=int, default=[1, 10], help="factors on the steps of `run` (1 10)")
    args = parser.parse_args()
    unknown = set(args.parts) - set(PARTS)
    if unknown:
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    limit_threads(args.threads)
    for name in args.parts or PARTS:
        PARTS[name](args)


if __name__ == "__main__":
    main()
