"""End-to-end generation on a GPU, compared with the same weights on the CPU."""

import gc
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import t2sfast
from t2sfast import Generator
from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.generation.cuda_graphs import GraphCache
from t2sfast.models.t2s.config import PAPER_CONFIG, T2SConfig
from t2sfast.ops import Runtime
from t2sfast.training.dataloader import sample_corpus_batch
from t2sfast.training.losses import FlowMatchingObjective
from tests.support.random_models import compute_max_relative_error, create_random_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CONFIGS = {"bundled": T2SConfig(distilled_steps=2), "paper": PAPER_CONFIG}
TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2, "bf16": 6e-2}
CAPTIONS = ["rises from 3 to 8", "a slow wave", "flat, then a spike of 40 at point 70", "falls, then recovers"]
LENGTHS = [13, 96, 200, 3000]
WAVE = np.sin(np.arange(96) / 5)
EMBEDDINGS = np.random.default_rng(0).normal(0, 128**-0.5, (3, 128))

type GeneratorCall = Callable[[Generator, int], list[np.ndarray]]
CALLS: dict[str, GeneratorCall] = {
    "distilled": lambda generator, seed: generator.generate(CAPTIONS, LENGTHS, samples=2, seed=seed),
    "guided": lambda generator, seed: generator.generate(
        CAPTIONS, LENGTHS, seed=seed, steps=2, guidance=2, solver="midpoint"
    ),
    "paper": lambda generator, seed: generator.generate_from_embeddings(EMBEDDINGS, [24, 50, 96], steps=3, seed=seed),
    "known": lambda generator, seed: [
        generator.generate(CAPTIONS[1], 96, seed=seed, known=np.where(WAVE > 0.5, np.nan, WAVE))
    ],
    "compose": lambda generator, seed: [generator.compose([(CAPTIONS[0], 30), (CAPTIONS[1], 60)], seed=seed)],
    "edit": lambda generator, seed: [generator.edit(WAVE, CAPTIONS[3], span=(20, 70), seed=seed, steps=3)],
}
parametrize_calls = pytest.mark.parametrize("name", CALLS)


def create_generator(name: str, device: str = "cuda", precision: str = "auto") -> Generator:
    return Generator(create_random_model(CONFIGS.get(name, CONFIGS["bundled"])), device, precision)


def test_default_gpu_backend_is_triton() -> None:
    generator = Generator.from_pretrained()
    assert (generator.device.type, generator.backend) == ("cuda", "triton")
    series = t2sfast.generate(CAPTIONS[0], 96, seed=0)
    assert np.isfinite(series).all()
    np.testing.assert_array_equal(series, generator.generate(CAPTIONS[0], 96, seed=0))


@parametrize_calls
@pytest.mark.parametrize("precision", TOLERANCES)
def test_gpu_matches_cpu(name: str, precision: str) -> None:
    actual, expected = (
        CALLS[name](create_generator(name, "cuda", precision), 1),
        CALLS[name](create_generator(name, "cpu", "fp32"), 1),
    )
    assert compute_max_relative_error(actual, expected) < TOLERANCES[precision]


@parametrize_calls
def test_repeated_call_replays_graph_with_identical_output(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    generator, call, eager_calls = create_generator(name), CALLS[name], []
    first = call(generator, 1)
    assert len(generator._pipeline.graph_cache) == 0
    assert compute_max_relative_error(call(generator, 1), first) == 0
    monkeypatch.setattr("t2sfast.generation.pipeline.denormalize_series", lambda *_: eager_calls.append(None))
    torch.cuda.empty_cache()  # releases any memory that a graph accesses without holding a reference
    assert compute_max_relative_error(call(generator, 2), first) > 0
    assert compute_max_relative_error(call(generator, 1), first) == 0
    assert not eager_calls


def test_graph_replay_uses_new_tokens_and_numbers() -> None:
    generator = Generator.from_pretrained()
    for caption in ["rises from 3 to 8", "falls from 90 to 20", "rises from 1 to 5", "a slow wave", "a sharp dip"] * 2:
        expected = Generator.from_pretrained().generate(caption, 96, seed=0)
        np.testing.assert_array_equal(generator.generate(caption, 96, seed=0), expected)
    generator.model.distilled.transformer.blocks[0].down.weight.data.neg_()
    assert not np.array_equal(generator.generate(caption, 96, seed=0), expected)


@pytest.mark.parametrize("name", ["distilled", "guided", "paper"])
def test_sampler_does_not_synchronize(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    run, calls = GraphCache.run, []

    def run_with_sync_errors(*args: object, **options: object) -> torch.Tensor:
        calls.append(None)
        torch.cuda.set_sync_debug_mode("error")
        try:
            return run(*args, **options)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(GraphCache, "run", run_with_sync_errors)
    generator = create_generator(name)
    for seed in range(3):
        CALLS[name](generator, seed)
    assert len(calls) >= 3


@pytest.mark.parametrize("replace_parameter", [False, True])
def test_weight_update_changes_replayed_output(replace_parameter: bool) -> None:
    generator, call = create_generator("distilled"), CALLS["distilled"]
    original = [call(generator, 1) for _ in range(3)][-1]
    layer = generator.model.distilled.transformer.blocks[0].down
    if replace_parameter:
        layer.weight = torch.nn.Parameter(-layer.weight.detach())
    else:
        layer.weight.data.neg_()  # does not increment the version counter
    expected = call(Generator(generator.model), 1)
    assert compute_max_relative_error(expected, original) > 0
    assert all(compute_max_relative_error(call(generator, 1), expected) == 0 for _ in range(3))


def test_generator_is_thread_safe() -> None:
    generator, calls = create_generator("bundled"), [CALLS["distilled"], CALLS["guided"]]
    expected = [calls[seed % 2](create_generator("bundled"), seed) for seed in range(4)]

    def sum_errors(seed: int) -> float:
        with torch.cuda.stream(torch.cuda.Stream()):
            return sum(compute_max_relative_error(calls[seed % 2](generator, seed), expected[seed]) for _ in range(5))

    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sum_errors, range(4))) == [0] * 4


def test_deleted_generator_frees_graphs_without_garbage_collection() -> None:
    generator = create_generator("paper")
    for seed in range(2):
        CALLS["paper"](generator, seed)
    gc.collect()
    cache_reference = weakref.ref(generator._pipeline.graph_cache)
    del generator
    assert cache_reference() is None


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_generator_runs_on_non_current_device() -> None:
    first, second, call = create_generator("guided"), create_generator("guided", "cuda:1"), CALLS["guided"]
    for _ in range(3):
        expected = call(second, 1)
        with torch.cuda.device(1):
            assert compute_max_relative_error(call(first, 1), expected) < TOLERANCES["bf16"]


def test_training_gradients_match_pytorch() -> None:
    def compute_gradients(runtime: Runtime) -> torch.Tensor:
        model = create_random_model(CONFIGS["bundled"])
        torch.manual_seed(0)
        objective = FlowMatchingObjective(model, runtime).cuda()
        batch = partial(
            sample_corpus_batch, Corpus(None, ["distractor"]), model.word_embedding.tokenizer, model.config.grid, 12, 0
        )(0)
        sum(objective(objective.prepare_batch(batch, 0), torch.Generator("cuda").manual_seed(0)).values()).backward()
        return torch.cat(
            [parameter.grad.flatten() for parameter in objective.parameters() if parameter.grad is not None]
        )

    expected = compute_gradients(Runtime("torch", "fp32"))
    assert (compute_gradients(Runtime("triton", "bf16")) - expected).norm() < TOLERANCES["bf16"] * expected.norm()
