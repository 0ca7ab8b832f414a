import numpy as np
import pandas as pd
import pytest

from t2sfast.data.panel import panel_of
from t2sfast.forecasting.segments import find_contiguous_segments
from tests.support.forecasters import HORIZON, NOISY_SINE, ROW_COUNT, SINE, build_frame, load_forecaster

pytestmark = pytest.mark.filterwarnings("ignore:the DataFrame")

EXPECTED_FUTURE = SINE[ROW_COUNT:]


@pytest.fixture(scope="module")
def forecaster():
    return load_forecaster()


@pytest.mark.parametrize(
    ("freq", "start", "tz"),
    [
        ("h", "2024-10-17 01:00", "Europe/Paris"),  # daylight saving time ends within the horizon
        ("h", "2024-03-21 12:00", "Europe/Paris"),  # daylight saving time starts within the history
        ("D", "2024-03-01", "Europe/Paris"),
        ("B", "2024-01-01", None),
        ("ME", "2000-01-01", None),
    ],
)
def test_predict_df_extends_time_index_of_shuffled_rows_with_gaps(forecaster, freq, start, tz):
    frame = build_frame(freq, start, tz).drop([100, 101, 230])
    frame.loc[[3, 224], "y"] = np.nan
    with pytest.warns(UserWarning, match="interpolated"):
        result = forecaster.predict_df(frame.sample(frac=1, random_state=0))
    assert result.columns.tolist() == ["unique_id", "ds", "mean", "0.1", "0.5", "0.9"]
    expected_times = pd.date_range(start, periods=ROW_COUNT + HORIZON, freq=freq, tz=tz)[ROW_COUNT:]
    assert result["ds"].tolist() == expected_times.tolist()
    assert np.abs(result["mean"] - EXPECTED_FUTURE).max() < 0.25 and (result["0.1"] < result["0.9"]).all()


def test_predict_df_forecasts_each_series_independently(forecaster):
    frames = {
        "default": build_frame(),
        "large offset": build_frame(y=1e9 + NOISY_SINE),
        "constant": build_frame("D", y=7.0),
        "short": build_frame("MS")[:9],
        "sentinel value": build_frame(y=np.where(np.arange(ROW_COUNT) == 230, -200, NOISY_SINE)),
        "negative range": build_frame(y=200 * NOISY_SINE - 100),
    }
    long_frame = pd.concat([frame.assign(unique_id=name) for name, frame in frames.items()])
    results = dict(iter(forecaster.predict_df(long_frame.sample(frac=1, random_state=0)).groupby("unique_id")))
    for name, frame in frames.items():
        expected = forecaster.predict_df(frame)
        assert results[name]["ds"].tolist() == expected["ds"].tolist()
        np.testing.assert_allclose(
            results[name].iloc[:, 2:], expected.iloc[:, 2:], rtol=0, atol=1e-4 * (1 + frame["y"].std())
        )
    for name, offset in (("large offset", 1e9), ("sentinel value", 0)):
        assert np.abs(results[name]["mean"] - offset - EXPECTED_FUTURE).max() < 0.25
    assert np.abs(results["constant"].iloc[:, 2:] - 7).max(axis=None) < 0.2


def test_wide_frame_long_frame_and_paths_give_same_forecast(forecaster):
    wide_frame = build_frame().rename(columns={"ds": "date", "y": "a"}).assign(b=-NOISY_SINE)
    result = forecaster.predict_df(wide_frame, quantiles=[0.05])
    assert result.columns.tolist() == ["unique_id", "date", "mean", "0.05"]
    assert result.equals(forecaster.predict_df(wide_frame.melt("date", var_name="unique_id"), quantiles=0.05))
    expected = forecaster.predict(wide_frame[["date", "b"]]).quantile(0.05)[:, 0]
    np.testing.assert_allclose(result["0.05"][HORIZON:], expected, atol=1e-4)


def test_predict_df_preserves_id_columns_and_dtypes(forecaster):
    long_frame = pd.concat([build_frame().assign(shop=shop, item="x", z=-NOISY_SINE) for shop in (7, 3)])
    result = forecaster.predict_df(long_frame, id_column=["shop", "item"], columns=["y", "z"])
    ids = result[["shop", "item", "column"]][::HORIZON].to_numpy().tolist()
    assert ids == [[7, "x", "y"], [7, "x", "z"], [3, "x", "y"], [3, "x", "z"]]


def test_history_continues_across_long_gap(forecaster):
    frame = build_frame().drop(range(190, 239))
    assert np.abs(forecaster.predict_df(frame)["mean"] - EXPECTED_FUTURE).max() < 0.4


def test_series_with_one_value_is_forecast_with_warning(forecaster):
    frame = pd.concat([build_frame().assign(unique_id="old"), build_frame(y=50.0)[-1:].assign(unique_id="new")])
    with pytest.warns(UserWarning, match="series new, column y: the forecast is from a single value"):
        result = forecaster.predict_df(frame)
    assert result["0.5"][HORIZON:].between(30, 70).all()


def test_horizon_argument_overrides_default_and_extends_shorter_forecast(forecaster):
    long, short = forecaster.predict_df(build_frame(), horizon=50), forecaster.predict_df(build_frame())
    assert len(long) == 50
    np.testing.assert_allclose(long.iloc[:HORIZON, 2:], short.iloc[:, 2:], atol=1e-4)


@pytest.mark.parametrize(("freq", "step_days"), [("h", 1 / 24), ("D", 1), ("B", 1.4), ("W", 7)])
def test_history_has_mean_time_step(freq, step_days):
    (segment,) = find_contiguous_segments(panel_of(build_frame(freq, tz="Europe/Paris")), False)
    assert segment.to_history(HORIZON, 100).step_days == pytest.approx(step_days)


def test_predict_df_summarizes_each_series_as_predict_does():
    rng, forecaster = np.random.default_rng(0), load_forecaster(5)
    series = [rng.poisson(0.3, 40), np.full(20, 7.5), rng.normal(size=90).cumsum(), rng.poisson(30, 41), [3.0, 4.0]]
    table = pd.concat([pd.DataFrame({"unique_id": f"s{index}", "y": y}) for index, y in enumerate(series)])
    expected = [
        np.stack([forecast.mean, *np.quantile(forecast.samples, [0.1, 0.5, 0.9], axis=0)], 1)
        for forecast in map(forecaster.predict, series)
    ]
    actual = forecaster.predict_df(table)[["mean", "0.1", "0.5", "0.9"]]
    np.testing.assert_allclose(actual, np.concatenate(expected), rtol=1e-5, atol=1e-5)
