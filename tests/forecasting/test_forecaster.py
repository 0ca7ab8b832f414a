import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from t2sfast import Forecaster
from t2sfast.evaluation import backtest
from tests.support.forecasters import build_frame, fit_forecaster, generate_seasonal_series, load_forecaster


@pytest.fixture(scope="module")
def forecaster():
    return load_forecaster(12)


@pytest.fixture(scope="module")
def seasonal_scores(forecaster):
    histories, futures = backtest.windows(generate_seasonal_series(900, seed=1), 400, 12, stride=29)
    prediction = backtest.summarise([forecast.samples for forecast in forecaster.predict(list(histories), 40)])
    return backtest.score(prediction, futures)


def test_predict_is_accurate_on_seasonal_series(seasonal_scores):
    assert seasonal_scores.mse < 1.3 * 0.2**2


def test_predict_is_calibrated_on_seasonal_series(seasonal_scores):
    assert 0.72 < seasonal_scores.coverage < 0.88


def test_predict_is_independent_of_other_batch_rows(forecaster):
    histories = [generate_seasonal_series(100, 2), 50 * generate_seasonal_series(7, 3), generate_seasonal_series(36, 4)]
    forecasts, reversed_forecasts = forecaster.predict(histories, 30), forecaster.predict(histories[::-1], 30)
    for history, forecast, reversed_forecast in zip(histories, forecasts, reversed_forecasts[::-1], strict=True):
        np.testing.assert_allclose(forecast.samples, forecaster.predict(history, 30).samples, rtol=1e-5)
        np.testing.assert_allclose(forecast.samples, reversed_forecast.samples, rtol=1e-5)
    assert not np.allclose(forecasts[0].samples, forecaster.predict(histories[0], 30, seed=1).samples)


def test_fit_and_predict_preserve_input_and_global_rng_state():
    y, rng_state = generate_seasonal_series(80), torch.get_rng_state()
    y[30] = np.nan
    expected = y.copy()
    fit_forecaster(y, steps=1, drop_outliers=True).predict(y)
    np.testing.assert_array_equal(y, expected)
    assert torch.equal(rng_state, torch.get_rng_state())


def test_fit_is_deterministic_with_fixed_steps():
    y = generate_seasonal_series(350)
    y[-2:] = np.nan
    expected, actual = (fit_forecaster(y, steps=2).predict(y).samples for _ in range(2))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("length", [1, 2, 5, 20])
def test_predict_accepts_history_shorter_than_context(forecaster, length):
    forecast = forecaster.predict(generate_seasonal_series(length))
    assert forecast.samples.shape == (100, 12)
    assert np.abs(forecast.mean - 10).max() < 5


@pytest.mark.parametrize("gap", [slice(-20, -16), slice(-5, None), slice(0, -48), slice(-30, None)])
def test_predict_masks_missing_values(forecaster, gap):
    y = generate_seasonal_series(132, noise_std=0.1)
    history = y[:120].copy()
    history[gap] = np.nan
    assert np.abs(forecaster.predict(history).mean - y[120:]).max() < 0.7


def test_predict_keeps_precision_at_large_offset(forecaster):
    y = generate_seasonal_series(212) + 1e9
    assert np.abs(forecaster.predict(y[:200]).mean - y[200:]).max() < 0.8


@pytest.mark.parametrize("value", [0, 7, 0.1, -1e-7])
def test_predict_continues_constant_series(forecaster, value):
    np.testing.assert_allclose(forecaster.predict(np.full(60, value)).quantile([0.1, 0.9]), value, rtol=1e-3)


def test_predict_accepts_longest_horizon(forecaster):
    y = generate_seasonal_series(3048)
    forecast = forecaster.predict(y[:1000], 20, horizon=2048)
    assert np.abs(forecast.quantile(0.5) - y[1000:]).mean() < 0.4


def test_freq_gives_period_of_array_with_two_cycles(forecaster):
    y = np.tile(np.random.default_rng(0).normal(50, 5, 24), 3)
    assert np.abs(forecaster.predict(y[:48], freq="h").mean - y[48:60]).mean() < 2


def test_paths_have_dependence_of_series(forecaster):
    noise = np.random.default_rng(0).normal(size=400)
    walk_paths, noise_paths = (item.samples for item in forecaster.predict([noise.cumsum(), noise], 200))
    assert np.corrcoef(walk_paths[:, -2:].T)[0, 1] > 0.75
    assert abs(np.corrcoef(noise_paths[:, -2:].T)[0, 1]) < 0.3


def test_multivariate_paths_preserve_scales_and_correlation():
    walks = np.random.default_rng(0).normal(size=(400, 2)).cumsum(0)
    y = np.stack([walks[:, 0], 1e4 - 100 * (walks[:, 0] + 0.2 * walks[:, 1]), np.full(400, 3.0)], 1)
    y[:50, 1] = np.nan
    forecast = load_forecaster(12).predict(y)
    assert (forecast.samples.shape, forecast.quantile([0.1, 0.9]).shape) == ((100, 12, 3), (2, 12, 3))
    assert np.corrcoef(forecast.samples[:, -1, :2].T)[0, 1] < -0.8
    assert 70 < forecast.samples[:, -1, 1].std() / forecast.samples[:, -1, 0].std() < 140


@pytest.mark.parametrize(("horizon", "context", "shape"), [(1, 2, (8,)), (70, 5, (30,)), (3, 8, (20, 3))])
def test_fit_and_predict_handle_edge_case_shapes(horizon, context, shape):
    y = np.random.default_rng(0).normal(size=shape)
    samples = Forecaster(horizon, context).fit(y, steps=1).predict(y, 3).samples
    assert samples.shape == (3, horizon, *shape[1:])
    assert np.abs(samples).max() < 50


def test_predict_sorts_dataframe_history_by_time(forecaster):
    frame = build_frame().rename(columns={"y": "a"}).assign(b=generate_seasonal_series(240)).set_index("ds")
    expected = forecaster.predict(frame, 20).samples
    assert expected.shape == (20, 12, 2)
    with pytest.warns(UserWarning, match="order|sort"):
        np.testing.assert_array_equal(forecaster.predict(frame.sample(frac=1, random_state=0), 20).samples, expected)


@pytest.mark.parametrize("is_list", [False, True])
def test_fit_warnings_point_at_caller(is_list):
    frame = pd.DataFrame({"y": generate_seasonal_series(40)}, pd.date_range("2020-01-01", periods=40, name="day"))
    frame = frame.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="order|sort") as records:
        Forecaster(2, 4).fit([frame] if is_list else frame, steps=0)
    assert {record.filename for record in records} == {__file__}


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (np.empty(0), "needs a known value"),
        ([generate_seasonal_series(9), np.full(9, np.nan)], "row 1: .* has 0"),
        ([1, 2, np.inf], "infinite value at index 2"),
        (np.r_[1, np.full(10_080, np.nan)], "ends in 10,080 missing values"),
        (np.ones((2, 40, 1)), "several series as a list"),
        (["1", "2"], "text"),
    ],
)
def test_predict_rejects_invalid_history(forecaster, history, message):
    with pytest.raises((ValueError, TypeError), match=message):
        forecaster.predict(history)


def test_constructor_and_fit_reject_invalid_arguments():
    with pytest.raises(ValueError, match="8 known values, and y has 5"):
        fit_forecaster(generate_seasonal_series(5))
    with pytest.raises(ValueError, match=r"y\[1\] has 2 variables"):
        fit_forecaster([generate_seasonal_series(50), np.ones((50, 2))])
    with pytest.raises(ValueError, match="validation has 2 variables"):
        fit_forecaster(generate_seasonal_series(50), validation=np.ones((50, 2)))
    with pytest.raises(ValueError, match="horizon"):
        Forecaster(0)
    with pytest.raises(ValueError, match="choose from pretrained, paper"):
        Forecaster(config="large")


def test_numpy_modules_import_neither_torch_nor_pandas():
    modules = "t2sfast.forecasting.base, t2sfast.forecasting.serialization, t2sfast.forecasting.pretrained"
    code = f"import sys, {modules}; assert not {{'torch', 'pandas'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
