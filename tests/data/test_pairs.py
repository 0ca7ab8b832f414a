import json

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from t2sfast.data.pairs import Pairs, read_pairs, write_pairs

RNG = np.random.default_rng(0)
SERIES = [RNG.normal(size=12 + row % 3).round(6) for row in range(20)]
CAPTIONS = [f'rises, then "falls" {row} times' for row in range(20)]
RANDOM_WALK = RNG.normal(size=700).cumsum().round(3)


def assert_matches_fixture(pairs):
    assert pairs.captions == CAPTIONS
    assert [values.tolist() for values in pairs.series] == [values.tolist() for values in SERIES]
    assert pairs.splits.tolist() == ["train"] * 14 + ["validation"] * 2 + ["test"] * 4


def test_write_pairs_round_trips_chunks(tmp_path):
    splits = np.repeat(["train", "validation", "test"], [14, 2, 4])
    pairs = Pairs(CAPTIONS, SERIES, splits, RNG.normal(size=(20, 5)).astype(np.float32))
    counts = write_pairs(tmp_path / "p.parquet", (pairs.part(name) for name in ("train", "validation", "test")))
    loaded = read_pairs(tmp_path / "p.parquet")
    assert_matches_fixture(loaded)
    assert counts["train"] == 14 and len(loaded.take([])) == 0
    np.testing.assert_array_equal(loaded.part("test").embeddings, pairs.embeddings[16:])


def test_failed_write_preserves_existing_file(tmp_path):
    def iter_chunks():
        yield Pairs(CAPTIONS[:1], SERIES[:1], np.array(["test"]))
        raise KeyboardInterrupt

    path = tmp_path / "p.parquet"
    Pairs(CAPTIONS, SERIES, np.full(20, "train")).save(path)
    with pytest.raises(KeyboardInterrupt):
        write_pairs(path, iter_chunks())
    assert len(read_pairs(path)) == 20 and list(tmp_path.iterdir()) == [path]


def test_read_pairs_rejects_newer_format_version(tmp_path):
    path = tmp_path / "p.parquet"
    Pairs(CAPTIONS, SERIES, np.full(20, "train")).save(path)
    newer_table = parquet.read_table(path).replace_schema_metadata({"t2sfast": json.dumps({"format_version": 2})})
    parquet.write_table(newer_table, path)
    with pytest.raises(ValueError, match="format_version 2"):
        read_pairs(path)


def iter_layouts():
    yield pd.DataFrame({"Caption": CAPTIONS, "series": [values.tolist() for values in SERIES]})
    yield pd.DataFrame(map(pd.Series, SERIES)).add_prefix("v").assign(text=CAPTIONS, id=range(20))
    rows = [(f"s{i}", CAPTIONS[i], t, x[t]) for i, x in enumerate(SERIES) for t in reversed(range(len(x)))]
    yield pd.DataFrame(rows, columns=["unique_id", "caption", "step", "y"])


@pytest.mark.parametrize("frame", list(iter_layouts()), ids=["lists", "wide", "long"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_read_pairs_accepts_each_layout_and_format(tmp_path, frame, suffix):
    path = tmp_path / f"table.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"parquet": frame.to_parquet, "xlsx": frame.to_excel}.get(suffix, frame.to_csv)(path, index=False)
    assert_matches_fixture(read_pairs(path))


@pytest.mark.parametrize("cell", ["1.5 2 -3", "[ 1.5  2.\n -3. ]", "1,5; 2; -3", "1.5,2,-3", "(1.5, 2, -3e0)"])
def test_read_pairs_parses_list_notations(tmp_path, cell):
    pd.DataFrame({"caption": ["falls"], "values": [cell], "split": ["Val"]}).to_csv(tmp_path / "t.csv", index=False)
    pairs = read_pairs(tmp_path / "t.csv")
    assert pairs.series[0].tolist() == [1.5, 2, -3] and pairs.splits[0] == "validation"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('falls,"[3, x, 1]",test', "line 3, column series: 'x' is not a number"),
        ('falls,"[3, nan, 1]",test', "line 3.*missing"),
        ('falls,"[3]",test', "line 3.*at least 2"),
        (',"[3, 2]",test', "line 3.*empty caption"),
        ('falls,"[3, 2]",later', "line 3.*not train"),
    ],
)
def test_read_pairs_errors_name_the_line(tmp_path, row, message):
    (tmp_path / "t.csv").write_text(f'caption,series,split\nrises,"[1, 2, 3]",train\n{row}\n')
    with pytest.raises(ValueError, match=message):
        read_pairs(tmp_path / "t.csv")


def write_tsfragment(path, starts, length, separator=" "):
    """Each caption ends with its window's start index. Every tenth row of length 96 is padded."""
    windows = [RANDOM_WALK[start : start + length] for start in starts]
    windows = [np.pad(x[:48], (0, 48), "edge") if length == 96 and i % 10 == 5 else x for i, x in enumerate(windows)]
    embeddings = RNG.normal(size=(4, 128))
    cells = [np.array2string(row, separator=separator) for row in embeddings]
    columns = {"SampleID": 1, "SampleNumID": range(len(starts)), "TimeInterval": length}
    columns["Text"] = [f"It moves.\nFrom {start}" for start in starts]
    columns["TextEmbedding"] = [cells[row % 4] for row in range(len(starts))]
    pd.DataFrame(columns | {"OT": [str(x.tolist()) for x in windows]}).to_csv(path, index=False)
    return embeddings


def test_tsfragment_files_load_and_split_without_overlap(tmp_path):
    embeddings = write_tsfragment(tmp_path / "96.csv", range(605), 96)
    write_tsfragment(tmp_path / "24.csv", range(677), 24, ",")
    pairs = read_pairs([tmp_path / "96.csv", tmp_path / "24.csv"])
    np.testing.assert_allclose(pairs.embeddings[:4], embeddings, atol=1e-6)
    assert [len(values) for values in pairs.series[4:7]] == [96, 48, 96]
    indices_by_split = {"train": set(), "validation": set(), "test": set()}
    for caption, values, split in zip(pairs.captions, pairs.series, pairs.splits, strict=True):
        start = int(caption.split()[-1])
        np.testing.assert_array_equal(values, RANDOM_WALK[start : start + len(values)])
        indices_by_split[split].update(range(start, start + len(values)))
    assert max(indices_by_split["train"]) < min(indices_by_split["validation"]) and max(
        indices_by_split["validation"]
    ) < min(indices_by_split["test"])
    assert len(indices_by_split["train"]) > 250 and "dropped" in pairs.notes[0]


SCALERS = {
    "min-max": lambda x: (x - x.min()) / np.ptp(x),
    "z-score": lambda x: (x - x.mean()) / x.std(),
    "z-score, rounded": lambda x: np.round((x - x.mean()) / x.std(ddof=1), 4),
}


@pytest.mark.parametrize("scaler", SCALERS)
def test_individually_scaled_windows_split_without_overlap(tmp_path, scaler):
    walk = np.random.default_rng(0).normal(size=2048).cumsum()
    windows = [SCALERS[scaler](walk[start : start + 48]) for start in range(2000)]
    pd.DataFrame({"caption": list(map(str, range(2000))), "series": windows}).to_parquet(tmp_path / "t.parquet")
    pairs = read_pairs(tmp_path / "t.parquet")
    train, validation, test = (list(map(int, pairs.part(name).captions)) for name in ("train", "validation", "test"))
    assert max(train) + 48 <= min(validation) and max(validation) + 48 <= min(test)
    assert len(train) > 1200


@pytest.mark.parametrize("scaler", SCALERS)
def test_individually_scaled_independent_windows_are_kept(tmp_path, scaler):
    random = np.random.default_rng(0)
    windows = np.sin(np.arange(48) / 4) + random.normal(0, 0.02, (2000, 48))
    pd.DataFrame({"caption": "a wave", "series": list(map(SCALERS[scaler], windows))}).to_parquet(
        tmp_path / "t.parquet"
    )
    assert len(read_pairs(tmp_path / "t.parquet")) == 2000


def test_shuffled_windows_require_start_column(tmp_path):
    starts = RNG.permutation(600)
    frame = pd.DataFrame(
        {"caption": starts.astype(str), "series": [RANDOM_WALK[start : start + 48] for start in starts]}
    )
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="sort them by time"):
        read_pairs(tmp_path / "t.parquet")
    frame.assign(start=starts).to_parquet(tmp_path / "t.parquet")
    pairs = read_pairs(tmp_path / "t.parquet")
    train, validation, test = (list(map(int, pairs.part(name).captions)) for name in ("train", "validation", "test"))
    assert max(train) + 48 <= min(validation) and max(validation) + 48 <= min(test)


def test_random_matches_of_small_counts_are_not_overlaps(tmp_path):
    frame = pd.DataFrame({"caption": "counts", "series": list(RNG.poisson(1, (2000, 48)))})
    frame.to_parquet(tmp_path / "t.parquet")
    assert len(read_pairs(tmp_path / "t.parquet")) == 2000


def test_table_sorted_by_class_has_training_rows_for_each_class(tmp_path):
    captions = ["idle"] * 10 + ["fault"] * 10
    pd.DataFrame({"caption": captions, "series": [str(x.tolist()) for x in SERIES]}).to_csv(tmp_path / "p.csv")
    pairs = read_pairs(tmp_path / "p.csv")
    assert pairs.part("train").captions == ["idle"] * 7 + ["fault"] * 7
