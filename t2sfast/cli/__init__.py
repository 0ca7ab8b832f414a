"""The `t2sfast` command.

Each subcommand is a module with `USAGE`, `add_arguments(parser)` and `run_command(args)`, whose docstring is its help
text. Libraries are imported inside `run_command`, PyTorch last, so that `--help` and argument errors are immediate.
The exports of `t2sfast`, such as `t2sfast.Generator`, are also imported on first use.
"""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from t2sfast.cli.commands import caption, compose, describe, doctor, edit, evaluate, export, forecast, generate, train
from t2sfast.cli.messages import format_error, print_message

COMMANDS = {
    "generate": generate,
    "compose": compose,
    "edit": edit,
    "describe": describe,
    "caption": caption,
    "train": train,
    "evaluate": evaluate,
    "forecast": forecast,
    "export": export,
    "doctor": doctor,
}
BROKEN_PIPE_STATUS = 141  # 128 + SIGPIPE; `signal.SIGPIPE` is not defined on Windows


class OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_message(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


class VersionAction(argparse.Action):
    """Unlike `action="version"`, this reads the package metadata, which is slow to import, only on request."""

    def __call__(self, parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"t2sfast {version('t2sfast')}")
        parser.exit()


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = OneLineErrorParser("t2sfast", description="Turn a sentence into a time series.")
    parser.add_argument("--version", action=VersionAction, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            usage=f"%(prog)s {module.USAGE}",
            prog=f"t2sfast {name}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run_command=module.run_command)
    args, extra_arguments = parser.parse_known_args(argv)
    if extra_arguments:
        has_unknown_option = any(argument.startswith("--") for argument in extra_arguments)
        hint = "" if has_unknown_option else "; put a caption in quotation marks"
        parser.error(f"unrecognized arguments: {' '.join(extra_arguments)}{hint}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parse_arguments(argv)
        args.run_command(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again at exit
        return BROKEN_PIPE_STATUS
    except (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError) as error:
        if os.environ.get("T2SFAST_TRACEBACK"):
            raise
        print_message(f"error: {format_error(error)}")
        return 1
    return 0
