import numpy as np
import pytest

from tests.support.forecasters import build_promotion_frame
from tests.support.tiny_models import assert_series_close

RANDOM_WALK = np.array([5, -300]) + np.random.default_rng(1).normal(0, 0.3, (90, 2)).cumsum(0)
WALK_WITH_GAPS = np.where(np.arange(90)[:, None] % 11 == 1, np.nan, RANDOM_WALK)


@pytest.mark.parametrize(("horizon", "samples"), [(1, 1), (100, 23)])
def test_predict_matches_pytorch(forecaster_export, horizon, samples):
    histories = [RANDOM_WALK[:1], WALK_WITH_GAPS, 1e-9 * RANDOM_WALK]
    actual, expected = (
        np.array([forecast.samples for forecast in forecaster.predict(histories, samples, seed=5, horizon=horizon)])
        for forecaster in (forecaster_export.onnx, forecaster_export.torch)
    )
    assert_series_close(list(np.sort(actual, 1)), list(np.sort(expected, 1)))
    assert np.isclose(actual, expected, rtol=1e-3, atol=0).mean() > 0.99  # rounding can swap two samples' ranks


def test_predict_df_with_covariates_matches_pytorch(forecaster_export):
    frame = build_promotion_frame(220)
    actual, expected = (
        forecaster.predict_df(frame[:200], future=frame[200:].drop(columns="y"))["mean"].to_numpy()
        for forecaster in (forecaster_export.onnx, forecaster_export.torch)
    )
    assert_series_close([actual], [expected])
    assert np.ptp(actual) > 50
