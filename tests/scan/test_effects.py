"""A step whose Python does something new each time runs as the loop. An ordinary step is still compiled."""

import argparse
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import io
import math
import operator
import os
import pprint
import typing
import weakref
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import tqdm

import minigrad as mg
from minigrad import nn

STEPS = 20


class Diary:
    def __init__(self):
        self.entries = []

    def __getitem__(self, key):
        self.entries.append(key)

    def __mul__(self, other):
        self.entries.append(other)

    def __enter__(self):
        self.entries.append("enter")

    def __exit__(self, *error):
        pass

    @property
    def touched(self):
        self.entries.append("touch")


class Entry:
    def __init__(self, diary):
        diary.entries.append(self)


@dataclasses.dataclass
class LateEntry:
    diary: Diary

    def __post_init__(self):
        self.diary.entries.append(self)


def entering(diary):
    def write():
        with diary:
            pass

    return write


def named(write):
    return lambda diary, name="entries": lambda: write(diary, name).append(1)


def matching(diary):
    def write():
        match diary:
            case object(touched=None):
                pass

    return write


WRITERS = {
    "hasattr": lambda diary: lambda name="touched": hasattr(diary, name),
    "field of a format": lambda diary: lambda form="{0.touched}": form.format(diary),
    "match": matching,
    "getattr": named(lambda diary, name: getattr(diary, name)),
    "getattr as a value": named(getattr),
    "vars": named(lambda diary, name: vars(diary)[name]),
    "__dict__": named(lambda diary, name: diary.__dict__[name]),
    "__getattribute__": named(lambda diary, name: diary.__getattribute__(name)),
    "attrgetter": named(lambda diary, name: operator.attrgetter(name)(diary)),
    "attrgetter made earlier": lambda diary: lambda get=operator.attrgetter("entries"): get(diary).append(1),
    "eval": named(lambda diary, name: eval(f"diary.{name}")),
    "wrapper": lambda diary: functools.wraps(mg.tanh)(lambda: diary.entries.append(1)),
    "indexing": lambda diary: lambda: diary[0],
    "operator": lambda diary: lambda: diary * 2,
    "with": entering,
    "property": lambda diary: lambda: diary.touched,
    "constructor": lambda diary: lambda: Entry(diary),
    "dataclass": lambda diary: lambda: LateEntry(diary),
    "weak reference": lambda diary: lambda ref=weakref.ref(diary): ref().entries.append(1),  # noqa: B008
    "array of objects": lambda diary: lambda box=np.array([diary, None]): box[0].entries.append(1),  # noqa: B008
}


def run_for_its_effect(effect):
    mg.scan(lambda h, x: (effect(), (h + x, None))[1], mg.tensor(0.0), mg.ones(STEPS))


@pytest.mark.parametrize("name", WRITERS)
def test_hidden_write_happens_at_every_step(name):
    diary = Diary()
    run_for_its_effect(WRITERS[name](diary))
    assert len(diary.entries) == STEPS


def counter(method, result, base=object):
    """An object that counts the calls of one method, in a list that nothing else leads to."""
    calls = []

    def count(*arguments, **options):
        calls.append(1)
        return result

    return type("Counter", (base,), {method: count}), calls


# The method, what it returns, and a use of an object that calls it once.
UNNAMED_CALLS = {
    "repr": ("__repr__", "", repr),
    "str": ("__str__", "", str),
    "str by repr": ("__repr__", "", str),
    "ascii": ("__repr__", "", ascii),
    "format": ("__format__", "", format),
    "f-string": ("__str__", "", lambda thing: f"{thing}"),
    "f-string with !r": ("__repr__", "", lambda thing: f"{thing!r}"),
    "percent": ("__repr__", "", lambda thing, form="%r": form % thing),
    "str.format": ("__str__", "", lambda thing, form="{}": form.format(thing)),
    "str.format held": ("__str__", "", "{}".format),
    "operator.mod": ("__repr__", "", functools.partial(operator.mod, "%r")),
    "in a list": ("__repr__", "", lambda thing: str([thing])),
    "array of text": ("__str__", "", lambda thing: np.array(thing, "U5")),
    "type": ("__init__", None, lambda thing: type(thing)()),
    "__class__": ("__init__", None, lambda thing: thing.__class__()),
    "copy": ("__copy__", None, copy.copy),
    "truth": ("__bool__", True, lambda thing: 1 if thing else 0),
    "array": ("__array__", np.ones(1), np.asarray),
    "NumPy's sum": ("sum", 1, np.sum),
    "ufunc": ("sqrt", 1, np.sqrt),
    "unpacking": ("keys", [], lambda thing: {**thing}),
}


@pytest.mark.parametrize("name", UNNAMED_CALLS)
def test_method_that_no_code_names_runs_at_every_step(name):
    method, result, use = UNNAMED_CALLS[name]
    kind, calls = counter(method, result)
    thing = kind()
    calls.clear()
    run_for_its_effect(lambda: use(thing))
    assert len(calls) == STEPS


@dataclasses.dataclass
class Box:
    content: object


@pytest.mark.parametrize("box", [Box, SimpleNamespace, argparse.Namespace, dict, collections.UserDict])
def test_repr_of_an_object_within_another_runs_at_every_step(box):
    kind, calls = counter("__repr__", "")
    outer = box(content=box(content=kind()))
    run_for_its_effect(lambda: repr(outer))
    assert len(calls) == STEPS


def test_extra_repr_of_a_layer_runs_at_every_step():
    kind, calls = counter("extra_repr", "", nn.Module)
    model = nn.Sequential(kind())
    run_for_its_effect(lambda: str(model))
    in_steps = len(calls)
    str(model)
    assert in_steps == STEPS * (len(calls) - in_steps)


def test_metaclass_runs_at_every_step():
    meta, calls = counter("__instancecheck__", False, type)
    kind = meta("Kind", (), {})
    run_for_its_effect(lambda: isinstance(1, kind))
    assert len(calls) == STEPS


def test_getattr_of_a_module_runs_at_every_step():
    calls = []
    module = ModuleType("settings")
    module.__getattr__ = calls.append
    run_for_its_effect(lambda: module.rate)
    assert calls.count("rate") == STEPS


def test_subclass_of_an_array_or_a_number_runs_at_every_step():
    array_kind, array_calls = counter("__neg__", 0, np.ndarray)
    number_kind, number_calls = counter("__neg__", 0, float)
    for value in (np.ones(1).view(array_kind), number_kind(1)):
        run_for_its_effect(lambda value=value: -value)
    assert len(array_calls) == len(number_calls) == STEPS


def test_write_to_the_base_of_a_view_happens_at_every_step():
    view = np.zeros(2)[:1]
    run_for_its_effect(lambda: np.add.at(view.base, 1, 1))
    assert view.base[1] == STEPS


def test_container_of_a_library_gets_every_step():
    log = collections.UserList()
    run_for_its_effect(lambda: log.append(1))
    assert len(log) == STEPS


VALUES = np.ones(2)

# Each touches a file, the screen, the clock or a setting of the process.
BEYOND_THE_PROCESS = {
    "np.save": lambda path: np.save(path, VALUES),
    "np.save held": functools.partial(np.save, arr=VALUES),
    "np.savez": lambda path: np.savez(path, VALUES),
    "np.savetxt": lambda path: np.savetxt(path, VALUES),
    "np.load": lambda path: np.load(path),
    "np.fromfile": lambda path: np.fromfile(path),
    "np.memmap": lambda path: np.memmap(path),
    "np.lib": lambda path: np.lib.format.open_memmap(path),
    "tofile": lambda path: VALUES.tofile(path),
    "tofile of a new array": lambda path: np.ones(2).tofile(path),
    "tofile of a number": lambda path, number=VALUES[0]: number.tofile(path),
    "tofile held": VALUES.tofile,
    "tofile unbound": lambda path, write=np.ndarray.tofile: write(VALUES, path),
    "tofile by getattr": lambda path, name="tofile": getattr(VALUES, name)(path),
    "dump": lambda path: VALUES.dump(path),
    "np.datetime64": lambda path: np.datetime64("now"),
    "np.empty": lambda path: np.empty(3),
    "np.seterr": lambda path: np.seterr(),
    "np.info": lambda path: np.info(1),
    "np.frompyfunc": np.frompyfunc(print, 1, 1),
    "id": lambda path: id(path),
    "hash": lambda path: hash(path),
    "builtins by a function": lambda path: len.__self__.print(path),
    "globals of a function": lambda path: counter.__globals__["pprint"].pprint(path),
    "argparse": lambda path: argparse.ArgumentParser().print_usage(),
    "typing": lambda path: typing.reveal_type(path),
}


@pytest.mark.parametrize("name", BEYOND_THE_PROCESS)
def test_library_code_that_is_not_on_the_list_runs_as_the_loop(name, tmp_path):
    path = str(tmp_path / "values.npy")
    np.save(path, VALUES)
    use = BEYOND_THE_PROCESS[name]
    run_for_its_effect(lambda: use(path))
    assert mg.last_scan().backend == "loop"
    assert mg.last_scan().reason.startswith("the step can use ")


def test_report_names_the_function_that_is_not_on_the_list(tmp_path):
    path = str(tmp_path / "values")
    run_for_its_effect(lambda: np.save(path, 1))
    assert mg.last_scan().reason == "the step can use numpy.save"


def test_picture_is_saved_at_every_step(tmp_path):
    picture = mg.draw(mg.ones(1, requires_grad=True).sum())
    path = str(tmp_path / "picture.dot")
    run_for_its_effect(lambda: picture.save(path))
    assert mg.last_scan().backend == "loop"


def test_progress_bar_gets_every_step():
    bar = tqdm.tqdm(file=io.StringIO())
    run_for_its_effect(bar.update)
    assert bar.n == STEPS


def test_write_through_globals_happens_at_every_step():
    space = {"entries": []}
    run_for_its_effect(eval("lambda: globals()['entries'].append(1)", space))
    assert len(space["entries"]) == STEPS


def test_renamed_key_or_attribute_is_renamed_at_every_step():
    def rename(space):
        key, value = space.popitem()
        space[key + "!"] = value

    table, holder = {"a": None}, Diary()
    run_for_its_effect(lambda: rename(table))
    run_for_its_effect(lambda: rename(holder.__dict__))
    assert [*table, *vars(holder)] == ["a" + "!" * STEPS, "entries" + "!" * STEPS]


def test_save_happens_at_every_step():
    sizes = []
    for steps in (1, STEPS):
        file = io.BytesIO()
        mg.scan(lambda h, x, file=file: (h + x, mg.save(1, file)), mg.zeros(1), mg.ones(steps))
        sizes.append(file.tell())
    assert sizes[1] == STEPS * sizes[0]


def test_hook_under_a_test_of_requires_grad_is_added_at_every_step():
    def step(h, x):
        if h.requires_grad:
            h.register_hook(lambda grad: grad.clamp(-1, 1))
        return w * h + x, None

    w = mg.tensor(1.5, mg.float64, requires_grad=True)
    mg.scan(step, mg.zeros(1).double(), mg.ones(STEPS).double())[0].backward()
    assert w.grad.item() == pytest.approx(sum((1.5**t - 1) / 0.5 for t in range(STEPS)))  # each h gets 1


def test_function_patched_into_the_package_runs_at_every_step(monkeypatch):
    entries = []
    monkeypatch.setattr(mg, "tanh", entries.append)
    run_for_its_effect(lambda: mg.tanh(1))
    assert len(entries) == STEPS


def test_files_and_the_screen_get_every_step(tmp_path, capsys):
    path = tmp_path / "log"
    path.write_text("")
    run_for_its_effect(lambda: path.write_text(path.read_text() + "a"))

    def append(name=str(path)):
        with open(name, "a") as file:
            file.write("b")

    run_for_its_effect(append)
    run_for_its_effect(lambda: pprint.pprint(1))
    assert path.read_text() == "a" * STEPS + "b" * STEPS
    assert capsys.readouterr().out == "1\n" * STEPS


def imported_late():
    from os import urandom

    return int.from_bytes(urandom(2))


def from_pytorch():
    torch = pytest.importorskip("torch")
    return lambda: torch.rand(1).item()


NOISES = {
    "getattr": lambda: lambda o=SimpleNamespace(rng=np.random.default_rng(0)), name="rng": getattr(o, name).normal(),  # noqa: B008
    "os": lambda: lambda: int.from_bytes(os.urandom(2)),
    "import": lambda: imported_late,
    "another library": from_pytorch,
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_drawn_at_every_step(name):
    noise = NOISES[name]()
    _, drawn = mg.scan(lambda h, x: (h, x * noise()), mg.ones(1), mg.ones(STEPS))
    assert len(set(drawn.tolist())) > STEPS // 2


class Mode(enum.Enum):
    LEAKY = 1


@dataclasses.dataclass
class Settings:
    leak: float = 0.5


class Halves(NamedTuple):
    left: mg.Tensor
    right: mg.Tensor


class OrdinaryCell(nn.Module):
    def __init__(self, extra):
        super().__init__()
        print("building a cell")
        self.linear, self.gain = nn.Linear(3, 3), nn.Parameter(mg.tensor(np.random.rand(3), dtype=mg.float32))
        self.more = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        self.args, self.settings, self.mode = argparse.Namespace(leak=0.5), Settings(), Mode.LEAKY
        self.options, self.squash = {"leak": 0.5}, functools.partial(mg.clamp, min=-1, max=1)
        self.extra, self.input, self.os = extra, nn.Tanh(), 0.5

    def forward(self, x, h):
        return self.extra(self, mg.tanh(self.linear(h) * self.gain + x))

    def __repr__(self):
        return pprint.pformat(self.options)


@contextlib.contextmanager
def doubling():
    yield 2


def in_a_block(cell, h):
    with doubling() as factor, contextlib.nullcontext():
        return h * factor


def annotated(cell, h):
    def halve(part: typing.Optional[mg.Tensor]) -> tuple[mg.Tensor, ...]:  # noqa: UP045
        return (part / 2,)

    if not isinstance(h, mg.Tensor):
        raise TypeError("not a tensor")
    return halve(h)[0]


SCALES = np.ones(3, np.float32)

ORDINARY = {
    "with": in_a_block,
    "annotations and errors": annotated,
    "array": lambda cell, h: h * mg.tensor(SCALES.reshape(1, 3) / np.linalg.norm(SCALES)).to(mg.float32),
    "names that NumPy has too": lambda cell, h: mg.where(h > 0, h, h.flip(0)).view(h.size(0), -1) * np.float32(np.pi),
    "math": lambda cell, h: h / math.sqrt(h.shape[-1]),
    "numpy": lambda cell, h: h / float(np.sqrt(np.prod(h.shape[1:]))),
    "getattr": lambda cell, h, name="linear": getattr(cell, name)(h),
    "getattr on the package": lambda cell, h, name="tanh": getattr(mg, name)(h),
    "container": lambda cell, h: cell.more(h),
    "attribute named as a built-in": lambda cell, h: cell.input(h),
    "attribute named as a module": lambda cell, h: h * cell.os,
    "arguments": lambda cell, h: h * cell.args.leak,
    "dataclass": lambda cell, h: h * cell.settings.leak,
    "enum": lambda cell, h: h / 2 if cell.mode is Mode.LEAKY else h,
    "named tuple": lambda cell, h: Halves(h / 2, h / 2).left,
    "dictionary": lambda cell, h: h * cell.options["leak"],
    "partial": lambda cell, h: cell.squash(h),
    "builtins": lambda cell, h: sum(part * (i + 1) for i, part in enumerate([h, h])) / max(len(h.shape), 1),
    "reduce": lambda cell, h: functools.reduce(operator.mul, [h, h]),
}


def report_on(cell):
    with mg.scan_backend("numpy"):
        mg.scan(lambda h, x: (cell(x, h), None), mg.zeros(2, 3), mg.randn(STEPS, 2, 3))
    return mg.last_scan()


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_cell_is_compiled(name):
    report = report_on(OrdinaryCell(ORDINARY[name]))
    assert report.backend == "numpy", report.reason


@pytest.mark.parametrize(("name", "backend"), [("math", "numpy"), ("getattr", "loop")])
def test_attribute_counts_only_if_the_step_can_reach_it(name, backend):
    cell = OrdinaryCell(ORDINARY[name])
    cell.batches = iter(range(3))
    assert report_on(cell).backend == backend


def test_cell_with_a_message_and_an_ordinary_repr_is_compiled():
    class Checked(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 3)
            self.settings = Settings()
            self.width = int(np.random.randint(3, 4))

        def forward(self, x, h):
            if x.shape[-1] != self.width:
                raise ValueError(f"expected {self.width} features, with {self.settings}")
            return self.linear(h) + x

        def extra_repr(self):
            return "{width}".format(**self.__dict__)

    report = report_on(Checked())
    assert report.backend == "numpy", report.reason


def test_cell_that_extends_a_built_in_one_is_compiled():
    class Damped(nn.GRUCell):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.gain = float(np.random.rand())

        def forward(self, x, h=None):
            return super().forward(x, h) * self.gain

    with mg.scan_backend("numpy"):
        nn.Recurrent(Damped, 3, 4)(mg.randn(STEPS, 2, 3))
    assert mg.last_scan().backend == "numpy", mg.last_scan().reason
