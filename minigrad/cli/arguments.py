"""The command line: `minigrad run` and `minigrad demo`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from minigrad import __version__
from minigrad.cli import demo
from minigrad.cli.run import run
from minigrad.support.console import use_stand_ins

_INTERRUPTED = 130  # the shell's exit code for Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    args = _parser().parse_args(argv)
    if args.command == "run":
        script, *script_arguments = args.script
        return run(script, script_arguments, args.out, args.update, args.stop, args.page, args.every)

    use_stand_ins()
    try:
        demo.run(args.text_file, args.cell, args.out, args.updates, args.encoding)
    except demo.DemoError as error:
        print(f"minigrad: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minigrad", description="A tiny tensor engine that draws BPTT.")
    parser.add_argument("--version", action="version", version=f"minigrad {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, about: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        command.add_argument("--out", type=Path, default=Path("out"), help="folder for the pictures (default: out)")
        return command

    command = add_command("run", "run a PyTorch script or notebook on minigrad, check it, and draw a backward pass")
    command.add_argument("--update", type=_count, default=1, metavar="N", help="which backward() to draw (default: 1)")
    command.add_argument("--stop", action="store_true", help="end the script once that is drawn")
    command.add_argument("--page", action="store_true", help="write the page even if that takes long")
    command.add_argument("--every", type=_count, metavar="N", help="plot the training, measured at every Nth update")
    command.add_argument("script", nargs=argparse.PARSER, metavar="SCRIPT", help="a .py or .ipynb, and its arguments")

    command = add_command("demo", "check, train and draw a character model")
    command.add_argument("text_file", nargs="?", type=Path, help="plain text (default: Python's own help pages)")
    command.add_argument("--encoding", default="utf-8", help="of the text file, such as cp949 (default: utf-8)")
    command.add_argument("--cell", type=str.lower, choices=demo.LAYERS, default="lstm", help="(default: lstm)")
    command.add_argument("--updates", type=_count, default=1000, help="the most updates to train for (default: 1000)")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)
