"""Write a caption that describes a series.

examples:
  t2sfast describe load.csv --column load
  t2sfast describe load.csv --column load --words 20 --seed 3
"""

import argparse

from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_series
from t2sfast.cli.messages import print_warnings

USAGE = "FILE [options]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.parse_path, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument(
        "--words",
        type=options.build_number_parser(int, 3),
        default=100,
        metavar="N",
        help="maximum word count (default: %(default)s)",
    )
    options.add_seed_argument(parser, "selects a random caption style (default: the chronological style)")
    add_input_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    import numpy as np

    from t2sfast.captions.description.describe import describe

    source = build_source(args.file, args)
    series = load_series(source, args, gap_fill="nan")
    missing_mask = np.isnan(series.values)
    if (observed_count := int((~missing_mask).sum())) < 2:
        raise ValueError(f"{source}: a description requires at least 2 values, got {observed_count}")
    missing_mask &= np.diff(series.line_numbers, append=-1) != 0  # absent rows already have a warning
    if missing_mask.any():
        location = source.locate(series.line_numbers[missing_mask.argmax()])
        print_warnings([f"{location}: a value is missing ({missing_mask.sum():,} in total)"])
    print(describe(series.values, words=args.words, seed=args.seed))
