"""Read a wide or long table as regularly spaced series.

panel = read_panel("load.csv", ["OT"])
for series in panel.series:
    series.id, series.column, series.times, series.values
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.absent_rows import check_absent_rows, insert_absent_rows
from t2sfast.data.cells import DataFrameSource, Source
from t2sfast.data.cleaning import DataCleaner, average_runs, find_run_starts
from t2sfast.data.covariates import CovariateOptions, SeriesCovariates, TableLayout, extract_covariates
from t2sfast.data.frequency import TimeGrid, to_sort_keys
from t2sfast.data.grid_assignment import assign_grids, find_last_index
from t2sfast.data.io import schema
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.table import Table, build_table, read_table
from t2sfast.data.io.timestamps import read_times
from t2sfast.data.messages import InputError, Message, Option, format_names
from t2sfast.utils.validation import validate_integer


@dataclass(eq=False)
class Segment:
    """A contiguous range of one column of one id. It starts and ends with observed values and has no long gap."""

    id: str | None  # None in a wide table
    column: str
    times: pd.Index  # a DatetimeIndex, the table's numeric times, or else 1, 2, 3 and so on
    values: np.ndarray  # (length,) finite float64
    filled: np.ndarray  # (length,) True where a value is interpolated
    grid: TimeGrid
    end: int  # the index in `grid` after the last value
    covariates: SeriesCovariates | None = None

    @property
    def name(self) -> str:
        return self.column if self.id is None else f"{self.id} {self.column}"

    @property
    def start(self) -> int:
        return self.end - len(self.values)

    def future(self, count: int) -> pd.Index:
        """Return the `count` times that follow the last value."""
        return self.grid.get_times_after(self.end - 1, count)


@dataclass
class Panel:
    series: list[Segment]  # ordered by id, column and time; a long gap splits a series into two segments
    columns: list[str]
    time_column: str  # the name to use in output tables
    ids: pd.DataFrame  # the table's id columns, if any, indexed by `Segment.id`
    notes: list[str]  # warnings about the input


def _split_into_segments(
    cleaner: DataCleaner,
    series_id: str | None,
    column: str,
    grid: TimeGrid,
    indices: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    max_gap: int | None,
) -> Iterator[Segment]:
    """`rows` and `values` have one entry for each of `indices`, which are distinct indices in `grid`."""
    if max_gap is None:  # a day of hours, a holiday season of days, or a few longer steps
        max_gap = 24 if grid.step_days < 1 else 10 if grid.step_days < 7 else 3
    observed, add_warning = (~np.isnan(values)).nonzero()[0], partial(cleaner.add_warning, column=column)
    if len(observed) == (end := int(indices[-1]) + 1) - indices[0]:  # no point is missing
        yield Segment(
            series_id, column, grid.get_range(indices[0], end), values, np.zeros(len(values), bool), grid, end
        )
        return
    if not len(observed):
        add_warning(rows[:1], "series with no values", "it is dropped")
        return
    add_warning(rows[: observed[0]], "missing value at the start of a series", "such rows are dropped")
    add_warning(rows[observed[-1] + 1 :], "missing value at the end of a series", "such rows are dropped")
    indices, next_rows, values = indices[observed], rows[observed[1:]], values[observed]
    gaps = np.diff(indices) - 1
    is_short, is_long = (gaps > 0) & (gaps <= max_gap), gaps > max_gap
    add_warning(next_rows[is_short], "follows missing points", "they are interpolated", count=gaps[is_short].sum())
    add_warning(
        next_rows[is_long], f"follows a gap of over {max_gap:,} points", "the series is split; see ", Option("max_gap")
    )
    boundaries = np.flatnonzero(is_long) + 1
    for known_indices, known_values in zip(np.split(indices, boundaries), np.split(values, boundaries), strict=True):
        all_indices = np.arange(known_indices[0], known_indices[-1] + 1)
        filled = np.ones(len(all_indices), bool)
        filled[known_indices - known_indices[0]] = False
        all_values = np.interp(all_indices, known_indices, known_values)
        yield Segment(
            series_id, column, grid.get_times(all_indices), all_values, filled, grid, int(all_indices[-1]) + 1
        )


def _build_segments(
    cleaner: DataCleaner,
    rows_by_id: dict[str | None, np.ndarray],
    times: pd.Index | None,
    values_by_column: dict[str, np.ndarray],
    freq: str | None,
    max_gap: int | None,
) -> Iterator[Segment]:
    table = cleaner.table
    sorted_rows_by_id = {
        series_id: (rows, np.arange(len(rows))) if times is None else cleaner.sort_rows(rows, times)
        for series_id, rows in rows_by_id.items()
    }
    times_by_id = {
        series_id: pd.Index(starts + 1) if times is None else times[rows[starts]]
        for series_id, (rows, starts) in sorted_rows_by_id.items()
    }
    grids, off_grid_masks = assign_grids(table.source, times_by_id, freq), dict[int, np.ndarray]()
    last_key = to_sort_keys(times).max() if times is not None and table.source.absent == "zero" else None
    for series_id, (rows, time_starts) in sorted_rows_by_id.items():
        if not (grid := grids.get(series_id)):
            cleaner.add_warning(rows[:1], f"series {series_id} has one timestamp and no frequency", "it is dropped")
            continue
        if id(grid) not in off_grid_masks:  # most ids share a grid
            off_grid_masks[id(grid)] = grid.find_off_grid(times_by_id[series_id])
        cleaner.add_warning(
            rows[time_starts][off_grid_masks[id(grid)]],
            f"time between steps of {grid.step_name}",
            "values assigned to the same step are averaged",
        )
        step_starts = find_run_starts(grid.indices)
        starts, last_index = time_starts[step_starts], None if last_key is None else find_last_index(grid, last_key)
        for column, values in values_by_column.items():
            means = average_runs(cleaner.mask_sentinels(column, values[rows], rows), starts)
            steps: tuple[np.ndarray, np.ndarray, np.ndarray] = grid.indices[step_starts], rows[starts], means
            check_absent_rows(table, column, *steps)
            if last_index is not None:
                steps = insert_absent_rows(*steps, 0, last_index)
            yield from _split_into_segments(cleaner, series_id, column, grid, *steps, max_gap)


def _build_panel(
    table: Table,
    columns: Sequence[str],
    id_column: str | None,
    unique_id: str | None,
    freq: str | None,
    max_gap: int | None,
    default_columns: Sequence[str],
    covariate_options: CovariateOptions | None,
) -> Panel:
    max_gap = None if max_gap is None else validate_integer(max_gap, "max_gap", 0)
    schema.check_not_transposed(table)
    requested = [column for name in columns for column in table.resolve_columns(name)]
    id_columns, time_columns = schema.normalize_keys(table, id_column, requested)
    if unique_id is not None:
        schema.select_series(table, id_columns, unique_id)
    rows_by_id = schema.group_rows_by_id(table, id_columns)
    names = schema.find_value_columns(table, requested, id_columns + time_columns, bool(id_columns), default_columns)
    times, covariates = read_times(table, time_columns) if time_columns else None, dict[str | None, SeriesCovariates]()
    used_columns = {*id_columns, *time_columns, *names}
    if covariate_options:
        layout = TableLayout(table, id_columns, time_columns, rows_by_id, times)
        layout, covariate_names, covariates = extract_covariates(
            layout, covariate_options, names, bool(requested), freq
        )
        rows_by_id, times, names = (
            layout.rows_by_id,
            layout.times,
            [name for name in names if name not in covariate_names],
        )
        used_columns.update(covariate_names)
    if not requested and (unused_columns := [name for name in table.frame.columns if name not in used_columns]):
        table.warnings.append(
            Message(
                table.source.locate(),
                f": using {format_names(names, 8)} and ignoring {format_names(unused_columns, 8)}; see ",
                Option("columns"),
            )
        )
    values_by_column = {name: table.read_numbers(name) for name in names}
    if times is not None and freq is None:
        schema.check_not_stacked(table, times, id_columns, values_by_column)

    cleaner = DataCleaner(table)
    segments = list(_build_segments(cleaner, rows_by_id, times, values_by_column, freq, max_gap))
    for segment in segments:
        segment.covariates = covariates.get(segment.id)
    nonempty_columns = {segment.column for segment in segments}
    if (requested or not segments) and (empty_columns := [name for name in names if name not in nonempty_columns]):
        raise InputError(table.source.locate(column=empty_columns[0]), ": every value is missing")
    ids = table.frame[id_columns].iloc[[rows[0] for rows in rows_by_id.values()]].set_axis(list(rows_by_id))
    ids = ids.astype({name: str for name in id_columns if ids[name].dtype == TEXT_DTYPE})
    is_named = len(time_columns) == 1 and not time_columns[0].isdecimal()
    time_column = time_columns[0] if is_named else "ds" if time_columns else "step"
    return Panel(
        segments, [name for name in names if name in nonempty_columns], time_column, ids, cleaner.collect_warnings()
    )


def _to_strings(items: Any) -> list[str]:
    return [] if items is None else [str(item) for item in (items if pd.api.types.is_list_like(items) else [items])]


def read_panel(
    source: Source | Path | str,
    columns: str | Sequence[str] | None = None,
    *,
    id_column: str | None = None,
    unique_id: str | None = None,
    freq: str | None = None,
    max_gap: int | None = None,
    default_columns: Sequence[str] = (),
    covariate_options: CovariateOptions | None = None,
) -> Panel:
    """Read a file as regularly spaced series.

    Args:
        source: A path, or a `Source`, which also holds options such as `sep`, `na` and `time`.
        columns: One value column or a list of them. Default: a long table's y, or else every numeric column.
        id_column: The columns that identify a series, joined by commas, or "none". Default: detected.
        unique_id: The only id to read. Default: all ids.
        freq: A pandas frequency at which to average the rows. Default: the frequency is inferred for each id.
        max_gap: The longest run of missing points to interpolate; a longer one splits the series. Default: 24 for
            steps under a day, 10 for steps under a week, and otherwise 3.
        default_columns: The default for `columns`, used if the table has all of them. Default: ().
        covariate_options: Where to find a forecast's covariates. Default: None, which reads none.

    Returns:
        A `Panel`. `series` has a `Segment` for each id, column and range between long gaps, and `notes` has the
        warnings about the input.
    """
    source = source if isinstance(source, Source) else Source(Path(source))
    columns = [columns] if isinstance(columns, str) else list(columns or ())
    names = [name for value in (*columns, source.time, id_column) if value for name in (value, *value.split(","))]
    table = read_table(source, [name for name in names if name.lower() != "none"])
    return _build_panel(table, columns, id_column, unique_id, freq, max_gap, default_columns, covariate_options)


def panel_of(
    frame: pd.DataFrame | pd.Series,
    columns: Any = None,
    *,
    time: Any = None,
    id_column: Any = None,
    na: Any = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    absent: str | None = None,
    freq: str | None = None,
    max_gap: int | None = None,
    default_columns: Sequence[str] = (),
    covariate_options: CovariateOptions | None = None,
) -> Panel:
    """Read a DataFrame or Series as regularly spaced series, by the rules of `read_panel`.

    Args:
        frame: A wide or long table, which is not modified. Its index counts as a column, unless it is unnamed and
            numeric.
        columns: One value column or a list of them. Default: a long table's y, or else every numeric column.
        time: One time column, a list of them, or "none" to keep the row order. Default: detected.
        id_column: One id column, a list of them, or "none". Default: detected.
        na: One missing-value marker or a list of them; "none" disables sentinel detection. Default: None.
        dayfirst: Whether 01/02/2024 is the 1st of February. Default: detected; ambiguous dates are an error.
        decimal: The decimal mark of text columns, "." or ",". Default: detected.
        absent: What a time step with no row means, "zero" or "missing". Default: as in `Source`.
        freq: A pandas frequency at which to average the rows. Default: the frequency is inferred for each id.
        max_gap: The longest run of missing points to interpolate. Default: as in `read_panel`.
        default_columns: The default for `columns`, used if the table has all of them. Default: ().
        covariate_options: Where to find a forecast's covariates. Default: None, which reads none.

    Returns:
        A `Panel`, as from `read_panel`. Row numbers in its `notes` and in errors count from 0.
    """
    time, id_column = (",".join(_to_strings(names)) or None for names in (time, id_column))
    source = DataFrameSource(
        Path(), decimal=decimal, na=tuple(_to_strings(na)), time=time, dayfirst=dayfirst, absent=absent
    )
    return _build_panel(
        build_table(source, frame),
        _to_strings(columns),
        id_column,
        None,
        freq,
        max_gap,
        default_columns,
        covariate_options,
    )
