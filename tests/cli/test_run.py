"""`minigrad run` behaves as `python` does, with `torch` meaning minigrad."""

import argparse
import io
import json
import multiprocessing
import os
import sys
import textwrap
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import safetensors.numpy

import minigrad as mg
from minigrad.cli.budget import size_of
from minigrad.cli.cells import as_python
from tests import processes

ROOT = Path(__file__).parents[2]
TRAIN = """
import torch
rnn = torch.nn.RNN(2, 3)
for update in range(3):
    rnn(torch.randn(4 + update, 1, 2))[0].sum().backward()
    print("update", update)
"""


@pytest.fixture
def run(tmp_path):
    def run(code, *options, arguments=(), command=("-m", "minigrad", "run"), **files):
        (tmp_path / "course").mkdir(exist_ok=True)
        for name, text in {"train": code, **files}.items():
            (tmp_path / "course" / f"{name}.py").write_text(textwrap.dedent(text), "utf-8")
        words = [sys.executable, *command, *options, "course/train.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
        return processes.run(words, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")

    return run


def test_example_is_drawn_and_then_trains(run, tmp_path):
    result = run((ROOT / "examples/pytorch_lstm.py").read_text("utf-8"))
    assert result.returncode == 0, result.stderr
    assert ": 5 steps" in result.stdout
    assert float(result.stdout.split()[-1]) < 0.05
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["train.html", "train.svg"]


def test_chosen_update_is_shown_and_stop_ends_there(run, tmp_path):
    result = run(TRAIN, "--update", "2", "--stop", "--out", "a/b")
    assert (result.returncode, result.stdout.count("update"), ": 5 steps" in result.stdout) == (0, 1, True)
    assert (tmp_path / "a/b/train.svg").exists()


def test_table_picture_and_page_share_one_replay(run):
    code = """
    from minigrad.timeline.replay import Replay
    replay = Replay.__init__
    Replay.__init__ = lambda *arguments, **options: print("replayed") or replay(*arguments, **options)
    """
    result = run(textwrap.dedent(code) + TRAIN)
    assert (result.stdout.count("replayed"), result.stderr.count("wrote")) == (1, 2)


STALE = """
import torch
rnn = torch.nn.RNN(2, 3)
optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)
for update in range(8):
    rnn(torch.randn(4, 2, 2))[0].square().mean().backward()
    optimizer.step()
    print("update", update)
"""
COUNT_CHECKS = """
from minigrad.cli import linter
leaves = linter.Leaves
linter.Leaves = lambda *arguments: print("checked") or leaves(*arguments)
"""


def test_output_starts_with_the_reading_and_has_each_finding_once(run):
    result = run(STALE)
    assert result.stdout.startswith("RNN: 4 steps, a batch of 2")
    assert (result.returncode, result.stdout.count("[stale-gradient]")) == (0, 1)
    assert f"update 1\n{Path('course/train.py')}:6: [stale-gradient]" in result.stdout


def test_checks_end_once_three_updates_are_done(run):
    assert run(COUNT_CHECKS + STALE).stdout.count("checked") == 4


def test_stopping_at_the_third_update_gives_its_findings(run):
    output = run(STALE, "--update", "3", "--stop").stdout
    assert ("[stale-gradient]" in output, "update 2" in output) == (True, False)


def test_failing_checks_do_not_stop_training(run):
    result = run("from minigrad.cli import linter; linter.findings_in = linter.Leaves = None" + STALE)
    assert (result.returncode, "update 7" in result.stdout, result.stderr.count("no checks")) == (0, True, 2)


@pytest.mark.parametrize("end", ["", "raise KeyboardInterrupt", "1 / 0"])
def test_every_plots_the_training_however_it_ends(run, tmp_path, end):
    pytest.importorskip("matplotlib")
    result = run(STALE + end, "--every", "4")
    assert (result.returncode == 0, "minigrad: no" in result.stderr) == (end == "", False)
    assert ElementTree.parse(tmp_path / "out/train-training.svg").getroot().tag.endswith("svg")


def test_every_without_matplotlib_is_refused_before_training(run):
    hide = "import sys; sys.modules['matplotlib'] = None; from minigrad.cli.arguments import main; sys.exit(main())"
    result = run(STALE, "--every", "4", command=("-c", hide, "run"))
    assert (result.returncode, result.stdout, "needs Matplotlib" in result.stderr) == (2, "", True)


def test_long_page_is_written_only_when_asked_for(run, tmp_path):
    code = "import torch; torch.nn.LSTM(1, 2)(torch.ones(150, 1))[0].sum().backward()"
    assert run(code).stderr.count("--page") == 1
    assert os.listdir(tmp_path / "out") == ["train.svg"]
    assert "--page" not in run(code, "--page").stderr
    assert (tmp_path / "out/train.html").exists()


def test_size_counts_the_ops_inside_a_compiled_loop():
    w = mg.ones(100, requires_grad=True)

    def step(h, x):
        return mg.tanh(h * x * w.exp()), None

    def loss(steps):
        h, _ = mg.scan(step, mg.ones(100, requires_grad=True), mg.ones(steps, 100))
        return h.sum()

    short, long = size_of(loss(100)), size_of(loss(200))
    assert long.op_count - short.op_count == 100 * 3
    assert long.value_bytes - short.value_bytes == 100 * 4 * 400  # x, two products and h


@pytest.mark.skipif(sys.platform != "linux", reason="it sets a limit that only Linux keeps")
def test_picture_that_would_not_fit_is_refused_and_training_goes_on(run, tmp_path):
    code = """
    import resource, torch
    total = torch.zeros(1_000_000, requires_grad=True)
    for _ in range(200):
        total = total + 1
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 300_000_000,) * 2)
    total.sum().backward()
    print("trained")
    """
    result = run(code)
    (line,) = result.stderr.splitlines()
    assert (result.stdout, "MB are available" in line, (tmp_path / "out").exists()) == ("trained\n", True, False)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_get_minigrad_however_they_start(run, method):
    code = """
    import multiprocessing, sys, torch
    def double(x):
        return (torch.ones(1) * 2 * x).item(), torch.__version__.endswith("minigrad")
    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(pool.map_async(double, [torch.tensor(3.0)]).get(60))
    """
    assert run(code, arguments=[method]).stdout == "[(6.0, True)]\n"


def run_notebook(folder, *sources):
    cells = [{"cell_type": "markdown", "source": ["# A title"]}]
    for source in sources:
        cells.append({"cell_type": "code", "source": source.splitlines(keepends=True)})
    (folder / "course").mkdir()
    (folder / "course/a.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}), "utf-8-sig")
    words = [sys.executable, "-m", "minigrad", "run", "course/a.ipynb"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    return processes.run(words, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


def test_notebook_is_drawn_with_its_authors_names(tmp_path):
    setup = "!pip install torch\nimport os, torch\ndecay = torch.tensor(0.5, requires_grad=True)"
    loop = "%%time\nmemory = torch.tensor(1.0)\nfor t in range(3):\n    memory = torch.tanh(decay * memory)"
    result = run_notebook(tmp_path, setup, loop, "memory.backward()\ndisplay(os.listdir())")
    assert result.stderr.splitlines()[0] == "minigrad: skipped in code cell 1: !pip install torch"
    assert result.stdout.endswith("['a.ipynb']\n")
    text = "".join(ElementTree.parse(tmp_path / "out/a.svg").getroot().itertext())
    assert ("memory" in text, "decay" in text) == (True, True)


def test_notebook_that_loads_the_extension_can_ask_for_the_latest_backward(tmp_path):
    result = run_notebook(tmp_path, "%load_ext minigrad", TRAIN, "print(len(minigrad.unroll().grad_norms('h')))")
    assert result.stdout.endswith("update 2\n6\n"), result.stderr


@pytest.mark.parametrize("line", ["x = 1 / 0", "x = = 1"])
def test_error_in_a_notebook_names_the_cell_and_shows_the_line(tmp_path, line):
    result = run_notebook(tmp_path, "x = 1", f"%%time\n{line}", "print('later')")
    assert (result.returncode, result.stdout, result.stderr.count("File ")) == (1, "", 1)
    assert 'a.ipynb, code cell 2", line 2' in result.stderr
    assert line in result.stderr


@pytest.mark.parametrize(
    ("cell", "python", "skips"),
    [
        ("x = (7\n% 2\n!= 0)\ns = '''\n!a\n'''", None, 0),
        ("if x:\n    !echo it's\n%time y = 2", "if x:\n    pass\ny = 2", 1),
        ("!pip install a \\\n  b\nx = 1", "pass\n\nx = 1", 1),
        ("pip install a\nfiles = !ls\nlen?\n%matplotlib inline", "pass\npass\npass\npass", 4),
        ("y = %time f(1)", "y = f(1)", 0),
        ("  x = 1\r\n  y = 2", "x = 1\ny = 2", 0),
        ("%%bash\necho it's", "", 1),
        ("%%bash\necho (a]", "", 1),
        ("%%capture\n!ls\nx = 1", "\npass\nx = 1", 1),
    ],
)
def test_only_ipythons_own_lines_are_replaced(cell, python, skips):
    source, skipped = as_python(cell)
    assert (source.rstrip(), len(skipped)) == (cell if python is None else python, skips)


def test_file_that_is_no_notebook_gets_one_line(run, tmp_path):
    (tmp_path / "saved.ipynb").write_text("<!DOCTYPE html>")
    result = run("", "saved.ipynb")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "saved.ipynb is not a notebook" in line) == (2, True)


def test_failure_to_draw_does_not_stop_training(run, tmp_path):
    (tmp_path / "out").write_text("a file is in the way")
    result = run(TRAIN)
    assert (result.returncode, result.stdout.count("update")) == (0, 3)
    assert "minigrad: no picture" in result.stderr


@pytest.mark.parametrize(
    "code",
    [
        "import sys, helper; print(__name__, __file__, sys.argv, sys.path[0]); sys.exit(7)",
        "def fail():\n    return 1 / 0\nfail()",
        "raise KeyboardInterrupt",
        "import sys; sys.exit('a message')",
        "def f(x: undefined): pass",
        "x = (",
    ],
)
def test_status_output_and_traceback_are_pythons(run, code):
    ours, right = (
        run(code, arguments=["--stop", "-h"], helper="", command=command) for command in (("-m", "minigrad", "run"), ())
    )
    lines = [line for line in ours.stderr.splitlines() if not line.startswith("minigrad:")]
    assert (ours.returncode, ours.stdout, lines) == (right.returncode, right.stdout, right.stderr.splitlines())


@pytest.mark.parametrize(
    ("code", "options", "status", "words"),
    [
        ("print(1)", [], 0, "never called backward()"),
        (TRAIN, ["--update", "9"], 0, "only 3 of 9"),
        ("", ["missing.py"], 2, "there is no script missing.py"),
        ("from torchvision import datasets", [], 1, "torchvision needs the real PyTorch"),
        ("import helper; helper.torchtext.datasets.IMDB()", [], 1, "torchtext needs the real PyTorch"),
    ],
)
def test_what_cannot_be_done_gets_one_line(run, code, options, status, words):
    result = run(code, *options, helper="import torchtext.datasets")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, words in line) == (status, True)


def test_pytorchs_module_paths_lead_to_minigrad(run):
    code = """
    import helper, minigrad as mg, torch, torch.onnx, torch.nn.functional as F
    from torch import nn, optim
    from torch.nn import *
    from torch.nn.modules.rnn import GRU
    from torch.nn.parameter import Parameter
    from torch.nn.utils.rnn import pad_sequence
    from torch.optim.lr_scheduler import StepLR
    from torch.utils.data.dataloader import DataLoader
    from torch.utils.tensorboard import SummaryWriter

    assert helper.x.__class__ is mg.Tensor and F.relu is mg.nn.functional.relu and optim.SGD is mg.optim.SGD
    assert (GRU, LSTM, Parameter, DataLoader) == (mg.nn.GRU, mg.nn.LSTM, mg.nn.Parameter, mg.utils.data.DataLoader)
    assert torch.nn.parameter.Parameter is Parameter and not hasattr(torch, "conv3d")

    SummaryWriter('logs').add_scalar('loss', 1)

    class Scripted(torch.jit.TracedModule):
        pass

    for lacking in (torch.onnx.export, torch.jit.load, torch.nn.modules.linear.Bilinear, Scripted):
        try:
            lacking()
        except NotImplementedError as error:
            print(str(error).split()[3])
    """
    result = run(code, helper="import torch; x = torch.ones(1)")
    expected = ["onnx.export", "jit.load", "nn.modules.linear.Bilinear", "jit.TracedModule"]
    assert result.stdout.split() == [f"torch.{name}:" for name in expected], result.stderr
    assert result.stderr.count("UserWarning: minigrad writes no TensorBoard logs") == 1


def test_older_and_second_spellings_work(run):
    code = """
    import torch
    from torch.nn.utils import clip_grad_norm

    table = torch.nn.Embedding(2, 2, max_norm=None, sparse=False)
    torch.nn.init.constant(table.weight, 3)
    rows = torch.concatenate([table.weight[0], table.weight[1]])
    torch.true_divide(torch.multiply(rows, rows), 2).sum().backward()
    print(f"{clip_grad_norm(table.parameters(), 1):.1f} {table.weight.grad.sum():.1f}")
    """
    assert run(code).stdout.splitlines()[-1] == "6.0 2.0"


def test_whole_model_comes_back_only_if_the_script_trusts_its_file(run):
    code = """
    import torch
    class Model(torch.nn.Linear):
        pass
    torch.save(Model(2, 3), "model.pt")
    print(type(torch.load("model.pt", weights_only=False)).__name__)
    with torch.serialization.safe_globals([Model]), open("model.pt", "rb") as file:
        print(type(torch.load(file)).__name__)
        __import__("minigrad").save(Model(1, 1), "another's.pt")
        try:
            torch.load("another's.pt")
        except ValueError:
            print("refused")
    torch.load("model.pt")
    """
    result = run(code)
    assert (result.stdout, result.returncode) == ("Model\nModel\nrefused\n", 1)
    assert result.stderr.endswith("pass weights_only=False\n")


def test_script_saves_in_pytorchs_format_unless_the_name_says_safetensors(run, tmp_path):
    code = """
    import argparse, torch
    assert torch.__version__ >= "2.6" and torch.__version__.split(".")[0] == "2"
    checkpoint = {"set": {1}, "bytes": b"a", "device": torch.device("cpu"), "dtype": torch.float16}
    checkpoint["version"] = torch.__version__
    torch.save(checkpoint, "a.ckpt", pickle_protocol=4, _use_new_zipfile_serialization=False)
    assert torch.load("a.ckpt", mmap=True) == checkpoint
    torch.save({"w": torch.ones(1)}, "w.safetensors")
    torch.serialization.add_safe_globals([argparse.Namespace])
    print(torch.load("earlier.pt").lr)
    """
    mg.save(argparse.Namespace(lr=0.5), tmp_path / "earlier.pt")
    result = run(code)
    assert result.stdout == "0.5\n", result.stderr
    assert "archive/data.pkl" in zipfile.ZipFile(io.BytesIO((tmp_path / "a.ckpt").read_bytes())).namelist()
    assert safetensors.numpy.load_file(tmp_path / "w.safetensors")["w"].tolist() == [1]


def test_only_pictures_of_an_earlier_run_are_replaced(run, tmp_path):
    out = tmp_path / "out"
    run(TRAIN + "open('out/train.svg', 'w').write('the script wrote this')")
    assert sorted(os.listdir(out)) == ["train-2.svg", "train.html", "train.svg"]
    edited = (out / "train.html").read_bytes().replace(b"<title>", b"<title>Mine: ")
    (out / "train.html").write_bytes(edited)
    run(TRAIN, "--update", "2")
    assert sorted(os.listdir(out)) == ["train-2.html", "train-2.svg", "train.html", "train.svg"]
    assert ((out / "train.svg").read_bytes(), (out / "train.html").read_bytes()) == (b"the script wrote this", edited)
    assert "t = 5" in ElementTree.parse(out / "train-2.svg").getroot().itertext()


def test_extension_makes_the_same_swap(run):
    pytest.importorskip("IPython")
    code = """
    from IPython.core.interactiveshell import InteractiveShell
    InteractiveShell.instance().run_cell("%load_ext minigrad\\nimport torch.nn\\nprint(torch.nn.LSTM.__module__)")
    """
    assert run(code, command=()).stdout == "minigrad.nn.rnn\n"
