"""Convert a table of values into caption-series pairs for training.

examples:
  t2sfast caption load.csv --column OT --lengths 24,48,96 -o pairs.parquet
  t2sfast caption sensors.csv --level instance -o pairs.parquet
  t2sfast caption prices.csv --column OT --text reports.csv -o pairs.parquet
  t2sfast caption load.csv --endpoint http://localhost:8080/v1 --llm my-model -o pairs.parquet
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import t2sfast
from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_panel
from t2sfast.cli.messages import print_message, print_warnings, should_show_progress

USAGE = "FILE -o PAIRS.parquet [options]"
MAX_EXAMPLES = 16
OPTION_DEPENDENCIES = {
    **dict.fromkeys(("llm", "embed", "embed_only", "key_env"), "endpoint"),
    **dict.fromkeys(("examples", "max_tokens", "max_completion_tokens", "similarity_model"), "llm"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.parse_path, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument(
        "-o", "--output", type=options.parse_path, required=True, metavar="FILE", help="a .parquet file"
    )
    parser.add_argument(
        "--level",
        choices=("fragment", "instance", "point"),
        help="caption windows (default), entire series, or the dates of --text",
    )
    parser.add_argument(
        "--lengths",
        type=options.build_list_parser(options.build_number_parser(int, 2)),
        metavar="N,N",
        help="window lengths (default: 24,48,96)",
    )
    parser.add_argument(
        "--stride",
        type=options.build_number_parser(int, 1),
        metavar="N",
        help="points between window starts (default: depends on the data size)",
    )
    parser.add_argument(
        "--split",
        type=options.build_list_parser(options.build_number_parser(float, 0, 100)),
        default="70,10,20",
        metavar="T,V,T",
        help="chronological train, validation and test ratios (default: %(default)s)",
    )
    parser.add_argument(
        "--text", type=options.parse_path, metavar="FILE", help="a table of dated text to use as captions"
    )
    parser.add_argument(
        "--text-column", action="append", default=[], metavar="C", help="a text column of --text; may be repeated"
    )
    parser.add_argument(
        "--workers",
        type=options.build_number_parser(int, 1, 1000),
        metavar="N",
        help="number of processes, or of concurrent requests",
    )
    group = parser.add_argument_group("OpenAI-compatible endpoint (the data is sent to it)")
    options.add_endpoint_arguments(group)
    group.add_argument("--llm", metavar="MODEL", help="the chat model that writes the captions")
    group.add_argument(
        "--examples", type=options.parse_path, metavar="FILE", help="a table of pairs to use as few-shot examples"
    )
    group.add_argument(
        "--max-tokens",
        type=options.build_number_parser(int, 16, 512),
        metavar="N",
        help="maximum tokens per caption (default: 160)",
    )
    group.add_argument(
        "--max-completion-tokens",
        type=options.build_number_parser(int, 1024),
        metavar="N",
        help="maximum tokens per completion, including reasoning (default: 16384)",
    )
    group.add_argument(
        "--similarity-model",
        metavar="MODEL",
        help="the embedding model that ranks the five candidates (default: local word vectors)",
    )
    group.add_argument("--embed", action="store_true", help="add caption embeddings, for official checkpoints")
    group.add_argument("--embed-only", action="store_true", help="only add embeddings to the pairs in FILE")
    add_input_arguments(parser, for_panel=True)


def _validate_arguments(args: argparse.Namespace) -> None:
    for option, dependency in OPTION_DEPENDENCIES.items():
        if getattr(args, option) and not getattr(args, dependency):
            raise ValueError(f"--{option.replace('_', '-')} requires --{dependency}")
    if args.endpoint and not (args.llm or args.embed or args.embed_only):
        raise ValueError("--endpoint requires --llm MODEL or --embed")
    if args.embed_only and (args.llm or args.level or args.lengths or args.stride or args.text):
        raise ValueError("--embed-only does not create pairs; use --embed to create and embed them")
    for input_path in (args.file, args.text, args.examples):
        options.check_output_path("-o", args.output, (".parquet",), input_path)


def _create_captioner(args: argparse.Namespace, endpoint: "t2sfast.Endpoint") -> "t2sfast.LLMCaptioner":
    settings = {name: value for name in ("max_tokens", "max_completion_tokens") if (value := getattr(args, name))}
    if args.examples:
        examples = t2sfast.read_pairs(args.examples, (100, 0, 0))
        if len(examples) > MAX_EXAMPLES:
            raise ValueError(f"{args.examples} has {len(examples):,} pairs; --examples takes at most {MAX_EXAMPLES}")
        settings["examples"] = list(zip(examples.captions, examples.series, strict=True))
    return t2sfast.LLMCaptioner(endpoint, args.llm, similarity_model=args.similarity_model, **settings)


def _iterate_pair_chunks(args: argparse.Namespace, endpoint: "t2sfast.Endpoint | None") -> Iterator["t2sfast.Pairs"]:
    import pyarrow

    from t2sfast.captions.pairing import iterate_captioned_pairs, select_windows

    source = build_source(args.file, args)
    if args.embed_only:
        pairs = t2sfast.read_pairs(source, args.split)
        print_warnings(pairs.notes)
        yield from pairs.iter_chunks()
        return
    captioner = _create_captioner(args, endpoint) if endpoint and args.llm else None
    text_source = (
        source
        if args.text == args.file
        else args.text and replace(source, path=args.text, sep=None, time=None, sheet=None)
    )
    panel = load_panel(source, args)
    selection = select_windows(
        panel, args.level, args.lengths, args.stride, args.split, text_source, args.text_column, bool(captioner)
    )
    if endpoint:
        print_message(f"sending {len(selection):,} {'windows' if captioner else 'captions'} to {endpoint.url}")
    progress = bool(captioner) or should_show_progress(int(selection.windows.length.sum()) // 10)
    yield from iterate_captioned_pairs(selection, captioner, args.workers or min(pyarrow.cpu_count(), 16), progress)
    print_warnings(selection.warnings)


def _add_embeddings(
    chunks: Iterator["t2sfast.Pairs"], endpoint: "t2sfast.Endpoint", model: str
) -> Iterator["t2sfast.Pairs"]:
    """Yield `chunks` with embeddings, dropping the pairs whose captions the server rejects."""
    failure_count, last_failure = 0, ""
    for chunk in chunks:
        embeddings, errors_by_row = endpoint.embed_accepted(chunk.captions, model)
        for row, error in errors_by_row.items():
            failure_count, last_failure = failure_count + 1, f"{chunk.captions[row][:60]!r}: {error}"
        yield replace(chunk.take([row not in errors_by_row for row in range(len(chunk))]), embeddings=embeddings)
    if failure_count:
        summary = f"{failure_count:,} pairs got no embedding and are dropped; the next run retries them"
        print_warnings([f"{summary}. Last failure: {last_failure}"])


def run_command(args: argparse.Namespace) -> None:
    _validate_arguments(args)
    api_key, cache_path = options.read_api_key(args), args.output.with_suffix(".replies")
    from t2sfast.data.pairs import write_pairs

    with (
        t2sfast.Endpoint(args.endpoint, key=api_key, concurrency=args.workers or 8, journal=cache_path)
        if args.endpoint
        else nullcontext()
    ) as endpoint:
        chunks = _iterate_pair_chunks(args, endpoint)
        if endpoint and (args.embed or args.embed_only):
            chunks = _add_embeddings(chunks, endpoint, args.embedding_model)
        counts = write_pairs(args.output, chunks)
    split_summary = ", ".join(f"{counts[split]:,} {split}" for split in ("train", "validation", "test"))
    print_message(f"wrote {counts.total():,} pairs to {args.output}: {split_summary}")
