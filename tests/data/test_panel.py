import cProfile

import numpy as np
import pandas as pd
import pytest

from t2sfast.data.cells import Source
from t2sfast.data.messages import InputError, Location, Option, format_for_cli
from t2sfast.data.panel import panel_of, read_panel
from t2sfast.forecasting.segments import find_contiguous_segments, select_histories

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def csv_reader(tmp_path):
    def read_csv(text, **options):
        (tmp_path / "data.csv").write_text(text)
        return read_panel(Source(tmp_path / "data.csv"), **options)

    return read_csv


def build_ramp(times):
    return pd.DataFrame({"ds": times, "y": np.arange(len(times), dtype=float)})


def build_times(freq, count, start="2023-10-02", tz=None):
    return pd.date_range(start, periods=count, freq=freq, tz=tz)


def build_trading_hours(tz):
    times = build_times("30min", 48 * 70, tz=tz)
    return times[(times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 16)]


CALENDARS = {
    **{freq: build_times(freq, 60) for freq in ("100ms", "s", "15min", "90min", "h", "D", "2D", "B", "W", "2W", "28D")},
    **{freq: build_times(freq, 60) for freq in ("30D", "SMS", "SME", "MS", "ME", "BMS", "BME", "QS", "QE", "YS", "YE")},
    **{f"{freq} in Paris": build_times(freq, 60, tz="Europe/Paris") for freq in ("D", "B", "W", "MS")},
    "hours across the end of daylight saving": build_times("h", 60, "2023-10-28", "Europe/Paris"),
    "hours original the start of daylight saving": build_times("h", 60, "2024-03-29", "Europe/Paris"),
    "the 15th at noon": build_times(pd.DateOffset(months=1), 60, "2020-01-15 12:00"),
    "six days a week": build_times(pd.offsets.CustomBusinessDay(weekmask="1111110"), 60),
    "three days a week": build_times(pd.offsets.CustomBusinessDay(weekmask="1010100"), 60),
    "hours of trading": build_trading_hours(None),
    "hours of trading in New York": build_trading_hours("America/New_York"),
    "counts": pd.Index(np.arange(0, 300, 5)),
    "tenths": pd.Index(np.arange(60) / 10),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_frequency_is_inferred_despite_gaps_and_shuffled_rows(name):
    times = CALENDARS[name]
    history_length = len(times) * 2 // 3
    panel = panel_of(build_ramp(times[:history_length]).drop([4, 17, 18]).sample(frac=1, random_state=0))
    (series,) = panel.series
    assert series.times.append(series.future(len(times) - history_length)).equals(times)
    assert series.values.tolist() == list(range(history_length)) and np.flatnonzero(series.filled).tolist() == [
        4,
        17,
        18,
    ]
    assert "sorted" in panel.notes[0] and "(3 in total); they are interpolated" in panel.notes[1]


@pytest.mark.parametrize("freq", ["h", "D", "B", "W", "MS", "ME", "QE", "YS"])
def test_frequency_is_inferred_from_three_timestamps(freq):
    times = build_times(freq, 9, "2024-01-04")
    assert panel_of(build_ramp(times[:3])).series[0].future(6).equals(times[3:])


@pytest.mark.parametrize("freq", ["h", "D", "B", "MS"])
def test_mixed_utc_offsets_give_one_point_per_step(csv_reader, freq):
    times = build_times(freq, 45, "2023-10-28" if freq == "h" else "2023-10-02", "Europe/Paris")
    (series,) = csv_reader(build_ramp(times[:44]).to_csv(index=False)).series
    assert series.values.tolist() == list(range(44)) and not series.filled.any()
    assert series.future(1)[0] == times[44]


@pytest.mark.parametrize(("start", "warning"), [("2023-10-28", "duplicate time"), ("2024-03-30", "interpolated")])
def test_naive_times_stay_in_wall_time_across_daylight_saving(start, warning):
    times = build_times("h", 72, start, "Europe/Paris").tz_localize(None)
    panel = panel_of(build_ramp(times))
    assert panel.series[0].times.equals(pd.date_range(times[0], times[-1], freq="h")) and warning in panel.notes[0]


def test_jittered_timestamps_are_rounded_to_grid():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-9000, 9000, 500), "ms")
    panel = panel_of(build_ramp(build_times("5min", 500) + jitter))
    assert panel.series[0].values.tolist() == list(range(500)) and "steps of 5 minutes" in panel.notes[0]


def test_irregular_times_require_freq():
    seconds = np.random.default_rng(0).exponential(300, 500).cumsum().round()
    frame = build_ramp(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
    with pytest.raises(ValueError, match=r"not evenly spaced.*freq="):
        panel_of(frame)
    (series,), expected = panel_of(frame, freq="h").series, frame.groupby("ds")["y"].mean().resample("h").mean()
    assert series.times.equals(expected.index) and np.allclose(series.values, expected, atol=1)


@pytest.mark.parametrize(
    ("header", "cells", "next_time"),
    [
        ("quarter", ["2023Q3", "2023Q4", "2024Q1"], "2024-04-01"),
        ("quarter", ["Q3 2023", "Q4 2023", "Q1 2024"], "2024-04-01"),
        ("month", ["2023-11", "2023-12", "2024-01"], "2024-02-01"),
        ("month", ["2023M11", "2023M12", "2024M01"], "2024-02-01"),
        ("month", ["Nov-23", "Dec-23", "Jan-24"], "2024-02-01"),
        ("date", ["202311", "202312", "202401"], "2024-02-01"),
        ("Date", ["45292", "45292.25", "45292.5"], "2024-01-01 18:00"),
        ("ds", ["45292", "45292.041667", "45292.083333"], "2024-01-01 03:00"),
        ("week", ["2023-W51", "2023-W52", "2024-W01"], "2024-01-08"),
        ("Year,Month", ["2023,11", "2023,12", "2024,1"], "2024-02-01"),
        ("date,hour", ["2024-01-01,22", "2024-01-01,23", "2024-01-02,0"], "2024-01-02 01:00"),
        ("Date,Time", ["2024-01-01,22:00", "2024-01-01,23:00", "2024-01-02,00:00"], "2024-01-02 01:00"),
        ("Date,Time", [f"2024-01-01,2024-01-01T0{hour}:00" for hour in range(3)], "2024-01-01 03:00"),
        ("year", ["2021", "2022", "2023"], 2024),
    ],
)
def test_time_formats_are_parsed(csv_reader, header, cells, next_time):
    (series,) = csv_reader(f"{header},load\n" + "".join(f"{cell},{n}.5\n" for n, cell in enumerate(cells))).series
    assert series.values.tolist() == [0.5, 1.5, 2.5]
    assert series.future(1)[0] == (pd.Timestamp(next_time) if isinstance(next_time, str) else next_time)


def test_long_gap_splits_series_and_missing_ends_are_trimmed():
    frame = build_ramp(build_times("h", 100))
    frame.loc[[0, *range(30, 55), 99], "y"] = np.nan
    panel = panel_of(frame)
    assert [segment.values.tolist() for segment in panel.series] == [list(range(1, 30)), list(range(55, 99))]
    histories, _ = select_histories(panel, joint=False, context=24)
    assert [history.segments for history in histories] == [(panel.series[1],)]
    assert len(panel.notes) == 3 and "row 55, column y" in panel.notes[2]
    assert panel_of(frame, max_gap=25).series[0].values.tolist() == list(range(1, 99))


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([5, -200, 7, -200, 9], {}, [5, 6, 7, 8, 9]),
        ([-5, -9999, -3, 99999, -1], {}, [-5, -4, -3, -2, -1]),
        ([5, -200, 7], {"na": "none"}, None),
        ([-150, -200, -170, -200, 30], {}, None),
        ([-30, -99, 20], {}, None),
        ([499, 999, 999, 799], {}, None),
        ([5, -1, 7], {"na": -1}, [5, 6, 7]),
    ],
)
def test_sentinels_are_masked_only_if_outliers(values, options, expected):
    panel = panel_of(pd.Series(values), **options)
    assert panel.series[0].values.tolist() == (expected or values) and (panel.notes or not expected)


def test_frequency_is_inferred_per_id(csv_reader):
    days, months = (
        build_ramp(build_times("D", 9)).assign(unique_id="007"),
        build_ramp(build_times("MS", 4)).assign(unique_id="NA"),
    )
    shuffled_rows = pd.concat([days, months]).sample(frac=1, random_state=1).assign(price=3)
    panel = csv_reader(shuffled_rows.rename(columns=str.upper).to_csv(index=False))
    actual = {segment.id: (segment.column, segment.grid.step_name, segment.values.tolist()) for segment in panel.series}
    assert actual == {"007": ("Y", "1 day", list(range(9))), "NA": ("Y", "1 month", list(range(4)))}


@pytest.mark.parametrize("south_length", [20, 3])
def test_stacked_series_are_not_averaged(csv_reader, south_length):
    shops = [
        build_ramp(build_times("D", n)).assign(y=n, shop=name, item=1)
        for name, n in (("north", 30), ("south", south_length))
    ]
    text = pd.concat(shops).to_csv(index=False)
    with pytest.raises(ValueError, match=r"line 32 repeats a time.*id_column='shop'"):
        csv_reader(text)
    assert [segment.id for segment in csv_reader(text, id_column="Shop,item").series] == ["north/1", "south/1"]


FRAME = build_ramp(build_times("MS", 5))
FRAME_VARIANTS = {
    "an index": FRAME.set_index("ds"),
    "an index with no name": FRAME.set_index("ds").rename_axis(None),
    "an index that is a column too": FRAME.set_index("ds", drop=False),
    "a Series": FRAME.set_index("ds")["y"].rename(None),
    "periods": FRAME.set_index("ds").to_period("M"),
    "two levels": FRAME.assign(item_id=7).set_index(["item_id", "ds"]),
    "date objects": FRAME.assign(ds=FRAME["ds"].dt.date),
    "text": FRAME.astype(str),
    "objects": FRAME.astype(object),
    "categories": FRAME.astype("category"),
    "Arrow types": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "nullable, with a gap": FRAME.convert_dtypes().replace({"y": {2: pd.NA}}),
    "repeated labels": FRAME.set_axis([0] * 5),
    "other columns": FRAME.assign(note="x", flag=True, tags=[[1]] * 5),
}


@pytest.mark.parametrize("name", FRAME_VARIANTS)
def test_frame_variants_give_same_series_and_are_not_modified(name):
    original = FRAME_VARIANTS[name].copy()
    (series,) = panel_of(FRAME_VARIANTS[name]).series
    assert series.values.tolist() == [0, 1, 2, 3, 4] and series.times.tolist() == FRAME["ds"].tolist()
    assert FRAME_VARIANTS[name].equals(original)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(y=["1", "2", "?", "4", "5"]), r"row 2, column y: '\?' is not a number.*na="),
        (FRAME.assign(y=[1, np.inf, 3, 4, 5]), "row 1, column y.*not a finite number"),
        (FRAME.assign(y=np.nan), "column y: every value is missing"),
        (FRAME.assign(ds=FRAME["ds"].shift()), "row 0, column ds.*not a time"),
        (FRAME.assign(unique_id=["a", "a", None, "a", "a"]), "row 2, column unique_id.*empty id"),
        (FRAME.assign(unique_id=list("abcde")), "one timestamp.*freq="),
        (FRAME.assign(ds=[f"0{n}/01/2024" for n in range(1, 6)]), "dayfirst=True"),
        (FRAME[:0], "no rows"),
        (FRAME.set_index("ds").T, "a column for each date"),
    ],
)
def test_frame_errors_name_row_and_keyword(frame, message):
    with pytest.raises(ValueError, match=message):
        panel_of(frame)


def test_saved_index_is_skipped_and_unused_columns_are_reported(csv_reader):
    panel = csv_reader(pd.DataFrame({"a": [3.5, 1], "b": [2.5, 8], "price": ["$1", "$2"]}).to_csv())
    assert panel.columns == ["a", "b"] and "price" in panel.notes[0]


def test_quoted_cells_parse_identically_with_arrow_and_csv_reader(csv_reader):
    template = '"unique_id","ds","y"\r\n"a b",1,"5"\r\n\r\n"a b",2,""\r\n"a b",3,7\r\n'
    for name in ("a b", "a,b", 'a""b'):
        panel = csv_reader(template.replace("a b", name))
        assert (panel.series[0].id, panel.series[0].values.tolist()) == (name.replace('""', '"'), [5, 6, 7])
        assert "line 5" in panel.notes[0]


@pytest.mark.parametrize(
    ("file", "column", "step", "segment_count", "last_time"),
    [
        ("air_quality/AirQualityUCI.csv", "NO2(GT)", "1 hour", 18, "2005-04-04 14:00"),
        ("metro_traffic/Metro_Interstate_Traffic_Volume.csv", "traffic_volume", "1 hour", 12, "2018-09-30 23:00"),
        ("vic_electricity/vic_electricity.csv", "demand", "30 minutes", 1, "2014-12-31 12:30Z"),
        ("time_mmd/Economy.csv", "Imports", "1 month", 1, "2024-03-01"),
        ("time_mmd/Health_US.csv", "OT", "1 week", 1, "2024-05-06"),
    ],
)
def test_public_datasets_give_expected_segments(shared, file, column, step, segment_count, last_time):
    series = read_panel(shared / "data" / file, column).series
    assert (series[0].grid.step_name, len(series), series[-1].times[-1]) == (
        step,
        segment_count,
        pd.Timestamp(last_time),
    )
    assert min(segment.values.min() for segment in series) >= 0


def test_error_preserves_user_text_that_resembles_an_option():
    frame = FRAME.assign(**{"--freq": ["1", "2", "--time none", "4", "5"]})
    with pytest.raises(InputError) as error:
        panel_of(frame, "--freq")
    for text in (str(error.value), format_for_cli(error.value)):
        assert text.startswith("the DataFrame, row 2, column --freq: '--time none' is not a number")
    assert error.value.message.location == Location("the DataFrame", 2, "--freq", "row")
    assert error.value.message.options == [Option("na"), Option("decimal")]


def test_warning_preserves_user_text_that_resembles_an_option():
    (warning,) = panel_of(FRAME.assign(**{"--time": "x", "max_gap=": "x"})).notes
    assert warning.endswith("ignoring --time, max_gap=; see columns=")
    assert format_for_cli(warning).endswith("ignoring --time, max_gap=; see --column")


def test_suggested_na_option_is_accepted_by_panel_of_and_source(tmp_path):
    frame = pd.DataFrame({"y": [5, -200, 7]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    keep_option = panel_of(frame).notes[0].options[-1]
    keywords = {keep_option.name: keep_option.value}
    for panel in (panel_of(frame, **keywords), read_panel(Source(tmp_path / "data.csv", **keywords))):
        assert panel.series[0].values.tolist() == [5, -200, 7]


def test_call_count_is_linear_in_column_count(csv_reader):
    def count_calls(column_count):
        text = pd.DataFrame(np.ones((3, column_count))).add_prefix("c").to_csv(index=False)
        with cProfile.Profile() as profile:
            panel = csv_reader(text)
            select_histories(panel, joint=True, context=2)
            find_contiguous_segments(panel, joint=True)
        return sum(entry.callcount for entry in profile.getstats())

    assert count_calls(400) <= 10 * count_calls(40)
