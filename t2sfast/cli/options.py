"""Argument parsers and options that several commands share."""

import argparse
import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

DEFAULT_LENGTH = 96
OUTPUT_SUFFIXES, PLOT_SUFFIXES = (".csv", ".parquet", ".npy"), (".png", ".svg", ".pdf", ".jpg")
TABLE_HELP = "a table, or - for standard input"
DEVICE_HELP = "cpu, cuda or cuda:N (default: the GPU, if available)"

type ArgumentContainer = argparse.ArgumentParser | argparse._ArgumentGroup


def build_number_parser(
    number_type: type, minimum: float = -math.inf, maximum: float = math.inf
) -> Callable[[str], Any]:
    """Return an argparse type for a finite int or float from `minimum` to `maximum`, inclusive."""
    expected = "an integer" if number_type is int else "a number"
    if minimum > -math.inf:
        expected += f" from {minimum:,} to {maximum:,}" if maximum < math.inf else f" of at least {minimum:,}"

    def parse_number(text: str) -> Any:
        with suppress(ValueError):
            if minimum <= (value := number_type(text)) <= maximum and abs(value) < math.inf:
                return value
        raise argparse.ArgumentTypeError(f"must be {expected}, got {text!r}")

    return parse_number


def parse_path(text: str) -> Path:
    return Path(text).expanduser()


def add_seed_argument(group: ArgumentContainer, help_text: str, default: int | None = None) -> None:
    group.add_argument(
        "--seed", type=build_number_parser(int, 0, 2**64 - 1), default=default, metavar="S", help=help_text
    )


def add_endpoint_arguments(group: ArgumentContainer) -> None:
    group.add_argument("--endpoint", metavar="URL", help="base URL, such as http://localhost:8080/v1")
    group.add_argument("--key-env", metavar="NAME", help="the environment variable that contains the API key")
    group.add_argument(
        "--embedding-model", default="text-embedding-3-large", metavar="MODEL", help="(default: %(default)s)"
    )


def add_explain_argument(group: ArgumentContainer) -> None:
    group.add_argument("--explain", action="store_true", help="print what was read in each caption to standard error")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o", "--output", type=parse_path, metavar="FILE", help="a .csv, .parquet or .npy file, or - to print CSV"
    )
    group.add_argument("--plot", type=parse_path, metavar="FILE", help="a .png, .svg, .pdf or .jpg file")
    group.add_argument("--start", metavar="DATE", help="the first timestamp, such as 2024-01-31 or '2024-01-31 09:00'")
    group.add_argument("--freq", help="the sampling frequency, such as 15min, h, D, B, W or MS")
    group.add_argument("--min", type=build_number_parser(float), default=-math.inf, metavar="X", help="lower bound")
    group.add_argument("--max", type=build_number_parser(float), default=math.inf, metavar="X", help="upper bound")
    group.add_argument(
        "--integer", action="store_true", help="integer values; like --min and --max, it preserves the shape"
    )


def build_list_parser(parse_item: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse_item(item) for item in text.replace("/", ",").split(",")]


def check_output_path(option: str, path: Path | None, suffixes: tuple[str, ...], input_path: Path | None) -> None:
    """Raise `ValueError` if `path` is not writable, has none of `suffixes`, or is `input_path` or standard input."""
    from t2sfast.utils.filesystem import check_writable

    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise ValueError(f"{option} {path}: the name must end in {choices}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{option} {path}: that is {'a directory' if path.is_dir() else 'not a regular file'}")
    if input_path and path.exists() and input_path.exists() and path.samefile(input_path):
        raise ValueError(f"{option} {path}: that is the input file; choose another name")
    if _is_standard_input(path):
        raise ValueError(f"{option} {path}: that is the input file, on standard input; choose another name")
    try:
        check_writable(path)
    except OSError as error:
        raise ValueError(f"{option} {path}: cannot write there: {error.strerror}") from None


def _is_standard_input(path: Path) -> bool:
    try:
        return sys.stdin is not None and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except (OSError, ValueError):  # `path` is absent, or standard input is closed or has no descriptor
        return False


def read_api_key(args: argparse.Namespace) -> str | None:
    if args.key_env and not os.environ.get(args.key_env):
        # The message omits `key_env`, because the user may have passed the key itself.
        raise ValueError("--key-env takes the name of an environment variable, and that variable is not set")
    return args.key_env and os.environ[args.key_env]
