import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast import Forecaster
from tests.support.forecasters import build_promotion_frame

SINE_WAVE = 10 + np.sin(np.arange(204) * np.pi / 6)
FRAME = pd.DataFrame(
    {"date": pd.date_range("2024-01-01", periods=200), "load": SINE_WAVE[:200], "=heat": -SINE_WAVE[:200]}
)
FIT_COMMAND = "forecast data.csv --horizon 4 --steps 1"


@pytest.fixture
def data_file(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)


def test_saved_forecaster_reproduces_forecast(cli, data_file):
    assert cli(f"{FIT_COMMAND} -o out.csv --plot out.svg --save model").status == 0
    table = pd.read_csv("out.csv")
    assert table["unique_id"].tolist() == ["load"] * 4 + ["'=heat"] * 4 and table["date"][0] == "2024-07-19"
    assert np.abs(table["mean"] - np.r_[SINE_WAVE[200:], -SINE_WAVE[200:]]).max() < 0.1
    assert "=heat" in Path("out.svg").read_text()
    assert cli("forecast data.csv --model model").stdout == Path("out.csv").read_text()

    assert cli("forecast data.csv --model model --column LOAD --horizon 2 --quantiles 0.9 -o out.parquet").status == 0
    np.testing.assert_allclose(pd.read_parquet("out.parquet").iloc[:, 2:], table[["mean", "0.9"]][:2], atol=1e-4)
    backtest_result = cli("forecast data.csv --model model --column load --backtest --test-from 2024-07-10 -o -")
    assert "MR-CDM        6" in backtest_result.stderr and len(pd.read_csv(io.StringIO(backtest_result.stdout))) == 4


def test_lower_bound_is_inferred_per_series(cli):
    FRAME.assign(load=np.random.default_rng(0).poisson(0.4, 200)).to_csv("data.csv", index=False)
    table = pd.read_csv(io.StringIO(cli("forecast data.csv --horizon 4 --quantiles 0").stdout))
    assert np.sign(table.groupby("unique_id", sort=False)["0"].min()).tolist() == [0, -1]


def test_backtest_rows_are_excluded_from_fit(cli, data_file, monkeypatch):
    calls, original_fit = [], Forecaster.fit
    monkeypatch.setattr(
        Forecaster, "fit", lambda self, y, **kwargs: calls.append((y, kwargs)) or original_fit(self, y, steps=0)
    )
    result = cli(f"{FIT_COMMAND} --column load --backtest --drop-outliers --samples 20 --plot out.svg")
    ((series, kwargs),) = calls
    assert series[0].values[0].tolist() == SINE_WAVE[:160].tolist() and kwargs["drop_outliers"]
    assert all(text in result.stdout for text in ("2024-06-09", "MR-CDM", "seasonal-naive", "linear", "CRPS", "MASE"))
    assert "actual" in Path("out.svg").read_text()


def test_default_forecast_reads_future_file_without_fit(cli, monkeypatch):
    monkeypatch.delattr(Forecaster, "fit")
    frame = build_promotion_frame()
    frame[:200].to_csv("data.csv", index=False)
    frame[200:].drop(columns="y").to_csv("future.csv", index=False)
    table = pd.read_csv(io.StringIO(cli("forecast data.csv --future future.csv --holidays US").stdout))
    assert np.abs(table["mean"] - frame["y"][200:].to_numpy()).mean() < 6.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--horizon"),
        ("--horizon 4 -o data.csv", "that is the input file"),
        ("--horizon 4 --column lode", "no column 'lode'"),
        ("--horizon 4 --quantiles 10,90", "from 0 to 1"),
        ("--horizon 150 --backtest", "too little data"),
        ("--horizon 4 --backtest --test-from soon", "must be a date"),
        ("--horizon 4 --save .", "choose a new or empty directory"),
        ("--horizon 4 --holidays XX", "--holidays XX is not a known"),
        ("--horizon 4 --holidays US --config paper", "--holidays needs the pretrained"),
        ("--model absent", "no forecaster directory"),
        ("--model absent --minutes 1", "--minutes is for fitting"),
        ("--model absent --backtest", "--test-from"),
    ],
)
def test_invalid_arguments_are_rejected_before_fit(cli, data_file, monkeypatch, arguments, message):
    monkeypatch.delattr(Forecaster, "fit")
    result = cli(f"forecast data.csv {arguments}")
    assert result.status and message in result.stderr
