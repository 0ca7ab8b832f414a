"""Edit a series, or a span of it, to match a caption.

examples:
  t2sfast edit load.csv "a spike near the end" --column load -o edited.csv
  t2sfast edit load.csv "a sharp dip" --span 101:148 --strength 0.9 --plot edit.png
"""

import argparse
import re

from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_series
from t2sfast.cli.messages import locate_row_errors, print_row_warnings
from t2sfast.cli.model_options import add_model_arguments, get_sampler_options, load_generator

USAGE = "FILE CAPTION [options]"


def _parse_span(text: str) -> tuple[int, int | None]:
    if match := re.fullmatch(r"(\d*):(\d*)", text):
        start, stop = int(match[1] or 1) - 1, int(match[2]) if match[2] else None
        if start >= 0 and (stop is None or start + 1 < stop):
            return start, stop
    raise argparse.ArgumentTypeError(f"must be FIRST:LAST, two or more points counted from 1, got {text!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.parse_path, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument("caption", metavar="CAPTION", help="a description of the edited span")
    parser.add_argument(
        "--strength",
        type=options.build_number_parser(float, 0, 1),
        default=0.6,
        metavar="X",
        help="from 0, which changes nothing, to 1, which replaces the span (default: %(default)s)",
    )
    parser.add_argument(
        "--span",
        type=_parse_span,
        default=(0, None),
        metavar="FIRST:LAST",
        help="the points to edit, 1-based and inclusive (default: all)",
    )
    options.add_explain_argument(parser)
    options.add_output_arguments(parser)
    add_model_arguments(parser)
    add_input_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    import numpy as np

    from t2sfast.cli.generation import CaptionRequest
    from t2sfast.cli.output import OutputWriter
    from t2sfast.cli.specs import parse_prompts, print_specs, resolve_calendar
    from t2sfast.data.io.writers import SeriesBatch

    writer = OutputWriter(args, args.file)
    source = build_source(args.file, args)
    series = load_series(source, args, gap_fill="none")
    values = series.values
    start, stop = args.span[0], args.span[1] or len(values)
    if not start + 1 < stop <= len(values):
        raise ValueError(f"cannot edit points {start + 1}:{stop}, because the series has {len(values):,}; see --span")
    if (missing_mask := np.isnan(values)).any():
        location = source.locate(series.line_numbers[missing_mask.argmax()])
        raise ValueError(f"{location}: a value is missing; fill the gaps first, for example with generate --known")
    request = CaptionRequest([args.caption], [stop - start])
    times = writer.build_times(len(values), series.times)

    generator = load_generator(args)
    calendar = resolve_calendar(args, generator, series.times, slice(start, stop))
    with locate_row_errors(), print_row_warnings():
        settings = get_sampler_options(args) | calendar
        edited_values = generator.edit(values, args.caption, args.strength, (start, stop), **settings)
    if args.explain:
        print_specs(parse_prompts(generator, request.captions, request.lengths, calendar, [start]))
    known = values.copy()
    known[start:stop] = np.nan
    if writer.bounds:
        edited_values = writer.bounds.apply_between(edited_values, known)
    writer.write_batch(
        SeriesBatch([edited_values], request.captions, times=times, known=known, original=values, default_id=series.id)
    )
