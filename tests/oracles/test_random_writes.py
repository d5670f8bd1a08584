"""Random programs of views, writes and hooks give PyTorch's values and gradients, wherever PyTorch runs them."""

import random

import numpy as np
import pytest

import minigrad as mg

torch = pytest.importorskip("torch")

# Every variable is 2 × 4 or 4 × 2; `like` brings one to another's shape.
NEW = [
    "{a} * 2", "{a}.clone()", "{a} + like({b}, {a})", "{a}.tanh() * 1", "{a}.T", "{a}[:]", "{a}.view({a}.shape)",
    "{a}.view(-1).view(4, 2)", "{a}.reshape(2, 4)", "{a}[None][0]", "{a}.contiguous()", "{a}.detach()", "{a}.data",
    "{a}[:, list(range({a}.shape[1]))]", "L.cat({a}.chunk(2, 1)[::-1], 1)", "L.stack(list({a}), 1)", "{a}.flip([0])",
    "{a}.log_softmax(0) * 1", "{a}.expand(3, -1, -1)[1]", "{a}.repeat(1, 1)", "L.zeros(2, 4).double()",
    "L.stack([{a}, {a}]).permute(2, 1, 0).sum(2)",
]  # fmt: skip
PARTS = ["[...]", "[0]", "[:, 1]", "[1, 1:]", ".T[0]", ".view(-1)[1:6:2]", ".reshape(-1)[2:]", "[:, [1, 0]]", "[1, 0]"]
VALUES = ["1.5", "{b}[0, 1] * 1", "{b}.mean()"]
WRITES = [
    "{a}{part} = {value}", "{a}{part} += {value}", "{a}{part} *= {value}", "{a}.data{part} = 0.5", "{a}{part}.zero_()",
    "u = {a}{part}; u **= 2", "u = {a}{part}; u %= 0.73", "u = {a}; u -= like({b}, {a})", "{a}{part}.clamp_(-0.4, 0.6)",
    "{a}[like({b}, {a}) > 0.1] = 0.25", "with L.no_grad(): {a}{part} -= 1",
]  # fmt: skip
# These get no hook: PyTorch drops that of a view, or crashes, once the base is written to.
VIEWS = [".T", "[:]", ".view", ".reshape", "[None]", ".contiguous", ".expand"]
HOOKS = ["lambda g: g * 2", "lambda g: g.clamp(-0.5, 0.5)", "lambda g: None"]


def run(library, lines):
    numbers = np.random.default_rng(0)
    leaves = [library.tensor(numbers.normal(size=(2, 4)), requires_grad=True) for _ in range(2)]
    names = {"L": library, "like": lambda x, y: x.clone().reshape(y.shape), "v0": leaves[0] * 1, "v1": leaves[1] * 1}
    exec("\n".join(lines), names)
    variables = [value for name, value in names.items() if name.startswith("v")]
    sum((v * library.tensor(numbers.normal(size=tuple(v.shape)))).sum() for v in variables).backward()
    return [x.detach().numpy() for x in (*variables, *(x * 0 if x.grad is None else x.grad for x in leaves))]


def program(seed):
    """Lines are kept if PyTorch accepts them."""
    rng, lines, count = random.Random(seed), [], 2
    for _ in range(12):
        fields = {"a": f"v{rng.randrange(count)}", "b": f"v{rng.randrange(count)}", "part": rng.choice(PARTS)}
        fields["value"] = rng.choice(VALUES).format(**fields)
        if is_new := rng.random() < 0.45:
            line = f"v{count} = {rng.choice(NEW)}"
            if rng.random() < 0.5 and not any(word in line for word in VIEWS):
                line += f"; v{count}.register_hook({rng.choice(HOOKS)})"
        else:
            line = rng.choice(WRITES)
        line = line.format(**fields)
        # An unrecorded write under a saved value gives a wrong gradient in PyTorch, and the right one here.
        text = "".join([*lines, line])
        if ".data" in text and any(op in text for op in ("*=", "clamp_")):
            continue
        try:
            run(torch, [*lines, line])
        except RuntimeError:
            continue
        lines.append(line)
        count += is_new
    return lines


@pytest.mark.parametrize("block", range(8))
def test_random_program_agrees(block):
    for seed in range(block * 40, block * 40 + 40):
        lines = program(seed)
        for ours, right in zip(run(mg, lines), run(torch, lines), strict=True):
            np.testing.assert_allclose(ours, right, rtol=1e-9, atol=1e-12, err_msg="\n".join(lines))


# Here `t` names tensors and `a` names arrays, all of 2 × 4 elements.
SHARING = [
    "t{i} = L.from_numpy(a{j})", "t{i} = L.as_tensor(a{j})", "t{i} = L.tensor(a{j})", "a{i} = t{j}.numpy()",
    "a{i} = np.asarray(t{j})", "a{i} = a{j}.copy(order='F')", "a{i} = a{j}.repeat(2, 1)[:, ::2]", "t{i} = t{j} + t{i}",
    "t{i} = t{j}.detach()", "t{i} = t{j}.contiguous()", "t{i} = t{j}.reshape(-1).reshape(2, 4)", "t{i} = t{j}[[1, 0]]",
    "t{i} = L.DoubleTensor(a{j})", "t{i} = t{j}[:, :]", "a{i}{part} += 1", "a{i}{part} *= -2", "t{i}{part} += 3",
    "t{i}{part} = 0.5", "t{i} *= 2", "seen.append(t{i}{part}.tolist())", "seen.append(t{i}{part}.numpy().tolist())",
]  # fmt: skip


def run_sharing(library, lines):
    names = {"L": library, "np": np, "seen": []}
    exec("a0 = np.arange(8.0).reshape(2, 4); a1 = -a0; t0 = L.from_numpy(a0); t1 = L.tensor(a1)", names)
    exec("\n".join(lines), names)
    return names["seen"] + [names[name].tolist() for name in ("a0", "a1", "t0", "t1")]


def test_random_program_shares_the_same_memory_with_numpy():
    rng = random.Random(0)
    parts = [part for part in PARTS if "view" not in part]
    for _ in range(400):
        templates = rng.choices(SHARING, k=16)
        lines = [line.format(i=rng.randrange(2), j=rng.randrange(2), part=rng.choice(parts)) for line in templates]
        assert run_sharing(mg, lines) == run_sharing(torch, lines), "\n".join(lines)
