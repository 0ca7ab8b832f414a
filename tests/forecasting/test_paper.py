import numpy as np
import pandas as pd
import pytest

from t2sfast import Forecaster
from t2sfast.cli import main
from t2sfast.forecasting.paper import TrainingWindows
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig

HORIZON, CONTEXT = 6, 12
ARCHITECTURE = PaperArchitecture(steps=3, width=8, depth=1, channels=4)
SERIES = 10 + np.sin(np.arange(60) * np.pi / 6)
FRAME = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=60, freq="h"), "a": SERIES, "b": -100 * SERIES})


def fit_forecaster(y, architecture=ARCHITECTURE, **options):
    forecaster = Forecaster(HORIZON, CONTEXT, "cpu", config="paper", architecture=architecture)
    return forecaster.fit(y, **{"steps": 2} | options)


@pytest.fixture(scope="module")
def forecaster():
    return fit_forecaster(SERIES)


def test_fit_learns_to_condition_on_history():
    levels = [np.full(20, -1.0), np.full(20, 1.0)]
    architecture = PaperArchitecture(windows=(), steps=3, width=8, depth=1, channels=16)
    low, high = fit_forecaster(levels, architecture, steps=80).predict(levels, samples=8)
    assert low.mean.mean() < -0.5
    assert high.mean.mean() > 0.5


def test_paths_depend_on_seed_but_not_on_batch(forecaster):
    expected = forecaster.predict(SERIES, samples=5).samples
    assert expected.shape == (5, HORIZON)
    np.testing.assert_allclose(forecaster.predict([SERIES[:40], SERIES], samples=20)[1].samples[:5], expected, 1e-6)
    assert not np.array_equal(forecaster.predict(SERIES, samples=5, seed=1).samples, expected)
    np.testing.assert_array_equal(fit_forecaster(SERIES).predict(SERIES, samples=5).samples, expected)


def test_short_history_with_gaps_gives_finite_paths(forecaster):
    assert np.isfinite(forecaster.predict([np.nan, 9.0, np.nan, 11.0], samples=2).samples).all()


def test_constant_series_is_forecast_exactly_within_time_limit():
    constant = np.full(40, 7.0)
    assert (fit_forecaster(constant, steps=None, minutes=1e-4).predict(constant, samples=2).samples == 7).all()


def test_joint_forecaster_is_unchanged_by_save_and_load(tmp_path):
    original = fit_forecaster(FRAME, joint=True)
    original.save_pretrained(tmp_path / "model")
    table = Forecaster.from_pretrained(tmp_path / "model").predict_df(FRAME[["ds", "b", "a"]], samples=3)
    pd.testing.assert_frame_equal(table, original.predict_df(FRAME, samples=3))
    np.testing.assert_allclose(table.groupby("unique_id")["mean"].mean(), [10, -1000], rtol=0.1)


def test_validation_futures_follow_training_futures():
    windows = TrainingWindows.from_series([SERIES[None]], PaperConfig(HORIZON, CONTEXT, 1, ARCHITECTURE), "y")
    training_windows, validation_windows = windows.split_validation(HORIZON)
    assert training_windows.starts[-1] + HORIZON == validation_windows.starts[0]


def test_windows_do_not_span_two_series():
    with pytest.raises(ValueError, match=r"at least 18 points in y \(context=12 plus horizon=6\)"):
        fit_forecaster([SERIES[:17], SERIES[:17]])


def test_unsupported_requests_are_rejected(forecaster, tmp_path):
    with pytest.raises(ValueError, match="ONNX"):
        forecaster.export_onnx(tmp_path / "export")
    with pytest.raises(ValueError, match="steps must be at least 1"):
        fit_forecaster(SERIES, steps=0)
    with pytest.raises(ValueError, match="up to 32 variables jointly, and y has 33"):
        fit_forecaster(np.tile(SERIES[:, None], 33))
    with pytest.raises(ValueError, match="not been fitted"):
        Forecaster(HORIZON, config="paper").predict(SERIES)


def test_command_fits_saves_and_reloads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)
    command = ["forecast", "data.csv", "--column", "a", "--samples", "2"]
    fit_options = ["--config", "paper", "--horizon", "6", "--context", "12", "--steps", "1", "--save", "model"]
    assert not main([*command, *fit_options, "-o", "first.csv"])
    assert not main([*command, "--model", "model", "-o", "second.csv"])
    assert '"kind": "mr-cdm-paper"' in (tmp_path / "model/config.json").read_text()
    assert len(pd.read_csv("first.csv")) == HORIZON
    pd.testing.assert_frame_equal(pd.read_csv("first.csv"), pd.read_csv("second.csv"))
