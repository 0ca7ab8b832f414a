"""Split a table in time, and back-test a forecaster and the baselines on the later period."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from t2sfast.data.messages import InputError, Option
from t2sfast.data.windows import find_complete_starts
from t2sfast.evaluation import backtest
from t2sfast.evaluation.backtest import Prediction
from t2sfast.forecasting.base import MAX_CONTEXT, BaseForecaster
from t2sfast.forecasting.features.periods import get_calendar_periods
from t2sfast.forecasting.features.rows import compute_nan_mean
from t2sfast.forecasting.preprocessing import interpolate_gaps, sample_indices
from t2sfast.forecasting.segments import MultivariateSegment

MAX_TEST_WINDOWS = 500  # in total
MIN_TEST_WINDOWS_PER_COLUMN = 20  # takes precedence over MAX_TEST_WINDOWS
BASELINE_TRAINING_POINTS = 4_000_000  # total points in the training windows of one column's baselines
MAX_BASELINE_CONTEXT = 336
MAX_PLOTTED_WINDOWS = 4  # per series


class Holdout:
    """Splits all series at one time, `test_start`, so that no training series overlaps another's test period.

    By default the test period has the last 20% of the points, or one horizon if that is longer.
    """

    def __init__(self, segments: list[MultivariateSegment], context: int, horizon: int, test_start: Any = None) -> None:
        if test_start is None:
            times = _get_times(segments[0]).append([_get_times(segment) for segment in segments[1:]]).sort_values()
            test_start = min(times[min(backtest.split(len(times))[1], len(times) - 1)], times.unique()[-horizon:][0])
        self.horizon, self.test_start, self.training_segments = horizon, test_start, list[MultivariateSegment]()
        self._groups: dict[tuple[str, ...], _ColumnGroup] = defaultdict(_ColumnGroup)
        for segment in segments:
            group = self._groups[tuple(univariate.column for univariate in segment.segments)]
            split_index = segment.start + int((_get_times(segment) < test_start).sum())
            group.test_segments.append((segment, split_index))
            if split_index > segment.start:
                self.training_segments.append(replace(segment, end=split_index))
                group.training_segments.append(self.training_segments[-1])
        for group in self._groups.values():
            group.select_test_windows(
                context, horizon, max(MAX_TEST_WINDOWS // len(self._groups), MIN_TEST_WINDOWS_PER_COLUMN)
            )
        self.unscored_columns = [name for names, group in self._groups.items() if not group.histories for name in names]
        if not any(group.histories for group in self._groups.values()):
            raise InputError(
                f"too little data to back-test from {test_start}: a series needs {horizon + 2:,} points before that "
                f"time and {horizon:,} from it on, with no long gap; reduce ",
                Option("horizon"),
            )

    def compute_scores(self, forecaster: BaseForecaster, samples: int, seed: int) -> pd.DataFrame:
        """Return one row per column and model, in the column's units. Interpolated points are not scored."""
        rows = []
        for columns, group in self._groups.items():
            if not (histories := group.histories):
                continue
            futures = np.stack([history.get_following_values(self.horizon) for history in histories])
            extended_histories = list(map(_extend_history, histories))
            forecasts = forecaster.predict_segments(extended_histories, samples, seed, self.horizon)
            summaries = [backtest.summarise(np.atleast_3d(forecast.samples)[None]) for forecast in forecasts]
            means, deciles = (np.concatenate(arrays, axis) for axis, arrays in enumerate(zip(*summaries, strict=True)))
            for variable, column in enumerate(columns):
                predictions = {"MR-CDM": Prediction(means[..., variable], deciles[..., variable])}
                scales = np.array([_compute_naive_error(history, variable) for history in extended_histories])
                for name, prediction in (predictions | group.predict_baselines(variable, self.horizon)).items():
                    scores = backtest.score(prediction, futures[..., variable])
                    mase = backtest.compute_mase(prediction, futures[..., variable], scales)
                    rows.append((column, name, len(histories), *scores, mase))
        return pd.DataFrame(rows, columns=["column", "model", "windows", *backtest.Scores._fields, "mase"])

    def select_plotted_histories(self, count: int) -> list[MultivariateSegment]:
        """Return up to `count` test windows: the last of each series, then earlier ones that do not overlap."""
        by_series = defaultdict[str | None, list[MultivariateSegment]](list)
        for history in (history for group in self._groups.values() for history in reversed(group.histories)):
            if not (later := by_series[history.name]) or history.end + self.horizon <= later[-1].end:
                later.append(history)
        window_count = max(min(count // len(by_series), MAX_PLOTTED_WINDOWS), 1)
        return [_extend_history(item) for items in by_series.values() for item in items[:window_count][::-1]][:count]


def _extend_history(history: MultivariateSegment) -> MultivariateSegment:
    """Points before the context still determine whether the series is non-negative."""
    return replace(history, start=max(history.end - MAX_CONTEXT, *(segment.start for segment in history.segments)))


@dataclass
class _ColumnGroup:
    """The segments of one column, or of the columns that are forecast jointly."""

    training_segments: list[MultivariateSegment] = field(default_factory=list)
    test_segments: list[tuple[MultivariateSegment, int]] = field(default_factory=list)  # with the test's start index
    baseline_context: int = 0
    histories: list[MultivariateSegment] = field(default_factory=list)  # of the selected test windows

    def select_test_windows(self, context: int, horizon: int, max_count: int) -> None:
        max_length = max((segment.end - segment.start for segment in self.training_segments), default=0)
        if max_length < horizon + 2:
            return
        # A shorter context leaves more training windows in a short series.
        self.baseline_context = min(context, MAX_BASELINE_CONTEXT, max((max_length - horizon) // 4, 2))
        origins = []
        for segment, split_index in self.test_segments:
            is_observed = ~np.isnan(segment.values).any(1)
            ends = np.arange(max(split_index - segment.start, self.baseline_context), len(is_observed) - horizon + 1)
            ends = ends[:: backtest.STRIDE if min(len(ends) / 10, horizon / 2) >= backtest.STRIDE else 1]
            # A gap at the end of a history could only be interpolated from future values.
            ends = ends[is_observed[ends - 2] & is_observed[ends - 1] & is_observed[ends]]
            origins += [(segment, segment.start + int(end)) for end in ends]
        self.histories = [
            replace(segment, start=max(segment.start, end - context), end=end)
            for segment, end in (origins[index] for index in sample_indices(len(origins), max_count))
        ]

    def predict_baselines(self, variable: int, horizon: int) -> dict[str, Prediction]:
        """Fit the baselines on all ids at once, each divided by its standard deviation, and predict `histories`."""
        context, window_length = self.baseline_context, self.baseline_context + horizon
        series = [
            (segment.segments[0].id, interpolate_gaps(segment.values.T[[variable]])[0])
            for segment in sorted(self.training_segments, key=lambda segment: segment.end - segment.start)
            if segment.end - segment.start >= window_length
        ]
        std_by_id = {series_id: np.nanstd(y) or 1 for series_id, y in series}  # of each id's longest segment
        values = np.concatenate([np.r_[y / std_by_id[series_id], np.nan] for series_id, y in series])
        starts = find_complete_starts(values, window_length)
        if not len(starts):
            return {}
        starts = starts[sample_indices(len(starts), max(BASELINE_TRAINING_POINTS // window_length, 4 * context))]
        histories, futures = (windows[starts] for windows in backtest.windows(values, context, horizon))
        period = backtest.best_season(histories, futures)
        predictors = {f"seasonal-naive ({period})": backtest.seasonal_naive(histories, futures, period)}
        if len(starts) >= 2 * context:
            predictors["linear"] = backtest.linear_map(histories, futures)

        columns = (pd.Series(history.values[:, variable]) for history in self.histories)
        inputs = np.stack([column.interpolate(limit_direction="both").to_numpy()[-context:] for column in columns])
        ids = (history.segments[0].id for history in self.histories)
        scales = np.array(
            [[std_by_id.get(series_id) or y.std() or 1] for series_id, y in zip(ids, inputs, strict=True)]
        )
        return {
            name: Prediction(*(array * scales for array in predict(inputs / scales)))
            for name, predict in predictors.items()
        }


def _compute_naive_error(history: MultivariateSegment, variable: int) -> float:
    """MASE's denominator: the history's mean absolute change over the calendar's short period, or over one step."""
    values = history.values[:, variable]
    period = get_calendar_periods(history.segments[0].grid.step_days or np.nan)[0]
    lag = period if len(values) > 2 * period else 1
    later, earlier = values[lag:], values[:-lag]
    return compute_nan_mean(np.abs(later - earlier)).item()


def _get_times(segment: MultivariateSegment) -> pd.Index:
    first_column = segment.segments[0]
    return first_column.times[segment.start - first_column.start : segment.end - first_column.start]
