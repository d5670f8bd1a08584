"""Whatever public thing a step uses is recorded, or sends the step to the loop, or cannot change between steps."""

import contextlib
import io
import re

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine.scope import Loop
from minigrad.scan.compiler.trace import Untraceable
from minigrad.scan.compiler.tracer import Tracer
from minigrad.scan.loop import leaves

# The compiler refuses a state whose shape or type changes, and these tell nothing else of a tensor.
CANNOT_CHANGE = {
    *(f"Tensor.{name}" for name in ("shape", "size", "ndim", "dim", "numel", "nelement", "__len__", "__hash__")),
    *(f"Tensor.{name}" for name in ("dtype", "device", "is_cuda", "is_floating_point")),
    *(f"mg.{name}" for name in ("numel", "is_tensor", "is_floating_point", "is_grad_enabled", "device", "Size")),
    *("cuda.is_available", "cuda.manual_seed", "cuda.manual_seed_all", "init.calculate_gain"),
    *("cuda.device_count", "cuda.empty_cache", "mg.dtype", "mg.finfo", "mg.iinfo", "mg.Generator"),
    *(f"mg.{verb}_{name}" for verb in ("get", "set") for name in ("default_device", "num_threads")),
    *("mg.get_default_dtype", "mg.set_printoptions", "mg.use_deterministic_algorithms"),
    "Tensor.contiguous",  # the tensor itself or a recorded copy, by its layout: the same numbers either way
    # Blocks. The ops in them are recorded with their grad mode, and a changed one means the loop.
    *(f"mg.{name}" for name in ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode", "scan_backend")),
}

OWNERS = {
    "mg": mg, "F": nn.functional, "init": nn.init, "utils": nn.utils, "rnn": nn.utils.rnn, "cuda": mg.cuda,
    "autograd": mg.autograd, "functional": mg.autograd.functional, "linalg": mg.linalg,
}  # fmt: skip
NOT_MADE_BY_CALLING = {"mg.Drawing", "mg.Finding", "mg.Unrolled", "autograd.GradcheckError", "rnn.PackedSequence"}

# x is a square matrix, i holds positions in it and m is a mask. A name is tried with each of these until one fits.
ARGUMENTS = [
    "x", "x, x", "x, 0", "x, 1", "x, m", "x, i", "x, i[0]", "i, x", "i", "x[0, 0]", "i[0, 0]", "m, m", "x[0], x[0]",
    "x, m, x", "m, x, x", "x, m, 1", "x, 0, 0, 1",
    "x, 0, 1", "x, 1, 0", "x, 0, i", "x, 0, i[0]", "x, 0, i, x", "x, (2,)",
    "x, (2, 2)", "[x, x]", "x[None], x[None]", "x, mg.float64", "", "2", "(2,), 1", "0, 1, 2", "0, 1, (2,)", "x, ''",
    "mg.tanh, x", "mg.sum, x", "x, print", "x.sum(), x", "'tanh'", "x, [2, 1]", "x, x, x",
    "x, (2,), 1",
]  # fmt: skip
CALLS = {
    "mg.scan": "f(lambda h, x: (h + x, h), x[0], x)",
    "mg.einsum": "f('ij,jk', x, x)",
    "mg.set_default_dtype": "f(mg.float32)",
    "Tensor.type": "f(x, mg.float64)",
    "mg.scan_backend": "f('numpy')",
    "mg.save": "f(1, io.BytesIO())",
    "mg.load": "f(io.BytesIO(saved))",
    "mg.from_numpy": "f(array)",
    "mg.set_rng_state": "f(random_state)",
    "mg.unroll": "f(nn.RNN(2, 2)(x)[0].sum())",
    "rnn.pad_packed_sequence": "f(nn.utils.rnn.pack_sequence([x]))",
    "autograd.detect_anomaly": "f()(mg.tanh)(x)",
    "mg.record": "f()(mg.tanh)(x)",
    "autograd.Function": "type('Same', (f,), {'forward': staticmethod(lambda ctx, x: x)}).apply(x)",
    "Tensor.__setstate__": "f(x, state)",
    "Tensor.__iter__": "list(f(x))",
    "Tensor.named": "f(x * 2, 'y')",
    "Tensor.data=": "f(x, x)",
    **{f"mg.{name}": "f().add(nn.RNN(2, 2)(x)[0].sum())" for name in ("watch", "Watch")},
    **{f"{owner}.mv": "f(x, x[0])" for owner in ("mg", "Tensor")},
    **{f"{owner}.baddbmm": "f(x, x[None], x[None])" for owner in ("mg", "Tensor")},
    "Tensor.apply_": "f(x.detach(), abs)",
    "F.ctc_loss": "f(x, i[0, 1:], [2], [1])",
    "F.conv2d": "f(x[None], x[None, None])",
    "F.conv_transpose1d": "f(x, x[..., None])",
    "F.conv_transpose2d": "f(x[None], x[None, None])",
    "F.dropout2d": "f(x[None, None])",
    **{f"F.{kind}_pool2d": "f(x[None], 1)" for kind in ("max", "avg", "adaptive_max", "adaptive_avg")},
}


def public_callables():
    found = {f"{owner}.{name}": getattr(module, name) for owner, module in OWNERS.items() for name in module.__all__}
    topics = [base for base in mg.Tensor.__mro__ if base.__module__.startswith("minigrad.api")]
    for name, member in [item for topic in topics for item in vars(topic).items()]:
        if not name.startswith("_") or (name.startswith("__") and callable(member)):
            found[f"Tensor.{name}"] = member if callable(member) else lambda x, name=name: getattr(x, name)
            if isinstance(member, property) and member.fset:
                found[f"Tensor.{name}="] = member.fset
    del found["Tensor.__init__"], found["Tensor.__getattr__"]  # mg.Tensor, and the error for a missing name
    return {name: item for name, item in found.items() if callable(item) and name not in NOT_MADE_BY_CALLING}


def surroundings():
    mg.save(1, file := io.BytesIO())
    mg.scan(lambda h, x: (h, x), mg.ones(1), mg.ones(1))
    state, array = mg.ones(2, 2).__getstate__(), mg.ones(2).numpy()
    return {"saved": file.getvalue(), "random_state": mg.get_rng_state(), "state": state, "array": array}


def states(variant):
    """Two variants, alike in shape and type and in nothing else."""
    x = mg.rand(2, 2, requires_grad=bool(variant))
    i = mg.tensor([[variant, 1], [1, 0]])
    return (x * 1).named("h").T if variant else x, i, i > 0


def trace(call, names, variant):
    """What the compiler would keep of a step that makes the call: None if the step would run as the loop."""
    results = []

    def step(state, _):
        results.append(eval(call, names | dict(zip("xim", state, strict=True))))
        with contextlib.suppress(TypeError):
            return state, tuple(leaves(results[0]))
        return state, None

    try:
        with contextlib.closing(Tracer(states(variant), mg.zeros(1), Loop())) as tracer:
            recording, constants = tracer.trace(tracer.run(step))
    except Untraceable:
        return None
    lines = [line for line in recording.lines if line.op is None][4:]  # after the state and x
    constants = [tensor for tensor, line in zip(constants, lines, strict=True) if not line.is_drawn]
    return (recording.key, [constant.tolist() for constant in constants]) if recording.y else repr(results)


def verdict(name, function):
    names = {"f": function, "mg": mg, "nn": nn, "io": io, **surroundings()}
    verdicts = set()
    for call in [CALLS[name]] if name in CALLS else [f"f({arguments})" for arguments in ARGUMENTS]:
        if name.startswith("Tensor.") and not re.match(r"(list\()?f\([xim]\b", call):
            continue
        traces = []
        for variant in (0, 1):
            with contextlib.suppress(Exception):
                traces.append(trace(call, names, variant))
        if traces and all(item is None for item in traces):
            verdicts.add("loop")
        elif traces and "NotImplemented" not in str(traces):
            # A step that is compiled may not show itself to be different at a later one.
            kept = [item for item in traces if item is not None]
            same = all(isinstance(item, tuple) and item == kept[0] for item in kept) and len(kept) == len(traces)
            verdicts.add("recorded" if same else f"unproven: {call}")
    return verdicts


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(public_callables().keys() - CANNOT_CHANGE))
def test_public_name_is_recorded_or_means_the_loop(name):
    verdicts = verdict(name, public_callables()[name])
    assert verdicts, "no arguments fit: add a line to CALLS"
    assert verdicts <= {"recorded", "loop"}


@pytest.mark.parametrize(
    "leak",
    [lambda x: x._requires_grad, lambda x: x * float(x._array.sum()), lambda x: mg.tensor(x._array), lambda x: None],
)
def test_function_that_reads_behind_the_engines_back_is_caught(leak):
    assert any(item.startswith("unproven") for item in verdict("leak", leak))


def test_short_list_holds_only_public_names():
    assert public_callables().keys() >= CANNOT_CHANGE
