"""Fill missing values with random draws that have the noise and the relations of the observed ones.

Whitening needs complete windows, and interpolated values would make them smoother than the data.
"""

import numpy as np

MAX_REGRESSION_ROWS = 100_000
MIN_ROWS_PER_REGRESSOR = 10


def impute_missing_values(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` (rows, columns) without NaN. Each column is regressed on the more complete ones."""
    is_missing, values = np.isnan(values), values.copy()
    order = np.argsort(is_missing.sum(0), kind="stable")
    for position, column in enumerate(order):
        if not is_missing[:, column].any():
            continue
        observed_rows = np.flatnonzero(~is_missing[:, column])
        regressors = values[:, order[: min(position, len(observed_rows) // MIN_ROWS_PER_REGRESSOR)]]
        rows = observed_rows[:: -(-len(observed_rows) // MAX_REGRESSION_ROWS)]
        prediction = regressors @ np.linalg.lstsq(regressors[rows], values[rows, column], rcond=1e-4)[0]
        filled = prediction + _fill_residuals(values[:, column] - prediction, observed_rows)
        np.copyto(values[:, column], filled, where=is_missing[:, column])
    return values


def _fill_residuals(residuals: np.ndarray, observed_rows: np.ndarray) -> np.ndarray:
    """Fill each gap with residuals from other rows, joined to its edges by the conditional mean of an AR(1) process."""
    observed, rows = residuals[observed_rows], np.flatnonzero(np.isnan(residuals))
    donor = np.resize(np.concatenate([observed, observed[::-1]]), len(residuals) + len(observed) // 2)
    donor = donor[len(observed) // 2 :]
    correlation = np.clip(observed[1:] @ observed[:-1] / (observed @ observed + 1e-12), 0, 0.9999)
    # A gap at either end of the table has an edge at infinity.
    edges, errors = np.r_[-np.inf, observed_rows, np.inf], np.r_[0, observed - donor[observed_rows], 0]
    following = np.searchsorted(edges, rows)
    left, right = correlation ** (rows - edges[following - 1]), correlation ** (edges[following] - rows)
    correction = left * (1 - right**2) * errors[following - 1] + right * (1 - left**2) * errors[following]
    filled = residuals.copy()
    filled[rows] = donor[rows] + correction / (1 - (left * right) ** 2)
    return filled
