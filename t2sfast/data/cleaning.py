"""Sort, deduplicate and mask the rows of a table, and collect warnings. Each series is cleaned independently."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from t2sfast.data.frequency import to_sort_keys
from t2sfast.data.io.delimited import normalize_name
from t2sfast.data.io.table import Table
from t2sfast.data.messages import Location, Message, MessagePart, Option
from t2sfast.data.sentinels import find_sentinels


def find_run_starts(keys: np.ndarray) -> np.ndarray:
    is_change = keys[1:] != keys[:-1]
    return np.concatenate([[True], is_change]).nonzero()[0]


def average_runs(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The mean of each run of `values`, ignoring NaN."""
    if len(starts) == len(values):
        return values
    is_observed = ~np.isnan(values)
    minima = np.fmin.reduceat(values, starts)  # subtracted before summing, so that the mean of equal values is exact
    offsets = np.where(is_observed, values - np.repeat(minima, np.diff(starts, append=len(values))), 0)
    return minima + np.add.reduceat(offsets, starts) / np.maximum(np.add.reduceat(is_observed.astype(int), starts), 1)


@dataclass
class DataCleaner:
    """`rows` are positions in `table`. Each warning is reported once, with its first location and its total count."""

    table: Table
    # Maps (problem, resolution) to (first location, total count).
    totals: dict[tuple[str, tuple[MessagePart, ...]], tuple[Location, int]] = field(default_factory=dict)

    def add_warning(
        self,
        rows: np.ndarray,
        problem: str,
        *resolution: MessagePart,
        column: str | None = None,
        count: int | None = None,
    ) -> None:
        """Do nothing if `rows` is empty. `count` defaults to `len(rows)`."""
        if len(rows):
            location, total = self.totals.get((problem, resolution)) or (self.table.locate(rows[0], column), 0)
            self.totals[problem, resolution] = location, total + (len(rows) if count is None else count)

    def collect_warnings(self) -> list[str]:
        return list(dict.fromkeys(self.table.warnings)) + [
            Message(location, f": {problem} ({total:,} in total); ", *resolution)
            for (problem, resolution), (location, total) in self.totals.items()
        ]

    def mask_sentinels(self, column: str, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Replace a sentinel such as -200 or -9999 with NaN if it is far from all other values."""
        if "none" in map(normalize_name, self.table.source.na):
            return values
        for sentinel, is_outlier in find_sentinels(values):
            is_sentinel, text = values == sentinel, repr(sentinel).removesuffix(".0")
            option = Option("na", (text,))
            if is_outlier:
                self.add_warning(
                    rows[is_sentinel],
                    f"{text} is far from the other values",
                    "it is treated as missing, as with ",
                    option,
                    "; to keep it, pass ",
                    Option("na", ("none",)),
                    column=column,
                )
                values = np.where(is_sentinel, np.nan, values)
            elif is_sentinel.sum() > 1:
                self.add_warning(
                    rows[is_sentinel],
                    f"{text} may mark a missing value",
                    "if it does, pass ",
                    option,
                    column=column,
                )
        return values

    def sort_rows(self, rows: np.ndarray, times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Return `rows` sorted by the table's `times`, and the index in them at which each distinct time starts."""
        keys = to_sort_keys(times)[rows]
        if (is_out_of_order := keys[1:] < keys[:-1]).any():
            self.add_warning(rows[1:][is_out_of_order], "time out of order", "the rows are sorted")
            order = np.argsort(keys, kind="stable")
            rows, keys = rows[order], keys[order]
        if len(starts := find_run_starts(keys)) < len(rows):
            self.add_warning(np.delete(rows, starts), "duplicate time", "values with the same time are averaged")
        return rows, starts
