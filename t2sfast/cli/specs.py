"""The specifications of a command: their calendar, `--spec`, `--explain` and `--save-spec`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from t2sfast.cli.messages import print_warnings
from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.history import summarize_history
from t2sfast.generation.inpainting import parse_known
from t2sfast.generation.parsing import Calendar, Prompt, RowContext, parse_rows
from t2sfast.generation.rendering import is_fine_tuned
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.specification.timeline import ASSUMED_START
from t2sfast.utils.filesystem import atomic_write
from t2sfast.utils.strings import to_printable

if TYPE_CHECKING:
    import pandas as pd

MAX_SPEC_BYTES = 2**26

type CalendarOptions = dict[str, Any]  # the keyword arguments `start` and `freq` of a generator's methods


def load_spec(path: Path) -> SeriesSpec:
    """Read and validate the JSON file at `path`. An error names the file."""
    with path.open("rb") as file:
        data = file.read(MAX_SPEC_BYTES + 1)
    try:
        if len(data) > MAX_SPEC_BYTES:
            raise ValueError(f"the file has more than {MAX_SPEC_BYTES:,} bytes")
        spec = SeriesSpec.from_json(data)
        Calendar.from_arguments(spec.start, spec.freq)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid specification: {error}") from None
    return spec


def save_spec(spec: SeriesSpec, path: Path) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(spec.to_json(), "utf-8")


def _infer_calendar(times: "pd.DatetimeIndex", span: slice, freq: str | None) -> CalendarOptions:
    """Return a calendar that has `times` at `span`, even if earlier ones are irregular, or else an empty one."""
    from pandas.tseries.frequencies import to_offset

    from t2sfast.data.io.timestamps import infer_frequency

    # All of `times` come first, because a short span of business days also fits a daily frequency.
    for candidate_times in (times, times[max(0, min(span.start, span.stop - 3)) : span.stop]):
        if freq is None:
            freq = infer_frequency(candidate_times)
    if freq is not None:
        with suppress(ValueError, OverflowError):  # the extrapolated start may precede the first representable date
            start = times[span.start] - span.start * to_offset(freq) if span.start else times[0]
            Calendar.from_arguments(start, freq)
            return {"start": start, "freq": freq}
    return {}


def resolve_calendar(
    args: argparse.Namespace,
    generator: BaseGenerator,
    input_times: "pd.DatetimeIndex | None" = None,
    span: slice = slice(0),
) -> CalendarOptions:
    """Return the calendar of the captions: --start and --freq, or else that of `input_times` at `span`."""
    if not generator.config.encoder:
        return {}
    if generator._pipeline.spec_networks is None:
        if args.freq:
            print_warnings(["this export has no caption parser, so the calendar only sets timestamps; export it again"])
        return {}
    if args.start is None:
        return {"freq": args.freq} if input_times is None else _infer_calendar(input_times, span, args.freq)
    from t2sfast.data.io.timestamps import parse_start

    return {"start": parse_start(args.start), "freq": args.freq}


def shift_calendar(calendar: CalendarOptions, offsets: list[int]) -> list[CalendarOptions]:
    """Return the calendar of each point that is one of the ascending `offsets` steps after the start of `calendar`."""
    if not calendar.get("freq"):
        return [calendar] * len(offsets)
    from t2sfast.data.io.timestamps import build_timestamps, parse_frequency, parse_start

    start = calendar.get("start") or parse_start(ASSUMED_START)
    times = build_timestamps(start, parse_frequency(calendar["freq"]), offsets[-1] + 1)
    return [calendar | {"start": time} for time in times[offsets]]


def parse_prompts(
    generator: BaseGenerator,
    prompts: Sequence[Prompt],
    lengths: Sequence[int],
    calendar_options: CalendarOptions,
    offsets: Sequence[int] | None = None,
    known: np.ndarray | None = None,
) -> list[SeriesSpec]:
    """Return the specifications of `prompts` that `generator` has accepted. `known` applies to a single prompt."""
    if (networks := generator._pipeline.spec_networks) is None:
        raise ValueError("this export has no caption parser, which --explain and --save-spec need; export it again")
    calendar = Calendar.from_arguments(calendar_options.get("start"), calendar_options.get("freq"))
    histories = None
    if known is not None:
        (inpainting,) = parse_known(known, [len(known)], generator.config.grid.max_length)
        lengths, offsets = [inpainting.span[1]], [inpainting.window.start + inpainting.span[0]]
        histories = [summarize_history(inpainting)]
    context = RowContext(lengths, calendar, is_fine_tuned(generator.config), offsets, histories)
    return [row.spec for row in parse_rows(prompts, context, networks, warn=False)]


def print_specs(
    specs: Sequence[SeriesSpec], locate_row: Callable[[int], object] | None = None, first_row: int = 0
) -> None:
    """Print `specs` to standard error, each below the heading `locate_row(first_row + index)` if that is set."""
    for row, spec in enumerate(specs, first_row):
        lines = list(map(to_printable, str(spec).splitlines()))
        if locate_row:
            lines = [to_printable(f"{locate_row(row)}:"), *(f"  {line}" for line in lines)]
        sys.stderr.write("".join(f"{line}\n" for line in lines))
