import pandas as pd
import pytest

from t2sfast.data.panel import panel_of, read_panel
from t2sfast.data.series import read_series

VALUES = [5.5, 7, 6, 8, 4, 9]
DATED_ROWS = [f"2024-01-{day},{value}" for day, value in enumerate(VALUES, 13)]
TABLES = {
    "dates": ["date,y", *DATED_ROWS],
    "labels": ["label,y", *(f"w{week},{value}" for week, value in enumerate(VALUES))],
    "years, newest first": ["year,y", *[f"{year},{value}" for year, value in enumerate(VALUES, 2001)][::-1]],
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("position", "rows"),
    [
        (7, ["Total,39.5"]),
        (1, ["GRAND TOTAL:,39.5"]),
        (4, ["Q1 Subtotal,18.5"]),
        (7, ["Sum,39.5", "Average,6.6", "Max,9"]),
        (7, [",39.5"]),
        (7, ["合計,39.5"]),
        (1, [",kW"]),
        (1, ["-,[-]"]),
        (1, ["unit,m3/s", "Total 2024,39.5"]),
        (7, ["Units,%"]),
    ],
)
def test_summary_and_unit_rows_are_dropped(csv_source, name, position, rows):
    source = csv_source("\n".join(TABLES[name][:position] + rows + TABLES[name][position:]))
    series = read_series(source, "y")
    assert series.values.tolist() == read_panel(source).series[0].values.tolist() == VALUES
    assert any(f"line {position + 1}: a row with" in warning for warning in series.warnings)


def test_totals_and_notes_are_dropped_from_long_table(csv_source):
    rows = [f"{name},{row}" for name in ("a", "Total") for row in DATED_ROWS]
    lines = ["unique_id,ds,y", ",,kg", *rows[:6], "a Total,,39.5", *rows[6:], ",Total,79", "Source: a survey,,"]
    panel = read_panel(csv_source("\n".join(lines)))
    assert {segment.id: segment.values.tolist() for segment in panel.series} == {"a": VALUES, "Total": VALUES}


@pytest.mark.parametrize("row", ["w0,error", "start,inf", "start,about 3"])
def test_invalid_first_value_is_not_a_unit(csv_source, row):
    with pytest.raises(ValueError, match=r"line 2.*not a number"):
        read_series(csv_source("\n".join(["label,y", row, *TABLES["labels"][1:]])))


def test_margins_of_wide_frame_are_dropped():
    frame = pd.DataFrame({"a": VALUES, "Total": VALUES}, pd.date_range("2024", periods=6))
    frame.loc["All"] = frame.sum()
    assert [segment.values.tolist() for segment in panel_of(frame).series] == [VALUES, VALUES]


def test_unit_row_does_not_hide_time_of_day_column(csv_source):
    text = "date,time,y\nyyyy-mm-dd,hh:mm,kW\n" + "".join(f"2024-01-01,0{hour}:00,{hour}\n" for hour in range(4))
    assert read_series(csv_source(text)).times.hour.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "row"), [("dates", "2024-01-19,39.5"), ("labels", "w6,39.5"), ("labels", "Total eclipse,1500")]
)
def test_final_spike_is_kept(csv_source, name, row):
    series = read_series(csv_source("\n".join([*TABLES[name], row])))
    assert len(series.values) == 7 and not series.warnings
