import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from t2sfast import Generator
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model, resolve_model_directory, save_model
from tests.support.damaged_files import remove_checksums, zero_second_half

SHARED_NETWORKS = ("forecaster", "parser", "texture")  # subdirectories of the bundled weights, not of a saved model
MODEL_PATHS = sorted(path for path in BUNDLED_DIRECTORY.iterdir() if path.name not in SHARED_NETWORKS)


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "model", ignore=shutil.ignore_patterns(*SHARED_NETWORKS))


def test_bundled_weights_are_within_size_limits():
    assert sum(path.stat().st_size for path in MODEL_PATHS) <= 24e6
    sizes = [path.stat().st_size for path in BUNDLED_DIRECTORY.rglob("*")]
    assert sum(sizes) <= 36e6  # the package, with its code and text, must stay under 40 MB
    assert max(sizes) <= 15e6


def test_reloaded_model_generates_identical_series(tmp_path):
    generator = Generator.from_pretrained(device="cpu")
    for _ in range(2):
        generator.save_pretrained(tmp_path / "a" / "model")
    reloaded = Generator.from_pretrained(tmp_path / "a" / "model", device="cpu")
    for options in ({}, {"steps": 3}):
        assert np.array_equal(*(g.generate("rises to 9", 50, seed=1, **options) for g in (generator, reloaded)))
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["model"]


@pytest.mark.parametrize("name", ["notes.txt", "config.json"])
def test_save_rejects_directory_with_unrelated_files(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="not part of a t2sfast model"):
        Generator.from_pretrained().save_pretrained(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_failed_save_preserves_existing_model(model_directory, monkeypatch):
    generator = Generator.from_pretrained(model_directory)
    monkeypatch.setattr("t2sfast.models.t2s.serialization.save", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        generator.save_pretrained(model_directory)
    assert all((model_directory / path.name).read_bytes() == path.read_bytes() for path in MODEL_PATHS)


@pytest.mark.parametrize("name", [path.name for path in MODEL_PATHS])
@pytest.mark.parametrize("defect", ["missing", "zeroed", "truncated without checksums"])
def test_load_error_names_damaged_file(model_directory, name, defect):
    path = model_directory / name
    if defect == "missing":
        path.unlink()
    elif defect == "zeroed":
        zero_second_half(path)
    else:
        remove_checksums(model_directory)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=name):
        Generator.from_pretrained(model_directory)


def test_load_rejects_non_finite_weights(model_directory):
    remove_checksums(model_directory)
    tensors = load_file(BUNDLED_DIRECTORY / "flow.safetensors")
    save_file(tensors | {"norm.bias": tensors["norm.bias"] * torch.nan}, model_directory / "flow.safetensors")
    with pytest.raises(ValueError, match=r"flow\.safetensors: some weights are not finite"):
        Generator.from_pretrained(model_directory)


def test_saving_bundled_model_reproduces_its_files(tmp_path):
    save_model(load_model(BUNDLED_DIRECTORY), tmp_path / "model", torch.float16)
    for path in MODEL_PATHS:
        assert (tmp_path / "model" / path.name).read_bytes() == path.read_bytes(), path.name


def test_format_1_config_loads_with_defaults(model_directory):
    config = json.loads((model_directory / "config.json").read_text())
    del config["bounds"], config["dit"]["ddpm"], config["dit"]["attention"]
    (model_directory / "config.json").write_text(json.dumps(config | {"format_version": 1}))
    assert load_model(model_directory).config == load_model(BUNDLED_DIRECTORY).config


def test_load_rejects_newer_format_version(model_directory):
    config = json.loads((model_directory / "config.json").read_text())
    (model_directory / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(ValueError, match="format 99"):
        Generator.from_pretrained(model_directory)


@pytest.fixture
def hub_requests(tmp_path, monkeypatch):
    """The (id, revision) of each download from a mock Hub. The working directory is `tmp_path`."""
    requests = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, revision, **_: requests.append((name, revision)) or BUNDLED_DIRECTORY,
    )
    monkeypatch.chdir(tmp_path)
    return requests


def test_directory_named_like_owner_does_not_block_hub_id(hub_requests, tmp_path):
    (tmp_path / "acme" / "reports").mkdir(parents=True)
    (tmp_path / "acme" / "config.json").write_text('{"debug": true}')
    Generator.from_pretrained("acme/gen")
    assert hub_requests == [("acme/gen", None)]


@pytest.mark.parametrize("source", ["models/fist", "first/typo", "runs/unfinished", "runs/file", "typo", "./a/b"])
def test_mistyped_local_path_is_not_sent_to_hub(hub_requests, tmp_path, source):
    for directory in "models/first", "first":
        shutil.copytree(BUNDLED_DIRECTORY, directory, ignore=shutil.ignore_patterns("*.safetensors"))
    (tmp_path / "runs" / "unfinished.checkpoints").mkdir(parents=True)
    (tmp_path / "runs" / "file").touch()
    with pytest.raises(ValueError, match="no model directory"):
        Generator.from_pretrained(source)
    assert not hub_requests


def test_revision_selects_hub_even_if_path_exists(hub_requests, tmp_path):
    (tmp_path / "acme" / "gen").mkdir(parents=True)
    Generator.from_pretrained("acme/gen", revision="v2")
    for source in None, tmp_path / "acme" / "gen", "./acme/gen":
        with pytest.raises(ValueError, match="only to a Hugging Face id"):
            resolve_model_directory(source, "v2")
    assert hub_requests == [("acme/gen", "v2")]


def test_hub_error_keeps_cause(monkeypatch):
    cause = OSError("403 Forbidden.\n\nAccess to this repository is restricted.")
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=cause))
    with pytest.raises(ValueError, match=r"'v2' of acme/gen .*OSError: 403 Forbidden\. Access to") as error_info:
        resolve_model_directory("acme/gen", "v2")
    assert error_info.value.__cause__ is cause
