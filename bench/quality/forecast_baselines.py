"""Baseline forecasters, as functions of the histories. They need the `bench` extra."""

import warnings
from collections.abc import Callable, Iterator
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor, nn

from t2sfast.evaluation.backtest import DECILES, Prediction, Predictor, windows
from t2sfast.training.loop import TrainingConfig, run_training_loop

# Maps histories and a sample count to paths of shape (windows, samples, horizon).
PathSampler = Callable[[np.ndarray, int], np.ndarray]


def build_arima_predictor(y: np.ndarray, horizon: int) -> Predictor:
    """statsmodels' ARIMA(2,1,2), estimated on the last 5,000 training points."""
    from statsmodels.tsa.arima.model import ARIMA

    with warnings.catch_warnings(action="ignore"):
        model = ARIMA(y[-5000:], order=(2, 1, 2)).fit()
    z_scores = np.array([NormalDist().inv_cdf(level) for level in DECILES])[:, None, None]

    def predict(histories: np.ndarray) -> Prediction:
        forecasts = [model.apply(history).get_forecast(horizon) for history in histories]
        mean = np.array([forecast.predicted_mean for forecast in forecasts])
        return Prediction(mean, mean + z_scores * np.array([forecast.se_mean for forecast in forecasts]))

    return predict


def build_chronos_predictor(name: str, horizon: int) -> Predictor:
    """Zero-shot and univariate. The point forecast is the median, which the library returns as its `mean`."""
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(name, device_map="cpu", use_kernels=False)

    def predict(histories: np.ndarray) -> Prediction:
        rows = np.moveaxis(histories, 1, -1)
        contexts = list(torch.tensor(rows.reshape(-1, rows.shape[-1]), dtype=torch.float32))
        with warnings.catch_warnings(action="ignore"):
            quantiles, _ = pipeline.predict_quantiles(
                contexts, prediction_length=horizon, quantile_levels=DECILES.tolist()
            )
        deciles = torch.stack(list(quantiles)).numpy().reshape(*rows.shape[:-1], horizon, len(DECILES))
        deciles = np.moveaxis(deciles, (-1, -2), (0, 2))
        return Prediction(deciles[4], deciles)

    return predict


def _train_network(objective: nn.Module, y: np.ndarray, window_length: int, batch_size: int, steps: int) -> None:
    """Train on batches of `batch_size` standardized windows of `window_length` points."""
    training_windows = torch.tensor((y - y.mean()) / y.std(), dtype=torch.float32).unfold(0, window_length, 1)

    def iterate_batches(steps: range) -> Iterator[Tensor]:
        return (training_windows[torch.randint(len(training_windows), (batch_size,))] for _ in steps)

    run_training_loop(objective, iterate_batches, TrainingConfig(2e-3, steps))
    objective.eval().requires_grad_(False)


class _LSTM(nn.Module):
    def __init__(self, context: int, horizon: int) -> None:
        super().__init__()
        self.context = context
        self.lstm, self.head = nn.LSTM(1, 128, 2, batch_first=True, dropout=0.2), nn.Linear(128, horizon)

    def predict_mean(self, history: Tensor) -> Tensor:
        level = history.mean(1, keepdim=True)
        return level + self.head(self.lstm((history - level)[..., None])[0][:, -1])

    def forward(self, window: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        return {"mse": (self.predict_mean(window[:, : self.context]) - window[:, self.context :]).square().mean()}


def build_lstm_predictor(y: np.ndarray, context: int, horizon: int, steps: int) -> Predictor:
    """The paper's two layers of 128 units, on mean-centered windows. The deciles come from the training residuals."""
    torch.manual_seed(0)
    network = _LSTM(context, horizon)
    _train_network(network, y, context + horizon, 32, steps)

    def predict_means(histories: np.ndarray) -> np.ndarray:
        scaled = torch.tensor((histories - y.mean()) / y.std(), dtype=torch.float32)
        return y.mean() + y.std() * torch.cat([network.predict_mean(batch) for batch in scaled.split(64)]).numpy()

    histories, futures = windows(y, context, horizon, stride=len(y) // 1000 | 1)
    residual_deciles = np.quantile(futures - predict_means(histories), DECILES, axis=0)[:, None]
    return lambda new_histories: Prediction(mean := predict_means(new_histories), mean + residual_deciles)


class _CSDI(nn.Module):
    """PyPOTS' network at the size of Tashiro et al. 2021: 4 layers, 64 channels, 8 heads and 50 steps."""

    def __init__(self, context: int, horizon: int) -> None:
        from pypots.forecasting.csdi.core import _CSDI as Core

        super().__init__()
        self.core = Core(1, 1, 4, 8, 64, 128, 16, 128, False, 50, "quad", 1e-4, 0.5)
        self.known_mask = (torch.arange(context + horizon) < context).float()

    def build_inputs(self, window: Tensor) -> dict[str, Tensor | None]:
        known_mask, times = (
            self.known_mask.expand_as(window)[:, None],
            torch.arange(window.shape[1]).float().expand_as(window),
        )
        conditioning = {
            "cond_mask": known_mask,
            "indicating_mask": 1 - known_mask,
            "observed_tp": times,
            "feature_id": None,
        }
        return conditioning | {"X_ori": window[:, None], "X": window[:, None] * known_mask}

    def forward(self, window: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        return {"noise": self.core(self.build_inputs(window), calc_criterion=True)["loss"]}


def build_csdi_sampler(y: np.ndarray, context: int, horizon: int, steps: int) -> PathSampler:
    """PyPOTS samples one path at a time. This samples all of a window's paths in one batch, which is faster."""
    torch.manual_seed(0)
    network = _CSDI(context, horizon)
    _train_network(network, y, context + horizon, 8, steps)

    def sample_paths(histories: np.ndarray, sample_count: int) -> np.ndarray:
        padded_histories = torch.tensor(
            np.pad((histories - y.mean()) / y.std(), ((0, 0), (0, horizon))), dtype=torch.float32
        )
        with torch.inference_mode():
            paths = [
                network.core(network.build_inputs(window.expand(sample_count, -1)))["forecasting"]
                for window in padded_histories
            ]
        return y.mean() + y.std() * torch.stack(paths)[:, :, 0, context:, 0].numpy()

    return sample_paths
