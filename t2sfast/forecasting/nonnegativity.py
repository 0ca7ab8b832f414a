"""Infer whether a series is non-negative: from its history, and for a legacy forecaster from its training series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The minimum step-to-step variance of count data, relative to a Poisson count's. Integer temperatures are far below it.
MIN_COUNT_DISPERSION = 0.5
ZERO_INFLATION_THRESHOLD = 0.25  # a fraction of zeros that a series does not reach just by crossing zero


class SignStatistics(NamedTuple):
    """Each field is a boolean array of shape (variables, 1)."""

    has_negatives: np.ndarray
    is_integer: np.ndarray
    has_repeated_zeros: np.ndarray
    is_zero_inflated: np.ndarray
    is_count_like: np.ndarray


def compute_sign_statistics(values: np.ndarray) -> SignStatistics:
    """`values` is (variables, time), with NaN for missing values."""
    observed_count, differences = (~np.isnan(values)).sum(1), np.diff(values)
    zero_count, is_integer = (values == 0).sum(1), ~(np.abs(values - values.round()) > 0).any(1)
    variance = np.nansum(np.square(differences), 1) / (~np.isnan(differences)).sum(1).clip(min=1) / 2
    is_dispersed = variance >= MIN_COUNT_DISPERSION * np.nansum(values, 1) / observed_count.clip(min=1)
    return SignStatistics(
        has_negatives=(values < 0).any(1)[:, None],
        is_integer=is_integer[:, None],
        has_repeated_zeros=(zero_count > 1)[:, None],
        is_zero_inflated=(zero_count > np.maximum(ZERO_INFLATION_THRESHOLD * observed_count, 1))[:, None],
        is_count_like=(is_integer & is_dispersed)[:, None],
    )


def infer_lower_bound(
    history: np.ndarray,
    lower_bound: ArrayLike = -np.inf,
    has_negatives: ArrayLike = False,
    is_integer: ArrayLike = False,
) -> np.ndarray:
    """Return 0 or -inf, of shape (variables, 1). The last three arguments are a legacy `ForecastScaler`'s.

    `history` may be a segment of a training series that is too short to classify. It is treated as one unless only
    one of the two is integer-valued.
    """
    statistics, integer_mask = compute_sign_statistics(history), np.asarray(is_integer, bool)
    matches_signed = np.asarray(has_negatives, bool) & (statistics.is_integer == integer_mask)
    matches_nonnegative = (np.asarray(lower_bound) == 0) & (statistics.is_integer | ~integer_mask)
    is_bounded = (
        matches_nonnegative
        | statistics.is_zero_inflated
        | ((statistics.has_repeated_zeros | statistics.is_count_like) & ~matches_signed)
    )
    return np.where(is_bounded & ~statistics.has_negatives, 0, -np.inf)
