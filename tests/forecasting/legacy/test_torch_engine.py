"""tests/compatibility checks that a forecaster of release 0.1.0 gives that release's forecasts."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from t2sfast import Forecaster
from tests.support.forecasters import LEGACY_DIRECTORY, build_frame

FRAME = build_frame().rename(columns={"y": "load"}).assign(count=np.arange(240) % 5)


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster.from_pretrained(LEGACY_DIRECTORY, "cpu")


def test_columns_are_matched_by_name(forecaster):
    assert forecaster.predict_df(FRAME, columns=["count", "load"]).equals(forecaster.predict_df(FRAME))
    with pytest.raises(ValueError, match=r"takes 2 columns jointly \(load, count\)"):
        forecaster.predict_df(FRAME[["ds", "load"]])


def test_unsupported_arguments_are_rejected(forecaster):
    with pytest.raises(ValueError, match=f"fitted to forecast {forecaster.horizon} points"):
        forecaster.predict_df(FRAME, horizon=forecaster.horizon + 1)
    with pytest.raises(ValueError, match="reads no covariates"):
        forecaster.predict_df(FRAME, holidays="US")
    with pytest.raises(ValueError, match="needs 2 known values"):
        forecaster.predict(np.ones((1, 2)))


def test_trailing_gap_is_imputed(forecaster):
    history = FRAME[["load", "count"]].to_numpy(copy=True)
    history[-2:, 0] = np.nan
    assert np.isfinite(forecaster.predict(history, 4).samples).all()


def test_directory_loads_without_optional_flags_and_rejects_wrong_horizon(tmp_path):
    directory = shutil.copytree(LEGACY_DIRECTORY, tmp_path / "model")
    arrays = load_file(directory / "profile.safetensors")
    save_file({key: arrays[key] for key in arrays.keys() - {"signed", "whole"}}, directory / "profile.safetensors")
    assert Forecaster.from_pretrained(directory).predict_df(FRAME)["mean"].notna().all()
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"horizon": config["horizon"] + 1}))
    with pytest.raises(ValueError, match=r"does not match config\.json"):
        Forecaster.from_pretrained(directory)
