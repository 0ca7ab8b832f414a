"""Read covariates, which are known in advance: a table's columns, its trailing rows, a second table, and holidays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.frequency import infer_time_grid, to_sort_keys
from t2sfast.data.io import schema
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.table import MISSING_VALUE_STRINGS, Table
from t2sfast.data.io.timestamps import parse_frequency, read_times
from t2sfast.data.messages import InputError, Message, Option, format_names

MAX_CATEGORIES = 12  # the most frequent values of a text column, each of which becomes a flag
FALSE_STRINGS = ("false", "no", "none")


@dataclass(frozen=True)
class CovariateOptions:
    columns: Sequence[str] = ()  # by default, those of `future` or of the trailing rows
    future: Table | None = None
    holidays: str | None = None  # a country code, optionally with a subdivision, as in DE or US-CA
    horizon: int | None = None


@dataclass
class TableLayout:
    """A table with its key columns resolved."""

    table: Table
    id_columns: list[str]
    time_columns: list[str]
    rows_by_id: dict[str | None, np.ndarray]
    times: pd.Index | None


@dataclass(eq=False)
class SeriesCovariates:
    """The covariates of one id."""

    names: list[str]  # the table column of each column of `values`
    keys: np.ndarray  # (rows,): `to_sort_keys` of the times
    values: np.ndarray  # (rows, covariates), with NaN for empty cells
    future_count: int  # of the distinct times after the last target value
    required_source: Message | None  # the location to name if a future value is absent, or None if that is allowed
    holidays: Any = field(default=None, repr=False)

    def get_values(self, times: pd.Index, horizon: int) -> np.ndarray:
        """Return (covariates, len(times)): the mean of the rows nearest to each of `times`, horizon included."""
        keys = to_sort_keys(times).astype(np.float64)
        edges = np.r_[1.5 * keys[0] - 0.5 * keys[1], (keys[1:] + keys[:-1]) / 2, 1.5 * keys[-1] - 0.5 * keys[-2]]
        means = pd.DataFrame(self.values).groupby(edges.searchsorted(self.keys) - 1).mean()
        values = means.reindex(range(len(times))).to_numpy(np.float64).T
        if self.required_source and (missing := np.argwhere(np.isnan(values[:, len(times) - horizon :]).T)).size:
            step, column = map(int, missing[0])
            raise InputError(self.required_source, f" has no value of {self.names[column]} for {times[step - horizon]}")
        return values if self.holidays is None else np.vstack([values, self._count_holidays(pd.DatetimeIndex(times))])

    def _count_holidays(self, times: pd.DatetimeIndex) -> np.ndarray:
        """The number of holidays on each time's date, or for longer steps from that date up to the next step."""
        days = times.tz_localize(None).to_numpy().astype("M8[D]")
        last_step = days[-1] - days[-2]
        stops = (
            np.r_[days[1:], days[-1] + last_step]
            if last_step > np.timedelta64(6, "D")
            else days + np.timedelta64(1, "D")
        )
        dates = np.array(self.holidays[days[0].item() : stops[-1].item()], "M8[D]")
        return dates.searchsorted(stops) - dates.searchsorted(days)


def _load_holidays(code: str, times: pd.Index | None) -> Any:
    import holidays

    if not isinstance(times, pd.DatetimeIndex):
        raise InputError(Option("holidays"), " needs a time column with dates")
    country, _, subdivision = str(code).upper().partition("-")
    try:
        return holidays.country_holidays(country, subdivision or None)
    except NotImplementedError:
        raise InputError(Option("holidays", code), " is not a known ISO 3166 code, such as DE, US or US-CA") from None


def _find_filled_cells(table: Table, column: str) -> np.ndarray:
    cells = table.frame[column]
    return (cells.notna() & (cells != "" if cells.dtype == TEXT_DTYPE else True)).to_numpy(bool)


def _find_trailing_rows(layout: TableLayout, is_observed: np.ndarray) -> np.ndarray:
    """A mask of the rows that follow their id's last row in `is_observed`."""
    keys = np.arange(len(is_observed)) if layout.times is None else to_sort_keys(layout.times)
    is_trailing = np.zeros(len(keys), bool)
    for rows in layout.rows_by_id.values() if not is_observed.all() else ():
        if is_observed[rows].any():
            is_trailing[rows] = keys[rows] > keys[rows][is_observed[rows]].max()
    return is_trailing


def _find_target_rows(layout: TableLayout, targets: Sequence[str]) -> np.ndarray:
    return np.any([~np.isnan(layout.table.read_numbers(name, strict=False)) for name in targets], 0)


def _select_columns(layout: TableLayout, options: CovariateOptions, targets: list[str], is_explicit: bool) -> list[str]:
    table, keys = layout.table, {*layout.id_columns, *layout.time_columns}
    if options.columns:
        return [column for name in options.columns for column in table.resolve_columns(name)]
    if (future := options.future) is not None:
        filled = [name for name in future.frame.columns if _find_filled_cells(future, name).any()]
        if unknown := [name for name in filled if not table.find_column([name])]:
            raise InputError(
                table.source.locate(), f" has no past values of the covariate {unknown[0]!r} in ", Option("future")
            )
        return [name for name in map(table.resolve_column, filled) if name not in keys]
    if not is_explicit and len(targets) > 1:
        # The columns of a wide table may just end at different times, unless they differ by exactly the horizon.
        counts = {name: _find_trailing_rows(layout, _find_target_rows(layout, [name])).sum() for name in targets}
        expected_count = (options.horizon or 0) * len(layout.rows_by_id) or max(1, *counts.values())
        targets = [name for name in targets if counts[name]] if set(counts.values()) == {0, expected_count} else targets
    others = [name for name in table.frame.columns if name not in keys and name not in targets]
    if not others or not (is_trailing := _find_trailing_rows(layout, _find_target_rows(layout, targets))).any():
        return []
    usable = [
        name
        for name in others
        if table.frame[name].ndim == 1 and table.frame[name].dtype.kind != "M" and table.frame[name].dtype != object
    ]
    return [name for name in usable if _find_filled_cells(table, name)[is_trailing].any()]


def _encode_column(tables: list[Table], name: str) -> np.ndarray:
    """Return (rows of all `tables`, flags or 1)."""
    if tables[0].is_numeric(name):
        return np.concatenate([table.read_numbers(table.resolve_column(name)) for table in tables])[:, None]
    labels = pd.concat(
        [table.frame[table.resolve_column(name)].astype(TEXT_DTYPE).fillna("").str.lower() for table in tables]
    )
    labels = labels.mask(labels.isin([*MISSING_VALUE_STRINGS, *FALSE_STRINGS]), "")
    baseline, *categories = labels.value_counts().index[: MAX_CATEGORIES + 1]
    flags = [labels != baseline, *(labels == category for category in (categories if len(categories) > 1 else ()))]
    return np.array(flags, np.float64).T


def _read_future_layout(layout: TableLayout, future: Table) -> TableLayout:
    """A `future` without the id columns applies to every id."""
    if missing := [name for name in layout.time_columns if not future.find_column([name])]:
        raise InputError(future.source.locate(), f" needs the time column {missing[0]!r}")
    id_columns = [column for name in layout.id_columns if (column := future.find_column([name]))]
    if id_columns and len(id_columns) < len(layout.id_columns):
        raise InputError(
            future.source.locate(), f" needs all or none of the id columns {format_names(layout.id_columns)}"
        )
    time_columns = list(map(future.resolve_column, layout.time_columns))
    times = read_times(future, time_columns) if time_columns else None
    if isinstance(times, pd.DatetimeIndex) and isinstance(past := layout.times, pd.DatetimeIndex):
        if times.tz and past.tz:
            times = times.tz_convert(past.tz)
        elif times.tz or past.tz:
            raise InputError(
                future.source.locate(), ": its times and the history's must both have a time zone, or neither"
            )
        times = times.as_unit(past.unit)
    elif isinstance(times, pd.DatetimeIndex) != isinstance(layout.times, pd.DatetimeIndex):
        raise InputError(future.source.locate(), ": its times and the history's must both be dates, or both be numbers")
    return TableLayout(future, id_columns, time_columns, schema.group_rows_by_id(future, id_columns), times)


def extract_covariates(
    layout: TableLayout, options: CovariateOptions, targets: list[str], is_explicit: bool, freq: str | None
) -> tuple[TableLayout, list[str], dict[str | None, SeriesCovariates]]:
    """Return `layout` without its trailing rows, the covariate columns, and each id's covariates.

    `targets` are the value columns. Unless they are explicit, some may be covariates instead.
    """
    table, names = layout.table, list(dict.fromkeys(_select_columns(layout, options, targets, is_explicit)))
    if (conflicts := [name for name in names if name in targets]) and (is_explicit or len(conflicts) == len(targets)):
        raise InputError(
            f"column {conflicts[0]!r} is both forecast and given as a covariate; remove it from ",
            Option("covariates" if options.columns else "future"),
        )
    if not names and options.holidays is None:
        return layout, [], {}
    holidays = None if options.holidays is None else _load_holidays(options.holidays, layout.times)
    future = None if options.future is None else _read_future_layout(layout, options.future)
    tables = [table, future.table] if future else [table]
    encoded = [_encode_column(tables, name) for name in names]
    values = np.hstack([np.empty((sum(len(item.frame) for item in tables), 0)), *encoded])
    flag_names = [name for name, flags in zip(names, encoded, strict=True) for _ in flags.T]
    is_trailing = _find_trailing_rows(
        layout, _find_target_rows(layout, [name for name in targets if name not in names])
    )
    is_required = bool(future or options.columns)
    source = Message(tables[-1].source.locate()) if is_required else None

    covariates = {}
    for series_id, rows in layout.rows_by_id.items():
        past_count, times = (
            int((~is_trailing[rows]).sum()),
            pd.Index(np.arange(len(rows)) + 1) if layout.times is None else layout.times[rows],
        )
        is_future = is_trailing[rows]
        if future:
            future_rows = future.rows_by_id.get(series_id if future.id_columns else None, rows[:0])
            future_times = (
                pd.Index(past_count + 1 + np.arange(len(future_rows)))
                if future.times is None
                else future.times[future_rows]
            )
            is_future = np.r_[is_future, future_times > times[~is_future].max()]
            rows, times = np.r_[rows, len(table.frame) + future_rows], times.append(future_times)
        if freq is not None and isinstance(times, pd.DatetimeIndex):
            unique_times = times.unique().sort_values()
            grid = infer_time_grid(unique_times, parse_frequency(freq))
            times = grid.get_times(grid.indices[unique_times.get_indexer(times)])
        future_count = times[is_future].nunique()
        covariates[series_id] = SeriesCovariates(
            flag_names, to_sort_keys(times), values[rows], future_count, source, holidays
        )
    if is_trailing.any():
        table.frame = table.frame.iloc[~is_trailing]
        rows_by_id = schema.group_rows_by_id(table, layout.id_columns)
        layout = replace(
            layout, rows_by_id=rows_by_id, times=None if layout.times is None else layout.times[~is_trailing]
        )
    if names and not is_required:
        table.warnings.append(
            Message(
                table.source.locate(),
                f": the last rows have no target, so they give future covariates: {format_names(names, 8)}",
            )
        )
    return layout, names, covariates
