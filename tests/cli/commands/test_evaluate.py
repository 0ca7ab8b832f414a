from pathlib import Path

import numpy as np
import pytest

import t2sfast
from t2sfast.data.pairs import Pairs


@pytest.fixture
def pairs(tmp_path):
    endpoints = np.random.default_rng(0).integers(10, 90, (12, 2))
    captions = [f"a straight line from {start} to {end}" for start, end in endpoints]
    pairs = Pairs(captions, [np.linspace(*pair, 16) for pair in endpoints], np.repeat(["train", "test"], [8, 4]))
    pairs.save(tmp_path / "pairs.parquet")
    return pairs


def test_output_matches_library(cli, generator, pairs):
    status, stdout, stderr = cli("evaluate pairs.parquet --report new/report.html")
    result = t2sfast.evaluate(generator, "pairs.parquet")
    assert (status, stderr) == (0, "") and stdout.startswith(str(result))
    assert result.scores.mse["16", "model"] < result.scores.mse["16", "flat line"] / 2
    assert "The bundled model on pairs.parquet" in Path("new/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pairs.parquet --report out.pdf", "must end in .html or .htm"),
        ("pairs.parquet --split validation", "no validation rows"),
        ("absent pairs.parquet", "no model directory at absent"),
        ("a pairs.parquet --model b", "specify the model once"),
        ("pairs.parquet .", "the model and then the pair file"),
        ("pairs.parquet", "pairs.parquet, pair 10 ('急速に上昇する'): the caption is mostly outside"),
    ],
)
def test_invalid_input_is_rejected(cli, pairs, arguments, message):
    pairs.captions[9] = "急速に上昇する"
    pairs.save("pairs.parquet")
    status, stdout, stderr = cli(f"evaluate {arguments}")
    assert (status, stdout) == (1, "") and message in stderr
