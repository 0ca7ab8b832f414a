"""Situations that the bundled weights must handle zero-shot."""

import numpy as np
import pytest

from t2sfast.forecasting.serialization import BUNDLED_DIRECTORY
from tests.support.forecasters import build_frame, load_forecaster


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def predict_table(y, freq, horizon):
    return load_forecaster().predict_df(build_frame(freq, y=y), [0.5, 0.95], horizon=horizon)


def test_weights_are_under_size_limit():
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.iterdir()) < 7e6


def test_annual_peak_recurs_after_two_years(rng):
    y = 80 + 70 * (np.arange(35) % 12 == 11) + rng.normal(0, 2, 35)
    np.testing.assert_allclose(predict_table(y, "MS", 2)["mean"], [150, 80], rtol=0.08)


@pytest.fixture
def intermittent_counts(rng):
    return (rng.random(800) < 0.15) * rng.integers(2, 7, 800)


def test_intermittent_counts_have_zero_median_and_positive_upper_quantile(intermittent_counts):
    result = predict_table(intermittent_counts, "D", 28)
    assert (result["0.5"] == 0).all() and 3 <= result["0.95"].mean() <= 6


def test_intermittent_counts_keep_their_mean(intermittent_counts):
    actual = predict_table(intermittent_counts, "D", 28)["mean"].mean()
    assert actual == pytest.approx(intermittent_counts.mean(), rel=0.3)


@pytest.mark.parametrize("seed", range(6))
def test_sparse_counts_are_not_forecast_as_zero(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(120) < 0.1) * rng.integers(2, 7, 120)
    assert predict_table(y, "D", 28)["mean"].mean() == pytest.approx(y.mean(), rel=0.5)


def test_single_spike_is_not_repeated(rng):
    clean = 300 + 100 * np.sin(np.arange(624) * np.pi / 12) + rng.normal(0, 10, 624)
    y = clean[:600] + 50_000 * (np.arange(600) == 570)
    np.testing.assert_allclose(predict_table(y, "h", 24)["mean"], clean[600:], atol=50)


def test_weekend_is_forecast_from_friday(rng):
    hours = np.arange(24 * 28)
    y = (60 + 20 * np.sin(hours * np.pi / 12)) * np.where(hours // 24 % 7 < 5, 1, 0.3) + rng.normal(0, 2, len(hours))
    assert np.abs(predict_table(y[:-48], "h", 48)["mean"] - y[-48:]).mean() < 3


def test_exponential_decay_and_straight_line_continue(rng):
    y = 500 * 0.94 ** np.arange(60)
    assert predict_table(y[:40] * rng.lognormal(0, 0.03, 40), "MS", 20)["mean"].iloc[-1] == pytest.approx(
        y[-1], rel=0.4
    )
    np.testing.assert_allclose(predict_table(np.arange(25.0), "YS", 3)["mean"], [25, 26, 27], atol=0.3)


def test_level_shift_is_not_extrapolated(rng):
    y = np.where(np.arange(200) < 180, 40, 90) + rng.normal(0, 2, 200)
    np.testing.assert_allclose(predict_table(y, "D", 14)["0.5"], 90, atol=4)
