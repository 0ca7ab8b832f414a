import numpy as np
import pytest

from t2sfast.forecasting.features.periods import find_periods, get_calendar_periods


@pytest.mark.parametrize(
    ("step_days", "expected"),
    [
        (1 / 24, (24, 168)),
        (1 / 288, (288, 2016)),
        (1, (7, 1)),
        (1.4, (5, 1)),
        (7, (52, 1)),
        (30.4, (12, 1)),
        (365, (1, 1)),
    ],
)
def test_get_calendar_periods(step_days, expected):
    assert get_calendar_periods(step_days) == expected


@pytest.mark.parametrize("period", [4, 12, 19, 50])
def test_find_periods_detects_season_despite_trend_and_gaps(period):
    rng = np.random.default_rng(period)
    y = np.tile(rng.normal(0, 3, period), 8) + rng.normal(size=8 * period).cumsum() / 3
    y[rng.random(len(y)) < 0.05] = np.nan
    assert period in find_periods(y[None], np.array([np.nan]))[0]


def test_find_periods_rarely_detects_season_in_random_walks():
    walks = np.random.default_rng(0).normal(size=(100, 80)).cumsum(1)
    assert (find_periods(walks, np.full(100, np.nan))[:, 0] == 1).mean() > 0.85
