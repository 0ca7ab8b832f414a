"""Summarize the known values around a span, for a specification whose sizes refer to them."""

import numpy as np

from t2sfast.generation.inpainting import InpaintingContext
from t2sfast.specification.state import History

MAX_POINTS, MAX_CYCLES = 8192, 6
MAD_TO_DEVIATION = 1.4826


def _estimate_deviation(differences: np.ndarray) -> float:
    return (
        float(MAD_TO_DEVIATION * np.median(np.abs(differences - np.median(differences)))) if len(differences) else 0.0
    )


def _estimate_slope(values: np.ndarray, noise: float) -> float:
    """Return the slope of `values` if they are a straight line within their noise, and otherwise 0."""
    if len(values) < 4:
        return 0.0
    positions, centered = np.arange(len(values)) - (len(values) - 1) / 2, values - values.mean()
    slope = float(positions @ centered / (positions @ positions))
    residual = np.abs(centered - slope * positions).mean()
    return slope if abs(slope) * len(values) > 4 * noise and residual <= 1.3 * noise + 1e-9 * abs(slope) else 0.0


def _extrapolate_season(values: np.ndarray, period: float, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean cycle, around 0, at the points of `values` and at the `length` points after them."""
    positions, bin_count = np.arange(-len(values), length), max(2, round(period))
    phases = positions % period * bin_count / period
    bins = phases[: len(values)].round().astype(int) % bin_count
    # The slope is measured between equal phases, so that the cycle does not bias it.
    later, earlier = values[bin_count:], values[:-bin_count]
    slope = np.mean(later - earlier) / bin_count if len(later) else 0
    detrended = values - slope * positions[: len(values)]
    sums = np.bincount(bins, detrended - detrended.mean(), bin_count)
    profile = sums / np.bincount(bins, minlength=bin_count).clip(1)
    season = np.interp(phases, np.arange(bin_count), profile - profile.mean(), period=bin_count)
    return season[: len(values)], season[len(values) :]


def summarize_history(context: InpaintingContext) -> History | None:
    """Return None if no value is known. Without values before the span, the values after it stand in for them."""
    start, length = context.window.start + context.span[0], context.span[1]
    values = context.series[max(0, start - MAX_POINTS) : start] if start else context.series[:MAX_POINTS][::-1]
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values):
        return None
    value_range, is_positive, last_value = float(np.ptp(values)), bool(values.min() >= 0), float(values[-1])
    season = np.zeros(length)
    if frequency := context.periodicity[0]:
        values = values[-round(min(MAX_CYCLES, len(values) * frequency // 1) / frequency) :]
        past_season, season = _extrapolate_season(values, 1 / frequency, length)
        values = values - past_season
    steps = np.diff(values[-256:])
    noise = _estimate_deviation(np.diff(steps)) / 6**0.5
    # The level is the mean of the longest recent stretch that is level within the noise.
    recent = values[::-1][:64]
    means = recent.cumsum() / np.arange(1, len(recent) + 1)
    errors = 2.5 * noise / np.arange(1, len(recent) + 1) ** 0.5
    is_consistent = np.maximum.accumulate(means - errors) <= np.minimum.accumulate(means + errors)
    level = float(means[max(1, int(is_consistent.sum()) // 2) - 1] if not is_consistent.all() else means[-1])
    value_range = max(value_range, 10 * noise) or abs(level) / 2
    slope = _estimate_slope(values[-64:], noise)
    level = level if not slope else float(np.mean(values[-8:] + slope * np.arange(len(values[-8:]))[::-1]))
    earlier_level = np.quantile(values, 0.9 if level < values.mean() else 0.1)
    change = level - float(earlier_level) if abs(level - earlier_level) > 4 * noise else 0.0
    return History(
        level, noise, _estimate_deviation(steps), season, last_value, value_range, slope, change, is_positive
    )
