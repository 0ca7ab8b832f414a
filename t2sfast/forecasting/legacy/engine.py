"""Inference for the forecasters that release 0.1.0 fitted from scratch. They are loaded, but no longer fitted."""

from abc import abstractmethod
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.engine import CPU_MAX_POINTS_PER_CALL, GPU_MAX_POINTS_PER_CALL, Engine
from t2sfast.forecasting.history import History
from t2sfast.forecasting.legacy.scaler import ForecastScaler
from t2sfast.forecasting.nonnegativity import infer_lower_bound
from t2sfast.forecasting.preprocessing import interpolate_gaps, take_last_points
from t2sfast.utils.validation import RowError


class ContextWindow(NamedTuple):
    values: np.ndarray  # (variables, context), with missing values imputed
    noise_key: np.ndarray  # `values` without the network's imputations, whose last bits depend on the runtime
    lower_bound: np.ndarray  # (variables, 1), inferred from the entire history


class LegacyEngine(Engine):
    max_horizon: int

    def __init__(self, scaler: ForecastScaler, horizon: int, context: int, uses_gpu: bool) -> None:
        self.scaler, self.max_horizon, self.context = scaler, horizon, context
        self.variable_count = len(scaler.reference_statistics)
        self.max_points_per_call = GPU_MAX_POINTS_PER_CALL if uses_gpu else CPU_MAX_POINTS_PER_CALL

    def sample_paths(
        self, histories: list[History], horizon: int, sample_count: int, seed: int, marginals_only: bool
    ) -> list[np.ndarray]:
        windows = list[ContextWindow]()
        for row, history in enumerate(histories):
            try:
                windows += map(self._build_window, np.split(history.values, len(history.values) // self.variable_count))
            except ValueError as error:
                raise RowError(row, str(error)) from None
        paths = chain.from_iterable(self._forecast_windows(windows, sample_count, seed))
        return [np.stack(list(islice(paths, len(history.values))))[..., :horizon] for history in histories]

    def _build_window(self, matrix: np.ndarray) -> ContextWindow:
        label = "the history of variable {}" if len(matrix) > 1 else "the history"
        trailing_gaps = (~np.isnan(matrix[:, ::-1])).argmax(1) if matrix.size else np.zeros(1, int)
        if (gap_length := int(trailing_gaps.max())) > self.max_horizon:
            raise ValueError(
                f"{label.format(trailing_gaps.argmax())} ends in {gap_length:,} missing values, more than "
                f"horizon={self.max_horizon}; forecast from its last known value"
            )
        values = interpolate_gaps(take_last_points(matrix, self.context + gap_length))
        before_gap = values[:, : self.context]
        if (observed_counts := (~np.isnan(before_gap)).sum(1)).min() < 2:
            raise ValueError(
                f"{label.format(observed_counts.argmin())} needs 2 known values among its last {self.context:,}, "
                f"and has {observed_counts.min()}"
            )
        noise_key, scaler = values[:, -self.context :].copy(), self.scaler
        lower_bound = infer_lower_bound(matrix, scaler.lower_bound, scaler.has_negatives, scaler.is_integer)
        if gap_length:  # a trailing gap cannot be interpolated, so it is imputed with the mean forecast from before it
            (paths,) = self._forecast_windows([ContextWindow(before_gap, before_gap, lower_bound)], 32, 0)
            np.copyto(values[:, -gap_length:], paths.mean(1)[:, :gap_length], where=np.isnan(values[:, -gap_length:]))
        return ContextWindow(values[:, -self.context :], noise_key, lower_bound)

    def _forecast_windows(self, windows: list[ContextWindow], sample_count: int, seed: int) -> list[np.ndarray]:
        """Return paths of shape (variables, sample_count, horizon) for each window, in the data's units."""
        scaler, results = self.scaler, list[np.ndarray]()
        paths_per_call = max(self.max_points_per_call // (self.variable_count * max(self.max_horizon, 48)), 1)
        for window_batch in batched(windows, max(paths_per_call // sample_count, 1)):
            values, noise_keys, lower_bounds = map(np.stack, zip(*window_batch, strict=True))
            batch = scaler.normalize(values)
            noise = np.stack([scaler.sample_noise(key, sample_count, seed) for key in noise_keys])
            paths = [
                self._sample_paths(batch.history, batch.lengths, batch.features, np.ascontiguousarray(chunk))
                for chunk in np.array_split(noise, -(-sample_count // paths_per_call), 2)
            ]
            results.extend(scaler.denormalize(np.concatenate(paths, 2), lower_bounds, batch))
        return results

    @abstractmethod
    def _sample_paths(
        self, history: np.ndarray, lengths: np.ndarray, features: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Run `PathSampler.forward`, or its exported graph, on NumPy arrays."""
