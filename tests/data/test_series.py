import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast.data.cells import Source
from t2sfast.data.messages import InputError, format_for_cli
from t2sfast.data.series import Series, read_series

pytestmark = pytest.mark.filterwarnings("error")

VALUES = [1200.5, -3.25, 7.0]
DAYS = ["2024-01-12", "2024-01-13", "2024-01-14"]
CSV_TEXT = "date,load\n2024-01-12,1200.5\n2024-01-13,-3.25\n2024-01-14,7\n"


@pytest.fixture
def series_reader(tmp_path):
    def write_and_read(content: str | bytes, column=None, name="data.csv", unique_id=None, **options) -> Series:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_series(Source(tmp_path / name, **options), column, unique_id)

    return write_and_read


CSV_VARIANTS = {
    "plain": CSV_TEXT,
    "byte-order mark and CRLF": "\ufeff" + CSV_TEXT.replace("\n", "\r\n"),
    "CR": CSV_TEXT.replace("\n", "\r"),
    "tabs": CSV_TEXT.replace(",", "\t"),
    "bars": CSV_TEXT.replace(",", "|"),
    "decimal commas": CSV_TEXT.replace(",", ";").replace(".", ","),
    "thousands points": CSV_TEXT.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CSV_TEXT.replace(",", ";").replace(".", ",").replace("1200", "1\xa0200"),
    "thousands commas": CSV_TEXT.replace("1200.5", '"1,200.5"'),
    "typographic minus": CSV_TEXT.replace("-3", "−3"),
    "exponent": CSV_TEXT.replace("1200.5", "+1.2005E+03"),
    "capitals and padding": CSV_TEXT.replace("date,load", " DATE , Load ").replace(",7", ", 7 "),
    "title": "Load, by day\n\n" + CSV_TEXT,
    "export details": "Source,meter\nUnit,kW\n\n" + CSV_TEXT,
    "sep line": "sep=;\n" + CSV_TEXT.replace(",", ";"),
    "empty rows": CSV_TEXT.replace("\n2024-01-13", "\n\n,\n2024-01-13") + ",\n\n",
    "trailing separators": CSV_TEXT.replace("\n", ",\n"),
    "no header": CSV_TEXT.partition("\n")[2],
    "newest first": "date,load\n2024-01-14,7\n2024-01-13,-3.25\n2024-01-12,1200.5\n",
    "day first": "date,load\n12.01.2024,1200.5\n13.01.2024,-3.25\n14.01.2024,7\n",
    "month first": "date,load\n1/12/24,1200.5\n1/13/24,-3.25\n1/14/24,7\n",
    "month names": "when,load\n12 Jan 2024,1200.5\n13 Jan 2024,-3.25\n14 Jan 2024,7\n",
    "dates as digits": CSV_TEXT.replace("2024-01-", "202401"),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variants_give_same_series(series_reader, name):
    for column in (None, "2" if name == "no header" else "load"):
        series = series_reader(CSV_VARIANTS[name], column)
        assert series.values.tolist() == VALUES
        assert series.times.astype(str).tolist() == DAYS


@pytest.mark.parametrize("name", ["t.csv.gz", "t.tsv", "t.parquet", "t.jsonl", "t.xlsx"])
def test_file_formats_give_same_series(tmp_path, name):
    frame, path = pd.DataFrame({"date": pd.to_datetime(DAYS), "load": VALUES, "site": "north"}), tmp_path / name
    writers = {
        ".gz": lambda: frame.to_csv(path, index=False),
        ".tsv": lambda: frame.to_csv(path, sep="\t", index=False),
        ".parquet": lambda: frame.set_index("date").assign(blob=b"\xff").to_parquet(path),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        ".xlsx": lambda: frame.to_excel(path, index=False, startrow=2),
    }
    writers[path.suffix]()
    series = read_series(Source(path))
    assert (series.values.tolist(), series.times.astype(str).tolist()) == (VALUES, DAYS)


def test_workbook_with_two_numeric_sheets_requires_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as workbook:
        for name, cells in {"Read me": ["by", "the meter"], "North": [1, 2], "South": [3, 4]}.items():
            pd.DataFrame({"load": cells}).to_excel(workbook, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="sheet="):
        read_series(Source(path))
    assert read_series(Source(path, sheet="south")).values.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.5\n2\n3\n\n", {}, [1.5, 2, 3]),
        ("load\n1,5\n2,25\n3\n", {}, [1.5, 2.25, 3]),
        ("1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("1,5\n2,6\n", {"sep": ",", "column": "2"}, [5, 6]),
        (",0\n0,5\n1,6\n", {"column": "0"}, [5, 6]),
        ('load\n1\n\n3\n""\n\n', {}, [1, np.nan, 3, np.nan]),
        ("load\n1\nn/a\n?\n-200.0\n", {"na": ("?", "-200")}, [1, np.nan, np.nan, np.nan]),
        ("load\n1.234\n2.345\n", {}, [1.234, 2.345]),
        ("a;load\nx;1,234\nx;2,345\n", {"decimal": "."}, [1234, 2345]),
        ("time,load\n9,1\n3,2\n", {"column": "load"}, [1, 2]),
        ("n,load\n9,1\n3,2\n", {"time": "n"}, [2, 1]),
        ("date,load\n2024-01-02,1\n2024-01-01,2\n", {"time": "none"}, [1, 2]),
        ("date,load\n02/01/2024,1\n01/02/2024,2\n", {"dayfirst": False}, [2, 1]),
        ("unique_id,step,y\na,1,5\nb,2,7\nb,1,6\n", {"unique_id": "b"}, [6, 7]),
        ("é\n1\n2\n".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
    ],
)
def test_read_series_returns_expected_values(series_reader, text, options, expected):
    np.testing.assert_array_equal(series_reader(text, **options).values, expected)


def test_float64_values_round_trip(series_reader):
    values = np.random.default_rng(0).normal(size=70_000) * 1e5
    series = series_reader("\n".join(map(repr, values.tolist())))
    assert np.array_equal(series.values, values) and series.line_numbers[-1] == len(values)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("date,load\n", {}, "no rows"),
        ('note,load\n"two\nlines",1\n\nx,2\nx,about 3\n', {}, "line 6, column load: 'about 3' is not a number.*--na"),
        ("1\n2\nthree\n4\n", {}, "line 3, column 1: 'three'"),
        ("load\n1\n1e999\n", {}, "line 3.*not a finite number"),
        ("a;load\nx;1,234\nx;2,345\n", {}, "line 2.*--decimal"),
        ("a;load\nx;1.5\nx;2,5\nx;3.5\n", {}, "line 3.*--decimal"),
        ("1,5\n2,5\n", {}, "--decimal , or --sep ,"),
        ("date,load\n01/02/2024,1\n01/03/2024,2\n", {}, "line 2.*--dayfirst"),
        ("date,load\n13/02/2024,1\n14/02/2024,1\n02/15/2024,2\n", {}, "line 4.*not a time"),
        (CSV_TEXT + "today,5\n", {}, "line 5, column date: 'today' is not a time.*--time"),
        ("date,load\n2024-01-01 00:00Z,1\n2024-01-01 01:00,2\n", {}, "line 3.*no time zone"),
        (CSV_TEXT.replace("-3.25", "-3,25"), {}, "line 3: more cells.*--sep"),
        (CSV_TEXT.replace("-3.25", '"-3.25'), {}, "line 3: a quotation mark"),
        ("a,b\n1.5,2\n", {}, "a, b; choose one with --column"),
        (CSV_TEXT, {"column": "lode"}, "no column 'lode'; its columns are date, load"),
        ("a,a\n1.5,2\n", {"column": "a"}, "2 columns named"),
        ("unique_id,step,y\na,1,5\nb,1,6\n", {}, "a, b; choose one with --id"),
        ("a\n1\né\n".encode("cp1252"), {}, "line 3.*--encoding"),
        (gzip.compress(CSV_TEXT.encode())[:-9], {"name": "t.csv.gz"}, "gzip"),
        (CSV_TEXT, {"name": "t.parquet"}, "not a Parquet file"),
        (CSV_TEXT, {"name": "t.xlsx"}, "not an xlsx workbook"),
        ('{"a": 1}\n\n{"a": \n', {"name": "t.jsonl"}, "line 3: not JSON"),
    ],
)
def test_errors_name_location_and_option(series_reader, text, options, message):
    with pytest.raises(InputError) as error:
        series_reader(text, **options)
    assert re.search(message, format_for_cli(error.value))
    assert error.value.message.location.file.endswith(options.get("name", "data.csv"))
    assert "--" not in str(error.value).replace(error.value.message.location.file, "")


def test_unsorted_duplicate_and_absent_times_are_reported(series_reader):
    rows = [(2, 20), (1, 10), (2, 30), (3, 40), (9, 50)]
    series = series_reader("date,load\n" + "".join(f"2024-01-0{day},{value}\n" for day, value in rows))
    np.testing.assert_array_equal(series.values, [10, 25, 40, np.nan, np.nan, np.nan, 50])
    assert series.line_numbers.tolist() == [3, 2, 5, 6, 6, 6, 6]
    assert all(
        phrase in " ".join(series.warnings)
        for phrase in ("sorted", "line 4: duplicate time", "line 6: follows absent rows")
    )


def test_stacked_series_require_id_column(csv_source):
    source = csv_source("shop,ds,y\n" + "".join(f"{shop},{step},{ord(shop)}\n" for shop in "ab" for step in range(3)))
    with pytest.raises(InputError, match=r"id_column='shop'$"):
        read_series(source)
    assert read_series(source, unique_id="b", id_column="shop").values.tolist() == [98] * 3


def test_mixed_offsets_are_converted_to_utc(series_reader):
    series = series_reader("ds,y\n2024-10-27 02:00+02:00,1\n2024-10-27 02:00+01:00,2\n2024-10-27 03:00+01:00,3\n")
    assert series.times.hour.tolist() == [0, 1, 2] and not series.warnings


def test_public_datasets_with_sentinels_and_duplicates_are_cleaned(shared: Path):
    air_quality_path = shared / "data/air_quality/AirQualityUCI.csv"
    series = read_series(Source(air_quality_path, na=("-200",)), "co(gt)")
    assert (len(series.values), series.values[0], np.isnan(series.values).sum()) == (9357, 2.6, 1683)
    assert series.times.equals(pd.date_range("2004-03-10 18:00", periods=9357, freq="h"))
    assert "--na -200" in format_for_cli(read_series(Source(air_quality_path), "T").warnings[0])
    traffic = read_series(Source(shared / "data/metro_traffic/Metro_Interstate_Traffic_Volume.csv"), "traffic_volume")
    assert np.isfinite(traffic.values).sum() == 48_204 - 7_629 and "7,629" in traffic.warnings[0]
