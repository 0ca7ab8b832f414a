"""Learn a plain table, fine-tune the bundled model on a pair file, or train a new model.

examples:
  t2sfast train load.csv -o table-model --minutes 5
  t2sfast train pairs.parquet -o my-model --minutes 5
  t2sfast train pairs.parquet -o my-model --scratch paper --process ddpm --steps 20000
  torchrun --nproc-per-node 4 -m t2sfast train pairs.parquet -o my-model

After an interruption, the same command resumes from the directory my-model.checkpoints.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import t2sfast
from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_panel
from t2sfast.cli.messages import locate_row_errors, print_message, print_warnings
from t2sfast.cli.model_options import add_model_arguments
from t2sfast.data.cells import Source
from t2sfast.data.messages import format_names

if TYPE_CHECKING:
    from t2sfast.data.pairs import Pairs

USAGE = "(TABLE | PAIRS ...) -o DIR [options]"
TABLE_OPTIONS = ("column", "freq", "max_gap", "id_column", "id")  # each marks the file as a plain table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        type=options.parse_path,
        nargs="+",
        metavar="FILE",
        help="a plain table; or files from t2sfast caption, or other tables with a caption column",
    )
    parser.add_argument(
        "-o", "--output", type=options.parse_path, required=True, metavar="DIR", help="the model directory to write"
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--minutes",
        type=options.build_number_parser(float, 0.001),
        default=5,
        metavar="M",
        help="training time (default: 5)",
    )
    group.add_argument(
        "--steps",
        type=options.build_number_parser(int, 1),
        metavar="N",
        help="training steps per stage; makes the run reproducible",
    )
    parser.add_argument(
        "--lengths",
        type=options.build_list_parser(options.build_number_parser(int, 2)),
        metavar="N,N",
        help="for a plain table, the lengths to be generated; the largest is the window (default: 48)",
    )
    options.add_seed_argument(parser, "random seed for the batches and the noise (default: 0)", default=0)
    parser.add_argument(
        "--scratch",
        nargs="?",
        const="compact",
        choices=("compact", "paper"),
        help="train this architecture from scratch",
    )
    parser.add_argument("--process", choices=("flow", "ddpm"), help="diffusion process, with --scratch (default: flow)")
    parser.add_argument(
        "--denoiser", choices=("transformer", "mlp"), help="denoiser network, with --scratch (default: transformer)"
    )
    add_model_arguments(parser, with_sampler=False)
    add_input_arguments(parser, for_panel=True)


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _select_checkpoint_directory(output_directory: Path) -> Path:
    """Return NAME.checkpoints, or NAME/.checkpoints if NAME is a mount point or its parent is read-only.

    A container's file system, unlike its volume, does not outlive an interrupted run.
    """
    import psutil

    from t2sfast.utils.filesystem import check_writable
    from t2sfast.utils.model_directory import CHECKPOINT_SUFFIX

    sibling, child = Path(f"{output_directory}{CHECKPOINT_SUFFIX}"), output_directory / CHECKPOINT_SUFFIX
    try:
        check_writable(sibling)
    except OSError:
        return child if output_directory.is_dir() else sibling
    # `is_mount` does not detect a bind mount within one file system.
    is_mount_point = output_directory.is_mount() or any(
        partition.mountpoint == str(output_directory) for partition in psutil.disk_partitions(all=True)
    )
    return child if child.is_dir() or (is_mount_point and not sibling.is_dir()) else sibling


@contextmanager
def _claim_output(output_directory: Path, checkpoint_directory: Path) -> Iterator[None]:
    """Fail before training if the output cannot be written or is in use. On success, remove the checkpoints."""
    from t2sfast.models.t2s.serialization import MODEL_FORMAT
    from t2sfast.utils.filesystem import recover_directory
    from t2sfast.utils.locks import claim_directory, reject_concurrent_run

    MODEL_FORMAT.check_destination(output_directory)
    with ExitStack() as stack:
        with reject_concurrent_run(output_directory):
            stack.enter_context(claim_directory(checkpoint_directory))
        recover_directory(checkpoint_directory, prefix=None)  # a killed run with other settings used other names
        yield
        for path in checkpoint_directory.glob("*.checkpoint"):
            path.unlink()


def _load_initial_generator(args: argparse.Namespace) -> "t2sfast.Generator":
    runtime_options = args.device, args.precision, args.backend
    if args.scratch:
        return t2sfast.Generator.from_scratch(
            args.scratch, args.process or "flow", args.denoiser or "transformer", args.seed, *runtime_options
        )
    return t2sfast.Generator.from_pretrained(args.model, *runtime_options, revision=args.revision)


def _fit_and_save(args: argparse.Namespace, generator: "t2sfast.Generator", fit: Callable[..., object]) -> None:
    """`fit` takes the keywords that `Generator.fit` and `Generator.fit_df` share."""
    checkpoint_directory = _select_checkpoint_directory(args.output.resolve())
    with _claim_output(args.output, checkpoint_directory) if _is_main_process() else nullcontext():
        fit(minutes=args.minutes, steps=args.steps, seed=args.seed, checkpoint=checkpoint_directory, progress=True)
        if _is_main_process():
            generator.save_pretrained(args.output)
            print_message(f"wrote {args.output}")


def _train_on_pairs(args: argparse.Namespace, pairs: "Pairs") -> None:
    if args.lengths:
        raise ValueError("--lengths applies to a plain table; pairs have their own lengths")
    file_names = ", ".join(map(str, args.paths))
    training_rows, validation_rows = ((pairs.splits == split).nonzero()[0] for split in ("train", "validation"))
    if not len(training_rows):
        raise ValueError(f"{file_names}: no row is in the train split")

    from t2sfast.training.finetune import ValidationError

    generator = _load_initial_generator(args)
    use_embeddings = pairs.embeddings is not None and (args.scratch == "paper" or not generator.config.encoder)
    (captions, series, embeddings), validation_data = (
        (subset.captions, subset.series, subset.embeddings if use_embeddings else None)
        for subset in map(pairs.take, (training_rows, validation_rows))
    )

    def fit_pairs(**settings: Any) -> None:
        if _is_main_process():
            print_warnings(pairs.notes)
            print_message(f"training on {len(training_rows):,} pairs, with {len(validation_rows):,} for validation")
        validation = validation_data if len(validation_rows) else None
        try:
            with locate_row_errors(lambda row: f"{file_names}, pair {training_rows[row] + 1}"):
                generator.fit(captions, series, validation, embeddings=embeddings, **settings)
        except ValidationError as error:
            raise ValueError(f"{file_names}, pair {validation_rows[error.row] + 1}: {error.message}") from None

    _fit_and_save(args, generator, fit_pairs)


def _train_on_table(args: argparse.Namespace, sources: list[Source]) -> None:
    if args.scratch or len(sources) > 1:
        raise ValueError("--scratch and several files require pairs; a plain table has no caption column")
    from t2sfast.data.io.schema import ALL_COLUMNS

    panel, generator = load_panel(sources[0], args, ALL_COLUMNS), _load_initial_generator(args)
    if _is_main_process():
        print_message(f"training on a plain table, with the columns {format_names(panel.columns)}")
    _fit_and_save(args, generator, partial(generator.fit_df, panel, args.lengths))


def run_command(args: argparse.Namespace) -> None:
    if args.scratch and (args.model or args.revision):
        raise ValueError(f"specify --scratch or {'--model' if args.model else '--revision'}, not both")
    if not args.scratch and (args.process or args.denoiser):
        raise ValueError("--process and --denoiser require --scratch: they are fixed in a trained model")
    from t2sfast.data.io.pair_reader import NoCaptionColumnError

    sources, pairs = [build_source(path, args) for path in args.paths], None
    if all(getattr(args, name) is None for name in TABLE_OPTIONS):
        with suppress(NoCaptionColumnError) if len(sources) == 1 else nullcontext():
            pairs = t2sfast.read_pairs(sources)
    if pairs is None:
        _train_on_table(args, sources)
    else:
        _train_on_pairs(args, pairs)
