import io

import numpy as np
import pandas as pd
import pytest

from t2sfast.data.io import writers
from t2sfast.data.io.writers import SeriesBatch

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_table_round_trips_across_chunks(tmp_path, monkeypatch, dtype, suffix):
    monkeypatch.setattr(writers, "CHUNK_POINT_COUNT", 64)
    rng, lengths = np.random.default_rng(0), [3, 200, 64, 17]
    rows = [(rng.normal(size=length) * 10.0 ** rng.integers(-12, 12, length)).astype(dtype) for length in lengths]
    times = pd.date_range("2024-03-30", periods=200, freq="250ms", tz="UTC")
    writers.save_batch(SeriesBatch(rows, [""] * 4, list("abcd"), times), path := tmp_path / f"out{suffix}")
    frame = pd.read_csv(path, converters={"y": float}) if suffix == ".csv" else pd.read_parquet(path)
    assert frame.unique_id.tolist() == np.repeat(list("abcd"), lengths).tolist()
    assert pd.to_datetime(frame.ds).tolist() == [time for length in lengths for time in times[:length]]
    assert np.array_equal(frame.y.to_numpy(dtype), np.concatenate(rows))


def test_npy_promotes_mixed_float32_and_float64_rows(tmp_path):
    rows = [np.array([1, 2], np.float32), np.array([1e9 + 0.5, 3])]
    writers.save_batch(SeriesBatch(rows, ["", ""], ["a", "b"]), tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), rows)


def test_csv_escapes_ids_that_are_spreadsheet_formulas():
    ids, buffer = ["=1+1", "@a", "-3", 'a,"b"\nc', "é"], io.BytesIO()
    writers.write_csv(SeriesBatch([np.zeros(1)] * 5, [""] * 5, ids), buffer)
    assert pd.read_csv(io.BytesIO(buffer.getvalue())).unique_id.tolist() == ["'=1+1", "'@a", *ids[2:]]
