"""Parameter groups, optimizers' states and tied weights that come from PyTorch."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from tests.oracles.transfer import assert_close

torch = pytest.importorskip("torch")

KINDS = ["SGD", "Adam", "AdamW", "RMSprop"]
OPTIONS = [
    {"maximize": True},
    {"decoupled_weight_decay": True},
    {"decoupled_weight_decay": False},
    {"foreach": True, "name": "head", "initial_lr": 1.0},
]


def trained(w, optimizer):
    for _ in range(4):
        optimizer.zero_grad()
        (w.sin() ** 2).sum().backward()
        optimizer.step()
    return w


def made(library, kind, options, start=(0.3, -1.2)):
    w = library.tensor(np.array(start), requires_grad=True)
    return w, getattr(library.optim, kind)([{"params": [w], "momentum": 0.5, **options}], lr=0.1, weight_decay=0.2)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_option_in_a_group_agrees(kind, options):
    w, optimizer = made(mg, kind, options)
    assert_close(trained(w, optimizer), trained(*made(torch, kind, options)), 1e-12)
    assert options.items() <= optimizer.state_dict()["param_groups"][0].items()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("saver", "loader"), [*zip(KINDS, KINDS, strict=True), ("Adam", "AdamW"), ("AdamW", "Adam")])
def test_pytorchs_state_resumes_as_it_does_there(saver, loader, options):
    w, theirs = made(torch, saver, options)
    start, results = trained(w, theirs).tolist(), []
    for library in (mg, torch):
        w, optimizer = made(library, loader, {}, start)
        optimizer.load_state_dict(copy.deepcopy(theirs.state_dict()))
        results.append(trained(w, optimizer))
    assert_close(*results, 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_every_option_of_pytorchs_is_accounted_for(kind):
    lacking = made(torch, kind, {})[1].defaults.keys() - made(mg, kind, {})[1].defaults.keys()
    assert lacking <= {"maximize", "decoupled_weight_decay", "differentiable", "foreach", "fused", "capturable"}


def tied(library):
    embedding, head = library.nn.Embedding(5, 3), library.nn.Linear(3, 5)
    head.weight = embedding.weight
    return library.nn.Sequential(embedding, library.nn.Tanh(), head)


def test_tied_weights_go_there_and_back_as_the_manual_says(tmp_path, monkeypatch):
    from safetensors.torch import save_model

    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs/saving.md").read_text("utf-8")
    ours, theirs = tied(mg), tied(torch)
    mg.save(ours.state_dict(), "from_minigrad.safetensors")
    exec(re.search(r"```py\n(.*?)```", manual, re.S)[1], {"model": theirs})
    save_model(theirs, "one_name.safetensors")
    back, from_one_name = tied(mg), tied(mg)
    back.load_state_dict(mg.load("from_pytorch.safetensors"))
    assert from_one_name.load_state_dict(mg.load("one_name.safetensors"), strict=False).missing_keys == ["2.weight"]
    for model in (ours, back, from_one_name):
        assert_close(model(mg.arange(5)), theirs(torch.arange(5)), 1e-6)
        assert model[0].weight is model[2].weight
