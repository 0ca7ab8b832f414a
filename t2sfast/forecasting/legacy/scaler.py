"""The fitted state outside the network: normalization of histories, and sampling of correlated noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.engine import MIN_STRATIFIED_SAMPLES, compute_normal_quantiles, sample_keyed_noise

# The `ForecastScaler` field for each array key in profile.safetensors and profile.npz.
FIELD_BY_STORED_KEY = {
    "typical": "reference_statistics",
    "bounds": "feature_bounds",
    "still": "constant_scale",
    "floor": "lower_bound",
    "over_time": "temporal_cholesky",
    "across": "variable_cholesky",
    "signed": "has_negatives",
    "whole": "is_integer",
}


class NormalizedBatch(NamedTuple):
    """The network's three inputs, and the statistics that invert them. Each shape is preceded by (batch, variables)."""

    history: np.ndarray  # (context) float32, left-padded with zeros
    lengths: np.ndarray  # int64
    features: np.ndarray  # (4) float32: an in-distribution weight, and `compute_window_features` times that weight
    level: np.ndarray  # (1) float64
    scale: np.ndarray  # (1) float64


@dataclass
class ForecastScaler:
    """Statistics of the training data only. Numeric fields are float64."""

    reference_statistics: np.ndarray  # (variables, 3): median level, dispersion of levels, and median scale of windows
    feature_bounds: np.ndarray  # (2, variables, 3): the training range of `compute_window_features`
    constant_scale: np.ndarray  # (variables, 1): the scale assigned to a constant window
    lower_bound: np.ndarray  # (variables, 1): 0 if every series is non-negative with repeated zeros, otherwise -inf
    temporal_cholesky: np.ndarray  # (linear maps, horizon, horizon): upper factor of the errors' correlation over time
    variable_cholesky: np.ndarray  # (variables, variables): upper factor of their correlation across variables
    # (variables, 1) bool: whether every series has a negative value, and whether all values are integers.
    # The stored format allows both to be absent, and specifies these defaults.
    has_negatives: np.ndarray = field(default_factory=lambda: np.ones((1, 1), bool))
    is_integer: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), bool))

    def normalize(self, histories: np.ndarray) -> NormalizedBatch:
        """`histories` is float64 (batch, variables, context), with NaN only as left padding."""
        count, level, scale = compute_moments(histories)
        # A constant window's scale is at most 1% of its level, because the training series may be far larger.
        constant_scale = np.where(level == 0, self.constant_scale, np.minimum(self.constant_scale, np.abs(level) / 100))
        scale = np.where(scale > 0, scale, constant_scale)
        raw_features = compute_window_features(level, scale, self.reference_statistics)
        features = raw_features.clip(*self.feature_bounds)
        # The weight falls to 0 far outside `feature_bounds`, where only the normalized history is used.
        weight = (2 - np.abs(raw_features - features)[..., :2].max(-1, keepdims=True)).clip(0, 1)
        features[..., 2] -= self.feature_bounds[..., 2].mean(0)
        features = np.concatenate([weight, weight * features.clip(-4, 4)], -1).astype(np.float32)
        history = np.nan_to_num(_divide_or_zero(histories - level, scale)).astype(np.float32)
        return NormalizedBatch(history, count[..., 0].clip(min=2).astype(np.int64), features, level, scale)

    def sample_noise(self, history: np.ndarray, sample_count: int, seed: int) -> np.ndarray:
        """Return float32 (variables, sample_count, horizon), keyed only by `seed` and the values of `history`.

        At each step, the samples are replaced by evenly spaced quantiles of the same rank (Iman and Conover 1982).
        """
        noise = sample_keyed_noise(history, sample_count, self.temporal_cholesky.shape[-1], seed)
        # einsum avoids matmul, whose BLAS threads would keep spinning while the network needs the cores.
        noise = np.einsum("jk,sjh->ksh", self.variable_cholesky, noise, order="C")
        noise = np.einsum("ksh,khg->ksg", noise, np.ascontiguousarray(self.temporal_cholesky))
        if sample_count >= MIN_STRATIFIED_SAMPLES:
            np.put_along_axis(noise, noise.argsort(1), compute_normal_quantiles(sample_count)[:, None], 1)
        return noise.astype(np.float32)

    def denormalize(self, paths: np.ndarray, lower_bound: np.ndarray, batch: NormalizedBatch) -> np.ndarray:
        """Rescale `paths` (batch, variables, samples, horizon), and clip at `lower_bound` (batch, variables, 1)."""
        values = batch.level[..., None] + batch.scale[..., None] * paths
        return np.maximum(values, lower_bound[..., None])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {key: getattr(self, name) for key, name in FIELD_BY_STORED_KEY.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ForecastScaler":
        return cls(**{FIELD_BY_STORED_KEY.get(key, key): array for key, array in arrays.items()})


def compute_moments(histories: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, mean and standard deviation along the last axis, ignoring NaN; exact for a constant input."""
    is_observed = ~np.isnan(histories)
    count = is_observed.sum(-1, keepdims=True).clip(min=1)
    last_value = np.nan_to_num(histories[..., -1:])
    offsets = np.where(is_observed, histories - last_value, 0)
    mean = offsets.sum(-1, keepdims=True) / count
    return count, last_value + mean, np.sqrt(np.square((offsets - mean) * is_observed).sum(-1, keepdims=True) / count)


def compute_window_features(level: np.ndarray, scale: np.ndarray, reference_statistics: np.ndarray) -> np.ndarray:
    """Return `scale` and `level` relative to `reference_statistics`, and `level / scale`, each log-compressed."""
    median_level, level_dispersion, median_scale = np.split(reference_statistics, 3, -1)
    return np.concatenate(
        [
            np.log(_divide_or_zero(scale, median_scale).clip(1e-30, 1e30)),
            np.arcsinh(_divide_or_zero(level - median_level, level_dispersion)),
            np.arcsinh(_divide_or_zero(level, scale)),
        ],
        -1,
    )


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)
