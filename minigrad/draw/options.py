"""What the user asked of a picture."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from minigrad.api import Tensor

DETAILS = ("cell", "gate", "op")
MOST_NODES = 10_000


@dataclass(frozen=True)
class Options:
    detail: str | None = None
    steps: Sequence[int] | slice | None = None
    values: bool | None = None
    grads: bool | None = None
    labels: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    title: str | None = None
    sample: int = 0
    weights: Sequence[Tensor | str] | None = None
    shapes: bool | None = None
    legend: bool | None = None
    scale: tuple[float, float] | None = None
    language: str = "en"
    rolled: bool = False
    jacobians: bool = False
    blank: str | None = None
    source: bool = False
    is_page: bool = False  # the page has limits of its own
    has_names: bool = True  # False in a picture whose names failed a check
    is_outline: bool = False  # True in a large picture whose steps failed one

    @property
    def names_steps(self) -> bool:
        return self.steps is not None or self.labels is not None or self.outputs is not None

    @property
    def blanks_values(self) -> bool:
        return self.blank in ("values", "both")

    @property
    def blanks_grads(self) -> bool:
        return self.blank in ("grads", "both")


class Refusal(ValueError):
    """A request that this graph cannot meet. It names the option to change. Any other error is a bug in minigrad."""


def checked(asked: Options) -> Options:
    """Check the options as the user typed them, and convert them to the types that `Options` declares."""
    _check_choices(asked)
    options = replace(
        asked,
        steps=_checked_steps(asked.steps),
        labels=_checked_labels(asked.labels),
        outputs=_checked_labels(asked.outputs),
        values=None if asked.values is None else bool(asked.values),
        grads=None if asked.grads is None else bool(asked.grads),
        title=None if asked.title is None else str(asked.title),
        weights=_checked_weights(asked.weights),
        scale=_checked_scale(asked.scale),
    )
    asks_for_numbers = options.values or options.grads or options.weights or options.jacobians or options.blank
    if options.rolled and (asks_for_numbers or options.names_steps):
        advice = "leave out steps=, labels=, outputs=, values=, grads=, weights=, jacobians= and blank="
        raise ValueError(f"rolled=True shows no single step: {advice}")
    for name, is_blank in (("values", options.blanks_values), ("grads", options.blanks_grads)):
        if is_blank and getattr(options, name) is False:
            raise ValueError(f"{name}=False hides the numbers that blank={options.blank!r} asks for: leave it out")
    return options


def _check_choices(asked: Options) -> None:
    if asked.detail is not None and asked.detail not in DETAILS:
        raise ValueError(f'detail must be "cell", "gate" or "op", not {asked.detail!r}')
    if isinstance(asked.sample, bool) or not isinstance(asked.sample, Integral):
        raise TypeError(f"sample must be the index of one sample, such as 0, not {asked.sample!r}")
    if asked.blank not in (None, "values", "grads", "both"):
        raise ValueError(f'blank must be "values", "grads" or "both", not {asked.blank!r}')
    if asked.language not in ("en", "ko"):
        raise ValueError(f'language must be "en" or "ko", not {asked.language!r}')
    for name in ("shapes", "legend", "rolled", "jacobians", "source"):
        switch = getattr(asked, name)
        if not isinstance(switch, bool | None):
            raise TypeError(f"{name} must be True or False, not {switch!r}")


def _checked_steps(steps: Any) -> Sequence[int] | slice | None:
    if steps is None or isinstance(steps, slice):
        return steps
    if not isinstance(steps, Iterable):
        raise TypeError(f"steps must be a range, a slice or a list of indices, such as range({steps})")
    return [operator.index(t) for t in steps]


def _checked_labels(labels: Any) -> Sequence[str] | None:
    if labels is None:
        return None
    if isinstance(labels, Tensor):
        labels = labels.tolist()
    return ["" if label is None else str(label) for label in labels]


def _checked_weights(weights: Any) -> Sequence[Tensor | str] | None:
    if weights is None or weights is True:
        return None
    if weights is False:
        return []
    is_one = isinstance(weights, Tensor | str) or not isinstance(weights, Iterable)
    listed = [weights] if is_one else list(weights)
    for weight in listed:
        if not isinstance(weight, Tensor | str):
            raise TypeError(f"weights must be tensors, their names, or False for no strip, not {weight!r}")
    return listed


def _checked_scale(scale: Any) -> tuple[float, float] | None:
    if scale is None:
        return None
    not_a_pair = TypeError(f"scale must be two numbers (low, high), such as (1e-6, 1), not {scale!r}")
    if isinstance(scale, str):
        raise not_a_pair
    try:
        low, high = map(float, scale)
    except (TypeError, ValueError):
        raise not_a_pair from None
    if not 0 < low < high < math.inf:
        raise ValueError(f"scale is logarithmic, so it needs finite 0 < low < high, such as (1e-6, 1), not {scale!r}")
    return low, high


def check_size(count: int, has_time: bool = True) -> None:
    if count > MOST_NODES:
        fewer = "steps=range(10)" if has_time else "an earlier tensor (this graph has no time for steps= to fold)"
        advice = f'Ask for less, with detail="cell" or with {fewer}.'
        raise Refusal(f"this picture would have more than {MOST_NODES:,} nodes. {advice}")
