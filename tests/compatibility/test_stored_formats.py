"""Files that a release wrote must open in every later release.

Commit cd96124 wrote `fixtures/`, except `generator-format-1`, which the parent of 834c585 wrote, and the two with
checksums: `generator-format-3`, which is `generator-format-2` saved again, and `checksummed-format-1.checkpoint`. The
models are tiny and mostly random. `expected.npz` holds the fp32 outputs of cd96124 on them. Never regenerate a fixture:
add one for each new format version.
"""

import hashlib
import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file

from t2sfast import Forecaster, Generator, SeriesSpec, read_pairs
from t2sfast.captions.llm.response_cache import ResponseCache
from t2sfast.cli import main
from t2sfast.training.checkpoint import TrainingState, load_checkpoint

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = dict(np.load(FIXTURES / "expected.npz"))
CAPTIONS, LENGTHS = ["rises, then drops sharply", "from 20 to 80, with a spike at step 30"], [24, 60]
STEPS = np.arange(200)
TABLE = np.stack([50 + STEPS % 24 * 2 + STEPS * 7 % 11, STEPS * 5 % 13], 1).astype(float)


def load_generator(directory):
    return Generator.from_pretrained(directory, "cpu", "fp32")


def generate_as_release(generator, **options):
    """The release had no caption parser. With it, a specification that is one shape gives the same series."""
    with patch.object(generator._pipeline, "spec_networks", None):
        series = generator.generate(CAPTIONS, LENGTHS, seed=0, **options)
    if generator._pipeline.spec_networks:
        specs = [SeriesSpec.from_dict({"components": [{"kind": "shape", "text": caption}]}) for caption in CAPTIONS]
        spec_series = generator.generate(specs, LENGTHS, seed=0, **options)
        np.testing.assert_allclose(np.concatenate(spec_series), np.concatenate(series), rtol=1e-4, atol=1e-3)
    return np.concatenate(series)


def generate_with_both_samplers(generator):
    return np.append(generate_as_release(generator), generate_as_release(generator, steps=2))


def assert_matches_release(actual, fixture_name):
    np.testing.assert_allclose(actual, EXPECTED[fixture_name], rtol=1e-4, atol=1e-3)


def assert_same_files(actual_directory, expected_directory, excluded=()):
    actual, expected = (
        {path.name: path.read_bytes() for path in directory.iterdir() if path.name not in excluded}
        for directory in (actual_directory, expected_directory)
    )
    assert actual.keys() == expected.keys()
    assert [name for name in expected if actual[name] != expected[name]] == []


def assert_config_only_gains_checksums(actual_directory, expected_directory, format_version):
    paths = sorted(path for path in expected_directory.iterdir() if path.name != "config.json")
    expected = json.loads((expected_directory / "config.json").read_text()) | {
        "format_version": format_version,
        "sha256": {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths},
    }
    assert (actual_directory / "config.json").read_text() == json.dumps(expected, indent=2) + "\n"


@pytest.mark.parametrize(
    "name", ["generator-format-1", "generator-format-2", "generator-paper-format-2", "generator-format-3"]
)
def test_generator_directory_loads_and_saves_without_loss(name, tmp_path):
    generator = load_generator(FIXTURES / name)
    assert_matches_release(generate_with_both_samplers(generator), name.replace("format-3", "format-2"))
    generator.save_pretrained(tmp_path / "model")
    assert_same_files(tmp_path / "model", FIXTURES / name, [] if name.endswith("3") else ["config.json"])
    if name.endswith("2"):
        assert_config_only_gains_checksums(tmp_path / "model", FIXTURES / name, 3)
    assert load_generator(tmp_path / "model").config == generator.config


def test_forecaster_directory_loads_and_saves_without_loss(tmp_path):
    forecaster = Forecaster.from_pretrained(FIXTURES / "forecaster-format-1", "cpu")
    assert forecaster.columns == ["load", "count"]
    assert_matches_release(forecaster.predict(TABLE, 4).samples, "forecaster-format-1")
    forecaster.save_pretrained(tmp_path / "model")
    assert_same_files(tmp_path / "model", FIXTURES / "forecaster-format-1", ["config.json"])
    assert_config_only_gains_checksums(tmp_path / "model", FIXTURES / "forecaster-format-1", 1)


def test_onnx_exports_run():
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    from t2sfast.deploy import OnnxForecaster, OnnxGenerator

    generator = OnnxGenerator(FIXTURES / "onnx-generator-format-1", "CPUExecutionProvider", 1)
    assert generator._pipeline.spec_networks is None
    assert_matches_release(generate_with_both_samplers(generator), "generator-format-2")
    forecaster = OnnxForecaster(FIXTURES / "onnx-forecaster-format-1", "CPUExecutionProvider", 1)
    assert_matches_release(forecaster.predict(TABLE, 4).samples, "forecaster-format-1")


def test_pair_file_loads_and_saves_without_loss(tmp_path):
    path = FIXTURES / "pairs-format-1.parquet"
    pairs, stored = read_pairs(path), pd.read_parquet(path)
    assert pairs.captions == stored["caption"].tolist()
    np.testing.assert_array_equal(pairs.series[0], TABLE[:12, 0])
    assert len(pairs.part("test").captions) == (stored["split"] == "test").sum() > 0
    pairs.save(tmp_path / "pairs.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "pairs.parquet"), stored)


def test_interrupted_training_resumes_from_checkpoints(tmp_path):
    """The release finished the stages `vae` and `flow`, and stopped after two of the four steps of `distil`."""
    directory = shutil.copytree(FIXTURES / "checkpoints-format-1", tmp_path / "checkpoints")
    series = [TABLE[start : start + 24, 0] for start in range(0, 160, 10)]
    captions = ["rises then drops"] * len(series)
    generator = load_generator(FIXTURES / "untrained-generator-format-2")
    generator.fit(captions, series, (captions[:4], series[:4]), steps=4, checkpoint=directory)

    (distillation_path,), (flow_path,) = directory.glob("*-distil.*"), directory.glob("*-flow.*")
    assert_same_files(directory, FIXTURES / "checkpoints-format-1", [distillation_path.name])
    with safe_open(distillation_path, "np") as file:
        assert file.metadata()["step"] == "4"
    generator.save_pretrained(tmp_path / "model")
    checkpoint = load_file(flow_path)
    for key, weight in load_file(tmp_path / "model" / "flow.safetensors").items():
        np.testing.assert_array_equal(weight, checkpoint[f"model.flow.{key}/best"])
    assert_matches_release(generate_as_release(generator), "checkpoints-format-1")


def test_checkpoint_with_checksum_loads():
    module = torch.nn.Linear(2, 1, bias=False)
    assert load_checkpoint(FIXTURES / "checksummed-format-1.checkpoint", module, []) == TrainingState(3, 1.5)
    assert module.weight.tolist() == [[1, 2]]


def test_interrupted_bulk_run_resumes_from_parts(tmp_path, capsys):
    parts = shutil.copytree(FIXTURES / "bulk-format-1.csv.parts", tmp_path / "series.parquet.parts")
    stored = pd.read_parquet(parts)
    captions_path, output_path = tmp_path / "captions.txt", tmp_path / "series.parquet"
    captions_path.write_text("a rise\n" * 2050)
    assert main(["generate", "--input", str(captions_path), "--length", "2", "-o", str(output_path)]) == 0
    assert "resuming: 2,048 of 2,050 rows" in capsys.readouterr().err
    output = pd.read_parquet(output_path)
    assert len(output) == 2 * 2050
    np.testing.assert_array_equal(output["y"][: 2 * 2048], stored["y"])


def test_response_cache_returns_stored_response(tmp_path):
    cache = ResponseCache(Path(shutil.copy(FIXTURES / "responses-format-1.replies", tmp_path)))
    assert cache.get({"model": "m", "n": 5}) == ["a rise"]
    cache.close()
