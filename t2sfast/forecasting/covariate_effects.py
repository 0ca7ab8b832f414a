"""Estimate the effect of covariates from one series' history, by sparse Bayesian regression.

The effect is removed from the history, the network forecasts what remains, and the future effect is added back.
"""

from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.features.rows import compute_nan_mean, compute_prefix_sums, fill_forward

HARMONIC_COUNT = 5  # of the daily cycle, by which the effect of a flag may vary
MIN_CYCLES = 3  # for a seasonal profile to be estimated
MIN_LEVEL_WIDTH = 28
EVIDENCE_FACTOR = 2.0  # multiplies the noise variance, so that a term needs stronger evidence
MAX_WHITENING = 0.5


class CovariateEffect(NamedTuple):
    """An additive effect on `asinh(value / knee)`, or on the value if `knee` is 0."""

    effect: np.ndarray  # (time + horizon,)
    knee: float

    def remove_from(self, history: np.ndarray) -> np.ndarray:
        return _shift_values(history, -self.effect[: len(history)], self.knee)

    def add_to(self, future: np.ndarray) -> np.ndarray:
        """`future` is (..., horizon)."""
        return _shift_values(future, self.effect[len(self.effect) - future.shape[-1] :], self.knee)


def _shift_values(values: np.ndarray, shift: np.ndarray, knee: float) -> np.ndarray:
    shifted = knee * np.sinh(np.arcsinh(values / knee) + shift) if knee else values + shift
    return np.where(shift == 0, values, shifted)


def _average_neighbors(x: np.ndarray, mask: np.ndarray, before: int, after: int) -> np.ndarray:
    indices = np.arange(x.shape[1])
    starts, stops = (indices - before).clip(min=0), (indices + after + 1).clip(max=x.shape[1])
    sums, counts = compute_prefix_sums(x * mask), compute_prefix_sums(mask[None])
    return (sums[:, stops] - sums[:, starts]) / (counts[:, stops] - counts[:, starts]).clip(min=1)


def _average_phases(x: np.ndarray, mask: np.ndarray, period: int) -> np.ndarray:
    """Return (rows, period)."""
    sums, counts = (
        np.pad(item, ((0, 0), (0, -x.shape[1] % period))).reshape(len(item), -1, period).sum(1)
        for item in (x * mask, mask[None])
    )
    return sums / counts.clip(min=1)


def _remove_level_and_season(x: np.ndarray, mask: np.ndarray, period: int) -> np.ndarray:
    half_width = period * -(-MIN_LEVEL_WIDTH // period) // 2 * (2 if period > 60 else 1)
    x = x - _average_phases(x, mask, period)[:, np.arange(x.shape[1]) % period]
    x = x - _average_neighbors(x, mask, half_width, half_width)
    return (x - _average_phases(x, mask, period)[:, np.arange(x.shape[1]) % period]) * mask


def _build_terms(
    covariates: np.ndarray, length: int, season: np.ndarray, times: np.ndarray | None, step_days: float
) -> np.ndarray:
    """Return (terms, time + horizon). Every term is 0 where its covariate has its median value."""
    total, indices = len(season), np.arange(len(season))
    is_subdaily = times is not None and step_days < 0.75
    day_length = max(round(1 / step_days), 1) if is_subdaily else 1
    flag_factors, harmonics = [season], list[np.ndarray]()
    if times is not None and step_days < 1.2:
        # On a holiday, a series often follows the profile of the weekend.
        for weekday in 5, 6:
            offsets = np.rint((weekday - (np.floor(times) + 3) % 7) / step_days).astype(int)
            targets = indices + offsets
            flag_factors.append(
                season.take(np.where(targets < total, targets, targets - round(7 / step_days)), mode="clip") - season
            )
    if times is not None and is_subdaily:
        angles = 2 * np.pi * np.arange(1, HARMONIC_COUNT + 1)[:, None] * (times % 1)
        harmonics = [wave for angle in angles for wave in (np.sin(angle), np.cos(angle))]
    terms = list[np.ndarray]()
    for values in covariates:
        past = values[:length][~np.isnan(values[:length])]
        if not len(past) or not (spread := np.ptp(past)):
            continue
        values = np.where(indices < length, fill_forward(values[None], ~np.isnan(values[None]))[0], values)
        x = (values - np.quantile(past, 0.5, method="lower")) / spread
        x = np.nan_to_num(x).clip(x[:length].min() - 0.25, x[:length].max() + 0.25)
        if len(np.unique(past)) == 2:
            terms += [x, *(x * factor for factor in (*flag_factors, *harmonics))]
            terms += [np.pad(x, day_length)[shift : shift + total] * (x == 0) for shift in (0, 2 * day_length)]
        else:
            knots = np.unique(np.quantile(x[:length], [0.2, 0.5, 0.8]))
            curves = [x, *(np.maximum(x - knot, 0) if knot >= 0 else np.minimum(x - knot, 0) for knot in knots)]
            terms += [*curves, *(curve * factor for curve in curves for factor in (season, *harmonics[:2]))]
            terms += [np.r_[x[:1], x[:-1]]]
        if is_subdaily:
            terms += [
                _average_neighbors(x[None], np.ones(total), max(day_length // share, 1), 0)[0] for share in (8, 1)
            ]
    return np.array(terms).reshape(-1, total)


def _fit_sparse_regression(terms: np.ndarray, target: np.ndarray, count: int, inflation: float) -> np.ndarray:
    """Automatic relevance determination (MacKay 1992). `inflation` accounts for autocorrelated errors."""
    norms = np.sqrt(np.vecdot(terms, terms)) + 1e-9 * np.sqrt(count)
    terms = terms / norms[:, None]
    gram, moments, total = terms @ terms.T, terms @ target, target @ target + 1e-300
    penalties = np.full(len(terms), 0.1)
    for _ in range(25):
        covariance = np.linalg.inv(gram + np.diag(penalties))
        weights, determined = covariance @ moments, (1 - penalties * covariance.diagonal()).clip(min=1e-9)
        residual = max(total - 2 * weights @ moments + weights @ gram @ weights, 1e-8 * total)
        noise = inflation * residual / max(count - determined.sum(), 1)
        penalties = (determined * noise / (weights**2 + 1e-30 * total)).clip(1e-4, 1e6)
    return np.where((penalties < 1e3) & (norms > 1e-6), weights / norms, 0)


def estimate_covariate_effect(
    history: np.ndarray, covariates: np.ndarray, periods: np.ndarray, times: np.ndarray | None, step_days: float
) -> CovariateEffect:
    """`history` is (time,), `covariates` (covariates, time + horizon), and `periods` comes from `find_periods`.

    An additive and a multiplicative effect are fitted, and the one with the lower error is returned.
    """
    length, total, is_known = len(history), covariates.shape[1], ~np.isnan(history)
    mask, count = is_known.astype(np.float64), int(is_known.sum())
    period = int(max([1, *periods[MIN_CYCLES * periods <= count]]))
    best, best_error = CovariateEffect(np.zeros(total), 0), np.inf
    knees = [0.0, 0.1 * np.nanmean(history)] if np.nanmin(history) >= 0 and np.nanmax(history) > 0 else [0.0]
    for knee in knees if count >= 8 else ():
        y = np.arcsinh(history / knee) if knee else history
        y = np.nan_to_num(y - compute_nan_mean(y))[None]
        profile = _average_phases(y, mask, period)[0]
        season = (profile / (profile.std() + 1e-300) * (period > 1))[np.arange(total) % period]
        terms = _build_terms(covariates, length, season, times, step_days)
        if not len(terms):
            break
        rows = _remove_level_and_season(np.vstack([y, terms[:, :length]]), mask, period)
        weights, residual = np.zeros(len(terms)), rows[0]
        for _ in range(2):
            correlation = np.clip(residual[1:] @ residual[:-1] / (residual @ residual + 1e-300), 0, 0.95)
            whitening = min(correlation, MAX_WHITENING)
            whitened = (rows[:, 1:] - whitening * rows[:, :-1]) * mask[1:]
            inflation = EVIDENCE_FACTOR * ((1 - whitening) / (1 - correlation)) ** 1
            weights = _fit_sparse_regression(whitened[1:], whitened[0], count - period, inflation)
            residual = rows[0] - weights @ rows[1:]
        error = np.nanmean(np.abs(_shift_values(history, -residual, knee) - history))
        if error < best_error:
            best, best_error = CovariateEffect(weights @ terms, knee), error
    return best
