"""`t2sfast generate` for a table: that of a TOML scenario, written in bounded memory, or samples of a table model."""

import argparse
import sys
import tomllib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from t2sfast.cli.messages import print_row_warnings, print_written_paths, should_show_progress
from t2sfast.cli.model_options import load_generator
from t2sfast.cli.options import DEFAULT_LENGTH, PLOT_SUFFIXES, check_output_path
from t2sfast.cli.specs import MAX_SPEC_BYTES, print_specs
from t2sfast.data.io.writers import CHUNK_POINT_COUNT, SeriesBatch, save_frames, write_frames_csv
from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.parsing import Calendar
from t2sfast.generation.scenario import LABEL_SUFFIX, MAX_ENTITIES, EntityBatch, Scenario
from t2sfast.specification.labels import LABEL_NAMES
from t2sfast.specification.series_spec import SeriesSpec
from t2sfast.utils.validation import resolve_seed, validate_integer

DEFAULT_SETTINGS: dict[str, Any] = {
    "length": None,
    "start": None,
    "freq": None,
    "samples": 1,
    "seed": None,
    "labels": False,
}


def _read_column(name: str, source: object) -> str | SeriesSpec:
    try:
        return source if isinstance(source, str) else SeriesSpec.from_dict(source)
    except ValueError as error:
        raise ValueError(f"columns.{name} must be a caption or a specification: {error}") from None


def load_scenario(path: Path) -> dict[str, Any]:
    """Return the settings and the `columns` of the TOML file at `path`. An error names the file."""
    with path.open("rb") as file:
        data = file.read(MAX_SPEC_BYTES + 1)
    try:
        if len(data) > MAX_SPEC_BYTES:
            raise ValueError(f"the file has more than {MAX_SPEC_BYTES:,} bytes")
        source = tomllib.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
        if unknown_keys := source.keys() - {*DEFAULT_SETTINGS, "columns"}:
            raise ValueError(f"unknown key {min(unknown_keys)!r}; choose from {', '.join(DEFAULT_SETTINGS)}, columns")
        if not isinstance(source.get("columns"), dict):
            raise ValueError('it needs a table [columns], with one line such as sales = "rises" for each column')
        if misplaced := [x for x in DEFAULT_SETTINGS if not isinstance(source["columns"].get(x, ""), str | dict)]:
            raise ValueError(f"the setting {misplaced[0]} must come before [columns]")
        if not isinstance(source.get("labels", False), bool):
            raise ValueError(f"labels must be true or false, got {source['labels']!r:.40}")
        columns = {name: _read_column(name, column) for name, column in source["columns"].items()}
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid scenario: {error}") from None
    return DEFAULT_SETTINGS | source | {"columns": columns}


def _iter_frames(scenario: Scenario, batches: Iterator[EntityBatch]) -> Iterator[pd.DataFrame]:
    """A batch of one long entity is split, so that no frame is much larger than CHUNK_POINT_COUNT rows."""
    for batch in batches:
        size = CHUNK_POINT_COUNT if batch.values.shape[1] == 1 else scenario.length
        for start in range(0, scenario.length, size):
            yield scenario.build_table(batch, slice(start, start + size))
        del batch  # frees it before the next one is generated


class TableOutput(NamedTuple):
    first_batch: EntityBatch  # charts show its first entity
    titles: list[str]
    times: pd.Index  # begins with the first entity's times, and contains those of every other
    frames: Iterator[pd.DataFrame]


def _get_titles(names: list[str], prompts: dict[str, Any]) -> list[str]:
    return [f"{name}: {prompts[name]}" if isinstance(prompts.get(name), str) else name for name in names]


def _generate_scenario(generator: BaseGenerator, settings: dict[str, Any], explain: bool) -> TableOutput:
    length = DEFAULT_LENGTH if settings["length"] is None else settings["length"]
    calendar, entity_count = Calendar.from_arguments(settings["start"], settings["freq"]), settings["samples"]
    scenario = Scenario(generator._pipeline, settings["columns"], length, calendar, settings["labels"])
    if explain:
        print_specs(list(scenario.specs.values()), scenario.names.__getitem__)
    show_progress = entity_count > 1 and should_show_progress(entity_count * scenario.length * len(scenario.names))
    batches = scenario.iter_batches(entity_count, settings["seed"], show_progress)
    first_batch = next(batches)
    frames = _iter_frames(scenario, chain(iter([first_batch]), batches))
    return TableOutput(first_batch, _get_titles(scenario.names, scenario.prompts), scenario.times, frames)


def _sample_table_model(generator: BaseGenerator, names: list[str], settings: dict[str, Any]) -> TableOutput:
    prompts, options = settings["columns"], {name: settings[name] for name in DEFAULT_SETTINGS}
    table = generator.generate_df(prompts or None, **options, progress=sys.stderr.isatty())
    entity = table.iloc[: len(table) // settings["samples"]]
    labels = np.zeros((len(names), 1, len(entity)), np.int8)
    for index, name in enumerate(names):
        if settings["labels"] and name in prompts:
            labels[index, 0] = entity[name + LABEL_SUFFIX].cat.codes
    first_batch = EntityBatch(0, entity[names].to_numpy(float).T[:, None], labels)
    return TableOutput(first_batch, _get_titles(names, prompts), pd.Index(table.iloc[:, 1]), iter([table]))


def _generate_output(args: argparse.Namespace, settings: dict[str, Any]) -> TableOutput:
    generator = load_generator(args)
    if generator.columns is not None:
        if args.explain:
            raise ValueError("--explain cannot be used with a table model; run it without --model")
        return _sample_table_model(generator, generator.columns, settings)
    if not args.scenario:
        raise ValueError(f"{args.model} was not trained on a plain table; specify a caption")
    return _generate_scenario(generator, settings, args.explain)


def run_scenario(args: argparse.Namespace) -> None:
    """Options on the command line override the file's settings. A table model needs no file."""
    output_path = None if str(args.output) == "-" else args.output
    check_output_path("-o", output_path, (".csv", ".parquet"), args.scenario)
    check_output_path("--plot", args.plot, PLOT_SUFFIXES, args.scenario)
    settings = load_scenario(args.scenario) if args.scenario else DEFAULT_SETTINGS | {"columns": {}}
    settings |= {name: value for name in DEFAULT_SETTINGS if (value := getattr(args, name, None)) is not None}
    try:
        entity_count = validate_integer(settings["samples"], "samples", 1, MAX_ENTITIES)
        settings |= {"samples": entity_count, "seed": resolve_seed(settings["seed"])}
        Calendar.from_arguments(settings["start"], settings["freq"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{args.scenario or args.model}: {error}") from None
    with print_row_warnings():
        batch, titles, times, frames = _generate_output(args, settings)
        entity_times = times[: batch.values.shape[2]]
        if args.plot:
            from t2sfast.plotting.common import save_figure
            from t2sfast.plotting.events import plot_columns

            figure = plot_columns(
                batch.values[:, 0], batch.labels[:, 0], LABEL_NAMES, titles, entity_times, entity_count
            )
            save_figure(figure, args.plot)
        if not args.output and sys.stdout.isatty():
            from t2sfast.cli.terminal_chart import print_charts

            dates = entity_times if isinstance(entity_times, pd.DatetimeIndex) else None
            print_charts(SeriesBatch(list(batch.values[:, 0]), titles, times=dates))
        else:
            del batch
            if output_path:
                save_frames(frames, times, output_path)
            else:
                write_frames_csv(frames, times, sys.stdout.buffer)
    print_written_paths(output_path, args.plot)
