"""Concatenate fragments, each generated from one caption, into one series.

examples:
  t2sfast compose "stable" 200 "collapses" 30 "recovers slowly" 500 --plot out.png
  t2sfast compose --input fragments.csv -o series.parquet
"""

import argparse
import re
from itertools import accumulate

from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments
from t2sfast.cli.messages import locate_row_errors, print_row_warnings, should_show_progress
from t2sfast.cli.model_options import add_model_arguments, get_sampler_options, load_generator

USAGE = "(CAPTION [LENGTH] [CAPTION [LENGTH] ...] | --input FILE) [options]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fragments", nargs="*", metavar="CAPTION [LENGTH]", help="a fragment's caption and length")
    parser.add_argument(
        "--input", type=options.parse_path, metavar="FILE", help="one caption per line, or a table of caption,length"
    )
    parser.add_argument(
        "--length",
        type=options.build_number_parser(int, 2),
        metavar="N",
        help=f"length of fragments that specify none (default: {options.DEFAULT_LENGTH})",
    )
    options.add_explain_argument(parser)
    options.add_output_arguments(parser)
    add_model_arguments(parser)
    add_input_arguments(parser, for_series=False)


def _parse_fragments(arguments: list[str], default_length: int) -> tuple[list[str], list[float]]:
    captions: list[str] = []
    explicit_lengths: dict[int, float] = {}  # by 1-based fragment number
    for argument in arguments:
        if match := re.fullmatch(r"(.*[^\d\s])[:=](\d+)", argument):
            raise ValueError(f'pass the length as a separate argument: "{match[1]}" {match[2]}')
        if not re.fullmatch(r"-?\d+(\.\d+)?", argument):
            captions.append(argument)
        elif not captions or len(captions) in explicit_lengths:
            raise ValueError(
                f'the length {argument} follows no caption; write fragments as "stable" 200 "collapses" 30'
            )
        else:
            explicit_lengths[len(captions)] = float(argument) if "." in argument else int(argument)
    return captions, [explicit_lengths.get(number, default_length) for number in range(1, len(captions) + 1)]


def run_command(args: argparse.Namespace) -> None:
    from t2sfast.cli.generation import CaptionRequest
    from t2sfast.cli.output import OutputWriter
    from t2sfast.cli.specs import parse_prompts, print_specs, resolve_calendar, shift_calendar
    from t2sfast.data.io.writers import SeriesBatch
    from t2sfast.utils.validation import check_memory

    if bool(args.fragments) == bool(args.input):
        raise ValueError('specify either fragments, such as "stable" 200 "collapses" 30, or --input FILE')
    writer = OutputWriter(args, args.input)
    if args.input:
        request = CaptionRequest.from_input_file(args, with_ids=False)
    else:
        captions, lengths = _parse_fragments(args.fragments, args.length or options.DEFAULT_LENGTH)
        request = CaptionRequest(captions, lengths, locate_row=lambda row: f"fragment {row + 1}")
    point_count = sum(request.lengths)
    check_memory(point_count)
    times = writer.build_times(point_count)

    generator = load_generator(args)
    calendar, offsets = resolve_calendar(args, generator), [0, *accumulate(request.lengths[:-1])]
    with locate_row_errors(request.locate_row), print_row_warnings(request.locate_row):
        fragments = list(zip(request.captions, request.lengths, strict=True))
        settings = get_sampler_options(args) | calendar
        series = generator.compose(fragments, progress=should_show_progress(point_count), **settings)
    if args.explain:
        print_specs(parse_prompts(generator, request.captions, request.lengths, calendar, offsets), request.locate_row)
    if writer.bounds:
        has_explicit_scale = any(
            generator.states_values([caption], [length], **fragment_calendar)[0]
            for (caption, length), fragment_calendar in zip(fragments, shift_calendar(calendar, offsets), strict=True)
        )
        series = writer.bounds.apply(series, unit_scale=not has_explicit_scale)
    writer.write_batch(SeriesBatch([series], [" / ".join(request.captions[:100])], times=times))
