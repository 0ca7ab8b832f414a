"""Mix a series with other columns so that its sample correlations with them have stated values."""

import warnings

import numpy as np

from t2sfast.specification.processes import filter_autoregressive

MAX_PERSISTENCE = 0.9995


def _standardize(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean()) / (values.std() or 1))


def _compute_changes(values: np.ndarray) -> np.ndarray:
    """Return the log returns of a positive series, and otherwise its differences."""
    return np.diff(np.log(values) if values.min() > 0 else values)


def _mix_series(own: np.ndarray, sources: list[np.ndarray], coefficients: list[float]) -> np.ndarray:
    """Return a standardized combination of `sources` and of the part of `own` that is orthogonal to them."""
    basis, targets = np.array([_standardize(x) for x in sources]), np.array(coefficients)
    inverse = np.linalg.pinv(basis @ basis.T / len(own), 1e-10, hermitian=True)
    residual = _standardize(own)
    residual -= (inverse @ (basis @ residual) / len(own)) @ basis
    weights = inverse @ targets
    if (explained_variance := float(weights @ targets)) > 1 + 1e-9:
        message = f"the correlations {coefficients} are impossible together, given those between their columns"
        warnings.warn(f"{message}; all are reduced by one factor", stacklevel=2)
    return _standardize(weights @ basis + max(0, 1 - explained_variance) ** 0.5 * _standardize(residual))


def correlate_levels(own: np.ndarray, sources: list[np.ndarray], coefficients: list[float]) -> np.ndarray:
    """Return a series with the mean and the deviation of `own`, and `coefficients` as its correlations."""
    return np.asarray(own.mean() + own.std() * _mix_series(own, sources, coefficients))


def correlate_returns(own: np.ndarray, sources: list[np.ndarray], coefficients: list[float]) -> np.ndarray:
    """Like `correlate_levels`, for the changes between consecutive points. The first value is kept."""
    changes = correlate_levels(_compute_changes(own), [_compute_changes(x) for x in sources], coefficients)
    path = np.append(0, changes.cumsum())
    return np.asarray(own[0] * np.exp(path) if own.min() > 0 else own[0] + path)


def imitate_series(source: np.ndarray, noise: np.ndarray, imitates_returns: bool) -> np.ndarray:
    """Filter white `noise` to the scale and the lag-1 autocorrelation of `source`, or to the size of its steps."""
    if imitates_returns:
        path = np.append(0, _compute_changes(source).std() * noise[1:].cumsum())
        return np.asarray(source[0] * np.exp(path) if source.min() > 0 else source[0] + path)
    persistence = np.clip(1 - np.diff(source).var() / (2 * source.var() or 1), 0, MAX_PERSISTENCE)
    return np.asarray(source.mean() + source.std() * _standardize(filter_autoregressive(noise, persistence)))
