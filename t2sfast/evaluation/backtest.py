"""Score any forecasting function on rolling windows, and fit two baselines to compare it with.

    train_end, test_start = split(len(y))
    linear_baseline = linear_map(*windows(y[:train_end], 96, 96))
    backtest(linear_baseline, y, 96, 96)
    backtest(lambda histories: summarise(sample_paths(histories)), y, 96, 96)

A series has shape (time,) or (time, variables). Windows add a leading axis, and deciles add another before that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from t2sfast.forecasting.pinball import compute_pinball_loss

DECILES = np.arange(1, 10) / 10
STRIDE = 8


class Prediction(NamedTuple):
    mean: np.ndarray  # (windows, horizon[, variables])
    deciles: np.ndarray  # (9, windows, horizon[, variables])


class Scores(NamedTuple):
    mse: float  # of the mean forecast
    mae: float  # of the mean forecast
    crps: float  # twice the mean pinball loss over the nine deciles
    coverage: float  # the fraction of targets between the first and last deciles; nominally 0.8


Predictor = Callable[[np.ndarray], Prediction]  # takes histories of shape (windows, context[, variables])


def backtest(predict: Predictor, y: np.ndarray, context: int, horizon: int, stride: int = STRIDE) -> Scores:
    """Score a predictor on the last 20% of a series.

    Args:
        predict: Maps histories of shape (windows, context[, variables]) to a `Prediction`.
        y: The series, (time[, variables]).
        context: The number of points in each history.
        horizon: The number of points in each future.
        stride: The number of points between consecutive windows. Default: 8.

    Returns:
        The scores over all test windows, in the data's units.
    """
    histories, futures = windows(y, context, horizon, split(len(y))[1], stride)
    return score(predict(histories), futures)


def split(length: int) -> tuple[int, int]:
    """Return the training end index and the test start index of a chronological 70/10/20 split of `length` points."""
    return length * 7 // 10, length - length // 5


def windows(y: np.ndarray, context: int, horizon: int, start: int = 0, stride: int = 1) -> tuple[np.ndarray, ...]:
    """Extract rolling windows without copying.

    Args:
        y: The series, (time[, variables]).
        context: The number of points in each history.
        horizon: The number of points in each future.
        start: The lowest index that a future may include. Histories may begin before it. Default: 0.
        stride: The number of points between consecutive windows. Default: 1.

    Returns:
        The histories, (windows, context[, variables]), and the futures, (windows, horizon[, variables]).
    """
    y = y[max(start - context, 0) :]
    if len(y) < context + horizon:
        raise ValueError(f"{len(y):,} points are too few for a window with context={context} and horizon={horizon}")
    views = np.moveaxis(sliding_window_view(y, context + horizon, axis=0)[::stride], -1, 1)
    return views[:, :context], views[:, context:]


def summarise(samples: np.ndarray) -> Prediction:
    """Reduce sample paths to their mean and deciles.

    Args:
        samples: (windows, samples, horizon[, variables]), or a list with the `samples` of one forecast per window.

    Returns:
        The mean, (windows, horizon[, variables]), and the deciles, (9, windows, horizon[, variables]).
    """
    samples = np.asarray(samples, np.float64)
    return Prediction(samples.mean(1), np.quantile(samples, DECILES, axis=1))


def score(prediction: Prediction, futures: np.ndarray) -> Scores:
    """Compare a prediction with its targets.

    Args:
        prediction: The mean and deciles for each window.
        futures: The targets, (windows, horizon[, variables]). NaN entries are ignored.

    Returns:
        The scores, in the data's units.
    """
    mask = ~np.isnan(futures)
    targets, deciles = futures[mask], prediction.deciles[:, mask]
    errors, pinball_loss = targets - prediction.mean[mask], compute_pinball_loss(targets - deciles, DECILES[:, None])
    is_covered = (deciles[0] <= targets) & (targets <= deciles[-1])
    return Scores(*(float(values.mean()) for values in (errors**2, np.abs(errors), 2 * pinball_loss, is_covered)))


def compute_mase(prediction: Prediction, futures: np.ndarray, scales: np.ndarray) -> float:
    """Compute the mean absolute scaled error of the median (Hyndman and Koehler 2006).

    Args:
        prediction: The mean and deciles for each window.
        futures: The targets, (windows, horizon). NaN entries are ignored.
        scales: The mean absolute error of a naive forecast in each window's history. Windows with 0 are ignored.

    Returns:
        The mean of the absolute errors divided by their window's scale, or NaN if no window has a positive scale.
    """
    errors = np.abs(futures - prediction.deciles[4]) / np.where(scales > 0, scales, np.nan)[:, None]
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.nan


def linear_map(histories: np.ndarray, futures: np.ndarray) -> Predictor:
    """Fit the linear baseline: least squares per variable, on windows centered on their history's mean.

    Args:
        histories: Training histories, (windows, context[, variables]).
        futures: Training futures, (windows, horizon[, variables]).

    Returns:
        A predictor whose deciles are those of its training errors.
    """
    x, y = _center_windows(histories, histories), _center_windows(futures, histories)
    weights = np.linalg.pinv(x.mT @ x, rtol=1e-10, hermitian=True) @ (x.mT @ y)

    def predict_mean(inputs: np.ndarray) -> np.ndarray:
        offsets = np.moveaxis(_center_windows(inputs, inputs) @ weights, 0, -1)
        return offsets.reshape(len(inputs), *futures.shape[1:]) + inputs.mean(1, keepdims=True)

    return _add_error_deciles(predict_mean, histories, futures)


def best_season(histories: np.ndarray, futures: np.ndarray) -> int:
    """Select the period for `seasonal_naive`.

    Args:
        histories: Training histories, (windows, context[, variables]).
        futures: Training futures, (windows, horizon[, variables]).

    Returns:
        The period from 1 to `context` with the lowest mean absolute error on up to 500 evenly spaced windows.
    """
    indices = np.unique(np.linspace(0, len(histories) - 1, 500).astype(int))
    histories, futures = histories[indices], futures[indices]
    return min(
        range(1, histories.shape[1] + 1),
        key=lambda period: np.abs(_repeat_last_cycle(histories, period, futures.shape[1]) - futures).mean(),
    )


def seasonal_naive(histories: np.ndarray, futures: np.ndarray, season: int) -> Predictor:
    """Fit the seasonal-naive baseline, which repeats the last `season` points.

    Args:
        histories: Training histories, (windows, context[, variables]).
        futures: Training futures, (windows, horizon[, variables]).
        season: The period, from 1 to `context`.

    Returns:
        A predictor whose deciles are those of its training errors.
    """
    return _add_error_deciles(lambda inputs: _repeat_last_cycle(inputs, season, futures.shape[1]), histories, futures)


def _center_windows(values: np.ndarray, histories: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.atleast_3d(values - histories.mean(1, keepdims=True)), -1, 0)


def _repeat_last_cycle(histories: np.ndarray, period: int, horizon: int) -> np.ndarray:
    return histories[:, np.arange(horizon) % period - period]


def _add_error_deciles(
    predict_mean: Callable[[np.ndarray], np.ndarray], histories: np.ndarray, futures: np.ndarray
) -> Predictor:
    error_deciles = np.quantile(futures - predict_mean(histories), DECILES, axis=0)[:, None]
    return lambda inputs: Prediction(mean := predict_mean(inputs), mean + error_deciles)
