import numpy as np
import pandas as pd
import pytest

from t2sfast.specification.moments import Duration
from t2sfast.specification.timeline import Timeline
from tests.specification.support import NO_NOISE, create_spec, render_markup, render_spec


def find_raised_times(timing, start, freq, length):
    """Return the timestamps at which a window with the time roles `timing` applies."""
    window = {"kind": "window", "to": 80, **timing}
    spec = create_spec({"kind": "level", "value": 10}, window, NO_NOISE, start=start, freq=freq)
    wall_time, _, zone = start.removesuffix("]").partition("[")
    times, values = pd.date_range(wall_time, periods=length, freq=freq, tz=zone or None), render_spec(spec, length)
    assert set(values) <= {10, 80}
    return times[values == 80]


@pytest.mark.parametrize(
    ("markup", "freq", "length", "select"),
    [
        ("at weekends^at:weekend", "h", 336, lambda t: t.day_of_week >= 5),
        ("on Mondays^at and Fridays^at", "D", 30, lambda t: t.day_of_week.isin([0, 4])),
        ("in office^at:office hours", "h", 336, lambda t: (t.day_of_week < 5) & (t.hour >= 9) & (t.hour < 17)),
        ("outside^at:offhours work", "h", 336, lambda t: (t.day_of_week >= 5) | (t.hour < 9) | (t.hour >= 17)),
        ("from 22:00^from to 03:00^until", "h", 96, lambda t: (t.hour >= 22) | (t.hour < 3)),
        ("from 11 pm^from to 1 am^until", "30min", 144, lambda t: (t.hour == 23) | (t.hour == 0)),
        ("from 9^from to 5 pm^until", "h", 72, lambda t: (t.hour >= 9) & (t.hour < 17)),
        (
            "on weekdays^at:weekday from 1^from to 3 am^until",
            "h",
            336,
            lambda t: (t.day_of_week < 5) & t.hour.isin([1, 2]),
        ),
        ("every day^every at 02:00^at for two hours^for", "h", 96, lambda t: t.hour.isin([2, 3])),
        (
            "daily^every at noon^at for an hour^for except Sundays^except",
            "h",
            336,
            lambda t: (t.hour == 12) & (t.day_of_week != 6),
        ),
        ("from Friday^from to Sunday^until", "D", 28, lambda t: t.day_of_week >= 4),
        ("in December^at", "D", 730, lambda t: t.month == 12),
        ("in December^at", "MS", 36, lambda t: t.month == 12),
        ("in December^at", "ME", 36, lambda t: t.month == 12),
        ("in December^at", "W", 104, lambda t: t.month == 12),
        ("in Q4^at", "QE", 12, lambda t: t.quarter == 4),
        ("from November^from to February^until", "MS", 36, lambda t: t.month.isin([11, 12, 1, 2])),
        ("from November^from to February^until", "ME", 36, lambda t: t.month.isin([11, 12, 1, 2])),
        ("in summer^at:summer", "D", 400, lambda t: t.month.isin([6, 7, 8])),
        ("on the 15th^at of each month^every", "D", 120, lambda t: t.day == 15),
        ("on the last day^last of each month^every", "D", 120, lambda t: t.is_month_end),
        ("on the first^at Monday^at of each month^every", "D", 120, lambda t: (t.day_of_week == 0) & (t.day <= 7)),
        (
            "on the last^at Friday^at of each month^every",
            "D",
            120,
            lambda t: (t.day_of_week == 4) & (t.day > t.days_in_month - 7),
        ),
        ("on Fridays^at", "B", 40, lambda t: t.day_of_week == 4),
        ("on Mondays^at", "B", 40, lambda t: t.day_of_week == 0),
        ("in April^at", "B", 60, lambda t: t.month == 4),
    ],
)
def test_recurring_window_covers_exactly_its_timestamps(markup, freq, length, select):
    times = pd.date_range("2025-03-05", periods=length, freq=freq)  # a Wednesday
    markup = f"@level around 10^value @window.up.repeat , but 80^to {markup}"
    np.testing.assert_array_equal(render_markup(markup, length, "2025-03-05", freq) > 45, select(times))


@pytest.mark.parametrize(
    ("holiday", "expected"),
    [
        ("Easter", ["2024-03-31", "2025-04-20"]),
        ("Black Friday", ["2024-11-29", "2025-11-28"]),
        ("Cyber Monday", ["2024-12-02", "2025-12-01"]),
        ("Christmas Day", ["2024-12-25", "2025-12-25"]),
        ("Chinese New Year", ["2024-02-10", "2024-02-11", "2025-01-29", "2025-01-30"]),
    ],
)
def test_holiday_applies_on_its_date_in_each_year(holiday, expected):
    times = find_raised_times({"at": {"holiday": holiday}}, "2024-01-01", "D", 731)
    assert times.strftime("%F").tolist() == expected


@pytest.mark.parametrize(
    ("at", "freq", "expected"),
    [
        ({"weekday": "Thursday", "time": "14:00"}, "h", "2025-03-06 14:00"),
        ({"weekday": "Thursday", "nth": 2, "time": "14:00"}, "h", "2025-03-13 14:00"),
        ({"month": 3, "day": 9, "time": "06:00"}, "h", "2025-03-09 06:00"),
        ({"index": "3 days", "time": "06:00"}, "h", "2025-03-05 06:00"),
        ({"year": 2025, "month": 3, "day": 17}, "B", "2025-03-17 00:00"),
        ({"year": 2025, "month": 6, "day": 17}, "MS", "2025-06-01 00:00"),
        ({"year": 2025, "month": 6, "day": 17}, "ME", "2025-06-30 00:00"),
        ({"year": 2025, "month": 6}, "ME", "2025-06-30 00:00"),
        ({"year": 2025, "month": 3, "day": 19}, "W-MON", "2025-03-17 00:00"),
    ],
)
def test_single_event_is_at_the_point_whose_period_contains_it(at, freq, expected):
    assert find_raised_times({"at": at, "for": 1}, "2025-03-03", freq, 300).tolist() == [pd.Timestamp(expected)]


@pytest.mark.parametrize("start", ["2025-03-28[Europe/Paris]", "2025-10-24[Europe/Paris]"])
def test_clock_range_follows_local_time_across_daylight_saving_change(start):
    timing = {"flags": ["repeat"], "from": {"time": "09:00"}, "until": {"time": "11:00"}}
    assert find_raised_times(timing, start, "h", 120).hour.tolist() == [9, 10] * 5


def test_weekend_window_does_not_apply_to_business_days():
    assert find_raised_times({"flags": ["repeat"], "at": {"part": "weekend"}}, "2025-03-03", "B", 30).empty


@pytest.mark.parametrize(
    ("duration", "freq", "point_count"),
    [("2 hours", "5min", 24), ("2 weeks", "B", 10), ("3 months", "ME", 3), ("1 year", "QS", 4), ("4 weeks", "W", 4)],
)
def test_duration_is_converted_with_freq(duration, freq, point_count):
    assert len(find_raised_times({"at": 5, "for": duration}, "2025-03-03", freq, 60)) == point_count


@pytest.mark.parametrize(
    ("timing", "settings", "message"),
    [
        ({"at": {"weekday": "Monday"}}, {}, "start= and freq="),
        ({"at": {"holiday": "Easter"}}, {"freq": "D"}, "specify start"),
        ({"for": "2 hours"}, {}, "specify freq"),
        ({"at": {"time": "14:00"}}, {"freq": "D"}, "less than a day"),
        ({"at": 300}, {}, "step 300 is outside a series of length 96"),
        ({"from": 50, "until": 20}, {}, "ends before it starts"),
        ({"at": {"year": 2030, "month": 3, "day": 1}}, {"start": "2025-01-01", "freq": "D"}, "outside a series"),
        ({"at": {"month": 6, "day": 9}}, {"start": "2025-01-01", "freq": "h"}, "outside a series"),
        ({"at": {"month": 2, "day": 30}}, {"start": "2025-01-01", "freq": "D"}, "30"),
    ],
)
def test_time_that_cannot_be_placed_is_rejected(timing, settings, message):
    with pytest.raises(ValueError, match=message):
        render_spec(create_spec({"kind": "window", "to": 80, **timing}, **settings))


@pytest.mark.parametrize(
    ("duration", "freq", "step_count"),
    [(Duration(1, "week"), "h", 168), (Duration(0.0205, "second"), "ms", 20.5), (Duration(1e-4, "second"), "us", 100)],
)
def test_duration_is_exact_with_fixed_freq(duration, freq, step_count):
    assert Timeline(200, "2025-03-28[Europe/Paris]", freq).to_steps(duration) == pytest.approx(step_count)
