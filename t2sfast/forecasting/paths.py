"""The host side of path sampling: the denoiser's conditioning, its noise and its solver.

The flow maps white noise to the normal scores of a forecast's errors, along `sin(angle) * data + cos(angle) * noise`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from t2sfast.diffusion.solvers import take_midpoint_step
from t2sfast.forecasting.features.rows import compute_nan_mean
from t2sfast.models.forecast.config import QUANTILE_LEVELS, TILE_LENGTH

LOWER, MEDIAN, UPPER = (QUANTILE_LEVELS.index(level) for level in (0.05, 0.5, 0.95))


def to_angle(fraction: Any) -> Any:
    """Map 0 to 1 onto 0 to π/2, slowly at both ends, where the velocity changes fastest."""
    return np.pi / 2 * fraction**2 * (3 - 2 * fraction)


def pad_to_tiles(x: np.ndarray) -> np.ndarray:
    """Pad the last axis with zeros to a multiple of `TILE_LENGTH`, as float32."""
    return np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, -x.shape[-1] % TILE_LENGTH)]).astype(np.float32)


def build_path_features(quantiles: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return (rows, PATH_FEATURE_COUNT, padded steps) from the network's `quantiles`. The first feature is a mask."""
    lower, median, upper = (quantiles[..., index].astype(np.float64) for index in (LOWER, MEDIAN, UPPER))
    width = upper - lower + 1e-6
    log_width = np.log(width * units)
    steps = np.broadcast_to(np.arange(1, units.shape[1] + 1), units.shape)
    features = [
        np.ones_like(width),
        log_width - log_width[:, :1],
        log_width - log_width.mean(1, keepdims=True),
        np.log(width / 3),
        4 * (upper - median) / width - 2,
        np.log(steps) / 2 - 1,
        1 / steps,
        np.log(steps[:, -1:] * np.ones_like(width)) / 2 - 1.5,
    ]
    return pad_to_tiles(np.stack(features, 1).clip(-3, 3))


def integrate_flow(
    compute_velocity: Callable[[np.ndarray, float], np.ndarray], noise: np.ndarray, step_count: int
) -> np.ndarray:
    def apply_velocity(origin: np.ndarray, z: np.ndarray, angle: float, start: float, stop: float) -> np.ndarray:
        return origin + (stop - start) * compute_velocity(z, angle)

    for start, stop in pairwise(to_angle(np.linspace(0, 1, step_count + 1)).tolist()):
        noise = take_midpoint_step(apply_velocity, noise, start, stop)
    return noise


def estimate_variable_mixing(values: np.ndarray, period: int, horizon: int) -> np.ndarray:
    """Return the square root of the correlation of the changes of `values` (variables, time) over whole periods."""
    length = values.shape[1]
    period = period if 3 * period <= length else 1
    correlation = np.zeros((len(values), len(values)))
    for lag in period, period * max(min(horizon // 2, length // 8) // period, 1):
        changes = values[:, lag:] - values[:, : length - lag]
        changes = changes - compute_nan_mean(changes)
        changes = np.nan_to_num(changes / (compute_nan_mean(np.abs(changes)) + 1e-300)).clip(-4, 4)
        correlation += changes @ changes.T
    correlation += 0.5 * np.eye(len(values))  # shrinks an estimate from few points toward independence
    deviations = np.sqrt(correlation.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(correlation / deviations / deviations[:, None])
    return (eigenvectors * np.sqrt(eigenvalues.clip(min=0))) @ eigenvectors.T
