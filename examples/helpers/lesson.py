"""A tutorial's options, and where its pictures go."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

import minigrad as mg
from minigrad.support.console import use_stand_ins

IN_NOTEBOOK = "ipykernel" in sys.modules
_KOREAN_FONTS = {"Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "AppleGothic", "NanumGothic"}


def start(name: str, **extra: tuple[Callable[[str], object], str]) -> argparse.Namespace:
    """Read the command line and seed minigrad. Each `extra` option is a pair: its type and its help."""
    use_stand_ins()  # not every console can print ∂ or Korean
    parser = argparse.ArgumentParser(description=f"minigrad tutorial: {name}")
    parser.add_argument("--quick", action="store_true", help="a run of a few seconds, with rougher results")
    parser.add_argument("--out", type=Path, default=Path("out", name), help="folder for pictures (%(default)s)")
    parser.add_argument("--format", choices=["svg", "png", "pdf"], default="svg", help="of the pictures (svg)")
    parser.add_argument("--seed", type=int, default=0, help="of the initial weights and the order of batches (0)")
    parser.add_argument("--encoding", type=_encoding, default="utf-8", help="of a data file, such as cp949 (utf-8)")
    for option, (kind, text) in extra.items():
        parser.add_argument(f"--{option}", type=kind, help=text)
    args = parser.parse_args([] if IN_NOTEBOOK else None)  # a notebook's command line is its kernel's
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {args.out}: {error.strerror}")
    mg.manual_seed(args.seed)
    installed = _KOREAN_FONTS.intersection(font_manager.get_font_names())
    plt.rcParams["font.family"] = ["DejaVu Sans", *sorted(installed)]
    plt.rcParams["figure.constrained_layout.use"] = True
    return args


def count(text: str) -> int:
    """An option's type: a whole number from 1 up."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding, such as cp949, cp1252 or utf-16") from None
    return name


def significant(number: float) -> str:
    """Four significant digits, with no exponent: an error in the user's own unit may be 0.00002 or 20000."""
    return np.format_float_positional(number, 4, unique=False, fractional=False, trim="-")


def show_maths(maths: object) -> None:
    """Print equations or a derivation. A notebook typesets them."""
    if IN_NOTEBOOK:
        from IPython.display import display

        display(maths)
    else:
        print(maths, end="\n\n")


def show(picture: mg.Drawing | Figure, name: str, args: argparse.Namespace) -> None:
    """Save a minigrad drawing or a Matplotlib figure in `args.out`. A notebook also shows it."""
    path = Path(args.out, f"{name}.{args.format}")
    if isinstance(picture, Figure):
        picture.savefig(path, dpi=130)
        plt.close(picture)
    else:
        picture.save(path)
    print(f"picture: {path}")
    if IN_NOTEBOOK:
        from IPython.display import display

        display(picture)
