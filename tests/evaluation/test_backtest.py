from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from t2sfast.evaluation import backtest


def test_score_matches_closed_form_for_gaussian_data():
    futures = np.random.default_rng(0).normal(size=(4000, 50))
    futures[0] = np.nan
    deciles = np.array([NormalDist().inv_cdf(level) for level in backtest.DECILES])
    prediction = backtest.Prediction(np.zeros((4000, 50)), np.zeros((9, 4000, 50)) + deciles[:, None, None])
    crps = 2 * np.mean([NormalDist().pdf(decile) for decile in deciles])
    assert backtest.score(prediction, futures) == pytest.approx((1, (2 / np.pi) ** 0.5, crps, 0.8), rel=0.01)


def test_windows_start_at_test_split_and_are_contiguous():
    histories, futures = backtest.windows(np.arange(100), 10, 5, backtest.split(100)[1], 8)
    assert np.hstack([histories, futures]).tolist() == [list(range(70, 85)), list(range(78, 93))]


def test_baselines_are_exact_on_periodic_multivariate_series():
    y = np.tile(np.random.default_rng(0).normal(size=(7, 2)), (60, 1)) + np.array([0, 1e6])
    training_windows = backtest.windows(y[:290], 10, 9)
    assert backtest.best_season(*training_windows) == 7
    for predict in (backtest.linear_map(*training_windows), backtest.seasonal_naive(*training_windows, 7)):
        assert backtest.backtest(predict, y, 10, 9).crps < 1e-6


def test_linear_map_matches_reference_scores_on_etth1(shared):
    y = pd.read_csv(shared / "data/ett/ETTh1.csv")["LUFL"].to_numpy()
    predict = backtest.linear_map(*backtest.windows(y[: backtest.split(len(y))[0]], 96, 96))
    scores = backtest.backtest(predict, y, 96, 96)
    assert (scores.mse, scores.crps) == pytest.approx((0.751, 0.515), abs=0.001)


def test_compute_mase_scales_median_errors_and_skips_constant_histories():
    prediction = backtest.Prediction(np.zeros((3, 2)), np.ones((9, 3, 2)))
    futures = np.array([[3, 5], [0, np.nan], [9, 9]])
    assert backtest.compute_mase(prediction, futures, np.array([2, 0.5, 0])) == pytest.approx((1 + 2 + 2) / 3)
