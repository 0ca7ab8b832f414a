"""Detect series that reproduce a training window, up to offset and scale.

Real windows also resemble one another, so the threshold is relative to the distances of real held-out windows.
"""

import numpy as np
import pandas as pd

from t2sfast.evaluation.metrics import Windows, normalize_rows

THRESHOLD_QUANTILE, THRESHOLD_FACTOR = 0.05, 0.5  # the threshold is half the 5th percentile of the real distances
MIN_THRESHOLD = 1e-3  # allows for rounding error
MAX_COMPARISON_LENGTH = 512  # longer windows are resampled or cropped
CHUNK_SIZE, CHUNK_POINT_COUNT = 2**12, 2**21  # limits on the training windows of one matrix product


def resample_window(x: np.ndarray, length: int) -> np.ndarray:
    return x if len(x) == length else np.interp(np.linspace(0, len(x) - 1, length), np.arange(len(x)), x)


def _normalize_windows(windows: Windows, length: int) -> np.ndarray:
    """Return rows of norm 1. The columns of a window are standardized separately, and then concatenated."""
    if isinstance(windows, np.ndarray) and windows.ndim == 3:
        columns = normalize_rows(np.ascontiguousarray(windows.transpose(0, 2, 1)))
        return normalize_rows(columns.reshape(len(windows), -1), center=False)
    return normalize_rows(np.array([resample_window(x, length) for x in windows]))


def find_nearest_windows(
    windows: Windows, training_windows: Windows, length: int, excluded_ranges: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's distance to its nearest training window, and the index of that training window.

    The search is exhaustive, except that it skips the (start, stop) indices in each window's row of `excluded_ranges`.
    Windows are vectors, which are resampled to `length`, or one (count, length, columns) array. A distance is the RMS
    difference after standardizing, or NaN for a constant window or one whose candidates are all excluded.
    """
    queries = _normalize_windows(windows, length)
    float32_queries, chunk_size = queries.astype(np.float32), min(CHUNK_SIZE, CHUNK_POINT_COUNT // queries.shape[1] + 1)
    max_similarity, indices = np.full(len(queries), -np.inf), np.zeros(len(queries), int)
    for start in range(0, len(training_windows), chunk_size):
        chunk = _normalize_windows(training_windows[start : start + chunk_size], length)
        similarity = float32_queries @ chunk.astype(np.float32).T
        if excluded_ranges is not None:
            ranges = (excluded_ranges - start).clip(0, len(chunk))
            for row in np.flatnonzero(ranges[:, 0] < ranges[:, 1]):
                similarity[row, slice(*ranges[row])] = -np.inf
        chunk_indices = similarity.argmax(1)
        chunk_max = similarity[np.arange(len(queries)), chunk_indices]
        indices = np.where(chunk_max > max_similarity, start + chunk_indices, indices)
        max_similarity = np.maximum(max_similarity, chunk_max)
    neighbors: Windows = (
        training_windows[indices]
        if isinstance(training_windows, np.ndarray)
        else [training_windows[i] for i in indices]
    )
    distances = np.linalg.norm(queries - _normalize_windows(neighbors, length), axis=1)
    return np.where(queries.any(1) & np.isfinite(max_similarity), distances, np.nan), indices


def compute_copy_threshold(real_distances: np.ndarray) -> float:
    """Return the distance below which a series counts as a copy, given the distances of real held-out windows."""
    distances = real_distances[~np.isnan(real_distances)]
    quantile = float(np.quantile(distances, THRESHOLD_QUANTILE)) if len(distances) else 0
    return max(THRESHOLD_FACTOR * quantile, MIN_THRESHOLD)


def compute_copy_metrics(distances: np.ndarray, real_distances: np.ndarray) -> dict[str, float]:
    """Return the median of `distances`, ignoring NaN, and the fraction of them below the copy threshold."""
    return {
        "nearest": pd.Series(distances).median(),
        "copies": float((distances < compute_copy_threshold(real_distances)).mean()),
    }
