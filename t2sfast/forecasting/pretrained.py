"""Inference with the pretrained forecaster, without PyTorch. A subclass runs the two networks."""

from abc import abstractmethod
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from t2sfast.forecasting.engine import (
    CPU_MAX_POINTS_PER_CALL,
    GPU_MAX_POINTS_PER_CALL,
    MIN_STRATIFIED_SAMPLES,
    Engine,
    compute_normal_quantiles,
    sample_keyed_noise,
)
from t2sfast.forecasting.features.inputs import Histories, NetworkInputs, build_features
from t2sfast.forecasting.history import History
from t2sfast.forecasting.marginals import evaluate_quantile_function, restrict_to_support
from t2sfast.forecasting.paths import build_path_features, estimate_variable_mixing, integrate_flow, pad_to_tiles
from t2sfast.forecasting.preparation import PreparedSeries, prepare_series, split_into_batches, stack_rows
from t2sfast.models.forecast.config import NetworkConfig


class Marginals(NamedTuple):
    """The quantile network's output for one series, or with a leading axis for a batch."""

    quantiles: np.ndarray  # (horizon, levels), in the network's units
    reference: np.ndarray  # (horizon,)
    unit: np.ndarray  # (horizon,)
    embedding: np.ndarray  # (width,)


class PretrainedEngine(Engine):
    min_length, is_pretrained = 1, True

    def __init__(self, config: NetworkConfig, context: int, uses_gpu: bool) -> None:
        self.config, self.context = config, context
        self.max_points_per_call = GPU_MAX_POINTS_PER_CALL if uses_gpu else CPU_MAX_POINTS_PER_CALL

    @abstractmethod
    def run_quantile_network(self, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
        """Run `QuantileNetwork.forward`, or its exported graph."""

    @abstractmethod
    def run_denoiser(self, features: np.ndarray, embedding: np.ndarray, z: np.ndarray, angle: float) -> np.ndarray:
        """Run `PathDenoiser.forward`, or its exported graph."""

    def sample_paths(
        self, histories: list[History], horizon: int, sample_count: int, seed: int, marginals_only: bool
    ) -> list[np.ndarray]:
        series = prepare_series(histories, self.context, horizon)
        pasts = [values for history in histories for values in history.values]
        draw_count = sample_count if marginals_only else max(sample_count, MIN_STRATIFIED_SAMPLES)
        samples, marginals = np.empty((len(series), draw_count, horizon)), dict[int, Marginals]()
        for indices, values in split_into_batches(series, horizon):
            batch = [series[index] for index in indices]
            predicted = self._predict_marginals(batch, values, horizon)
            quantiles = predicted.reference[..., None] + predicted.unit[..., None] * predicted.quantiles
            draws = evaluate_quantile_function(quantiles, compute_normal_quantiles(draw_count))
            for row, item in enumerate(batch):
                if item.effect:
                    draws[row] = item.effect.add_to(draws[row])
            samples[indices] = restrict_to_support(draws, stack_rows([pasts[index] for index in indices], np.nan))
            if not marginals_only:
                marginals.update(zip(indices, map(Marginals, *predicted), strict=True))
        bounds = list(pairwise(accumulate((len(history.values) for history in histories), initial=0)))
        if not marginals_only:
            for history, (start, stop) in zip(histories, bounds, strict=True):
                # Each step keeps its evenly spaced quantiles, which are ordered like the flow's samples.
                variables = [marginals[index] for index in range(start, stop)]
                scores = self._sample_scores(history, series[start].periods[0], variables, draw_count, seed)
                np.put_along_axis(samples[start:stop], scores.argsort(1), samples[start:stop].copy(), 1)
        return [samples[start:stop, :sample_count] for start, stop in bounds]

    def _predict_marginals(self, batch: list[PreparedSeries], values: np.ndarray, horizon: int) -> Marginals:
        histories = Histories(
            values,
            stack_rows([item.times[: len(item.values)] for item in batch], -np.inf, values.shape[1]),
            np.array([item.step_days for item in batch]),
            np.array([[item.gap] for item in batch]) + np.arange(1, horizon + 1),
            np.array([item.times[-horizon:] for item in batch]),
        )
        inputs, reference, unit = build_features(histories, np.array([item.periods for item in batch]))
        quantiles, embedding = self.run_quantile_network(inputs)
        return Marginals(quantiles, reference, unit, embedding)

    def _sample_scores(
        self, history: History, period: int, marginals: list[Marginals], sample_count: int, seed: int
    ) -> np.ndarray:
        """Return (variables, sample_count, horizon). The variables' dependence enters through the noise."""
        values, horizon = history.values[:, -self.context :], len(marginals[0].unit)
        noise = sample_keyed_noise(values, sample_count, horizon, seed)
        if len(values) > 1:
            noise = estimate_variable_mixing(values, period, horizon) @ noise
        scores = pad_to_tiles(noise.transpose(1, 0, 2))
        for rows, item in zip(scores, marginals, strict=True):
            features = build_path_features(item.quantiles[None], item.unit[None])
            compute_velocity = partial(self.run_denoiser, features, item.embedding[None])
            for chunk in np.array_split(rows, -(-rows.size // self.max_points_per_call)):
                chunk[:] = integrate_flow(compute_velocity, chunk[None], self.config.solver_steps)[0]
        return scores[..., :horizon]
