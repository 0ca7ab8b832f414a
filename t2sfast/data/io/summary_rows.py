"""Drop the rows of a table that are not observations: totals, subtotals, units and footnotes."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile

import numpy as np
import pandas as pd

from t2sfast.data.io.delimited import normalize_name
from t2sfast.data.io.dtypes import TEXT_DTYPE
from t2sfast.data.io.table import MISSING_VALUE_STRINGS, NUMBER_OR_DATE_PATTERN, Table
from t2sfast.data.io.timestamps import DATE_PATTERN
from t2sfast.data.messages import Message

_TOTAL = r"(?:(?:grand|sub)[- ]?)?(?:total[es]?|totaal|sum|suma|summa|somme|(?:zwischen|gesamt)?summe|(?:ins)?gesamt)"
_STATISTIC = r"average|avg|mean|median|min|minimum|max|maximum|std|stdev|count|all|overall|annual|ytd|mittelwert"
# "Q1 Total" and "Total 2024" match, but "Total eclipse" does not.
SUMMARY_LABEL_PATTERN = rf"(?i)\W*(?:(?:.* )?(?:{_TOTAL}|average)|{_TOTAL}\W+(?:.*\d.*|for .*|.*\))|{_STATISTIC})\W*"
SUMMARY_WORD_PATTERN = rf"(?i)\b(?:{_TOTAL}|{_STATISTIC})\b"
# A unit has no digit, except as an exponent, and a dash stands for no unit.
UNIT_PATTERN = r"\W*-\W*|(?![-+]?inf)(?=.*(?:[^\W\d]|[%$€£°]))(?:\D|(?<=[a-z^])\d)+"
MAX_EDGE_ROW_COUNT = 20  # at each end of the table
MAX_CHECKED_COLUMN_COUNT = 8


def _find_labeled_rows(frame: pd.DataFrame, id_columns: Sequence[str], time_columns: Sequence[str]) -> np.ndarray:
    """A row with a valid time is never a summary: a long table may have a series whose id is Total."""
    is_labeled, has_no_time = np.zeros(len(frame), bool), np.zeros(len(frame), bool)
    for name in time_columns:
        has_no_time |= frame[name].isna().to_numpy()
        if frame[name].dtype == TEXT_DTYPE:
            is_labeled |= frame[name].str.contains(SUMMARY_WORD_PATTERN).to_numpy(bool)
            has_no_time |= frame[name].isin(["", "-"]).to_numpy()
    if time_columns and not has_no_time.any():
        return is_labeled
    for column_name, cells in [
        *frame.iloc[:, : MAX_CHECKED_COLUMN_COUNT if time_columns else 2].items(),
        *frame[id_columns].items(),
    ]:
        if (
            cells.dtype != TEXT_DTYPE
            or not (is_match := cells.str.fullmatch(SUMMARY_LABEL_PATTERN).to_numpy(bool)).any()
        ):
            continue
        if time_columns:
            is_labeled |= is_match & has_no_time
        elif 2 * is_match.sum() < len(frame):  # a label that repeats in an id or in adjacent rows names a series
            is_adjacent = (
                (cells == cells.shift(1, fill_value="")) | (cells == cells.shift(-1, fill_value=""))
            ).to_numpy(bool)
            is_labeled |= is_match & ~(
                cells.duplicated(keep=False).to_numpy() if column_name in id_columns else is_adjacent
            )
    return is_labeled


def _is_number_or_time(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER_OR_DATE_PATTERN, cell) or DATE_PATTERN.match(cell))


def _is_annotation(table: Table, row: int, time_columns: Sequence[str], numeric_columns: list[str]) -> bool:
    """Whether `row` has no number and no time. Without `time_columns`, it must have a unit in a numeric column."""
    if any(
        _is_number_or_time(normalize_name(str(table.frame[name].iloc[row])))
        for name in (*time_columns, *numeric_columns)
    ):
        return False
    missing_strings = {*MISSING_VALUE_STRINGS, "nat", *map(normalize_name, table.source.na)}
    cells = table.frame.iloc[row].map(lambda cell: normalize_name(str(cell)))
    cells = cells[~cells.isin(missing_strings)]
    if cells.empty or any(map(_is_number_or_time, cells)):
        return False
    units = cells[cells.index.isin(numeric_columns)]
    if not all(re.fullmatch(UNIT_PATTERN, cell) for cell in units):
        return False
    if time_columns:
        return True
    labels = cells[cells.index == table.frame.columns[0]].drop(numeric_columns, errors="ignore")
    label_pattern = r"\D*" if row < 2 else "units?:?"  # a label such as w1 belongs to an observation
    is_edge = row < 2 or table.frame.shape[1] > 1
    return is_edge and not units.empty and all(re.fullmatch(label_pattern, label) for label in labels)


def _is_sum_row(
    table: Table, row: int, other_rows: np.ndarray, time_columns: Sequence[str], numeric_columns: list[str]
) -> bool:
    """Whether each number in `row` is the sum of `other_rows`. This finds totals with any label, or with none."""
    label_columns = [name for name in time_columns[:1] or table.frame.columns[:1] if name not in numeric_columns]
    if any(re.search(r"\d", str(table.frame[[name]].iloc[row, 0])) for name in label_columns):
        return False
    has_sum = False
    for name in numeric_columns:
        values = table.read_numbers(name, strict=False)
        if np.isnan(total := values[row]):
            continue
        # A labeled total may be a sum of unrounded values.
        other_values = values[other_rows]
        other_total = np.nansum(other_values)
        if not np.isclose(total, other_total, 1e-3 if label_columns else 1e-9, 0):
            return False
        magnitudes = np.abs(other_values)
        has_sum |= abs(total) > 3 * np.fmax.reduce(magnitudes)  # not a coincidence of small counts
    return has_sum


def drop_summary_rows(table: Table, id_columns: list[str], time_columns: list[str]) -> None:
    """Remove such rows from `table.frame`, and add a warning for each kind."""
    frame = table.frame
    is_summary, is_annotation = _find_labeled_rows(frame, id_columns, time_columns), np.zeros(len(frame), bool)
    columns = (name for name in frame.columns.drop_duplicates(keep=False) if name not in (*id_columns, *time_columns))
    numeric_columns = list(islice(filter(table.is_numeric, columns), MAX_CHECKED_COLUMN_COUNT))

    def find_annotations(rows: Iterable[int]) -> list[int]:
        return list(takewhile(lambda row: _is_annotation(table, row, time_columns, numeric_columns), rows))

    rows = np.flatnonzero(~is_summary)
    is_annotation[find_annotations(rows[:MAX_EDGE_ROW_COUNT]) + find_annotations(rows[::-1][:MAX_EDGE_ROW_COUNT])] = (
        True
    )
    if len(rows := np.flatnonzero(~is_summary & ~is_annotation)) > 4:
        is_summary[rows[-1]] = _is_sum_row(table, int(rows[-1]), rows[:-1], time_columns, numeric_columns)
        is_summary[rows[0]] = _is_sum_row(table, int(rows[0]), rows[1:], time_columns, numeric_columns)
    if not len(rows) or not (is_summary | is_annotation).any():
        return
    for mask, kind in ((is_summary, "a total or another summary"), (is_annotation, "units or a note")):
        if mask.any():
            location = table.locate(int(mask.argmax()))
            table.warnings.append(Message(location, f": a row with {kind} ({mask.sum():,} in total); it is left out"))
    table.frame = frame[~is_summary & ~is_annotation]
