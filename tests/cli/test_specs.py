"""`--spec`, `--explain`, `--save-spec`, the calendar of captions, and caption warnings and errors."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast import SeriesSpec
from t2sfast.generation import parsing, streaming
from t2sfast.generation.base import BaseGenerator

SPIKE_CAPTION = "around 40, with a spike to 95 on Thursday at 14:00"
SPIKE_COMPONENTS = [
    {"kind": "level", "value": 40},
    {"kind": "spike", "flags": ["up"], "to": 95, "at": {"weekday": "Thursday", "time": "14:00"}},
]


def write_spec(components=SPIKE_COMPONENTS, **settings):
    Path("spec.json").write_text(json.dumps({**settings, "components": components}))


def write_series(times):
    pd.DataFrame({"ds": times, "y": 40 + np.arange(len(times)) % 2}).to_csv("series.csv", index=False)


def find_peak_time(result):
    assert result.status == 0, result.stderr
    table = pd.read_csv(io.StringIO(result.stdout))
    return table.ds[table.y.idxmax()]


@pytest.fixture
def received_calendars(monkeypatch):
    """The `start` and `freq` of each call of a generator method, by the method's name."""
    calendars = {}

    def record_calls(name):
        def record_call(*args, start=None, freq=None, **kwargs):
            calendars.setdefault(name, []).append((start and str(start.date()), freq))
            return method(*args, start=start, freq=freq, **kwargs)

        method = getattr(BaseGenerator, name)
        monkeypatch.setattr(BaseGenerator, name, record_call)

    for name in ("generate", "compose", "edit", "states_values"):
        record_calls(name)
    return calendars


@pytest.mark.parametrize(
    ("settings", "options", "expected_time"),
    [
        ({"start": "2025-03-03", "freq": "h"}, "", "2025-03-06 14:00:00"),
        ({"start": "2025-03-03", "freq": "h"}, "--start 2025-03-12", "2025-03-13 14:00:00"),
        ({"start": "2025-03-05"}, "--freq 30min", "2025-03-06 14:00:00"),
        ({}, "--start 2025-03-04T09:00+01:00 --freq h", "2025-03-06 14:00:00+0100"),
    ],
)
def test_spec_is_placed_on_output_timestamps(cli, settings, options, expected_time):
    write_spec(**settings)
    assert find_peak_time(cli(f"generate --spec spec.json --length 100 {options}")) == expected_time


def test_freq_without_start_adds_no_timestamps(cli, generator):
    write_spec()
    values = np.array(cli("generate --spec spec.json --length 168 --freq h --seed 0").stdout.split(), np.float32)
    spec = SeriesSpec.from_dict({"components": SPIKE_COMPONENTS})
    assert np.array_equal(values, generator.generate(spec, 168, seed=0, freq="h")) and values.argmax() == 3 * 24 + 14


def test_array_output_accepts_calendar(cli):
    write_spec()
    assert cli("generate --spec spec.json --start 2025-03-06 --freq h -o out.npy") == (0, "", "")
    assert np.load("out.npy").argmax() == 14


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (pd.date_range("2025-03-04 07:00", periods=30, freq="h"), ""),
        (pd.date_range("2025-03-04 07:00", periods=30, freq="h", tz="Etc/GMT-5"), ""),
        (pd.date_range("2025-02-04", "2025-03-05", freq="D"), "--freq h"),
    ],
    ids=["regular", "time zone", "other frequency"],
)
def test_known_timestamps_override_calendar_of_spec(cli, times, options):
    write_spec(start="2020-01-01", freq="min")
    write_series(times)
    peak_time = find_peak_time(cli(f"generate --spec spec.json --known series.csv --length 72 {options}"))
    assert peak_time.startswith("2025-03-06 14:00:00")


def test_spec_follows_local_clock_across_daylight_saving_transition(cli):
    write_spec()
    times = pd.date_range("2025-03-28", periods=30, freq="h", tz="Europe/Berlin")
    pd.DataFrame({"ds": times, "y": 40.0}).to_parquet("series.parquet")
    results = [
        cli("generate --spec spec.json --known series.parquet --length 140 --save-spec saved.json"),
        cli("generate --spec saved.json --length 170"),
    ]
    assert list(map(find_peak_time, results)) == ["2025-04-03 14:00:00+0200"] * 2


def test_edit_infers_calendar_from_span_if_earlier_times_are_irregular(cli, received_calendars):
    write_series(pd.date_range("2025-03-01", periods=20, freq="D").delete([3, 4]))
    assert cli("edit series.csv 'a dip' --span 6:").status == 0
    assert cli("edit series.csv 'a dip'").status == 0
    assert received_calendars == {"edit": [("2025-03-03", "D"), (None, None)]}


def test_calendar_reaches_compose_and_each_of_its_scale_checks(cli, received_calendars):
    assert cli("compose rises 24 falls 6 --start 2025-03-03 --freq h --max 5").status == 0
    calendars = [("2025-03-03", "h"), ("2025-03-04", "h")]
    assert received_calendars == {"compose": calendars[:1], "states_values": calendars}


def test_calendar_reaches_every_chunk_of_bulk_run(cli, received_calendars, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 1)
    Path("in.txt").write_text("rises\nfalls\n")
    assert cli("generate --input in.txt --length 8 --start 2025-03-03 --freq h --max 5").status == 0
    assert received_calendars == {name: [("2025-03-03", "h")] * 2 for name in ("generate", "states_values")}


@pytest.mark.parametrize("caption", ["rises, then falls", SPIKE_CAPTION])
@pytest.mark.parametrize("options", ["--start 2025-03-03 --freq h", "--known load.csv"])
def test_saved_spec_is_explained_and_reproduces_output(cli, history, caption, options):
    command = f"generate --length 100 --seed 1 {options}"
    status, stdout, stderr = cli(f"{command} '{caption}' --explain --save-spec new/spec.json")
    assert (status, stderr) == (0, f"{SeriesSpec.from_json(Path('new/spec.json').read_bytes())}\n")
    assert cli(f"{command} '{caption}'") == cli(f"{command} --spec new/spec.json") == (0, stdout, "")


def test_explain_prints_each_row_below_its_line(cli, generator, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 2)
    Path("in.txt").write_text("rises\n\nfalls\nflat\n")
    rows = {1: "rises", 3: "falls", 4: "flat"}
    expected = "".join(f"in.txt, line {line}:\n  {generator.parse_caption(text, 96)}\n" for line, text in rows.items())
    assert cli("generate --input in.txt --explain -o out.csv") == (0, "", expected)


def test_compose_and_edit_explain_their_captions(cli, history):
    expected = "fragment 1:\n  shape (warped): 'rises'\nfragment 2:\n  shape (warped): 'falls'\n"
    assert cli("compose rises 9 falls 9 --explain -o out.csv") == (0, "", expected)
    assert cli("edit load.csv falls --explain -o out.csv") == (
        0,
        "",
        "start: 2024-01-01\nfreq: h\nshape (warped): 'falls'\n",
    )


@pytest.mark.parametrize(
    ("command", "location"),
    [
        ("generate 'flat at 7' --save-spec spec.json", ""),
        ("generate --input in.txt --max 100", "in.txt, line 5: "),
        ("compose rises 'flat at 7' --max 100", "fragment 2: "),
        ("edit load.csv 'flat at 7'", ""),
    ],
)
def test_caption_warning_is_printed_once_with_its_location(cli, history, monkeypatch, command, location):
    build_spec = parsing.build_spec

    def build_spec_with_warning(parsed, *arguments):
        return build_spec(parsed, *arguments)[0], ["7 is unused"] * ("7" in parsed.caption)

    monkeypatch.setattr(parsing, "build_spec", build_spec_with_warning)
    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 2)
    Path("in.txt").write_text("rises\nrises\n\nrises\nflat at 7\n")
    with warnings.catch_warnings(record=True) as uncaught_warnings:
        status, _, stderr = cli(command)
    assert (status, stderr) == (0, f"t2sfast: note: {location}7 is unused\n")
    assert not uncaught_warnings


def test_calendar_error_names_line_and_flags(cli):
    Path("in.txt").write_text(f"rises\n\n{SPIKE_CAPTION}\n")
    status, _, stderr = cli("generate --input in.txt --length 168")
    assert status == 1 and "in.txt, line 3: " in stderr and stderr.endswith("--start and --freq\n")


def test_failed_run_keeps_previous_saved_spec(cli):
    write_spec()
    Path("saved.json").write_text("old")
    status, _, stderr = cli("generate --spec spec.json --save-spec saved.json")
    assert status == 1 and stderr.endswith("--start and --freq\n") and Path("saved.json").read_text() == "old"
