import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import t2sfast
from t2sfast.captions import pairing
from t2sfast.captions.vocabulary import is_valid_caption
from t2sfast.data.caption_windows import MAX_WINDOW_LENGTH
from t2sfast.data.pairs import read_pairs

SPLITS = ("train", "validation", "test")


@pytest.fixture
def frame(tmp_path):
    random_walks = np.random.default_rng(0).normal(size=(400, 2)).cumsum(0).round(3)
    frame = pd.DataFrame(
        {"date": pd.date_range("2024-01-01", periods=400), "OT": random_walks[:, 0], "B": random_walks[:, 1]}
    )
    frame.to_csv(tmp_path / "load.csv", index=False)
    return frame


def assert_split_by_time(pairs):
    train, validation, test = (pairs.part(name).origins for name in SPLITS)
    assert train["end"].max() < validation["start"].min() and validation["end"].max() < test["start"].min()


def test_fragments_match_file_values_and_descriptions(cli, frame, monkeypatch):
    monkeypatch.setattr(pairing, "POINTS_PER_TASK", 500)
    monkeypatch.setattr(pairing, "PAIRS_PER_CHUNK", 30)
    monkeypatch.setattr(pairing, "MIN_PARALLEL_WINDOWS", 10)
    status, _, stderr = cli("caption load.csv --lengths 24,48 --stride 11 --workers 2 -o pairs.parquet")
    pairs = read_pairs("pairs.parquet")
    assert status == 0 and f"wrote {len(pairs)} pairs" in stderr
    assert_split_by_time(pairs)
    for caption, values, origin in zip(pairs.captions, pairs.series, pairs.origins.itertuples(), strict=True):
        assert values.tolist() == frame.set_index("date").loc[origin.start : origin.end, origin.column].tolist()
        assert caption == t2sfast.describe(values)
    assert t2sfast.caption(frame, lengths=[24, 48], stride=11).captions == pairs.captions


def test_windows_exclude_long_gaps_and_limit_interpolation(frame):
    frame = frame.drop([*range(50, 80), *range(150, 158)])
    pairs = t2sfast.caption(frame, "OT", 24, stride=5)
    dates, origins = frame["date"], pairs.origins
    observed_counts = dates.searchsorted(origins["end"], "right") - dates.searchsorted(origins["start"])
    assert observed_counts.min() >= 18 and "interpolated" in pairs.notes[-1]


def test_instance_level_uses_entire_series(generator):
    rng = np.random.default_rng(0)
    series = [rng.normal(size=length).cumsum() for length in (2048, 30, 5000, *[12] * 7)]
    pairs = t2sfast.caption(series, level="instance")
    assert [values.tolist() for values in pairs.series] == [values.tolist() for values in series]
    assert [len(pairs.part(name)) for name in SPLITS] == [7, 1, 2]
    long_pairs = t2sfast.caption(np.arange(MAX_WINDOW_LENGTH + 2.0), level="instance")
    assert (
        np.concatenate(long_pairs.series).tolist() == list(range(MAX_WINDOW_LENGTH + 2))
        and "split into windows" in long_pairs.notes[0]
    )
    assert generator.model.config.grid.max_length == MAX_WINDOW_LENGTH


def test_dated_text_is_split_or_reported_instead_of_truncated(cli, frame):
    long_text = " ".join(f"Demand rose again in district {number}." for number in range(200))
    records = [("2023-01-01", "Too early."), ("2024-02-10", long_text), ("2024-02-11", "NA"), ("2024-02-12", "????")]
    records += [(str(day.date()), f"News of {day.date()}") for day in frame["date"][::10]]
    pd.DataFrame(records, columns=["date", "remark"]).to_csv("news.csv", index=False)
    status, _, stderr = cli("caption load.csv --column OT --text news.csv --lengths 24 -o pairs.parquet")
    pairs = read_pairs("pairs.parquet")
    assert status == 0 and all(map(is_valid_caption, pairs.captions))
    for message in ("line 2 is dated outside", "line 3 has over 512", "line 4 has no text", "line 5 has text that"):
        assert message in stderr
    assert_split_by_time(pairs)
    long_text_pairs = pairs.take([caption.startswith("Demand") for caption in pairs.captions])
    assert " ".join(long_text_pairs.captions) == long_text and (long_text_pairs.origins["end"] == "2024-02-10").all()
    news_pairs = pairs.take([caption.startswith("News") for caption in pairs.captions])
    dates = pd.to_datetime([caption[-10:] for caption in news_pairs.captions])
    assert (
        len(news_pairs) == 40 and ((news_pairs.origins["start"] <= dates) & (dates <= news_pairs.origins["end"])).all()
    )


@pytest.mark.parametrize("domain", ["Agriculture", "Climate", "Economy", "Energy", "Health_US", "SocialGood"])
def test_time_mmd_reports_are_paired_and_split_by_time(shared, domain):
    directory = shared / "data" / "time_mmd"
    pairs = t2sfast.caption(directory / f"{domain}.csv", "OT", text=directory / f"{domain}_report.csv")
    assert_split_by_time(pairs)
    assert len(pairs) > 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o pairs.csv", "must end in .parquet"),
        ("--lengths 300", "too short"),
        ("--lengths 20000", "at most 16,384"),
        ("--split 70,30", "three ratios"),
        ("--level point", "--text"),
        ("--level instance --lengths 24", "takes no --lengths"),
        ("--llm tiny", "--llm requires --endpoint"),
        ("--text load.csv", "--text-column"),
    ],
)
def test_invalid_arguments_write_no_file(cli, frame, tmp_path, arguments, message):
    status, _, stderr = cli(f"caption load.csv -o pairs.parquet {arguments}")
    assert status == 1 and message in stderr and [path.name for path in tmp_path.iterdir()] == ["load.csv"]


def test_output_cannot_overwrite_input(cli, frame):
    frame.to_parquet("load.parquet")
    assert "input file" in cli("caption load.parquet -o load.parquet").stderr


def test_worker_crash_raises_runtime_error(tmp_path):
    """The script has no `__main__` guard, so each spawned worker re-executes it and fails."""
    script = tmp_path / "unguarded.py"
    script.write_text("import numpy, t2sfast\nt2sfast.caption(numpy.arange(9000.0), stride=1, workers=2)\n")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert process.returncode == 1 and "RuntimeError: a captioning process died" in process.stderr
