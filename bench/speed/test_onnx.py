"""Exports on ONNX Runtime against the same weights in eager fp32 PyTorch: end-to-end calls, and process start-up."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from bench.speed.pytorch_baseline import build_dense_generator
from bench.speed.workloads import build_captions
from t2sfast import Generator
from t2sfast.deploy import OnnxGenerator

MIXED_LENGTHS = np.random.default_rng(0).integers(24, 513, 1000)


def export_and_load(generator, directory):
    generator.export_onnx(directory)
    return OnnxGenerator(directory, "CPUExecutionProvider", torch.get_num_threads())


def build_eager_generator(generator):
    return Generator(generator.model, "cpu", "fp32", "torch")


@pytest.fixture(scope="module")
def bundled_export(tmp_path_factory):
    generator, directory = Generator.from_pretrained(device="cpu"), tmp_path_factory.mktemp("bundled")
    return generator, export_and_load(generator, directory), directory


def compare_export(comparison, onnx_generator, baselines, generate, rounds):
    pairs = zip(generate(onnx_generator), generate(baselines["eager fp32"]), strict=True)
    error = max(float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)) for actual, expected in pairs)
    assert error < 1e-3
    baseline_calls = {name: partial(generate, baseline) for name, baseline in baselines.items()}
    result = comparison(partial(generate, onnx_generator), baseline_calls, rounds=rounds)
    result["error"] = error


@pytest.mark.parametrize(
    ("count", "lengths"),
    [(1, 96), (1000, 96), (1000, 24), pytest.param(1000, MIXED_LENGTHS, id="1000-mixed"), (100, 2048), (4, 16384)],
)
def test_onnx_bundled(comparison, bundled_export, count, lengths):
    torch_generator, onnx_generator, _ = bundled_export
    baselines, captions = {"eager fp32": build_eager_generator(torch_generator)}, build_captions(count)
    if np.isscalar(lengths):
        baselines["dense eager fp32"] = build_dense_generator(torch_generator.model, "fp32")
    rounds = 7 if count < 10 else 1
    compare_export(
        comparison, onnx_generator, baselines, lambda generator: generator.generate(captions, lengths, seed=0), rounds
    )


def test_onnx_first_series(comparison, bundled_export):
    def build_process_call(code):
        command = [sys.executable, "-c", code + ".generate('rises', 96)", bundled_export[2]]
        return partial(subprocess.run, command, check=True)

    run_onnx = build_process_call("import sys; from t2sfast.deploy import OnnxGenerator; OnnxGenerator(sys.argv[1])")
    comparison(run_onnx, {"PyTorch": build_process_call("import t2sfast; t2sfast")}, rounds=2)


def test_onnx_paper(comparison, shared_directory, tmp_path):
    directory = shared_directory / "t2s-reference"
    torch_generator = Generator.from_t2s(
        directory / "dit_random.pth", directory / "lavae_exchangerate.pth", device="cpu"
    )
    embeddings, lengths = np.random.default_rng(0).normal(0, 128**-0.5, (4, 128)), [2, 50, 96, 16384]
    onnx_generator, baselines = (
        export_and_load(torch_generator, tmp_path),
        {"eager fp32": build_eager_generator(torch_generator)},
    )
    compare_export(
        comparison,
        onnx_generator,
        baselines,
        lambda generator: generator.generate_from_embeddings(embeddings, lengths, seed=0),
        1,
    )
