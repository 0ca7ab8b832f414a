"""Split histories into seasonal profiles and a seasonally adjusted series."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.features.rows import (
    compute_centered_mean,
    compute_weighted_mean,
    fill_forward,
    gather_or_nan,
    gather_rows,
)

SPIKE_THRESHOLD = 4  # in mean absolute differences
MEMORY_CYCLES = (8, 6)  # the time constant of the short and the long profile's exponential weights


class Season(NamedTuple):
    future: np.ndarray  # (rows, steps): the profile at each forecast step, before shrinkage
    spread: np.ndarray  # (rows, steps): the mean absolute residual at that phase
    shrinkage: np.ndarray  # (rows, 1): the regression coefficient of the series on its leave-one-out profile
    explained: np.ndarray  # (rows, 1): the fraction of the detrended variance that this regression explains
    residual: np.ndarray  # (rows, time): without the trend and the shrunk profile


class Decomposition(NamedTuple):
    seasons: list[Season]
    past_season: np.ndarray  # (rows, time)
    future_season: np.ndarray  # (rows, steps)
    adjusted: np.ndarray  # (rows, time): without `past_season`, and with missing values filled


def _reduce_triples(operation: Callable[..., np.ndarray], x: np.ndarray) -> np.ndarray:
    return operation(operation(x[:, :-2], x[:, 1:-1]), x[:, 2:])


def clip_spikes(x: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Clip spikes of one or two points that do not recur in an adjacent cycle. `x` has NaN for missing values."""
    padded = np.pad(x, ((0, 0), (2, 2)), "edge")
    upper = _reduce_triples(np.fmax, _reduce_triples(np.fmin, padded))  # morphological opening
    lower = _reduce_triples(np.fmin, _reduce_triples(np.fmax, padded))  # and closing
    for period in periods.T[:, :, None]:
        if (period > 1).any():
            for lag in (period, -period):
                neighbor = gather_or_nan(x, np.arange(x.shape[1]) + np.where(period > 1, lag, x.shape[1]))
                upper, lower = np.fmax(upper, neighbor), np.fmin(lower, neighbor)
    differences = np.abs(np.diff(x, axis=1))
    weights, differences = (~np.isnan(differences)).astype(np.float32), np.fmax(differences, 0)
    differences = np.minimum(differences, 10 * compute_weighted_mean(differences, weights))
    margin = SPIKE_THRESHOLD * compute_weighted_mean(differences, weights)
    return x.clip(lower - margin, upper + margin)


def _fit_season(
    x: np.ndarray, mask: np.ndarray, period: np.ndarray, steps: np.ndarray, memory: int
) -> tuple[Season, np.ndarray]:
    """Also return the shrunk profile over the history, in which each point's own value has a reduced weight."""
    ages = np.arange(x.shape[1] - 1, -1, -1, dtype=np.int32)
    is_usable = (period > 1) & (mask.sum(1, keepdims=True) > period)
    period = np.where(is_usable, period, 1)
    detrended = (x - compute_centered_mean(x, mask, np.where(is_usable, period, 9))) * mask
    weights = mask * np.exp(-np.minimum(ages / (memory * period).astype(np.float32), 30)) * is_usable
    offsets = period.cumsum()[:, None] - period
    bins, future_bins = offsets + ages % period.astype(np.int32), offsets + -steps % period

    def sum_by_phase(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins.ravel(), values.ravel(), period.sum()).astype(np.float32)

    weighted = weights * detrended
    totals, sums = sum_by_phase(weights) + 1e-12, sum_by_phase(weighted)
    other_weights = totals[bins] - weights
    held_out = (sums[bins] - weighted) / np.maximum(other_weights, 1e-3)
    weighted_held_out = weights * held_out
    covariance = np.vecdot(weighted_held_out, detrended)[:, None].clip(min=0)
    shrinkage = (covariance / (np.vecdot(weighted_held_out, held_out)[:, None] + 1e-12)).clip(max=1)
    explained = (shrinkage * covariance / (np.vecdot(weighted, detrended)[:, None] + 1e-12)).clip(max=1)
    profile = sums / totals
    past = shrinkage * (held_out + profile[bins]) / 2
    residual = detrended - past
    spread = sum_by_phase(weights * np.abs(residual)) / totals
    return Season(profile[future_bins], spread[future_bins], shrinkage, explained, residual), past


def decompose_history(x: np.ndarray, is_observed: np.ndarray, periods: np.ndarray, steps: np.ndarray) -> Decomposition:
    """`x` is float32 (rows, time) with 0 for missing values. `steps` (rows, steps) count from its last point."""
    mask, seasons = is_observed.astype(np.float32), list[Season]()
    past_season, future_season = np.zeros_like(x), np.zeros(steps.shape, np.float32)
    for period, memory in zip(periods.T[:, :, None], MEMORY_CYCLES, strict=True):
        if seasons and not ((period > 1) & (period < x.shape[1])).any():
            seasons.append(Season(*(np.zeros_like(item) for item in seasons[0])))
            continue
        season, past = _fit_season(x - past_season, mask, period, steps, memory)
        past_season, future_season = past_season + past, future_season + season.shrinkage * season.future
        seasons.append(season)
    return Decomposition(seasons, past_season, future_season, fill_forward(x - past_season, is_observed))


def gather_seasonal_lags(x: np.ndarray, period: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
    """Return (rows, steps, count): the latest values at each step's phase. All are NaN where `period` is 1."""
    latest = np.where(period > 1, x.shape[1] - 1 - -steps % period, -1)
    indices = latest[..., None] - period[..., None] * np.arange(count)
    return np.where(indices >= 0, gather_rows(x, indices), np.nan)
