"""The length and value range of the observed context in inpainting. Training and generation must agree on both."""

import numpy as np


def get_context_limit(span_length: int) -> int:
    """Return the maximum number of known points that the denoiser receives on each side of a span."""
    return max(32, 2 * span_length)


def compute_context_range(known: np.ndarray) -> tuple[float, float]:
    """Return the (low, high) range that normalizes `known`, or NaN if every value is NaN.

    The range is padded to a multiple of the noise level, so that a spike stands out from a flat, noisy history.
    """
    values = known[~np.isnan(known)]
    if not len(values):
        return np.nan, np.nan
    second_differences = np.abs(np.diff(known, 2))
    second_differences = second_differences[~np.isnan(second_differences)]
    low, high = values.min(), values.max()
    half_range = max((high - low) / 2, 5 * np.median(second_differences) if len(second_differences) >= 6 else 0)
    if len(values) < 8:  # too few values to estimate a range
        half_range = max(half_range, abs(low + high) / 8)
    return (low + high) / 2 - half_range, (low + high) / 2 + half_range
