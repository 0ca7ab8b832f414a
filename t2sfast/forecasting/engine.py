"""The interface between `BaseForecaster` and a kind of model, and the noise that every kind uses."""

import hashlib
from abc import ABC, abstractmethod
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from t2sfast.forecasting.history import History
from t2sfast.utils import philox
from t2sfast.utils.model_directory import PathLike

MIN_STRATIFIED_SAMPLES = 20  # with fewer paths, evenly spaced quantiles would truncate too much of the tails
CPU_MAX_POINTS_PER_CALL, GPU_MAX_POINTS_PER_CALL = 100_000, 4_000_000  # of noise; a CPU's activations fit in its cache


class Engine(ABC):
    """Draws sample paths from validated histories."""

    max_horizon: int | None = None  # set if the network has a fixed output length
    variable_count = 1  # over 1 if the network takes exactly that many variables together
    min_length = 2  # of a history, in known values
    is_pretrained = False  # whether it reads masked gaps, calendars and covariates, and any number of variables

    @abstractmethod
    def sample_paths(
        self, histories: list[History], horizon: int, sample_count: int, seed: int, marginals_only: bool
    ) -> list[np.ndarray]:
        """Return float64 (variables, sample_count, horizon) for each history. A `RowError` names a bad history.

        With `marginals_only`, only the samples of each single step need to have the right distribution.
        """

    def save(self, directory: PathLike, config: dict[str, Any]) -> None:
        """Write a forecaster directory whose `config.json` includes `config`."""
        raise NotImplementedError(f"{type(self).__name__} cannot be saved")


def compute_noise_key(values: np.ndarray) -> int:
    """A 63-bit hash of a history, so that its noise does not depend on the batch."""
    canonical = np.nan_to_num(values, nan=np.inf) + 0.0  # one bit pattern for every NaN, and one for ±0
    return int.from_bytes(hashlib.blake2b(canonical.astype("<f8").tobytes(), digest_size=8).digest(), "little") >> 1


def sample_keyed_noise(values: np.ndarray, sample_count: int, horizon: int, seed: int) -> np.ndarray:
    """Return float32 (sample_count, variables, horizon), keyed only by `seed` and `values` (variables, time)."""
    rows, counts = np.full(sample_count, compute_noise_key(values)), np.full(sample_count, len(values) * horizon)
    return philox.sample_normal(seed, rows, np.arange(sample_count), counts).reshape(sample_count, -1, horizon)


@lru_cache(8)
def compute_normal_quantiles(count: int) -> np.ndarray:
    """The midpoints of `count` equally probable intervals."""
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
