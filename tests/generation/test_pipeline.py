"""The requirements of CUDA graph capture, checked without a GPU. Reading a value on the meta device raises an error."""

import weakref
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from t2sfast import Generator
from t2sfast.generation.cuda_graphs import GraphCache
from t2sfast.generation.inpainting import parse_known
from t2sfast.generation.pipeline import generate_batch
from t2sfast.generation.request import GenerationRequest
from t2sfast.models.t2s.config import PAPER_CONFIG, EncoderConfig, T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.utils.garbage_collection import pause_garbage_collection

CONFIGS = {
    "compact": T2SConfig(distilled_steps=2),
    "fine-tuned": T2SConfig(distilled_steps=2, bounds=(2.0, 9.0)),
    "pooled encoder": replace(PAPER_CONFIG, encoder=EncoderConfig(), bounds=(2.0, 9.0), steps=1),
}


class HostReadRecorder(TorchDispatchMode):
    """Records the ops that read a CPU tensor. A scalar is passed as a kernel argument, unless it is copied."""

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        flat_args = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
        if any(isinstance(x, torch.Tensor) and x.is_cpu and (x.ndim or "copy" in str(op)) for x in flat_args):
            self.ops.append(op)
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("caption", ["a slow wave", "rises to 7 at point 9"])
@pytest.mark.parametrize("use_options", [False, True])
@torch.inference_mode()
def test_second_generate_batch_call_neither_uploads_nor_synchronizes(name, caption, use_options, monkeypatch):
    for op_name in ("adaln_attention", "adaln_mlp"):  # tests/gpu checks these kernels
        monkeypatch.setattr(import_module("t2sfast.ops.adaln_stack"), op_name, lambda x, *_: x)
    model = T2S(CONFIGS[name], WordEmbedding.load(BUNDLED_DIRECTORY))
    generator = Generator(model, "meta", "fp32", "torch")
    pipeline, rows = generator._pipeline, np.zeros(1 + use_options, np.int64)
    denoiser, sampler_config = generator._resolve_sampler(1 if use_options else None, None, None)
    request = GenerationRequest(generator._tokenize([caption]), np.array([21]), denoiser, sampler_config, 0, len(rows))
    if use_options and model.config.dit.use_token_conditioning:
        request.inpainting = parse_known([1.0] * 9 + [np.nan] * 12, [21], 16384)
    context, _, inputs = pipeline._prepare_batch(request, rows, np.arange(len(rows)))
    for is_first_call in (True, False):
        with HostReadRecorder() as recorder:
            generate_batch(context, *inputs)
        assert bool(recorder.ops) == is_first_call, recorder.ops


def test_graph_functions_match_direct_call_and_do_not_reference_pipeline(monkeypatch):
    graph_calls, run = [], GraphCache.run

    def record_call(cache, key, function, *tensors, eager=None):
        graph_calls.append((key, function, tensors))
        return run(cache, key, function, *tensors, eager=eager)

    monkeypatch.setattr(GraphCache, "run", record_call)
    generator = Generator.from_pretrained(device="cpu")
    expected = generator.generate("a slow wave", 24, samples=2, seed=0)
    generator._pipeline.use_cuda_graphs = True  # on the CPU, the cache runs every function eagerly
    np.testing.assert_array_equal(generator.generate("a slow wave", 24, samples=2, seed=0), expected)
    (batch_key, run_batch, inputs), (sampler_key, _, _) = graph_calls
    assert batch_key[0] == sampler_key
    with torch.inference_mode():
        np.testing.assert_array_equal(run_batch(*inputs)[0].view(2, 24), expected)

    references = weakref.ref(generator._pipeline), weakref.ref(generator._pipeline.graph_cache)
    with pause_garbage_collection():
        del generator
        assert [reference() for reference in references] == [None, None]
