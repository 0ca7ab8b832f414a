"""Align the columns of a `Panel`, fit its statistics, and split its windows for training and validation."""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from t2sfast.data.io.schema import ALL_COLUMNS
from t2sfast.data.long_table import ID_COLUMN, STEP_COLUMN, TIME_COLUMN
from t2sfast.data.messages import InputError, Option, emit_warnings
from t2sfast.data.panel import Panel, Segment, panel_of, read_panel
from t2sfast.models.table.config import TableDiTConfig
from t2sfast.models.table.whitening import fit_coloring_matrices
from t2sfast.synthesis.calendar import Cycles, TableCalendar, to_days
from t2sfast.synthesis.imputation import impute_missing_values
from t2sfast.synthesis.marginals import fit_marginal
from t2sfast.synthesis.statistics import TableStatistics

MAX_COLUMNS = 64
DEFAULT_WINDOW_LENGTH, MIN_WINDOW_LENGTH, MAX_WINDOW_LENGTH = 48, 4, 512
MAX_WINDOW_VALUES = 4096  # columns times points. Attention and conditioning are superlinear in it.
MAX_GRID_TIMES, MAX_START_TIMES = 2**15, 2**12
MAX_COVARIANCE_VALUES, CHUNK_ROWS = 2**23, 2**16
VALIDATION_BLOCK_COUNT, VALIDATION_FRACTION = 12, 0.05


@dataclass(frozen=True)
class TableDataset:
    """The rows of all ids, concatenated. A window is `config.window_length` consecutive rows from a start index."""

    statistics: TableStatistics
    residuals: np.ndarray  # (rows, columns) float32: the latents less `profile`, with missing values imputed
    profile: np.ndarray  # (rows, columns) float32
    is_observed: np.ndarray  # (rows, columns)
    days: np.ndarray  # (rows,)
    training_starts: np.ndarray
    validation_starts: np.ndarray  # of windows that share no row with a training window; empty for a short table


def load_panel(table: Any, read_options: dict[str, Any]) -> Panel:
    """Read the `table` of `fit_df`, and emit the warnings about it. Those of a `Panel` are left to its reader."""
    if isinstance(table, Panel):
        if read_options:
            raise TypeError(f"fit_df got the keyword {next(iter(read_options))!r}, which does not apply to a Panel")
        return table
    read_options = {"default_columns": ALL_COLUMNS, **read_options}
    if isinstance(table, str | os.PathLike):
        panel = read_panel(Path(table), **read_options)
    elif isinstance(table, pd.DataFrame | pd.Series):
        panel = panel_of(table, **read_options)
    else:
        raise TypeError(f"table must be a DataFrame or a file path, not {type(table).__name__}")
    emit_warnings(panel.notes)
    return panel


def build_dataset(panel: Panel, window_length: int | None) -> TableDataset:
    """Fit all but the network to `panel`. `window_length` is the requested one, or None for the default."""
    _check_columns(panel.columns)
    values, times, run_lengths = _align_columns(panel)
    window_length = _select_window_length(window_length, run_lengths, len(panel.columns))
    remaining_rows = run_lengths.cumsum().repeat(run_lengths) - np.arange(len(values))
    starts, rng = np.flatnonzero(remaining_rows >= window_length), np.random.default_rng(0)

    calendar = _build_calendar(panel.series, times[np.sort(rng.permutation(starts)[:MAX_START_TIMES])])
    days, is_observed = to_days(times), ~np.isnan(values)
    cycles = Cycles.from_times(days, calendar.grid.step_days) if calendar else Cycles()
    marginals, profile_weights = {}, []
    for index, name in enumerate(panel.columns):
        rows = np.flatnonzero(is_observed[:, index])
        marginals[name] = fit_marginal(values[rows, index])
        values[:, index] = marginals[name].encode(values[:, index])
        rows = rng.permutation(rows)[:CHUNK_ROWS]
        profile_weights.append(_fit_ridge(cycles.build_regressors(days[rows]), values[rows, index]))
    weights = np.stack(profile_weights, 1)
    chunks = np.split(days, range(CHUNK_ROWS, len(days), CHUNK_ROWS))
    profile = np.concatenate([cycles.build_regressors(chunk) @ weights for chunk in chunks], dtype=np.float32)
    residuals = impute_missing_values(values - profile).astype(np.float32)

    window_count = MAX_COVARIANCE_VALUES // (window_length * len(marginals))
    rows = rng.permutation(starts)[:window_count, None] + np.arange(window_length)
    coloring, config = fit_coloring_matrices(residuals[rows]), TableDiTConfig(len(marginals), window_length)
    statistics = TableStatistics(config, marginals, calendar, cycles, weights, coloring)
    return TableDataset(statistics, residuals, profile, is_observed, days, *_split_starts(starts, window_length))


def _check_columns(columns: list[str]) -> None:
    if len(columns) > MAX_COLUMNS:
        message = f"the table has {len(columns):,} value columns; select at most {MAX_COLUMNS} with "
        raise InputError(message, Option("columns"))
    if reserved := [name for name in columns if name in (ID_COLUMN, TIME_COLUMN, STEP_COLUMN)]:
        raise InputError(f"the generated table has its own column {reserved[0]}; rename it, or see ", Option("columns"))


def _align_columns(panel: Panel) -> tuple[np.ndarray, pd.Index, np.ndarray]:
    """Return (rows, columns) values with NaN where missing, their times, and the length of each run without a gap."""
    segments_by_id = defaultdict[str | None, list[Segment]](list)
    for segment in panel.series:
        segments_by_id[segment.id].append(segment)
    first, blocks, times, run_lengths = panel.series[0], [], [], []
    for segments in segments_by_id.values():
        grid = segments[0].grid
        if not np.isclose(grid.step_days, first.grid.step_days, rtol=0.04, atol=0):
            steps = f"id {first.id} has a step of {first.grid.step_name}, and id {segments[0].id} of {grid.step_name}"
            raise InputError(steps, "; resample them to one step with ", Option("freq"))
        indices = np.unique(np.concatenate([np.arange(segment.start, segment.end) for segment in segments]))
        block = np.full((len(indices), len(panel.columns)), np.nan)
        for segment in segments:
            row, column = indices.searchsorted(segment.start), panel.columns.index(segment.column)
            block[row : row + len(segment.values), column] = np.where(segment.filled, np.nan, segment.values)
        blocks.append(block)
        times.append(grid.get_times(indices))
        run_lengths.append(np.diff(np.flatnonzero(np.r_[True, np.diff(indices) > 1, True])))
    return np.concatenate(blocks), times[0].append(times[1:]), np.concatenate(run_lengths)


def _select_window_length(requested: int | None, run_lengths: np.ndarray, column_count: int) -> int:
    typical_length = int(np.quantile(run_lengths, 0.5, weights=run_lengths, method="inverted_cdf"))
    length = max(requested or min(DEFAULT_WINDOW_LENGTH, typical_length), MIN_WINDOW_LENGTH)
    length = min(length, MAX_WINDOW_LENGTH, MAX_WINDOW_VALUES // column_count)
    if length > run_lengths.max():
        message = f"a window needs {length:,} consecutive points, and the table has at most {run_lengths.max():,}; see "
        raise InputError(message, Option("lengths"), " and ", Option("max_gap"))
    return length


def _build_calendar(segments: list[Segment], start_times: pd.Index) -> TableCalendar | None:
    if not isinstance(start_times, pd.DatetimeIndex):
        return None
    grid = max(segments, key=lambda segment: len(segment.values)).grid
    indices = np.arange(max(grid.indices[0], grid.indices[-1] - MAX_GRID_TIMES), grid.indices[-1] + 1)
    grid_times, zone = pd.DatetimeIndex(grid.get_times(indices)), start_times.tz
    if zone is not None:  # the stored name of the zone must identify it
        zone = zone if isinstance(zone, ZoneInfo) else timezone(start_times[0].utcoffset() or timedelta())
        grid_times, start_times = grid_times.tz_convert(zone), start_times.tz_convert(zone)
    return TableCalendar(grid_times, start_times)


def _fit_ridge(regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(regressors.T @ regressors + np.eye(regressors.shape[1]), regressors.T @ targets)


def _split_starts(starts: np.ndarray, window_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Hold out evenly spaced blocks of windows. Training keeps at least half of the windows."""
    block_count = int(np.clip(len(starts) // (16 * window_length), 1, VALIDATION_BLOCK_COUNT))
    block_size = max(1, int(VALIDATION_FRACTION * len(starts) / block_count) - window_length)
    blocks = [block[-block_size:] for block in np.array_split(starts, block_count)]
    is_training = np.ones(len(starts), bool)
    for block in blocks:
        is_training &= (starts <= block[0] - window_length) | (starts >= block[-1] + window_length)
    return (starts[is_training], np.concatenate(blocks)) if is_training.mean() >= 0.5 else (starts, starts[:0])
