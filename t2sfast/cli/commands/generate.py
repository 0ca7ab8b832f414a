"""Generate series from a caption, a file of captions, a specification, a scenario or a table model.

examples:
  t2sfast generate "rises, then drops sharply" --length 96 --plot out.png
  t2sfast generate "a daily cycle" --length 168 --start 2024-01-01 --freq h --min 0 --max 100 -o load.csv
  t2sfast generate "CPU load around 40, lower at weekends, with a spike to 95 on Thursday at 14:00" \\
      --length 168 --start 2025-03-03 --freq h --explain --save-spec cpu.json -o cpu.csv
  t2sfast generate --spec cpu.json --length 168 --samples 100 -o cpu.parquet
  t2sfast generate --scenario examples/scenarios/servers.toml -o servers.parquet --plot servers.png
  t2sfast generate --model table-model --length 168 --samples 100 -o synthetic.csv
  t2sfast generate --input captions.txt --samples 16 -o series.parquet
  t2sfast generate "a sudden surge" --known history.csv --column load --length 48 -o what-if.csv
  torchrun --nproc-per-node 4 -m -- t2sfast generate --input captions.txt -o series.parquet
"""

import argparse
import math
import os

from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_series
from t2sfast.cli.messages import locate_row_errors, print_message, print_written_paths, should_show_progress
from t2sfast.cli.model_options import add_model_arguments

USAGE = "(CAPTION | --input FILE | --spec FILE | --scenario FILE | --model TABLE_MODEL) [options]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The names and defaults of these arguments are hashed into shard names; see `UNHASHED_ARGUMENTS` in `bulk`."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("caption", nargs="?", metavar="CAPTION", help="a description of the series, in English")
    group.add_argument(
        "--input",
        type=options.parse_path,
        metavar="FILE",
        help="one caption per line, or a table of caption,length[,id]",
    )
    group.add_argument("--spec", type=options.parse_path, metavar="FILE", help="a specification, as JSON")
    group.add_argument(
        "--scenario", type=options.parse_path, metavar="FILE", help="a table of related columns, as TOML"
    )
    options.add_explain_argument(parser)
    parser.add_argument(
        "--save-spec", type=options.parse_path, metavar="FILE", help="write what was read to a .json file, for --spec"
    )
    parser.add_argument(
        "--length",
        type=options.build_number_parser(int, 2),
        metavar="N",
        help=f"number of points (default: {options.DEFAULT_LENGTH})",
    )
    parser.add_argument(
        "--samples", type=options.build_number_parser(int, 1), metavar="K", help="number of series per caption"
    )
    parser.add_argument(
        "--known",
        type=options.parse_path,
        metavar="FILE",
        help="a series whose missing values to fill, or else to extend",
    )
    options.add_output_arguments(parser)
    add_model_arguments(parser)
    options.add_endpoint_arguments(
        parser.add_argument_group(
            "OpenAI-compatible endpoint, for models that take embeddings (captions are sent to it)"
        )
    )
    add_input_arguments(parser)


def _validate_arguments(args: argparse.Namespace, is_distributed: bool) -> None:
    if is_distributed and str(args.input) == "-":
        raise ValueError("multiple processes cannot share standard input; pass a file to --input")
    if args.input and args.known:
        raise ValueError("--known takes one caption, and cannot be used with --input")
    if not args.known and (args.column or args.id or args.time):
        raise ValueError("--column, --id and --time require --known")
    if args.endpoint and args.known:
        raise ValueError("--known cannot be used with --endpoint: models that take embeddings do not support it")
    if args.endpoint and (args.spec or args.explain or args.save_spec):
        raise ValueError("--spec, --explain and --save-spec cannot be used with --endpoint, which parses no captions")
    if args.input and args.save_spec:
        raise ValueError("--save-spec takes one caption, and cannot be used with --input; --explain can")
    for input_path in (args.spec, args.known):
        options.check_output_path("--save-spec", args.save_spec, (".json",), input_path)
    options.read_api_key(args)


def _run_scenario(args: argparse.Namespace) -> None:
    names = ("known", "column", "id", "time", "save_spec", "endpoint", "steps", "solver", "integer")
    conflicts = [name for name in names if getattr(args, name)] + ["guidance"] * (args.guidance is not None)
    if conflicts := conflicts + [name for name in ("min", "max") if math.isfinite(getattr(args, name))]:
        raise ValueError(f"--{conflicts[0].replace('_', '-')} cannot be used with --scenario or a table model")
    from t2sfast.cli.scenario import run_scenario

    run_scenario(args)


def run_command(args: argparse.Namespace) -> None:
    if args.caption is None and not (args.input or args.spec):
        if not (args.scenario or args.model):
            print_message("error: one of CAPTION --input --spec --scenario is required (see t2sfast generate --help)")
            raise SystemExit(2)
        return _run_scenario(args)
    from t2sfast.cli.generation import CaptionRequest, ChunkGenerator, extend_history
    from t2sfast.cli.output import OutputWriter
    from t2sfast.cli.specs import load_spec, save_spec
    from t2sfast.data.io.writers import SeriesBatch
    from t2sfast.generation.streaming import split_into_chunks
    from t2sfast.utils.validation import check_memory, resolve_seed

    is_distributed, sample_count = bool(args.input) and int(os.environ.get("WORLD_SIZE", 1)) > 1, args.samples or 1
    _validate_arguments(args, is_distributed)
    writer = OutputWriter(args, args.input or args.known or args.spec)
    spec = load_spec(args.spec) if args.spec else None
    history = load_series(build_source(args.known, args), args) if args.known else None
    known = None if history is None else extend_history(history.values, args.length)
    length = (args.length or options.DEFAULT_LENGTH) if known is None else len(known)
    caption = str(args.spec) if spec else args.caption  # a specification's file name is its plot title
    request = CaptionRequest.from_input_file(args) if args.input else CaptionRequest([caption], [length])
    if writer.is_array and len(set(request.lengths)) > 1:
        raise ValueError("a .npy file cannot store series of different lengths; write .csv or .parquet")
    # `request.captions` may be disk-backed, so the chunks do not keep a copy in memory.
    prompts = zip(request.captions, request.lengths, strict=True)
    chunks = [chunk._replace(captions=[]) for chunk in split_into_chunks(prompts, sample_count)]
    max_chunk_points = max(sum(chunk.lengths) for chunk in chunks) * sample_count
    check_memory(max_chunk_points)
    has_input_times = history is not None and history.times is not None
    if spec and not has_input_times:
        writer.use_default_calendar(spec.start, spec.freq)
    times = writer.build_times(max(request.lengths), *((history.times, history.grid) if history else ()))
    batch = SeriesBatch([], request.captions, request.ids, times, known, default_id=history.id if history else "1")

    generate_chunk = ChunkGenerator(args, writer.bounds, known, times if has_input_times else None, request.locate_row)
    with locate_row_errors(request.locate_row):
        if is_distributed or len(chunks) > 1:
            from t2sfast.cli.bulk.runner import BulkRunner

            BulkRunner(args, batch, chunks, generate_chunk).write_output(writer, is_distributed)
        else:
            chunk = chunks[0]._replace(captions=[spec] if spec else list(request.captions))
            batch.rows = generate_chunk(chunk, resolve_seed(args.seed), should_show_progress(max_chunk_points))
            if args.save_spec:
                save_spec(generate_chunk.specs[0], args.save_spec)
                print_written_paths(args.save_spec)
            writer.write_batch(batch)
