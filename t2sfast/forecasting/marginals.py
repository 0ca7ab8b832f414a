"""Each forecast step's distribution: a piecewise linear map from a normal score to a value, through the quantiles."""

from statistics import NormalDist

import numpy as np

from t2sfast.forecasting.nonnegativity import compute_sign_statistics, infer_lower_bound
from t2sfast.models.forecast.config import QUANTILE_LEVELS

KNOTS = np.array([NormalDist().inv_cdf(level) for level in QUANTILE_LEVELS])
MIN_SUPPORT_EVIDENCE = 8  # known values, for a series to be taken as integer or as constant


def evaluate_quantile_function(quantiles: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Map `quantiles` (..., steps, levels) and `scores` (samples,) to (..., samples, steps). Tails are extrapolated."""
    lower = (KNOTS.searchsorted(scores) - 1).clip(0, len(KNOTS) - 2)
    fractions = ((scores - KNOTS[lower]) / np.diff(KNOTS)[lower])[:, None]
    samples = np.diff(quantiles).mT.take(lower, -2) * fractions
    samples += quantiles.mT.take(lower, -2)
    return samples


def compute_normal_scores(quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Invert the quantile function at `values` (..., steps)."""
    lower = ((quantiles < values[..., None]).sum(-1) - 1).clip(0, len(KNOTS) - 2)
    start, stop = (np.take_along_axis(quantiles, (lower + offset)[..., None], -1)[..., 0] for offset in (0, 1))
    return KNOTS[lower] + np.diff(KNOTS)[lower] * (values - start) / np.maximum(stop - start, 1e-9)


def restrict_to_support(samples: np.ndarray, histories: np.ndarray) -> np.ndarray:
    """Give `samples` (rows, samples, steps) the integrality, bound and zeros of `histories` (rows, time), in place."""
    statistics = compute_sign_statistics(histories)
    has_evidence = (~np.isnan(histories)).sum(1) >= MIN_SUPPORT_EVIDENCE
    rows = has_evidence & statistics.is_integer[:, 0]
    samples[rows] = np.rint(samples[rows]) + 0.0
    rows = infer_lower_bound(histories)[:, 0] == 0
    smallest = histories[rows].min(1, where=histories[rows] > 0, initial=np.inf)
    thresholds = np.where(statistics.is_zero_inflated[rows, 0], smallest / 2, 0)
    selected, limits = samples[rows], thresholds[:, None, None]
    samples[rows] = np.where(selected > limits, selected, 0)
    minima, maxima = np.fmin.reduce(histories, 1), np.fmax.reduce(histories, 1)
    rows = has_evidence & (minima == maxima)
    samples[rows] = minima[rows, None, None]
    return samples
