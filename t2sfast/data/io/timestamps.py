"""Find and parse a table's time columns, and build timestamps for generated points."""

import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from t2sfast.data.frequency import TimeGrid, from_step_clock, infer_time_grid, to_step_clock
from t2sfast.data.io.delimited import normalize_name
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.table import Table
from t2sfast.data.messages import InputError, Message, Option
from t2sfast.data.time_zones import resolve_mixed_offsets

TIME_COLUMNS = ("ds", "datetime", "date_time", "timestamp", "date", "time", "step")
DATETIME_COMPONENTS = ("year", "month", "day", "hour", "minute", "second")
# Names such as "Fiscal year", "week_no" and "Time (s)", but not "days_ago" or "time_to_expiry".
TIME_NAME_PATTERN = (
    r"((fiscal|financial|calendar|elapsed|time)[ _]?)?(t|time|yr|fy|year|quarter|month|week|day|hour|minute|second"
    r"|period|epoch|step)s?([ _]?(no|num|number|id|idx|index)|[ _](s|ms|sec|min|h)| ?[(\[].*)?"
)
YEAR_SUBDIVISION_PREFIXES = {"quarter": "Q", "week": "W", "month": ""}
MONTH_PATTERN = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR_LAST_PATTERN = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)\b(.*)"
PERIOD_PATTERN = rf"\d{{4}}[- /]?[qmw]\d\d?|q\d[- /]?\d{{4}}|{MONTH_PATTERN}-\d\d"
DATE_PATTERN = re.compile(
    rf"\d{{4}}([-/]\d\d?\b|\.\d\d?\.\d)|{YEAR_LAST_PATTERN}"
    rf"|(\w+[-,. ]+){{0,2}}{MONTH_PATTERN}[-,. ]+\d|({PERIOD_PATTERN})$",
    re.IGNORECASE,
)
TIME_OF_DAY_PATTERN = r"(?i)\d\d?(:\d\d|\.\d\d\.\d\d)[\d:.]*( ?[ap]m)?"
UTC_OFFSET_PATTERN = r":\d\d(?:\.\d+)? ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
SINGLE_TIMESTAMP_MESSAGE = Message("cannot infer the frequency from one timestamp; pass ", Option("freq"))


def _compute_differences(table: Table, values: np.ndarray, id_columns: Sequence[str], sort: bool = False) -> np.ndarray:
    """The differences between consecutive `values` of each id, in row order or sorted, ignoring NaN."""
    rows = values.argsort() if sort else np.arange(len(values))
    rows = rows[~np.isnan(values[rows])]
    keys: Any = [table.frame[name].iloc[rows].reset_index(drop=True) for name in id_columns] or np.zeros(len(rows))
    return pd.Series(values[rows]).groupby(keys).diff().dropna().to_numpy()


def _is_constant_step(differences: np.ndarray) -> bool:
    """Whether 80% of `differences` have one nonzero value."""
    median = np.median(differences) if len(differences) > 1 else 0
    return bool(median and np.isclose(differences, median, 1e-3, 0).mean() >= 0.8)


def _find_ordinal_time_columns(
    table: Table, candidates: list[str], id_columns: Sequence[str], has_value_column: bool
) -> list[str]:
    """A name such as `time`, `year` or `week` may also label durations or categories, so the values decide."""
    names = [name for name in candidates if re.fullmatch(TIME_NAME_PATTERN, normalize_name(name))]
    priorities = {"time": 0, "year": 1}
    for name in sorted(dict.fromkeys(names + candidates[:1]), key=lambda name: priorities.get(normalize_name(name), 2)):
        if not table.is_numeric(name):
            continue
        values, is_standard_name = table.read_numbers(name, strict=False), normalize_name(name) in priorities
        if is_standard_name and (np.diff(values) > 0).all():
            return [name]
        differences, numbers = _compute_differences(table, values, id_columns), values[~np.isnan(values)]
        is_year = bool(((numbers >= 1700) & (numbers <= 2200) & (numbers % 1 == 0)).all())
        if len(differences) < 2 - is_year or not (
            has_value_column or any(table.is_numeric(other) for other in candidates if other != name)
        ):
            continue
        is_newest_first = bool((differences <= 0).all() and differences.any())
        if is_newest_first and is_year and name in names and (differences == 0).mean() > 0.2:
            subdivision = table.find_column(YEAR_SUBDIVISION_PREFIXES)
            return [name, subdivision] if subdivision and subdivision in candidates else [name]
        if is_standard_name:
            # Sorted values have a constant step only if few repeat, so a `time` of 0 to 23 in each day is not sorted.
            is_time = (
                (differences < 0).all()
                or _is_constant_step(_compute_differences(table, values, id_columns, sort=True))
                or (is_year and (is_newest_first or _is_constant_step(differences)))
            )
        else:  # oldest-first rows need no time column, and newest-first rows need two of these three signs
            is_time = is_newest_first and (name in names) + is_year + _is_constant_step(differences) >= 2
        if is_time:
            return [name]
    return []


def _find_numeric_time_columns(
    table: Table, candidates: list[str], named_columns: list[str], id_columns: Sequence[str], has_value_column: bool
) -> list[str]:
    def find_numeric(name: str) -> str | None:
        column = table.find_column([name])
        return column if column and column in candidates and table.is_numeric(column) else None

    if columns := [name for name in named_columns if name.lower() != "time" and table.is_numeric(name)]:
        return columns[:1]
    if len(components := list(takewhile(bool, map(find_numeric, DATETIME_COMPONENTS)))) > 1:
        return list(map(str, components))
    return _find_ordinal_time_columns(table, candidates, id_columns, has_value_column)


def _find_time_of_day_column(table: Table, date_column: str, named_columns: list[str]) -> list[str]:
    for name in named_columns:
        if name != date_column and re.fullmatch(TIME_OF_DAY_PATTERN, str(table.frame[name].iloc[0])):
            return [name]
    hour_column, dates = table.find_column(["hour"]), table.frame[date_column]
    if hour_column is None or not table.is_numeric(hour_column) or dates.is_unique:
        return []
    return [] if dates.astype(TEXT_DTYPE).str.contains(r"[1-9]\d?:\d\d").any() else [hour_column]


def find_time_columns(table: Table, id_columns: Sequence[str] = (), value_columns: Collection[str] = ()) -> list[str]:
    """The result is empty, one column, a date and a time of day, or components from the year down."""
    if (requested := table.source.time) is not None:
        is_disabled = requested.lower() == "none" and not table.find_column([requested])
        return [] if is_disabled else table.resolve_columns(requested)
    excluded = {*id_columns, *value_columns}
    candidates = [name for name in table.frame.columns.drop_duplicates(keep=False) if name not in excluded]
    date_columns = [
        name
        for name in candidates
        if (cells := table.frame[name]).dtype.kind == "M"
        or (cells.dtype == TEXT_DTYPE and any(map(DATE_PATTERN.match, cells.head(3))))
    ]
    named_columns = [column for name in TIME_COLUMNS if (column := table.find_column([name])) and column in candidates]
    if not date_columns:
        columns = (
            _find_numeric_time_columns(table, candidates, named_columns, id_columns, bool(value_columns))
            if candidates[1:] or excluded
            else []
        )
        if not columns and (unparsed := [name for name in named_columns if not table.is_numeric(name)]):
            table.warnings.append(
                Message(
                    table.source.locate(column=unparsed[0]),
                    " contains no dates, so the rows are treated as evenly spaced",
                )
            )
        return columns
    date_column, *alternatives = [name for name in named_columns if name in date_columns] or date_columns[:1]
    if alternatives and date_column.lower() != "ds":  # prefer a full timestamp to a date
        date_column = max(date_column, *alternatives, key=lambda name: table.frame[name].nunique())
    if len(date_columns) > 1 and date_column not in named_columns:
        table.warnings.append(
            Message(
                table.source.locate(column=date_column),
                " is used as the time column; choose another with ",
                Option("time"),
            )
        )
    return [date_column, *_find_time_of_day_column(table, date_column, named_columns)]


def _convert_periods_to_dates(cells: pd.Series) -> pd.Series:
    if not re.fullmatch(PERIOD_PATTERN, str(cells.iloc[0]), re.IGNORECASE):
        return cells
    cells = cells.str.upper().str.replace(r"^(Q\d)[- /]?(\d{4})$", r"\2\1", regex=True)
    for quarter in range(4):
        cells = cells.str.replace(rf"[- /]?Q{quarter + 1}$", f"-{3 * quarter + 1:02}-01", regex=True)
    weeks = pd.to_datetime(cells.str.replace("-", "") + "1", format="%GW%V%u", errors="coerce")
    months = pd.to_datetime(cells, format="%b-%y", errors="coerce")
    dates = weeks.fillna(months).dt.strftime("%Y-%m-%d").astype("string")
    return dates.fillna(cells.str.replace(r"^(\d{4})-?M(\d\d?)$", r"\1-\2-01", regex=True))


def _convert_to_iso_order(table: Table, column: str, cells: pd.Series) -> pd.Series:
    """Rewrite 31/01/2024 and 1/31/24 as year-month-day, with one day and month order for the whole column."""
    if not (is_year_last := cells.str.match(YEAR_LAST_PATTERN)).any():
        return cells
    dates = cells[is_year_last]
    first, second = (dates.str.replace(YEAR_LAST_PATTERN, group, regex=True).astype(int) for group in (r"\1", r"\2"))
    if (dayfirst := table.source.dayfirst) is None:
        if max(first.max(), second.max()) <= 12:
            table.reject_cells(
                column,
                cells.index.isin(first.index[first != second]),
                "could have the day or the month first; pass ",
                Option("dayfirst", True),
                " or ",
                Option("dayfirst", False),
            )
        dayfirst = (first > 12).sum() > (second > 12).sum()
    dates = dates.str.replace(YEAR_LAST_PATTERN, r"\3-\2-\1\4" if dayfirst else r"\3-\1-\2\4", regex=True)
    dates = dates.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True).str.replace(r"^(\d\d)-", r"20\1-", regex=True)
    return cells.mask(is_year_last, dates)


def _parse_numeric_times(table: Table, column: str) -> pd.Index:
    values = table.read_numbers(column)
    # Under another name, a serial date is recognized by fractions such as 0.041667, which are whole minutes of a day.
    has_times_of_day = np.allclose(values * 1440, np.rint(values * 1440), 0, 0.01) and (values.round(3) != values).any()
    if ("date" in normalize_name(column) or has_times_of_day) and values.min() > 10_000 and values.max() < 80_000:
        table.warnings.append(
            Message(table.source.locate(column=column), " is read as spreadsheet serial dates (days since 1900)")
        )
        return pd.Timestamp("1899-12-30") + pd.to_timedelta(np.rint(values * 86_400).astype(np.int64), "s")
    for minimum, maximum, date_format in ((1e7, 3e7, "%Y%m%d"), (180_000, 220_000, "%Y%m")):
        if values.min() >= minimum and values.max() < maximum:
            dates = pd.to_datetime(values.astype(np.int64).astype(str), format=date_format, errors="coerce")
            return pd.Index(values) if dates.hasnans else dates
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if 3e8 * scale < values.min() and values.max() < 5e9 * scale:
            return pd.to_datetime(values, unit=unit, utc=True)  # type: ignore[call-overload]
    return pd.Index(values)


def _parse_year_subdivisions(table: Table, year_column: str, column: str) -> pd.Index:
    """`column` has quarters, ISO weeks or months, as in 3, Q3, W03 or March."""
    years, cells = (table.frame[name].astype("string").str.removesuffix(".0") for name in (year_column, column))
    if prefix := YEAR_SUBDIVISION_PREFIXES[normalize_name(column)]:
        cells = _convert_periods_to_dates(years + prefix + cells.str.upper().str.removeprefix(prefix))
    else:
        cells = years + "-" + cells + "-01"
    return pd.Index(pd.to_datetime(cells, format="mixed", errors="coerce"))


def _parse_text_times(table: Table, columns: list[str]) -> pd.Index:
    cells = _convert_periods_to_dates(table.frame[columns[0]].astype("string"))
    cells = _convert_to_iso_order(
        table, columns[0], cells.mask(cells.isin(["now", "today"]), "")
    )  # pandas parses these
    if len(columns) > 1:
        time_of_day = table.frame[columns[1]].astype("string").str.replace(r"^(\d+)\.(\d+)\.", r"\1:\2:", regex=True)
        cells = cells.str.removesuffix(" 00:00:00") + " " + time_of_day
    if (has_offset := cells.str.contains(UTC_OFFSET_PATTERN.replace("(Z", "(?:Z"))).any():
        table.reject_cells(columns[0], ~has_offset & (cells != ""), "has no time zone, and other rows have one")
    use_utc = bool(has_offset.any()) and cells.str.replace(f"^.*{UTC_OFFSET_PATTERN}", r"\1", regex=True).nunique() > 1
    # format="mixed" would read 2024-13-01 as the 13th of January, so it is used only for dates that contain words.
    date_format = "mixed" if cells.str.contains("[A-Za-z]{2}").any() else "ISO8601"
    with warnings.catch_warnings(action="ignore"):
        times = pd.DatetimeIndex(pd.to_datetime(cells, format=date_format, errors="coerce", utc=use_utc))
        if not use_utc or times.hasnans:
            return times
        cells = cells.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$", r"\1", regex=True)
        return resolve_mixed_offsets(times, pd.DatetimeIndex(pd.to_datetime(cells, format=date_format)))


def read_times(table: Table, columns: list[str]) -> pd.Index:
    """Timestamps or numbers. For text with mixed UTC offsets, see `resolve_mixed_offsets`."""
    first_column, last_column = columns[0], columns[-1]
    names = tuple(map(normalize_name, columns))
    if len(columns) > 1 and names == DATETIME_COMPONENTS[: len(columns)] and table.is_numeric(last_column):
        components = {"day": 1} | dict(zip(DATETIME_COMPONENTS, map(table.read_numbers, columns), strict=False))
        times: pd.Index = pd.Index(pd.to_datetime(pd.DataFrame(components), errors="coerce"))
    elif len(columns) == 2 and names[1] in YEAR_SUBDIVISION_PREFIXES:
        times = _parse_year_subdivisions(table, first_column, last_column)
    elif len(columns) > 1 and table.is_numeric(last_column):
        dates, hours = read_times(table, columns[:1]), table.read_numbers(last_column)
        table.reject_cells(
            first_column,
            not isinstance(dates, pd.DatetimeIndex),
            "is not a date; ",
            Option("time"),
            " takes one column, or a date and a time of day",
        )
        table.reject_cells(
            last_column, ~((hours >= 0) & (hours <= 24)), "is not an hour of the day; see ", Option("time")
        )
        times = dates + pd.to_timedelta(hours, "h")
    elif len(columns) == 1 and table.frame[first_column].dtype.kind == "M":
        times = pd.DatetimeIndex(table.frame[first_column])
    elif table.is_numeric(first_column):
        times = _parse_numeric_times(table, first_column)
    else:
        times = _parse_text_times(table, columns)
    table.reject_cells(
        first_column,
        times.isna(),
        "is not a time; correct the row, select the time column with ",
        Option("time"),
        ", or keep the row order with ",
        Option("time", "none"),
    )
    return times


def parse_frequency(freq: str) -> pd.offsets.BaseOffset:
    with suppress(ValueError):
        if (offset := to_offset(freq)).n >= 1:
            return offset
    raise InputError(
        Option("freq", freq), " is not a positive frequency; use one such as s, 15min, h, D, B, W, MS or YS"
    )


def parse_start(start: str) -> pd.Timestamp:
    """`start` is ISO 8601 text. A local time may have a zone name after it, as in "2024-01-31[Europe/Paris]"."""
    text, _, zone = start.removesuffix("]").partition("[")
    with suppress(ValueError, KeyError, TypeError, OSError):  # the last three are from an invalid `zone`
        if re.match(r"\d{4}", text):
            time = pd.to_datetime(text, format="ISO8601")
            return time.tz_localize(ZoneInfo(zone), ambiguous=True, nonexistent="shift_forward") if zone else time
    raise InputError(Option("start", start), " is not a date; write it as 2024-01-31 or '2024-01-31 09:00'")


def infer_frequency(times: pd.DatetimeIndex) -> str | None:
    """Return the pandas frequency of `times`, or None if they have none or are fewer than 3."""
    with pd.option_context("future.infer_freq_returns_offset", False):  # pandas warns unless this is set
        return pd.infer_freq(times) if len(times) >= 3 else None


def build_timestamps(start: pd.Timestamp, step: pd.offsets.BaseOffset, count: int) -> pd.DatetimeIndex:
    with suppress(ValueError, OverflowError, NotImplementedError):
        if (times := pd.date_range(start, periods=count, freq=step))[-1].year <= 9999:
            return times
    raise InputError(
        f"{count:,} steps from {start} exceed the last date that can be represented; use a shorter ", Option("freq")
    )


def extend_index(
    times: pd.DatetimeIndex, count: int, step: pd.offsets.BaseOffset | None = None, grid: TimeGrid | None = None
) -> pd.DatetimeIndex:
    """Append `count` timestamps to `times`, at `step`, or else on `grid`, which by default is inferred."""
    if step is not None:
        future_times = build_timestamps(to_step_clock(times, step)[-1] + step, step, count)
        return pd.DatetimeIndex(times.append(from_step_clock(future_times, times.tz)))
    if grid is None and len(times) < 2:
        raise InputError(SINGLE_TIMESTAMP_MESSAGE)
    grid = grid or infer_time_grid(times)
    return pd.DatetimeIndex(times.append(grid.get_times_after(grid.indices[-1], count)))
