"""`minigrad run` behaves as `python` does, with `torch` meaning minigrad."""

import argparse
import io
import os
import sys
import textwrap
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import safetensors.numpy

import minigrad as mg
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

    class Scripted(torch.jit.ScriptModule):
        pass

    for lacking in (torch.onnx.export, torch.jit.load, torch.nn.modules.linear.Bilinear, Scripted):
        try:
            lacking()
        except NotImplementedError as error:
            print(str(error).split()[3])
    """
    result = run(code, helper="import torch; x = torch.ones(1)")
    expected = ["onnx.export", "jit.load", "nn.modules.linear.Bilinear", "jit.ScriptModule"]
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
