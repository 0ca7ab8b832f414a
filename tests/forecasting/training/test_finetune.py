import numpy as np
import torch

from t2sfast import Forecaster
from t2sfast.forecasting.training import finetune
from tests.support.forecasters import fit_forecaster, generate_seasonal_series, load_forecaster


def compute_error(forecaster, series):
    forecasts = forecaster.predict([y[:-3] for y in series], 20)
    return np.mean([np.abs(forecast.mean - y[-3:]) for forecast, y in zip(forecasts, series, strict=True)])


def test_fit_learns_pattern_that_related_series_share(monkeypatch):
    monkeypatch.setattr(finetune, "LEARNING_RATE", 5e-3)  # so that few steps suffice
    rng = np.random.default_rng(0)
    series = [np.r_[np.zeros(12), -3 * np.arange(1, 7)] + rng.normal(20, 1, 18) for _ in range(40)]
    with torch.inference_mode():
        forecaster = fit_forecaster(series[:36], 3, steps=12, validation=series[:36])
    held_out = [y[:15] for y in series[36:]]
    assert compute_error(forecaster, held_out) < 0.8 * compute_error(load_forecaster(3), held_out)


def test_fit_keeps_pretrained_weights_if_training_makes_validation_worse(monkeypatch):
    monkeypatch.setattr(finetune, "LEARNING_RATE", 1.0)
    y = generate_seasonal_series(100)
    np.testing.assert_array_equal(fit_forecaster(y, steps=2).predict(y).samples, load_forecaster(12).predict(y).samples)


def test_fit_with_zero_minutes_does_not_train(monkeypatch):
    monkeypatch.delattr(finetune, "run_training_loop")
    assert Forecaster(12).fit(generate_seasonal_series(100), minutes=0).engine.is_pretrained
