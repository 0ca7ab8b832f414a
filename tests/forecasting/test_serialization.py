import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from t2sfast import Forecaster
from tests.support.damaged_files import remove_checksums, zero_second_half
from tests.support.forecasters import generate_seasonal_series, load_forecaster


@pytest.fixture(scope="module")
def forecaster():
    return load_forecaster()


@pytest.fixture
def model_directory(forecaster, tmp_path):
    forecaster.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_overwritten_directory_loads_with_identical_predictions(forecaster, model_directory):
    forecaster.save_pretrained(model_directory)
    history = generate_seasonal_series(50)
    actual = Forecaster.from_pretrained(model_directory, "cpu").predict(history)
    np.testing.assert_array_equal(actual.samples, forecaster.predict(history).samples)


def test_save_rejects_directory_with_unrelated_files(forecaster, model_directory):
    with pytest.raises(ValueError, match="new or empty directory"):
        forecaster.save_pretrained(model_directory.parent)


def test_load_error_names_damaged_file(model_directory):
    zero_second_half(model_directory / "model.safetensors")
    with pytest.raises(ValueError, match=r"model\.safetensors is damaged"):
        Forecaster.from_pretrained(model_directory)


def test_load_rejects_truncated_weights(model_directory):
    remove_checksums(model_directory)
    (model_directory / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(ValueError, match="cannot load the forecaster"):
        Forecaster.from_pretrained(model_directory)


def test_load_rejects_non_finite_weights(model_directory):
    remove_checksums(model_directory)
    weights = load_file(model_directory / "model.safetensors")
    save_file(
        weights | {"quantile_network.head.bias": weights["quantile_network.head.bias"] * np.nan},
        model_directory / "model.safetensors",
    )
    with pytest.raises(ValueError, match="not finite"):
        Forecaster.from_pretrained(model_directory)


@pytest.mark.parametrize(
    ("overrides", "message"), [({"format_version": 99}, "format 99"), ({"network": {"width": 6}}, "size mismatch")]
)
def test_load_rejects_incompatible_config(model_directory, overrides, message):
    config_path = model_directory / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | overrides))
    with pytest.raises(ValueError, match=message):
        Forecaster.from_pretrained(model_directory)
