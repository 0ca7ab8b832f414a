"""Batched operations on the last axis of (rows, time) arrays."""

import numpy as np


def gather_rows(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `x[row, indices[row]]`, with `indices` (rows, ...) clipped to the valid range."""
    offsets = np.arange(0, x.size, x.shape[1]).reshape(-1, *[1] * (indices.ndim - 1))
    return x.ravel().take(indices.clip(0, x.shape[1] - 1) + offsets)


def gather_or_nan(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`gather_rows`, with NaN where an index is out of range."""
    return np.where((indices >= 0) & (indices < x.shape[1]), gather_rows(x, indices), np.nan)


def compute_prefix_sums(x: np.ndarray) -> np.ndarray:
    """Return float64 (rows, time + 1), in which entry t is the sum of the first t points."""
    sums = np.zeros((len(x), x.shape[1] + 1))
    x.cumsum(1, np.float64, sums[:, 1:])
    return sums


def compute_weighted_mean(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the last axis, and keep it with size 1. The result is 0 where the weights sum to 0."""
    return (np.vecdot(x, weights) / np.maximum(weights.sum(-1), 1e-20))[..., None]


def compute_nan_mean(x: np.ndarray) -> np.ndarray:
    """`np.nanmean` of the last axis with `keepdims`, without a warning where every value is NaN."""
    is_known = ~np.isnan(x)
    count = is_known.sum(-1, keepdims=True)
    return np.where(is_known, x, 0).sum(-1, keepdims=True) / np.where(count > 0, count, np.nan)


def compute_nan_quantiles(x: np.ndarray, levels: list[float]) -> np.ndarray:
    """`np.nanquantile` of the last axis, with `levels` as the last axis. It avoids NumPy's loop over rows."""
    ordered = np.sort(x.reshape(-1, x.shape[-1]))
    ranks = ((~np.isnan(ordered)).sum(1, keepdims=True) - 1) * np.array(levels)
    lower, upper = gather_rows(ordered, np.floor(ranks).astype(int)), gather_rows(ordered, np.ceil(ranks).astype(int))
    return (lower + (upper - lower) * (ranks % 1)).reshape(*x.shape[:-1], len(levels))


def fill_forward(x: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Replace each unobserved point with the previous observed point, or at the start with the first."""
    first_index = is_observed.argmax(1, keepdims=True)
    return gather_rows(x, np.maximum.accumulate(np.where(is_observed, np.arange(x.shape[1]), first_index), 1))


def compute_centered_mean(x: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The moving average of `widths` (rows, 1) points, extrapolated linearly over half a window at both ends."""
    length, first_index = x.shape[1], (weights > 0).argmax(1, keepdims=True)
    widths = np.minimum(widths, length - first_index)
    last_start, starts = length - widths, np.arange(length)
    sums, counts = compute_prefix_sums(x * weights), compute_prefix_sums(weights)
    window_counts = gather_rows(counts, starts + widths) - counts[:, :-1]
    means = (gather_rows(sums, starts + widths) - sums[:, :-1]) / np.maximum(window_counts, 1e-9)
    means = means.astype(np.float32)
    baseline = np.minimum(widths, last_start - first_index)
    edges = gather_rows(means, np.hstack([first_index, first_index + baseline, last_start - baseline, last_start]))
    slopes = (edges[:, 1::2] - edges[:, ::2]) / np.maximum(widths, 1).astype(np.float32)
    starts = starts - widths // 2
    clipped_starts = starts.clip(first_index, last_start)
    overhang = (starts - clipped_starts).astype(np.float32)
    return gather_rows(means, clipped_starts) + overhang * np.where(overhang < 0, slopes[:, :1], slopes[:, 1:])
