import numpy as np
import pandas as pd
import pytest

from t2sfast.data.io.timestamps import extend_index
from t2sfast.data.messages import Option
from t2sfast.data.panel import panel_of
from t2sfast.data.series import read_series
from t2sfast.forecasting.segments import select_histories

HOURS = pd.date_range("2024-01-01", periods=24 * 40, freq="h")
CALENDARS = {
    **{freq: pd.date_range("2024-01-01", periods=90, freq=freq) for freq in ("h", "D", "B", "W", "ME", "BME")},
    "opening hours": HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 17)],
    "numbers": pd.Index(np.arange(90) * 5),
}


def build_long_table(**times_by_id):
    return pd.concat(pd.DataFrame({"unique_id": name, "ds": times, "y": 1.5}) for name, times in times_by_id.items())


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("rows", [[76, 77, 78, 79], [76, 79], [75, 77, 79], [82, 83], [0, 2]])
def test_short_id_takes_grid_of_longest_id(name, rows):
    times = CALENDARS[name]
    segment = panel_of(build_long_table(new=times[rows], old=times[2:80])).series[0]
    assert segment.times.append(segment.future(6)).equals(times[rows[0] : rows[-1] + 7])


@pytest.mark.parametrize("rows", [[76, 77, 78, 79], [76, 79], [79]])
def test_selected_short_id_continues_on_grid_of_longest_id(csv_source, rows):
    times = CALENDARS["B"]
    series = read_series(csv_source(build_long_table(new=times[rows], old=times[:80])), unique_id="new")
    assert extend_index(series.times, 2, grid=series.grid).equals(times[rows[0] : 82])


def test_ids_keep_their_own_frequency():
    days, weeks = CALENDARS["D"], CALENDARS["W"][:10]
    panel = panel_of(build_long_table(a=days, b=weeks, c=weeks[-2:], d=days[:21:7], e=CALENDARS["B"][:15]))
    step_names = [segment.grid.step_name for segment in panel.series]
    assert step_names == ["1 day", "1 week", "1 week", "1 week", "1 day, Monday to Friday"]


@pytest.mark.parametrize("freq", [None, "D"])
@pytest.mark.parametrize("time", ["2024-03-30", "2024-03-30 09:30"])
def test_id_with_one_row_is_skipped_with_warning(time, freq):
    panel = panel_of(build_long_table(old=CALENDARS["D"], new=pd.to_datetime([time])), freq=freq)
    histories, warnings = select_histories(panel, joint=False, context=24)
    assert [history.segments[0].id for history in histories] == ["old"]
    assert "series new" in [*panel.notes, *warnings][-1]


def test_id_with_one_value_after_long_gap_is_skipped_with_warning():
    days = CALENDARS["D"]
    panel = panel_of(build_long_table(a=days, b=days.delete(slice(30, 89))))
    histories, (warning,) = select_histories(panel, joint=False, context=24)
    assert len(histories) == 1 and warning.options == [Option("max_gap")]


def test_ids_that_differ_in_case_are_merged_unless_they_share_a_time():
    days = CALENDARS["D"]
    panel = panel_of(build_long_table(North=days[:60], NORTH=days[60:], a=days, A=days, xY=days[:9], Xy=days[9:]))
    lengths = {segment.id: len(segment.values) for segment in panel.series}
    assert lengths == {"North": 90, "a": 90, "A": 90, "xY": 9, "Xy": 81} and "another spelling" in panel.notes[0]
