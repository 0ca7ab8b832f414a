import numpy as np
import pandas as pd

from t2sfast.captions.corpus.texture_windows import extract_texture_windows
from t2sfast.data.public import HOUR, PublicSeries
from t2sfast.models.t2s.texture_kinds import TextureKind

TIMES = pd.date_range("2021-03-04 13:00", periods=24 * 200, freq="h")  # starts on a Thursday


def create_traffic():
    profile = np.exp(-(((TIMES.hour.to_numpy() - 8) / 3) ** 2)) * np.where(TIMES.day_of_week >= 5, 0.4, 1)
    return 100 * profile + np.linspace(50, 70, len(TIMES)) + np.random.default_rng(0).normal(size=len(TIMES))


def extract_windows(values):
    return extract_texture_windows([PublicSeries(values, "traffic", HOUR, TIMES[0])])


def test_profiles_start_on_monday_at_midnight():
    days = extract_windows(create_traffic()).training[TextureKind.ROAD_WEEK].mean(0).reshape(14, 24)
    assert (days.argmax(1) == 8).all()
    np.testing.assert_allclose(days.max(1), [1, 1, 1, 1, 1, 0.4, 0.4] * 2, atol=0.05)


def test_residuals_have_no_daily_cycle_or_gaps():
    values = create_traffic()
    values[1000:1100] = np.nan
    windows = extract_windows(values).training[TextureKind.ROAD]
    np.testing.assert_allclose(windows.std(1), 1)
    assert abs((windows[:, 24:] * windows[:, :-24]).mean()) < 0.15


def test_training_profiles_exclude_last_quarter():
    values = create_traffic()
    expected = extract_windows(values)
    values[len(values) * 3 // 4 + 1 :] **= 1.2
    actual, kind = extract_windows(values), TextureKind.ROAD_WEEK
    assert np.array_equal(actual.training[kind], expected.training[kind])
    assert not np.allclose(actual.held_out[kind], expected.held_out[kind])
