"""Choose a short and a long seasonal period for each series, from its time step and its values. 1 means none."""

import numpy as np

from t2sfast.forecasting.features.rows import compute_nan_quantiles, compute_weighted_mean, gather_rows

DAYS_PER_YEAR = 365.25
MAX_DETECTION_LENGTH = 4096
DAILY_PERIODS = (24, 48, 96, 144, 288)  # a weekly period is assumed with these
COMMON_PERIODS = (4, 7, 12, 52, 168, 336, 365, 672, 1008, *DAILY_PERIODS)
PARAMETER_PENALTY, UNCOMMON_PERIOD_PENALTY = 2.5, 12  # in units of twice the log likelihood
CALENDAR_OVERRIDE_SCORE = 15  # the margin by which a detected period must improve on the calendar's
HARMONIC_COUNT, MIN_SMOOTH_PERIOD = 3, 20


def get_calendar_periods(step_days: float) -> tuple[int, int]:
    """`step_days` is the mean time step: 1.4 for weekdays only, and NaN without timestamps."""
    if not step_days < 200:
        return 1, 1
    if step_days > 6:
        return round(DAYS_PER_YEAR / step_days), 1
    if step_days > 0.75:
        return round(7 / step_days), 1
    cycles = [round(days / step_days) for days in (1 / 1440, 1 / 24, 1, 7)]
    short, long = [1, 1, *(cycle for cycle in cycles if 1 < cycle <= 2016)][-2:]
    return (short, long) if short > 1 else (long, 1)


def _detrend(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with outliers compressed, no linear trend and 0 where missing, and a mask of the known points."""
    weights = (~np.isnan(values)).astype(np.float64)
    x = np.nan_to_num(values - compute_nan_quantiles(values, [0.5]))
    x /= compute_weighted_mean(np.abs(x), weights) + 1e-300
    x = np.arcsinh(x / 4)
    ramp = np.arange(x.shape[1]) * weights
    x, ramp = ((item - compute_weighted_mean(item, weights)) * weights for item in (x, ramp))
    x -= ramp * (np.vecdot(x, ramp) / (np.vecdot(ramp, ramp) + 1e-9))[:, None]
    return x, weights


def _prewhiten(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Remove the lag-1 autocorrelation."""
    correlation = np.vecdot(x[:, 1:], x[:, :-1]) / (np.vecdot(x, x) + 1e-12)
    weights = weights[:, 1:] * weights[:, :-1]
    x = (x[:, 1:] - correlation.clip(0, 1)[:, None] * x[:, :-1]) * weights
    limit = 8 * compute_weighted_mean(np.abs(x), weights)
    x = x.clip(-limit, limit)
    return (x - compute_weighted_mean(x, weights)) * weights


def _explain_variance(x: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of variance that a mean for each phase explains, and that a few harmonics do.

    Column i is for the period i + 1.
    """
    length = x.shape[1]
    spectrum = np.fft.rfft(x, 1 << (2 * length).bit_length())
    power = spectrum.real**2 + spectrum.imag**2
    autocovariance = np.fft.irfft(power)[:, :length]
    periods = np.arange(1, (length + 1) // 2 + 1)
    multiple_counts = (length - 1) // periods
    starts = multiple_counts.cumsum() - multiple_counts
    lags = (np.arange(multiple_counts.sum()) - starts.repeat(multiple_counts) + 1) * periods.repeat(multiple_counts)
    comb = np.add.reduceat(autocovariance[:, lags], starts, 1) / (autocovariance[:, :1] + 1e-12)
    cycles = counts / periods
    # The last term corrects for phases that occur once more than the others.
    explained = (1 + 2 * comb) / (cycles + (cycles % 1) * (1 - cycles % 1) / cycles)
    bins = np.rint(np.arange(1, HARMONIC_COUNT + 1)[:, None] * 2 * (power.shape[1] - 1) / periods).astype(int)
    return explained, 2 * power.take(bins, 1, mode="clip").sum(1) / (counts * autocovariance[:, :1] + 1e-12)


def _score_periods(x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return (rows, periods + 1): the penalized gain in likelihood from a season of each period."""
    by_phases, by_harmonics = _explain_variance(x, counts)
    periods = np.arange(1, by_phases.shape[1] + 1)
    scores = -(counts - periods / 2) * np.log1p(-by_phases.clip(0, 0.995)) - PARAMETER_PENALTY * (periods - 1)
    smooth_scores = -counts * np.log1p(-by_harmonics.clip(0, 0.9)) - PARAMETER_PENALTY * 2 * HARMONIC_COUNT
    scores = np.where(periods >= MIN_SMOOTH_PERIOD, np.maximum(scores, smooth_scores), scores)
    scores = np.where(np.isin(periods, COMMON_PERIODS), scores, 0.85 * scores - UNCOMMON_PERIOD_PENALTY)
    scores[2 * periods > counts + 1] = -np.inf
    scores[:, 0] = 0
    return np.pad(scores, ((0, 0), (1, 0)), constant_values=-np.inf)


def _refine_periods(periods: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """Move each of `periods` (rows, 1) by up to 8%, if that explains far more of the variance before prewhitening."""
    neighbors = np.rint(periods * np.linspace(0.92, 1.08, 33)).astype(int).clip(1, explained.shape[1])
    fractions = gather_rows(explained, neighbors - 1)
    is_better = fractions.max(1, keepdims=True) > np.maximum(1.15 * gather_rows(explained, periods - 1), 0.5)
    return np.where(is_better, gather_rows(neighbors, fractions.argmax(1, keepdims=True)), periods)


def find_periods(values: np.ndarray, step_days: np.ndarray) -> np.ndarray:
    """Return int64 (rows, 2) for `values` (rows, time) with NaN for missing values, and `step_days` (rows,)."""
    calendar_periods = np.array([get_calendar_periods(step) for step in step_days.tolist()])
    if values.shape[1] < 6:
        return calendar_periods
    x, weights = _detrend(values[:, -MAX_DETECTION_LENGTH:])
    counts = weights.sum(1, keepdims=True).clip(min=2) - 1
    scores = _score_periods(_prewhiten(x, weights), counts)
    best = scores.argmax(1, keepdims=True)
    candidates = np.arange(scores.shape[1]).clip(min=1)
    best_score = gather_rows(scores, best)
    is_divisor = (best % candidates == 0) & (candidates < best) & (scores > np.where(best < 60, 0.6, 0.3) * best_score)
    preferred_scores = scores + 0.3 * best_score * np.isin(candidates, DAILY_PERIODS)
    divisor = np.where(is_divisor, preferred_scores, 0).argmax(1, keepdims=True)
    is_daily = np.isin(best, DAILY_PERIODS) & (counts >= 10 * best)
    is_nested = (divisor > 1) & ~is_daily
    explained = _explain_variance(x[:, 1:], counts)[0]
    best, divisor = _refine_periods(best, explained), _refine_periods(divisor, explained)
    assumed_period = np.where(np.isin(best, DAILY_PERIODS), 7 * best, np.where(best == 7, 364, 1))
    detected = np.where(is_nested, np.hstack([divisor, best]), np.hstack([best, assumed_period]))

    short, long = calendar_periods[:, :1], calendar_periods[:, 1:]
    calendar_score = np.maximum(gather_rows(scores, calendar_periods).max(1, keepdims=True), 0)
    is_extra = (best_score > 1.2 * calendar_score + CALENDAR_OVERRIDE_SCORE) & (np.maximum(short, long) % best != 0)
    is_extra &= np.abs(best - short) > 0.1 * short
    combined = np.where(short > 1, np.sort(np.hstack([short, best])), detected)
    return np.where(np.isnan(step_days)[:, None], detected, np.where(is_extra, combined, calendar_periods))
