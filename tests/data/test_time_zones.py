import numpy as np
import pandas as pd
import pytest

from t2sfast.data.io.timestamps import extend_index, parse_frequency
from t2sfast.data.panel import panel_of, read_panel
from t2sfast.data.series import read_series

pytestmark = pytest.mark.filterwarnings("error")

# Row 20 is on the day of a transition.
TRANSITIONS = [
    ("Europe/Berlin", "2024-03-31 02:00"),
    ("Europe/Berlin", "2024-03-31 02:30"),
    ("Europe/Berlin", "2024-10-27 02:30"),
    ("America/Santiago", "2023-09-03"),
    ("America/Havana", "2023-11-05"),
    ("America/New_York", "2024-11-03"),
]


def build_local_times(start, count, freq, time_zone):
    wall_times = pd.date_range(start, periods=count, freq=freq)
    return wall_times.tz_localize(time_zone, ambiguous=np.ones(count, bool), nonexistent="shift_forward")


def build_ramp(times):
    return pd.DataFrame({"ds": times, "y": np.arange(len(times))})


@pytest.mark.parametrize(("time_zone", "transition"), TRANSITIONS)
@pytest.mark.parametrize("length", [20, 21, 22, 30])
def test_days_stay_on_wall_clock(csv_source, time_zone, transition, length):
    times = build_local_times(pd.Timestamp(transition) - pd.Timedelta(days=20), 40, "D", time_zone)
    for step in (None, parse_frequency("D")):
        assert extend_index(times[:length], 40 - length, step).equals(times)
    for data in (panel_of(build_ramp(times[:length])), read_panel(csv_source(build_ramp(times[:length])))):
        (segment,) = data.series
        assert not data.notes and segment.values.tolist() == list(range(length))
        assert segment.future(5)[-1].tz_localize(None) == times[length + 4].tz_localize(None)


@pytest.mark.parametrize(("time_zone", "transition"), TRANSITIONS)
@pytest.mark.parametrize("start", [0, 19, 20])
def test_resampling_crosses_transition(time_zone, transition, start):
    days = build_local_times(pd.Timestamp(transition).normalize() - pd.Timedelta(days=20), 40, "D", time_zone)[start:]
    hours = pd.date_range(days[0], days[5], freq="h", inclusive="left")
    (segment,) = panel_of(build_ramp(hours), freq="D").series
    assert segment.times.append(segment.future(len(days) - 5)).equals(days)
    assert panel_of(build_ramp(hours), freq="h").series[0].times.equals(hours)


def test_even_hours_stay_on_wall_clock(csv_source):
    times = build_local_times("2024-03-28", 62, "2h", "Europe/Berlin")
    assert read_panel(csv_source(build_ramp(times[:60]))).series[0].future(2).equals(times[60:])


def test_times_shifted_by_an_hour_or_at_second_occurrence_are_on_grid():
    wall_times = pd.date_range("2024-03-01 02:30", "2024-11-30 02:30")
    times = wall_times.tz_localize("Europe/Berlin", np.zeros(len(wall_times), bool), pd.Timedelta(hours=1))
    assert not panel_of(build_ramp(times)).notes


@pytest.mark.parametrize("freq", ["D", "W", "MS", "ME", "QS", "6h"])
@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "Australia/Adelaide"])
def test_mixed_offsets_continue_on_local_clock(csv_source, freq, time_zone):
    times = build_local_times("2001-03-20", 100, freq, time_zone)
    source = csv_source(build_ramp(times[:60]))
    panel = read_panel(source)
    assert not panel.notes and panel.series[0].future(40).astype(str).equals(times[60:].astype(str))
    assert extend_index(read_series(source).times, 40).astype(str).equals(times.astype(str))


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_fixed_utc_time_written_in_local_time_stays_in_utc(csv_source, freq):
    times = pd.date_range("2023-10-01", periods=240, freq=freq, tz="UTC").tz_convert("Europe/Berlin")
    panel = read_panel(csv_source(build_ramp(times[:40])))
    assert not panel.notes and (panel.series[0].future(200) == times[40:]).all()


def test_daily_ids_in_different_zones_use_their_local_dates(csv_source):
    zones = ("Europe/Berlin", "America/New_York")
    frame = pd.concat(
        build_ramp(build_local_times("2024-03-01", 40, "D", zone)).assign(unique_id=zone) for zone in zones
    )
    assert [str(segment.future(1)[0]) for segment in read_panel(csv_source(frame)).series] == [
        "2024-04-10 00:00:00"
    ] * 2
