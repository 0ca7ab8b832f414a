"""Adapters from command-line arguments to the generator: validated captions, known values and chunk generation."""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from t2sfast.bounds import Bounds
from t2sfast.cli import options
from t2sfast.cli.input_options import build_source
from t2sfast.cli.messages import locate_row_errors, print_row_warnings, print_warnings
from t2sfast.cli.model_options import get_sampler_options, load_generator
from t2sfast.cli.specs import parse_prompts, print_specs, resolve_calendar
from t2sfast.generation import streaming
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.utils.validation import RowError, check_memory, validate_caption, validate_length

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class CaptionRequest:
    """Captions and lengths that have passed the checks that do not need a model."""

    captions: Sequence[str]
    lengths: list[Any]
    ids: list[str] | None = None
    locate_row: Callable[[int], object] | None = None  # returns a row's location for error messages

    def __post_init__(self) -> None:
        with locate_row_errors(self.locate_row):
            for row, (caption, length) in enumerate(zip(self.captions, self.lengths, strict=True)):
                if length is None:
                    raise RowError(row, "the length is missing; add it, or pass --length as the default")
                if not caption.isascii() and any("\ud800" <= character <= "\udfff" for character in caption):
                    raise RowError(row, "the caption is not valid Unicode; check the terminal's encoding")
                validate_caption(caption, row)
                self.lengths[row] = validate_length(length, row, math.inf)

    @classmethod
    def from_input_file(cls, args: argparse.Namespace, with_ids: bool = True) -> Self:
        """Read `args.input`. A row's length overrides `args.length`. Without an id column, rows are numbered from 1."""
        from t2sfast.data.prompts import read_prompts

        source = build_source(args.input, args)
        prompts = read_prompts(source, with_ids)
        print_warnings(prompts.warnings)
        if prompts.lengths is None:
            lengths = [args.length or options.DEFAULT_LENGTH] * len(prompts.captions)
        else:
            lengths = [args.length if math.isnan(n) else int(n) if n.is_integer() else n for n in prompts.lengths]
            if args.length and not any(map(math.isnan, prompts.lengths)):
                print_warnings([f"--length is ignored, because every row of {source} has a length"])
        ids = prompts.ids or [str(row + 1) for row in range(len(lengths))]
        return cls(prompts.captions, lengths, ids, lambda row: source.locate(prompts.line_numbers[row]))


def extend_history(values: np.ndarray, length: int | None) -> np.ndarray:
    """Append `length` NaNs to generate. The default is 0 if `values` contains NaN, and otherwise `DEFAULT_LENGTH`."""
    missing_count = int(np.isnan(values).sum())
    if missing_count and length:
        print_warnings(
            [f"the {missing_count:,} missing values and {length:,} more points are all generated from the caption"]
        )
    extension_length = length or (0 if missing_count else options.DEFAULT_LENGTH)
    check_memory(2 * extension_length)
    return np.append(values, np.full(extension_length, np.nan))


class ChunkGenerator:
    """Generates a chunk with the model, the sampler options, the calendar and the bounds of the `generate` command.

    `known_times` are the timestamps of `known`. After a call with --explain or --save-spec, `specs` has its rows.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        bounds: Bounds,
        known: np.ndarray | None,
        known_times: "pd.DatetimeIndex | None",
        locate_row: Callable[[int], object] | None,
    ) -> None:
        self.args, self.bounds, self.known, self.locate_row = args, bounds, known, locate_row
        self.generator, self.specs = load_generator(args), list[SeriesSpec]()
        if args.endpoint and self.generator.config.encoder:
            raise ValueError("this model has a caption encoder; --endpoint is for models that take embeddings")
        if not args.endpoint and not self.generator.config.encoder:
            raise ValueError("this model takes embeddings; specify an embedding server with --endpoint")
        gap_indices = [0] if known is None else np.flatnonzero(np.isnan(known)).tolist()
        self.calendar = resolve_calendar(args, self.generator, known_times, slice(gap_indices[0], gap_indices[-1] + 1))

    def __call__(self, chunk: streaming.Chunk, seed: int, progress: bool = False) -> list[np.ndarray]:
        settings = get_sampler_options(self.args) | {"seed": seed, "samples": self.args.samples}
        if self.args.endpoint:
            from t2sfast.captions.llm.endpoint import Endpoint

            # An `Endpoint` caches its responses, so opening one per chunk bounds memory use.
            with Endpoint(self.args.endpoint, key=options.read_api_key(self.args)) as endpoint:
                try:
                    embeddings = endpoint.embed(chunk.captions, self.args.embedding_model)
                except RowError as error:
                    raise RowError(chunk.first_row + error.row, error.message) from None
            rows = streaming.generate_chunk_from_embeddings(
                self.generator.generate_from_embeddings, embeddings, chunk, **settings
            )
        else:
            settings |= {"known": self.known, "progress": progress, **self.calendar}
            with print_row_warnings(self.locate_row, chunk.first_row):
                rows = streaming.generate_chunk(self.generator.generate, chunk, **settings)
        if self.args.explain or self.args.save_spec:
            self.specs = parse_prompts(self.generator, chunk.captions, chunk.lengths, self.calendar, known=self.known)
        if self.args.explain:
            print_specs(self.specs, self.locate_row, chunk.first_row)
        if not self.bounds:
            return rows
        if self.known is not None:
            return [self.bounds.apply_between(rows[0], self.known)]
        states_values = partial(self.generator.states_values, **self.calendar)
        unit_scale_mask = ~streaming.get_explicit_scale_mask(states_values, self.generator.config, chunk)
        return [self.bounds.apply(row, unit_scale) for row, unit_scale in zip(rows, unit_scale_mask, strict=True)]
