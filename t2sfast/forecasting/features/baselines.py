"""Classical forecasts of a seasonally adjusted series, which the network combines."""

from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.features.calendar import compute_aligned_times
from t2sfast.forecasting.features.periods import DAYS_PER_YEAR
from t2sfast.forecasting.features.rows import (
    compute_centered_mean,
    compute_nan_mean,
    compute_nan_quantiles,
    compute_prefix_sums,
    compute_weighted_mean,
    gather_or_nan,
    gather_rows,
)

LEVEL_WIDTHS = (1, 2, 4, 8, 16, 64, 256)
SLOPE_WIDTHS, DAMPING_WIDTHS = (1, 3, 8, 32), 5
REGRESSOR_WIDTHS = (2, 4, 12, 48, 256)
ORIGIN_COUNT, MAX_ORIGIN_AGE = 96, 2048  # of the earlier forecast origins that the regression is fitted on
RECENT_AGE = 12  # an origin of this age has a quarter of the latest one's weight in `recent_error`
LINE_LENGTH = 512
SMOOTHING_DAYS = 21
MAX_ALIGNED_STEP_DAYS = 8


class Regression(NamedTuple):
    """Each field has shape (rows, steps)."""

    forecast: np.ndarray
    error: np.ndarray  # the mean absolute error in the history, that many steps ahead
    recent_error: np.ndarray  # the same, with more weight on the latest origins
    naive_error: np.ndarray  # the same for the last value as the forecast
    origin_count: np.ndarray


class Trends(NamedTuple):
    levels: np.ndarray  # (rows, steps, 11): recent means, a median, and two extrapolated lines
    changes: np.ndarray  # (rows, steps, 6): slopes times the step


def _compute_trailing_means(sums: np.ndarray, ends: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return (gather_rows(sums, ends) - gather_rows(sums, ends - widths)) / widths


def compute_trends(adjusted: np.ndarray, lengths: np.ndarray, period: np.ndarray, steps: np.ndarray) -> Trends:
    """`lengths` and `period` are (rows, 1). A window is shortened to fit in the history."""
    sums, end = compute_prefix_sums(adjusted), np.full_like(lengths, adjusted.shape[1])
    cycle = np.where(period > 1, period, 6)
    level_widths = np.hstack([end * 0 + LEVEL_WIDTHS, cycle])
    means = _compute_trailing_means(sums, end, np.minimum(level_widths, lengths))
    widths = np.hstack([end * 0 + SLOPE_WIDTHS, cycle, np.minimum(lengths, 1024)])
    widths = np.minimum(widths, lengths // 2).clip(min=1)
    latest = _compute_trailing_means(sums, end, widths)
    slopes = (latest - _compute_trailing_means(sums, end - widths, widths)) / widths * (lengths > 1)
    # A slope is extrapolated over at most about DAMPING_WIDTHS times its width, except the last and longest one.
    damping = np.append(np.full(len(SLOPE_WIDTHS) + 1, 1 / DAMPING_WIDTHS), 0) / widths
    changes = slopes[:, None] * steps[..., None] / np.hypot(1, damping[:, None] * steps[..., None])
    lines = (latest + slopes * (widths - 1) / 2)[:, None] + changes
    median = np.median(gather_rows(adjusted, end - 1 - np.arange(5)), 1, keepdims=True)
    levels = np.hstack([means, median])[:, None].repeat(steps.shape[1], 1)
    return Trends(np.concatenate([levels, lines[..., [2, 5]]], -1), changes)


def fit_line(adjusted: np.ndarray, is_observed: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the forecast of a least-squares line, and its mean absolute residual (rows, 1)."""
    y, weights = adjusted[:, -LINE_LENGTH:], is_observed[:, -LINE_LENGTH:].astype(np.float32)
    positions = np.arange(1 - y.shape[1], 1, dtype=np.float32) * weights
    mean_position, mean = compute_weighted_mean(positions, weights), compute_weighted_mean(y, weights)
    positions = positions - mean_position
    slope = compute_weighted_mean(positions * (y - mean), weights) / (
        compute_weighted_mean(positions**2, weights) + 1e-6
    )
    return mean + slope * (steps - mean_position), compute_weighted_mean(np.abs(y - mean - slope * positions), weights)


def _solve_positive_definite(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Gaussian elimination in place, with the batch in the last axes. `np.linalg.solve` is slow for tiny systems."""
    for pivot in range(len(vectors)):
        factors = matrices[pivot, pivot + 1 :] / matrices[pivot, pivot]
        for row, factor in enumerate(factors, pivot + 1):
            matrices[row, row:] -= factor * matrices[pivot, row:]
        vectors[pivot + 1 :] -= factors * vectors[pivot]
    for pivot in reversed(range(len(vectors))):
        vectors[pivot] /= matrices[pivot, pivot]
        vectors[:pivot] -= matrices[:pivot, pivot] * vectors[pivot]
    return vectors


def fit_direct_regression(
    adjusted: np.ndarray, is_observed: np.ndarray, lengths: np.ndarray, steps: np.ndarray
) -> Regression:
    """For each step, a ridge regression of the change over that many points on trailing means of the history."""
    (row_count, length), ranks = adjusted.shape, np.arange(min(ORIGIN_COUNT, adjusted.shape[1]) + 1)
    extra_age = (np.minimum(lengths, MAX_ORIGIN_AGE) - ORIGIN_COUNT).clip(min=0)
    ages = ranks + (extra_age * (ranks / ORIGIN_COUNT) ** 2).astype(int)  # age 0 is the forecast's own origin
    origins, available = length - 1 - ages, (lengths - ages).clip(min=1)
    current = gather_rows(adjusted, origins)[:, None]
    widths = np.minimum(available[:, None], np.array(REGRESSOR_WIDTHS)[:, None])
    means = _compute_trailing_means(compute_prefix_sums(adjusted), origins[:, None] + 1, widths)
    regressors = np.concatenate([means - current, np.ones_like(current)], 1, dtype=np.float32)

    # Targets after the history are NaN padding, and so are those of origins before its start.
    padded = np.full((row_count, length + steps.max()), np.nan, np.float32)
    np.copyto(padded[:, :length], adjusted, where=is_observed)
    starts = np.where(ages < lengths, origins, length - 1) + padded.shape[1] * np.arange(row_count)[:, None]
    targets = padded.take(starts[:, None] + steps[..., None], mode="wrap") - current
    is_missing = np.isnan(targets)
    targets[is_missing], weights = 0, (~is_missing).astype(np.float32)

    size = regressors.shape[1]
    products = (regressors[:, None] * regressors[:, :, None]).reshape(row_count, size * size, -1)
    gram = np.moveaxis(products @ weights.mT, 1, 0).astype(np.float64, order="C")
    counts = gram[-1].copy()
    # Targets overlap in time, so the penalty grows with the step.
    gram[:: size + 1] *= 1 + 1.5 / counts.clip(min=1) + 1.5 * steps / np.minimum(lengths, MAX_ORIGIN_AGE)
    gram[:: size + 1] += 1e-9
    gram[: -1 : size + 1] += 0.5 * regressors[:, :-1, :1].transpose(1, 0, 2) ** 2
    moments = np.moveaxis(regressors @ targets.mT, 1, 0).astype(np.float64, order="C")
    coefficients = _solve_positive_definite(gram.reshape(size, *moments.shape), moments)
    fitted = np.moveaxis(coefficients, 0, -1).astype(np.float32, order="C") @ regressors

    # The columns weight all origins equally, and the latest ones more.
    origin_weights = np.stack([np.ones(ages.shape), 1 / (ages + RECENT_AGE) ** 2], -1, dtype=np.float32)
    errors = np.abs(targets - fitted) * weights @ origin_weights / np.maximum(weights @ origin_weights, 1e-20)
    naive_error = np.vecdot(np.abs(targets), weights) / counts.clip(min=1)
    return Regression(current[..., 0] + fitted[..., 0], errors[..., 0], errors[..., 1], naive_error, counts)


def _correlate_at_lag(x: np.ndarray, lag: np.ndarray) -> np.ndarray:
    earlier = gather_or_nan(x, np.arange(x.shape[1]) - lag)
    is_paired = ~np.isnan(x + earlier)
    x, earlier = np.where(is_paired, x, 0), np.where(is_paired, earlier, 0)
    return np.vecdot(x, earlier) / np.sqrt(np.vecdot(x, x) * np.vecdot(earlier, earlier) + 1e-12)


def compute_calendar_effects(
    x: np.ndarray,
    past_season: np.ndarray,
    future_season: np.ndarray,
    times: np.ndarray,
    future_times: np.ndarray,
    step_days: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how `x` deviated on the same dates of earlier years and months, and how well such deviations recur.

    The shapes are (rows, steps, 12), with NaN where the history has no such date, and (rows, 3).
    """
    effects, correlations = np.full((*future_times.shape, 12), np.nan), np.zeros((len(x), 3))
    rows = np.flatnonzero((step_days[:, 0] < MAX_ALIGNED_STEP_DAYS) & (step_days[:, 0] * x.shape[1] > 56))
    if not len(rows):
        return effects, correlations
    adjusted, times, step_days = x[rows] - past_season[rows], times[rows], step_days[rows]
    is_observed = ~np.isnan(adjusted)
    widths = np.maximum(np.rint(SMOOTHING_DAYS / step_days).astype(int), 5)
    smooth = compute_centered_mean(np.where(is_observed, adjusted, 0), is_observed.astype(np.float32), widths)
    anomaly, smooth = adjusted - smooth, np.where(is_observed, smooth, np.nan)
    aligned = compute_aligned_times(np.hstack([times[:, -1:], future_times[rows]]))
    tolerance = step_days[..., None, None] / 2
    indices = np.stack([row.searchsorted(item) for row, item in zip(times, aligned - tolerance, strict=True)])
    indices = np.where(np.abs(gather_rows(times, indices) - aligned) <= tolerance, indices, -1)
    by_date, by_weekday, by_month = np.moveaxis(gather_or_nan(anomaly, indices[:, 1:]), 2, 0)
    season_change = gather_rows(past_season[rows], indices[:, 1:, 0]) - future_season[rows, :, None]
    levels = gather_or_nan(smooth, indices[:, :, 1])
    level_changes = levels[:, 1:] - levels[:, :1]
    medians = [compute_nan_quantiles(item, [0.5]) for item in (by_date, by_date + season_change, by_weekday, by_month)]
    latest = [item[..., :1] for item in (by_date + season_change, by_weekday, by_month, level_changes)]
    effects[rows] = np.concatenate([by_date, *medians, *latest, compute_nan_mean(level_changes)], -1)
    year, year_of_weeks = (np.rint(days / step_days).astype(int) for days in (int(DAYS_PER_YEAR), 364))
    smooth_change = smooth - gather_or_nan(smooth, np.arange(x.shape[1]) - widths)
    pairs = (anomaly, year), (anomaly, year_of_weeks), (smooth_change, year)
    correlations[rows] = np.stack([_correlate_at_lag(*pair) for pair in pairs], 1)
    return effects, correlations
