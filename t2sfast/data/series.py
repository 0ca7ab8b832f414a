"""Read one series from a table, sorted by time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from t2sfast.data.absent_rows import check_absent_rows, insert_absent_rows
from t2sfast.data.cells import Source
from t2sfast.data.cleaning import DataCleaner, average_runs
from t2sfast.data.frequency import TimeGrid
from t2sfast.data.grid_assignment import infer_series_grid
from t2sfast.data.io import schema
from t2sfast.data.io.table import Table, read_table
from t2sfast.data.io.timestamps import read_times
from t2sfast.data.messages import InputError, Option, format_names

type GapFill = Literal["none", "nan", "linear"]
MAX_POINTS_PER_ROW = 20  # after filling gaps; a mistyped year must not add millions of points


@dataclass
class Series:
    id: str  # the unique_id in a long table, or else the column name
    values: np.ndarray  # float64, with NaN where a value is missing
    times: pd.DatetimeIndex | None
    line_numbers: np.ndarray  # of each value in the file; for an absent row, of the row after it
    warnings: list[str]
    grid: TimeGrid | None  # continues the times


def _read_reference_times(table: Table, id_columns: list[str], time_columns: list[str]) -> pd.Index | None:
    """The distinct times of the longest id. An invalid time in it is not an error of the selected id."""
    if id_columns and time_columns:
        rows = max(schema.group_rows_by_id(table, id_columns).values(), key=len)
        with suppress(InputError):
            times = read_times(replace(table, frame=table.frame.iloc[rows], warnings=[]), time_columns)
            return times.unique().sort_values()
    return None


def _fill_gaps(
    cleaner: DataCleaner,
    column: str,
    grid: TimeGrid,
    times: pd.Index,
    rows: np.ndarray,
    values: np.ndarray,
    gap_fill: GapFill,
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """Return `times`, `rows` and `values` with a point at each absent step. The table's own times are unchanged."""
    is_zero = cleaner.table.source.absent == "zero"
    if not (follows_gap := np.diff(grid.indices) > 1).any():
        return times, rows, values
    if gap_fill != "none":
        check_absent_rows(cleaner.table, column, grid.indices, rows, values)
    can_fill = gap_fill != "none" and np.ptp(grid.indices) <= MAX_POINTS_PER_ROW * len(rows)
    if not (grid.is_regular and (can_fill or is_zero)):
        cleaner.add_warning(rows[1:][follows_gap], "follows a gap in time", "no points are inserted")
        return times, rows, values
    indices, all_rows, all_values = insert_absent_rows(
        grid.indices, rows, values, 0 if is_zero else np.nan, grid.indices[-1]
    )
    is_absent = ~np.isin(indices, grid.indices)
    if not is_zero:
        resolution = "they count as missing values" if gap_fill == "nan" else "they are interpolated"
        cleaner.add_warning(all_rows[is_absent], "follows absent rows", resolution)
        if gap_fill == "linear":
            absent_indices = indices[is_absent]
            all_values[is_absent] = np.interp(absent_indices, grid.indices, values)
    return times.append(grid.get_times(indices[is_absent])).sort_values(), all_rows, all_values


def read_series(
    source: Source,
    column: str | None = None,
    unique_id: str | None = None,
    gap_fill: GapFill = "nan",
    id_column: str | None = None,
) -> Series:
    """`column` is optional if only one column is numeric, and `unique_id` if the table contains one series.

    `gap_fill` is the value of a time step with no row, unless `source.absent` is "zero"; "none" inserts no point.
    `id_column` is as in `read_panel`.
    """
    table = read_table(source, [name for name in (column, source.time) if name and name.lower() != "none"])
    requested = [] if column is None else [table.resolve_column(column)]
    id_columns, time_columns = schema.normalize_keys(table, id_column, requested)
    reference_times = _read_reference_times(table, id_columns, time_columns)
    schema.select_series(table, id_columns, unique_id)
    columns = schema.find_value_columns(table, requested, [*id_columns, *time_columns], bool(id_columns))
    if len(columns) > 1:
        raise InputError(
            source.locate(), f" has the columns {format_names(columns)}; choose one with ", Option("column")
        )
    cleaner, rows = DataCleaner(table), np.arange(len(table.frame))
    values = cleaner.mask_sentinels(columns[0], table.read_numbers(columns[0]), rows)
    dates = grid = None
    if time_columns:
        times = read_times(table, time_columns)
        schema.check_not_stacked(table, times, id_columns, {columns[0]: values}, has_freq_option=False)
        rows, starts = cleaner.sort_rows(rows, times)
        values, rows = average_runs(values[rows], starts), rows[starts]
        times = times[rows]
        is_comparable = reference_times is not None and reference_times.dtype == times.dtype
        if grid := infer_series_grid(times, reference_times if is_comparable else None, source.absent == "zero"):
            times, rows, values = _fill_gaps(cleaner, columns[0], grid, times, rows, values, gap_fill)
        dates = times if isinstance(times, pd.DatetimeIndex) else None
    series_id = "/".join(str(table.frame[name].iloc[0]) for name in id_columns) or columns[0]
    return Series(series_id, values, dates, table.frame.index.to_numpy()[rows], cleaner.collect_warnings(), grid)
