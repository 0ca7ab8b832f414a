"""Determine which columns of a table identify its series, and which contain their values or captions."""

import calendar
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from t2sfast.data.io.delimited import normalize_name
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.summary_rows import drop_summary_rows
from t2sfast.data.io.table import Table
from t2sfast.data.io.timestamps import DATE_PATTERN, TIME_NAME_PATTERN, find_time_columns
from t2sfast.data.messages import InputError, Message, Option, format_names

MONTH_NAME_PATTERN = "(?i)" + "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
CAPTION_COLUMNS = ("caption", "captions", "prompt", "text", "description")
ALL_COLUMNS = ("*",)  # as `default_columns`: every numeric column, even if one is named y
ID_COLUMNS = ("unique_id", "id")
FALLBACK_ID_COLUMNS = ("item_id", "series_id", "series", "id")  # may be row numbers, so their values must repeat


def _is_mostly_dates(cells: Iterable[object]) -> bool:
    is_date = [bool(DATE_PATTERN.match(str(cell)) or re.fullmatch(MONTH_NAME_PATTERN, str(cell))) for cell in cells]
    return sum(is_date) >= max(4, 0.7 * len(is_date))


def check_not_transposed(table: Table) -> None:
    frame = table.frame
    if _is_mostly_dates(frame.columns) or (_is_mostly_dates(frame.iloc[0]) and not _is_mostly_dates(frame.iloc[-1])):
        raise InputError(table.source.locate(), " has a column for each date; transpose it to one row for each date")


def _find_id_columns(table: Table, requested: str | None, excluded: Sequence[str]) -> list[str]:
    if requested is not None:
        return [] if requested.lower() == "none" else table.resolve_columns(requested)
    if column := table.find_column(["unique_id"]):
        return [column]
    column = table.find_column(FALLBACK_ID_COLUMNS)
    return (
        [column] if column and column not in excluded and 2 * table.frame[column].nunique() <= len(table.frame) else []
    )


def _merge_id_spellings(table: Table, column: str, other_key_columns: list[str]) -> None:
    """Give one spelling to ids such as North and NORTH, or two Unicode forms, unless they share a time."""
    if (ids := table.frame[column]).dtype != TEXT_DTYPE:
        return
    names = ids.value_counts().index.to_series()  # the most frequent spelling is first
    # Irregular case, as in aB3x, is part of a generated key.
    names = names[names.str.islower() | names.str.isupper() | names.str.istitle() | (names == names.str.capitalize())]
    names = names[names.map(normalize_name).duplicated(keep=False)]
    if names.empty:
        return
    keys = table.frame.loc[ids.isin(names), [column, *other_key_columns]].drop_duplicates()
    keys[column] = keys[column].map(normalize_name)
    names = names[~names.map(normalize_name).isin(keys[column][keys.duplicated()])]
    spellings = ids.map(names.groupby(names.map(normalize_name)).transform("first")).astype(TEXT_DTYPE).fillna(ids)
    if (is_changed := (spellings != ids).to_numpy(bool)).any():
        row = int(is_changed.argmax())
        problem = f": {ids.iloc[row]!r} is another spelling of {spellings.iloc[row]!r} ({is_changed.sum():,} in total)"
        table.warnings.append(Message(table.locate(row, column), problem, "; they are read as one id"))
        table.frame = table.frame.assign(**{column: spellings})


def _reverse_newest_first_labels(table: Table, id_columns: list[str]) -> None:
    """Reverse the rows if a column of time labels that are not dates, such as FY2024 or 10:30, decreases in each id."""
    for name, cells in table.frame.items():
        if cells.dtype != TEXT_DTYPE or not re.fullmatch(TIME_NAME_PATTERN, normalize_name(str(name))):
            continue
        if not cells.str.fullmatch(r"[A-Za-z]\D*\d+|\d+(:\d\d)+").all():
            continue
        numbers = cells.str.replace(r"\D", "", regex=True).astype(float)
        differences = (
            numbers.groupby([table.frame[column] for column in id_columns] or np.zeros(len(cells))).diff().dropna()
        )
        if len(differences) > 1 and (differences < 0).all():
            table.warnings.append(Message(table.locate(0, str(name)), ": the times decrease; the rows are reversed"))
            table.frame = table.frame.iloc[::-1]
            return


def normalize_keys(table: Table, id_column: str | None, value_columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the id columns and the time columns.

    In `table`, this drops summary rows, merges the spellings of ids, and puts time labels in increasing order.
    """
    id_columns, row_count = _find_id_columns(table, id_column, value_columns), len(table.frame)
    time_columns = find_time_columns(table, id_columns, value_columns)
    drop_summary_rows(table, id_columns, time_columns)
    if len(table.frame) < row_count:
        time_columns = find_time_columns(table, id_columns, value_columns)
    if not time_columns and table.source.time is None:
        _reverse_newest_first_labels(table, id_columns)
    for column in id_columns if time_columns else ():
        _merge_id_spellings(table, column, [name for name in (*id_columns, *time_columns) if name != column])
    return id_columns, time_columns


def group_rows_by_id(table: Table, id_columns: list[str]) -> dict[str | None, np.ndarray]:
    """The row positions of each id, in order of first appearance. Several columns form one id, such as north/42."""
    if not id_columns:
        return {None: np.arange(len(table.frame))}
    keys = [table.frame[column].astype(TEXT_DTYPE).fillna("") for column in id_columns]
    for column, cells in zip(id_columns, keys, strict=True):
        table.reject_cells(column, cells == "", "is an empty id")
    codes = pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys))), sort=False).ngroup().to_numpy()
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    ids = list(map("/".join, zip(*(cells.iloc[order[counts.cumsum() - counts]] for cells in keys), strict=True)))
    if len(set(ids)) < len(ids):
        raise InputError(
            table.source.locate(), f": two ids in {format_names(id_columns)} are equal when joined by /; rename one"
        )
    return dict(zip(ids, np.split(order, counts.cumsum()[:-1]), strict=True))


def select_series(table: Table, id_columns: list[str], unique_id: str | None) -> None:
    """Reduce `table.frame` to the rows of `unique_id`, which may be None if the table has only one id."""
    if unique_id is not None and not id_columns:
        raise InputError(Option("unique_id"), " needs a unique_id column, and ", table.source.locate(), " has none")
    rows_by_id = group_rows_by_id(table, id_columns)
    if unique_id not in rows_by_id and (unique_id is not None or len(rows_by_id) > 1):
        raise InputError(
            table.source.locate(),
            f" contains the series {format_names(list(map(str, rows_by_id)), 8)}; choose one with ",
            Option("unique_id"),
        )
    table.frame = table.frame.iloc[rows_by_id[next(iter(rows_by_id)) if unique_id is None else unique_id]]


def _is_row_index(table: Table, name: str) -> bool:
    if name not in ("1", "Unnamed: 0") or name != table.frame.columns[0] or "2" in table.frame.columns:
        return False
    return bool((np.diff(table.read_numbers(name)) == 1).all())


def find_value_columns(
    table: Table,
    requested: Sequence[str],
    excluded: Sequence[str],
    is_long_format: bool,
    default_columns: Sequence[str] = (),
) -> list[str]:
    """The first that applies: `requested`, `default_columns`, a long table's y, or all other numeric columns."""
    if requested:
        return list(dict.fromkeys(requested))
    if not (candidates := [table.resolve_column(name) for name in table.frame.columns if name not in excluded]):
        raise InputError(table.source.locate(), " has times but no column of values")
    numeric_columns = [name for name in candidates if table.is_numeric(name)]
    numeric_columns = [name for name in numeric_columns if not _is_row_index(table, name)] or numeric_columns
    if tuple(default_columns) == ALL_COLUMNS and numeric_columns:
        return numeric_columns
    if default_columns and all(matches := [table.find_column([name]) for name in default_columns]):
        return list(map(str, matches))
    if (is_long_format or table.find_column(["ds"])) and (target_column := table.find_column(["y", "target"])):
        return [target_column]
    if default_columns and len(numeric_columns) > 1:
        table.warnings.append(
            Message(
                table.source.locate(),
                f" lacks the model's columns {format_names(default_columns, 8)}, so all numeric columns are used",
            )
        )
    if not numeric_columns and len(candidates) > 1:
        raise InputError(
            table.source.locate(),
            f" has no numeric column among {format_names(candidates)}; choose one with ",
            Option("columns"),
        )
    return numeric_columns or candidates


def check_not_stacked(
    table: Table, times: pd.Index, id_columns: list[str], values: dict[str, np.ndarray], has_freq_option: bool = True
) -> None:
    """Reject rows with equal times that belong to different series, such as several shops, instead of averaging.

    Without `has_freq_option`, nothing else averages them, so they are rejected only if a text column separates them.
    """
    keys = pd.DataFrame(dict(enumerate([times, *(table.frame[name].array for name in id_columns)])))
    if not (is_duplicate := keys.duplicated().to_numpy()).any():
        return

    def find_duplicates(extra_key: object) -> np.ndarray:
        return keys.assign(extra_key=extra_key).duplicated().to_numpy()  # type: ignore[arg-type]

    is_conflict = max((is_duplicate & ~find_duplicates(column) for column in values.values()), key=np.sum)
    if 50 * is_conflict.sum() <= len(keys):
        return
    frame = table.frame.loc[:, ~table.frame.columns.duplicated(keep=False) & (table.frame.dtypes != np.dtype(object))]
    cardinality = frame.nunique()
    candidates = sorted(
        (name for name in frame.columns if 2 * cardinality[name] <= len(frame) and values.keys() != {name}),
        key=lambda name: (table.is_numeric(name), cardinality[name]),
    )
    id_column = next((name for name in candidates if not find_duplicates(frame[name].array).any()), "")
    if (has_freq_option and 3 * is_conflict.sum() > len(keys)) or (id_column and not table.is_numeric(id_column)):
        raise InputError(
            table.locate(int(is_conflict.argmax())),
            f" repeats a time with another value ({is_conflict.sum():,} in total); identify the series with ",
            Option("id_column", ",".join([*id_columns, id_column]) if id_column else None),
            Message(", or average the rows at a fixed frequency with ", Option("freq")) if has_freq_option else "",
        )
