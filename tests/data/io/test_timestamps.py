import pandas as pd
import pytest

from t2sfast.data.io.timestamps import extend_index
from t2sfast.data.panel import panel_of, read_panel
from t2sfast.data.series import read_series

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("freq", ["15min", "h", "D", "B", "W", "MS", "ME", "QS", "YE"])
def test_extend_index_follows_calendar_frequency(freq):
    times = pd.date_range("2023-10-01", periods=200, freq=freq, tz="Europe/Paris")
    assert extend_index(times[:12].delete(4), 188).equals(times.delete(4))


@pytest.mark.parametrize("name", ["year", "Time", "Fiscal Year", "Jahr", "t", "week_no", "Time (s)"])
def test_newest_first_numeric_times_are_sorted(csv_source, name):
    frame = pd.DataFrame({name: range(2024, 2014, -1), "load": range(10, 0, -1)})
    (segment,) = read_panel(csv_source(frame)).series
    assert segment.values.tolist() == read_series(csv_source(frame)).values.tolist() == list(range(1, 11))
    assert segment.future(2).tolist() == [2025, 2026]


@pytest.mark.parametrize("name", ["year", "time"])
@pytest.mark.parametrize("order", [slice(None, None, -1), [3, 8, 1, 0, 9, 4, 6, 5, 2, 7]])
def test_numeric_times_are_sorted_within_each_id(name, order):
    frame = pd.DataFrame({"unique_id": list("aaaaabbbbb"), name: [*range(2020, 2025)] * 2, "y": range(10)})
    values = {segment.id: segment.values.tolist() for segment in panel_of(frame.iloc[order]).series}
    assert values == {"a": [0, 1, 2, 3, 4], "b": [5, 6, 7, 8, 9]}


@pytest.mark.parametrize(
    ("name", "cells", "next_time"),
    [
        ("quarter", [2, 1, 4, 3], "2024-07-01"),
        ("Quarter", ["Q2", "Q1", "Q4", "Q3"], "2024-07-01"),
        ("month", ["Feb", "Jan", "Dec", "Nov"], "2024-03-01"),
        ("week", [2, 1, 52, 51], "2024-01-15"),
    ],
)
def test_newest_first_year_is_joined_with_its_subdivision(name, cells, next_time):
    (segment,) = panel_of(pd.DataFrame({"year": [2024, 2024, 2023, 2023], name: cells, "y": [4, 3, 2, 1]})).series
    assert segment.values.tolist() == [1, 2, 3, 4] and segment.future(1)[0] == pd.Timestamp(next_time)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("time", [9.1, 3.2, 7.7, 1.4]),
        ("time", [0, 12, 0, 12]),
        ("days_ago", [3, 2, 1, 0]),
        ("year", [2023, 2023, 2024, 2024]),
    ],
)
def test_durations_and_labels_do_not_reorder_rows(name, cells):
    assert panel_of(pd.DataFrame({name: cells, "y": range(4)}), "y").series[0].values.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "cells"), [("year", ["FY2024", "FY2023", "FY2022"]), ("time", ["10:01", "10:00", "9:59"])]
)
def test_newest_first_labels_are_reversed(name, cells):
    frame = pd.DataFrame({name: cells, "y": [3, 2, 1]})
    assert panel_of(frame).series[0].values.tolist() == [1, 2, 3]
    assert panel_of(frame, time="none").series[0].values.tolist() == [3, 2, 1]
