"""Score a model on the held-out rows of a pair file, or a table model against its table, and give a verdict.

examples:
  t2sfast evaluate my-model pairs.parquet --report report.html
  t2sfast evaluate table-model load.csv --report report.html
  t2sfast evaluate pairs.parquet
"""

import argparse
import sys
import textwrap

import t2sfast
from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_panel
from t2sfast.cli.messages import locate_row_errors, print_warnings, print_written_paths
from t2sfast.cli.model_options import add_model_arguments, add_sampler_arguments, get_sampler_options, load_generator

USAGE = "[MODEL] FILE [options]"
TABLE_OPTIONS = ("held_out", "column", "freq", "max_gap", "id_column", "id", "time")  # errors with a pair file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("positional_model", nargs="?", metavar="MODEL", help="the same as --model")
    parser.add_argument(
        "path",
        type=options.parse_path,
        metavar="FILE",
        help="a pair file, or the plain table that MODEL was trained on",
    )
    parser.add_argument(
        "--report", type=options.parse_path, metavar="FILE", help="an .html file for the verdict, tables and plots"
    )
    parser.add_argument(
        "--split", choices=("test", "validation"), default="test", help="the pairs to score (default: %(default)s)"
    )
    parser.add_argument(
        "--windows",
        type=options.build_number_parser(int, 1),
        metavar="N",
        help="maximum windows to score per length (default: 500, 32 for the paper's network, 1000 for a table)",
    )
    parser.add_argument(
        "--length",
        type=options.build_number_parser(int, 2),
        metavar="N",
        help="a table's window length (default: the model's)",
    )
    parser.add_argument(
        "--held-out",
        type=options.parse_path,
        metavar="FILE",
        help="rows that a table model has not seen, to test forecasters on",
    )
    options.add_seed_argument(parser, "random seed for the choice of windows and the noise (default: 0)", default=0)
    add_sampler_arguments(parser)
    add_model_arguments(parser, with_sampler=False)
    add_input_arguments(parser, for_panel=True)


def run_command(args: argparse.Namespace) -> None:
    if args.positional_model and args.model:
        raise ValueError("specify the model once: before the pair file or table, or with --model")
    if args.path.is_dir():
        raise ValueError(f"{args.path} is a directory; specify the model and then the pair file or table")
    args.model = args.positional_model or args.model
    for input_path in filter(None, (args.path, args.held_out)):
        options.check_output_path("--report", args.report, (".html", ".htm"), input_path)
    source, generator = build_source(args.path, args), load_generator(args)
    settings = {"split": args.split, "windows": args.windows, "length": args.length, **get_sampler_options(args)}
    settings["progress"] = sys.stderr.isatty()

    if generator.columns is None:
        pairs = t2sfast.read_pairs(source)
        print_warnings(pairs.notes)
        table_options = {name: getattr(args, name) for name in TABLE_OPTIONS}
        with locate_row_errors(lambda row: f"{source}, pair {row + 1} ({pairs.captions[row][:40]!r})"):
            result = t2sfast.evaluate(generator, pairs, **settings, **table_options)
    else:
        args.column = args.column or generator.columns
        panel = load_panel(source, args)
        held_out = args.held_out and load_panel(build_source(args.held_out, args), args)
        result = t2sfast.evaluate(generator, panel, held_out=held_out, **settings)
    if args.report:
        model_name = options.parse_path(args.model).resolve().name if args.model else "The bundled model"
        result.save_report(args.report, f"{model_name} on {args.path.name}")
    print(result, textwrap.fill(result.methodology, 100), sep="\n\n")
    print_written_paths(args.report)
