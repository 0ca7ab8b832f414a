import numpy as np
import pandas as pd
import pytest

from t2sfast import Forecaster
from t2sfast.forecasting.covariate_effects import estimate_covariate_effect
from tests.support.forecasters import build_frame, build_promotion_frame

FRAME = build_promotion_frame()
HISTORY, FUTURE, EXPECTED = FRAME[:200], FRAME[200:].drop(columns="y"), FRAME["y"][200:].to_numpy()


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster.from_pretrained(device="cpu")


def compute_mae(result):
    return np.abs(result["mean"].to_numpy() - EXPECTED).mean()


def test_future_rows_give_covariates_and_horizon(forecaster):
    result = forecaster.predict_df(HISTORY, future=FUTURE)
    assert result["ds"].tolist() == FUTURE["ds"].tolist() and compute_mae(result) < 6.5
    np.testing.assert_allclose(forecaster.predict(HISTORY, future=FUTURE).mean[:, 0], result["mean"])


@pytest.mark.parametrize("names", [{}, {"ds": "date", "y": "sales"}], ids=["long", "wide"])
def test_trailing_rows_give_covariates(forecaster, names):
    with pytest.warns(UserWarning, match="covariates: promo") as records:
        result = forecaster.predict_df(pd.concat([HISTORY, FUTURE]).rename(columns=names), horizon=14)
    assert compute_mae(result) < 6.5 and len(records) == 1


@pytest.mark.filterwarnings("ignore:the DataFrame")
def test_wide_columns_that_end_at_different_times_stay_targets(forecaster):
    result = forecaster.predict_df(pd.concat([HISTORY, FUTURE]).rename(columns={"y": "sales"}), horizon=3)
    assert result["unique_id"].unique().tolist() == ["sales", "promo"]


@pytest.mark.parametrize("labels", [{0: False, 1: True}, {0: "", 1: "flyer"}, {0: "no", 1: "yes"}])
def test_text_and_boolean_covariates_are_flags(forecaster, labels):
    history, future = (frame.assign(promo=frame["promo"].map(labels)) for frame in (HISTORY, FUTURE))
    assert compute_mae(forecaster.predict_df(history, future=future)) < 6.5


def test_future_is_matched_by_id_and_time(forecaster):
    other = build_promotion_frame(seed=1)
    frame = pd.concat([other.assign(unique_id="a"), FRAME.assign(unique_id="b")])
    future = frame[frame.index >= 200].drop(columns="y").sample(frac=1, random_state=0)
    assert compute_mae(forecaster.predict_df(frame[frame.index < 200], future=future)[14:]) < 6.5


def test_future_follows_row_order_without_times(forecaster):
    assert compute_mae(forecaster.predict_df(HISTORY[["y", "promo"]], future=FUTURE[["promo"]])) < 6.5


def test_holidays_include_moving_dates(forecaster):
    frame = build_frame("D", "2023-06-01", y=np.random.default_rng(0).normal(100, 3, 295))
    days_off = ["2023-10-03", "2023-12-25", "2023-12-26", "2024-01-01"]
    frame.loc[frame["ds"].isin(pd.to_datetime(days_off)), "y"] -= 50
    result = forecaster.predict_df(frame, horizon=14, holidays="DE")
    assert result["ds"][result["mean"] < 70].astype(str).tolist() == ["2024-03-29", "2024-04-01"]


def test_fit_accepts_covariates():
    forecaster = Forecaster(14).fit(HISTORY, steps=1, covariates="promo")
    assert compute_mae(forecaster.predict_df(HISTORY, future=FUTURE)) < 6.5


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (FUTURE.drop(205), "no value of promo for 2024-07-24"),
        (FUTURE.assign(price=1), "no past values of the covariate 'price'"),
        (FUTURE.drop(columns="ds"), "needs the time column 'ds'"),
        (FRAME[200:], "'y' is both forecast and given as a covariate"),
        (FUTURE.assign(ds=FUTURE["ds"].dt.tz_localize("UTC")), "time zone"),
    ],
)
def test_invalid_future_is_rejected(forecaster, future, message):
    with pytest.raises(ValueError, match=message):
        forecaster.predict_df(HISTORY, horizon=14, future=future)


def test_effect_is_multiplicative_where_data_is_and_ignores_noise():
    rng = np.random.default_rng(0)
    flag, unrelated = rng.random(400) < 0.2, rng.normal(size=400)
    y = np.linspace(50, 500, 400) * (1 + flag) * rng.lognormal(0, 0.02, 400)
    effect = estimate_covariate_effect(y[:380], np.array([flag, unrelated]), np.array([1, 1]), None, np.nan)
    np.testing.assert_allclose(effect.add_to(np.full(20, 500.0)), 500 * (1 + flag[380:]), rtol=0.08)
