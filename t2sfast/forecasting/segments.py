"""Select training series and histories from a panel. Each column of each id is a series, unless columns are joint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from t2sfast.data.frequency import TimeGrid
from t2sfast.data.messages import InputError, Message, Option, format_names
from t2sfast.data.panel import Panel, Segment
from t2sfast.data.time_zones import to_wall_times
from t2sfast.forecasting.history import History

MAX_WARNINGS = 3


@dataclass
class MultivariateSegment:
    """Indices `start` to `end` of one id's time grid, in one column or in several that are forecast jointly."""

    segments: tuple[Segment, ...]  # one per column
    start: int
    end: int

    @property
    def values(self) -> np.ndarray:
        """An array of shape (time, columns), with NaN where the table has no value."""
        values = np.full((self.end - self.start, len(self.segments)), np.nan)
        for column, segment in zip(values.T, self.segments, strict=True):
            start, end = max(self.start, segment.start), min(self.end, segment.end)
            rows = slice(start - segment.start, end - segment.start)
            is_filled, row_values = segment.filled[rows], segment.values[rows]
            column[start - self.start : end - self.start] = np.where(is_filled, np.nan, row_values)
        return values

    @property
    def series(self) -> np.ndarray:
        """`values`, without the column axis if there is only one column."""
        return self.values if len(self.segments) > 1 else self.values[:, 0]

    @property
    def name(self) -> str:
        series_id, columns = self.segments[0].id, format_names([segment.column for segment in self.segments], 4)
        return f"column {columns}" if series_id is None else f"series {series_id}, column {columns}"

    def get_following_values(self, count: int) -> np.ndarray:
        """The (count, columns) values that follow `end`."""
        return replace(self, start=self.end, end=self.end + count).values

    def to_history(self, horizon: int, context: int) -> History:
        """Include the times and covariates of the last `context` points and of `horizon` more."""
        first = self.segments[0]
        times = first.grid.get_range(max(self.start, self.end - context), self.end + horizon)
        has_covariates = first.covariates is not None and len(times) > 1
        covariates = first.covariates.get_values(times, horizon) if first.covariates and has_covariates else None
        if not isinstance(times, pd.DatetimeIndex):
            return History(self.values.T, covariates=covariates)
        return History(self.values.T, _measure_step(first.grid, self.end), _to_days(times), covariates)


def _to_days(times: pd.DatetimeIndex) -> np.ndarray:
    return (to_wall_times(times) - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _measure_step(grid: TimeGrid, index: int) -> float:
    """The mean step in days, which exceeds `grid.step_days` if the grid skips nights or weekends."""
    if not 1 / 1440 <= grid.step_days <= 3:
        return grid.step_days
    days = _to_days(pd.DatetimeIndex(grid.get_range(index, index + int(7 / grid.step_days) + 8)))
    weekly_count = int((days < days[0] + 7 - 1e-6).sum())
    is_scheduled = np.ptp(np.diff(days)) > 1e-6 and abs(weekly_count * grid.step_days / 7 - 1) > 0.1
    return 7 / weekly_count if is_scheduled else grid.step_days


def join_segments(panel: Panel, max_gap: int) -> None:
    """Replace the segments of each series in `panel` with one, in which gaps of under `max_gap` points are missing."""
    joined = panel.series[:1]
    for segment in panel.series[1:]:
        previous = joined[-1]
        if (previous.id, previous.column) != (segment.id, segment.column) or segment.start - previous.end >= max_gap:
            joined.append(segment)
            continue
        gap = np.arange(previous.end, segment.start)
        joined[-1] = replace(
            segment,
            times=previous.times.append([segment.grid.get_times(gap), segment.times]),
            values=np.r_[previous.values, np.full(len(gap), previous.values[-1]), segment.values],
            filled=np.r_[previous.filled, np.ones(len(gap), bool), segment.filled],
        )
    panel.series = joined


def find_contiguous_segments(panel: Panel, joint: bool) -> list[MultivariateSegment]:
    """Return every run of points in which no column has a long gap."""
    if not joint:
        return _wrap_segments(panel.series)
    runs: list[MultivariateSegment] = []
    for segments in _group_by_id(panel, panel.series):
        runs += _intersect_segments([list(group) for _, group in groupby(segments, lambda segment: segment.column)])
    if not runs:
        raise ValueError(f"columns {format_names(panel.columns)} have no times in common, so cannot be fitted jointly")
    return runs


def select_histories(
    panel: Panel, joint: bool, context: int, min_length: int = 2
) -> tuple[list[MultivariateSegment], list[str]]:
    """Return the history of each forecast, and warnings. A history starts after its series' last long gap.

    A series with one value is skipped if `min_length` is 2, unless no other is left.
    """
    latest_segments = list({(segment.id, segment.column): segment for segment in panel.series}.values())
    histories = [
        MultivariateSegment(tuple(group), min(item.start for item in group), max(item.end for item in group))
        for group in (_group_by_id(panel, latest_segments) if joint else ([item] for item in latest_segments))
    ]
    series_starts = {(segment.id, segment.column): segment.start for segment in reversed(panel.series)}
    selected, problems, warnings = list[MultivariateSegment](), list[Message](), list[str]()
    for history in histories:
        name, problem = history.name, None
        for segment in history.segments:
            follows_gap, length = segment.start > series_starts[segment.id, segment.column], len(segment.values)
            if history.end - segment.end >= context:
                raise ValueError(
                    f"{segment.name} ends at {segment.times[-1]}, at least {context:,} points (the context) before "
                    "the columns that it is forecast with"
                )
            if length < min_length:
                hint = (
                    (" after a long gap; to interpolate the gap, increase ", Option("max_gap")) if follows_gap else ()
                )
                problem = Message(f"{name}: a forecast needs 2 values, and there is one", *hint)
            elif length == 1:
                warnings.append(f"{name}: the forecast is from a single value")
            elif follows_gap and length < context:
                warnings.append(f"{name}: the forecast uses only the {length:,} points after its last long gap")
        if problem:
            problems.append(problem)
        else:
            selected.append(history)
    if not selected:
        raise InputError(problems[0])
    skip_warnings = [Message(problem, "; the series is skipped") for problem in problems]
    return selected, _limit_warnings(skip_warnings) + _limit_warnings(warnings)


def _limit_warnings(warnings: Sequence[str]) -> list[str]:
    omitted_count = len(warnings) - MAX_WARNINGS
    return [*warnings[:MAX_WARNINGS], *[f"the same applies to {omitted_count:,} more series"] * (omitted_count > 0)]


def align_columns(panel: Panel, variable_count: int, fitted_columns: list[str] | None) -> None:
    """For a multivariate forecaster, check the column count of `panel` and reorder it in place to `fitted_columns`."""
    if variable_count > 1 and len(panel.columns) != variable_count:
        expected_names = f" ({format_names(fitted_columns)})" if fitted_columns else ""
        raise ValueError(
            f"the forecaster takes {variable_count:,} columns jointly{expected_names}, "
            f"and got {len(panel.columns):,} ({format_names(panel.columns)})"
        )
    if variable_count > 1 and fitted_columns and set(fitted_columns) == set(panel.columns):
        panel.columns, id_order = list(fitted_columns), {name: index for index, name in enumerate(panel.ids.index)}
        column_order = {name: index for index, name in enumerate(panel.columns)}
        panel.series.sort(key=lambda segment: (id_order.get(segment.id, 0), column_order[segment.column]))


def _group_by_id(panel: Panel, segments: list[Segment]) -> Iterator[list[Segment]]:
    for series_id, iterator in groupby(segments, lambda segment: segment.id):
        group = list(iterator)
        columns = {segment.column for segment in group}
        if missing_columns := [name for name in panel.columns if name not in columns]:
            raise ValueError(
                f"series {series_id} has no values in column {missing_columns[0]}, and the columns are forecast jointly"
            )
        yield group


def _wrap_segments(segments: list[Segment]) -> list[MultivariateSegment]:
    return [MultivariateSegment((segment,), segment.start, segment.end) for segment in segments]


def _intersect_segments(columns: list[list[Segment]]) -> Iterator[MultivariateSegment]:
    """Each of `columns` is one column's segments, in time order."""
    positions = [0] * len(columns)
    while all(position < len(column) for position, column in zip(positions, columns, strict=True)):
        segments = tuple(column[position] for position, column in zip(positions, columns, strict=True))
        start, end = max(segment.start for segment in segments), min(segment.end for segment in segments)
        if start < end:
            yield MultivariateSegment(segments, start, end)
        positions = [
            position + (segment.end <= max(start, end)) for position, segment in zip(positions, segments, strict=True)
        ]
