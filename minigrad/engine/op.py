"""What an op is: a function of arrays, and a derivative rule for each input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
Key: TypeAlias = tuple[Any, ...]  # what stands in the brackets of x[...]

# A rule is a vector-Jacobian product. For y = op(*inputs), it goes from (∂L/∂y, y, *inputs) to ∂L/∂input.
# It uses only operators and other ops. So it runs on arrays, and also on tensors, for gradients of gradients.
Rule: TypeAlias = Callable[..., Any]

# The values that an op's rules read. Of the others a rule sees only `.shape` and `.dtype`, so they are freed early.
Keeps: TypeAlias = Literal["nothing", "inputs", "output", "both"]


@dataclass(eq=False)
class Op:
    """Called on arrays, an op computes. Called with a tensor, it is also recorded.

    `rules[i]` gives the gradient of input i. An op with any number of inputs has a `joint_rule` instead, which returns
    the gradients of them all.
    """

    name: str
    symbol: str
    forward: Callable[..., Any]
    rules: Sequence[Rule | None] = ()
    joint_rule: Rule | None = None
    keeps: Keeps = "nothing"
    elementwise: bool = False
    # For people: y = `formula`, and a line of `derivatives` for each input.
    formula: str = ""
    derivatives: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.differentiable = bool(self.rules or self.joint_rule)
        self.keeps_inputs = self.keeps in ("inputs", "both")
        self.keeps_output = self.keeps in ("output", "both")

    def __call__(self, *operands: Any) -> Any:
        for operand in operands:
            record = getattr(operand, "_record", None)  # only a tensor has this method: see recording.py
            if record is not None:
                return record(self, operands)
        return self.forward(*operands)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


PRIMITIVES: dict[str, Op] = {}


def primitive(symbol: str, text: str, *rules: Rule | None, **fields: Any) -> Callable[[Callable[..., Any]], Op]:
    """A decorator that turns a function of arrays into an op.

    Pictures show the symbol and the text. The text is the formula and then each input's derivative, with " | " between.
    """

    def declare(forward: Callable[..., Any]) -> Op:
        name = forward.__name__.rstrip("_")  # the function `sum_` is the op "sum"
        formula, *derivatives = text.split(" | ")
        op = Op(name, symbol, forward, rules, formula=formula, derivatives=tuple(derivatives), **fields)
        PRIMITIVES[name] = op
        return op

    return declare


# Declares an op that works on each element alone. Its text gives ∂y/∂input, which the rule multiplies by grad.
elementwise = partial(primitive, elementwise=True)
