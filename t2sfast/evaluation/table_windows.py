"""Cut a table into windows, in blocks of consecutive rows that do not overlap."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from t2sfast.data.panel import Panel
from t2sfast.evaluation.metrics import sample_stratified
from t2sfast.forecasting.segments import find_contiguous_segments

BLOCK_COUNT = 40
MIN_BLOCK_LENGTH_RATIO = 1.5  # to the window length
MIN_OBSERVED_FRACTION = 0.5  # of a window in each column, and of a column relative to the most complete one


@dataclass(frozen=True)
class WindowSet:
    values: np.ndarray  # (count, length, columns)
    is_missing: np.ndarray  # where `values` is interpolated
    starts: np.ndarray  # (count,) rows of the table
    block_ids: np.ndarray  # (count,); windows of different blocks do not overlap
    times: np.ndarray | None  # (count, length) local times

    def take(self, rows: np.ndarray) -> "WindowSet":
        times = None if self.times is None else self.times[rows]
        return WindowSet(self.values[rows], self.is_missing[rows], self.starts[rows], self.block_ids[rows], times)

    def replace_values(self, values: np.ndarray, times: np.ndarray | None) -> "WindowSet":
        """Return `values` with this set's gaps, so that interpolation does not distinguish samples from real data."""
        values, positions = values.astype(np.float64), np.arange(values.shape[1])
        for window, column in np.argwhere(self.is_missing.any(1)):
            series, is_observed = values[window, :, column], ~self.is_missing[window, :, column]
            series[:] = np.interp(positions, positions[is_observed], series[is_observed])
        return replace(self, values=values, times=times)


def to_local_times(times: pd.Index | pd.Series) -> np.ndarray | None:
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy() if times.dtype.kind == "M" else None


def get_median_step(times: np.ndarray) -> pd.Timedelta:
    return pd.Timedelta(pd.Series(np.diff(times).ravel()).median())


def select_dense_columns(panel: Panel) -> list[str]:
    """Return the columns that are not mostly missing."""
    counts = dict.fromkeys(panel.columns, 0)
    for segment in panel.series:
        counts[segment.column] += int((~segment.filled).sum())
    return [name for name, count in counts.items() if count >= MIN_OBSERVED_FRACTION * max(counts.values())]


class RealTable:
    """The rows of `panel` at which none of `columns` has a long gap, concatenated over ids."""

    def __init__(self, panel: Panel, columns: list[str]) -> None:
        series = [segment for segment in panel.series if segment.column in columns]
        column_counts = Counter(series_id for series_id, _ in {(segment.id, segment.column) for segment in series})
        series = [segment for segment in series if column_counts[segment.id] == len(columns)]
        runs = find_contiguous_segments(replace(panel, series=series, columns=columns), joint=True)
        order = [[segment.column for segment in runs[0].segments].index(name) for name in columns]
        values = np.concatenate([run.values for run in runs])[:, order]
        first_time, *other_times = (run.segments[0].grid.get_times(np.arange(run.start, run.end)) for run in runs)
        self.columns, self.run_lengths = columns, [run.end - run.start for run in runs]
        self.is_missing, self.times = np.isnan(values), to_local_times(first_time.append(other_times))
        self.values = pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()

    def sample_windows(self, length: int, max_count: int, rng: np.random.Generator) -> WindowSet:
        """Return up to `max_count` windows, evenly spread over the table. Each lies within one block of one run."""
        block_length = max(len(self.values) / BLOCK_COUNT, MIN_BLOCK_LENGTH_RATIO * length)
        block_sizes = [
            np.diff(np.linspace(0, row_count, max(int(row_count / block_length), 1) + 1).astype(int))
            for row_count in self.run_lengths
        ]
        row_blocks = np.repeat(np.arange(sum(map(len, block_sizes))), np.concatenate(block_sizes))
        missing_counts = np.pad(self.is_missing.cumsum(0), ((1, 0), (0, 0)))
        is_observed = (missing_counts[length:] - missing_counts[:-length] <= (1 - MIN_OBSERVED_FRACTION) * length).all(
            1
        )
        starts = np.flatnonzero(is_observed & (row_blocks[length - 1 :] == row_blocks[: len(is_observed)]))
        if not len(starts):
            raise ValueError(
                f"the table has no window of {length:,} points in which every column is at least half observed; its "
                f"longest run without a long gap has {max(self.run_lengths):,} rows"
            )
        starts = sample_stratified(starts, max_count, rng)
        rows, block_ids = starts[:, None] + np.arange(length), np.unique(row_blocks[starts], return_inverse=True)[1]
        windows = WindowSet(self.values[rows], self.is_missing[rows], starts, block_ids, None)
        return windows.replace_values(windows.values, None if self.times is None else self.times[rows])
