"""Array preprocessing: validation, interpolation of missing values, outlier masking and subsampling."""

from typing import Any

import numpy as np

from t2sfast.utils.validation import is_iterable_argument, to_series

MAX_MAGNITUDE = 1e150  # its square is still finite in float64


def is_tabular(value: Any) -> bool:
    """Whether `value` is a DataFrame or a time-indexed Series, whose rows may be unsorted or skip timestamps."""
    return hasattr(value, "iloc") and (value.ndim > 1 or hasattr(value.index, "freq"))


def is_series_list(value: Any) -> bool:
    """Whether `value` is a list of series, as opposed to one series as a list of numbers."""
    return isinstance(value, list | tuple) and any(is_iterable_argument(item) for item in value)


def to_matrix(series: Any, name: str) -> np.ndarray:
    """Convert (time,) or (time, variables) to float64 (variables, time), with NaN for missing values."""
    if is_series_list(series) or getattr(series, "ndim", 1) > 1:
        try:
            array = series if hasattr(series, "ndim") else np.asarray(series)
        except ValueError:
            raise ValueError(f"the rows of {name} differ in length") from None
        if array.ndim != 2:
            raise ValueError(
                f"{name} must be (time,) or (time, variables), not {tuple(array.shape)}; pass several series as a list"
            )
        columns = {f"variable {index} of {name}": array[:, index] for index in range(array.shape[1])}
    else:
        columns = {name: series}
    if not columns:
        raise ValueError(f"{name} has no variables")
    values = np.array([to_series(column, label) for label, column in columns.items()], np.float64)
    if (np.abs(values) > MAX_MAGNITUDE).any():
        raise ValueError(f"{name} contains a value outside ±{MAX_MAGNITUDE:g}; use NaN for a missing value")
    return values


def interpolate_gaps(matrix: np.ndarray) -> np.ndarray:
    """Interpolate each row's interior NaNs linearly. Leading and trailing NaNs remain."""
    result = matrix.copy()
    for values in result:
        is_missing = np.isnan(values)
        if is_missing.any() and not is_missing.all():
            indices = np.flatnonzero(~is_missing)
            values[is_missing] = np.interp(np.flatnonzero(is_missing), indices, values[indices], np.nan, np.nan)
    return result


def mask_outliers(matrix: np.ndarray) -> np.ndarray:
    """The paper's 3-sigma rule: set values over three standard deviations from the row mean to NaN."""
    values = np.ma.masked_invalid(matrix)
    is_outlier = np.abs(values - values.mean(1, keepdims=True)) > 3 * values.std(1, keepdims=True)
    return np.where(is_outlier.filled(False), np.nan, matrix)


def sample_indices(count: int, max_count: int) -> np.ndarray:
    """Sample sorted window indices with a fixed seed. A regular stride could alias with a seasonal period."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, max_count), replace=False))


def take_last_points(matrix: np.ndarray, count: int) -> np.ndarray:
    """Return the last `count` columns, left-padded with NaN if there are fewer."""
    padding = np.full((len(matrix), max(count - matrix.shape[1], 0)), np.nan, matrix.dtype)
    return np.concatenate([padding, matrix[:, -count:]], 1)
