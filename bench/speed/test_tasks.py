"""The remaining entry points: inpainting, compose, edit, describe, training, forecasting, and the command line.

Their batches have mixed lengths, so the eager baseline is the packed PyTorch back end.
"""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import t2sfast
from bench.speed.workloads import build_captions

RANDOM_WALKS = np.random.default_rng(0).normal(size=(1000, 96)).cumsum(1) + 100
CAPTIONS = build_captions(1000)


def build_inpainting_call(count):
    values = np.hstack([RANDOM_WALKS[:count], np.full((count, 48), np.nan)])
    return lambda generator: generator.generate(CAPTIONS[:count], 144, seed=0, known=values)


CALLS = {
    "known, 1": build_inpainting_call(1),
    "known, 200": build_inpainting_call(200),
    "compose, 3 fragments": lambda generator: generator.compose(
        list(zip(CAPTIONS, (200, 30, 500), strict=False)), seed=0
    ),
    "compose, 200 fragments": lambda generator: generator.compose(
        [(caption, 96) for caption in CAPTIONS[:200]], seed=0
    ),
    "edit, 96 points": lambda generator: generator.edit(RANDOM_WALKS[0], "a spike near the end", seed=0),
    "edit, 9,600 points": lambda generator: generator.edit(RANDOM_WALKS[:100].ravel(), "a spike near the end", seed=0),
}


@pytest.mark.parametrize("name", CALLS)
def test_control(comparison, bundled, name):
    baselines = {"eager fp32": bundled.build_variant("fp32", "torch")} | bundled.onnx | bundled.onnx_int8
    call = CALLS[name]
    comparison(
        partial(call, bundled.generator),
        {label: partial(call, baseline) for label, baseline in baselines.items()},
        rounds=4,
    )


@pytest.mark.parametrize("length", [24, 96, 16384])
def test_describe(comparison, length):
    comparison(partial(t2sfast.describe, RANDOM_WALKS.ravel()[:length]), {}, rounds=3)


def test_fit(benchmark):
    """Times four steps of each stage, plus the fixed overhead of `fit`."""
    captions = [t2sfast.describe(walk[:24]) for walk in RANDOM_WALKS[:64]]

    def fit_generator():
        t2sfast.Generator.from_pretrained(device="cpu").fit(captions, RANDOM_WALKS[:64, :24], steps=4)

    benchmark.pedantic(fit_generator, rounds=1)


@pytest.mark.parametrize("count", [1, 1000])
def test_command(benchmark, tmp_path, count):
    """Times a new process from start-up to the Parquet file. test_scale.py measures larger runs and their memory."""
    input_path, output_path = tmp_path / "captions.txt", tmp_path / "series.parquet"
    input_path.write_text("\n".join(CAPTIONS[:count]))
    command = [sys.executable, "-m", "t2sfast", "generate", "--input", input_path, "--length", "96", "-o", output_path]
    benchmark.pedantic(partial(subprocess.run, command, check=True), setup=partial(output_path.unlink, True), rounds=2)
