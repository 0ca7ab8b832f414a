import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast.data.public import HOUR, load_public_data, pack, read_truce


@pytest.fixture
def dataset_directory(tmp_path: Path) -> Path:
    for name in ("metro_traffic", "weather", "truce", "ett", "m4"):
        (tmp_path / name).mkdir()
    hours = np.r_[0:50, 49, 52:100, 500:560]  # a duplicate, a short gap and a long gap
    times = pd.Timestamp("2020") + pd.to_timedelta(hours, "h")
    traffic = pd.DataFrame({"date_time": times, "traffic_volume": 3 * hours, "temp": 0})
    traffic[::-1].to_csv(tmp_path / "metro_traffic/Metro_Interstate_Traffic_Volume.csv")
    weather = pd.DataFrame({"date": pd.date_range("2020", periods=40, freq="10min"), "OT": 400 + np.arange(40) / 10})
    weather.to_csv(tmp_path / "ett/ETTh1.csv")
    weather.loc[7, "OT"] = -9999
    weather.to_csv(tmp_path / "weather/weather.csv.gz")
    pd.DataFrame([1e7 * np.sin(np.arange(30))]).to_csv(tmp_path / "m4/Weekly-train.csv")
    for name, annotation in (("13finaltrain", ["rises"]), ("16btrain", "climbs"), ("16bval", "held out")):
        entry = {"series": list(range(12)), "annotations": [annotation]}
        (tmp_path / f"truce/pilot{name}.json").write_text(json.dumps({"id": entry}))
    return tmp_path


def test_pack_cleans_series_and_skips_unlicensed_datasets(dataset_directory: Path) -> None:
    pack(dataset_directory, dataset_directory / "out/public.npz")
    public = load_public_data(dataset_directory / "out/public.npz")
    assert set(public.series_by_domain) == {"traffic", "co2", "market"}
    first, second = public.series_by_domain["traffic"]
    assert first.interval == HOUR
    np.testing.assert_array_equal(first.values, 3 * np.arange(100))
    np.testing.assert_array_equal(second.values, 3 * np.arange(500, 560))
    np.testing.assert_allclose(public.series_by_domain["co2"][0].values, 400 + np.arange(40) / 10)
    np.testing.assert_allclose(public.series_by_domain["market"][0].values, 1e7 * np.sin(np.arange(30)), atol=200)
    assert [caption for caption, _ in public.truce] == ["rises", "climbs"]
    np.testing.assert_array_equal(public.truce[0][1], np.arange(12.0))


def test_read_truce_accepts_only_train_and_val(dataset_directory: Path) -> None:
    assert (
        read_truce(dataset_directory, "val")[0][0] == read_truce(dataset_directory / "truce", "val")[0][0] == "held out"
    )
    with pytest.raises(ValueError, match="split"):
        read_truce(dataset_directory, "test")


def test_pack_rejects_directory_without_datasets(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError):
        pack(tmp_path, tmp_path / "public.npz")
