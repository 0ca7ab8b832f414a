"""Cut histories to the pretrained forecaster's context, find their periods, and group them into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from t2sfast.forecasting.covariate_effects import CovariateEffect, estimate_covariate_effect
from t2sfast.forecasting.features.periods import find_periods
from t2sfast.forecasting.history import History
from t2sfast.utils.validation import RowError

MAX_BATCH_POINTS = 100_000  # of history, with each forecast step counted as STEP_COST points
STEP_COST = 24


@dataclass(eq=False)
class PreparedSeries:
    """One variable's context, from its first known value to its last, without covariate effects."""

    values: np.ndarray  # (time,)
    times: np.ndarray  # (time + gap + horizon,)
    step_days: float  # NaN without timestamps
    gap: int  # missing points between `values` and the forecast
    covariates: np.ndarray | None  # (covariates, time + gap + horizon)
    periods: tuple[int, int] = (1, 1)
    effect: CovariateEffect | None = None


def stack_rows(rows: Sequence[np.ndarray], padding: float, length: int | None = None) -> np.ndarray:
    """Align the ends of `rows`. `length` defaults to the longest row's."""
    stacked = np.full((len(rows), length or max(map(len, rows))), padding)
    for target, row in zip(stacked, rows, strict=True):
        target[len(target) - len(row) :] = row
    return stacked


def _round_length(length: int) -> int:
    """Round up by at most a quarter, or to a multiple of 8."""
    multiple = 1 << max(length.bit_length() - 3, 3)
    return -(-length // multiple) * multiple


def split_into_batches(series: Sequence[PreparedSeries], horizon: int) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield indices, and those series' values. A series' padding depends on it alone, and so does its forecast."""
    lengths = [_round_length(len(item.values)) for item in series]
    for length, group in groupby(sorted(range(len(series)), key=lengths.__getitem__), lengths.__getitem__):
        while indices := list(islice(group, max(MAX_BATCH_POINTS // (length + STEP_COST * horizon), 1))):
            yield indices, stack_rows([series[index].values for index in indices], np.nan, length)


def _cut_context(history: History, variable: int, context: int, horizon: int) -> PreparedSeries:
    values = history.values[variable]
    known = (~np.isnan(values)).nonzero()[0]
    label = f"the history of variable {variable}" if len(history.values) > 1 else "the history"
    if not len(known):
        raise ValueError(f"{label} needs a known value, and has 0")
    if (gap := int(len(values) - 1 - known[-1])) >= context:
        raise ValueError(f"{label} ends in {gap:,} missing values, so the context of {context:,} has no known value")
    start = known[known.searchsorted(len(values) - context)]
    span = slice(start - len(values) - horizon, None)
    times = np.full(-span.start, np.nan) if history.times is None else history.times[span]
    covariates = None if history.covariates is None else history.covariates[:, span]
    return PreparedSeries(values[start : known[-1] + 1], times, history.step_days, gap, covariates)


def _assign_periods(series: list[PreparedSeries]) -> None:
    for indices, values in split_into_batches(series, 0):
        periods = find_periods(values, np.array([series[index].step_days for index in indices]))
        for index, (short, long) in zip(indices, periods.tolist(), strict=True):
            series[index].periods = short, long


def prepare_series(histories: Sequence[History], context: int, horizon: int) -> list[PreparedSeries]:
    """Return one item for each variable of each history. A `RowError` names a history with no usable value."""
    series = list[PreparedSeries]()
    for row, history in enumerate(histories):
        try:
            series += [_cut_context(history, variable, context, horizon) for variable in range(len(history.values))]
        except ValueError as error:
            raise RowError(row, str(error)) from None
    _assign_periods(series)
    for item in series:
        if item.covariates is not None:
            times = None if np.isnan(item.times[0]) else item.times
            periods = np.array(item.periods)
            item.effect = estimate_covariate_effect(item.values, item.covariates, periods, times, item.step_days)
            item.values = item.effect.remove_from(item.values)
    _assign_periods([item for item in series if item.effect])
    for item in series:
        if np.isnan(item.times[0]):  # a frequency without timestamps gives the periods, but no calendar
            item.times, item.step_days = np.zeros(len(item.times)), np.nan
    return series
