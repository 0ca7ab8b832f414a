import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.tiny_models import (
    CAPTIONS,
    assert_series_close,
)

BOUNDARY_LENGTHS = [2, 3, 4, 5, 9, 28, 29, 48, 49, 96, 128, 129, 384, 385, 2048, 2049, 16383, 16384]
HISTORY = 20 + np.sin(np.arange(150) / 2)
KNOWN = [np.append(HISTORY, np.full(50, np.nan)), None, np.where(np.arange(200) % 9, np.nan, 1e9 + np.arange(200))]
CALLS = {
    "every patch size": lambda generator: generator.generate(CAPTIONS * 3, BOUNDARY_LENGTHS, seed=1),
    "mixed lengths": lambda generator: generator.generate(
        CAPTIONS * 20, np.random.default_rng(0).integers(2, 600, 120), seed=2
    ),
    "single row": lambda generator: [
        generator.generate("flat", 2, seed=0),
        generator.generate(CAPTIONS[2], 96, seed=2**64 - 1),
    ],
    "multiple batches": lambda generator: generator.generate(CAPTIONS[:3], [90, 96, 7], 300, seed=3, first_row=2**40),
    "known": lambda generator: generator.generate(CAPTIONS[:3], 200, 2, seed=4, known=KNOWN),
    "steps": lambda generator: generator.generate(CAPTIONS, BOUNDARY_LENGTHS[5:11], seed=5, steps=4, guidance=1),
    "solver": lambda generator: generator.generate(CAPTIONS, 60, 2, seed=5, guidance=3, solver="midpoint"),
    "compose": lambda generator: [generator.compose(zip(CAPTIONS[:3], [30, 200, 9], strict=True), seed=6)],
    "edit": lambda generator: [generator.edit(HISTORY, caption, span=(20, 90), seed=7) for caption in CAPTIONS[:2]],
    "stream": lambda generator: list(generator.stream(zip(CAPTIONS, BOUNDARY_LENGTHS, strict=False))),
    "no rows": lambda generator: generator.generate([], 5),
}


@pytest.mark.filterwarnings("ignore:.*outside a series")
@pytest.mark.parametrize("use_parser", [True, False], ids=["parsed", "free-form"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_output_matches_pytorch(generator_export, monkeypatch, call, use_parser):
    if not use_parser:  # the DiT then reads every number, and no projection hides a difference
        for generator in (generator_export.onnx, generator_export.torch):
            monkeypatch.setattr(generator._pipeline, "spec_networks", None)
    assert_series_close(call(generator_export.onnx), call(generator_export.torch))


@pytest.mark.parametrize(
    "call",
    [
        lambda generator: generator.generate(["rises", " "], 9),
        lambda generator: generator.generate("rises", 16385),
        lambda generator: generator.generate("rises", 9, solver="heun"),
        lambda generator: generator.generate("rises", 9, known=np.zeros(9)),
        lambda generator: generator.generate("rises " * 600, 9),
        lambda generator: generator.generate_from_embeddings(np.zeros((1, 16)), 9),
    ],
)
def test_errors_match_pytorch(generator_export, call):
    with pytest.raises(ValueError) as onnx_error:
        call(generator_export.onnx)
    with pytest.raises(type(onnx_error.value)) as torch_error:
        call(generator_export.torch)
    assert str(onnx_error.value) == str(torch_error.value)


def test_generator_is_thread_safe_and_picklable(generator_export):
    generators = [generator_export.onnx] * 6 + [pickle.loads(pickle.dumps(generator_export.onnx))]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda generator: generator.generate(CAPTIONS[2], 500, 4, seed=0), generators)
    assert all(np.array_equal(first, other) for other in others)


def test_graph_returns_nan_for_wrong_patch_size(generator_export, monkeypatch):
    pipeline, recorded_inputs = generator_export.onnx._pipeline, []
    session = pipeline.default_session
    monkeypatch.setattr(pipeline, "default_session", lambda inputs: recorded_inputs.append(inputs) or session(inputs))
    generator_export.onnx.generate("rises", 93)
    assert np.isnan(session(recorded_inputs[0])["series"][0]).tolist() == [False] * 93 + [True] * 3
    assert np.isnan(
        session(recorded_inputs[0] | {"noise": recorded_inputs[0]["noise"].reshape(1, -1, 1, 4)})["series"]
    ).all()
