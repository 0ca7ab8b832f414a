import numpy as np
import pandas as pd
import pytest

from t2sfast.data.messages import InputError, Option
from t2sfast.data.panel import panel_of, read_panel
from t2sfast.data.series import read_series

MONTHS = pd.DataFrame({"ds": pd.date_range("2010", periods=60, freq="MS"), "y": 600 + 5 * np.arange(60)})
ABSENT_ROWS = [3, 4, 11, 17, 25, 31, 40, 52]


def build_sales(rate, freq="D", price=1):
    counts = np.r_[1, np.random.default_rng(0).poisson(rate, 298), 1]
    return pd.DataFrame({"ds": pd.date_range("2001-01-01", periods=300, freq=freq), "y": counts * price})


@pytest.mark.parametrize("frame", [MONTHS, MONTHS.assign(ds=np.arange(1960, 2020))])
def test_absent_rows_equal_empty_cells(csv_source, frame):
    expected = read_series(csv_source(frame.assign(y=frame["y"].drop(ABSENT_ROWS))))
    series = read_series(csv_source(frame.drop(ABSENT_ROWS)))
    np.testing.assert_array_equal(series.values, expected.values)
    assert series.times is expected.times is None or series.times.equals(expected.times)


def test_gap_fill_interpolates_or_keeps_rows(csv_source):
    source = csv_source(MONTHS.drop(ABSENT_ROWS))
    assert read_series(source, gap_fill="linear").values.tolist() == MONTHS["y"].tolist()
    assert read_series(source, gap_fill="none").values.tolist() == MONTHS["y"].drop(ABSENT_ROWS).tolist()


def test_weekends_and_mistyped_years_are_not_filled(csv_source):
    days = pd.bdate_range("2024-01-01", periods=30)
    for times in (days, days.insert(30, pd.Timestamp("2204-01-02"))):
        assert len(read_series(csv_source(pd.DataFrame({"ds": times, "y": 1.5}))).values) == len(times)


@pytest.mark.parametrize(
    "sales",
    [
        build_sales(0.7),
        build_sales(1.8),
        build_sales(0.1),
        build_sales(0.7, "h"),
        build_sales(0.2, "MS"),
        build_sales(1, price=25),
        build_sales(0.7, price=19.99),
    ],
)
def test_counts_with_many_absent_rows_require_absent(csv_source, sales):
    nonzero_sales = sales[sales["y"] > 0]
    with pytest.raises(InputError) as error:
        read_panel(csv_source(nonzero_sales))
    assert Option("absent", "zero") in error.value.message.options
    source = csv_source(nonzero_sales, absent="zero")
    (segment,) = read_panel(source).series
    assert segment.values.tolist() == read_series(source).values.tolist() == sales["y"].tolist()
    assert segment.times.tolist() == sales["ds"].tolist() and not segment.filled.any()


def test_absent_missing_interpolates(csv_source):
    sales = build_sales(0.7).query("y > 0")
    with pytest.raises(InputError, match="absent='missing'"):
        read_series(csv_source(sales))
    assert panel_of(sales, absent="missing").series[0].values.min() == 1


def test_written_zeros_and_measurements_do_not_require_absent():
    for frame in (build_sales(0.7), build_sales(0.7).eval("y = y + 20.5")):
        assert panel_of(frame.sample(frac=0.6, random_state=0)).series[0].filled.any()


def test_absent_zero_extends_each_id_to_the_last_time():
    sales = build_sales(1)
    frame = pd.concat([sales.assign(unique_id="a"), sales.iloc[[280, 284]].assign(unique_id="b", y=2)])
    assert panel_of(frame, absent="zero").series[1].values.tolist() == [2, 0, 0, 0, 2] + [0] * 15
