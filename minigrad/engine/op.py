"""What an op is: a forward computation on arrays, and a derivative rule for each input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# (grad, output, *inputs) -> gradient of one input. A rule uses only operators and other ops, so it runs on arrays
# (a fast backward) and on Tensors (gradients of gradients, and a compiled scan).
Rule: TypeAlias = Callable[..., Any]

# The values that an op's rules read. Of the others a rule sees only `.shape` and `.dtype`, so they are freed early.
Keeps: TypeAlias = Literal["nothing", "inputs", "output", "both"]

PRIMITIVES: dict[str, Op] = {}


class Recorder:
    """An operand that wants to hear of the ops applied to it. Tensor is one."""

    __slots__ = ()

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        raise NotImplementedError


class Op:
    """Called on arrays, an op computes. Called with a Tensor, it lets the Tensor record it.

    `rules[i]` gives the gradient of input i, and is None where there is none. An op with any number of inputs has a
    `joint_rule` instead, which returns all the gradients.
    """

    # An op that stands for many (a compiled scan) runs them one by one here, on Tensors, for replay.
    expand: Callable[..., Any] | None = None

    # For people: y = `formula`, and for each input a line of `derivatives`. If the op is `elementwise` that line is
    # the local derivative, which multiplies the gradient; if not, it is the whole rule.
    formula = ""
    derivatives: tuple[str, ...] = ()
    elementwise = False

    def __init__(
        self,
        name: str,
        symbol: str,
        forward: Callable[..., Any],
        rules: Sequence[Rule | None] = (),
        joint_rule: Rule | None = None,
        keeps: Keeps = "nothing",
    ) -> None:
        self.name = name
        self.symbol = symbol
        self.forward = forward
        self.rules = tuple(rules)
        self.joint_rule = joint_rule
        self.differentiable = bool(rules or joint_rule)
        self.keeps_inputs = keeps in ("inputs", "both")
        self.keeps_output = keeps in ("output", "both")

    def __call__(self, *operands: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Recorder):
                return operand._apply(self, operands)
        return self.forward(*operands)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def primitive(
    symbol: str, text: str, *rules: Rule | None, joint_rule: Rule | None = None, keeps: Keeps = "nothing"
) -> Callable[[Callable[..., Any]], Op]:
    """Declare a function of arrays as an op: its symbol in pictures, its maths as text, and its derivative rules.

    The text is the formula and then each input's derivative, parted by " | ". A derivative that does not mention
    `grad` is a local derivative, element by element.
    """

    def declare(forward: Callable[..., Any]) -> Op:
        name = forward.__name__.rstrip("_")
        op = PRIMITIVES[name] = Op(name, symbol, forward, rules, joint_rule, keeps)
        op.formula, *derivatives = text.split(" | ")
        op.derivatives = tuple(derivatives)
        op.elementwise = bool(derivatives) and not any("grad" in line for line in derivatives)
        return op

    return declare


class Patch(NamedTuple):
    """A gradient that is cheaper to add than to compute alone: `op(*operands)`, left for `Total` to work out.

    So the gradient of `x[t]` in a loop costs the slice and not all of x, and a weight's costs one large product.
    """

    op: Op
    operands: tuple[Any, ...]


class Bundle(dict[int, Any]):
    """The outputs of an op that has several, or their gradients, by position. A missing gradient is zero."""

    shape = dtype = None

    def __add__(self, other: Bundle) -> Bundle:
        return Bundle(self | other | {i: self[i] + other[i] for i in self.keys() & other.keys()})
