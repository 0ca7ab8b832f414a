"""The options for reading a table, and the loaders that apply them."""

import argparse
import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from t2sfast.cli.messages import print_warnings
from t2sfast.cli.options import build_number_parser
from t2sfast.data.cells import ABSENT_CHOICES, NO_SEPARATOR, Source

if TYPE_CHECKING:
    from t2sfast.data.covariates import CovariateOptions
    from t2sfast.data.panel import Panel
    from t2sfast.data.series import GapFill, Series


def _parse_separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " ", "none": "none"}.get(text.lower(), text)
    if separator != "none" and (len(separator) != 1 or separator in '"\r\n'):
        raise argparse.ArgumentTypeError(f"must be one character, tab, space or none, got {text!r}")
    return separator


def _parse_encoding(text: str) -> str:
    try:
        "".encode(codecs.lookup(text).name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a text encoding; try cp1252 or utf-16") from None
    return text


def add_input_arguments(parser: argparse.ArgumentParser, for_series: bool = True, for_panel: bool = False) -> None:
    """Add the options of `build_source`, and those of `load_series` or `load_panel`."""
    group = parser.add_argument_group("input parsing")
    if for_panel:
        group.add_argument(
            "--column", action="append", metavar="C", help="value columns, as A,B or repeated (default: all)"
        )
        group.add_argument(
            "--freq", help="resample by mean to this frequency, such as 15min, h, D, B, W or MS (default: inferred)"
        )
        group.add_argument(
            "--max-gap",
            type=build_number_parser(int, 0, 100_000),
            metavar="N",
            help="maximum number of consecutive missing points to interpolate",
        )
    elif for_series:
        group.add_argument("--column", metavar="C", help="the value column, by name or 1-based index")
    if for_series:
        group.add_argument(
            "--id-column", metavar="C", help="the columns that identify a series (default: unique_id), or none"
        )
        group.add_argument("--id", help="the series to read from a table with a unique_id column")
        group.add_argument(
            "--time", metavar="C", help="the time column, two as DATE,TIME, or none to keep the row order"
        )
        group.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is 1 February")
        group.add_argument(
            "--na", action="append", metavar="TEXT", help="a missing-value marker, such as ?; may be repeated"
        )
        group.add_argument("--absent", choices=ABSENT_CHOICES, help="what a time step with no row means")
    else:
        parser.set_defaults(na=None, time=None, dayfirst=None, absent=None)
    group.add_argument(
        "--sep",
        type=_parse_separator,
        metavar="CHAR",
        help="the field separator: a character, tab, space, or none for one column",
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal separator: . or ,")
    group.add_argument("--encoding", type=_parse_encoding, metavar="NAME", help="text encoding (default: utf-8)")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an xlsx workbook")


def build_source(path: Path, args: argparse.Namespace) -> Source:
    separator = NO_SEPARATOR if args.sep == "none" else args.sep
    return Source(
        path, separator, args.decimal, args.na, args.time, args.dayfirst, args.encoding, args.sheet, args.absent
    )


def load_series(source: Source, args: argparse.Namespace, gap_fill: "GapFill" = "linear") -> "Series":
    from t2sfast.data.series import read_series

    series = read_series(source, args.column, args.id, gap_fill, args.id_column)
    print_warnings(series.warnings)
    return series


def load_panel(
    source: Source,
    args: argparse.Namespace,
    default_columns: Sequence[str] = (),
    covariate_options: "CovariateOptions | None" = None,
) -> "Panel":
    from t2sfast.data.panel import read_panel

    panel = read_panel(
        source,
        args.column,
        id_column=args.id_column,
        unique_id=args.id,
        freq=args.freq,
        max_gap=args.max_gap,
        default_columns=default_columns,
        covariate_options=covariate_options,
    )
    print_warnings(panel.notes)
    return panel
